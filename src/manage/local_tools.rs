//! Changes to the register of local tools.

use std::fs;

use super::entry_list::{self, TOOLS};
use super::rename_check::check_rename;
use super::{ConfigEditor, Edit, Error, Result, Source, about, refuse, script};
use crate::catalog::Tool;
use crate::home::edit::Editor;
use crate::home::register::{LocalTool, script_path};
use crate::home::state::ToolState;
use crate::home::{file, jsonc};
use crate::wire::Object;

impl ConfigEditor<'_> {
    /// The script goes to the file that the entry's `invoke` names.
    pub fn add_tool(&self, edit: &Edit) -> Result<()> {
        let id = checked(&edit.entry)?.id;
        let (editor, catalog) = self.begin()?;
        TOOLS.check_unused(self.home, &[&id])?;
        // A local id beats every other claim to a name, and would take the `allow` rules for it too.
        if let Some(holder) = catalog.find(&id) {
            return refuse(format!("{id:?} is already a name of the tool {:?}", holder.id()));
        }
        self.store_tool(&editor, edit, "tool_add")
    }

    /// Changes the tool that has the entry's id.
    pub fn replace_tool(&self, edit: &Edit) -> Result<()> {
        let (editor, catalog) = self.begin()?;
        let old = self.tool_source(&edit.id())?;
        let edit = edit.onto(old.entry.clone(), old.script)?;
        let tool = checked(&edit.entry)?;
        if let Some((listed, name)) = catalog.find(&tool.id).zip(old.entry.str("name")) {
            check_rename(&catalog.config, &listed.identity, &name, tool.name.as_deref())?;
        }
        self.store_tool(&editor, &edit, "tool_update")
    }

    fn store_tool(&self, editor: &Editor<'_>, edit: &Edit, event: &str) -> Result<()> {
        let (id, store) = (edit.id(), || TOOLS.put(editor, &edit.entry, &["id"]));
        match (&edit.script, script::of_tool(&edit.entry)) {
            (None, _) => store(),
            (Some(_), None) => {
                refuse(r#"a script's text needs "invoke": {"type": "script", "path": "NAME"} to go with it"#)
            }
            (Some(_), Some(relative)) => {
                script::save(&self.home.path("tools"), &relative, &id, edit, &TOOLS.read(self.home)?, store)
            }
        }?;
        self.record(event, about(&id));
        Ok(())
    }

    /// Its dials go with it. Its script stays.
    pub fn remove_tool(&self, id: &str) -> Result<()> {
        let (editor, catalog) = self.begin()?;
        let is_unregistered = |tool: &Tool| tool.upstream().is_some() || LocalTool::is_management(tool.id());
        if catalog.find(id).is_some_and(is_unregistered) {
            return refuse(format!(
                "{id:?} is not in the register, so it cannot be removed; disable it instead"
            ));
        }
        TOOLS.change_entry(&editor, id, |row| row.remove())?;
        self.record("tool_remove", about(id));
        let is_named_by_another =
            catalog.tools.iter().any(|tool| tool.id() != id && tool.identity.names().any(|name| name == id));
        if !is_named_by_another && catalog.config.tool_state.dials.contains_key(id) {
            let file = editor.open::<ToolState>(file::TOOL_STATE)?;
            entry_list::remove(&file.root(), id);
            file.save()?;
        }
        Ok(())
    }

    /// A local tool's entry as it is written, and the text of its script if it has one.
    pub fn tool_source(&self, id: &str) -> Result<Source> {
        let entry = TOOLS.get(self.home, id)?;
        let script = script::of_tool(&entry).and_then(|path| self.tool_script_at(&path.to_string_lossy()));
        Ok(Source { entry, script })
    }

    /// The text of a file under `tools/scripts/`, whether or not a tool has it.
    pub fn tool_script_at(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.home.path("tools").join(script_path("tools", path).ok()?)).ok()
    }
}

pub(super) fn checked(entry: &Object) -> Result<LocalTool> {
    let check = |tool: LocalTool| match LocalTool::is_management(&tool.id) {
        true => Err("that id belongs to the management tools".into()),
        false => tool.check().map(|()| tool),
    };
    jsonc::parse_entry(&entry.into()).and_then(check).map_err(|cause| Error::Invalid { noun: "tool", cause })
}
