//! Tools that are programs: how each kind starts, and how its ending becomes a result.

use std::io::{BufRead, BufReader, Read};
use std::process::Command;

use super::{Produced, Runner, command, confined_process};
use crate::gate::Permit;
use crate::home::register::{LocalTool, script_path};
use crate::home::{Home, Secrets};
use crate::journal::Journal;
use crate::os::{Captured, Ending};
use crate::sandbox::{self, Sandbox};
use crate::wire::{Object, content, scan};

/// Linux takes 128 KiB in one variable, and other systems count the whole environment.
const LONGEST_VARIABLE: usize = 100_000;

const INTERPRETERS: [(&str, &str); 11] = [
    ("sh", "sh"),
    ("bash", "bash"),
    ("py", "python3"),
    ("js", "node"),
    ("mjs", "node"),
    ("cjs", "node"),
    ("ts", "node"),
    ("rb", "ruby"),
    ("pl", "perl"),
    ("php", "php"),
    ("lua", "lua"),
];

/// We read the `#!` line ourselves, so that a script needs no executable bit and may have Windows line ends.
pub fn by_path(home: &Home, written: &str) -> Result<Command, String> {
    let path = home.path("tools").join(script_path("tools", written)?);
    let mut first_line = Vec::new();
    std::fs::File::open(&path)
        .and_then(|file| BufReader::new(file.take(512)).read_until(b'\n', &mut first_line))
        .map_err(|error| format!("cannot start: {}: {error}", path.display()))?;
    let first_line = String::from_utf8_lossy(&first_line);
    let by_extension = INTERPRETERS
        .into_iter()
        .find(|(extension, _)| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension)));
    let interpreter = first_line
        .trim_start_matches('\u{feff}')
        .strip_prefix("#!")
        .or(by_extension.map(|(_, program)| program));
    let mut words = interpreter.unwrap_or_default().split_whitespace();
    let Some(program) = words.next() else {
        return command::direct(home.launch_dir(), &path.to_string_lossy());
    };
    let mut command = command::direct(home.launch_dir(), program)?;
    command.args(words).arg(path);
    Ok(command)
}

impl Runner<'_> {
    pub(super) fn program(
        &self,
        tool: &LocalTool,
        command: Result<Command, String>,
        permit: &Permit,
        journal: &Journal,
    ) -> Produced {
        let arguments = permit.arguments().text();
        let timeout = tool.timeout_ms.unwrap_or(self.config.settings.limits.timeout_ms).get();
        let captured = command.and_then(|mut command| {
            // Not JSON, so that a script that reads only the variable fails loudly.
            command.env(
                "TOOLFUNNEL_TOOL_ARGS",
                if arguments.len() > LONGEST_VARIABLE { "stdin" } else { arguments },
            );
            let process =
                confined_process(self.config, tool).map_err(|cause| format!("cannot start: {cause}"))?;
            match process.as_ref().and_then(|process| Sandbox::of(&self.config.home, process)) {
                Some(sandbox) => {
                    let spawn = |command| sandbox.spawn(command, journal, &Secrets::default());
                    self.capture_with(spawn, command, arguments, timeout).map(|mut captured| {
                        sandbox::explain(&tool.id, &mut captured.stderr);
                        captured
                    })
                }
                None => self.capture(command, arguments, timeout),
            }
        });
        match captured {
            Ok(captured) => produced(&tool.id, captured),
            Err(cause) => content::failure(&format!("{} {cause}", tool.id)).into(),
        }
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
    let details = Object::new().with("ok", cause.is_none()).with("code", crate::wire::Json::of(&code));
    Produced { outcome: Ok(result), details: details.with("stdout", stdout).with("stderr", stderr) }
}
