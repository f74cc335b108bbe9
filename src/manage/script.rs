//! The script that comes with a tool or a hook. It is saved only in the scripts folder, and never over another's.

use std::ffi::OsStr;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::{Conflict, Edit, Error, Result, refuse};
use crate::home::edit;
use crate::home::register::{Invoke, script_path};
use crate::os::files::make_executable;
use crate::wire::Object;

/// Saves the script of `edit` and then has `store` save its entry, so that no entry is ever without its file. Takes
/// the script back if that fails.
///
/// `relative` starts with `scripts`, which is in `folder`. `entries` is the list that the entry is in, or joins,
/// and `id` is its name there: its id, or else its place.
pub fn save(
    folder: &Path,
    relative: &Path,
    id: &str,
    edit: &Edit,
    entries: &[(String, Object)],
    store: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let (path, text) = (folder.join(relative), edit.script.as_deref().unwrap_or_default());
    let failed = |cause: &dyn Display| refuse(format!("{} was not written: {cause}", path.display()));
    if text.trim().is_empty() {
        return failed(&"the script is empty");
    }
    if path.ancestors().take_while(|step| *step != folder.join("scripts")).any(Path::is_symlink) {
        return failed(&"a link could lead out of the scripts folder");
    }
    let before = match fs::read(&path) {
        Ok(before) if before == text.as_bytes() => return store(),
        Err(error) if error.kind() != io::ErrorKind::NotFound => return failed(&error),
        read => read.ok(),
    };
    let mut users = Vec::from_iter(entries.iter().filter(|(_, entry)| is_used_by(entry, relative)));
    let is_own = users.pop_if(|(user, _)| user == id).is_some();
    if !users.is_empty() {
        return failed(&"another entry uses that file; choose another name");
    }
    if before.is_some() && !is_own && !edit.overwrites {
        return Err(Error::Conflict(Conflict::File(path)));
    }
    edit::replace(&path, text.as_bytes())
        .and_then(|()| make_executable(&path))
        .or_else(|error| failed(&error))?;
    store().inspect_err(|_| {
        let _ = before.map_or_else(|| fs::remove_file(&path), |text| edit::replace(&path, &text));
    })
}

fn is_used_by(entry: &Object, script: &Path) -> bool {
    [of_tool(entry), of_hook(entry)].contains(&Some(script.into())) || is_named_in(entry, script.as_os_str())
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
