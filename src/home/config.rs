//! One consistent reading of a home.

mod in_place;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;

use self::in_place::McpFiles;
use super::auth::AuthConfig;
use super::expose::{Endpoint, Expose, Launch, Promotion, Upstream, UpstreamEntry};
use super::manifest::{Entry, Manifest};
use super::register::{LocalTool, Register};
use super::settings::Settings;
use super::stamp::Sources;
use super::state::{HookState, LogConfig, Pins, ToolState};
use super::{Home, expand, file, jsonc, seed};
use crate::wire::Json;

/// What the command line adds to the files.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// The one server to gate, in place of the home's upstreams.
    pub wrapped: Option<UpstreamEntry>,
    /// Files in the format of `.mcp.json`, by absolute path. A later one wins.
    pub mcp_configs: Vec<PathBuf>,
}

/// `state/refresh.json`: a new value asks every running gateway to list that upstream again.
#[derive(Debug, Default, serde::Deserialize)]
pub struct Refreshes(HashMap<String, String>);

impl Refreshes {
    pub const FILE: &str = "state/refresh.json";

    /// The upstreams that were asked for after `earlier`.
    pub fn since<'a>(&'a self, earlier: &'a Refreshes) -> impl Iterator<Item = &'a String> {
        self.0.keys().filter(|id| self.0.get(*id) != earlier.0.get(*id))
    }
}

/// Something wrong in a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub path: PathBuf,
    pub cause: String,
    /// A broken policy file stops every call until it is mended.
    pub stops_calls: bool,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.path.display(), self.cause)
    }
}

/// A broken file is listed in `problems`, and keeps the contents that it last had.
#[derive(Clone, Debug)]
pub struct Config {
    pub home: Home,
    pub settings: Arc<Settings>,
    pub tool_state: Arc<ToolState>,
    pub manifest: Arc<Manifest>,
    pub hook_state: Arc<HookState>,
    pub auth: Arc<AuthConfig>,
    pub log: Arc<LogConfig>,
    pub tools: Vec<Arc<LocalTool>>,
    /// Disabled ones too.
    pub upstreams: Vec<Arc<Upstream>>,
    /// For each upstream that is not from `expose.json`, the file that has it.
    pub origins: HashMap<String, PathBuf>,
    pub refreshes: Arc<Refreshes>,
    pub promotions: Vec<Promotion>,
    /// By upstream, for those that are pinned.
    pub pins: HashMap<String, Result<Arc<Pins>, String>>,
    /// The id of the upstream that stands in for the whole gateway.
    pub wrapped: Option<String>,
    pub problems: Vec<Problem>,
    /// Changes with the files that say which tools there are.
    pub toolbox_digest: u64,
    register: Arc<Register>,
    expose: Arc<Expose>,
    mcp_files: McpFiles,
    had_manifest: bool,
}

impl Config {
    /// The first reason why no call may run.
    pub fn policy_fault(&self) -> Option<&Problem> {
        self.problems.iter().find(|problem| problem.stops_calls)
    }

    pub fn upstream(&self, id: &str) -> Option<&Arc<Upstream>> {
        self.upstreams.iter().find(|upstream| upstream.entry.id == id)
    }

    /// `text` without the secrets of any upstream.
    pub fn mask(&self, text: &str) -> String {
        let launches = self.upstreams.iter().flat_map(|upstream| &upstream.launch);
        launches.fold(text.to_owned(), |text, launch| launch.secrets.mask(&text))
    }

    pub fn wraps(&self, upstream: &str) -> bool {
        self.wrapped.as_deref() == Some(upstream)
    }

    pub fn hooks_dir(&self) -> PathBuf {
        hooks_dir(&self.home, &self.manifest)
    }

    pub fn is_on(&self, entry: &Entry) -> bool {
        self.hook_state.0.get(&entry.id).copied().unwrap_or(entry.enabled)
    }

    pub(super) fn load(home: &Home, overrides: &Overrides, last: Option<&Config>) -> (Config, Sources) {
        let mut loader = Loader { home, sources: Sources::default(), problems: Vec::new() };
        let settings = loader.policy(file::SETTINGS, last.map(|last| &last.settings));
        let tool_state: Arc<ToolState> = loader.policy(file::TOOL_STATE, last.map(|last| &last.tool_state));
        let register: Arc<Register> = loader
            .other(file::REGISTER, last.map(|last| &last.register))
            .unwrap_or_else(|| seed::register(home));
        let expose: Arc<Expose> =
            loader.other(file::EXPOSE, last.map(|last| &last.expose)).unwrap_or_default();
        let mcp_files = match overrides.wrapped {
            Some(_) => Vec::new(),
            None => loader.mcp_files(&overrides.mcp_configs, last.map_or(&[], |last| &last.mcp_files)),
        };
        let toolbox_digest = loader.sources.digest();

        let manifest = loader.file(Path::new(file::MANIFEST), true, last.map(|last| &last.manifest));
        let had_manifest =
            manifest.is_some() || last.is_some_and(|last| last.had_manifest) || seed::is_seeded(home);
        if had_manifest && manifest.is_none() {
            let cause =
                r#"it is missing; restore it, or write {"version": 1, "hooks": []} to have no policy"#;
            loader.report(file::MANIFEST, cause.to_owned(), true);
        }
        let manifest: Arc<Manifest> = manifest.unwrap_or_default();
        let switches = hooks_dir(home, &manifest).join("hooks.state.json");

        let mut upstreams: Vec<UpstreamEntry> = match &overrides.wrapped {
            Some(entry) => vec![entry.clone()],
            None => loader.entries(file::EXPOSE, &expose.upstreams, |entry: &UpstreamEntry| {
                entry.check().map(|()| entry.id.clone())
            }),
        };
        let origins = loader.merge(&mut upstreams, &mcp_files);
        let launch = |entry: &UpstreamEntry| {
            let mut launch = entry.launch(home);
            // A gateway around one command reads no upstreams from its home, so it can close no loop.
            if let (Ok(Launch { endpoint: Endpoint::Process(process), .. }), None) =
                (&mut launch, &overrides.wrapped)
            {
                expand::mark_ancestor(&mut process.env, home);
            }
            launch
        };
        let mut tools = loader.entries(file::REGISTER, &register.tools, |tool: &LocalTool| {
            tool.check().map(|()| tool.id.clone())
        });
        tools.retain(|tool| !LocalTool::is_management(&tool.id));
        let config = Config {
            home: home.clone(),
            hook_state: loader.policy(switches, last.map(|last| &last.hook_state)),
            auth: loader.policy(file::AUTH, last.map(|last| &last.auth)),
            log: loader.other(file::LOG, last.map(|last| &last.log)).unwrap_or_default(),
            tools: tools.into_iter().map(Arc::new).collect(),
            promotions: loader.entries(file::EXPOSE, &expose.expose, |entry: &Promotion| {
                Ok(Json::of(&[&entry.upstream, &entry.tool]).to_string())
            }),
            refreshes: loader.state(Refreshes::FILE),
            pins: loader.pins(&upstreams),
            upstreams: upstreams
                .into_iter()
                .map(|entry| Arc::new(Upstream { launch: launch(&entry), entry }))
                .collect(),
            wrapped: overrides
                .wrapped
                .as_ref()
                .map(|entry| entry.id.clone())
                .or_else(|| tool_state.passthrough.clone()),
            problems: loader.problems,
            settings,
            tool_state,
            manifest,
            toolbox_digest,
            register,
            expose,
            origins,
            mcp_files,
            had_manifest,
        };
        (config, loader.sources)
    }
}

fn hooks_dir(home: &Home, manifest: &Manifest) -> PathBuf {
    manifest.hooks_dir.clone().filter(|dir| dir.is_absolute()).unwrap_or_else(|| home.path("hooks"))
}

struct Loader<'a> {
    home: &'a Home,
    sources: Sources,
    problems: Vec<Problem>,
}

impl Loader<'_> {
    fn report(&mut self, path: impl AsRef<Path>, cause: String, stops_calls: bool) {
        self.problems.push(Problem { path: self.home.path(path), cause, stops_calls });
    }

    fn parse<T: DeserializeOwned>(&mut self, path: &Path) -> Result<Option<Arc<T>>, String> {
        self.sources.read(&self.home.path(path))?.map(|text| jsonc::parse(&text).map(Arc::new)).transpose()
    }

    /// `None` if the file is absent.
    fn file<T: DeserializeOwned + Default>(
        &mut self,
        path: &Path,
        is_policy: bool,
        last: Option<&Arc<T>>,
    ) -> Option<Arc<T>> {
        self.parse(path).unwrap_or_else(|cause| {
            self.report(path, cause, is_policy);
            Some(last.cloned().unwrap_or_default())
        })
    }

    fn policy<T: DeserializeOwned + Default>(
        &mut self,
        path: impl AsRef<Path>,
        last: Option<&Arc<T>>,
    ) -> Arc<T> {
        self.file(path.as_ref(), true, last).unwrap_or_default()
    }

    fn other<T: DeserializeOwned + Default>(&mut self, path: &str, last: Option<&Arc<T>>) -> Option<Arc<T>> {
        self.file(Path::new(path), false, last)
    }

    /// In a home that cannot be written to, `state` may not even be a folder.
    fn lacks(&self, path: &str) -> bool {
        let found = self.home.path(path).symlink_metadata();
        found.is_err_and(|error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory))
    }

    /// A file that the gateway's own commands write.
    fn state<T: DeserializeOwned + Default>(&mut self, path: &str) -> Arc<T> {
        if self.lacks(path) {
            self.sources.note(&self.home.path(path));
            // It may have come between the look and the note.
            if self.lacks(path) {
                return Arc::default();
            }
        }
        self.other(path, None).unwrap_or_default()
    }

    /// The sound entries of a list. `check` returns what must be unique about each.
    fn entries<T: DeserializeOwned>(
        &mut self,
        path: &str,
        written: &[Json],
        check: impl Fn(&T) -> Result<String, String>,
    ) -> Vec<T> {
        let mut seen = HashSet::new();
        let mut read = |json: &Json| {
            let entry = jsonc::parse_entry(json)?;
            if seen.insert(check(&entry)?) {
                Ok(entry)
            } else {
                Err("it repeats an earlier entry".to_owned())
            }
        };
        let sound = written.iter().zip(1..).filter_map(|(json, place)| {
            let skipped = |cause: String| {
                let id = json.to_object().and_then(|entry| entry.get("id").cloned());
                let name = id.map_or_else(|| format!("number {place}"), |id| id.to_string());
                self.report(path, format!("entry {name} is left out: {cause}"), false);
            };
            read(json).map_err(skipped).ok()
        });
        sound.collect()
    }

    fn pins(&mut self, upstreams: &[UpstreamEntry]) -> HashMap<String, Result<Arc<Pins>, String>> {
        // One stamp for the folder stands in for those of all the files that are not there.
        let folder = self.home.path(Pins::FOLDER);
        self.sources.note(&folder);
        let mut pins = HashMap::new();
        for id in upstreams.iter().map(|entry| &entry.id) {
            let path = Pins::file(id);
            if self.lacks(&path) {
                continue;
            }
            let read = match self.parse::<Pins>(Path::new(&path)) {
                Ok(None) => continue,
                Ok(Some(read)) if read.version == Pins::VERSION => Ok(read),
                Ok(Some(read)) => {
                    Err(format!("this release reads version {}, not {}", Pins::VERSION, read.version))
                }
                Err(cause) => Err(cause),
            };
            pins.insert(id.clone(), read.inspect_err(|cause| self.report(&path, cause.clone(), false)));
        }
        pins
    }
}
