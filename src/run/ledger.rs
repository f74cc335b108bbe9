//! The ledger's files: one under `state/ledger/` for each caller, shared by every gateway of the home.
//!
//! A file is replaced whole, so a reader needs no lock and a kill leaves the old or the new. Writers take turns.
//! Each file has an empty marker in another folder, which shows that it is lost and was not just never made.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use crate::common::{crypto, since_1970};
use crate::gate::{History, LedgerError, LedgerFault};
use crate::home::required::RequiredFiles;
use crate::home::{Home, edit};
use crate::wire::{Json, Object};

const VERSION: u64 = 1;
const FILES: &str = "ledger";
const MARKERS: &str = "ledger-markers";
const MOST_CALLERS: usize = 10_000;
const MOST_BYTES_A_CALLER: usize = 1 << 20;
/// Files whose records have all run out are removed each time that there are this many more.
const SWEEP_EVERY: usize = 100;

type Result<T> = std::result::Result<T, LedgerError>;

/// What one file holds.
#[derive(Serialize, Deserialize)]
pub struct CallerRecord {
    version: u64,
    pub principal: String,
    pub history: History,
}

/// A principal's file is that of the home's project.
pub struct Ledger<'a> {
    pub home: &'a Home,
}

impl Ledger<'_> {
    pub fn read(&self, principal: &str) -> Result<History> {
        let name = self.name_for(principal);
        match self.load(&name)? {
            Some(record) => Ok(record.history),
            None => self.check_not_lost(&name).map(|()| History::default().at_time(now())),
        }
    }

    /// Applies `change` while no other thread or process can, and saves what it changed.
    pub fn update(&self, principal: &str, change: impl FnOnce(&mut History)) -> Result<()> {
        let name = self.name_for(principal);
        self.check_not_lost(&name)?;
        let _lock = self.lock()?;
        let history =
            self.load(&name)?.map_or_else(|| History::default().at_time(now()), |record| record.history);
        self.change(&name, principal, history, change)
    }

    /// Every caller's record. Unlike an update, it leaves a damaged file to count against its calls.
    pub fn read_all(&self) -> Result<Vec<CallerRecord>> {
        if !self.folder().exists() {
            return self.check_folder_not_lost().map(|()| Vec::new());
        }
        self.names(FILES, "")?.iter().filter_map(|name| self.load(name).transpose()).collect()
    }

    /// [`Ledger::update`] for every caller in the home's project, or else in all, whose principal `change` is told.
    /// A damaged or lost file starts afresh.
    pub fn update_each(
        &self,
        is_for_all_projects: bool,
        mut change: impl FnMut(&str, &mut History),
    ) -> Result<()> {
        let prefix = if is_for_all_projects { String::new() } else { self.project_prefix() };
        let _lock = self.lock()?;
        let mut names = self.names(FILES, &prefix)?;
        names.extend(self.names(MARKERS, &prefix).unwrap_or_default());
        for name in names {
            match self.load(&name) {
                Ok(Some(CallerRecord { principal, history, .. })) => {
                    self.change(&name, &principal, history, |history| change(&principal, history))?;
                }
                Ok(None) | Err(LedgerError { cause: LedgerFault::Damaged, .. }) => self.remove(&name)?,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// The principals of the project's other callers that have records.
    pub fn others_than(&self, principal: &str) -> Vec<String> {
        let names = self.names(FILES, &self.project_prefix()).unwrap_or_default();
        let records = names.iter().filter_map(|name| self.load(name).ok()?);
        let others = records.filter(|record| !record.history.is_empty() && record.principal != principal);
        others.map(|record| record.principal).collect()
    }

    fn load(&self, name: &str) -> Result<Option<CallerRecord>> {
        let path = self.folder().join(name);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(system_error(&path))?,
        };
        if let Ok(record @ CallerRecord { version: VERSION, .. }) = serde_json::from_slice(&bytes) {
            return Ok(Some(CallerRecord { history: record.history.at_time(now()), ..record }));
        }
        let version = serde_json::from_slice(&bytes).ok().and_then(|fields: Object| fields.read("version"));
        let cause = version.filter(|version| *version != VERSION).map(LedgerFault::OtherVersion);
        Err(LedgerError { path, cause: cause.unwrap_or(LedgerFault::Damaged) })
    }

    /// Saves `old` as `change` leaves it, unless that is the same. The lock must be held.
    fn change(
        &self,
        name: &str,
        principal: &str,
        old: History,
        change: impl FnOnce(&mut History),
    ) -> Result<()> {
        let (path, marker, mut history) = (self.folder().join(name), self.marker(name), old.clone());
        change(&mut history);
        if history == old {
            return Ok(());
        } else if history.is_empty() {
            return self.remove(name);
        } else if !path.exists() {
            self.make_room()?;
        }
        let json = Json::of(&CallerRecord { version: VERSION, principal: principal.to_owned(), history });
        if json.text().len() > MOST_BYTES_A_CALLER {
            return Err(LedgerError { path, cause: LedgerFault::Full });
        }
        let mark = |()| if marker.exists() { Ok(()) } else { edit::replace_unsynced(&marker, b"") };
        edit::replace_unsynced(&path, json.text().as_bytes()).and_then(mark).map_err(system_error(&path))
    }

    fn remove(&self, name: &str) -> Result<()> {
        let mut present =
            [self.marker(name), self.folder().join(name)].into_iter().filter(|path| path.exists());
        present.try_for_each(|path| fs::remove_file(&path).map_err(system_error(&path)))
    }

    fn check_not_lost(&self, name: &str) -> Result<()> {
        // A marker is made after its file and removed before it, so this order sees no writer's step as a loss.
        let (path, marker) = (self.folder().join(name), self.marker(name));
        if marker.exists() && !path.exists() && marker.exists() {
            return Err(LedgerError { path, cause: LedgerFault::Lost });
        }
        self.check_folder_not_lost()
    }

    fn check_folder_not_lost(&self) -> Result<()> {
        let path = self.folder();
        // The second look is for a writer that made the folder, and recorded it, after the first.
        let is_lost = !path.exists() && RequiredFiles::read(self.home, None).has(&path) && !path.exists();
        if is_lost { Err(LedgerError { path, cause: LedgerFault::Lost }) } else { Ok(()) }
    }

    fn make_room(&self) -> Result<()> {
        let (path, mut names) = (self.folder(), self.names(FILES, "")?);
        RequiredFiles::read(self.home, None).set(&path, true);
        if names.len() % SWEEP_EVERY == 0 {
            let has_run_out =
                |name: &str| matches!(self.load(name), Ok(Some(record)) if record.history.is_empty());
            names.retain(|name| !has_run_out(name) || self.remove(name).is_err());
        }
        if names.len() < MOST_CALLERS { Ok(()) } else { Err(LedgerError { path, cause: LedgerFault::Full }) }
    }

    fn folder(&self) -> PathBuf {
        self.home.state(FILES)
    }

    fn marker(&self, name: &str) -> PathBuf {
        self.home.state(MARKERS).join(name)
    }

    /// Starts the name of each of the project's files, so that even a damaged one shows whose it is.
    fn project_prefix(&self) -> String {
        format!("{:.16}", crypto::sha256(self.home.real_project_dir().as_os_str().as_encoded_bytes()))
    }

    fn name_for(&self, principal: &str) -> String {
        format!("{}-{:.32}.json", self.project_prefix(), crypto::sha256(principal))
    }

    fn names(&self, folder: &str, prefix: &str) -> Result<BTreeSet<String>> {
        let folder = self.home.state(folder);
        let entries = fs::read_dir(&folder).map_err(system_error(&folder))?.flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        Ok(names.filter(|name| name.starts_with(prefix) && name.ends_with(".json")).collect())
    }

    fn lock(&self) -> Result<fs::File> {
        let path = self.folder().join("lock");
        edit::lock_file(&path).map_err(system_error(&path))
    }
}

fn now() -> u64 {
    since_1970().as_millis() as u64
}

fn system_error(path: &Path) -> impl Fn(io::Error) -> LedgerError {
    |error| LedgerError { path: path.to_owned(), cause: LedgerFault::System(error.to_string()) }
}
