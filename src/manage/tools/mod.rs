//! The management tools. `call` reads a call, `needs_approval` says whether it needs a person, and this file runs it.

mod call;
mod needs_approval;

use std::sync::{Arc, LazyLock};

pub use needs_approval::{check_permit, loosens};

use self::call::{Call, EntryAction, Listed, LogAction, ToolAction, UpstreamAction};
use super::{ConfigEditor, Dial, Edit, Result, Wait, log_row, refuse, script};
use crate::catalog::{State, Tool};
use crate::gate::{Permit, Selected};
use crate::home::register::{Invoke, LocalTool};
use crate::journal::LogFile;
use crate::wire::{Json, Object};

/// Enough to see that a matcher means what was meant.
const MOST_COVERED: usize = 50;
const WRAP_WARNING: &str = "Under a wrap the meta-tools and the management tools are gone, until the operator runs `toolfunnel wrap --off`.";

/// These are in every catalog, whatever the register says.
pub fn tools() -> &'static [Arc<LocalTool>] {
    static TOOLS: LazyLock<Vec<Arc<LocalTool>>> = LazyLock::new(|| {
        let written: Vec<LocalTool> =
            serde_json::from_str(include_str!("definitions.json")).expect("the definitions are valid");
        let (category, invoke) = ("management", Some(Invoke::Builtin { name: None }));
        let native = |tool| LocalTool { category: category.to_owned(), invoke: invoke.clone(), ..tool };
        written.into_iter().map(native).map(Arc::new).collect()
    });
    &TOOLS
}

/// The fields of the tool's result.
pub fn run(permit: &Permit, editor: ConfigEditor<'_>) -> Result<Object> {
    let editor = &ConfigEditor { permit: Some(permit), ..editor };
    let (call, entry) = Call::read(&permit.tool().id, permit.arguments())?;
    let repeated =
        ["kind", "id", "action"].iter().fold(Object::new(), |all, key| all.with_some(key, entry.get(key)));
    let outcome = match call {
        Call::McpStatus { id } => {
            let snapshot = editor.gateway.snapshot(Wait::Nothing)?;
            let one = id.map(|id| snapshot.status_of(&id)).transpose()?;
            Object::of("upstreams", Json::of(one.map_or(&snapshot.upstreams[..], std::slice::from_ref)))
        }
        Call::TfList { kind, include_hidden } => {
            let items = match kind {
                Listed::Tools => editor.tools(include_hidden == Some(true)),
                Listed::Mcps => editor.upstreams(),
                Listed::Hooks => editor.policy_entries(),
            };
            Object::of("items", items?)
        }
        Call::TfToolAdd { script_text, replace, .. } => {
            let save =
                if replace == Some(true) { ConfigEditor::replace_tool } else { ConfigEditor::add_tool };
            save(editor, &Edit::whole(&entry, script_text.as_deref()))?;
            let script = script_text.and(script::of_tool(&entry));
            entry.with_some("scriptPath", script.map(|script| format!("tools/{}", script.display())))
        }
        Call::TfToolSet { id, action } => set_tool(editor, id, action)?,
        Call::TfMcpAdd { id, expose } => {
            let obstacle = editor.add_upstream(entry, &expose.unwrap_or_default())?;
            report_upstream(editor, &id, Wait::Started)?
                .with_some("notConfinedSince", obstacle.map(|obstacle| obstacle.to_string()))
        }
        Call::TfMcpSet { id, action } => set_upstream(editor, &id, action)?,
        Call::TfHookAdd { id, script_text } => {
            editor.add_policy_entry(&Edit::whole(&entry, script_text.as_deref()))?;
            report_entry(editor, &id)?.with("scriptWritten", script_text.is_some())
        }
        Call::TfHookSet { id, action: EntryAction::Remove } => {
            editor.remove_policy_entry(&id).map(|()| Object::of("removed", true))?
        }
        Call::TfHookSet { id, action } => {
            editor.set_policy_entry_enabled(&id, action == EntryAction::Enable)?;
            Object::of("enabled", action == EntryAction::Enable)
        }
        Call::TfLog { action, path, arguments } => {
            log(editor, action, Object::new().with_some("path", path).with_some("arguments", arguments))?
        }
        Call::TfPack(options) => Json::of(&editor.pack(&options, None)?).fields().with("format", "home"),
        Call::TfWrap { upstream: Some(_), off: Some(true), .. } => {
            refuse(r#"give "upstream" or "off", not both"#)?
        }
        Call::TfWrap { upstream: Some(id), confirm: Some(true), .. } => {
            editor.wrap(&id, None).map(|()| Object::of("wrapping", id).with("warning", WRAP_WARNING))?
        }
        Call::TfWrap { upstream: Some(_), .. } => {
            refuse(format!(r#"{WRAP_WARNING} To go on, repeat the call with "confirm": true"#))?
        }
        Call::TfWrap { off: Some(true), .. } => {
            editor.end_wrap().map(|was| Object::of("cleared", was.is_some()).with("was", Json::of(&was)))?
        }
        Call::TfWrap { .. } => {
            let config = &editor.catalog()?.config;
            let ids = Json::from_iter(config.upstreams.iter().map(|upstream| &upstream.entry.id));
            Object::of("wrapping", Json::of(&config.wrapped)).with("upstreams", ids)
        }
    };
    // The reload goes ahead of the reply, so that the agent's next request sees the change.
    editor.catalog()?;
    Ok(repeated.with_all(&outcome))
}

fn set_tool(editor: &ConfigEditor<'_>, id: String, action: ToolAction) -> Result<Object> {
    let (dial, value) = match action {
        ToolAction::Remove => return editor.remove_tool(&id).map(|()| Object::of("removed", true)),
        ToolAction::Enable | ToolAction::Disable => (Dial::Enabled, action == ToolAction::Enable),
        ToolAction::Hot | ToolAction::Unhot => (Dial::Hot, action == ToolAction::Hot),
        ToolAction::Hide | ToolAction::Unhide => (Dial::Hidden, action == ToolAction::Hide),
    };
    editor.set_dial(&[id], dial, value).map(|()| Object::of(dial.key(), value))
}

fn set_upstream(editor: &ConfigEditor<'_>, id: &str, action: UpstreamAction) -> Result<Object> {
    let (has_ended_wrap, outcome) = match action {
        UpstreamAction::Refresh => return report_upstream(editor, id, Wait::Refreshed),
        UpstreamAction::Remove => (editor.remove_upstream(id)?, Object::of("removed", true)),
        UpstreamAction::Enable | UpstreamAction::Disable => (
            editor.set_upstream_enabled(id, action == UpstreamAction::Enable)?,
            report_upstream(editor, id, Wait::Started)?,
        ),
    };
    Ok(outcome.with_some("wrapCleared", has_ended_wrap.then_some(true)))
}

/// How an upstream stands once `wait` is over.
fn report_upstream(editor: &ConfigEditor<'_>, id: &str, wait: fn(Option<String>) -> Wait) -> Result<Object> {
    let snapshot = editor.gateway.snapshot(wait(Some(id.to_owned())))?;
    let (status, catalog, mut entry) = (snapshot.status_of(id)?, &snapshot.catalog, editor.upstream(id)?);
    let exposed = entry.remove("exposed");
    let mut absent = Vec::new();
    if let Some(listing) = catalog.parsed(id) {
        absent.extend(catalog.config.promotions.iter().filter(|own| own.upstream == id).map(|own| &own.tool));
        absent.retain(|name| listing.tools.iter().all(|tool| tool.name != **name));
    }
    Ok(Object::of("connected", status.state == State::Connected)
        .with("state", Json::of(&status.state))
        .with("tools", status.tools)
        .with_some("lastError", status.last_error.as_ref())
        .with("upstream", entry)
        .with_some("exposed", exposed)
        .with_some("exposedButNotOffered", (!absent.is_empty()).then_some(absent)))
}

/// A new policy entry, and the tools that it takes. A matcher that takes none is the likeliest mistake.
fn report_entry(editor: &ConfigEditor<'_>, id: &str) -> Result<Object> {
    let written = editor.policy_entries()?.into_iter().find(|entry| entry.is("id", id));
    let catalog = editor.catalog()?;
    let entry = catalog.config.manifest.entries.iter().find(|entry| entry.id == id);
    let is_covered = |tool: &&Tool| entry.is_some_and(|entry| Selected::of(entry, &tool.identity).is_some());
    let covered = Vec::from_iter(editor.view(&catalog)?.tools().filter(is_covered));
    let first = Json::from_iter(covered.iter().take(MOST_COVERED).map(|tool| tool.id()));
    Ok(Object::new().with_some("hook", written).with("coveredCount", covered.len()).with("covered", first))
}

fn log(editor: &ConfigEditor<'_>, action: LogAction, settings: Object) -> Result<Object> {
    if action != LogAction::Enable && !settings.is_empty() {
        return refuse(r#""path" and "arguments" go with the action "enable""#);
    }
    if action != LogAction::Status {
        return Ok(log_row(&editor.set_log(&settings.with("enabled", action == LogAction::Enable))?));
    }
    let log = &editor.catalog()?.config.log;
    editor.journal.flush();
    let count = LogFile::new(editor.home, log).count();
    Ok(log_row(log).with("count", count.map_err(|error| format!("the log cannot be read: {error}"))?))
}
