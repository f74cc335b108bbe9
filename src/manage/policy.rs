//! Changes to the policy: its hooks, its rules and its default.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use jsonc_parser::cst::CstObject;

use super::entry_list::{self, POLICY};
use super::script::{self, Script};
use super::{ConfigEditor, Edit, Source, Wait, about, mask};
use crate::catalog::Catalog;
use crate::home::edit::{self, Editor};
use crate::home::manifest::{DefaultDecision, Entry, Kind, Manifest};
use crate::home::register::script_path;
use crate::home::state::HookState;
use crate::home::{Config, file, jsonc};
use crate::wire::scan::Tree;
use crate::wire::{Json, Object};

impl ConfigEditor<'_> {
    /// The script goes to the entry's `script`, or else to a file named after its id.
    pub fn add_policy_entry(&self, edit: &Edit) -> Result<(), String> {
        let id = checked_new(&edit.entry)?.id;
        let (editor, catalog) = self.begin_on_policy()?;
        let others = POLICY.without(self.home, &[&id])?;
        let (entry, script) = with_script(
            &edit.entry,
            edit.script.as_deref(),
            edit.overwrites,
            None,
            &others,
            &catalog.config,
        )?;
        Script::save_with(script, || self.append_to_policy(&editor, &catalog.config, &[(id, entry)]))
    }

    /// Adds all of these, each under its id, or none. They have passed [`checked_new`].
    pub fn add_rules(&self, rules: &[(String, Object)]) -> Result<(), String> {
        let (editor, catalog) = self.begin_on_policy()?;
        POLICY.without(self.home, &Vec::from_iter(rules.iter().map(|(id, _)| id)))?;
        self.append_to_policy(&editor, &catalog.config, rules)
    }

    fn append_to_policy(
        &self,
        editor: &Editor<'_>,
        config: &Config,
        entries: &[(String, Object)],
    ) -> Result<(), String> {
        // A switch left by an earlier entry of the same id would overrule the new one.
        entries.iter().try_for_each(|(id, _)| set_switch(editor, config, id, None))?;
        POLICY.change(editor, |rows| {
            entries.iter().for_each(|(_, entry)| rows.append(entry));
            Ok(())
        })?;
        entries.iter().for_each(|(id, _)| self.record("hook_add", about(id)));
        Ok(())
    }

    /// Changes the entry that has this one's id. It stays on or off unless it says which, and a value that is still
    /// masked keeps what it stood for.
    pub fn replace_policy_entry(&self, edit: &Edit) -> Result<(), String> {
        let (id, switch) = (&*edit.entry.str("id").unwrap_or_default(), edit.entry.read::<bool>("enabled"));
        let (editor, catalog) = self.begin_on_policy()?;
        let (old, others) = POLICY.pick(self.home, id)?;
        let mut shown = mask::masked(&old, &catalog.config).with("id", id);
        shown.remove("enabled");
        let is_as_seen = |was: &Source| Tree::of(&(&was.entry).into()) == Tree::of(&(&shown).into());
        if id.starts_with('#') && !edit.was.as_ref().is_none_or(is_as_seen) {
            return Err(format!("{id} has no id, and the entry in that place has changed; open it again"));
        }
        let Source { mut entry, script } =
            edit.onto(Source { entry: shown, script: self.policy_script(id)? })?;
        entry.remove("id");
        let kept = Object::new().with_some("id", old.get("id")).with_some("enabled", old.get("enabled"));
        let entry = kept.with_all(&mask::restored(&entry, &old, &catalog.config)?);
        checked(&entry)?;
        let (entry, script) =
            with_script(&entry, script.as_deref(), edit.overwrites, Some(&old), &others, &catalog.config)?;
        Script::save_with(script, || {
            POLICY.change(&editor, |rows| entry_list::overwrite(&rows.get(id)?, &entry))
        })?;
        self.record("hook_update", about(id));
        switch.map_or(Ok(()), |is_on| set_switch(&editor, &catalog.config, id, Some(is_on)))
    }

    pub fn set_policy_entry_enabled(&self, id: &str, is_on: bool) -> Result<(), String> {
        let (editor, catalog) = self.begin_on_policy()?;
        POLICY.change(&editor, |rows| rows.get(id).map(|row| edit::set(&row, "enabled", is_on)))?;
        set_switch(&editor, &catalog.config, id, Some(is_on))?;
        self.record("hook_state", about(id).with("enabled", is_on));
        Ok(())
    }

    /// Its script stays.
    pub fn remove_policy_entry(&self, id: &str) -> Result<(), String> {
        let (editor, catalog) = self.begin_on_policy()?;
        let config = &catalog.config;
        if let Some(place) = config.hook_state.0.keys().find(|key| key.starts_with('#') && *key != id) {
            return Err(format!(
                "the switch {place:?} goes by an entry's place, which would shift; give that entry an id"
            ));
        }
        POLICY.change(&editor, |rows| rows.get(id).map(|row| row.remove()))?;
        self.record("hook_remove", about(id));
        set_switch(&editor, config, id, None)
    }

    pub fn set_policy_default(&self, default: DefaultDecision) -> Result<(), String> {
        let (editor, _) = self.begin_on_policy()?;
        editor.change::<Manifest, _>(file::MANIFEST, |root| {
            edit::set(root, "default", Json::of(&default));
            Ok(())
        })?;
        self.record("policy_default", Object::new().with("default", Json::of(&default)));
        Ok(())
    }

    /// An edit must not make up a manifest where one was lost: calls would run again, without its rules.
    pub fn begin_on_policy(&self) -> Result<(Editor<'_>, Arc<Catalog>), String> {
        let ((editor, catalog), manifest) = (self.begin()?, self.home.path(file::MANIFEST));
        match catalog.config.problems.iter().find(|problem| problem.path == manifest && !manifest.exists()) {
            Some(lost) => Err(lost.to_string()),
            None => Ok((editor, catalog)),
        }
    }

    /// The text of the script that a hook runs, if it has one.
    pub fn policy_script(&self, id: &str) -> Result<Option<String>, String> {
        let folder = self.gateway.snapshot(Wait::Nothing)?.catalog.config.hooks_dir();
        let (entry, _) = POLICY.pick(self.home, id)?;
        let run = script_of(&entry).filter(|script| runs(&entry, script));
        Ok(run.and_then(|relative| script::read(&folder, &relative)))
    }
}

/// Whether a hook's command or arguments name the script's file.
fn runs(entry: &Object, script: &Path) -> bool {
    let name = script.file_name().unwrap_or_default().to_string_lossy();
    command_lines(entry).any(|line| script::is_named_in(line, &name))
}

fn command_lines(entry: &Object) -> impl Iterator<Item = &str> {
    ["command", "args"].into_iter().filter_map(|key| entry.get(key)).map(Json::text)
}

fn checked(entry: &Object) -> Result<Entry, String> {
    super::check_url(entry, "url")
        .and_then(|()| Ok(jsonc::parse_entry(&entry.into())?))
        .map_err(|cause| format!("the policy entry is not valid: {cause}"))
}

pub fn checked_new(entry: &Object) -> Result<Entry, String> {
    let entry = checked(entry)?;
    match entry.id.trim() {
        "" => Err(r#"the policy entry needs an "id""#.to_owned()),
        // The log and refusals use these for what decided in place of an entry.
        id if id.starts_with('#') || ["default", "management"].contains(&id) => {
            Err(format!("the id {id:?} is reserved"))
        }
        _ => Ok(entry),
    }
}

fn script_of(entry: &Object) -> Option<PathBuf> {
    script_path("hooks", &entry.str("script")?).ok()
}

/// The entry with its `script` filled in, and that script.
fn with_script<'a>(
    entry: &Object,
    text: Option<&'a str>,
    overwrites: bool,
    old: Option<&Object>,
    others: &[Object],
    config: &Config,
) -> Result<(Object, Option<Script<'a>>), String> {
    let Some(text) = text else { return Ok((entry.clone(), None)) };
    let Entry { id, kind: Kind::Hook(_), .. } = checked(entry)? else {
        return Err("a rule runs no script".to_owned());
    };
    let named = entry.str("script");
    let relative = script_path("hooks", named.as_deref().or(id.rsplit('/').next()).unwrap_or_default())?;
    let written = relative.to_string_lossy().into_owned();
    if !runs(entry, &relative) {
        return Err(format!(
            "the script would never run: the command does not name ${{HOOKS_DIR}}/{written}"
        ));
    }
    let is_user = |other: &Object| {
        script_of(other).as_ref() == Some(&relative)
            || command_lines(other).any(|line| script::is_named_in(line, &written))
    };
    let (is_own, is_shared) = (overwrites || old.is_some_and(is_user), others.iter().any(is_user));
    let script = Script { folder: config.hooks_dir(), relative, text, is_own, is_shared };
    Ok((entry.clone().with("script", written), Some(script)))
}

/// Sets or removes the switch that `hooks.state.json` has for `id`. Where it has none, the manifest decides.
pub fn set_switch(editor: &Editor<'_>, config: &Config, id: &str, is_on: Option<bool>) -> Result<(), String> {
    if !config.hook_state.0.contains_key(id) {
        return Ok(());
    }
    editor.change::<HookState, _>(config.hooks_dir().join("hooks.state.json"), |root| {
        let has_switch = |table: &&CstObject| {
            table
                .get(id)
                .and_then(|switch| switch.value())
                .is_some_and(|value| value.as_boolean_lit().is_some())
        };
        for table in root.object_value("enabled").iter().chain([root]).filter(has_switch) {
            match is_on {
                Some(is_on) => edit::set(table, id, is_on),
                None => entry_list::remove(table, id),
            }
        }
        Ok(())
    })
}
