//! The ledger's files: one under `state/ledger/` for each caller, shared by every gateway of the home.
//!
//! A file is replaced whole, so a reader needs no lock and a kill leaves the old or the new. Writers take turns.

use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::common::{crypto, since_1970};
use crate::gate::{Caller, History, LedgerError, LedgerFault};
use crate::home::required::RequiredFiles;
use crate::home::{Home, edit};
use crate::wire::{Json, Object};

const VERSION: u64 = 1;
const MARKERS: &str = "ledger-markers";
const MOST_CALLERS: usize = 10_000;
const MOST_BYTES_A_CALLER: usize = 1 << 20;
/// Files whose records have all run out are removed each time that there are this many more.
const SWEEP_EVERY: usize = 100;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Page {
    version: u64,
    principal: String,
    history: History,
}

pub struct Ledger<'a> {
    pub home: &'a Home,
}

fn now() -> u64 {
    since_1970().as_millis() as u64
}

fn failed(path: &Path, cause: LedgerFault) -> LedgerError {
    LedgerError { path: path.to_owned(), cause }
}

fn system_error<E: ToString>(path: &Path) -> impl Fn(E) -> LedgerError {
    move |error| failed(path, LedgerFault::System(error.to_string()))
}

fn load(path: &Path) -> Result<Option<Page>, LedgerError> {
    let bytes = match std::fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read.map_err(system_error(path))?,
    };
    match serde_json::from_slice::<Page>(&bytes) {
        Ok(page) if page.version == VERSION => {
            Ok(Some(Page { history: page.history.at_time(now()), ..page }))
        }
        _ => match serde_json::from_slice::<Object>(&bytes).ok().and_then(|page| page.read("version")) {
            Some(version) if version != VERSION => Err(failed(path, LedgerFault::OtherVersion(version))),
            _ => Err(failed(path, LedgerFault::Damaged)),
        },
    }
}

fn save(path: &Path, page: &Page) -> Result<(), LedgerError> {
    let json = Json::of(page);
    if json.text().len() > MOST_BYTES_A_CALLER {
        return Err(failed(path, LedgerFault::Full));
    }
    let saved = if page.history.is_empty() {
        remove(path)
    } else {
        let marker = marker_of(path);
        let mark = |()| if marker.exists() { Ok(()) } else { edit::replace_unsynced(&marker, b"") };
        edit::replace_unsynced(path, json.text().as_bytes()).and_then(mark)
    };
    saved.map_err(system_error(path))
}

/// An empty file outside the ledger's folder, which shows that a caller's file is lost and was not just never made.
fn marker_of(path: &Path) -> PathBuf {
    path.parent().unwrap_or(path).with_file_name(MARKERS).join(path.file_name().unwrap_or_default())
}

fn remove(path: &Path) -> io::Result<()> {
    let _ = std::fs::remove_file(marker_of(path));
    std::fs::remove_file(path)
}

/// Starts the name of each of the project's files, so that even a damaged one shows whose it is.
fn prefix_of(project: &Path) -> String {
    let project = project.canonicalize().unwrap_or(project.to_owned());
    format!("{:.16}", crypto::sha256(project.as_os_str().as_encoded_bytes()))
}

impl Ledger<'_> {
    pub fn read(&self, caller: &Caller) -> Result<History, LedgerError> {
        let path = self.file(&self.home.project_dir(), &caller.principal());
        match load(&path)? {
            Some(page) => Ok(page.history),
            None => self.unless_lost(&path).map(|()| History::default().at_time(now())),
        }
    }

    /// Applies `change` while no other thread or process can, and saves what it changed.
    pub fn update<T>(
        &self,
        caller: &Caller,
        change: impl FnOnce(&mut History) -> T,
    ) -> Result<T, LedgerError> {
        self.update_for(&self.home.project_dir(), &caller.principal(), change)
    }

    /// As [`Ledger::update`], for a caller in any project.
    pub fn update_for<T>(
        &self,
        project: &Path,
        principal: &str,
        change: impl FnOnce(&mut History) -> T,
    ) -> Result<T, LedgerError> {
        let path = self.file(project, principal);
        self.unless_lost(&path)?;
        let _lock = self.lock()?;
        let old = load(&path)?.map(|page| page.history);
        let mut history = old.clone().unwrap_or_default().at_time(now());
        let before = history.clone();
        let outcome = change(&mut history);
        if history != before {
            if old.is_none() {
                self.make_room()?;
            }
            save(&path, &Page { version: VERSION, principal: principal.to_owned(), history })?;
        }
        Ok(outcome)
    }

    /// Every caller's principal and history. Unlike an update, it leaves a damaged file to count against its calls.
    pub fn read_all(&self) -> Result<Vec<(String, History)>, LedgerError> {
        if !self.folder().exists() {
            return self.unless_folder_is_lost().map(|()| Vec::new());
        }
        let pages = self.files("")?.into_iter().filter_map(|path| load(&path).transpose());
        pages.map(|page| page.map(|page| (page.principal, page.history))).collect()
    }

    /// [`Ledger::update`] for every caller in the home's project, or else in all, whose principal `change` is told.
    /// A damaged or lost file starts afresh.
    pub fn update_each(
        &self,
        is_for_all_projects: bool,
        mut change: impl FnMut(&str, &mut History),
    ) -> Result<(), LedgerError> {
        let prefix = if is_for_all_projects { String::new() } else { prefix_of(&self.home.project_dir()) };
        let _lock = self.lock()?;
        let markers = std::fs::read_dir(self.home.state(MARKERS)).into_iter().flatten().flatten();
        for marker in markers.filter(|marker| marker.file_name().to_string_lossy().starts_with(&prefix)) {
            if !self.folder().join(marker.file_name()).exists() {
                std::fs::remove_file(marker.path()).map_err(system_error(&marker.path()))?;
            }
        }
        for path in self.files(&prefix)? {
            match load(&path) {
                Err(LedgerError { cause: LedgerFault::Damaged, .. }) => {
                    remove(&path).map_err(system_error(&path))?;
                }
                loaded => {
                    let Some(mut page) = loaded? else { continue };
                    let before = page.clone();
                    change(&page.principal, &mut page.history);
                    if page != before {
                        save(&path, &page)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// The principals of the project's other callers that have records.
    pub fn others_than(&self, caller: &Caller) -> Vec<String> {
        let pages = self
            .files(&prefix_of(&self.home.project_dir()))
            .into_iter()
            .flatten()
            .filter_map(|path| load(&path).ok()?);
        let principals = pages.filter(|page| !page.history.is_empty()).map(|page| page.principal);
        principals.filter(|principal| *principal != caller.principal()).collect()
    }

    fn unless_lost(&self, path: &Path) -> Result<(), LedgerError> {
        // A marker is made after its file and removed before it, so this order sees no writer's step as a loss.
        let marker = marker_of(path);
        let is_lost = marker.exists() && !path.exists() && marker.exists();
        if is_lost { Err(failed(path, LedgerFault::Lost)) } else { self.unless_folder_is_lost() }
    }

    fn unless_folder_is_lost(&self) -> Result<(), LedgerError> {
        let folder = self.folder();
        // The second look is for a writer that made the folder, and recorded it, after the first.
        let is_lost =
            !folder.exists() && RequiredFiles::read(self.home, None).has(&folder) && !folder.exists();
        if is_lost { Err(failed(&folder, LedgerFault::Lost)) } else { Ok(()) }
    }

    fn make_room(&self) -> Result<(), LedgerError> {
        RequiredFiles::read(self.home, None).set(&self.folder(), true);
        let mut files = self.files("")?;
        if files.len() % SWEEP_EVERY == 0 {
            let has_run_out = |path: &Path| matches!(load(path), Ok(Some(page)) if page.history.is_empty());
            files.retain(|path| !has_run_out(path) || remove(path).is_err());
        }
        if files.len() < MOST_CALLERS { Ok(()) } else { Err(failed(&self.folder(), LedgerFault::Full)) }
    }

    fn folder(&self) -> PathBuf {
        self.home.state("ledger")
    }

    fn file(&self, project: &Path, principal: &str) -> PathBuf {
        self.folder().join(format!("{}-{:.32}.json", prefix_of(project), crypto::sha256(principal)))
    }

    fn files(&self, prefix: &str) -> Result<Vec<PathBuf>, LedgerError> {
        let folder = self.folder();
        let paths =
            std::fs::read_dir(&folder).map_err(system_error(&folder))?.flatten().map(|entry| entry.path());
        let is_wanted = |name: &str| name.starts_with(prefix) && name.ends_with(".json");
        Ok(paths
            .filter(|path| path.file_name().and_then(|name| name.to_str()).is_some_and(is_wanted))
            .collect())
    }

    fn lock(&self) -> Result<impl Sized, LedgerError> {
        let path = self.folder().join("lock");
        edit::lock_file(&path).map_err(system_error(&path))
    }
}
