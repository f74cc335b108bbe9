//! The gate's I/O: runs hooks and resolves paths.

use std::collections::BTreeMap;
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use regex_lite::{Captures, Regex};

use super::{Runner, command};
use crate::common::http;
use crate::gate::{Caller, GateIo, HookCall, HookOutput};
use crate::home::manifest::Handler;
use crate::os::Ending;
use crate::wire::{Json, Object};

/// The I/O for one call.
pub struct SystemIo<'a> {
    pub runner: Runner<'a>,
    pub caller: &'a Caller,
    /// The same for the hooks before and after the call.
    pub call_number: u64,
    /// See [`GateIo::loosens`].
    pub loosens: &'a (dyn Fn(&Json) -> Option<String> + Sync),
}

impl GateIo for SystemIo<'_> {
    fn hear(&self, hooks: Vec<HookCall<'_>>) -> Vec<Result<HookOutput, String>> {
        let Some((first, others)) = hooks.split_first() else { return Vec::new() };
        std::thread::scope(|scope| {
            let start = |summons| {
                std::thread::Builder::new()
                    .name("hook".to_owned())
                    .spawn_scoped(scope, move || self.run(summons))
            };
            let others: Vec<_> = others.iter().map(start).collect();
            let others = others.into_iter().map(|thread| {
                thread
                    .map_err(|error| format!("cannot start: {error}"))?
                    .join()
                    .unwrap_or(Err("was lost".to_owned()))
            });
            [self.run(first)].into_iter().chain(others).collect()
        })
    }

    fn resolve(&self, path: &Path) -> Option<PathBuf> {
        // A file that is yet to be written has a place all the same. A link to nowhere has none that we can tell.
        let is_absent = |path: &&Path| {
            path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        };
        let existing = path.ancestors().find(|ancestor| !is_absent(ancestor))?;
        let missing = path.strip_prefix(existing).ok()?;
        let is_plain = missing.components().all(|step| matches!(step, Component::Normal(_)));
        existing.canonicalize().ok().filter(|_| is_plain).map(|resolved| resolved.join(missing))
    }

    fn loosens(&self, arguments: &Json) -> Option<String> {
        (self.loosens)(arguments)
    }
}

impl SystemIo<'_> {
    fn run(&self, HookCall { hook, input }: &HookCall<'_>) -> Result<HookOutput, String> {
        let config = self.runner.config;
        let input = Json::from(self.with_context(input.clone()));
        let timeout = hook.timeout.unwrap_or(config.settings.limits.hook_timeout_sec.get());
        let command = match &hook.handler {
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
        let captured = self.runner.capture(command, input.text(), timeout)?;
        match captured.ending {
            Ending::Exited(code) => Ok(HookOutput { code, stdout: captured.stdout, stderr: captured.stderr }),
            other => Err(other.to_string()),
        }
    }

    fn with_context(&self, input: Object) -> Object {
        input
            .with("session_id", &self.caller.session)
            .with("transcript_path", "")
            .with("cwd", &*self.runner.config.home.project_dir().to_string_lossy())
            .with("permission_mode", "default")
            .with("tool_use_id", format!("{}-{}", self.caller.session, self.call_number))
            .with("caller", Json::of(self.caller))
    }

    /// Errors leave the URL out, since it may hold a key.
    fn post(
        &self,
        url: &str,
        headers: &BTreeMap<String, String>,
        allowed: &[String],
        input: &Json,
        timeout: Duration,
    ) -> Result<HookOutput, String> {
        let unreachable = |error: ureq::Error| match error {
            ureq::Error::Timeout(_) => Ending::TimedOut(timeout).to_string(),
            other => format!("could not be reached: {}", other.to_string().replace(url, "its URL")),
        };
        let _slot = self.runner.processes.take(1, self.runner.cancel).ok_or("was cancelled")?;
        let agent = http::agent(url).map_err(|cause| format!("cannot start: {cause}"))?;
        let request =
            agent.post(url).config().timeout_global(Some(timeout)).build().content_type("application/json");
        let request = headers
            .iter()
            .fold(request, |request, (name, value)| request.header(name, with_variables(value, allowed)));
        let mut response = request.send(input.text()).map_err(unreachable)?;
        if !response.status().is_success() {
            return Err(format!("answered with HTTP status {}", response.status().as_u16()));
        }
        let limit = self.runner.config.settings.limits.output_bytes.get() as u64;
        let body = response.body_mut().with_config().limit(limit).read_to_string().map_err(unreachable)?;
        // A login page or a proxy's greeting is no verdict.
        if !body.trim().is_empty() && !body.trim_start().starts_with('{') {
            return Err("answered with something other than a JSON object".to_owned());
        }
        Ok(HookOutput { stdout: body, ..HookOutput::default() })
    }
}

/// As in Claude Code, `$VAR` and `${VAR}` become empty unless the entry allows that variable.
fn with_variables(value: &str, allowed: &[String]) -> String {
    static REFERENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{(\w+)\}|\$(\w+)").expect("the regex is valid"));
    let lookup = |found: &Captures<'_>| {
        let name = found.get(1).or(found.get(2)).map_or("", |name| name.as_str());
        std::env::var(name).ok().filter(|_| allowed.iter().any(|allowed| allowed == name)).unwrap_or_default()
    };
    REFERENCE.replace_all(value, lookup).into_owned()
}
