//! Reads the files of a home, and decides what a broken or lost one means.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::Problem;
use crate::home::expose::UpstreamEntry;
use crate::home::required::{ConfigFile, RequiredFiles};
use crate::home::settings::FormatVersion;
use crate::home::stamp::{Sources, digest_of, is_absent};
use crate::home::state::Pins;
use crate::home::{ConfigError, Home, file, jsonc, seed};
use crate::wire::Json;

/// What one load leaves for the next.
#[derive(Clone, Debug)]
pub struct Memory {
    pub required: RequiredFiles,
    /// The last good version of each file, with the digest of its text.
    good: HashMap<PathBuf, (u64, Arc<dyn Any + Send + Sync>)>,
}

pub struct Loader<'a> {
    pub home: &'a Home,
    pub memory: Memory,
    pub sources: Sources,
    pub problems: Vec<Problem>,
    pub mcp_files: Vec<PathBuf>,
    pub origins: HashMap<String, PathBuf>,
}

impl<'a> Loader<'a> {
    pub fn new(home: &'a Home, last: Option<&Memory>) -> Loader<'a> {
        let mut sources = Sources::default();
        // A file may come and go between two calls, and leave only its marker.
        sources.note(&RequiredFiles::folders(home)[0]);
        let mut required = RequiredFiles::read(home, last.map(|last| &last.required));
        if !required.has(file::MANIFEST.as_ref()) && seed::is_seeded(home) {
            required.set(file::MANIFEST.as_ref(), true);
        }
        let memory = Memory { required, good: last.map(|last| last.good.clone()).unwrap_or_default() };
        Loader { home, memory, sources, problems: Vec::new(), mcp_files: Vec::new(), origins: HashMap::new() }
    }

    pub fn report(&mut self, path: impl AsRef<Path>, cause: impl ToString, stops_calls: bool) {
        self.problems.push(Problem { path: self.home.path(path), cause: cause.to_string(), stops_calls });
    }

    fn remembered<T: ConfigFile>(&self, path: &Path) -> Option<Arc<T>> {
        self.memory.good.get(path).and_then(|(_, contents)| Arc::clone(contents).downcast().ok())
    }

    /// `None` if the file is absent, and may be. An unchanged text is not parsed again.
    fn parse<T: ConfigFile>(&mut self, path: &Path) -> Result<Option<Arc<T>>, ConfigError> {
        let Some(text) = self.sources.read(path)? else {
            if self.memory.required.has(path) {
                return Err(ConfigError::Lost { fresh_start: T::FRESH_START });
            }
            self.memory.good.remove(path);
            return Ok(None);
        };
        let digest = digest_of(&text);
        let contents = match self.remembered(path) {
            Some(contents) if self.memory.good[path].0 == digest => contents,
            _ => Arc::new(T::parse(&text)?),
        };
        self.memory.good.insert(path.to_owned(), (digest, Arc::<T>::clone(&contents)));
        self.memory.required.set(path, contents.restricts());
        Ok(Some(contents))
    }

    /// A file that stops every call while it is broken or lost.
    pub fn policy<T: ConfigFile + Default>(&mut self, path: impl AsRef<Path>) -> Arc<T> {
        let path = self.home.path(path);
        let contents = self.parse(&path).unwrap_or_else(|cause| {
            // A broken file may have been meant to restrict something.
            if path.exists() {
                self.memory.required.set(&path, true);
            }
            self.report(&path, cause, true);
            self.remembered(&path)
        });
        contents.unwrap_or_default()
    }

    /// A file whose last good version holds while it is broken. One that restricts stops every call if it is lost,
    /// or if this gateway has had no good version. `None` if it is absent.
    pub fn last_good<T: ConfigFile + Default>(&mut self, path: impl AsRef<Path>) -> Option<Arc<T>> {
        let path = self.home.path(path);
        self.parse(&path).unwrap_or_else(|cause| {
            let last: Arc<T> = self.remembered(&path).unwrap_or_default();
            let still_restricts = last.restricts() && path.exists();
            self.report(&path, cause, self.memory.required.has(&path) && !still_restricts);
            Some(last)
        })
    }

    /// A file under `state/`, which counts as empty while it is broken.
    pub fn state<T: ConfigFile + Default>(&mut self, path: &str) -> Arc<T> {
        self.memory.good.remove(&self.home.path(path));
        self.last_good(path).unwrap_or_default()
    }

    /// The valid entries of a list. `check` returns what must be unique about each.
    pub fn entries<T: DeserializeOwned>(
        &mut self,
        path: &str,
        written: &[Json],
        check: impl Fn(&T) -> Result<String, ConfigError>,
    ) -> Vec<T> {
        let (mut valid, mut seen) = (Vec::new(), HashSet::new());
        for (json, place) in written.iter().zip(1..) {
            let read = jsonc::parse_entry(json).and_then(|entry| {
                seen.insert(check(&entry)?).then_some(entry).ok_or("it repeats an earlier entry".into())
            });
            if let Err(cause) = read.map(|entry| valid.push(entry)) {
                let name = json.fields().get("id").map_or(format!("number {place}"), Json::to_string);
                self.report(path, format!("entry {name} is left out: {cause}"), false);
            }
        }
        valid
    }

    pub fn pins(&mut self, upstreams: &[UpstreamEntry]) -> HashMap<String, Result<Arc<Pins>, ConfigError>> {
        // One stamp for the folder replaces one for each file that is not there.
        self.sources.note(&self.home.path(Pins::FOLDER));
        let mut pins = HashMap::new();
        for id in upstreams.iter().map(|entry| &entry.id) {
            let path = self.home.path(Pins::file(id));
            if path.symlink_metadata().is_err_and(|error| is_absent(&error))
                && !self.memory.required.has(&path)
            {
                continue;
            }
            let read = match self.parse::<Pins>(&path) {
                Ok(Some(read)) if !read.unpinned => FormatVersion::try_from(read.version).map(|_| read),
                Ok(_) => continue,
                Err(cause) => Err(cause),
            };
            pins.insert(id.clone(), read.inspect_err(|cause| self.report(&path, cause, false)));
        }
        pins
    }
}
