//! The management tools. `request` reads a call, `needs_approval` says whether it needs a person, and this file runs it.

mod needs_approval;
mod request;
mod upstream;

use std::sync::{Arc, LazyLock};

pub use needs_approval::loosens;

use self::request::{EntryAction, Listed, LogAction, Request, ToolAction};
use super::{ConfigEditor, Dial, Edit, Gateway, Snapshot, Wait};
use crate::catalog::View;
use crate::gate::{Permit, Selected};
use crate::home::manifest::Decision;
use crate::home::register::{Invoke, LocalTool};
use crate::journal::LogFile;
use crate::wire::{Json, Object};

/// Enough to see that a matcher means what was meant.
const MOST_COVERED: usize = 50;

/// These are in every catalog, whatever the register says.
pub fn tools() -> &'static [Arc<LocalTool>] {
    static TOOLS: LazyLock<Vec<Arc<LocalTool>>> = LazyLock::new(|| {
        let written: Vec<LocalTool> =
            serde_json::from_str(include_str!("definitions.json")).expect("the definitions are valid");
        let native = |tool| LocalTool {
            category: "management".to_owned(),
            invoke: Some(Invoke::Builtin { name: None }),
            ..tool
        };
        written.into_iter().map(native).map(Arc::new).collect()
    });
    &TOOLS
}

/// A gateway that shows its configuration only while a call's permit still covers it. Every change looks at the
/// configuration under the edit lock, so nothing can come between this check and the change.
struct Governed<'a> {
    gateway: &'a dyn Gateway,
    tool: &'a str,
    permit: &'a Permit,
}

impl Gateway for Governed<'_> {
    fn snapshot(&self, wait: Wait) -> Result<Snapshot, String> {
        let snapshot = self.gateway.snapshot(wait)?;
        let config = &snapshot.catalog.config;
        let is_covered = match config.settings.management {
            Decision::Allow => true,
            Decision::Ask if self.permit.lifts_management() => true,
            Decision::Ask | Decision::Deny => loosens(self.tool, self.permit.arguments(), config).is_none(),
        };
        if !is_covered || config.policy_fault().is_some() {
            return Err(
                "the configuration changed after this call was judged, so nothing was done; repeat it"
                    .to_owned(),
            );
        }
        Ok(snapshot)
    }
}

/// The fields of the tool's result, or the cause of its failure.
pub fn run(tool: &str, permit: &Permit, editor: &ConfigEditor<'_>) -> Result<Object, String> {
    let (request, entry) = Request::read(tool, permit.arguments())?;
    // Changes are made at `governed`. Their outcome is read at `editor`, since a change may end its own exemption.
    let governed = &ConfigEditor { gateway: &Governed { gateway: editor.gateway, tool, permit }, ..*editor };
    let repeated = ["kind", "id", "action"]
        .into_iter()
        .fold(Object::new(), |fields, key| fields.with_some(key, entry.get(key)));
    let outcome = match request {
        Request::McpStatus { id } => upstream::status(editor, id.as_deref())?,
        Request::TfList { kind, include_hidden } => list(editor, kind, include_hidden == Some(true))?,
        Request::TfToolAdd { script_text, replace, .. } => {
            let save =
                if replace == Some(true) { ConfigEditor::replace_tool } else { ConfigEditor::add_tool };
            save(governed, &Edit::whole(&entry, script_text.as_deref()))?;
            let script = script_text.and(super::local_tools::script_of(&entry));
            let path = script.map(|script| format!("tools/{}", script.display()));
            entry.with_some("scriptPath", path)
        }
        Request::TfToolSet { id, action } => set_tool(governed, &id, action)?,
        Request::TfMcpAdd { id, expose } => {
            let obstacle = governed.add_upstream(entry, &expose.unwrap_or_default())?;
            upstream::report(editor, &id, Wait::Started)?
                .with_some("notConfinedSince", obstacle.as_ref().map(Json::of))
        }
        Request::TfMcpSet { id, action } => upstream::set(governed, editor, &id, action)?,
        Request::TfHookAdd { id, script_text } => {
            governed.add_policy_entry(&Edit::whole(&entry, script_text.as_deref()))?;
            added_entry(editor, &id)?.with("scriptWritten", script_text.is_some())
        }
        Request::TfHookSet { id, action: EntryAction::Remove } => {
            governed.remove_policy_entry(&id)?;
            Object::new().with("removed", true)
        }
        Request::TfHookSet { id, action } => {
            governed.set_policy_entry_enabled(&id, action == EntryAction::Enable)?;
            Object::new().with("enabled", action == EntryAction::Enable)
        }
        Request::TfLog { action, path, arguments } => {
            log(governed, action, Object::new().with_some("path", path).with_some("arguments", arguments))?
        }
        Request::TfPack(request) => request.run(governed)?,
        Request::TfWrap { upstream, confirm, off } => {
            upstream::wrap(governed, upstream, confirm == Some(true), off == Some(true))?
        }
    };
    // The reload goes ahead of the reply, so that the agent's next request meets the change.
    editor.gateway.snapshot(Wait::Nothing)?;
    Ok(repeated.with_all(&outcome))
}

fn list(editor: &ConfigEditor<'_>, kind: Listed, with_hidden: bool) -> Result<Object, String> {
    let items = match kind {
        Listed::Tools => editor.tools(with_hidden)?,
        Listed::Mcps => editor.upstreams()?,
        Listed::Hooks => editor.policy_entries()?,
    };
    Ok(Object::new().with("items", Json::from_iter(items)))
}

fn set_tool(editor: &ConfigEditor<'_>, id: &str, action: ToolAction) -> Result<Object, String> {
    let (dial, value) = match action {
        ToolAction::Remove => return editor.remove_tool(id).map(|()| Object::new().with("removed", true)),
        ToolAction::Enable | ToolAction::Disable => (Dial::Enabled, action == ToolAction::Enable),
        ToolAction::Hot | ToolAction::Unhot => (Dial::Hot, action == ToolAction::Hot),
        ToolAction::Hide | ToolAction::Unhide => (Dial::Hidden, action == ToolAction::Hide),
    };
    editor.set_dial(&[id.to_owned()], dial, value)?;
    Ok(Object::new().with(dial.key(), value))
}

/// A new policy entry, and the tools that it takes. A matcher that takes none is the likeliest mistake.
fn added_entry(editor: &ConfigEditor<'_>, id: &str) -> Result<Object, String> {
    let written = editor.policy_entries()?.into_iter().find(|entry| entry.str("id").as_deref() == Some(id));
    let catalog = editor.gateway.snapshot(Wait::Nothing)?.catalog;
    let entry = catalog.config.manifest.entries.iter().find(|entry| entry.id == id);
    let view = View::new(&catalog, &editor.caller.profiles)?;
    let covered =
        view.tools().filter(|tool| entry.and_then(|entry| Selected::of(entry, &tool.identity)).is_some());
    let covered: Vec<&str> = covered.map(|tool| tool.id()).collect();
    Ok(Object::new()
        .with_some("hook", written)
        .with("coveredCount", covered.len())
        .with("covered", Json::from_iter(covered.into_iter().take(MOST_COVERED))))
}

fn log(editor: &ConfigEditor<'_>, action: LogAction, settings: Object) -> Result<Object, String> {
    if action != LogAction::Enable && !settings.is_empty() {
        return Err(r#""path" and "arguments" go with the action "enable""#.to_owned());
    }
    let (config, count) = if action == LogAction::Status {
        let config = (*editor.gateway.snapshot(Wait::Nothing)?.catalog.config.log).clone();
        editor.journal.flush();
        let count = LogFile::new(editor.home, &config)
            .count()
            .map_err(|error| format!("the log cannot be read: {error}"))?;
        (config, Some(count))
    } else {
        (editor.set_log(&settings.with("enabled", action == LogAction::Enable))?, None)
    };
    let status = Object::new().with("enabled", config.enabled).with("path", &*config.path.to_string_lossy());
    Ok(status.with("arguments", config.arguments).with_some("count", count))
}
