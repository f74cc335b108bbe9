//! The console's tokens. None is stored, so reading the home gives no way in.
//!
//! A running console holds the lock on `state/consoles/PORT`. Whoever may write to the home, and so could change
//! its policy anyway, can add the digest of a new token to that file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;

use crate::common::crypto;
use crate::home::Home;
use crate::os::files;

const FOLDER: &str = "consoles";

pub struct Tokens {
    first_digest: String,
    /// Absent in a home that cannot be written.
    added: Option<(PathBuf, File)>,
}

impl Tokens {
    /// Also gives the first link.
    pub fn start(home: &Home, port: u16) -> (Tokens, String) {
        let (path, token) = (home.state(FOLDER).join(port.to_string()), crypto::token());
        let lock = || {
            files::make_private_dir(&home.state(FOLDER))?;
            let file = files::private().create(true).append(true).open(&path)?;
            file.try_lock()?;
            // The links of an earlier console on this port end with it.
            file.set_len(0).map(|()| file)
        };
        let added = lock().ok().map(|file| (path, file));
        (Tokens { first_digest: crypto::sha256(&token), added }, link(port, &token))
    }

    /// Digests are compared, so the time that it takes tells nothing of a token.
    pub fn admit(&self, token: &str) -> bool {
        let digest = crypto::sha256(token);
        let has_it = |(path, _): &(PathBuf, File)| {
            fs::read_to_string(path).is_ok_and(|digests| digests.lines().any(|known| known == digest))
        };
        digest == self.first_digest || self.added.as_ref().is_some_and(has_it)
    }
}

/// A new link to each console that is running on `home`. The files of those that have ended are removed.
pub fn new_links(home: &Home) -> io::Result<Vec<String>> {
    let mut links = Vec::new();
    for entry in fs::read_dir(home.state(FOLDER)).into_iter().flatten().flatten() {
        let Ok(port) = entry.file_name().to_string_lossy().parse() else { continue };
        let (mut file, token) = (File::options().append(true).open(entry.path())?, crypto::token());
        if file.try_lock_shared().is_ok() {
            fs::remove_file(entry.path())?;
        } else {
            file.write_all(format!("{}\n", crypto::sha256(&token)).as_bytes())?;
            links.push(link(port, &token));
        }
    }
    Ok(links)
}

/// A browser sends the fragment to no server.
fn link(port: u16, token: &str) -> String {
    format!("http://127.0.0.1:{port}/#token={token}")
}
