//! The script that comes with a tool or a hook. It is saved only in the scripts folder, and never over another's.

use std::ffi::OsStr;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Conflict, Edit, Error, Result};
use crate::home::edit;
use crate::home::register::{Invoke, script_path};
use crate::os;
use crate::wire::Object;

pub struct Script<'a> {
    /// `tools` or the hooks' folder.
    pub folder: PathBuf,
    /// From there, starting with `scripts`.
    pub relative: PathBuf,
    pub text: &'a str,
}

impl Script<'_> {
    /// Saves the script and then has `store` save its entry, so that no entry is ever without its file. Takes the
    /// script back if that fails. `entries` is the list that the entry of `edit` is in, or is about to join.
    pub fn save(
        &self,
        edit: &Edit,
        entries: &[(String, Object)],
        store: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let path = self.folder.join(&self.relative);
        let failed =
            |cause: &dyn Display| Error::Refused(format!("{} was not written: {cause}", path.display()));
        if self.text.trim().is_empty() {
            return Err(failed(&"the script is empty"));
        }
        if path.ancestors().take_while(|step| *step != self.folder.join("scripts")).any(Path::is_symlink) {
            return Err(failed(&"a link could lead out of the scripts folder"));
        }
        let before = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => None,
            read => Some(read.map_err(|error| failed(&error))?),
        };
        if before.as_deref() == Some(self.text.as_bytes()) {
            return store();
        }
        let mut users = Vec::from_iter(entries.iter().filter(|(_, entry)| self.is_used_by(entry)));
        let is_own = users.pop_if(|(id, _)| *id == edit.id()).is_some();
        if !users.is_empty() {
            return Err(failed(&"another entry uses that file; choose another name"));
        }
        if before.is_some() && !is_own && !edit.overwrites {
            return Err(Error::Conflict(Conflict::File(path)));
        }
        let written =
            edit::replace(&path, self.text.as_bytes()).and_then(|()| os::files::make_executable(&path));
        written.map_err(|error| failed(&error))?;
        store().inspect_err(|_| {
            let _ = before.map_or_else(|| fs::remove_file(&path), |text| edit::replace(&path, &text));
        })
    }

    fn is_used_by(&self, entry: &Object) -> bool {
        [of_tool(entry), of_hook(entry)].contains(&Some(self.relative.clone()))
            || is_named_in(entry, self.relative.as_os_str())
    }
}

/// From the `tools` folder.
pub fn of_tool(entry: &Object) -> Option<PathBuf> {
    let Invoke::Script { path } = entry.read("invoke")? else { return None };
    script_path("tools", &path).ok()
}

/// From the hooks' folder.
pub fn of_hook(entry: &Object) -> Option<PathBuf> {
    script_path("hooks", &entry.str("script")?).ok()
}

/// Whether a hook's command or arguments name the script's file.
pub fn is_run_by(hook: &Object, script: &Path) -> bool {
    is_named_in(hook, script.file_name().unwrap_or_default())
}

/// Whether the command line of an entry has `path` as the end of a word.
fn is_named_in(entry: &Object, path: &OsStr) -> bool {
    let path = &*path.to_string_lossy();
    let continues = |next: char| next.is_alphanumeric() || "._-/".contains(next);
    let mut lines = ["invoke", "command", "args"].into_iter().filter_map(|key| Some(entry.get(key)?.text()));
    lines.any(|line| line.split(path).skip(1).any(|rest| !rest.starts_with(continues)))
}
