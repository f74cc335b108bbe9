//! The sandbox of a local tool.

use super::{RunError, script_command};
use crate::home::Config;
use crate::home::expose::Process;
use crate::home::register::{Invoke, LocalTool};
use crate::home::sandbox::Confinement;

/// What a confined tool's reach follows from: its program and the fixed words of its command, and nothing that an
/// agent fills in. `None` if the tool is not confined.
pub fn confined_process(config: &Config, tool: &LocalTool) -> Result<Option<Process>, RunError> {
    let confinement = Confinement::of(&tool.id, tool.sandbox.as_ref(), [], &config.home);
    let Some(mut confinement) = confinement.map_err(RunError::cannot_start)? else { return Ok(None) };
    confinement.hidden = config.own_files();
    confinement.rules.allow_read.push(config.home.path("tools/scripts").display().to_string());
    let (command, args) = match &tool.invoke {
        Some(Invoke::Exec { command }) if let [program, words @ ..] = &command[..] => {
            (program.clone(), words.iter().filter(|word| !word.contains('{')).cloned().collect())
        }
        Some(Invoke::Script { path }) => {
            (script_command(&config.home, path)?.get_program().display().to_string(), Vec::new())
        }
        _ => ("sh".to_owned(), Vec::new()),
    };
    let (env, cwd) = (std::env::vars_os().collect(), config.home.project_dir());
    Ok(Some(Process { command, args, env, cwd, sandbox: Some(confinement) }))
}
