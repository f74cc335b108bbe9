//! opencode's `mcp` table, whose keys and variables are its own.

use std::path::Path;

use regex_lite::Regex;

use super::settings::{Layout, SettingsFile};
use super::{Carried, codex, entry};
use crate::home::mcp_json;
use crate::wire::{Json, Object};

pub const LAYOUT: Layout = Layout {
    system: ["opencode", "opencode"],
    in_project: &[".opencode"],
    files: &["opencode.json", "opencode.jsonc", "config.json", "agent", "agents", "plugin", "plugins"],
    read: &[],
    restrict,
};

pub fn carry(name: &str, fields: &Object, project: Option<&Path>) -> Result<Carried, String> {
    let line = entry::command_line(fields);
    let common = entry::split(fields, &["type", "command", "environment"]).1;
    let common = common
        .with_some("command", line.first())
        .with_some("args", line.get(1..).map(Json::of))
        .with_some("env", fields.get("environment"));
    // It expands `{env:VAR}`, and leaves `${VAR}` as it is.
    let reference = Regex::new(r"\{(env|file):").expect("it is valid");
    let mut respell = |text: &str| reference.replace_all(&text.replace("${", "$${"), "$${$1:").into_owned();
    let common = mcp_json::map_strings(&common.into(), &mut respell).to_object().unwrap_or_default();
    Ok(Carried { unasked: vec!["*".to_owned()], ..Carried::new(name, &common, project)? })
}

fn restrict(file: &SettingsFile, name: &str, entry: &Object, carried: &mut Carried) {
    codex::check_overlay(file, &file.fields.object("mcp").object(name), entry, carried);
    let front = file.fields.str("front matter").unwrap_or_default();
    let keys = ["permission", "tools", "agent", "mode", "plugin"];
    if let Some(key) =
        keys.into_iter().find(|key| file.fields.get(key).is_some() || front.contains(&format!("{key}:")))
    {
        carried.doubt(&file.path, &format!("has {key:?}, which may concern its tools"));
    }
}
