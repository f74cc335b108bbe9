//! Changes to the gateway as a whole: the wrap, the log, `toolfunnel.json` and the auth config.

use super::{ConfigEditor, entry_list};
use crate::home::auth::AuthConfig;
use crate::home::edit::{self, Editor};
use crate::home::settings::Settings;
use crate::home::state::{LogConfig, ToolState};
use crate::home::{file, jsonc};
use crate::journal::{Journal, LogFile};
use crate::wire::{Json, Object};

impl ConfigEditor<'_> {
    /// Makes an upstream stand in for the whole gateway, under the server name `name` if one is given.
    pub fn wrap(&self, id: &str, name: Option<&str>) -> Result<(), String> {
        let (editor, catalog) = self.begin()?;
        let config = &catalog.config;
        let known = config.upstreams.iter().map(|upstream| upstream.entry.id.as_str());
        if !config.upstream(id).ok_or_else(|| super::unknown("upstream", id, known))?.entry.is_enabled() {
            return Err(format!("the upstream {id:?} is disabled; enable it first"));
        }
        if let Some(name) = name {
            if name.trim().is_empty() {
                return Err("a server's name cannot be empty".to_owned());
            }
            self.store_settings(&editor, &Object::new().with("serverName", name))?;
        }
        self.store_wrap(&editor, Some(id))
    }

    /// Brings the funnel back. Returns the upstream that was wrapped.
    pub fn end_wrap(&self) -> Result<Option<String>, String> {
        let (editor, _) = self.begin()?;
        let wrapped = entry_list::read_file(self.home, file::TOOL_STATE)?.read::<String>("passthrough");
        if wrapped.is_some() {
            self.store_wrap(&editor, None)?;
        }
        Ok(wrapped)
    }

    pub(super) fn store_wrap(&self, editor: &Editor<'_>, id: Option<&str>) -> Result<(), String> {
        editor.change::<ToolState, _>(file::TOOL_STATE, |root| {
            match id {
                Some(id) => edit::set(root, "passthrough", id),
                None => entry_list::remove(root, "passthrough"),
            }
            Ok(())
        })?;
        self.record("wrap", Object::new().with("id", Json::of(&id)));
        Ok(())
    }

    /// Sets these keys of the log's config, where `null` brings a default back. Returns the whole of it.
    pub fn set_log(&self, fields: &Object) -> Result<LogConfig, String> {
        let known = ["enabled", "path", "arguments", "maxBytes", "onFailure"];
        if let Some((key, _)) = fields.iter().find(|(key, _)| !known.contains(key)) {
            return Err(super::unknown("setting of the log named", key, known.into_iter()));
        }
        self.journal.flush();
        let (editor, catalog) = self.begin()?;
        let new = editor.change::<LogConfig, _>(file::LOG, |root| {
            entry_list::patch(root, fields)?;
            let new: LogConfig = jsonc::parse(&root.to_string())?;
            if new.path != catalog.config.log.path && LogFile::new(self.home, &new).is_foreign() {
                return Err(format!("{:?} is something other than a log; name a new file", new.path));
            }
            Ok(new)
        })?;
        // The gateway's own journal may follow either config by now. A log that ends here is told so too.
        let old = Some(&*catalog.config.log).filter(|old| !new.enabled || old.path != new.path);
        for config in old.into_iter().chain([&new]) {
            let journal = Journal::new(self.home);
            journal.configure(config);
            ConfigEditor { journal: &journal, ..*self }.record("log_config", fields.clone());
            journal.flush();
        }
        Ok(new)
    }

    /// Sets these keys of `toolfunnel.json`, where `null` brings a default back.
    pub fn set_settings(&self, fields: &Object) -> Result<(), String> {
        self.store_settings(&self.begin()?.0, fields)
    }

    fn store_settings(&self, editor: &Editor<'_>, fields: &Object) -> Result<(), String> {
        editor.change::<Settings, _>(file::SETTINGS, |root| entry_list::patch(root, fields))?;
        self.record("settings", keys_of(fields).with_some("management", fields.get("management")));
        Ok(())
    }

    /// Sets these keys of the auth config, where `null` brings a default back.
    pub fn set_auth(&self, fields: &Object) -> Result<(), String> {
        let (editor, _) = self.begin()?;
        editor.change::<AuthConfig, _>(file::AUTH, |root| entry_list::patch(root, fields))?;
        self.record("auth_config", keys_of(fields).with_some("enabled", fields.get("enabled")));
        Ok(())
    }

    /// `toolfunnel.json` as it is written.
    pub fn settings(&self) -> Result<Object, String> {
        entry_list::read_file(self.home, file::SETTINGS)
    }

    /// The auth config as it is written.
    pub fn auth(&self) -> Result<Object, String> {
        entry_list::read_file(self.home, file::AUTH)
    }
}

fn keys_of(fields: &Object) -> Object {
    Object::new().with("keys", fields.iter().map(|(key, _)| key).collect::<Json>())
}
