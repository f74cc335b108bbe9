//! Changes to the gateway as a whole: the wrap, the log, `toolfunnel.json` and the auth config.

use super::{ConfigEditor, Edit, Source, entry_list};
use crate::home::auth::{AuthConfig, MOST_TOLERANCE_SEC};
use crate::home::edit::{self, Editor};
use crate::home::required::ConfigFile;
use crate::home::settings::Settings;
use crate::home::state::{LogConfig, ToolState};
use crate::home::{file, jsonc};
use crate::journal::{Journal, LogFile};
use crate::wire::scan::Tree;
use crate::wire::{Json, Object};

/// Less than a request or a message with nothing in it takes.
const FEWEST_BYTES: usize = 1024;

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
            self.store_settings(&editor, &Edit::of_keys(Object::new().with("serverName", name)))?;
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

    pub fn set_settings(&self, edit: &Edit) -> Result<(), String> {
        self.store_settings(&self.begin()?.0, edit)
    }

    fn store_settings(&self, editor: &Editor<'_>, edit: &Edit) -> Result<(), String> {
        let changed = change_file(editor, file::SETTINGS, edit, check_settings)?;
        self.record("settings", keys_of(&changed).with_some("management", changed.get("management")));
        Ok(())
    }

    pub fn set_auth(&self, edit: &Edit) -> Result<(), String> {
        let changed = change_file(&self.begin()?.0, file::AUTH, edit, check_auth)?;
        self.record("auth_config", keys_of(&changed).with_some("enabled", changed.get("enabled")));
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

/// Returns the keys that changed, with `null` for one that is gone. `check` is given those, and the new contents.
fn change_file<Shape: ConfigFile>(
    editor: &Editor<'_>,
    path: &str,
    edit: &Edit,
    check: fn(&Object, Shape) -> Result<(), String>,
) -> Result<Object, String> {
    editor.change::<Shape, _>(path, |root| {
        let old: Object = jsonc::parse(&root.to_string())?;
        let new = edit.onto(Source { entry: old.clone(), script: None })?.entry;
        let whole = old.clone().map_values(|_, _| Json::of(&())).with_all(&new);
        let is_changed = |(key, value): &(&str, &Json)| old.get(key).map(Tree::of) != Some(Tree::of(value));
        let changed = whole.iter().filter(is_changed).map(|(key, value)| (key, value.clone())).collect();
        check(&changed, jsonc::parse_entry(&(&new).into())?)?;
        entry_list::overwrite(root, &new).map(|()| changed)
    })
}

/// Refuses changes that can be read and cannot work.
fn check_settings(
    changed: &Object,
    Settings { http_port, ui_port, limits, .. }: Settings,
) -> Result<(), String> {
    if let Some(key) = ["uiPort", "httpPort"].into_iter().find(|key| changed.get(key).is_some())
        && http_port == ui_port
        && ui_port != 0
    {
        return Err(format!("{key:?} cannot be {ui_port}: the HTTP host and the console each need a port"));
    }
    let sizes = [("messageBytes", limits.message_bytes), ("headerBytes", limits.header_bytes)];
    match sizes.into_iter().find(|(_, bytes)| changed.get("limits").is_some() && bytes.get() < FEWEST_BYTES) {
        Some((key, _)) => {
            Err(format!("\"limits.{key}\" must be at least {FEWEST_BYTES}, or no request would fit"))
        }
        None => Ok(()),
    }
}

fn check_auth(changed: &Object, config: AuthConfig) -> Result<(), String> {
    if changed.read("clockToleranceSec").is_some_and(|seconds: u64| seconds > MOST_TOLERANCE_SEC) {
        return Err(format!(r#""clockToleranceSec" can be at most {MOST_TOLERANCE_SEC}"#));
    }
    // With a key set, an issuer is only a name.
    super::check_url(changed, if config.jwks_uri.is_empty() { "issuer" } else { "jwksUri" })?;
    super::check_url(changed, "resource")
}

fn keys_of(fields: &Object) -> Object {
    Object::new().with("keys", fields.iter().map(|(key, _)| key).collect::<Json>())
}
