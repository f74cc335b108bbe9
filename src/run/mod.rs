//! Runs local tools and hooks.

mod command;
mod confined;
mod demo;
mod error;
mod exec;
mod hook;
#[cfg(feature = "http")]
mod http_hook;
mod ledger;
mod offer;
mod script;

use std::io;
use std::process::{Child, Command};
use std::time::Duration;

pub use confined::confined_process;
pub use error::RunError;
pub use hook::SystemIo;
pub use ledger::{CallerRecord, Ledger};
pub use offer::{prompt, resource, sample};
pub use script::script_command;

use crate::common::{Cancel, Slots};
use crate::gate::Permit;
use crate::home::Config;
use crate::home::given::AskClient;
use crate::home::register::{Invoke, LocalTool};
use crate::journal::Journal;
use crate::os::{self, Captured, Group};
use crate::wire::{Json, Object, Outcome, content};

/// Runs programs under the limits of one configuration.
pub struct Runner<'a> {
    pub config: &'a Config,
    /// Shared by all hooks and scripts.
    pub processes: &'a Slots,
    pub cancel: &'a Cancel,
}

/// A tool's result, and what post hooks learn beside it.
pub struct Produced {
    pub outcome: Outcome,
    pub details: Object,
}

impl From<Outcome> for Produced {
    fn from(outcome: Outcome) -> Produced {
        Produced { outcome, details: Object::new() }
    }
}

impl From<Object> for Produced {
    fn from(result: Object) -> Produced {
        Ok(result).into()
    }
}

/// The result of a built-in tool: its fields as JSON text, with `ok`.
pub fn report(outcome: Result<Object, impl ToString>) -> Object {
    let start = Object::of("ok", outcome.is_ok());
    let report = match &outcome {
        Ok(fields) => start.with_all(fields),
        Err(cause) => start.with("error", cause.to_string()),
    };
    content::success(Json::from(report).text()).with("isError", outcome.is_err())
}

impl Runner<'_> {
    /// Runs a tool of the register.
    pub fn tool(&self, tool: &LocalTool, permit: &Permit, journal: &Journal, ask: AskClient<'_>) -> Produced {
        let (home, arguments) = (&self.config.home, permit.arguments());
        let command = match tool.runs() {
            None if tool.instructions.is_empty() => {
                return content::success("This reference tool has no instructions.").into();
            }
            None => return content::success(&tool.instructions).into(),
            Some(Invoke::Builtin { name }) => {
                return demo::run(name.as_ref().unwrap_or(&tool.id), arguments, ask).into();
            }
            Some(Invoke::Code(code)) => return code.0(arguments, ask, self.cancel).into(),
            Some(Invoke::Exec { command }) => exec::command(home, tool, command, arguments),
            Some(Invoke::Script { path }) => script_command(home, path),
            Some(Invoke::Shell { command }) => Ok(command::shell(home.root(), command)),
        };
        let produced = command.and_then(|command| self.program(tool, command, arguments.text(), journal));
        produced.unwrap_or_else(|error| content::failure(&format!("{} {error}", tool.id)).into())
    }

    /// Waits until fewer than `limits.processes` run, then runs `command` with the variables that all scripts and
    /// hooks get.
    fn capture(
        &self,
        mut command: Command,
        spawn: impl FnOnce(Command) -> io::Result<(Child, Group)>,
        input: &str,
        timeout: Duration,
    ) -> Result<Captured, RunError> {
        let slot = self.processes.take(1, self.cancel).filter(|_| !self.cancel.is_set());
        let _slot = slot.ok_or(RunError::Cancelled)?;
        let home = &self.config.home;
        command.env("TOOLFUNNEL_HOME", home.root()).env("CLAUDE_PROJECT_DIR", home.project_dir());
        command.env("TOOLS_DIR", home.path("tools")).env("HOOKS_DIR", self.config.hooks_dir());
        let limit = self.config.settings.limits.output_bytes.get();
        let program = command.get_program().to_owned();
        spawn(command)
            .and_then(|started| os::capture_started(started, input.as_bytes(), timeout, limit, self.cancel))
            .map_err(|error| RunError::CannotStart(format!("{}: {error}", program.display())))
    }
}
