//! What Claude Code keeps beside its table of servers: servers for one project, switches, permissions and hooks.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use regex_lite::Regex;
use serde::Deserialize;

use super::document::{self, Format};
use super::{Carried, Client, ConfigFile, Contents, Hook, Restriction, folder_in, servers_in, user_dir};
use crate::home::jsonc;
use crate::home::manifest::Decision;
use crate::wire::Object;

/// What concerns us of a `settings.json`, or of a project's entry in `~/.claude.json`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    permissions: Permissions,
    hooks: Hooks,
    disabled_mcp_servers: Vec<String>,
    disabled_mcpjson_servers: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Permissions {
    deny: Vec<String>,
    ask: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Hooks {
    pre_tool_use: Vec<HookGroup>,
    post_tool_use: Vec<HookGroup>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HookGroup {
    matcher: String,
    hooks: Vec<Object>,
}

/// Adds the servers that `root` has for the project `here`, and to every server what the settings say of it.
pub fn complete(
    contents: &mut Contents,
    file: &ConfigFile,
    root: &Object,
    here: &Path,
) -> Result<(), String> {
    let projects = root.object("projects");
    // Claude Code files a project under the root of its repository.
    let repository = here.ancestors().find(|folder| folder.join(".git").exists());
    let local =
        [here].into_iter().chain(repository).find(|folder| projects.get(&folder.to_string_lossy()).is_some());
    for (path, project) in projects.iter() {
        if Some(Path::new(path)) == local {
            let table = ["projects", path, "mcpServers"].map(str::to_owned).to_vec();
            let servers = servers_in(root, table, |name, server| Carried::new(name, server, local))?;
            // They come first, as they do for the client.
            contents.servers.splice(..0, servers);
        } else if !project.to_object().unwrap_or_default().object("mcpServers").is_empty() {
            contents
                .notes
                .push(format!("The project {path} has servers of its own; run this there to include them."));
        }
    }

    let project = file.project.as_deref().or(local).unwrap_or(here);
    let mut settings = settings_for(project)?;
    // In the gateway a server is the same in every project, so it keeps the restrictions of them all.
    let mut elsewhere = Vec::new();
    for other in projects.iter().map(|(path, _)| Path::new(path)).filter(|other| *other != project) {
        match files_in(other).into_iter().map(read).collect::<Result<Vec<_>, _>>() {
            Ok(found) => elsewhere.extend(found),
            Err(cause) => {
                contents.notes.push(format!("The permissions of one project were not read: {cause}"))
            }
        }
    }
    settings
        .push(jsonc::parse_entry(&root.into()).map_err(|cause| format!("{}: {cause}", file.path.display()))?);
    for server in &mut contents.servers {
        let Ok(carried) = &mut server.carried else { continue };
        let name = &server.place.name;
        let is_for_all_projects = server.place.table.len() == 1;
        let restricting = settings.iter().chain(elsewhere.iter().filter(|_| is_for_all_projects));
        restricting.for_each(|settings| settings.restrict(name, carried));
        let mut switched_off = settings.iter().flat_map(|settings| {
            settings
                .disabled_mcp_servers
                .iter()
                .chain(settings.disabled_mcpjson_servers.iter().filter(|_| file.project.is_some()))
        });
        if switched_off.any(|off| off == name) {
            carried.switch_off();
        }
    }
    Ok(())
}

fn files_in(project: &Path) -> [PathBuf; 2] {
    [".claude/settings.json", ".claude/settings.local.json"].map(|file| project.join(file))
}

fn settings_for(project: &Path) -> Result<Vec<Settings>, String> {
    let user =
        folder_in("CLAUDE_CONFIG_DIR").unwrap_or_else(|| user_dir().join(".claude")).join("settings.json");
    let files: BTreeSet<PathBuf> = files_in(project).into_iter().chain([user]).collect();
    let mut settings = files.into_iter().map(read).collect::<Result<Vec<_>, _>>()?;
    let path = Client::ClaudeCode.user_file();
    let entry = parse(&path)?.object("projects").object(&project.to_string_lossy());
    settings.push(jsonc::parse_entry(&entry.into()).map_err(|cause| format!("{}: {cause}", path.display()))?);
    Ok(settings)
}

fn parse(path: &Path) -> Result<Object, String> {
    let text = document::read(path)?.unwrap_or_default();
    Format::Json.parse(&text).map_err(|cause| format!("{}: {cause}", path.display()))
}

fn read(path: PathBuf) -> Result<Settings, String> {
    jsonc::parse_entry(&parse(&path)?.into()).map_err(|cause| format!("{}: {cause}", path.display()))
}

impl Settings {
    fn restrict(&self, name: &str, carried: &mut Carried) {
        let fit = |letter: char| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' };
        let server = format!("mcp__{}", name.chars().map(fit).collect::<String>());
        for (decision, rules) in
            [(Decision::Deny, &self.permissions.deny), (Decision::Ask, &self.permissions.ask)]
        {
            for rule in rules {
                let (tool, condition) = rule.split_once('(').unzip();
                match tools_of(tool.unwrap_or(rule).trim(), &server) {
                    Some(_) if condition.is_some() => {
                        carried
                            .translated
                            .gaps
                            .push(format!("the gateway has no rule like the permission {rule:?}"));
                    }
                    tools => {
                        carried.restrictions.extend(tools.map(|tools| Restriction::new(decision, tools)))
                    }
                }
            }
        }
        for (event, groups) in
            [("PreToolUse", &self.hooks.pre_tool_use), ("PostToolUse", &self.hooks.post_tool_use)]
        {
            for HookGroup { matcher, hooks } in
                groups.iter().filter(|group| singles_out(&group.matcher, &server))
            {
                carried.hooks.extend(hooks.iter().map(|handler| Hook {
                    event,
                    matcher: matcher.clone(),
                    handler: handler.clone(),
                }));
            }
        }
    }
}

/// The tools of `server` that a permission rule covers, or more where a wildcard leaves doubt.
fn tools_of<'a>(rule: &'a str, server: &str) -> Option<&'a str> {
    let prefix = format!("{server}__");
    if rule == server {
        return Some("*");
    }
    rule.strip_prefix(&prefix).or_else(|| {
        let (start, rest) = rule.split_once('*').filter(|(start, _)| prefix.starts_with(start))?;
        Some(rest.strip_prefix("__").unwrap_or(&rule[start.len()..]))
    })
}

/// Whether a hook sees this server's tools by name, which it cannot once they run through the gateway.
fn singles_out(matcher: &str, server: &str) -> bool {
    let is_list = matcher.chars().all(|letter| letter.is_ascii_alphanumeric() || "_- ,|".contains(letter));
    let names_a_tool = matcher.contains(&format!("{server}__"));
    let mut branches = matcher.split('|').filter(|branch| !is_list && branch.contains("mcp_"));
    names_a_tool
        || branches.any(|branch| {
            // What follows the server's part names tools, which are not known yet.
            let of_server = branch
                .rsplit_once("__")
                .filter(|(start, _)| start.contains("__"))
                .map_or(branch, |(start, _)| start);
            Regex::new(of_server).map_or(true, |regex| regex.is_match(&format!("{server}__")))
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
            assert_eq!(tools_of(rule, "mcp__git"), tools, "{rule}");
        }
    }

    #[test]
    fn a_hook_for_all_tools_or_for_others_singles_nothing_out() {
        for matcher in
            ["mcp__git__push", "Bash|mcp__git__.*", "mcp__.*", "mcp__.*__write.*", "mcp__(git|db)__.*"]
        {
            assert!(singles_out(matcher, "mcp__git"), "{matcher}");
        }
        for matcher in ["", "*", ".*", "Bash", "mcp__github__.*", "mcp__db__query"] {
            assert!(!singles_out(matcher, "mcp__git"), "{matcher}");
        }
    }
}
