//! Bringing the tool hooks of a Claude Code `settings.json` into the manifest.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::common::crypto;
use crate::home::manifest::Handler;
use crate::home::{jsonc, regex};
use crate::manage::entry_list::{self, POLICY};
use crate::manage::{ConfigEditor, Result, policy, refuse};
use crate::setup::clients::{Hook, in_file, without_condition};
use crate::setup::{by_id, rules};
use crate::wire::scan::Tree;
use crate::wire::{Json, Object};

const TOOL_EVENTS: [&str; 3] = ["PreToolUse", "PostToolUse", "PostToolUseFailure"];
/// The keys of a handler that mean the same here.
const SAME_KEYS: [&str; 8] =
    ["type", "command", "args", "url", "headers", "allowedEnvVars", "timeout", "onFailure"];

/// What an imported command begins with.
const TO_PROJECT: &str = r#"cd "$CLAUDE_PROJECT_DIR" || exit 1; "#;

#[derive(Debug, Default, Serialize)]
pub struct ImportedHooks {
    /// The ids of the new entries.
    pub added: Vec<String>,
    /// A sentence for each hook that was left out, and for what is different here.
    pub notes: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaudeSettings {
    hooks: BTreeMap<String, Vec<Group>>,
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
) -> Result<ImportedHooks> {
    let text = std::fs::read_to_string(file).map_err(|error| in_file(file, error))?;
    let settings: ClaudeSettings = jsonc::parse(&text).map_err(|cause| in_file(file, cause))?;
    let hooks = settings.hooks.iter().flat_map(|(event, groups)| {
        groups.iter().flat_map(|group| {
            Hook::group(event, group.matcher.as_deref().unwrap_or_default(), group.hooks.clone())
        })
    });
    let (editor, catalog) = config_editor.begin_on_policy()?;
    let present = POLICY.read(config_editor.home)?;
    let (mut added, mut notes, mut entries) = (Vec::new(), Vec::new(), Vec::new());
    for hook in hooks {
        let subject = match &*hook.matcher {
            "" => format!("The {} hook", hook.event),
            matcher => format!("The {} hook for {matcher:?}", hook.event),
        };
        let mut note = |what: &str| notes.push(format!("{subject} {what}."));
        match entry_for(&hook).map(|(id, entry)| (by_id(&present, &id), id, entry)) {
            Err(cause) => note(&format!("is left out: {cause}")),
            Ok((known, id, _)) if added.contains(&id) || known.is_some_and(|known| known.has("input")) => {
                note(&format!("is there already, as {id:?}"))
            }
            Ok((Some(_), id, _)) => {
                note("is there already, and now gets Claude Code's input");
                added.push(id);
            }
            Ok((None, id, entry)) => {
                if hook.has_condition() {
                    note(r#"loses the condition in its "if", and so runs for every call of that tool"#);
                }
                entries.push(entry.with_some("enabled", settings.disable_all_hooks.then_some(false)));
                added.push(id);
            }
        }
    }
    if settings.disable_all_hooks && !entries.is_empty() {
        notes.push(r#"The file has "disableAllHooks", so its hooks are switched off here too."#.into());
    }
    if entries.iter().any(|entry| !entry.has("onFailure")) {
        notes.push(
            r#"Here a hook that fails stops the call, unless its entry has "onFailure": "continue"."#.into(),
        );
    }
    if !is_dry_run && !added.is_empty() {
        let (older, new): (Vec<_>, Vec<_>) = added.iter().partition(|id| by_id(&present, id).is_some());
        new.iter().try_for_each(|id| policy::set_switch(&editor, &catalog.config, id, None))?;
        POLICY.change(&editor, |rows| {
            entries.iter().for_each(|entry| rows.append(entry));
            for id in older {
                entry_list::patch(&rows.get(id)?, &as_in_claude_code());
            }
            Ok(())
        })?;
        config_editor.record("hook_import", Object::of("ids", Json::of(&added)));
    }
    Ok(ImportedHooks { added, notes })
}

/// The entry and its id, or why there can be none.
pub fn entry_for(Hook { event, matcher, handler }: &Hook) -> Result<(String, Object)> {
    let kind = handler.str("type").unwrap_or("command".into());
    if !TOOL_EVENTS.contains(&&**event) {
        return refuse("a gateway sees only tool calls");
    } else if !["command", "http"].contains(&&*kind) {
        return refuse(format!("its type is {kind:?}, and only command and http hooks run here"));
    } else if handler.flag("async") || handler.flag("asyncRewake") {
        return refuse("it runs in the background there, and here every hook decides");
    } else if handler.str("shell").is_some_and(|shell| shell != "bash") {
        return refuse("it is written for PowerShell");
    } else if Json::from(handler).text().contains("CLAUDE_PLUGIN_") {
        return refuse("it needs the variables of a Claude Code plugin");
    }
    let matcher = match handler.str("if") {
        Some(rule) if let Some(tools) = tools_of_rule(&rule) => Some(tools),
        Some(_) => return refuse(r#"its "if" names one of Claude Code's own tools"#),
        None => whole_name_matcher(matcher),
    };
    let selected = Object::of("event", event).with_some("matcher", matcher);
    let fields = SAME_KEYS.into_iter().fold(selected, |entry, key| entry.with_some(key, handler.get(key)));
    let fields = in_project(fields, handler.has("shell"));
    let id = format!("claude-{:.8}", crypto::sha256(Tree::of(&Json::from(&fields)).canonical().text()));
    let entry = Object::of("id", &id).with_all(&fields).with_all(&as_in_claude_code());
    policy::checked_new(&entry).map(|_| (id, entry))
}

/// The keys by which a hook sees what Claude Code shows it: tool calls alone, in that client's form.
fn as_in_claude_code() -> Object {
    Object::of("input", "claude-code").with("except", "mcp__.*__(resources/read|prompts/get)")
}

/// A matcher for the MCP tools that a permission rule names, unless it names none.
fn tools_of_rule(rule: &str) -> Option<String> {
    let tools = without_condition(rule).trim();
    let is_server =
        tools.strip_prefix("mcp__").is_some_and(|rest| !rest.contains("__") && !rest.contains('*'));
    let start = tools.split('*').next()?;
    let is_for_mcp = start.starts_with("mcp__") || "mcp__".starts_with(start);
    is_for_mcp.then(|| rules::wildcard_regex(tools) + if is_server { "__.*" } else { "" })
}

/// Claude Code takes plain words for a list of exact names, and anything else for a regex found anywhere in a name.
fn whole_name_matcher(matcher: &str) -> Option<String> {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_- ,|".contains(letter);
    let names = Vec::from_iter(matcher.split([',', '|']).map(str::trim));
    match matcher {
        "" | "*" => None,
        _ if matcher.chars().all(is_plain) => Some(names.join("|")),
        regex => Some(format!(".*(?:{regex}).*")),
    }
}

/// A hook starts in the project there and in the home here, so one that may name a relative path is sent there first.
fn in_project(entry: Object, wants_bash: bool) -> Object {
    let command: String = entry.read("command").unwrap_or_default();
    let (shell, line, words) = match entry.read::<Vec<String>>("args") {
        _ if command.trim().is_empty() => return entry,
        Some(args) => ("sh", r#"exec "$0" "$@""#.to_owned(), [vec![command], args].concat()),
        None if !wants_bash => return entry.with("command", format!("{TO_PROJECT}{command}")),
        // A braced reference would be filled in as text, before the shell could quote it.
        None => ("bash", command.replace("${CLAUDE_PROJECT_DIR}", "${CLAUDE_PROJECT_DIR:-}"), Vec::new()),
    };
    let args = [vec!["-c".to_owned(), format!("{TO_PROJECT}{line}")], words].concat();
    entry.with("command", shell).with("args", args)
}

/// The script that an imported hook runs in `project`, as far as its first two words tell.
pub fn script_of(handler: &Handler, project: &Path) -> Option<PathBuf> {
    let Handler::Command { command, args } = handler else { return None };
    let words = match args.as_deref() {
        Some([_, line, words @ ..]) if line.starts_with(TO_PROJECT) && !words.is_empty() => words.to_vec(),
        _ => {
            let line = args.as_ref().map_or(Some(command), |args| args.get(1))?.strip_prefix(TO_PROJECT)?;
            let word = regex(r#"(?:"[^"]*"|'[^']*'|[^\s"'])+"#);
            word.find_iter(line).map(|word| word.as_str().replace(['"', '\''], "")).collect()
        }
    };
    let script = regex(r"^[^=]*\.(sh|py|[mc]?js|ts|rb|pl)$");
    let is_path = |word: &&String| word.contains('/') && !word.contains('=');
    let word = words.get(1).filter(|word| script.is_match(word)).or(words.first().filter(is_path))?;
    let folder = regex(r"^(?:\$\{?(CLAUDE_PROJECT_DIR)(?::-)?\}?|\$\{?HOME\}?|~)/");
    let base = match folder.captures(word) {
        Some(found) if found.get(1).is_none() => std::env::home_dir()?,
        _ => project.to_owned(),
    };
    let rest = folder.replace(word, "");
    (!rest.contains(['$', '*', '`', ';', '|', '>'])).then(|| base.join(&*rest))
}
