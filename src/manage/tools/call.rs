//! A call of a management tool, read once and the same way for judging it and for running it.

use serde::Deserialize;

use crate::home::jsonc;
use crate::manage::{Result, unknown};
use crate::wire::{Json, Object};

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Call {
    McpStatus { id: Option<String> },
    TfList { kind: Listed, include_hidden: Option<bool> },
    TfToolAdd { id: String, script_text: Option<String>, replace: Option<bool> },
    TfToolSet { id: String, action: ToolAction },
    TfMcpAdd { id: String, expose: Option<Vec<Object>> },
    TfMcpSet { id: String, action: UpstreamAction },
    TfHookAdd { id: String, script_text: Option<String> },
    TfHookSet { id: String, action: EntryAction },
    TfLog { action: LogAction, path: Option<String>, arguments: Option<bool> },
    TfWrap { upstream: Option<String>, confirm: Option<bool>, off: Option<bool> },
    TfPack(crate::setup::pack::PackOptions),
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Listed {
    Tools,
    Mcps,
    Hooks,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolAction {
    Enable,
    Disable,
    Hot,
    Unhot,
    Hide,
    Unhide,
    Remove,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum UpstreamAction {
    Enable,
    Disable,
    Refresh,
    Remove,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EntryAction {
    Enable,
    Disable,
    Remove,
}

#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LogAction {
    Enable,
    Disable,
    Status,
}

impl Call {
    /// The call, and its other arguments: for a tool that adds an entry, that entry. An argument that the tool's
    /// schema lacks is an error, so that a typo cannot drop part of a rule.
    pub fn read(tool: &str, arguments: &Json) -> Result<(Call, Object)> {
        let schema = super::tools().iter().find(|known| known.id == tool).map(|known| known.schema());
        let known = schema.unwrap_or_default().object("properties");
        let arguments = &crate::catalog::meta::without_client_keys(arguments);
        let given = arguments.fields();
        if let Some((key, _)) = given.iter().find(|(key, _)| known.get(key).is_none()) {
            return Err(unknown("argument", key, known.iter().map(|(key, _)| key)));
        }
        let call = jsonc::parse_entry(&Object::of(tool.to_owned(), arguments).into())?;
        let is_of_entry = |(key, value): &(&str, &Json)| {
            !value.is_null() && !["scriptText", "replace", "expose"].contains(key)
        };
        Ok((call, given.iter().filter(is_of_entry).map(|(key, value)| (key, value.clone())).collect()))
    }
}
