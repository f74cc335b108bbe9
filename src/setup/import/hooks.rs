//! Bringing the tool hooks of a Claude Code `settings.json` into the manifest.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use regex_lite::Regex;
use serde::{Deserialize, Serialize};

use crate::common::crypto;
use crate::home::jsonc;
use crate::home::manifest::Handler;
use crate::manage::entry_list::{self, POLICY};
use crate::manage::{ConfigEditor, policy};
use crate::setup::clients::Hook;
use crate::wire::scan::Tree;
use crate::wire::{Json, Object};

const TOOL_EVENTS: [&str; 3] = ["PreToolUse", "PostToolUse", "PostToolUseFailure"];
/// The keys of a handler that mean the same here.
const CARRIED: [&str; 8] =
    ["type", "command", "args", "url", "headers", "allowedEnvVars", "timeout", "onFailure"];

/// What an imported command begins with.
const GO: &str = r#"cd "$CLAUDE_PROJECT_DIR" || exit 1; "#;

#[derive(Debug, Default, Serialize)]
pub struct ImportedHooks {
    /// The ids of the new entries.
    pub added: Vec<String>,
    /// A sentence for each hook that was left out, and for what is different here.
    pub notes: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaudeSettings {
    #[serde(default)]
    hooks: BTreeMap<String, Vec<Group>>,
    #[serde(default)]
    disable_all_hooks: bool,
}

#[derive(Deserialize)]
struct Group {
    matcher: Option<String>,
    hooks: Vec<Object>,
}

/// Adds all the hooks of `file` that can work here, or none. An id comes from what the hook is, so importing a file
/// again adds only what is new in it.
pub fn import_hooks(
    config_editor: &ConfigEditor<'_>,
    file: &Path,
    is_dry_run: bool,
) -> Result<ImportedHooks, String> {
    let text = std::fs::read_to_string(file).map_err(crate::home::ConfigError::from);
    let settings: ClaudeSettings =
        text.and_then(|text| jsonc::parse(&text)).map_err(|cause| format!("{}: {cause}", file.display()))?;
    let (editor, catalog) = config_editor.begin_on_policy()?;
    let present = POLICY.read(config_editor.home)?;
    let lacks_input =
        |id: &String| present.iter().any(|(own, entry)| own == id && entry.get("input").is_none());
    let (mut report, mut entries) = (ImportedHooks::default(), Vec::new());
    for (event, group) in
        settings.hooks.iter().flat_map(|(event, groups)| groups.iter().map(move |group| (event, group)))
    {
        let matcher = group.matcher.as_deref().unwrap_or_default();
        for handler in &group.hooks {
            let hook = format!(
                "The {event} hook{}",
                if matcher.is_empty() { String::new() } else { format!(" for {matcher:?}") }
            );
            match entry_for(&Hook {
                event: event.clone(),
                matcher: matcher.to_owned(),
                handler: handler.clone(),
            }) {
                Err(cause) => report.notes.push(format!("{hook} is left out: {cause}.")),
                Ok((id, _)) if lacks_input(&id) && !report.added.contains(&id) => {
                    report.notes.push(format!("{hook} is there already, and now gets Claude Code's input."));
                    report.added.push(id);
                }
                Ok((id, _)) if present.iter().any(|(own, _)| *own == id) || report.added.contains(&id) => {
                    report.notes.push(format!("{hook} is there already, as {id:?}."));
                }
                Ok((id, entry)) => {
                    if handler.str("if").is_some_and(|rule| rule.contains('(')) {
                        report.notes.push(format!(
                            r#"{hook} loses the condition in its "if", and so runs for every call of that tool."#
                        ));
                    }
                    entries.push(entry.with_some("enabled", settings.disable_all_hooks.then_some(false)));
                    report.added.push(id);
                }
            }
        }
    }
    if settings.disable_all_hooks && !entries.is_empty() {
        report
            .notes
            .push(r#"The file has "disableAllHooks", so its hooks are switched off here too."#.to_owned());
    }
    if entries.iter().any(|entry| entry.get("onFailure").is_none()) {
        report.notes.push(
            r#"Here a hook that fails stops the call, unless its entry has "onFailure": "continue"."#
                .to_owned(),
        );
    }
    if !is_dry_run && !report.added.is_empty() {
        let (older, new): (Vec<_>, Vec<_>) = report.added.iter().partition(|id| lacks_input(id));
        new.iter().try_for_each(|id| policy::set_switch(&editor, &catalog.config, id, None))?;
        POLICY.change(&editor, |rows| {
            entries.iter().for_each(|entry| rows.append(entry));
            older
                .iter()
                .try_for_each(|id| rows.get(id).map(|row| entry_list::patch(&row, &as_in_claude_code())))
        })?;
        config_editor.record("hook_import", Object::new().with("ids", Json::of(&report.added)));
    }
    Ok(report)
}

/// The entry and its id, or why there can be none.
pub(super) fn entry_for(Hook { event, matcher, handler }: &Hook) -> Result<(String, Object), String> {
    let kind = handler.str("type").unwrap_or("command".into());
    if !TOOL_EVENTS.contains(&&**event) {
        return Err("a gateway sees only tool calls".to_owned());
    } else if !["command", "http"].contains(&&*kind) {
        return Err(format!("its type is {kind:?}, and only command and http hooks run here"));
    } else if handler.flag("async") || handler.flag("asyncRewake") {
        return Err("it runs in the background there, and here every hook decides".to_owned());
    } else if handler.str("shell").is_some_and(|shell| shell != "bash") {
        return Err("it is written for PowerShell".to_owned());
    } else if Json::from(handler).text().contains("CLAUDE_PLUGIN_") {
        return Err("it needs the variables of a Claude Code plugin".to_owned());
    }
    let matcher = match handler.str("if") {
        Some(rule) => Some(tools_of_rule(&rule).ok_or(r#"its "if" names one of Claude Code's own tools"#)?),
        None => whole_name_matcher(matcher),
    };
    let selected = Object::new().with("event", event).with_some("matcher", matcher);
    let carried = CARRIED.into_iter().fold(selected, |entry, key| entry.with_some(key, handler.get(key)));
    let carried = in_project(carried, handler.get("shell").is_some());
    let id = format!("claude-{:.8}", crypto::sha256(Tree::of(&Json::from(&carried)).canonical().text()));
    let entry = Object::new().with("id", &id).with_all(&carried).with_all(&as_in_claude_code());
    policy::checked_new(&entry)?;
    Ok((id, entry))
}

/// The keys by which a hook sees what Claude Code shows it: tool calls alone, in that client's form.
fn as_in_claude_code() -> Object {
    Object::new().with("input", "claude-code").with("except", "mcp__.*__(resources/read|prompts/get)")
}

/// A matcher for the MCP tools that a permission rule names, unless it names none.
fn tools_of_rule(rule: &str) -> Option<String> {
    let tools = rule.split('(').next()?.trim();
    let is_whole_server =
        !tools.strip_prefix("mcp__").is_none_or(|rest| rest.contains("__") || rest.contains('*'));
    let pattern = Vec::from_iter(tools.split('*').map(regex_lite::escape)).join(".*");
    let start = tools.split('*').next()?;
    (start.starts_with("mcp__") || "mcp__".starts_with(start))
        .then(|| if is_whole_server { pattern + "__.*" } else { pattern })
}

/// Claude Code takes plain words for a list of exact names, and anything else for a regex found anywhere in a name.
fn whole_name_matcher(matcher: &str) -> Option<String> {
    let is_plain = |character: char| character.is_ascii_alphanumeric() || "_- ,|".contains(character);
    match matcher {
        "" | "*" => None,
        names if names.chars().all(is_plain) => {
            Some(names.split([',', '|']).map(str::trim).collect::<Vec<_>>().join("|"))
        }
        regex => Some(format!(".*(?:{regex}).*")),
    }
}

/// A hook starts in the project there and in the home here, so one that may name a relative path is sent there first.
fn in_project(entry: Object, wants_bash: bool) -> Object {
    let Some(command) = entry.read::<String>("command").filter(|command| !command.trim().is_empty()) else {
        return entry;
    };
    let through = |shell: &str, line: String, rest: Vec<String>| {
        entry
            .clone()
            .with("command", shell)
            .with("args", Json::from_iter(["-c".to_owned(), line].into_iter().chain(rest)))
    };
    match entry.read::<Vec<String>>("args") {
        Some(args) => through("sh", format!(r#"{GO}exec "$0" "$@""#), [vec![command], args].concat()),
        // A braced reference would be filled in as text, before the shell could quote it.
        None if wants_bash => through(
            "bash",
            format!("{GO}{}", command.replace("${CLAUDE_PROJECT_DIR}", "${CLAUDE_PROJECT_DIR:-}")),
            Vec::new(),
        ),
        None => entry.with("command", format!("{GO}{command}")),
    }
}

/// The script that an imported hook runs in `project`, as far as its first two words tell.
pub fn script_of(handler: &Handler, project: &Path) -> Option<PathBuf> {
    let Handler::Command { command, args } = handler else { return None };
    let words = match args.as_deref() {
        Some([_, line, words @ ..]) if line.starts_with(GO) && !words.is_empty() => words.to_vec(),
        _ => {
            let line = args.as_ref().map_or(Some(command), |args| args.get(1))?.strip_prefix(GO)?;
            let word = Regex::new(r#"(?:"[^"]*"|'[^']*'|[^\s"'])+"#).expect("it is valid");
            word.find_iter(line).map(|word| word.as_str().replace(['"', '\''], "")).collect()
        }
    };
    let script = Regex::new(r"^[^=]*\.(sh|py|[mc]?js|ts|rb|pl)$").expect("it is valid");
    let is_path = |word: &&String| word.contains('/') && !word.contains('=');
    let word = words.get(1).filter(|word| script.is_match(word)).or(words.first().filter(is_path))?;
    let folder =
        Regex::new(r"^(?:\$\{?(CLAUDE_PROJECT_DIR)(?::-)?\}?|\$\{?HOME\}?|~)/").expect("it is valid");
    let base = match folder.captures(word) {
        Some(found) if found.get(1).is_none() => std::env::home_dir()?,
        _ => project.to_owned(),
    };
    let rest = folder.replace(word, "");
    (!rest.contains(['$', '*', '`', ';', '|', '>'])).then(|| base.join(&*rest))
}
