//! One private file under `state/oauth/` for each account, which every gateway on the home shares.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::token::{TokenSource, Tokens};
use super::{Challenge, OAuthError, Result};
use crate::common::crypto;
use crate::home::expose::Remote;
use crate::home::lock::lock_file;
use crate::home::{Home, edit};
use crate::wire::Json;

/// The holder of the lock may be waiting for the issuer.
const LOCK_PATIENCE: Duration = Duration::from_secs(45);

#[derive(Default, Serialize, Deserialize)]
pub struct StoredAccount {
    /// Where the last sign-in got its tokens. It is kept when they expire.
    pub terms: Option<TokenSource>,
    pub tokens: Option<Tokens>,
    /// What the upstream has asked for since.
    pub challenge: Challenge,
}

pub struct Store {
    path: PathBuf,
}

impl Store {
    /// An entry whose URL changes gets another file, and so do two entries for one URL.
    pub fn new(home: &Home, remote: &Remote) -> Store {
        let account = Json::of(&(&remote.id, &remote.url, &remote.oauth.client_id));
        Store { path: home.state(format!("oauth/{}.json", crypto::sha256(account.text()))) }
    }

    /// A file that cannot be read counts as signed out. The next sign-in replaces it.
    pub fn read(&self) -> StoredAccount {
        fs::read(&self.path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok()).unwrap_or_default()
    }

    /// The right to change the file. One exists at a time, across threads and processes.
    pub fn lock(&self) -> Result<File> {
        lock_file(&self.path.with_extension("lock"), LOCK_PATIENCE).map_err(|error| self.fault(error))
    }

    pub fn write(&self, _lock: File, record: &StoredAccount) -> Result<()> {
        edit::replace(&self.path, Json::of(record).text().as_bytes()).map_err(|error| self.fault(error))
    }

    pub fn change(&self, change: impl FnOnce(&mut StoredAccount)) -> Result<()> {
        let (lock, mut record) = (self.lock()?, self.read());
        change(&mut record);
        self.write(lock, &record)
    }

    /// Returns what the file held.
    pub fn remove(&self) -> Result<StoredAccount> {
        let (_lock, record) = (self.lock()?, self.read());
        match fs::remove_file(&self.path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(self.fault(error)),
            _ => Ok(record),
        }
    }

    fn fault(&self, error: io::Error) -> OAuthError {
        OAuthError::Store(self.path.clone(), error)
    }
}
