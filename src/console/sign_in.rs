//! Signing in to a remote upstream. One request gets the link for the person to open, and a second waits for them.

use std::sync::Mutex;

use super::Console;
use crate::common::{Cancel, lock};
use crate::home::expose::Endpoint;
use crate::oauth::{Account, SignIn};

/// The sign-in between those two requests.
pub type Pending = Mutex<Option<SignIn>>;

impl Console {
    /// `None` for an upstream that no one signs in to.
    pub(super) fn is_signed_in(&self, id: &str) -> Option<bool> {
        self.account(id)
            .ok()
            .filter(|account| !account.has_own_credentials())
            .map(|account| account.is_signed_in())
    }

    /// Returns the link, unless client credentials work without a person.
    pub(super) fn begin_sign_in(&self, id: &str) -> Result<Option<String>, String> {
        let sign_in =
            self.account(id)?.sign_in().map_err(|cause| format!("cannot sign in to {id}: {cause}"))?;
        let url = sign_in.as_ref().map(|sign_in| sign_in.url.clone());
        *lock(&self.sign_in) = sign_in;
        Ok(url)
    }

    /// A page that hangs up calls the sign-in off.
    pub(super) fn await_sign_in(&self, hang_up: &Cancel) -> Result<(), String> {
        let sign_in = lock(&self.sign_in).take().ok_or("no sign-in has begun")?;
        sign_in.wait(hang_up).map_err(|error| error.to_string())
    }

    pub(super) fn sign_out(&self, id: &str) -> Result<(), String> {
        let revoked = self.account(id)?.sign_out().map_err(|error| error.to_string())?;
        self.reconnect(id.to_owned())?;
        revoked.map_err(|cause| format!("the tokens are deleted here, and could not be revoked: {cause}"))
    }

    fn account(&self, id: &str) -> Result<Account, String> {
        let config = self.handle.config();
        match config
            .upstream(id)
            .map(|upstream| upstream.launch.clone())
            .transpose()?
            .map(|launch| launch.endpoint)
        {
            Some(Endpoint::Remote(remote)) => {
                Account::new(&self.home, &remote).map_err(|error| error.to_string())
            }
            _ => Err(format!("there is no remote upstream {id:?}")),
        }
    }
}
