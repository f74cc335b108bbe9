//! Signing in to a remote upstream. One request gets the link for the person to open, and a second waits for them.

use std::sync::Mutex;

use super::Console;
use crate::common::{Cancel, lock};
use crate::home::expose::{Endpoint, Launch};
use crate::home::secret::FETCH_TIMEOUT;
use crate::manage::{Result, find_upstream, refuse};
use crate::oauth::{Account, SignIn};

/// The sign-in between those two requests.
pub type Pending = Mutex<Option<SignIn>>;

impl Console {
    /// `None` for an upstream that no one signs in to. The page polls this, so it fetches no secret.
    pub(super) fn is_signed_in(&self, id: &str) -> Option<bool> {
        let account = self.account(id, self.launch(id).ok()?).ok()?;
        (!account.has_own_credentials()).then(|| account.is_signed_in())
    }

    /// Returns the link, unless client credentials work without a person.
    pub(super) fn begin_sign_in(&self, id: &str) -> Result<Option<String>> {
        // An earlier one may hold the callback port.
        *lock(&self.sign_in) = None;
        let sign_in = self.account_with_secrets(id)?.sign_in();
        let sign_in = sign_in.map_err(|cause| format!("cannot sign in to {id}: {cause}"))?;
        let url = sign_in.as_ref().map(|sign_in| sign_in.url.clone());
        *lock(&self.sign_in) = sign_in;
        Ok(url)
    }

    /// A page that hangs up calls the sign-in off.
    pub(super) fn await_sign_in(&self, id: String, hang_up: &Cancel) -> Result<()> {
        let Some(sign_in) = lock(&self.sign_in).take() else { return refuse("no sign-in has begun") };
        sign_in.wait(hang_up).or_else(refuse)?;
        self.reconnect(id)
    }

    pub(super) fn sign_out(&self, id: String) -> Result<()> {
        let revoked = self.account_with_secrets(&id)?.sign_out().or_else(refuse)?;
        self.reconnect(id)?;
        Ok(revoked
            .map_err(|cause| format!("the tokens are deleted here, and could not be revoked: {cause}"))?)
    }

    /// Its secrets are still placeholders.
    fn launch(&self, id: &str) -> Result<Launch> {
        Ok(find_upstream(&self.handle.config(), id)?.launch.clone()?)
    }

    fn account(&self, id: &str, launch: Launch) -> Result<Account> {
        let Endpoint::Remote(remote) = launch.endpoint else {
            return refuse(format!("there is no remote upstream {id:?}"));
        };
        Account::new(&self.home, &remote).or_else(refuse)
    }

    fn account_with_secrets(&self, id: &str) -> Result<Account> {
        self.account(id, self.launch(id)?.fetched(&self.home, FETCH_TIMEOUT, &Cancel::never())?)
    }
}
