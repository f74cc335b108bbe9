//! The management tools. `call` reads a call, `needs_approval` says whether it needs a person, and this file runs it.

mod call;
mod needs_approval;

use std::sync::{Arc, LazyLock};

pub use needs_approval::{is_still_permitted, loosens};

use self::call::{EntryAction, Listed, LogAction, ManagementCall, ToolAction, UpstreamAction};
use super::{ConfigEditor, Dial, Edit, Result, Wait, refuse, script};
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
    let (call, entry) = ManagementCall::read(&permit.tool().id, permit.arguments())?;
    let repeated =
        ["kind", "id", "action"].iter().fold(Object::new(), |all, key| all.with_some(key, entry.get(key)));
    let outcome = match call {
        ManagementCall::McpStatus { id } => {
            let snapshot = editor.gateway.snapshot(Wait::Nothing)?;
            let one = id.map(|id| snapshot.status_of(&id)).transpose()?;
            Object::of("upstreams", Json::of(one.map_or(&snapshot.upstreams[..], std::slice::from_ref)))
        }
        ManagementCall::TfList { kind, include_hidden } => {
            let items = match kind {
                Listed::Tools => editor.tools(include_hidden == Some(true)),
                Listed::Mcps => editor.upstreams(),
                Listed::Hooks => editor.policy_entries(),
            };
            Object::of("items", items?)
        }
        ManagementCall::TfToolAdd { script_text, replace, .. } => {
            let save =
                if replace == Some(true) { ConfigEditor::replace_tool } else { ConfigEditor::add_tool };
            save(editor, &Edit::whole(&entry, script_text.as_deref()))?;
            let script = script_text.and(script::of_tool(&entry));
            entry.with_some("scriptPath", script.map(|script| format!("tools/{}", script.display())))
        }
        ManagementCall::TfToolSet { id, action } => set_tool(editor, id, action)?,
        ManagementCall::TfMcpAdd { id, expose } => {
            let obstacle = editor.add_upstream(entry, &expose.unwrap_or_default())?;
            report_upstream(editor, &id, Wait::Started)?
                .with_some("notConfinedSince", obstacle.as_ref().map(Json::of))
        }
        ManagementCall::TfMcpSet { id, action } => set_upstream(editor, &id, action)?,
        ManagementCall::TfHookAdd { id, script_text } => {
            editor.add_policy_entry(&Edit::whole(&entry, script_text.as_deref()))?;
            report_entry(editor, &id)?.with("scriptWritten", script_text.is_some())
        }
        ManagementCall::TfHookSet { id, action: EntryAction::Remove } => {
            editor.remove_policy_entry(&id).map(|()| Object::of("removed", true))?
        }
        ManagementCall::TfHookSet { id, action } => {
            editor.set_policy_entry_enabled(&id, action == EntryAction::Enable)?;
            Object::of("enabled", action == EntryAction::Enable)
        }
        ManagementCall::TfLog { action, path, arguments } => {
            log(editor, action, Object::new().with_some("path", path).with_some("arguments", arguments))?
        }
        ManagementCall::TfPack(call) => call.run(editor)?,
        ManagementCall::TfWrap { upstream, confirm, off } => {
            wrap(editor, upstream, confirm == Some(true), off == Some(true))?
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
    let promoted = catalog.config.promotions.iter().filter(|own| own.upstream == id).map(|own| &own.tool);
    let is_absent = |name: &&String| {
        catalog.parsed(id).is_some_and(|own| own.tools.iter().all(|tool| tool.name != **name))
    };
    let absent = Vec::from_iter(promoted.filter(is_absent));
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
    let (written, catalog) =
        (editor.policy_entries()?.into_iter().find(|entry| entry.is("id", id)), editor.catalog()?);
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
    let (config, count) = if action == LogAction::Status {
        let config = (*editor.catalog()?.config.log).clone();
        editor.journal.flush();
        let count = LogFile::new(editor.home, &config).count();
        (config, Some(count.map_err(|error| format!("the log cannot be read: {error}"))?))
    } else {
        (editor.set_log(&settings.with("enabled", action == LogAction::Enable))?, None)
    };
    let status = Object::of("enabled", config.enabled).with("path", &*config.path);
    Ok(status.with("arguments", config.arguments).with_some("count", count))
}

fn wrap(
    editor: &ConfigEditor<'_>,
    upstream: Option<String>,
    is_confirmed: bool,
    is_off: bool,
) -> Result<Object> {
    match (upstream, is_off) {
        (Some(_), true) => refuse(r#"give "upstream" or "off", not both"#),
        (Some(_), false) if !is_confirmed => {
            refuse(format!(r#"{WRAP_WARNING} To go on, repeat the call with "confirm": true"#))
        }
        (Some(id), false) => {
            editor.wrap(&id, None).map(|()| Object::of("wrapping", id).with("warning", WRAP_WARNING))
        }
        (None, true) => {
            editor.end_wrap().map(|was| Object::of("cleared", was.is_some()).with("was", Json::of(&was)))
        }
        (None, false) => {
            let config = &editor.catalog()?.config;
            let ids = Json::from_iter(config.upstreams.iter().map(|upstream| &upstream.entry.id));
            Ok(Object::of("wrapping", Json::of(&config.wrapped)).with("upstreams", ids))
        }
    }
}
