//! opencode's `mcp` table, whose keys and variables are its own.

use super::settings::{Layout, SettingsFile};
use super::{Server, entry};
use crate::home::{ConfigError, regex};
use crate::wire::Json;

pub const LAYOUT: Layout = Layout {
    system: ["opencode", "opencode"],
    in_project: &[".opencode"],
    files: &["opencode.json", "opencode.jsonc", "config.json", "agent", "agents", "plugin", "plugins"],
    read: &[],
    restrict,
};

pub fn translate(server: &mut Server) -> Result<(), ConfigError> {
    let line = entry::command_line(&server.original);
    let fields = entry::without(&server.original, &["type", "command", "environment"])
        .with_some("command", line.first())
        .with_some("args", line.get(1..).map(Json::of))
        .with_some("env", server.original.get("environment"));
    // It expands `{env:VAR}`, and leaves `${VAR}` as it is.
    let reference = regex(r"\{(env|file):");
    let respell = |text: &str| reference.replace_all(&text.replace("${", "$${"), "$${$1:").into_owned();
    server.unasked.push("*".to_owned());
    server.translate(&entry::map_strings(&fields, respell))
}

fn restrict(file: &SettingsFile, server: &mut Server) {
    server.check_overlay(file, &file.fields.object("mcp").object(&server.place.name));
    let front = file.fields.str("front matter").unwrap_or_default();
    let is_set = |key: &&str| file.fields.has(key) || front.contains(&format!("{key}:"));
    if let Some(key) = ["permission", "tools", "agent", "mode", "plugin"].into_iter().find(is_set) {
        server.doubt(file, &format!("has {key:?}, which may concern its tools"));
    }
}
