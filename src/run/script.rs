//! Tools that are programs: how each kind starts, and how its ending becomes a result.

use std::io::{BufRead, BufReader, Read};
use std::process::Command;

use super::{Produced, RunError, Runner, command, confined_process};
use crate::home::register::{LocalTool, script_path};
use crate::home::{Home, Secrets};
use crate::journal::Journal;
use crate::os::{Captured, Ending, Group};
use crate::sandbox::{self, Sandbox};
use crate::wire::{Json, Object, content, scan};

/// Linux takes 128 KiB in one variable, and other systems count the whole environment.
const LONGEST_VARIABLE: usize = 100_000;

/// We read the `#!` line ourselves, so that a script needs no executable bit and may have Windows line ends.
pub fn script_command(home: &Home, written: &str) -> Result<Command, RunError> {
    let path = home.path("tools").join(script_path("tools", written).map_err(RunError::cannot_start)?);
    let mut first_line = Vec::new();
    std::fs::File::open(&path)
        .and_then(|file| BufReader::new(file.take(512)).read_until(b'\n', &mut first_line))
        .map_err(|error| RunError::CannotStart(format!("{}: {error}", path.display())))?;
    let first_line = String::from_utf8_lossy(&first_line);
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let interpreter =
        first_line.trim_start_matches('\u{feff}').strip_prefix("#!").or(interpreter_for(&extension));
    let mut words = interpreter.unwrap_or_default().split_whitespace();
    let Some(program) = words.next() else {
        return command::direct(home.launch_dir(), &path.to_string_lossy());
    };
    let mut command = command::direct(home.launch_dir(), program)?;
    command.args(words).arg(path);
    Ok(command)
}

fn interpreter_for(extension: &str) -> Option<&str> {
    match extension {
        "sh" | "bash" | "php" | "lua" => Some(extension),
        "js" | "mjs" | "cjs" | "ts" => Some("node"),
        "py" => Some("python3"),
        "rb" => Some("ruby"),
        "pl" => Some("perl"),
        _ => None,
    }
}

impl Runner<'_> {
    pub(super) fn program(
        &self,
        tool: &LocalTool,
        mut command: Command,
        arguments: &str,
        journal: &Journal,
    ) -> Result<Produced, RunError> {
        // Not JSON, so that a script that reads only the variable fails loudly.
        command.env(
            "TOOLFUNNEL_TOOL_ARGS",
            if arguments.len() > LONGEST_VARIABLE { "stdin" } else { arguments },
        );
        let process = confined_process(self.config, tool)?;
        let sandbox = process.as_ref().and_then(|process| Sandbox::of(&self.config.home, process));
        let is_confined = sandbox.is_some();
        let spawn = |mut command| match sandbox {
            Some(sandbox) => sandbox.spawn(command, journal, &Secrets::default()),
            None => Group::spawn(&mut command),
        };
        let timeout = tool.timeout_ms.unwrap_or(self.config.settings.limits.timeout_ms).get();
        let mut captured = self.capture(command, spawn, arguments, timeout)?;
        if is_confined {
            sandbox::explain(&tool.id, &mut captured.stderr);
        }
        Ok(produced(&tool.id, captured))
    }
}

fn produced(tool: &str, Captured { ending, stdout, stderr }: Captured) -> Produced {
    let says_not_ok = || {
        let mut fields = scan::fields(&stdout);
        stdout.trim_start().starts_with('{')
            && fields.any(|field| field == ("ok".into(), scan::Token::Bare("false")))
    };
    let cause = match ending {
        Ending::Exited(0) => says_not_ok().then(|| r#"printed "ok": false"#.to_owned()),
        other => Some(other.to_string()),
    };
    let mut result = content::success(&stdout);
    if let Some(cause) = &cause {
        let report = match stderr.trim() {
            "" => format!("{tool} {cause}."),
            stderr => format!("{tool} {cause}. Its stderr:\n{stderr}"),
        };
        if stdout.is_empty() {
            result = content::success(&report);
        } else {
            content::append(&mut result, &report);
        }
        result.set("isError", true);
    }
    let code = if let Ending::Exited(code) = ending { Some(code) } else { None };
    let details = Object::of("ok", cause.is_none()).with("code", Json::of(&code));
    Produced { outcome: Ok(result), details: details.with("stdout", stdout).with("stderr", stderr) }
}
