//! One private file under `state/oauth/` for each account, which every gateway on the home shares.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Challenge;
use super::OAuthError;
use super::token::{TokenSource, Tokens};
use crate::common::crypto;
use crate::home::expose::Remote;
use crate::home::lock::lock_file;
use crate::home::{Home, edit};
use crate::wire::Json;

/// The holder of the lock may be waiting for the issuer.
const LOCK_PATIENCE: Duration = Duration::from_secs(45);

#[derive(Default, Serialize, Deserialize)]
pub struct StoredAccount {
    /// Those of the last sign-in, kept when its tokens lapse.
    pub terms: Option<TokenSource>,
    pub tokens: Option<Tokens>,
    /// What the upstream has asked for since.
    pub challenge: Challenge,
}

pub struct Store {
    path: PathBuf,
}

/// The right to write the file. One exists at a time, across threads and processes.
pub struct Locked<'a> {
    store: &'a Store,
    _lock: File,
}

impl Store {
    /// A token never follows an entry to another URL, and two entries for one URL are two accounts.
    pub fn new(home: &Home, remote: &Remote) -> Store {
        let account = Json::of(&(&remote.id, &remote.url, &remote.oauth.client_id));
        Store { path: home.state(format!("oauth/{}.json", crypto::sha256(account.text()))) }
    }

    /// A file that cannot be read counts as signed out. The next sign-in replaces it.
    pub fn read(&self) -> StoredAccount {
        fs::read(&self.path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    pub fn lock(&self) -> Result<Locked<'_>, OAuthError> {
        let lock =
            lock_file(&self.path.with_extension("lock"), LOCK_PATIENCE).map_err(|error| self.fault(error))?;
        Ok(Locked { store: self, _lock: lock })
    }

    pub fn change(&self, change: impl FnOnce(&mut StoredAccount)) -> Result<(), OAuthError> {
        let (locked, mut record) = (self.lock()?, self.read());
        change(&mut record);
        locked.write(&record)
    }

    fn fault(&self, error: io::Error) -> OAuthError {
        OAuthError::Store { path: self.path.clone(), error }
    }
}

impl Locked<'_> {
    pub fn write(&self, record: &StoredAccount) -> Result<(), OAuthError> {
        edit::replace(&self.store.path, Json::of(record).text().as_bytes())
            .map_err(|error| self.store.fault(error))
    }

    /// Returns what the file held.
    pub fn remove(self) -> Result<StoredAccount, OAuthError> {
        let record = self.store.read();
        match fs::remove_file(&self.store.path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(self.store.fault(error)),
            _ => Ok(record),
        }
    }
}
