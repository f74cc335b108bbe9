//! The two ways to start something: directly, or through the shell.

use std::path::Path;
use std::process::Command;

use super::RunError;
use crate::os;

/// A command for `program`, found as a shell in `folder` would find it.
pub fn direct(folder: &Path, program: &str) -> Result<Command, RunError> {
    let found = os::find_program(program, std::env::var_os("PATH").as_deref(), folder);
    let mut command = Command::new(found.map_err(RunError::cannot_start)?);
    command.current_dir(folder);
    Ok(command)
}

/// A command that runs `line` in `folder`.
pub fn shell(folder: &Path, line: &str) -> Command {
    let mut command = os::shell(&quote_folders(line));
    command.current_dir(folder);
    command
}

/// Makes `${TOOLS_DIR}` and `${HOOKS_DIR}` one word in any quoting. Both are variables of the shell's; pasting the
/// path in would let its characters act as syntax.
fn quote_folders(line: &str) -> String {
    let (mut quoted, mut rest, mut open_quote) = (String::new(), line, None);
    while let Some(character) = rest.chars().next() {
        let folder = ["${TOOLS_DIR}", "${HOOKS_DIR}"].into_iter().find(|name| rest.starts_with(name));
        let (mut length, mut before, mut after) = (folder.map_or(character.len_utf8(), str::len), "", "");
        match (character, open_quote) {
            (_, None) if folder.is_some() => (before, after) = ("\"", "\""),
            (_, Some('\'')) if folder.is_some() => (before, after) = ("'\"", "\"'"),
            ('\\', None | Some('"')) => length += rest[1..].chars().next().map_or(0, char::len_utf8),
            ('\'' | '"', None) => open_quote = Some(character),
            _ if open_quote == Some(character) => open_quote = None,
            _ => {}
        }
        quoted.extend([before, &rest[..length], after]);
        rest = &rest[length..];
    }
    quoted
}
