//! Drafts: files and folders that are written beside their place, and then renamed into it.
//!
//! A writer locks its draft before filling it. So a draft that is not locked was left by a process that was killed.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Home;
use crate::common::crypto;

/// A newer draft that is still empty may be about to be locked.
const TIME_TO_LOCK: Duration = Duration::from_secs(60);

/// A path for a new draft of `path`. Abandoned drafts beside it are removed.
pub fn beside(path: &Path) -> PathBuf {
    path.parent().into_iter().for_each(|folder| remove_abandoned(folder, 0));
    path.with_file_name(format!(".{}.tmp", crypto::unique_name()))
}

/// Removes the abandoned drafts in each folder of the home that we write to.
pub fn clean(home: &Home) {
    remove_abandoned(home.root(), 0);
    for folder in ["tools", "hooks", "mcp", "auth", "logs", "state", "dist"] {
        remove_abandoned(&home.path(folder), 1);
    }
}

fn remove_abandoned(folder: &Path, depth: usize) {
    let is_draft = |name: &str| {
        let middle = name.strip_prefix('.').and_then(|rest| rest.strip_suffix(".tmp"));
        middle.is_some_and(|middle| middle.len() == 16 && middle.bytes().all(|byte| byte.is_ascii_hexdigit()))
    };
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let Ok(kind) = entry.file_type() else { continue };
        if (kind.is_file() || kind.is_dir()) && entry.file_name().to_str().is_some_and(is_draft) {
            let _ = remove_if_abandoned(&entry.path());
        } else if kind.is_dir() && depth > 0 {
            remove_abandoned(&entry.path(), depth - 1);
        }
    }
}

fn remove_if_abandoned(path: &Path) -> io::Result<()> {
    let metadata = path.metadata()?;
    let is_empty = if metadata.is_dir() { fs::read_dir(path)?.next().is_none() } else { metadata.len() == 0 };
    if is_empty && !metadata.modified()?.elapsed().is_ok_and(|age| age > TIME_TO_LOCK) {
        return Ok(());
    }
    File::open(path)?.try_lock()?;
    if metadata.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}
