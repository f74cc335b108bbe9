//! Runs local tools and hooks.

mod command;
mod confined;
mod demo;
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

pub use script::by_path as script_command;

pub use confined::confined_process;
pub use hook::SystemIo;
pub use ledger::Ledger;
pub use offer::{prompt, resource, sample};

use crate::common::{Cancel, Slots};
use crate::gate::Permit;
use crate::home::Config;
use crate::home::given::AskClient;
use crate::home::register::{Invoke, LocalTool};
use crate::journal::Journal;
use crate::os::{self, Captured, Group};
use crate::wire::{Object, Outcome, content};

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
    let start = Object::new().with("ok", outcome.is_ok());
    let report = match &outcome {
        Ok(fields) => start.with_all(fields),
        Err(cause) => start.with("error", cause.to_string()),
    };
    content::success(crate::wire::Json::from(report).text()).with("isError", outcome.is_err())
}

impl Runner<'_> {
    /// Runs a tool of the register.
    pub fn tool(&self, tool: &LocalTool, permit: &Permit, journal: &Journal, ask: AskClient<'_>) -> Produced {
        let (home, run) = (&self.config.home, |command| self.program(tool, command, permit, journal));
        match tool.runs() {
            None if tool.instructions.is_empty() => {
                content::success("This reference tool has no instructions.").into()
            }
            None => content::success(&tool.instructions).into(),
            Some(Invoke::Builtin { name }) => {
                demo::run(name.as_ref().unwrap_or(&tool.id), permit.arguments(), ask).into()
            }
            Some(Invoke::Code(code)) => code.0(permit.arguments(), ask, self.cancel).into(),
            Some(Invoke::Exec { command }) => run(exec::command(home, tool, command, permit.arguments())),
            Some(Invoke::Script { path }) => run(script::by_path(home, path)),
            Some(Invoke::Shell { command }) => run(Ok(command::shell(home.root(), command))),
        }
    }

    /// Waits until fewer than `limits.processes` run, then runs `command` with the variables that all scripts and
    /// hooks get. The error completes "it …".
    fn capture(&self, command: Command, input: &str, timeout: Duration) -> Result<Captured, String> {
        self.capture_with(|mut command| Group::spawn(&mut command), command, input, timeout)
    }

    fn capture_with(
        &self,
        spawn: impl FnOnce(Command) -> io::Result<(Child, Group)>,
        mut command: Command,
        input: &str,
        timeout: Duration,
    ) -> Result<Captured, String> {
        let _slot =
            self.processes.take(1, self.cancel).filter(|_| !self.cancel.is_set()).ok_or("was cancelled")?;
        let home = &self.config.home;
        command.env("TOOLFUNNEL_HOME", home.root()).env("CLAUDE_PROJECT_DIR", home.project_dir());
        command.env("TOOLS_DIR", home.path("tools")).env("HOOKS_DIR", self.config.hooks_dir());
        let limit = self.config.settings.limits.output_bytes.get();
        let program = command.get_program().to_owned();
        spawn(command)
            .and_then(|started| os::capture_started(started, input.as_bytes(), timeout, limit, self.cancel))
            .map_err(|error| format!("cannot start: {}: {error}", program.display()))
    }
}
