//! The `mcpServers` format of `.mcp.json`, with the spellings that other clients have added to it.

pub mod sandbox;

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::ConfigError::{self, Invalid};
use super::expand::PROXIES;
use super::expose::{Inherit, UpstreamEntry};
use super::pattern::regex;
use super::{Variables, jsonc};
use crate::common::text;
use crate::wire::{Json, Object};

pub const PROJECT_DIR: &str = "${PROJECT_DIR}";

/// Keys that an upstream has under the same name.
const SHARED_KEYS: [&str; 24] = [
    "envFile",
    "redactSecrets",
    "description",
    "enabled",
    "command",
    "args",
    "env",
    "inheritEnv",
    "url",
    "headers",
    "tls",
    "timeoutMs",
    "requestTimeoutMs",
    "startTimeoutMs",
    "legacyPin",
    "modernOnly",
    "isolate",
    "roots",
    "lazy",
    "idleTimeoutSec",
    "toolPrefix",
    "toolFilter",
    "permissions",
    "overrides",
];
/// Keys that an upstream has under another name.
const RENAMED_KEYS: [(&str, &str); 4] =
    [("serverUrl", "url"), ("httpUrl", "url"), ("timeout", "timeoutMs"), ("includeTools", "toolFilter")];
/// Keys that are read one by one.
const OTHER_KEYS: [&str; 8] =
    ["type", "transport", "cwd", "disabled", "oauth", "auth", "sandbox", "sandboxEnabled"];
/// Names that an input could have, and that every shell has set to something else.
const SHELL_VARIABLES: [&str; 10] =
    ["PATH", "HOME", "USER", "USERNAME", "HOST", "HOSTNAME", "PWD", "SHELL", "LANG", "PROJECT_DIR"];
/// Lists of tools that must not run.
const DENYING_KEYS: [&str; 2] = ["disabledTools", "excludeTools"];
/// Without these a server would fail, or run with more freedom than it was given.
const UNSUPPORTED_KEYS: [&str; 2] = ["headersHelper", "authProviderType"];

/// A file's servers, still unread, since a bad one disables only itself.
#[derive(Debug, Default, Deserialize)]
pub struct McpJson {
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: Object,
    #[serde(default)]
    sandbox: Object,
}

impl McpJson {
    /// Each server as an upstream whose tools are named `<server>__<tool>`, or why it is left out.
    pub fn upstreams(&self) -> impl Iterator<Item = Result<UpstreamEntry, ConfigError>> {
        let others = self.servers.iter().filter(|(_, server)| !is_gateway(server));
        others.map(|(name, server)| {
            let mut entry = whole_entry(name, &sandbox::with_file_denials(server, &self.sandbox))
                .and_then(|entry| read_fields::<UpstreamEntry>(&entry))
                .map_err(|cause| cause.within(format!("entry {name:?} is left out")))?;
            entry.tool_prefix.get_or_insert_with(|| format!("{name}__"));
            Ok(entry)
        })
    }
}

/// A server as one entry of `expose.json`, unless it would need a rule beside it or lose a setting.
pub fn whole_entry(name: &str, server: &Json) -> Result<Object, ConfigError> {
    let Translated { entry, denied, gaps, .. } = translate(name, server, PROJECT_DIR)?;
    if !gaps.is_empty() {
        return Err(Invalid(gaps.join("; ")));
    }
    if !denied.is_empty() {
        return Err(
            r#"it switches tools off; list the others in "toolFilter", or use `toolfunnel import`"#.into()
        );
    }
    Ok(entry)
}

/// Reads a `T` whose fields are all optional. An error names its key, since it has no line to go by.
pub fn read_fields<T: DeserializeOwned>(fields: &Object) -> Result<T, ConfigError> {
    jsonc::parse_entry(&fields.into()).map_err(|cause| {
        let fault = |(key, value): (&str, &Json)| {
            let alone = Object::of(key.to_owned(), value);
            jsonc::parse_entry::<T>(&alone.into()).err().map(|cause| {
                if cause.to_string().contains(&format!("{key:?}")) {
                    cause
                } else {
                    cause.within(format!("{key:?}"))
                }
            })
        };
        fields.iter().find_map(fault).unwrap_or(cause)
    })
}

/// Whether a client's entry starts ToolFunnel itself.
pub fn is_gateway(server: &Json) -> bool {
    let server = server.fields();
    let command = server.str("command").unwrap_or_default();
    let args: Vec<String> = server.read("args").unwrap_or_default();
    let program = match Path::new(&*command).file_name().and_then(|name| name.to_str()) {
        Some("npx" | "bunx") => {
            args.iter().find(|arg| !arg.starts_with('-')).and_then(|package| package.split('@').next())
        }
        name => name,
    };
    program == Some(env!("CARGO_PKG_NAME"))
        || std::env::current_exe().is_ok_and(|own| own == Path::new(&*command))
}

/// A client's server as an upstream.
#[derive(Debug, Default)]
pub struct Translated {
    /// As `expose.json` would have it.
    pub entry: Object,
    /// Tools that must not run, by their own names.
    pub denied: Vec<String>,
    /// Variables that stand in for what the client would have asked its user, each with the client's own reference.
    pub inputs: Vec<(String, String)>,
    /// Keys that we do not know.
    pub unread: Vec<String>,
    /// The settings that an upstream cannot have.
    pub gaps: Vec<String>,
}

/// `project` is the folder that the server runs in, and that its relative `cwd` starts from.
pub fn translate(name: &str, server: &Json, project: &str) -> Result<Translated, ConfigError> {
    let server = server.to_object().ok_or("it must be an object")?;
    refuse_other_case(&server)?;
    let (mut done, mut entry) = (Translated::default(), Object::of("id", name));
    let transport = server.get("type").or(server.get("transport")).and_then(Json::as_str);
    match transport.map(|kind| kind.trim().to_lowercase()).as_deref() {
        None | Some("stdio" | "local") => {}
        Some("http" | "streamable-http" | "streamablehttp") => entry.set("transport", "http"),
        Some("sse") => entry.set("transport", "sse"),
        Some(other) => return Err(Invalid(format!("the transport {other:?} is not supported"))),
    }
    let (env, no_env) = (server.object("env"), Object::new());
    for (key, value) in server.iter().filter(|(_, value)| !value.is_null()) {
        match copied_keys().find(|(theirs, _)| *theirs == key).map(|(_, ours)| ours) {
            Some("args") => entry.set("args", done.translate_value(value, project, &env)),
            Some(ours @ ("command" | "env" | "envFile" | "url" | "headers")) => {
                entry.set(ours, done.translate_value(value, project, &no_env));
            }
            Some(ours) => entry.set(ours, value),
            None if DENYING_KEYS.contains(&key) => {
                let names = server.read::<Vec<String>>(key);
                done.denied.extend(names.ok_or_else(|| Invalid(format!("{key:?} must be a list of names")))?);
            }
            None if UNSUPPORTED_KEYS.contains(&key) && value.text() != "false" => {
                done.gaps.push(format!("the gateway has nothing like its {key:?}"));
            }
            None if OTHER_KEYS.contains(&key) || UNSUPPORTED_KEYS.contains(&key) => {}
            None => done.unread.push(key.to_owned()),
        }
    }
    if let Some(rules) = sandbox::translate(&server).filter(|_| entry.has("command")) {
        entry.set("sandbox", done.translate_value(&rules, project, &no_env));
    }
    if let Some(oauth) = oauth_of(&server) {
        entry.set("oauth", done.translate_value(&oauth, project, &no_env));
    }
    let is_disabled = server.get("disabled").map_or(Ok(false), Json::decode);
    if is_disabled.map_err(|_| r#""disabled" must be true or false"#)? {
        entry.set("enabled", false);
    }
    if entry.has("command") {
        let cwd = match done.translate_text(&server.str("cwd").unwrap_or_default(), project, &no_env) {
            cwd if cwd.is_empty() || cwd == "." => project.to_owned(),
            cwd if cwd.starts_with(['/', '$']) => cwd,
            cwd => format!("{project}/{cwd}"),
        };
        entry.set("cwd", cwd);
    }
    read_fields::<UpstreamEntry>(&entry)?.check()?;
    Ok(Translated { entry, ..done })
}

/// Each key whose value an upstream takes over: the client's name for it, and ours.
fn copied_keys() -> impl Iterator<Item = (&'static str, &'static str)> {
    SHARED_KEYS.into_iter().map(|key| (key, key)).chain(RENAMED_KEYS)
}

/// Only these keys are carried over. The gateway discovers the rest of an authorization server.
fn oauth_of(server: &Object) -> Option<Json> {
    const SPELLINGS: [&[&str]; 9] = [
        &["clientId", "CLIENT_ID", "client_id"],
        &["clientSecret", "CLIENT_SECRET", "client_secret"],
        &["callbackPort", "callback_port"],
        &["redirectUri", "callback_url"],
        &["issuer"],
        &["assumePkce"],
        &["clientMetadataUrl"],
        &["grant"],
        &["scopes"],
    ];
    let written = server.object("auth").with_all(&server.object("oauth"));
    let field = |spellings: &[&'static str]| {
        Some((spellings[0], spellings.iter().find_map(|key| written.get(key))?.clone()))
    };
    let mut oauth: Object = SPELLINGS.into_iter().filter_map(field).collect();
    // These two spellings are Claude Code's, whose clients are registered for `localhost`.
    if oauth.get("redirectUri").or(oauth.get("grant")).is_none()
        && written.get("clientId").or(written.get("callbackPort")).is_some()
    {
        let port = written.get("callbackPort").map(|port| format!(":{port}"));
        oauth.set("redirectUri", format!("http://localhost{}/callback", port.unwrap_or_default()));
    }
    if let Some(scopes) = written.str("scopes") {
        oauth.set("scopes", scopes.split_whitespace().collect::<Json>());
    }
    (!oauth.is_empty()).then(|| oauth.into())
}

/// A key in the wrong letter case would be ignored, and it may be a restriction.
fn refuse_other_case(server: &Object) -> Result<(), ConfigError> {
    let known = copied_keys().map(|(theirs, _)| theirs).chain(DENYING_KEYS);
    for meant in known.chain(["type", "cwd", "disabled", "sandbox", "sandboxEnabled"]) {
        if let Some((key, _)) = server.iter().find(|(key, _)| text::same_but_for_case(key, meant)) {
            return Err(Invalid(format!("its key {key:?} should be spelt {meant:?}")));
        }
    }
    Ok(())
}

/// `value` with each string in it changed. Fields that are `null` are left out.
pub fn map_strings(value: &Json, change: &mut dyn FnMut(&str) -> String) -> Json {
    if let Some(text) = value.as_str() {
        change(&text).into()
    } else if let Some(fields) = value.to_object() {
        let filled = fields.iter().filter(|(_, value)| !value.is_null());
        filled.map(|(key, value)| (key, map_strings(value, change))).collect::<Object>().into()
    } else if let Ok(items) = value.decode::<Vec<Json>>() {
        items.iter().map(|item| map_strings(item, change)).collect()
    } else {
        value.clone()
    }
}

/// The variables that an upstream reads from the gateway's environment, which some clients pass only on request.
pub fn variables_of(entry: &UpstreamEntry) -> BTreeSet<String> {
    let values = entry.args.iter().chain(entry.env.values()).chain(entry.headers.values());
    let oauth = entry.oauth.client_id.iter().chain(&entry.oauth.client_secret);
    let texts = values.map(|value| &value.0).chain(oauth).chain([&entry.command, &entry.cwd, &entry.url]);
    let mut names: BTreeSet<String> =
        texts.flat_map(|text| Variables::named_in(text)).map(str::to_owned).collect();
    if !entry.url.is_empty() {
        let proxies = PROXIES.into_iter().flat_map(|name| [name.to_owned(), name.to_lowercase()]);
        names.extend(proxies.filter(|name| std::env::var_os(name).is_some()));
    }
    if let Some(Inherit::Named(inherited)) = &entry.inherit_env {
        names.extend(inherited.iter().cloned());
    }
    names.remove("PROJECT_DIR");
    names
}

/// `name` as a variable could be called.
pub fn variable_name(name: &str) -> String {
    name.chars()
        .map(|letter| if letter.is_ascii_alphanumeric() { letter.to_ascii_uppercase() } else { '_' })
        .collect()
}

impl Translated {
    fn translate_value(&mut self, value: &Json, project: &str, own_env: &Object) -> Json {
        map_strings(value, &mut |text| self.translate_text(text, project, own_env))
    }

    /// Rewrites an editor's `${…}` references as ours. The server itself expands a variable that `own_env`
    /// defines, as in `mcp-remote --header "Authorization:${TOKEN}"`.
    fn translate_text(&mut self, text: &str, project: &str, own_env: &Object) -> String {
        static REFERENCE: LazyLock<Regex> =
            LazyLock::new(|| regex(r"\$?\$\{(?:(env|input|file|config|command):)?([^}]*)\}"));
        let is_servers_own = |name: &str| {
            own_env.str(name).is_some_and(|value| Variables::named_in(&value).all(|named| named != name))
        };
        let rewritten = REFERENCE.replace_all(text, |found: &Captures<'_>| {
            match (found.get(1).map(|kind| kind.as_str()), &found[2]) {
                _ if found[0].starts_with("$$") => found[0].to_owned(),
                (Some("env"), name) => format!("${{{name}}}"),
                (Some("input"), id) => {
                    let name = variable_name(id);
                    // `${input:path}` is not the `PATH`.
                    let name = if SHELL_VARIABLES.contains(&&*name) { format!("INPUT_{name}") } else { name };
                    self.inputs.push((name.clone(), found[0].to_owned()));
                    format!("${{{name}}}")
                }
                (None, "workspaceFolder" | "workspaceRoot" | "CLAUDE_PROJECT_DIR") => project.to_owned(),
                (None, "userHome") => "${HOME}".to_owned(),
                (None, "pathSeparator" | "/") => "/".to_owned(),
                (Some(_), _) | (None, "workspaceFolderBasename") => {
                    self.gaps.push(format!("the gateway cannot expand its {}", &found[0]));
                    found[0].to_owned()
                }
                (None, name) if is_servers_own(name) => format!("${}", &found[0]),
                (None, _) => found[0].to_owned(),
            }
        });
        rewritten.into_owned()
    }
}
