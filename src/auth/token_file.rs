//! `--token-file`: one secret, for a machine with other users on it. It is read anew for each request.

use std::path::Path;

use aws_lc_rs::constant_time::verify_slices_are_equal;

use super::Denial;
use crate::home::Problem;
use crate::os;

fn read(path: &Path) -> Result<String, Problem> {
    let fault = |cause: &dyn std::fmt::Display| Problem {
        path: path.to_owned(),
        cause: format!("it cannot be the token file: {cause}"),
        stops_calls: false,
    };
    let text = std::fs::read_to_string(path).map_err(|error| fault(&error))?;
    let token = text.trim_start_matches('\u{feff}').trim();
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(fault(&"it must hold one word of ASCII, such as `openssl rand -hex 32` prints"));
    }
    Ok(token.to_owned())
}

/// Fails if the file cannot be used, and warns if others can read it.
pub fn inspect(path: &Path) -> Result<(), Problem> {
    read(path)?;
    if os::files::is_public(path) {
        os::note(format_args!("the token file {} is open to every user; chmod 600 it", path.display()));
    }
    Ok(())
}

pub fn check(path: &Path, token: &str) -> Result<(), Denial> {
    verify_slices_are_equal(read(path)?.as_bytes(), token.as_bytes())
        .map_err(|_| Denial::InvalidToken("the token is not the one in the token file".to_owned()))
}
