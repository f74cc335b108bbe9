//! The starter home, which is written once and overwrites no file.

use std::io;
use std::sync::Arc;

use super::edit::{self, Editor};
use super::register::Register;
use super::required::RequiredFiles;
use super::{Home, file, jsonc};

macro_rules! starter {
    ($($path:literal),* $(,)?) => {
        [(".gitignore", "state/\nlogs/\n"), $(($path, include_str!(concat!("../../", $path)))),*]
    };
}

const STARTER: &[(&str, &str)] = &starter![
    "tools/tools.register.json",
    "tools/scripts/greet.sh",
    "mcp/expose.json",
    "mcp/expose.example.json",
    "hooks/hooks.manifest.json",
    "hooks/scripts/confirm-danger.sh",
    "hooks/scripts/note-calls.sh",
];

/// Marks a home that has had its starter files. It also shows that this home has had a manifest.
const MARK: &str = "seeded";

pub fn is_seeded(home: &Home) -> bool {
    home.state(MARK).exists()
}

/// A home that cannot be written to is served as it is.
pub fn once(home: &Home) {
    if !is_seeded(home) {
        let _ = write_missing(home);
    }
}

fn write_missing(home: &Home) -> io::Result<()> {
    let _editor = Editor::lock(home)?;
    if is_seeded(home) {
        return Ok(());
    }
    let required = RequiredFiles::read(home, None);
    // Switches for entries show that there was a manifest, even in a copy of the home that has no markers.
    let is_lost = |path: &str| {
        required.has(path.as_ref()) || (path == file::MANIFEST && home.path(file::HOOK_STATE).exists())
    };
    for (path, text) in STARTER {
        if home.path(path).symlink_metadata().is_err() && !is_lost(path) {
            edit::replace_unsynced(&home.path(path), text.as_bytes())?;
        }
    }
    edit::replace_unsynced(&home.state(MARK), b"")
}

/// The register of a home that has no such file: empty if someone removed it, the starter's if it could not be written.
pub fn register(home: &Home) -> Arc<Register> {
    let starter = STARTER.iter().find(|(path, _)| *path == file::REGISTER && !is_seeded(home));
    starter.and_then(|(_, text)| jsonc::parse(text).ok()).unwrap_or_default()
}
