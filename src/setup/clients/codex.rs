//! Codex's `[mcp_servers.<name>]`, whose keys are its own.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::settings::{Layout, SettingsFile};
use super::{Prompts, Restriction, Server, entry};
use crate::home::manifest::Decision;
use crate::home::{ConfigError, mcp_json};
use crate::wire::{Json, Object};

pub const LAYOUT: Layout = Layout {
    system: ["codex", "codex"],
    in_project: &[".codex"],
    files: &[
        "config.toml",
        "managed_config.toml",
        "requirements.toml",
        "hooks.json",
        "agents",
        "plugins/cache/*/*/*/hooks",
    ],
    read: &["projects"],
    restrict,
};

const SAME_KEYS: [&str; 6] = ["command", "args", "env", "cwd", "url", "enabled"];
/// Those that are read besides, and one that changes no call.
const OTHER_KEYS: [&str; 14] = [
    "env_vars",
    "bearer_token_env_var",
    "http_headers",
    "env_http_headers",
    "startup_timeout_sec",
    "startup_timeout_ms",
    "tool_timeout_sec",
    "enabled_tools",
    "disabled_tools",
    "default_tools_approval_mode",
    "tools",
    "oauth",
    "scopes",
    "supports_parallel_tool_calls",
];
const UNSUPPORTED_KEYS: [&str; 4] =
    ["http_headers_helper", "experimental_environment", "environment_id", "omit_tools_from"];

#[derive(Default, Deserialize)]
#[serde(default)]
struct Written {
    env_vars: Vec<Variable>,
    bearer_token_env_var: Option<String>,
    http_headers: Object,
    env_http_headers: BTreeMap<String, String>,
    startup_timeout_sec: Option<f64>,
    startup_timeout_ms: Option<u64>,
    tool_timeout_sec: Option<f64>,
    default_tools_approval_mode: Approval,
    tools: BTreeMap<String, ToolSettings>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a variable's name")]
enum Variable {
    Name(String),
    Table { name: String },
}

#[derive(Deserialize)]
struct ToolSettings {
    approval_mode: Option<Approval>,
    #[serde(flatten)]
    rest: BTreeMap<String, IgnoredAny>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Approval {
    #[default]
    Auto,
    Approve,
    Prompt,
    Writes,
}

pub fn translate(server: &mut Server) -> Result<(), ConfigError> {
    let fields = server.original.clone();
    let written: Written = mcp_json::read_fields(&fields)?;
    server.translate(&as_mcp_json(&fields, &written))?;
    apply_approval_modes(&written, server);
    let keys = fields.iter().map(|(key, _)| key);
    server.doubt_unknown_keys(keys.filter(|key| !SAME_KEYS.contains(key) && !OTHER_KEYS.contains(key)));
    let unsupported = UNSUPPORTED_KEYS.into_iter().filter(|key| fields.has(key));
    server.gaps.extend(unsupported.map(|key| format!("the gateway has nothing like its {key:?}")));
    Ok(())
}

fn as_mcp_json(fields: &Object, written: &Written) -> Object {
    // Codex expands nothing, so a `${X}` is for the server or its shell.
    let literal = |part: Object| entry::map_strings(&part, |text| text.replace("${", "$${"));
    let mut headers = literal(written.http_headers.clone());
    for (header, variable) in &written.env_http_headers {
        headers.set(header.clone(), format!("${{{variable}}}"));
    }
    if let Some(variable) = &written.bearer_token_env_var {
        headers.set("Authorization", format!("Bearer ${{{variable}}}"));
    }
    let inherited = written.env_vars.iter().map(|(Variable::Name(name) | Variable::Table { name })| name);
    let millis = |seconds: f64| (seconds * 1000.0).ceil() as u64;
    literal(SAME_KEYS.into_iter().fold(Object::new(), |same, key| same.with_some(key, fields.get(key))))
        .with_some("headers", (!headers.is_empty()).then_some(headers))
        .with_some("inheritEnv", (!written.env_vars.is_empty()).then(|| Json::from_iter(inherited)))
        .with_some("startTimeoutMs", written.startup_timeout_sec.map(millis).or(written.startup_timeout_ms))
        .with_some("timeoutMs", written.tool_timeout_sec.map(millis))
        .with("oauth", fields.object("oauth").with_some("scopes", fields.get("scopes")))
        .with_some("toolFilter", fields.get("enabled_tools"))
        .with_some("disabledTools", fields.get("disabled_tools"))
}

fn apply_approval_modes(written: &Written, server: &mut Server) {
    use Approval::{Approve, Auto, Prompt, Writes};
    let tools_in = |modes: &[Approval]| {
        let is_in = |tool: &ToolSettings| tool.approval_mode.is_some_and(|mode| modes.contains(&mode));
        Vec::from_iter(written.tools.iter().filter(|(_, tool)| is_in(tool)).map(|(name, _)| name.clone()))
    };
    let mode = written.default_tools_approval_mode;
    let ask = |tools: &str| Restriction::new(Decision::Ask, tools);
    if matches!(mode, Prompt | Writes) {
        let except = tools_in(&[Auto, Approve]);
        server.restrictions.push(Restriction { except, spares_reading: mode == Writes, ..ask("*") });
    }
    if mode != Prompt {
        server.restrictions.extend(tools_in(&[Prompt, Writes]).iter().map(|tool| ask(tool)));
    }
    server.unasked = tools_in(&[Approve]);
    server.prompts = if mode == Auto { Prompts::Risky } else { Prompts::Restricted };
    if !tools_in(&[Auto, Writes]).is_empty() || written.tools.values().any(|tool| !tool.rest.is_empty()) {
        server.doubts.push("the funnel has nothing like the settings of one of its tools".to_owned());
    }
}

fn restrict(file: &SettingsFile, server: &mut Server) {
    let overlay = file.fields.object("mcp_servers").object(&server.place.name);
    if file.path.ends_with("requirements.toml") && file.fields.has("mcp_servers") {
        server.doubt(file, "lists the servers that may run");
        if overlay.object("identity").read("command") != std::env::current_exe().ok() {
            let path = file.path.display();
            server.obstacles.push(format!("{path} would block it; make this program its identity.command"));
        }
    }
    server.check_overlay(file, &overlay);
    if file.fields.is("sandbox_mode", "danger-full-access") {
        server.doubt(file, "lets tools run without a prompt");
    }
}
