//! Changes to the register of local tools.

use std::path::PathBuf;

use super::entry_list::{self, TOOLS};
use super::script::{self, Script};
use super::{ConfigEditor, Edit, Source, about, rename_check};
use crate::home::register::{Invoke, LocalTool, script_path};
use crate::home::state::ToolState;
use crate::home::{file, jsonc};
use crate::wire::Object;

impl ConfigEditor<'_> {
    /// The script goes to the file that the entry's `invoke` names.
    pub fn add_tool(&self, edit: &Edit) -> Result<(), String> {
        let (entry, tool) = (&edit.entry, checked(&edit.entry)?);
        let (editor, catalog) = self.begin()?;
        let others = TOOLS.without(self.home, &[&tool.id])?;
        // A local id beats every other claim to a name, and would take the `allow` rules for it too.
        if let Some(holder) = catalog.find(&tool.id) {
            return Err(format!("{:?} is already a name of the tool {:?}", tool.id, holder.id()));
        }
        Script::save_with(
            self.tool_script(entry, edit.script.as_deref(), edit.overwrites, None, &others)?,
            || {
                TOOLS.change(&editor, |rows| {
                    rows.append(entry);
                    Ok(())
                })
            },
        )?;
        self.record("tool_add", about(&tool.id));
        Ok(())
    }

    /// Changes the tool that has the entry's id.
    pub fn replace_tool(&self, edit: &Edit) -> Result<(), String> {
        let id = edit.entry.str("id").unwrap_or_default();
        let (editor, catalog) = self.begin()?;
        let (old, others) = TOOLS.pick(self.home, &id)?;
        let Source { entry, script } = &edit.onto(self.tool_source(&id)?)?;
        let tool = checked(entry)?;
        if let Some((listed, name)) = catalog.find(&tool.id).zip(old.str("name")) {
            rename_check::check_rename(&catalog.config, &listed.identity, &name, tool.name.as_deref())?;
        }
        Script::save_with(
            self.tool_script(entry, script.as_deref(), edit.overwrites, Some(&old), &others)?,
            || TOOLS.change(&editor, |rows| entry_list::overwrite(&rows.get(&tool.id)?, entry)),
        )?;
        self.record("tool_update", about(&tool.id));
        Ok(())
    }

    /// Its dials go with it. Its script stays.
    pub fn remove_tool(&self, id: &str) -> Result<(), String> {
        let (editor, catalog) = self.begin()?;
        if catalog
            .find(id)
            .is_some_and(|tool| tool.upstream().is_some() || LocalTool::is_management(tool.id()))
        {
            return Err(format!(
                "{id:?} is not in the register, so it cannot be removed; disable it instead"
            ));
        }
        TOOLS.change(&editor, |rows| rows.get(id).map(|row| row.remove()))?;
        self.record("tool_remove", about(id));
        let is_named_by_another =
            catalog.tools.iter().any(|tool| tool.id() != id && tool.identity.names().any(|name| name == id));
        if is_named_by_another || !catalog.config.tool_state.dials.contains_key(id) {
            return Ok(());
        }
        editor.change::<ToolState, _>(file::TOOL_STATE, |root| {
            entry_list::remove(root, id);
            Ok(())
        })
    }

    /// A local tool's entry as it is written, and the text of its script if it has one.
    pub fn tool_source(&self, id: &str) -> Result<Source, String> {
        let (entry, _) = TOOLS.pick(self.home, id)?;
        let script = script_of(&entry).and_then(|path| self.tool_script_at(&path.to_string_lossy()));
        Ok(Source { entry, script })
    }

    /// The text of a file under `tools/scripts/`, whether or not a tool has it.
    pub fn tool_script_at(&self, path: &str) -> Option<String> {
        script::read(&self.home.path("tools"), &script_path("tools", path).ok()?)
    }

    fn tool_script<'a>(
        &self,
        entry: &Object,
        text: Option<&'a str>,
        overwrites: bool,
        old: Option<&Object>,
        others: &[Object],
    ) -> Result<Option<Script<'a>>, String> {
        let Some(text) = text else { return Ok(None) };
        let relative = script_of(entry)
            .ok_or(r#"a script's text needs "invoke": {"type": "script", "path": "NAME"} to go with it"#)?;
        let is_user = |other: &Object| {
            script_of(other).as_ref() == Some(&relative)
                || other
                    .get("invoke")
                    .is_some_and(|invoke| script::is_named_in(invoke.text(), &relative.to_string_lossy()))
        };
        let (is_own, is_shared) = (overwrites || old.is_some_and(is_user), others.iter().any(is_user));
        Ok(Some(Script { folder: self.home.path("tools"), relative, text, is_own, is_shared }))
    }
}

pub(super) fn checked(entry: &Object) -> Result<LocalTool, String> {
    let check = |tool: LocalTool| match LocalTool::is_management(&tool.id) {
        true => Err("that id belongs to the management tools".into()),
        false => tool.check().map(|()| tool),
    };
    jsonc::parse_entry(&entry.into())
        .and_then(check)
        .map_err(|cause| format!("the tool is not valid: {cause}"))
}

/// From the `tools` folder.
pub(super) fn script_of(entry: &Object) -> Option<PathBuf> {
    match entry.read("invoke")? {
        Invoke::Script { path } => script_path("tools", &path).ok(),
        _ => None,
    }
}
