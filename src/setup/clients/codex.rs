//! Codex's `[mcp_servers.<name>]`, whose keys are its own.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use super::{Carried, Restriction};
use crate::home::manifest::Decision;
use crate::home::mcp_json;
use crate::wire::{Json, Object};

const SAME_KEYS: [&str; 6] = ["command", "args", "env", "cwd", "url", "enabled"];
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
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Approval {
    Auto,
    Approve,
    Prompt,
    Writes,
}

impl Approval {
    /// `writes` spares what a server calls read-only. The gate takes no server's word, so it asks about all.
    fn asks(self) -> bool {
        matches!(self, Approval::Prompt | Approval::Writes)
    }
}

pub fn carry(name: &str, server: &Json, project: Option<&Path>) -> Result<Carried, String> {
    let fields = server.to_object().ok_or("it must be a table")?;
    let written: Written = mcp_json::read_fields(&fields)?;
    let mut headers = written.http_headers;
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
        .fold(Object::new(), |common, key| common.with_some(key, fields.get(key)))
        .with_some("headers", Some(headers).filter(|headers| !headers.is_empty()))
        .with_some("inheritEnv", (!inherited.is_empty()).then(|| Json::of(&inherited)))
        .with_some("startTimeoutMs", written.startup_timeout_sec.map(millis).or(written.startup_timeout_ms))
        .with_some("timeoutMs", written.tool_timeout_sec.map(millis))
        .with("oauth", fields.object("oauth").with_some("scopes", fields.get("scopes")))
        .with_some("toolFilter", written.enabled_tools)
        .with_some("disabledTools", written.disabled_tools);
    let mut carried = Carried::new(name, &common.into(), project)?;

    let tools_that = |asks: bool| {
        let chosen = written
            .tools
            .iter()
            .filter(move |(_, tool)| tool.approval_mode.map(Approval::asks) == Some(asks));
        chosen.map(|(name, _)| name.clone())
    };
    if written.default_tools_approval_mode.is_some_and(Approval::asks) {
        let except = tools_that(false).collect();
        carried.restrictions.push(Restriction { except, ..Restriction::new(Decision::Ask, "*") });
    } else {
        carried.restrictions.extend(tools_that(true).map(|tool| Restriction::new(Decision::Ask, &tool)));
    }
    let unsupported = UNSUPPORTED_KEYS.into_iter().filter(|key| fields.get(key).is_some());
    carried
        .translated
        .gaps
        .extend(unsupported.map(|key| format!("the gateway has nothing like its {key:?}")));
    Ok(carried)
}
