//! What Claude Code keeps beside its servers: switches, permissions, and lists of the servers that may run.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::settings::{Layout, SettingsFile};
use super::{Client, Restriction, Server, entry};
use crate::catalog::Identity;
use crate::home::manifest::Decision;
use crate::home::{ConfigError, jsonc};
use crate::wire::Object;

pub const LAYOUT: Layout = Layout {
    system: ["claude-code", "ClaudeCode"],
    in_project: &[".claude"],
    files: &[
        "settings.json",
        "settings.local.json",
        "remote-settings.json",
        "managed-settings.json",
        "managed-settings.d",
        "agents",
        "commands",
        "skills/*/SKILL.md",
        "skills/*/hooks",
        "plugins/cache/*/*/*/.claude-plugin/plugin.json",
        "plugins/cache/*/*/*/hooks",
        "plugins/cache/*/*/*/agents",
        "plugins/cache/*/*/*/skills/*/SKILL.md",
    ],
    read: &["permissions", "disabledMcpServers", "disabledMcpjsonServers", "enabledMcpjsonServers"],
    restrict,
};

/// What concerns us of a `settings.json`, or of a project's entry in `~/.claude.json`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    permissions: Permissions,
    disabled_mcp_servers: Vec<String>,
    disabled_mcpjson_servers: Vec<String>,
    allowed_mcp_servers: Option<Vec<Listed>>,
    denied_mcp_servers: Vec<Listed>,
    allow_managed_permission_rules_only: bool,
    enabled_plugins: Object,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Permissions {
    allow: Vec<String>,
    ask: Vec<String>,
    deny: Vec<String>,
    default_mode: String,
}

/// An entry of `allowedMcpServers` or `deniedMcpServers`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    server_name: Option<String>,
    server_command: Option<Vec<String>>,
    server_url: Option<String>,
}

/// Whether `path` has settings, and is no agent, skill or plugin.
pub fn is_settings(path: &Path) -> bool {
    ["settings.json", "settings.local.json", "managed-settings.json"].iter().any(|name| path.ends_with(name))
}

pub fn read(fields: &Object) -> Result<Settings, ConfigError> {
    jsonc::parse_entry(&fields.into())
}

/// The settings in `~/.claude.json`, each with its project. The rest of that file is history.
pub fn parts_of_user_file(root: &Object) -> Vec<(Object, Option<PathBuf>)> {
    const KEYS: [&str; 4] = ["mcpServers", "allowedTools", "disabledMcpServers", "disabledMcpjsonServers"];
    let (projects, settings) = (root.object("projects"), |part: &Object| entry::only(part, &KEYS));
    let parts = projects.iter().map(|(path, part)| (settings(&part.fields()), Some(path.into())));
    parts.chain([(settings(root), None)]).collect()
}

fn restrict(file: &SettingsFile, server: &mut Server) {
    let Ok(settings) = read(&file.fields) else { return server.doubt(file, "cannot be read") };
    apply_permissions(&settings.permissions, file, server);
    if settings.allow_managed_permission_rules_only {
        server.doubt(file, "sets other permissions aside");
    }
    // Only a plugin in the cache has been searched for hooks.
    for (plugin, _) in settings.enabled_plugins.iter().filter(|(_, state)| state.text() != "false") {
        let (name, market) = plugin.split_once('@').unwrap_or((plugin, ""));
        if !Client::ClaudeCode.user_folder().join("plugins/cache").join(market).join(name).is_dir() {
            server.doubt(file, &format!("enables the plugin {plugin}, whose hooks were not found"));
        }
    }
    let (name, path) = (server.place.name.clone(), file.path.display());
    let has = |list: &[Listed], name| list.iter().any(|listed| listed.server_name.as_deref() == Some(name));
    let is_of_project_file = server.project.is_some() && server.place.table.len() <= 1;
    let is_off = settings.disabled_mcp_servers.contains(&name)
        || (is_of_project_file && settings.disabled_mcpjson_servers.contains(&name))
        || has(&settings.denied_mcp_servers, &name);
    if is_off && file.holds_here {
        server.upstream.set("enabled", false);
    } else if is_off {
        server.doubt(file, "switches it off in one project");
    }

    // A list that goes by command or URL would no longer know the server, and one by name does not know the gateway.
    let (own_line, is_remote) = (entry::command_line(&server.original), server.is_remote());
    let is_by_url = |listed: &Listed| is_remote && listed.server_url.is_some();
    let is_by_program =
        |listed: &Listed| listed.server_command.as_ref().is_some_and(|line| line.first() == own_line.first());
    if settings.denied_mcp_servers.iter().any(|denied| is_by_url(denied) || is_by_program(denied)) {
        let obstacle = format!("deniedMcpServers in {path} goes by command or URL");
        server.obstacles.push(format!("{obstacle}; list the server by its name"));
        server.doubts.push(obstacle);
    }
    if has(&settings.denied_mcp_servers, "toolfunnel") {
        server.doubt(file, "denies the gateway");
    }
    let Some(allowed) = &settings.allowed_mcp_servers else { return };
    server.doubt(file, "has allowedMcpServers");
    let commands = Vec::from_iter(allowed.iter().filter_map(|listed| listed.server_command.clone()));
    if !commands.is_empty() || allowed.iter().any(is_by_url) {
        server.allowed_commands.push((file.path.clone(), commands));
    } else if file.holds_here && !has(allowed, &name) {
        let unlisted = format!("allowedMcpServers in {path} does not list it");
        server.gaps.push(unlisted.clone());
        server.obstacles.push(unlisted);
    }
}

fn apply_permissions(permissions: &Permissions, file: &SettingsFile, server: &mut Server) {
    let prefix = &format!("mcp__{}__", Identity::fit(&server.place.name));
    for (decision, rules) in [(Decision::Deny, &permissions.deny), (Decision::Ask, &permissions.ask)] {
        for rule in rules {
            let Some(tools) = tools_of(without_condition(rule).trim(), prefix) else { continue };
            if rule.contains('(') {
                server.gaps.push(format!("the gateway has no rule like the permission {rule:?}"));
            } else {
                server.restrictions.push(Restriction::new(decision, tools));
            }
        }
    }
    // An allow rule counts only if it spells the server's name out.
    for rule in permissions.allow.iter().filter(|rule| format!("{rule}__").starts_with(prefix)) {
        match tools_of(rule, prefix).filter(|_| file.project.is_none() && !rule.contains('(')) {
            Some(tools) => server.unasked.push(tools.to_owned()),
            None => server.doubt(file, &format!("allows {rule}, which holds for some calls or one project")),
        }
    }
    if ["bypassPermissions", "auto"].contains(&&*permissions.default_mode) {
        server.doubt(file, "lets tools run without a prompt");
    }
}

/// The part of a permission rule that names tools: `Bash` of `Bash(rm *)`.
pub fn without_condition(rule: &str) -> &str {
    rule.split_once('(').map_or(rule, |(tools, _)| tools)
}

/// The tools that a permission rule covers among those whose names begin with `prefix`, or more where a wildcard
/// leaves doubt.
pub fn tools_of<'a>(rule: &'a str, prefix: &str) -> Option<&'a str> {
    if prefix.strip_suffix("__") == Some(rule) {
        return Some("*");
    }
    rule.strip_prefix(prefix).or_else(|| {
        let (start, rest) = rule.split_once('*').filter(|(start, _)| prefix.starts_with(start))?;
        Some(rest.strip_prefix("__").unwrap_or(&rule[start.len()..]))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_permission_covers_the_tools_of_its_own_server() {
        for (rule, tools) in [
            ("mcp__git", Some("*")),
            ("mcp__git__push", Some("push")),
            ("mcp__git__get_*", Some("get_*")),
            ("mcp__*", Some("*")),
            ("mcp__*__delete", Some("delete")),
            ("mcp__github", None),
            ("mcp__github__*", None),
            ("Bash", None),
        ] {
            assert_eq!(tools_of(rule, "mcp__git__"), tools, "{rule}");
        }
    }
}
