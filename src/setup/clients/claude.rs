//! What Claude Code keeps beside its servers: switches, permissions, and lists of the servers that may run.

use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::document::FileError;
use super::settings::{Layout, SettingsFile};
use super::{Carried, Client, Restriction, entry};
use crate::catalog::Identity;
use crate::home::jsonc;
use crate::home::manifest::Decision;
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
struct Settings {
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
#[derive(Default, Deserialize)]
#[serde(default)]
struct Listed {
    #[serde(rename = "serverName")]
    name: Option<String>,
    #[serde(rename = "serverCommand")]
    command: Option<Vec<String>>,
    #[serde(rename = "serverUrl")]
    url: Option<String>,
}

/// Whether `path` has settings, and is no agent, skill or plugin.
pub fn is_settings(path: &Path) -> bool {
    ["settings.json", "settings.local.json", "managed-settings.json"].iter().any(|name| path.ends_with(name))
}

pub fn check(path: &Path, fields: Object) -> Result<Object, FileError> {
    let read = jsonc::parse_entry::<Settings>(&(&fields).into());
    read.map(|_| fields).map_err(|cause| FileError::new(path, cause))
}

/// The settings in `~/.claude.json`, each with its project. The rest of that file is history.
pub fn parts_of_user_file(root: &Object) -> Vec<(Result<Object, FileError>, Option<PathBuf>)> {
    const KEYS: [&str; 4] = ["mcpServers", "allowedTools", "disabledMcpServers", "disabledMcpjsonServers"];
    let projects = root.object("projects");
    let parts =
        projects.iter().map(|(path, fields)| (fields.to_object().unwrap_or_default(), Some(path.into())));
    parts
        .chain([(root.clone(), None)])
        .map(|(fields, project)| (Ok(entry::split(&fields, &KEYS).0), project))
        .collect()
}

fn restrict(file: &SettingsFile, name: &str, entry: &Object, carried: &mut Carried) {
    let Ok(settings) = jsonc::parse_entry::<Settings>(&(&file.fields).into()) else {
        return carried.doubt(&file.path, "cannot be read");
    };
    settings.permissions.apply(file, &format!("mcp__{}__", Identity::fit(name)), carried);
    if settings.allow_managed_permission_rules_only {
        carried.doubt(&file.path, "sets other permissions aside");
    }
    // Only a plugin in the cache has been searched for hooks.
    for (plugin, _) in settings.enabled_plugins.iter().filter(|(_, state)| state.text() != "false") {
        let (name, market) = plugin.split_once('@').unwrap_or((plugin, ""));
        if !Client::ClaudeCode.user_folder().join("plugins/cache").join(market).join(name).is_dir() {
            carried.doubt(&file.path, &format!("enables the plugin {plugin}, whose hooks were not found"));
        }
    }
    let is_off = settings.disabled_mcp_servers.iter().any(|off| off == name)
        || (carried.is_of_project_file && settings.disabled_mcpjson_servers.iter().any(|off| off == name))
        || settings.denied_mcp_servers.iter().any(|denied| denied.name.as_deref() == Some(name));
    match (is_off, file.holds_here) {
        (true, true) => carried.switch_off(),
        (true, false) => carried.doubt(&file.path, "switches it off in one project"),
        (false, _) => {}
    }

    // A list that goes by command or URL would no longer know the server, and one by name does not know the gateway.
    let (program, is_remote) = (entry::command_line(entry).into_iter().next(), carried.is_remote());
    let is_by_url = |listed: &Listed| is_remote && listed.url.is_some();
    let is_by_program =
        |listed: &Listed| listed.command.as_ref().is_some_and(|line| line.first() == program.as_ref());
    if settings.denied_mcp_servers.iter().any(|denied| is_by_url(denied) || is_by_program(denied)) {
        let obstacle = format!("deniedMcpServers in {} goes by command or URL", file.path.display());
        carried.doubts.push(obstacle.clone());
        carried.obstacles.push(format!("{obstacle}; list the server by its name"));
    }
    if settings.denied_mcp_servers.iter().any(|denied| denied.name.as_deref() == Some("toolfunnel")) {
        carried.doubt(&file.path, "denies the gateway");
    }
    let Some(allowed) = settings.allowed_mcp_servers else { return };
    carried.doubt(&file.path, "has allowedMcpServers");
    let commands = Vec::from_iter(allowed.iter().filter_map(|listed| listed.command.clone()));
    if !commands.is_empty() || allowed.iter().any(is_by_url) {
        carried.allowed_commands.push((file.path.clone(), commands));
    } else if file.holds_here && allowed.iter().all(|listed| listed.name.as_deref() != Some(name)) {
        let unlisted = format!("allowedMcpServers in {} does not list it", file.path.display());
        carried.translated.gaps.push(unlisted.clone());
        carried.obstacles.push(unlisted);
    }
}

impl Permissions {
    fn apply(&self, file: &SettingsFile, prefix: &str, carried: &mut Carried) {
        for (decision, rules) in [(Decision::Deny, &self.deny), (Decision::Ask, &self.ask)] {
            for rule in rules {
                let (tool, condition) = rule.split_once('(').unzip();
                match tools_of(tool.unwrap_or(rule).trim(), prefix) {
                    Some(_) if condition.is_some() => {
                        let gap = format!("the gateway has no rule like the permission {rule:?}");
                        carried.translated.gaps.push(gap);
                    }
                    tools => {
                        carried.restrictions.extend(tools.map(|tools| Restriction::new(decision, tools)))
                    }
                }
            }
        }
        // An allow rule counts only if it spells the server's name out.
        let own = self.allow.iter().filter(|rule| format!("{rule}__").starts_with(prefix));
        for rule in own {
            match tools_of(rule, prefix) {
                Some(tools) if file.project.is_none() && !rule.contains('(') => {
                    carried.unasked.push(tools.to_owned())
                }
                _ => carried
                    .doubt(&file.path, &format!("allows {rule}, which holds for some calls or one project")),
            }
        }
        if ["bypassPermissions", "auto"].contains(&&*self.default_mode) {
            carried.doubt(&file.path, "lets tools run without a prompt");
        }
    }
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
