//! The management tools. `call` reads a call, `needs_approval` says whether it needs a person, and this file runs it.

mod call;
mod needs_approval;
mod upstream;

use std::sync::{Arc, LazyLock};

pub use needs_approval::loosens;

use self::call::{EntryAction, Listed, LogAction, ManagementCall, ToolAction};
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

/// Refuses a snapshot if the configuration has changed so that the call's permit is no longer enough. Every change
/// takes a snapshot under the edit lock, so nothing can come between this check and the change.
struct PermitCheck<'a> {
    gateway: &'a dyn Gateway,
    tool: &'a str,
    permit: &'a Permit,
}

impl Gateway for PermitCheck<'_> {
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
    let (call, entry) = ManagementCall::read(tool, permit.arguments())?;
    // Changes use `checked`. Their outcome is read with `editor`, since after a change the check may fail.
    let checked =
        &ConfigEditor { gateway: &PermitCheck { gateway: editor.gateway, tool, permit }, ..*editor };
    let repeated = ["kind", "id", "action"]
        .into_iter()
        .fold(Object::new(), |fields, key| fields.with_some(key, entry.get(key)));
    let outcome = match call {
        ManagementCall::McpStatus { id } => upstream::status(editor, id.as_deref())?,
        ManagementCall::TfList { kind, include_hidden } => list(editor, kind, include_hidden == Some(true))?,
        ManagementCall::TfToolAdd { script_text, replace, .. } => {
            let save =
                if replace == Some(true) { ConfigEditor::replace_tool } else { ConfigEditor::add_tool };
            save(checked, &Edit::whole(&entry, script_text.as_deref()))?;
            let script = script_text.and(super::local_tools::script_of(&entry));
            let path = script.map(|script| format!("tools/{}", script.display()));
            entry.with_some("scriptPath", path)
        }
        ManagementCall::TfToolSet { id, action } => set_tool(checked, &id, action)?,
        ManagementCall::TfMcpAdd { id, expose } => {
            let obstacle = checked.add_upstream(entry, &expose.unwrap_or_default())?;
            upstream::report(editor, &id, Wait::Started)?
                .with_some("notConfinedSince", obstacle.as_ref().map(Json::of))
        }
        ManagementCall::TfMcpSet { id, action } => upstream::set(checked, editor, &id, action)?,
        ManagementCall::TfHookAdd { id, script_text } => {
            checked.add_policy_entry(&Edit::whole(&entry, script_text.as_deref()))?;
            added_entry(editor, &id)?.with("scriptWritten", script_text.is_some())
        }
        ManagementCall::TfHookSet { id, action: EntryAction::Remove } => {
            checked.remove_policy_entry(&id)?;
            Object::new().with("removed", true)
        }
        ManagementCall::TfHookSet { id, action } => {
            checked.set_policy_entry_enabled(&id, action == EntryAction::Enable)?;
            Object::new().with("enabled", action == EntryAction::Enable)
        }
        ManagementCall::TfLog { action, path, arguments } => {
            log(checked, action, Object::new().with_some("path", path).with_some("arguments", arguments))?
        }
        ManagementCall::TfPack(call) => call.run(checked)?,
        ManagementCall::TfWrap { upstream, confirm, off } => {
            upstream::wrap(checked, upstream, confirm == Some(true), off == Some(true))?
        }
    };
    // The reload goes ahead of the reply, so that the agent's next request sees the change.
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
