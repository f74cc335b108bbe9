//! Changing a client's config so that it starts the gateway, and undoing that.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::document::{self, Change, FileError, Place};
use super::entry::{self, Launcher};
use super::file::Contents;
use super::{ConfigFile, Server};
use crate::common::{crypto, since_1970};
use crate::home::{Home, edit, jsonc};
use crate::os;
use crate::wire::scan::Tree;
use crate::wire::{Json, Object};

/// What the funnel is called in a client's config.
pub const NAME: &str = "toolfunnel";
const CHANGED_MEANWHILE: &str = "another program has just changed it; try again";

/// What `disconnect` needs, kept under `state/connections/`.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
struct Receipt {
    /// The entries that were taken out or changed, as they were.
    displaced: Vec<(Place, Object)>,
    /// What protecting took out of the entries of remote servers.
    remote: Vec<(Place, Object)>,
    uses: Uses,
    /// The funnel's entry is for a gateway over HTTP.
    is_shared: bool,
    /// The digest of the file as we left it. Absent once someone else has edited between our edits.
    written: Option<String>,
    /// The copy from before our first edit, if there was a file.
    original: Option<PathBuf>,
}

/// The entries of the home that are there for a client's file, by their ids.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Uses {
    pub upstreams: BTreeSet<String>,
    pub rules: BTreeSet<String>,
}

/// A client's config, read once so that what is shown is what gets written.
pub struct Connection<'a> {
    home: &'a Home,
    pub file: &'a ConfigFile,
    text: Option<String>,
    receipt: Option<Receipt>,
    pub contents: Contents,
}

/// What is to change in a client's config.
#[derive(Default)]
pub struct Changes<'a> {
    /// The funnel's whole entry.
    pub funnel: Option<Object>,
    pub moved: Vec<&'a Server>,
    /// Each with its new entry.
    pub protected: Vec<(&'a Server, Object)>,
    pub uses: Uses,
}

/// An edit that is yet to be made.
pub struct Plan {
    pub removed: Vec<String>,
    pub restored: Vec<String>,
    /// `None` removes the file.
    text: Option<String>,
    receipt: Option<Receipt>,
}

impl<'a> Connection<'a> {
    pub fn open(home: &'a Home, file: &'a ConfigFile) -> Result<Connection<'a>, FileError> {
        let (text, receipt) = (document::read(&file.path)?, Receipt::read(&receipt_path(home, file))?);
        let remote = receipt.as_ref().map_or(&[][..], |receipt| &receipt.remote);
        let mut contents = file.contents(text.as_deref().unwrap_or_default(), home, remote)?;
        let is_shared = receipt.as_ref().is_some_and(|receipt| receipt.is_shared);
        for server in contents.servers.iter_mut().filter(|server| server.place.name == NAME) {
            server.is_gateway |= is_shared && is_remote(&server.original);
        }
        Ok(Connection { home, file, text, receipt, contents })
    }

    /// The file as it is now. A running client may have rewritten it while servers were being tried.
    pub fn reopened(&self) -> Result<Connection<'a>, FileError> {
        Connection::open(self.home, self.file)
    }

    fn fault(&self, cause: impl ToString) -> FileError {
        FileError::new(&self.file.path, cause)
    }

    fn own_place(&self) -> Place {
        Place { table: self.contents.main_table.clone(), name: NAME.to_owned() }
    }

    fn at(&self, place: &Place) -> Option<&Server> {
        self.contents.all().find(|server| server.place == *place)
    }

    /// The entry that serves this home's funnel, if the file has one.
    pub fn funnel(&self) -> Option<&Object> {
        let server = self.at(&self.own_place()).filter(|server| server.is_gateway)?;
        let is_for_one_server =
            |word: &String| word == "--" || word.starts_with("--url") || word == "--upstream";
        Some(&server.original).filter(|entry| !entry::command_line(entry).iter().any(is_for_one_server))
    }

    /// The entry on which a new one for the funnel builds: one with a URL if `is_shared`, else one with a command.
    pub fn old_funnel(&self, is_shared: bool) -> Result<Object, FileError> {
        match self.funnel() {
            Some(old) if is_remote(old) == is_shared => Ok(old.clone()),
            Some(_) => {
                Err(self.fault("it reaches the gateway in another way; run `toolfunnel disconnect` first"))
            }
            None if self.at(&self.own_place()).is_none() => Ok(Object::new()),
            None => Err(self.fault(format!("it has another server called {NAME:?}; rename that first"))),
        }
    }

    /// The funnel's entry, which serves all but the upstreams `without` and needs `variables` from the client.
    pub fn new_funnel(
        &self,
        profiles: &[String],
        without: &BTreeSet<String>,
        variables: &BTreeSet<String>,
    ) -> Result<Object, FileError> {
        let old = self.old_funnel(false)?;
        let flags =
            profiles.iter().map(|name| ("--profile", name)).chain(without.iter().map(|id| ("--without", id)));
        // The rules that keep a client's prompts go by this name.
        let mut args = vec!["--client".to_owned(), self.file.client.own_name().to_owned()];
        args.extend(flags.flat_map(|(flag, value)| [flag.to_owned(), value.clone()]));
        // Dropping a profile would widen what the client may call.
        let kept = [profiles.is_empty().then_some("--profile"), Some("--mcp-config")];
        let mut old_args = entry::command_line(&old).into_iter();
        while let Some(arg) = old_args.next() {
            if kept.contains(&arg.split('=').next()) {
                let value = if arg.contains('=') { None } else { old_args.next() };
                args.extend([arg].into_iter().chain(value));
            }
        }
        Ok(self.launcher()?.gateway(old, &args, variables))
    }

    pub fn launcher(&self) -> Result<Launcher, FileError> {
        let launcher = Launcher::new(self.file.client, self.home);
        launcher.map_err(|error| self.fault(format!("this program cannot find itself: {error}")))
    }

    fn is_as_we_left_it(&self, receipt: &Receipt) -> bool {
        receipt.written.is_some() && receipt.written == self.text.as_ref().map(crypto::sha256)
    }

    /// The text with those of `changes` that make a difference.
    fn edited(&self, mut changes: Vec<Change>) -> Result<Option<String>, FileError> {
        changes.retain(|(place, fields)| {
            let old = self.at(place).map(|server| Tree::of(&server.written).canonical());
            old != fields.as_ref().map(|fields| Tree::of(&fields.into()).canonical())
        });
        if changes.is_empty() {
            return Ok(self.text.clone());
        }
        let edited = self.file.format().edit(self.text.as_deref().unwrap_or_default(), &changes);
        edited.map(Some).map_err(|cause| self.fault(cause))
    }

    pub fn plan(&self, Changes { funnel, moved, protected, uses }: &Changes<'_>) -> Result<Plan, FileError> {
        let touched = || moved.iter().chain(protected.iter().map(|(server, _)| server));
        let is_unchanged = |server: &&Server| {
            self.at(&server.place).is_some_and(|now| Tree::of(&now.written) == Tree::of(&server.written))
        };
        if !touched().all(is_unchanged) {
            return Err(self.fault(CHANGED_MEANWHILE));
        }
        let changes = (moved.iter().map(|server| (server.place.clone(), None)))
            .chain(protected.iter().map(|(server, entry)| (server.place.clone(), Some(entry.clone()))))
            .chain(funnel.iter().map(|entry| (self.own_place(), Some(entry.clone()))));
        let text = self.edited(changes.collect())?;

        let mut receipt = self.receipt.clone().unwrap_or_else(|| Receipt {
            displaced: Vec::from_iter(self.funnel().map(|old| (self.own_place(), old.clone()))),
            ..Receipt::default()
        });
        for list in [&mut receipt.displaced, &mut receipt.remote] {
            list.retain(|(place, _)| touched().all(|server| server.place != *place));
        }
        receipt.displaced.extend(moved.iter().map(|server| (server.place.clone(), server.original.clone())));
        let remote = protected.iter().filter(|(server, _)| is_remote(&server.original));
        receipt
            .remote
            .extend(remote.map(|(server, _)| (server.place.clone(), entry::taken_out_of(&server.original))));
        receipt.is_shared = funnel.as_ref().map_or(receipt.is_shared, is_remote);
        receipt.uses.upstreams.extend(uses.upstreams.iter().cloned());
        receipt.uses.rules.extend(uses.rules.iter().cloned());
        let is_unbroken = self.receipt.as_ref().is_none_or(|receipt| self.is_as_we_left_it(receipt));
        receipt.written = text.as_ref().filter(|_| is_unbroken).map(crypto::sha256);
        let removed = moved.iter().map(|server| server.place.name.clone()).collect();
        Ok(Plan { removed, restored: Vec::new(), text, receipt: Some(receipt) })
    }

    /// Takes the gateway out, and puts back what it displaced. Edits by others since then are kept.
    pub fn disconnect(&self) -> Result<Plan, FileError> {
        let (own, is_there) = (self.own_place(), self.funnel().is_some());
        let displaced = self.receipt.iter().flat_map(|receipt| &receipt.displaced);
        let protected = self.contents.all().filter(|server| server.protected_as.is_some());
        let mut changes: Vec<Change> = displaced
            .filter(|(place, _)| self.at(place).is_none() || (*place == own && is_there))
            .map(|(place, fields)| (place.clone(), Some(fields.clone())))
            .chain(protected.map(|server| (server.place.clone(), Some(server.original.clone()))))
            .collect();
        let restored = changes.iter().map(|(place, _)| place.name.clone()).collect();
        let is_removed = is_there && changes.iter().all(|(place, _)| *place != own);
        changes.extend(is_removed.then_some((own, None)));
        let text = match self.receipt.as_ref().filter(|receipt| self.is_as_we_left_it(receipt)) {
            Some(Receipt { original: None, .. }) => None,
            Some(Receipt { original: Some(copy), .. }) if copy.exists() => document::read(copy)?,
            _ => self.edited(changes)?,
        };
        Ok(Plan {
            removed: Vec::from_iter(is_removed.then(|| NAME.to_owned())),
            restored,
            text,
            receipt: None,
        })
    }

    /// What the home has for this file, and for no other.
    pub fn sole_uses(&self) -> Result<Uses, FileError> {
        let (own, mut uses) =
            (receipt_path(self.home, self.file), self.receipt.clone().unwrap_or_default().uses);
        let receipts = own.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
        let is_other = |path: &PathBuf| *path != own && path.extension() == own.extension();
        for path in receipts.map(|found| found.path()).filter(is_other) {
            let other = Receipt::read(&path)?.unwrap_or_default().uses;
            uses = Uses { upstreams: &uses.upstreams - &other.upstreams, rules: &uses.rules - &other.rules };
        }
        Ok(uses)
    }

    pub fn is_changed_by(&self, plan: &Plan) -> bool {
        plan.text != self.text
    }

    /// Makes the edit, and returns where the file as it was has been kept.
    pub fn carry_out(&self, mut plan: Plan) -> Result<Option<PathBuf>, FileError> {
        let (path, receipt_path) = (&self.file.path, receipt_path(self.home, self.file));
        let untouched = |error: std::io::Error| self.fault(format!("it was left as it is: {error}"));
        let now = since_1970().as_millis();
        let backup =
            self.home.state(format!("backups/{}-{now}-{}", self.file.client.name(), self.backup_ending()));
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
            return Err(self.fault(CHANGED_MEANWHILE));
        }
        // The new file takes the old one's permissions, and may hold a token.
        if self.text.is_some() && plan.receipt.as_ref().is_some_and(|receipt| receipt.is_shared) {
            os::files::make_private(path).map_err(untouched)?;
        }
        match &plan.text {
            Some(text) => edit::replace(path, text.as_bytes()),
            None => std::fs::remove_file(path),
        }
        .map_err(untouched)?;
        if plan.receipt.is_none() && self.receipt.is_some() {
            std::fs::remove_file(&receipt_path).map_err(|error| FileError::new(&receipt_path, error))?;
        }
        backup.iter().for_each(|latest| self.remove_old_backups(latest, &receipt_path));
        Ok(backup)
    }

    /// Tells this file's copies from those of a file with the same name in another project.
    fn backup_ending(&self) -> String {
        let digest = crypto::sha256(self.file.path.as_os_str().as_encoded_bytes());
        let name = self.file.path.file_name().unwrap_or_default().to_string_lossy();
        format!("{digest:.12}-{}", name.trim_start_matches('.'))
    }

    /// Copies hold keys, so only the latest stays, and those that a `disconnect` may restore.
    fn remove_old_backups(&self, latest: &Path, receipt_path: &Path) {
        let beside = |path: &Path| {
            path.parent()
                .into_iter()
                .flat_map(Path::read_dir)
                .flatten()
                .flatten()
                .map(|found| found.path())
                .collect::<Vec<_>>()
        };
        let receipts = beside(receipt_path).into_iter().map(|path| Receipt::read(&path));
        let Ok(receipts) = receipts.collect::<Result<Vec<_>, _>>() else { return };
        let originals: Vec<PathBuf> =
            receipts.into_iter().flatten().filter_map(|receipt| receipt.original).collect();
        let ending = self.backup_ending();
        for copy in beside(latest).into_iter().filter(|copy| copy != latest) {
            let name = copy.file_name().unwrap_or_default().to_string_lossy();
            let rest = name.strip_prefix(self.file.client.name()).and_then(|rest| rest.splitn(3, '-').nth(2));
            // The names that 0.1.0 gave have no digest.
            let is_of_this_file = rest.is_some_and(|rest| {
                rest == ending || ending.split_once('-').is_some_and(|(_, bare)| rest == bare)
            });
            if is_of_this_file && originals.iter().all(|original| original.file_name() != copy.file_name()) {
                let _ = std::fs::remove_file(&copy);
            }
        }
    }
}

fn is_remote(entry: &Object) -> bool {
    entry.get("command").is_none()
}

impl Receipt {
    fn read(path: &Path) -> Result<Option<Receipt>, FileError> {
        let receipt = document::read(path)?.map(|text| jsonc::parse(&text));
        receipt.transpose().map_err(|cause| FileError::new(path, cause))
    }
}

fn receipt_path(home: &Home, file: &ConfigFile) -> PathBuf {
    let digest = crypto::sha256(file.path.as_os_str().as_encoded_bytes());
    home.state(format!("connections/{}-{digest:.12}.json", file.client.name()))
}
