//! Finds a program before starting it: an absolute path keeps `spawn` on its fast path, and a miss can say
//! where it looked.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// Resolves `program` as a shell in `folder` would, given `search_path`.
pub fn find_program(program: &str, search_path: Option<&OsStr>, folder: &Path) -> Result<PathBuf, String> {
    if program.contains('/') {
        return Ok(folder.join(program));
    }
    let search_path = search_path.unwrap_or(OsStr::new("/usr/bin:/bin"));
    let is_executable = |path: &PathBuf| {
        path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
    };
    std::env::split_paths(search_path)
        .map(|entry| folder.join(entry).join(program))
        .find(is_executable)
        .ok_or_else(|| format!("the program {program:?} was not found in PATH ({})", search_path.display()))
}
