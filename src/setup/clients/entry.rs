//! The entries that start the gateway in a client's config: the funnel's, and that of a protected server.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Client, Server};
use crate::home::{ConfigError, Home, mcp_json};
use crate::wire::{Json, Object};

/// What makes an entry a remote one, in any client. A client may reject these beside a command.
pub(super) const REMOTE_KEYS: [&str; 13] = [
    "type",
    "transport",
    "url",
    "httpUrl",
    "serverUrl",
    "headers",
    "oauth",
    "auth",
    "bearer_token_env_var",
    "http_headers",
    "env_http_headers",
    "scopes",
    "oauth_resource",
];
/// What protecting adds to a remote server's entry.
const PROGRAM_KEYS: [&str; 6] = ["type", "command", "args", "env", "env_vars", "environment"];

/// The fields of `entry` that have one of `keys`.
pub fn only(entry: &Object, keys: &[&str]) -> Object {
    entry.iter().filter(|(key, _)| keys.contains(key)).map(|(key, value)| (key, value.clone())).collect()
}

pub fn without(entry: &Object, keys: &[&str]) -> Object {
    entry.iter().filter(|(key, _)| !keys.contains(key)).map(|(key, value)| (key, value.clone())).collect()
}

pub fn map_strings(entry: &Object, mut change: impl FnMut(&str) -> String) -> Object {
    mcp_json::map_strings(&entry.into(), &mut change).fields()
}

/// The program and its arguments. opencode has them in one list.
pub fn command_line(entry: &Object) -> Vec<String> {
    let words = |key| entry.read(key).unwrap_or_else(|| Vec::from_iter(entry.get(key).cloned()));
    ["command", "args"].into_iter().flat_map(words).map(|word| word.to_plain_text()).collect()
}

fn with_command_line(client: Client, entry: Object, line: &[String]) -> Object {
    match (client, line) {
        (Client::OpenCode, _) | (_, []) => entry.with("command", Json::of(line)),
        (_, [program]) => without(&entry, &["args"]).with("command", program),
        (_, [program, args @ ..]) => entry.with("command", program).with("args", Json::of(args)),
    }
}

/// The values of `flag` in the entry's command line, as `--flag VALUE` or `--flag=VALUE`.
pub fn values_of(entry: &Object, flag: &str) -> Vec<String> {
    let line = command_line(entry);
    let value = |(at, word): (usize, &String)| match word.strip_prefix(flag)? {
        "" => line.get(at + 1).cloned(),
        rest => rest.strip_prefix('=').map(str::to_owned),
    };
    line.iter().enumerate().filter_map(value).collect()
}

pub(super) fn starts_gateway(entry: &Object) -> bool {
    mcp_json::is_gateway(&with_command_line(Client::ClaudeCode, Object::new(), &command_line(entry)).into())
}

/// Writes entries that start this program on one home. It holds the words that their command lines begin with.
pub struct Launcher([String; 3]);

impl Launcher {
    pub fn new(home: &Home) -> Result<Launcher, ConfigError> {
        let program = std::env::current_exe();
        let program = program.map_err(|error| format!("this program cannot find itself: {error}"))?;
        let words = [&program, Path::new("--config-dir"), home.root()];
        Ok(Launcher(words.map(|word| word.to_string_lossy().into_owned())))
    }

    /// `entry`, made to start the gateway with `args` and to pass it `variables`.
    pub fn gateway(
        &self,
        client: Client,
        entry: Object,
        args: &[String],
        variables: &BTreeSet<String>,
    ) -> Object {
        let kind = match client {
            Client::ClaudeCode | Client::VsCode => Some("stdio"),
            Client::OpenCode => Some("local"),
            _ => None,
        };
        let entry = with_command_line(client, entry.with_some("type", kind), &[&self.0, args].concat());
        match client {
            Client::Codex if !variables.is_empty() => {
                let listed: Vec<Json> = entry.read("env_vars").unwrap_or_default();
                let missing = variables.iter().map(Json::of).filter(|name| !listed.contains(name));
                entry.with("env_vars", Json::from_iter(listed.iter().cloned().chain(missing)))
            }
            // It withholds what looks like a secret, unless the entry asks for it.
            Client::Gemini if !variables.is_empty() => {
                let asked = variables.iter().map(|name| (name, format!("${{{name}}}").into()));
                let env = Object::from_iter(asked).with_all(&entry.object("env"));
                entry.with("env", env)
            }
            _ => entry,
        }
    }

    /// The entry of a program, with the gateway in front of its command line. All else stays for the client to resolve.
    pub fn before_program(&self, server: &Server, id: &str) -> Object {
        let own = ["--upstream", id, "--"].map(str::to_owned);
        let line = [&self.0[..], &own, &command_line(&server.original)].concat();
        with_command_line(server.client, server.original.clone(), &line)
    }

    /// The entry of a remote server, whose address and headers are now in the home and need `variables` there.
    pub fn before_remote(&self, server: &Server, id: &str, variables: &BTreeSet<String>) -> Object {
        let inputs: Object = server.inputs.iter().map(|(name, input)| (name, input.into())).collect();
        let entry =
            without(&server.original, &REMOTE_KEYS).with_some("env", (!inputs.is_empty()).then_some(inputs));
        self.gateway(server.client, entry, &["--upstream", id].map(str::to_owned), variables)
    }
}

/// The fields of a remote server's entry that protecting takes out or changes.
pub(super) fn taken_out_of(remote: &Object) -> Object {
    only(remote, &[&REMOTE_KEYS[..], &PROGRAM_KEYS].concat())
}

/// The upstream's id and the original entry, if `home` protects `server`. `taken_out` is from [`taken_out_of`].
pub(super) fn protection(
    server: &Server,
    home: &Home,
    taken_out: Option<&Object>,
) -> Option<(String, Object)> {
    let line = command_line(&server.written);
    let (own, program) = line.split_at(line.iter().position(|word| word == "--").unwrap_or(line.len()));
    let value = |flag: &str| own.iter().skip_while(|word| *word != flag).nth(1);
    let id = value("--upstream").filter(|_| value("--config-dir").map(Path::new) == Some(home.root()))?;
    let original = match program {
        [] => taken_out?.clone().with_all(&without(&server.written, &PROGRAM_KEYS)),
        [_, program @ ..] => with_command_line(server.client, server.written.clone(), program),
    };
    Some((id.clone(), original))
}
