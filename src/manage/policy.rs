//! Changes to the policy: its hooks, its rules and its default.

use std::path::Path;
use std::sync::Arc;

use super::entry_list::{self, POLICY, Rows};
use super::{ConfigEditor, Edit, Error, Result, Source, about, check_url, mask, refuse, script};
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
    pub fn add_policy_entry(&self, edit: &Edit) -> Result<()> {
        let id = checked_new(&edit.entry)?.id;
        let (editor, catalog) = self.begin_on_policy()?;
        POLICY.check_unused(self.home, &[&id])?;
        self.with_script(&catalog.config, &id, edit, |entry| {
            self.append_to_policy(&editor, &catalog.config, &[&id], |rows| rows.append(entry))
        })
    }

    /// Adds all of these, each under its id, or none. They have passed [`checked_new`].
    pub fn add_rules(&self, rules: &[(String, Object)]) -> Result<()> {
        let (editor, catalog) = self.begin_on_policy()?;
        let ids = Vec::from_iter(rules.iter().map(|(id, _)| id.as_str()));
        POLICY.check_unused(self.home, &ids)?;
        self.append_to_policy(&editor, &catalog.config, &ids, |rows| {
            rules.iter().for_each(|(_, rule)| rows.append(rule))
        })
    }

    pub(super) fn append_to_policy(
        &self,
        editor: &Editor<'_>,
        config: &Config,
        ids: &[&str],
        append: impl FnOnce(&Rows),
    ) -> Result<()> {
        // A switch left by an earlier entry of the same id would overrule the new one.
        ids.iter().try_for_each(|id| set_switch(editor, config, id, None))?;
        POLICY.change(editor, |rows| {
            append(rows);
            Ok(())
        })?;
        ids.iter().for_each(|id| self.record("hook_add", about(id)));
        Ok(())
    }

    /// Changes the entry that has this one's id. It stays on or off unless it says which, and a value that is still
    /// masked keeps what it stood for.
    pub fn replace_policy_entry(&self, edit: &Edit) -> Result<()> {
        let ((editor, catalog), id) = (self.begin_on_policy()?, &*edit.id());
        let (old, config) = (POLICY.get(self.home, id)?, &catalog.config);
        let mut shown = mask::masked(&old, config).with("id", id);
        shown.remove("enabled");
        let is_as_seen = |was: &Source| Tree::of(&(&was.entry).into()) == Tree::of(&(&shown).into());
        if id.starts_with('#') && !edit.was.as_ref().is_none_or(is_as_seen) {
            return refuse(format!("{id} has no id, and the entry in that place has changed; open it again"));
        }
        let whole = edit.onto(shown, self.policy_script(id)?)?;
        let mut entry = mask::restored(&whole.entry, &old, config)?;
        entry.remove("id");
        let kept = Object::new().with_some("id", old.get("id")).with_some("enabled", old.get("enabled"));
        let whole = Edit { entry: kept.with_all(&entry), ..whole };
        checked(&whole.entry)?;
        self.with_script(config, id, &whole, |entry| {
            POLICY.change_entry(&editor, id, |row| entry_list::overwrite(&row, entry))
        })?;
        self.record("hook_update", about(id));
        edit.entry.read("enabled").map_or(Ok(()), |is_on| set_switch(&editor, config, id, Some(is_on)))
    }

    /// Saves the script of `edit` if it has one, and gives `store` the entry with its `script` filled in.
    fn with_script(
        &self,
        config: &Config,
        listed_as: &str,
        edit: &Edit,
        store: impl FnOnce(&Object) -> Result<()>,
    ) -> Result<()> {
        if edit.script.is_none() {
            return store(&edit.entry);
        }
        let Entry { id, kind: Kind::Hook(_), .. } = checked(&edit.entry)? else {
            return refuse("a rule runs no script");
        };
        let named = edit.entry.str("script");
        let path = script_path("hooks", named.as_deref().or(id.rsplit('/').next()).unwrap_or_default())?;
        if !script::is_run_by(&edit.entry, &path) {
            let path = Path::new("${HOOKS_DIR}").join(path);
            return refuse(format!(
                "the script would never run: the command does not name {}",
                path.display()
            ));
        }
        let entry = edit.entry.clone().with("script", &*path);
        script::save(&config.hooks_dir(), &path, listed_as, edit, &POLICY.read(self.home)?, || store(&entry))
    }

    pub fn set_policy_entry_enabled(&self, id: &str, is_on: bool) -> Result<()> {
        let (editor, catalog) = self.begin_on_policy()?;
        POLICY.change_entry(&editor, id, |row| edit::set(&row, "enabled", is_on))?;
        set_switch(&editor, &catalog.config, id, Some(is_on))?;
        self.record("hook_state", about(id).with("enabled", is_on));
        Ok(())
    }

    /// Its script stays.
    pub fn remove_policy_entry(&self, id: &str) -> Result<()> {
        let (editor, catalog) = self.begin_on_policy()?;
        let mut switches = catalog.config.hook_state.0.keys();
        if let Some(place) = switches.find(|key| key.starts_with('#') && *key != id) {
            return refuse(format!(
                "the switch {place:?} goes by an entry's place, which would shift; give that entry an id"
            ));
        }
        POLICY.change_entry(&editor, id, |row| row.remove())?;
        self.record("hook_remove", about(id));
        set_switch(&editor, &catalog.config, id, None)
    }

    pub fn set_policy_default(&self, default: DefaultDecision) -> Result<()> {
        let (editor, _) = self.begin_on_policy()?;
        let file = editor.open::<Manifest>(file::MANIFEST)?;
        edit::set(&file.root(), "default", Json::of(&default));
        file.save()?;
        self.record("policy_default", Object::of("default", Json::of(&default)));
        Ok(())
    }

    /// An edit must not make up a manifest where one was lost: calls would run again, without its rules.
    pub fn begin_on_policy(&self) -> Result<(Editor<'_>, Arc<Catalog>)> {
        let ((editor, catalog), manifest) = (self.begin()?, self.home.path(file::MANIFEST));
        match catalog.config.problems.iter().find(|problem| problem.path == manifest && !manifest.exists()) {
            Some(lost) => refuse(lost),
            None => Ok((editor, catalog)),
        }
    }

    /// The text of the script that a hook runs, if it has one.
    pub fn policy_script(&self, id: &str) -> Result<Option<String>> {
        let (folder, entry) = (self.catalog()?.config.hooks_dir(), POLICY.get(self.home, id)?);
        let script = script::of_hook(&entry).filter(|script| script::is_run_by(&entry, script));
        Ok(script.and_then(|script| std::fs::read_to_string(folder.join(script)).ok()))
    }
}

fn checked(entry: &Object) -> Result<Entry> {
    check_url(entry, "url")
        .and_then(|()| jsonc::parse_entry(&entry.into()))
        .map_err(|cause| Error::Invalid { noun: "policy entry", cause })
}

pub fn checked_new(entry: &Object) -> Result<Entry> {
    let entry = checked(entry)?;
    match entry.id.trim() {
        "" => refuse(r#"the policy entry needs an "id""#),
        // The log and refusals use these for what decided in place of an entry.
        id if id.starts_with('#') || ["default", "management"].contains(&id) => {
            refuse(format!("the id {id:?} is reserved"))
        }
        _ => Ok(entry),
    }
}

/// Sets or removes the switch that `hooks.state.json` has for `id`. Where it has none, the manifest decides.
pub fn set_switch(editor: &Editor<'_>, config: &Config, id: &str, is_on: Option<bool>) -> Result<()> {
    if config.hook_state.0.contains_key(id) {
        let file = editor.open::<HookState>(config.hook_state_file())?;
        for table in file.root().object_value("enabled").into_iter().chain([file.root()]) {
            if entry_list::contents(&table).read::<bool>(id).is_some() {
                entry_list::patch(&table, &Object::of(id.to_owned(), Json::of(&is_on)));
            }
        }
        file.save()?;
    }
    Ok(())
}
