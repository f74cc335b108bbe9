//! Codex's `[mcp_servers.<name>]`, whose keys are its own.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::settings::{Layout, SettingsFile};
use super::{Carried, Prompts, Restriction, entry};
use crate::home::manifest::Decision;
use crate::home::mcp_json;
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
    enabled_tools: Option<Json>,
    disabled_tools: Option<Json>,
    default_tools_approval_mode: Option<Approval>,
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

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Approval {
    Auto,
    Approve,
    Prompt,
    Writes,
}

impl Approval {
    fn asks(self) -> bool {
        matches!(self, Approval::Prompt | Approval::Writes)
    }
}

pub fn carry(name: &str, fields: &Object, project: Option<&Path>) -> Result<Carried, String> {
    let written: Written = mcp_json::read_fields(fields)?;
    // Codex expands nothing, so a `${X}` is for the server or its shell.
    let literal = |value: &Json| mcp_json::map_strings(value, &mut |text| text.replace("${", "$${"));
    let mut headers = written.http_headers.map_values(|_, value| literal(value));
    for (header, variable) in written.env_http_headers {
        headers.set(header, format!("${{{variable}}}"));
    }
    if let Some(variable) = written.bearer_token_env_var {
        headers.set("Authorization", format!("Bearer ${{{variable}}}"));
    }
    let inherited: Vec<&String> =
        written.env_vars.iter().map(|(Variable::Name(name) | Variable::Table { name })| name).collect();
    let millis = |seconds: f64| (seconds * 1000.0).ceil() as u64;
    let common = SAME_KEYS
        .into_iter()
        .fold(Object::new(), |common, key| common.with_some(key, fields.get(key).map(literal)))
        .with_some("headers", Some(headers).filter(|headers| !headers.is_empty()))
        .with_some("inheritEnv", (!inherited.is_empty()).then(|| Json::of(&inherited)))
        .with_some("startTimeoutMs", written.startup_timeout_sec.map(millis).or(written.startup_timeout_ms))
        .with_some("timeoutMs", written.tool_timeout_sec.map(millis))
        .with("oauth", fields.object("oauth").with_some("scopes", fields.get("scopes")))
        .with_some("toolFilter", written.enabled_tools)
        .with_some("disabledTools", written.disabled_tools);
    let mut carried = Carried::new(name, &common, project)?;

    let tools_that = |asks: bool| {
        let chosen = written
            .tools
            .iter()
            .filter(move |(_, tool)| tool.approval_mode.map(Approval::asks) == Some(asks));
        chosen.map(|(name, _)| name.clone())
    };
    let mode = written.default_tools_approval_mode.unwrap_or(Approval::Auto);
    let spares_reading = mode == Approval::Writes;
    if mode.asks() {
        let except = tools_that(false).collect();
        carried.restrictions.push(Restriction {
            except,
            spares_reading,
            ..Restriction::new(Decision::Ask, "*")
        });
    }
    if mode != Approval::Prompt {
        carried.restrictions.extend(tools_that(true).map(|tool| Restriction::new(Decision::Ask, &tool)));
    }
    let approved = written.tools.iter().filter(|(_, tool)| tool.approval_mode == Some(Approval::Approve));
    carried.unasked.extend(approved.map(|(name, _)| name.clone()));
    carried.prompts = if mode == Approval::Auto { Prompts::Risky } else { Prompts::Restricted };
    let is_own_mode =
        |tool: &ToolSettings| matches!(tool.approval_mode, Some(Approval::Auto | Approval::Writes));
    if written.tools.values().any(|tool| is_own_mode(tool) || !tool.rest.is_empty()) {
        carried.doubts.push("the funnel has nothing like the settings of one of its tools".to_owned());
    }
    let is_unread = |key: &&str| !SAME_KEYS.contains(key) && !OTHER_KEYS.contains(key);
    carried.translated.unread.extend(fields.iter().map(|(key, _)| key).filter(is_unread).map(str::to_owned));
    let unsupported = UNSUPPORTED_KEYS.into_iter().filter(|key| fields.get(key).is_some());
    carried
        .translated
        .gaps
        .extend(unsupported.map(|key| format!("the gateway has nothing like its {key:?}")));
    Ok(carried)
}

fn restrict(file: &SettingsFile, name: &str, entry: &Object, carried: &mut Carried) {
    let servers = file.fields.object("mcp_servers");
    if file.path.ends_with("requirements.toml") && file.fields.get("mcp_servers").is_some() {
        carried.doubt(&file.path, "lists the servers that may run");
        let program = servers.object(name).object("identity").read::<String>("command");
        if program.map(Into::into) != std::env::current_exe().ok() {
            let path = file.path.display();
            carried.obstacles.push(format!("{path} would block it; make this program its identity.command"));
        }
    }
    check_overlay(file, &servers.object(name), entry, carried);
    if file.fields.str("sandbox_mode").as_deref() == Some("danger-full-access") {
        carried.doubt(&file.path, "lets tools run without a prompt");
    }
}

/// The client merges `overlay`, which is in `file`, with `entry` key by key. That must not mix two launches.
pub fn check_overlay(file: &SettingsFile, overlay: &Object, entry: &Object, carried: &mut Carried) {
    let has = |table: &Object, key: &str| table.get(key).is_some();
    let has_whole_launch =
        |table: &Object| has(table, "args") || table.read::<Vec<Json>>("command").is_some();
    let is_mixed = match (carried.is_remote(), has(overlay, "command")) {
        (true, _) => !entry::split(overlay, &entry::REMOTE_KEYS).0.is_empty(),
        (false, true) => !(has_whole_launch(overlay) && has_whole_launch(entry)),
        (false, false) => has(overlay, "args"),
    };
    if is_mixed && !file.is_own {
        let path = file.path.display();
        carried
            .obstacles
            .push(format!("{path} changes a part of how it is reached; give that entry a name of its own"));
    }
}
