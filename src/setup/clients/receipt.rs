//! What the home keeps under `state/` so that a change to a client's config can be undone: a receipt, and copies.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::ConfigFile;
use super::document::{self, Place, children, in_file};
use crate::common::{crypto, since_1970};
use crate::home::{ConfigError, Home, edit, jsonc};
use crate::wire::Object;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Receipt {
    /// The entries that were taken out or changed, as they were.
    pub displaced: Vec<(Place, Object)>,
    /// What protecting took out of the entries of remote servers.
    pub remote: Vec<(Place, Object)>,
    pub uses: Uses,
    /// The funnel's entry is for a gateway over HTTP.
    pub is_shared: bool,
    /// The digest of the file as we left it. Absent once someone else has edited between our edits.
    pub written: Option<String>,
    /// The copy from before our first edit, if there was a file.
    pub original: Option<PathBuf>,
}

/// The entries of the home that are there for a client's file, by their ids.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Uses {
    pub upstreams: BTreeSet<String>,
    pub rules: BTreeSet<String>,
}

impl Receipt {
    pub fn path(home: &Home, file: &ConfigFile) -> PathBuf {
        home.state(format!("connections/{}-{}.json", file.client.name(), digest(file)))
    }

    pub fn read(path: &Path) -> Result<Option<Receipt>, ConfigError> {
        let Some(text) = document::read(path)? else { return Ok(None) };
        jsonc::parse(&text).map(Some).map_err(|cause| in_file(path, cause))
    }

    /// The receipts of a home, but for the one at `except`.
    pub fn all(home: &Home, except: Option<&Path>) -> Result<Vec<Receipt>, ConfigError> {
        let mut paths = children(&home.state("connections"));
        paths.retain(|path| path.extension() == Some("json".as_ref()) && Some(&**path) != except);
        paths.iter().filter_map(|path| Receipt::read(path).transpose()).collect()
    }
}

/// Tells a file from one with the same name in another project.
fn digest(file: &ConfigFile) -> String {
    format!("{:.12}", crypto::sha256(file.path.as_os_str().as_encoded_bytes()))
}

fn visible_name(file: &ConfigFile) -> String {
    file.path.file_name().unwrap_or_default().to_string_lossy().trim_start_matches('.').to_owned()
}

/// Keeps `text` as a copy of `file`, and returns where.
pub fn back_up(home: &Home, file: &ConfigFile, text: &str) -> io::Result<PathBuf> {
    let (client, now) = (file.client.name(), since_1970().as_millis());
    let path = home.state(format!("backups/{client}-{now}-{}-{}", digest(file), visible_name(file)));
    edit::replace(&path, text.as_bytes()).map(|()| path)
}

/// Copies hold keys, so only the latest of `file` stays, and those that a `disconnect` may restore.
pub fn remove_old_backups(home: &Home, file: &ConfigFile, latest: &Path) {
    let Ok(receipts) = Receipt::all(home, None) else { return };
    let originals = receipts.iter().filter_map(|receipt| receipt.original.as_deref());
    let needed = Vec::from_iter(originals.chain([latest]).map(Path::file_name));
    // The names that 0.1.0 gave have no digest.
    let endings = [format!("{}-{}", digest(file), visible_name(file)), visible_name(file)];
    for copy in children(&home.state("backups")).iter().filter(|copy| !needed.contains(&copy.file_name())) {
        let name = copy.file_name().unwrap_or_default().to_string_lossy();
        let after_time = name.strip_prefix(file.client.name()).and_then(|rest| rest.splitn(3, '-').nth(2));
        if endings.iter().any(|ending| after_time == Some(ending)) {
            let _ = std::fs::remove_file(copy);
        }
    }
}
