//! `requires` in `toolfunnel.json`: the programs that a home's tools need.

use std::sync::Arc;
use std::time::Duration;

use regex_lite::Regex;

use crate::common::{Cancel, workers};
use crate::home::Config;
use crate::home::settings::Requirement;
use crate::os;

const PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_OUTPUT: usize = 64 << 10;

/// A line for each requirement that is not met.
pub fn unmet(config: &Config) -> impl Iterator<Item = String> {
    config.settings.requires.iter().filter_map(|requirement| {
        let why = requirement.why.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
        probe(config, requirement)
            .err()
            .map(|cause| format!("{:?} is required{why}, but {cause}", requirement.command))
    })
}

/// Looks on another thread, so that no client waits for it.
pub fn warn_of_unmet(config: Arc<Config>) {
    if !config.settings.requires.is_empty() {
        let _ = workers::run(move || unmet(&config).for_each(os::note));
    }
}

fn probe(config: &Config, Requirement { command, min, version_arg, .. }: &Requirement) -> Result<(), String> {
    let program = os::find_program(command, std::env::var_os("PATH").as_deref(), config.home.root())
        .map_err(|error| error.to_string())?;
    if !program.is_file() {
        return Err(format!("there is no file {}", program.display()));
    }
    let Some(min) = min else { return Ok(()) };
    let least = version_in(min).ok_or_else(|| format!(r#"its "min", {min:?}, is no version"#))?;
    let mut command = std::process::Command::new(program);
    command.arg(version_arg.as_deref().unwrap_or("--version"));
    let said = os::capture(&mut command, b"", PATIENCE, LONGEST_OUTPUT, &Cancel::never())
        .map_err(|error| format!("it cannot start: {error}"))?;
    match version_in(&said.stdout).or_else(|| version_in(&said.stderr)) {
        Some(found) if found >= least => Ok(()),
        Some([major, minor, patch]) => {
            Err(format!("it is version {major}.{minor}.{patch}, not {min} or later"))
        }
        None => Err(format!("it printed no version, and {}", said.ending)),
    }
}

/// The first dotted number, so that the 3 of `python3 3.11` is passed over; failing that, the first number.
fn version_in(text: &str) -> Option<[u64; 3]> {
    let found =
        [r"\d+(\.\d+)+", r"\d+"].into_iter().find_map(|source| Regex::new(source).ok()?.find(text))?;
    let mut parts = found.as_str().split('.').map(|part| part.parse().unwrap_or(u64::MAX));
    Some([(); 3].map(|()| parts.next().unwrap_or(0)))
}
