//! Putting the gateway into a client's config, and undoing that.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::document::{self, Change, Place};
use super::{Client, ConfigFile, Server};
use crate::common::crypto;
use crate::home::{Home, edit, jsonc, mcp_json};
use crate::wire::{Json, Object};

/// What the gateway is called in a client's config.
pub const NAME: &str = "toolfunnel";

/// What `disconnect` needs, kept under `state/connections/`.
#[derive(Default, Serialize, Deserialize)]
struct Receipt {
    /// The entries that were taken out or changed, as they were.
    displaced: Vec<(Place, Object)>,
    /// The digest of the file as we left it. Absent once someone else has edited between our edits.
    written: Option<String>,
    /// The copy from before our first edit, if there was a file.
    original: Option<PathBuf>,
}

/// A client's config, read once so that what is shown is what gets written.
pub struct Connection<'a> {
    home: &'a Home,
    file: &'a ConfigFile,
    text: Option<String>,
    receipt: Option<Receipt>,
    pub servers: Vec<Server>,
    pub notes: Vec<String>,
}

/// An edit that is yet to be made.
pub struct Plan {
    /// The fields that the gateway's entry gains.
    pub entry: Object,
    pub removed: Vec<String>,
    pub restored: Vec<String>,
    /// `None` removes the file.
    text: Option<String>,
    receipt: Option<Receipt>,
}

impl<'a> Connection<'a> {
    pub fn open(home: &'a Home, file: &'a ConfigFile) -> Result<Connection<'a>, String> {
        let text = document::read(&file.path)?;
        let contents = file.contents(text.as_deref().unwrap_or_default(), &home.project_dir())?;
        let path = receipt_path(home, file);
        let receipt = document::read(&path)?.map(|text| jsonc::parse(&text)).transpose();
        let receipt = receipt.map_err(|cause| format!("{}: {cause}", path.display()))?;
        Ok(Connection { home, file, text, receipt, servers: contents.servers, notes: contents.notes })
    }

    fn own_place(&self) -> Place {
        Place { table: vec![self.file.client.table().to_owned()], name: NAME.to_owned() }
    }

    fn written_at(&self, place: &Place) -> Option<&Json> {
        self.servers.iter().find(|server| server.place == *place).map(|server| &server.written)
    }

    fn is_as_we_left_it(&self, receipt: &Receipt) -> bool {
        receipt.written.is_some() && receipt.written == self.text.as_ref().map(crypto::sha256)
    }

    fn edited(&self, changes: &[Change]) -> Result<Option<String>, String> {
        if changes.is_empty() {
            return Ok(self.text.clone());
        }
        let edited = self.file.format().edit(self.text.as_deref().unwrap_or_default(), changes);
        edited.map(Some).map_err(|cause| format!("{} was left as it is: {cause}", self.file.path.display()))
    }

    /// Adds the gateway, which needs `variables` from the client, and takes `moved` out.
    pub fn connect(
        &self,
        profiles: &[String],
        variables: &BTreeSet<String>,
        moved: &[&Server],
    ) -> Result<Plan, String> {
        let place = self.own_place();
        let old = self.written_at(&place);
        if old.is_some_and(|old| !is_plain_gateway(old)) {
            return Err(format!(
                "{} has another server called {NAME:?}; rename it first",
                self.file.path.display()
            ));
        }
        let old = old.and_then(Json::to_object);
        let known = old.clone().unwrap_or_default();
        let wanted = self.entry(&known, profiles, variables)?;
        let is_new = |(key, value): &(&str, &Json)| {
            known.get(key).map(|old| old.indented(0)) != Some(value.indented(0))
        };
        let entry: Object = wanted.iter().filter(is_new).map(|(key, value)| (key, value.clone())).collect();

        let mut changes: Vec<Change> = moved.iter().map(|server| (server.place.clone(), None)).collect();
        changes.extend((!entry.is_empty()).then(|| (place.clone(), Some(known.clone().with_all(&entry)))));
        let text = self.edited(&changes)?;

        let mut displaced = match &self.receipt {
            Some(receipt) => receipt.displaced.clone(),
            None => Vec::from_iter(old.map(|old| (place, old))),
        };
        displaced.retain(|(place, _)| moved.iter().all(|server| server.place != *place));
        displaced.extend(
            moved.iter().filter_map(|server| Some((server.place.clone(), server.written.to_object()?))),
        );
        let is_unbroken = self.receipt.as_ref().is_none_or(|receipt| self.is_as_we_left_it(receipt));
        let receipt = Receipt {
            displaced,
            written: text.as_ref().filter(|_| is_unbroken).map(crypto::sha256),
            original: self.receipt.as_ref().and_then(|receipt| receipt.original.clone()),
        };
        let removed = moved.iter().map(|server| server.place.name.clone()).collect();
        Ok(Plan { entry, removed, restored: Vec::new(), text, receipt: Some(receipt) })
    }

    /// The fields of the gateway's entry that are ours to set.
    fn entry(
        &self,
        old: &Object,
        profiles: &[String],
        variables: &BTreeSet<String>,
    ) -> Result<Object, String> {
        let program =
            std::env::current_exe().map_err(|error| format!("this program cannot find itself: {error}"))?;
        let mut args = vec!["--config-dir".to_owned(), self.home.root().to_string_lossy().into_owned()];
        args.extend(profiles.iter().flat_map(|profile| ["--profile".to_owned(), profile.clone()]));
        // Dropping a profile would widen what the client may call.
        let kept = [profiles.is_empty().then_some("--profile"), Some("--mcp-config")];
        let mut old_args = old.read::<Vec<String>>("args").unwrap_or_default().into_iter();
        while let Some(arg) = old_args.next() {
            if kept.contains(&arg.split('=').next()) {
                let value = if arg.contains('=') { None } else { old_args.next() };
                args.extend([arg].into_iter().chain(value));
            }
        }
        let client = self.file.client;
        let mut entry = Object::new()
            .with_some("type", matches!(client, Client::ClaudeCode | Client::VsCode).then_some("stdio"))
            .with("command", &*program.to_string_lossy())
            .with("args", Json::of(&args));
        match client {
            _ if variables.is_empty() => {}
            Client::Codex => {
                let mut listed: Vec<Json> = old.read("env_vars").unwrap_or_default();
                let missing: Vec<Json> =
                    variables.iter().map(Json::of).filter(|name| !listed.contains(name)).collect();
                listed.extend(missing);
                entry.set("env_vars", Json::of(&listed));
            }
            // It withholds what looks like a secret, unless the entry asks for it.
            Client::Gemini => {
                let asked: Object =
                    variables.iter().map(|name| (name, format!("${{{name}}}").into())).collect();
                entry.set("env", asked.with_all(&old.object("env")));
            }
            _ => {}
        }
        Ok(entry)
    }

    /// Takes the gateway out, and puts back what it displaced. Edits by others since then are kept.
    pub fn disconnect(&self) -> Result<Plan, String> {
        let own = self.own_place();
        let is_there = self.written_at(&own).is_some_and(is_plain_gateway);
        let displaced = self.receipt.iter().flat_map(|receipt| &receipt.displaced);
        let root = self.file.format().parse(self.text.as_deref().unwrap_or_default())?;
        let is_free = |place: &Place| {
            document::table_at(&root, &place.table).is_ok_and(|table| table.get(&place.name).is_none())
        };
        let mut changes: Vec<Change> = displaced
            .filter(|(place, _)| is_free(place) || (*place == own && is_there))
            .map(|(place, fields)| (place.clone(), Some(fields.clone())))
            .collect();
        let restored = changes.iter().map(|(place, _)| place.name.clone()).collect();
        let is_removed = is_there && changes.iter().all(|(place, _)| *place != own);
        changes.extend(is_removed.then_some((own, None)));
        let text = match self.receipt.as_ref().filter(|receipt| self.is_as_we_left_it(receipt)) {
            Some(Receipt { original: None, .. }) => None,
            Some(Receipt { original: Some(copy), .. }) if copy.exists() => document::read(copy)?,
            _ => self.edited(&changes)?,
        };
        let removed = Vec::from_iter(is_removed.then(|| NAME.to_owned()));
        Ok(Plan { entry: Object::new(), removed, restored, text, receipt: None })
    }

    pub fn is_changed_by(&self, plan: &Plan) -> bool {
        plan.text != self.text
    }

    /// Makes the edit, and returns where the file as it was has been kept.
    pub fn carry_out(&self, mut plan: Plan) -> Result<Option<PathBuf>, String> {
        let (path, receipt_path) = (&self.file.path, receipt_path(self.home, self.file));
        let untouched = |error: std::io::Error| format!("{} was left as it is: {error}", path.display());
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis();
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let backup = self.home.state(format!(
            "backups/{}-{now}-{}",
            self.file.client.name(),
            name.trim_start_matches('.')
        ));
        let backup = self.text.as_ref().map(|text| edit::replace(&backup, text.as_bytes()).map(|()| backup));
        let backup = backup.transpose().map_err(untouched)?;
        if let Some(receipt) = &mut plan.receipt {
            if self.receipt.is_none() {
                receipt.original.clone_from(&backup);
            }
            edit::replace(&receipt_path, Json::of(receipt).text().as_bytes()).map_err(untouched)?;
        }
        // A running client rewrites its config whenever it likes.
        if document::read(path)? != self.text {
            return Err(format!("{} has just been changed by another program; try again", path.display()));
        }
        match &plan.text {
            Some(text) => edit::replace(path, text.as_bytes()),
            None => std::fs::remove_file(path),
        }
        .map_err(untouched)?;
        if plan.receipt.is_none() && self.receipt.is_some() {
            std::fs::remove_file(&receipt_path)
                .map_err(|error| format!("{}: {error}", receipt_path.display()))?;
        }
        Ok(backup)
    }
}

/// Whether `server` is ToolFunnel serving a home, and not a gate around one other server.
fn is_plain_gateway(server: &Json) -> bool {
    let args: Vec<String> = server.to_object().and_then(|server| server.read("args")).unwrap_or_default();
    mcp_json::is_gateway(server) && args.iter().all(|arg| arg != "--" && !arg.starts_with("--url"))
}

fn receipt_path(home: &Home, file: &ConfigFile) -> PathBuf {
    let digest = crypto::sha256(file.path.as_os_str().as_encoded_bytes());
    home.state(format!("connections/{}-{digest:.12}.json", file.client.name()))
}
