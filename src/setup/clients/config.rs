//! A client's config: reading its servers, changing it so that it starts the gateway, and undoing that.

use std::path::PathBuf;

use super::document::{self, Change, Place, in_file, is_same};
use super::receipt::{self, Receipt, Uses};
use super::settings::Settings;
use super::{Client, ConfigFile, Server, entry, toml};
use crate::common::crypto;
use crate::home::{ConfigError, Home, edit, mcp_json};
use crate::manage::entry_list;
use crate::os;
use crate::wire::{Json, Object};

/// What the funnel is called in a client's config.
pub const FUNNEL: &str = "toolfunnel";
const CHANGED_MEANWHILE: &str = "another program has just changed it; try again";

pub struct ClientConfig<'a> {
    home: &'a Home,
    pub file: &'a ConfigFile,
    text: Option<String>,
    receipt: Option<Receipt>,
    funnel_place: Place,
    /// Those that the client would start in the project that we are in.
    pub servers: Vec<Server>,
    /// Those that Claude Code keeps for other projects.
    pub elsewhere: Vec<Server>,
    /// What the operator should know about the file as a whole.
    pub notes: Vec<String>,
}

/// What is to change in a client's config.
#[derive(Default)]
pub struct Changes<'a> {
    /// The funnel's whole entry.
    pub funnel: Option<Object>,
    /// Each with its new entry, or `None` if it moves into the funnel.
    pub servers: Vec<(&'a Server, Option<Object>)>,
    pub uses: Uses,
}

/// What an edit has done, or in a dry run would do. It has only the names of servers, whose entries may hold secrets.
#[derive(Default)]
pub struct Edited {
    pub is_change: bool,
    /// The fields that the funnel's entry gains. Of variables and headers it has only the names.
    pub entry: Object,
    pub removed: Vec<String>,
    pub restored: Vec<String>,
    /// Where the file as it was has been kept.
    pub backup: Option<PathBuf>,
}

impl<'a> ClientConfig<'a> {
    pub fn open(home: &'a Home, file: &'a ConfigFile) -> Result<ClientConfig<'a>, ConfigError> {
        let (text, receipt) = (document::read(&file.path)?, Receipt::read(&Receipt::path(home, file))?);
        let parse = if file.client == Client::Codex { toml::parse } else { document::parse_json };
        let root = parse(text.as_deref().unwrap_or_default()).map_err(|cause| in_file(&file.path, cause))?;
        let settings = Settings::around(file, &root, &home.project_dir())?;
        let Receipt { remote, is_shared, .. } = receipt.clone().unwrap_or_default();
        let (notes, denials) = (settings.notes(), root.object("sandbox"));
        let (mut servers, mut elsewhere) = (Vec::new(), Vec::new());
        let mut funnel_table = vec![file.client.table().to_owned()];
        for (table, entries, project) in tables(file, &root)? {
            if table.is_empty() {
                funnel_table.clear();
            }
            let is_here = project.as_ref().is_none_or(|project| *project == settings.project);
            for (name, written) in entries.iter() {
                let mut server = Server {
                    client: file.client,
                    place: Place { table: table.clone(), name: name.to_owned() },
                    written: written.fields(),
                    original: mcp_json::sandbox::with_file_denials(written, &denials).fields(),
                    project: project.clone(),
                    ..Server::default()
                };
                let taken_out = remote.iter().find(|(own, _)| *own == server.place).map(|(_, fields)| fields);
                if let Some((id, original)) = entry::protection(&server, home, taken_out) {
                    (server.protected_as, server.original) = (Some(id), original);
                }
                server.is_gateway = entry::starts_gateway(&server.original)
                    || (is_shared && is_here && name == FUNNEL && is_remote(&server.original));
                server.fault = if written.is_object() {
                    server.read_entry().err()
                } else {
                    Some("it must be an object".into())
                };
                settings.apply_to(&mut server);
                if is_here { &mut servers } else { &mut elsewhere }.push(server);
            }
        }
        let funnel_place = Place { table: funnel_table, name: FUNNEL.to_owned() };
        Ok(ClientConfig { home, file, text, receipt, funnel_place, servers, elsewhere, notes })
    }

    pub fn all(&self) -> impl Iterator<Item = &Server> {
        self.servers.iter().chain(&self.elsewhere)
    }

    /// Whether the client reaches a server here without the gate.
    pub fn has_unprotected(&self) -> bool {
        self.servers.iter().any(|server| !server.is_gateway && server.protected_as.is_none())
    }

    fn at(&self, place: &Place) -> Option<&Server> {
        self.all().find(|server| server.place == *place)
    }

    fn fault(&self, cause: impl Into<ConfigError>) -> ConfigError {
        in_file(&self.file.path, cause)
    }

    /// The entry that serves this home's funnel, if the file has one.
    pub fn funnel(&self) -> Option<&Object> {
        let server = self.at(&self.funnel_place).filter(|server| server.is_gateway)?;
        let is_for_one = |word: &String| word == "--" || word.starts_with("--url") || word == "--upstream";
        Some(&server.original).filter(|entry| !entry::command_line(entry).iter().any(is_for_one))
    }

    /// The entry on which a new one for the funnel builds: one with a URL if `is_shared`, else one with a command.
    pub fn old_funnel(&self, is_shared: bool) -> Result<Object, ConfigError> {
        match self.funnel() {
            Some(old) if is_remote(old) == is_shared => Ok(old.clone()),
            Some(_) => {
                Err(self.fault("it reaches the gateway in another way; run `toolfunnel disconnect` first"))
            }
            None if self.at(&self.funnel_place).is_none() => Ok(Object::new()),
            None => Err(self.fault(format!("it has another server called {FUNNEL:?}; rename that first"))),
        }
    }

    pub fn apply(&self, changes: Changes<'_>, is_dry_run: bool) -> Result<Edited, ConfigError> {
        // A running client may have rewritten the file while servers were being tried.
        let now = ClientConfig::open(self.home, self.file)?;
        let mut receipt = now.receipt.clone().unwrap_or_else(|| Receipt {
            displaced: Vec::from_iter(now.funnel().map(|old| (now.funnel_place.clone(), old.clone()))),
            ..Receipt::default()
        });
        let (mut edits, mut removed, mut entry) = (Vec::new(), Vec::new(), Object::new());
        for (Server { place, written, original, .. }, new) in changes.servers {
            if !is_same(now.at(place).map(|server| &server.written), Some(written)) {
                return Err(self.fault(CHANGED_MEANWHILE));
            }
            receipt.displaced.retain(|(own, _)| own != place);
            receipt.remote.retain(|(own, _)| own != place);
            if new.is_none() {
                receipt.displaced.push((place.clone(), original.clone()));
                removed.push(place.name.clone());
            } else if is_remote(original) {
                receipt.remote.push((place.clone(), entry::taken_out_of(original)));
            }
            edits.push((place.clone(), new));
        }
        if let Some(funnel) = changes.funnel {
            entry = new_fields(now.funnel().unwrap_or(&Object::new()), &funnel);
            receipt.is_shared = is_remote(&funnel);
            edits.push((now.funnel_place.clone(), Some(funnel)));
        }
        let text = now.edited(edits)?;
        receipt.uses.upstreams.extend(changes.uses.upstreams);
        receipt.uses.rules.extend(changes.uses.rules);
        let is_ours_alone = now.receipt.is_none() || now.is_as_we_left_it();
        receipt.written = text.as_ref().filter(|_| is_ours_alone).map(crypto::sha256);
        Ok(Edited { entry, removed, ..now.write(text, Some(receipt), is_dry_run)? })
    }

    /// Takes the gateway out, and puts back what it displaced. Edits by others since then are kept.
    pub fn disconnect(&self, is_dry_run: bool) -> Result<Edited, ConfigError> {
        let Receipt { displaced, original, .. } = self.receipt.clone().unwrap_or_default();
        let is_funnel = |place: &Place| *place == self.funnel_place && self.funnel().is_some();
        let displaced =
            displaced.into_iter().filter(|(place, _)| self.at(place).is_none() || is_funnel(place));
        let mut edits: Vec<Change> = displaced.map(|(place, fields)| (place, Some(fields))).collect();
        let protected = self.all().filter(|server| server.protected_as.is_some());
        edits.extend(protected.map(|server| (server.place.clone(), Some(server.original.clone()))));
        let restored = edits.iter().map(|(place, _)| place.name.clone()).collect();
        let mut removed = Vec::new();
        if self.funnel().is_some() && !edits.iter().any(|(place, _)| is_funnel(place)) {
            edits.push((self.funnel_place.clone(), None));
            removed.push(FUNNEL.to_owned());
        }
        let text = match original {
            None if self.is_as_we_left_it() => None,
            Some(copy) if self.is_as_we_left_it() && copy.exists() => document::read(&copy)?,
            _ => self.edited(edits)?,
        };
        Ok(Edited { removed, restored, ..self.write(text, None, is_dry_run)? })
    }

    /// What the home has for this file, and for no other.
    pub fn sole_uses(&self) -> Result<Uses, ConfigError> {
        let mut uses = self.receipt.clone().unwrap_or_default().uses;
        let others = Receipt::all(self.home, Some(&Receipt::path(self.home, self.file)))?;
        for Receipt { uses: other, .. } in others {
            uses = Uses { upstreams: &uses.upstreams - &other.upstreams, rules: &uses.rules - &other.rules };
        }
        Ok(uses)
    }

    fn is_as_we_left_it(&self) -> bool {
        let written = self.receipt.as_ref().and_then(|receipt| receipt.written.as_ref());
        written.is_some() && written == self.text.as_ref().map(crypto::sha256).as_ref()
    }

    /// The text with those of `edits` that make a difference.
    fn edited(&self, mut edits: Vec<Change>) -> Result<Option<String>, ConfigError> {
        edits.retain(|(place, new)| !is_same(self.at(place).map(|server| &server.written), new.as_ref()));
        let text = self.text.clone().unwrap_or_default();
        let edited = match self.file.client {
            _ if edits.is_empty() => return Ok(self.text.clone()),
            Client::Codex => edits.iter().try_fold(text, |text, edit| toml::edit(&text, edit)),
            _ => document::edit_json(&text, &edits),
        };
        edited.map(Some).map_err(|cause| self.fault(cause))
    }

    /// Replaces the file and its receipt. `None` removes either.
    fn write(
        &self,
        text: Option<String>,
        mut receipt: Option<Receipt>,
        is_dry_run: bool,
    ) -> Result<Edited, ConfigError> {
        let (home, file, is_change) = (self.home, self.file, text != self.text);
        if is_dry_run || !is_change {
            return Ok(Edited { is_change, ..Edited::default() });
        }
        let untouched = |error| self.fault(ConfigError::from(error).within("it was left as it is"));
        let backup = self.text.as_ref().map(|old| receipt::back_up(home, file, old));
        let (backup, receipt_path) = (backup.transpose().map_err(untouched)?, Receipt::path(home, file));
        if let Some(receipt) = &mut receipt {
            if self.receipt.is_none() {
                receipt.original.clone_from(&backup);
            }
            edit::replace(&receipt_path, Json::of(receipt).text().as_bytes()).map_err(untouched)?;
        }
        // A running client rewrites its config whenever it likes.
        if document::read(&file.path)? != self.text {
            return Err(self.fault(CHANGED_MEANWHILE));
        }
        // The new file takes the old one's permissions, and may hold a token.
        if self.text.is_some() && receipt.as_ref().is_some_and(|receipt| receipt.is_shared) {
            os::files::make_private(&file.path).map_err(untouched)?;
        }
        match text {
            Some(text) => edit::replace(&file.path, text.as_bytes()).map_err(untouched)?,
            None => std::fs::remove_file(&file.path).map_err(untouched)?,
        }
        if receipt.is_none() && self.receipt.is_some() {
            std::fs::remove_file(&receipt_path).map_err(|error| in_file(&receipt_path, error))?;
        }
        backup.iter().for_each(|latest| receipt::remove_old_backups(home, file, latest));
        Ok(Edited { is_change, backup, ..Edited::default() })
    }
}

fn is_remote(entry: &Object) -> bool {
    !entry.has("command")
}

fn new_fields(old: &Object, new: &Object) -> Object {
    entry_list::changed_fields(old, new).map_values(|key, value| match key {
        "env" | "headers" | "http_headers" => value.fields().iter().map(|(name, _)| name).collect(),
        _ => value.clone(),
    })
}

/// The keys that lead to a table of servers, the table, and the only project that it is for.
type Table = (Vec<String>, Object, Option<PathBuf>);

/// The tables of servers in `root`. The client prefers the first.
fn tables(file: &ConfigFile, root: &Object) -> Result<Vec<Table>, ConfigError> {
    let table = |outer: &Object, key: &str| match outer.get(key).map(Json::to_object) {
        Some(None) => Err(in_file(&file.path, format!("{key:?} must hold servers by their names"))),
        found => Ok(found.flatten().unwrap_or_default()),
    };
    let mut tables = Vec::new();
    if file.client == Client::ClaudeCode {
        for (path, project) in root.object("projects").iter() {
            let keys = ["projects", path, "mcpServers"].map(str::to_owned).to_vec();
            tables.push((keys, table(&project.fields(), "mcpServers")?, Some(path.into())));
        }
    }
    // A file of unknown origin may be VS Code's.
    let key = [file.client.table(), "mcpServers", "servers"].into_iter().find(|key| root.has(key));
    let is_server = |entry: Object| entry.str("command").or(entry.str("url")).is_some();
    if let Some(key) = key {
        tables.push((vec![key.to_owned()], table(root, key)?, file.project.clone()));
    } else if file.path.ends_with(".mcp.json") && root.iter().any(|(_, entry)| is_server(entry.fields())) {
        // It holds its servers with no key around them.
        tables.push((Vec::new(), root.clone(), file.project.clone()));
    }
    Ok(tables)
}
