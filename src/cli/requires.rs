//! `requires` in `toolfunnel.json`: the programs that a home's tools need.

use std::error::Error;
use std::time::Duration;

use regex_lite::Regex;

use crate::common::Cancel;
use crate::home::Config;
use crate::home::settings::Requirement;
use crate::os;

const TIMEOUT: Duration = Duration::from_secs(5);
const LONGEST_OUTPUT: usize = 64 << 10;

/// A line for each requirement that is not met.
pub fn unmet(config: &Config) -> impl Iterator<Item = String> {
    config.settings.requires.iter().filter_map(|requirement| {
        let cause = probe(config, requirement).err()?;
        let why = requirement.why.as_ref().map(|why| format!(" ({why})")).unwrap_or_default();
        Some(format!("{:?} is required{why}, but {cause}", requirement.command))
    })
}

fn probe(config: &Config, requirement: &Requirement) -> Result<(), Box<dyn Error>> {
    let Requirement { command, min, version_arg, .. } = requirement;
    let program = os::find_program(command, std::env::var_os("PATH").as_deref(), config.home.root())?;
    if !program.is_file() {
        return Err(format!("there is no file {}", program.display()).into());
    }
    let Some(min) = min else { return Ok(()) };
    let least = version_in(min).ok_or_else(|| format!(r#"its "min", {min:?}, is no version"#))?;
    let mut command = std::process::Command::new(program);
    command.arg(version_arg.as_deref().unwrap_or("--version"));
    let said = os::capture(&mut command, b"", TIMEOUT, LONGEST_OUTPUT, &Cancel::never())
        .map_err(|error| format!("it cannot start: {error}"))?;
    let dotted = |version: [u64; 3]| version.map(|part| part.to_string()).join(".");
    match version_in(&said.stdout).or_else(|| version_in(&said.stderr)) {
        Some(found) if found >= least => Ok(()),
        Some(found) => Err(format!("it is version {}, not {min} or later", dotted(found)).into()),
        None => Err(format!("it printed no version, and {}", said.ending).into()),
    }
}

/// The first dotted number, so that the 3 of `python3 3.11` is passed over; failing that, the first number.
fn version_in(text: &str) -> Option<[u64; 3]> {
    let found =
        [r"\d+(\.\d+)+", r"\d+"].into_iter().find_map(|source| Regex::new(source).ok()?.find(text))?;
    let mut parts = found.as_str().split('.').map(|part| part.parse().unwrap_or(u64::MAX));
    Some([(); 3].map(|()| parts.next().unwrap_or(0)))
}
