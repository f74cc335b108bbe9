//! The entries that start the gateway in a client's config: the funnel's, and that of a protected server.

use std::collections::BTreeSet;
use std::path::Path;

use super::{Client, Server};
use crate::home::{Home, mcp_json};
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

/// The program and its arguments. opencode has them in one list.
pub fn command_line(entry: &Object) -> Vec<String> {
    let words = |key| {
        let value = entry.get(key).cloned();
        entry.read::<Vec<Json>>(key).unwrap_or_else(|| Vec::from_iter(value.filter(|value| !value.is_null())))
    };
    ["command", "args"].into_iter().flat_map(words).map(|word| word.to_plain_text()).collect()
}

fn with_command_line(client: Client, mut entry: Object, line: &[String]) -> Object {
    match (client, line) {
        (Client::OpenCode, _) | (_, []) => entry.with("command", Json::of(line)),
        (_, [program]) => {
            entry.remove("args");
            entry.with("command", program)
        }
        (_, [program, args @ ..]) => entry.with("command", program).with("args", Json::of(args)),
    }
}

pub(super) fn starts_gateway(entry: &Object) -> bool {
    mcp_json::is_gateway(&with_command_line(Client::ClaudeCode, Object::new(), &command_line(entry)).into())
}

/// The upstreams that a funnel's entry leaves out.
pub fn left_out(funnel: &Object) -> BTreeSet<String> {
    let line = command_line(funnel);
    line.windows(2).filter(|pair| pair[0] == "--without").map(|pair| pair[1].clone()).collect()
}

/// Gives the funnel's entry the longest time limit of `servers`, if that is longer than it has.
pub fn allow_time(client: Client, funnel: &mut Object, servers: &[&Server]) {
    let (key, unit) = if client == Client::Codex { ("tool_timeout_sec", 1000) } else { ("timeout", 1) };
    let own = funnel.read::<f64>(key).map_or(client.call_timeout_ms(), |limit| limit as u64 * unit);
    let carried = servers.iter().flat_map(|server| &server.carried);
    let longest = carried.filter_map(|carried| carried.translated.entry.read::<u64>("timeoutMs")).max();
    if let Some(longest) = longest.filter(|longest| *longest > own) {
        funnel.set(key, longest.div_ceil(unit));
    }
}

/// Writes entries that start this program on one home.
pub struct Launcher {
    pub client: Client,
    /// The words that every such command line begins with.
    start: [String; 3],
}

impl Launcher {
    pub fn new(client: Client, home: &Home) -> std::io::Result<Launcher> {
        let [program, home] =
            [&std::env::current_exe()?, home.root()].map(|path| path.to_string_lossy().into_owned());
        Ok(Launcher { client, start: [program, "--config-dir".to_owned(), home] })
    }

    /// `entry`, made to start the gateway with `args` and to pass it `variables`.
    pub fn gateway(&self, entry: Object, args: &[String], variables: &BTreeSet<String>) -> Object {
        let kind = match self.client {
            Client::ClaudeCode | Client::VsCode => Some("stdio"),
            Client::OpenCode => Some("local"),
            _ => None,
        };
        let mut entry =
            with_command_line(self.client, entry.with_some("type", kind), &[&self.start, args].concat());
        match self.client {
            _ if variables.is_empty() => {}
            Client::Codex => {
                let mut listed: Vec<Json> = entry.read("env_vars").unwrap_or_default();
                let missing: Vec<Json> =
                    variables.iter().map(Json::of).filter(|name| !listed.contains(name)).collect();
                listed.extend(missing);
                entry.set("env_vars", Json::of(&listed));
            }
            // It withholds what looks like a secret, unless the entry asks for it.
            Client::Gemini => {
                let asked: Object =
                    variables.iter().map(|name| (name, format!("${{{name}}}").into())).collect();
                entry.set("env", asked.with_all(&entry.object("env")));
            }
            _ => {}
        }
        entry
    }

    /// The entry of a program, with the gateway in front of its command line. All else stays for the client to resolve.
    pub fn before_program(&self, original: &Object, upstream: &str) -> Object {
        let own = ["--upstream", upstream, "--"].map(str::to_owned);
        let line = [&self.start[..], &own, &command_line(original)].concat();
        with_command_line(self.client, original.clone(), &line)
    }

    /// The entry of a remote server, whose address is now in the home. `inputs` are the values that the client
    /// asks its user for, by the variable that takes each to the gateway.
    pub fn before_remote(
        &self,
        original: &Object,
        upstream: &str,
        variables: &BTreeSet<String>,
        inputs: &[(String, String)],
    ) -> Object {
        let inputs: Object = inputs.iter().map(|(name, input)| (name, input.into())).collect();
        let entry = split(original, &REMOTE_KEYS).1.with_some("env", (!inputs.is_empty()).then_some(inputs));
        self.gateway(entry, &["--upstream", upstream].map(str::to_owned), variables)
    }
}

/// The fields of a remote server's entry that protecting takes out or changes.
pub(super) fn taken_out_of(remote: &Object) -> Object {
    split(remote, &[&REMOTE_KEYS[..], &PROGRAM_KEYS].concat()).0
}

/// The fields of `entry` that have one of `keys`, and the others.
pub fn split(entry: &Object, keys: &[&str]) -> (Object, Object) {
    let part = |is_wanted: bool| {
        let fields = entry.iter().filter(|(key, _)| keys.contains(key) == is_wanted);
        fields.map(|(key, value)| (key, value.clone())).collect()
    };
    (part(true), part(false))
}

/// What stands behind the entry of a protected server.
pub(super) struct Protection {
    pub upstream: String,
    pub original: Object,
}

impl Protection {
    /// `None` unless `written` is protected by `home`. `taken_out` is what a remote server's entry has lost to that.
    pub fn of(client: Client, written: &Json, home: &Home, taken_out: Option<&Object>) -> Option<Protection> {
        let entry = written.to_object()?;
        let line = command_line(&entry);
        let (own, program) = line.split_at(line.iter().position(|word| word == "--").unwrap_or(line.len()));
        let value = |flag: &str| own.iter().skip_while(|word| *word != flag).nth(1);
        let upstream = value("--upstream")?.clone();
        if Path::new(value("--config-dir")?) != home.root() {
            return None;
        }
        let original = match program {
            [] => taken_out?.clone().with_all(&split(&entry, &PROGRAM_KEYS).1),
            [_, program @ ..] => with_command_line(client, entry, program),
        };
        Some(Protection { upstream, original })
    }
}
