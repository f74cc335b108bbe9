//! Saving the script that comes with an entry. Its text lands in its own folder, and over nothing of another's.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::Conflict;
use crate::home::edit;
use crate::os;

pub struct Script<'a> {
    /// `tools` or the hooks' folder.
    pub folder: PathBuf,
    /// From there, starting with `scripts`.
    pub relative: PathBuf,
    pub text: &'a str,
    /// The entry that is being replaced has this file, or the operator has agreed to overwrite it.
    pub is_own: bool,
    /// Some other entry names this file, whether or not it exists.
    pub is_shared: bool,
}

impl Script<'_> {
    /// Saves the script and then makes `change`, so that no entry is ever without its file. Takes the script back
    /// if the change fails.
    pub fn save_with(
        script: Option<Self>,
        change: impl FnOnce() -> Result<(), String>,
    ) -> Result<(), String> {
        let Some(script) = script else { return change() };
        let path = script.folder.join(&script.relative);
        let before =
            script.save(&path).map_err(|error| format!("{} was not written: {error}", path.display()))?;
        change().inspect_err(|_| {
            let _ = before.map_or_else(|| fs::remove_file(&path), |text| edit::replace(&path, &text));
        })
    }

    /// Returns what the file held.
    fn save(&self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        if self.text.trim().is_empty() {
            return Err(io::Error::other("the script is empty"));
        }
        let scripts = self.folder.join("scripts");
        if path.ancestors().take_while(|step| *step != scripts).any(Path::is_symlink) {
            return Err(io::Error::other("a link could lead out of the scripts folder"));
        }
        let before = match fs::read(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            read => Some(read?),
        };
        if before.as_deref() == Some(self.text.as_bytes()) {
            return Ok(before);
        }
        if self.is_shared {
            return Err(io::Error::other("another entry uses that file; choose another name"));
        }
        if before.is_some() && !self.is_own {
            return Err(io::Error::other(Conflict::File.to_string()));
        }
        edit::replace(path, self.text.as_bytes())?;
        os::files::make_executable(path)?;
        Ok(before)
    }
}

/// The text of a script, for an editor.
pub fn read(folder: &Path, relative: &Path) -> Option<String> {
    fs::read_to_string(folder.join(relative)).ok()
}

/// Whether a command line has `path` as the end of a word.
pub fn is_named_in(line: &str, path: &str) -> bool {
    let continues = |next: char| next.is_alphanumeric() || "._-/".contains(next);
    line.match_indices(path).any(|(at, _)| !line[at + path.len()..].starts_with(continues))
}
