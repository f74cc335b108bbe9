//! Finds programs: the shell, the browser, and any other by its name.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::files;

/// The program that opens a link in the user's browser.
pub const LINK_OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };

/// A command that runs `script` in the system's shell. Further arguments become `$0`, `$1` and so on.
pub fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script]);
    command
}

/// Resolves `program` as a shell in `folder` would, given `search_path`. An absolute path keeps `spawn` from
/// forking, and a miss can say where it looked.
pub fn find_program(program: &str, search_path: Option<&OsStr>, folder: &Path) -> io::Result<PathBuf> {
    if program.contains('/') {
        return Ok(folder.join(program));
    }
    let search_path = search_path.unwrap_or(OsStr::new("/usr/bin:/bin"));
    let mut candidates = std::env::split_paths(search_path).map(|entry| folder.join(entry).join(program));
    candidates.find(|path| files::is_executable(path)).ok_or_else(|| {
        io::Error::other(format!("the program {program:?} was not found in PATH ({})", search_path.display()))
    })
}
