//! Changes to the gateway as a whole: the wrap, the log, `toolfunnel.json` and the auth config.

use super::{ConfigEditor, Edit, Result, check_url, entry_list, find, find_upstream, refuse};
use crate::home::auth::{AuthConfig, MOST_TOLERANCE_SEC};
use crate::home::edit::Editor;
use crate::home::required::ConfigFile;
use crate::home::settings::Settings;
use crate::home::state::{LogConfig, ToolState};
use crate::home::{file, jsonc};
use crate::journal::{Journal, LogFile};
use crate::wire::{Json, Object};

/// Less than a request or a message with nothing in it takes.
const FEWEST_BYTES: usize = 1024;
const LOG_KEYS: [&str; 5] = ["enabled", "path", "arguments", "maxBytes", "onFailure"];

impl ConfigEditor<'_> {
    /// Makes an upstream stand in for the whole gateway, under the server name `name` if one is given.
    pub fn wrap(&self, id: &str, name: Option<&str>) -> Result<()> {
        let (editor, catalog) = self.begin()?;
        if !find_upstream(&catalog.config, id)?.entry.is_enabled() {
            return refuse(format!("the upstream {id:?} is disabled; enable it first"));
        }
        match name {
            Some(name) if name.trim().is_empty() => return refuse("a server's name cannot be empty"),
            Some(name) => self.store_settings(&editor, &Edit::of_keys(Object::of("serverName", name)))?,
            None => {}
        }
        self.store_wrap(&editor, Some(id))
    }

    /// Brings the funnel back. Returns the upstream that was wrapped.
    pub fn end_wrap(&self) -> Result<Option<String>> {
        let (editor, _) = self.begin()?;
        let wrapped = entry_list::read_file(self.home, file::TOOL_STATE)?.read::<String>("passthrough");
        if wrapped.is_some() {
            self.store_wrap(&editor, None)?;
        }
        Ok(wrapped)
    }

    pub(super) fn store_wrap(&self, editor: &Editor<'_>, id: Option<&str>) -> Result<()> {
        let file = editor.open::<ToolState>(file::TOOL_STATE)?;
        entry_list::patch(&file.root(), &Object::of("passthrough", Json::of(&id)));
        file.save()?;
        self.record("wrap", Object::of("id", Json::of(&id)));
        Ok(())
    }

    /// Sets these keys of the log's config, where `null` brings a default back. Returns the whole of it.
    pub fn set_log(&self, fields: &Object) -> Result<LogConfig> {
        for (key, _) in fields.iter() {
            find("setting of the log named", key, &LOG_KEYS, |key| key)?;
        }
        self.journal.flush();
        let (editor, catalog) = self.begin()?;
        let (file, old) = (editor.open::<LogConfig>(file::LOG)?, &*catalog.config.log);
        entry_list::patch(&file.root(), fields);
        let new: LogConfig = jsonc::parse(&file.root().to_string())?;
        if new.path != old.path && LogFile::new(self.home, &new).is_foreign() {
            return refuse(format!("{:?} is something other than a log; name a new file", new.path));
        }
        file.save()?;
        // The gateway's own journal may follow either config by now. A log that ends here is told so too.
        let ended = (!new.enabled || old.path != new.path).then_some(old);
        for config in ended.into_iter().chain([&new]) {
            let journal = Journal::new(self.home);
            journal.configure(config);
            ConfigEditor { journal: &journal, ..*self }.record("log_config", fields.clone());
            journal.flush();
        }
        Ok(new)
    }

    pub fn set_settings(&self, edit: &Edit) -> Result<()> {
        self.store_settings(&self.begin()?.0, edit)
    }

    fn store_settings(&self, editor: &Editor<'_>, edit: &Edit) -> Result<()> {
        let changed = change_file(editor, file::SETTINGS, edit, check_settings)?;
        self.record("settings", keys_of(&changed).with_some("management", changed.get("management")));
        Ok(())
    }

    pub fn set_auth(&self, edit: &Edit) -> Result<()> {
        let changed = change_file(&self.begin()?.0, file::AUTH, edit, check_auth)?;
        self.record("auth_config", keys_of(&changed).with_some("enabled", changed.get("enabled")));
        Ok(())
    }

    /// `toolfunnel.json` as it is written.
    pub fn settings(&self) -> Result<Object> {
        Ok(entry_list::read_file(self.home, file::SETTINGS)?)
    }
}

/// Returns the keys that changed, with `null` for one that is gone. `check` is given those, and the new contents.
fn change_file<Shape: ConfigFile>(
    editor: &Editor<'_>,
    path: &str,
    edit: &Edit,
    check: fn(&Object, Shape) -> Result<()>,
) -> Result<Object> {
    let file = editor.open::<Shape>(path)?;
    let old = entry_list::contents(&file.root());
    let new = edit.onto(old.clone(), None)?.entry;
    let whole = old.clone().map_values(|_, _| Json::of(&())).with_all(&new);
    let changed = entry_list::changed_fields(&old, &whole);
    check(&changed, jsonc::parse_entry(&new.into())?)?;
    entry_list::patch(&file.root(), &changed);
    file.save()?;
    Ok(changed)
}

/// Refuses changes that can be read and cannot work.
fn check_settings(changed: &Object, Settings { http_port, ui_port, limits, .. }: Settings) -> Result<()> {
    for key in ["uiPort", "httpPort"] {
        if changed.has(key) && http_port == ui_port && ui_port != 0 {
            return refuse(format!(
                "{key:?} cannot be {ui_port}: the HTTP host and the console each need a port"
            ));
        }
    }
    for (key, bytes) in [("messageBytes", limits.message_bytes), ("headerBytes", limits.header_bytes)] {
        if changed.has("limits") && bytes.get() < FEWEST_BYTES {
            return refuse(format!(
                "\"limits.{key}\" must be at least {FEWEST_BYTES}, or no request would fit"
            ));
        }
    }
    Ok(())
}

fn check_auth(changed: &Object, config: AuthConfig) -> Result<()> {
    if changed.read("clockToleranceSec").is_some_and(|seconds: u64| seconds > MOST_TOLERANCE_SEC) {
        return refuse(format!(r#""clockToleranceSec" can be at most {MOST_TOLERANCE_SEC}"#));
    }
    // With a key set, an issuer is only a name.
    check_url(changed, if config.jwks_uri.is_empty() { "issuer" } else { "jwksUri" })?;
    Ok(check_url(changed, "resource")?)
}

fn keys_of(fields: &Object) -> Object {
    Object::of("keys", fields.iter().map(|(key, _)| key).collect::<Json>())
}
