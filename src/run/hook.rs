//! The gate's I/O: runs hooks, looks at paths, and keeps the ledger.

use std::io::ErrorKind::{InvalidFilename, InvalidInput, NotADirectory, NotFound, PermissionDenied};
use std::thread::Builder;

use super::{Ledger, RunError, Runner, command};
use crate::gate::{Caller, GateIo, History, HookCall, HookFault, HookOutput, LedgerError, Node};
use crate::home::manifest::Handler;
use crate::os::{Ending, Group};
use crate::wire::{Json, Object};

/// The I/O for one call.
pub struct SystemIo<'a> {
    pub runner: Runner<'a>,
    pub caller: &'a Caller,
    /// The same for the hooks before and after the call.
    pub call_number: u64,
    /// See [`GateIo::roots`].
    pub roots: &'a [String],
    /// See [`GateIo::loosens`].
    pub loosens: &'a (dyn Fn(&Json) -> Option<String> + Sync),
}

impl GateIo for SystemIo<'_> {
    fn run_hooks(&self, hooks: Vec<HookCall<'_>>) -> Vec<Result<HookOutput, HookFault>> {
        let Some((first, others)) = hooks.split_first() else { return Vec::new() };
        std::thread::scope(|scope| {
            let start =
                |hook| Builder::new().name("hook".to_owned()).spawn_scoped(scope, move || self.run(hook));
            let others = Vec::from_iter(others.iter().map(start)).into_iter().map(|thread| {
                thread.map_err(RunError::cannot_start)?.join().unwrap_or(Err("was lost".into()))
            });
            [self.run(first)].into_iter().chain(others).collect()
        })
    }

    fn look(&self, path: &str) -> Node {
        match std::fs::read_link(path).map_err(|error| error.kind()) {
            Ok(target) => target.into_os_string().into_string().map_or(Node::Unknown, Node::Link),
            Err(InvalidInput) => Node::Plain,
            // A tool runs as the same user, so it gets no further than we do.
            Err(NotFound | NotADirectory | InvalidFilename | PermissionDenied) => Node::Absent,
            Err(_) => Node::Unknown,
        }
    }

    fn names_in(&self, folder: &str) -> Vec<String> {
        let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
    }

    fn roots(&self) -> Vec<String> {
        self.roots.to_vec()
    }

    fn own_files(&self) -> Vec<String> {
        self.runner.config.guarded_files().iter().map(|path| path.to_string_lossy().into_owned()).collect()
    }

    fn history(&self) -> Result<History, LedgerError> {
        Ledger { home: &self.runner.config.home }.read(&self.caller.principal())
    }

    fn update_history(&self, change: &mut dyn FnMut(&mut History)) -> Result<(), LedgerError> {
        Ledger { home: &self.runner.config.home }.update(&self.caller.principal(), change)
    }

    fn loosens(&self, arguments: &Json) -> Option<String> {
        (self.loosens)(arguments)
    }
}

impl SystemIo<'_> {
    fn run(&self, HookCall { hook, input }: &HookCall<'_>) -> Result<HookOutput, HookFault> {
        let config = self.runner.config;
        let input = Json::from(self.with_context(input.clone()));
        let timeout = hook.timeout.unwrap_or(config.settings.limits.hook_timeout_sec.get());
        let command = match &hook.handler {
            #[cfg(not(feature = "http"))]
            Handler::Http { .. } => {
                return Err(format!("cannot run: {}", crate::common::NeedsHttp("an HTTP hook")).into());
            }
            #[cfg(feature = "http")]
            Handler::Http { url, headers, allowed_env_vars } => {
                return self.post(url, headers, allowed_env_vars, &input, timeout);
            }
            Handler::Command { command, args: None } => command::shell(config.home.root(), command),
            Handler::Command { command, args: Some(args) } => {
                let place = |text: &String| {
                    let text = text.replace("${HOOKS_DIR}", &config.hooks_dir().to_string_lossy());
                    text.replace("${CLAUDE_PROJECT_DIR}", &config.home.project_dir().to_string_lossy())
                };
                let mut command = command::direct(config.home.root(), &place(command))?;
                command.args(args.iter().map(place));
                command
            }
        };
        let captured =
            self.runner.capture(command, |mut command| Group::spawn(&mut command), input.text(), timeout)?;
        match captured.ending {
            Ending::Exited(code) => Ok(HookOutput { code, stdout: captured.stdout, stderr: captured.stderr }),
            other => Err(other.to_string().into()),
        }
    }

    fn with_context(&self, input: Object) -> Object {
        input
            .with("session_id", &self.caller.session)
            .with("transcript_path", "")
            .with("cwd", &*self.runner.config.home.project_dir())
            .with("permission_mode", "default")
            .with("tool_use_id", format!("{}-{}", self.caller.session, self.call_number))
            .with("caller", Json::of(self.caller))
    }
}
