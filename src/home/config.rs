//! One consistent reading of a home.

mod in_place;
mod own_files;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;

use self::in_place::McpFiles;
pub use self::in_place::Trusted;
use super::auth::AuthConfig;
use super::expose::{Endpoint, Expose, Launch, Promotion, Selection, Upstream, UpstreamEntry};
use super::given::Given;
use super::manifest::{Entry, Manifest};
use super::offer::LocalOffer;
use super::register::{LocalTool, Register};
use super::requests::UpstreamRequests;
use super::required::{ConfigFile, RequiredFiles};
use super::settings::Settings;
use super::stamp::{Sources, is_absent};
use super::state::{HookState, LogConfig, Pins, ToolState};
use super::{ConfigError, Home, expand, file, jsonc, seed};
use crate::wire::Json;

/// What the command line, or a program that embeds the gateway, adds to the files.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// The one server to gate, in place of the home's upstreams. With [`Selection::One`], how to launch that one.
    pub wrapped: Option<UpstreamEntry>,
    pub selection: Selection,
    pub given: Option<Given>,
    /// Files in the format of `.mcp.json`, by absolute path. A later one wins.
    pub mcp_configs: Vec<PathBuf>,
    /// The HTTP host's, by absolute path.
    pub token_file: Option<PathBuf>,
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

/// A broken or lost file is listed in `problems`, and keeps the contents that it last had.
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
    pub offers: Vec<Arc<LocalOffer>>,
    pub has_meta_tools: bool,
    /// Disabled ones too.
    pub upstreams: Vec<Arc<Upstream>>,
    /// For each upstream that is not from `expose.json`, the file that has it.
    pub origins: HashMap<String, PathBuf>,
    pub refreshes: Arc<UpstreamRequests>,
    pub restarts: Arc<UpstreamRequests>,
    pub promotions: Vec<Promotion>,
    /// By upstream, for those that are pinned.
    pub pins: HashMap<String, Result<Arc<Pins>, String>>,
    /// The id of the upstream that stands in for the whole gateway.
    pub wrapped: Option<String>,
    pub problems: Vec<Problem>,
    /// Changes with the files that say which tools there are.
    pub toolbox_digest: u64,
    register: Arc<Register>,
    registered: Arc<Registered>,
    expose: Arc<Expose>,
    mcp_files: McpFiles,
    token_file: Option<PathBuf>,
    required: RequiredFiles,
}

/// The register's entries, which are read again only when it changes.
#[derive(Debug)]
struct Registered {
    tools: Vec<Arc<LocalTool>>,
    offers: Vec<Arc<LocalOffer>>,
    problems: Vec<Problem>,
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

    pub(super) fn load(
        home: &Home,
        overrides: &Overrides,
        last: Option<&Config>,
        earlier: &Sources,
    ) -> (Config, Sources) {
        let mut loader = Loader::new(home, last, earlier);
        let settings = loader.policy(file::SETTINGS, last.map(|last| &last.settings));
        let tool_state: Arc<ToolState> = loader.policy(file::TOOL_STATE, last.map(|last| &last.tool_state));
        let register: Arc<Register> = loader
            .other(file::REGISTER, last.map(|last| &last.register))
            .unwrap_or_else(|| seed::register(home));
        let expose: Arc<Expose> =
            loader.other(file::EXPOSE, last.map(|last| &last.expose)).unwrap_or_default();
        let only = if let Selection::One(id) = &overrides.selection { Some(id) } else { None };
        let fixed = overrides
            .wrapped
            .clone()
            .filter(|_| only.is_none())
            .map(|entry| vec![entry])
            .or_else(|| Some(overrides.given.as_ref()?.upstreams.clone()));
        let mcp_files = match fixed.is_some() || only.is_some() {
            true => Vec::new(),
            false => loader.mcp_files(&overrides.mcp_configs, last.map_or(&[], |last| &last.mcp_files)),
        };
        let toolbox_digest = loader.sources.digest();

        let manifest: Arc<Manifest> = loader.policy(file::MANIFEST, last.map(|last| &last.manifest));
        let switches = hooks_dir(home, &manifest).join("hooks.state.json");

        let mut upstreams: Vec<UpstreamEntry> = match fixed {
            Some(entries) => entries,
            None => loader.entries(file::EXPOSE, &expose.upstreams, |entry: &UpstreamEntry| {
                entry.check().map(|()| entry.id.clone())
            }),
        };
        let origins = loader.merge(&mut upstreams, &mcp_files);
        upstreams.retain(|entry| overrides.selection.takes(entry, home));
        if only.is_some() {
            upstreams = Vec::from_iter(
                upstreams.pop().map(|entry| entry.in_clients_place(overrides.wrapped.as_ref())),
            );
        }
        for entry in upstreams.iter_mut().filter(|entry| settings.sandbox && entry.url.is_empty()) {
            entry.sandbox.get_or_insert_default();
        }
        let launch = |entry: &UpstreamEntry| {
            let mut launch = entry.launch(home, &settings.secrets);
            // A gateway around one command reads no upstreams from its home, so it can close no loop.
            if let (Ok(Launch { endpoint: Endpoint::Process(process), .. }), None) =
                (&mut launch, &overrides.wrapped)
            {
                expand::mark_ancestor(&mut process.env, home);
            }
            launch
        };
        let registered = match last.filter(|last| Arc::ptr_eq(&last.register, &register)) {
            Some(last) => Arc::clone(&last.registered),
            None => Arc::new(loader.registered(&register)),
        };
        loader.problems.extend(registered.problems.iter().cloned());
        let mut config = Config {
            offers: registered.offers.clone(),
            has_meta_tools: true,
            home: home.clone(),
            hook_state: loader.policy(switches, last.map(|last| &last.hook_state)),
            auth: loader.policy(file::AUTH, last.map(|last| &last.auth)),
            log: loader.policy(file::LOG, last.map(|last| &last.log)),
            tools: registered.tools.clone(),
            promotions: loader.entries(file::EXPOSE, &expose.expose, |entry: &Promotion| {
                Ok(Json::of(&[&entry.upstream, &entry.tool]).to_string())
            }),
            refreshes: loader.other(UpstreamRequests::REFRESH, None).unwrap_or_default(),
            restarts: loader.other(UpstreamRequests::RESTART, None).unwrap_or_default(),
            pins: loader.pins(&upstreams),
            upstreams: upstreams
                .into_iter()
                .map(|entry| Arc::new(Upstream { launch: launch(&entry), entry }))
                .collect(),
            wrapped: only
                .or(overrides.wrapped.as_ref().map(|entry| &entry.id))
                .cloned()
                .or_else(|| tool_state.passthrough.clone().filter(|_| overrides.given.is_none())),
            problems: loader.problems,
            settings,
            tool_state,
            manifest,
            toolbox_digest,
            register,
            registered,
            expose,
            origins,
            mcp_files,
            token_file: overrides.token_file.clone(),
            required: loader.required,
        };
        overrides.given.iter().for_each(|given| given.apply_to(&mut config));
        config.hide_own_files();
        #[cfg(not(feature = "http"))]
        config.problems.extend(config.http_hook_problem());
        (config, loader.sources)
    }

    /// Without this, a hook that runs after a call, or may fail, would let calls run unseen.
    #[cfg(not(feature = "http"))]
    fn http_hook_problem(&self) -> Option<Problem> {
        use super::manifest::{Handler, Hook, Kind};
        let is_http =
            |entry: &Entry| matches!(entry.kind, Kind::Hook(Hook { handler: Handler::Http { .. }, .. }));
        let entry = self.manifest.entries.iter().find(|entry| is_http(entry) && self.is_on(entry))?;
        let cause = format!("entry {:?}: {}", entry.id, crate::common::NeedsHttp("an HTTP hook"));
        Some(Problem { path: self.home.path(file::MANIFEST), cause, stops_calls: true })
    }
}

fn hooks_dir(home: &Home, manifest: &Manifest) -> PathBuf {
    manifest.hooks_dir.clone().filter(|dir| dir.is_absolute()).unwrap_or_else(|| home.path("hooks"))
}

struct Loader<'a> {
    home: &'a Home,
    earlier: &'a Sources,
    sources: Sources,
    required: RequiredFiles,
    problems: Vec<Problem>,
}

impl<'a> Loader<'a> {
    fn new(home: &'a Home, last: Option<&'a Config>, earlier: &'a Sources) -> Loader<'a> {
        let mut sources = Sources::default();
        // A file may come and go between two calls, and leave only its marker.
        sources.note(&RequiredFiles::folders(home)[0]);
        let mut required = RequiredFiles::read(home, last.map(|last| &last.required));
        if !required.has(file::MANIFEST.as_ref()) && seed::is_seeded(home) {
            required.set(file::MANIFEST.as_ref(), true);
        }
        Loader { home, earlier, sources, required, problems: Vec::new() }
    }

    fn report(&mut self, path: impl AsRef<Path>, cause: String, stops_calls: bool) {
        self.problems.push(Problem { path: self.home.path(path), cause, stops_calls });
    }

    /// `None` if the file is absent, and may be.
    fn parse<T: ConfigFile>(&mut self, path: &Path) -> Result<Option<Arc<T>>, String> {
        let parsed =
            self.sources.parse::<T>(&self.home.path(path), self.earlier, |text| Ok(T::parse(text)?))?;
        match &parsed {
            Some(contents) => self.required.set(path, contents.restricts()),
            None if self.required.has(path) => {
                return Err(ConfigError::Lost { fresh_start: T::FRESH_START }.to_string());
            }
            None => {}
        }
        Ok(parsed)
    }

    /// A file that stops every call while it is broken or lost.
    fn policy<T: ConfigFile + Default>(&mut self, path: impl AsRef<Path>, last: Option<&Arc<T>>) -> Arc<T> {
        self.parse(path.as_ref()).map(Option::unwrap_or_default).unwrap_or_else(|cause| {
            // There is no telling what a broken file was meant to restrict.
            if self.home.path(&path).exists() {
                self.required.set(path.as_ref(), true);
            }
            self.report(path, cause, true);
            last.cloned().unwrap_or_default()
        })
    }

    /// A file whose last good version holds while it is broken. One that restricts stops every call if it is lost,
    /// or if this gateway has had no good version. `None` if it is absent.
    fn other<T: ConfigFile + Default>(
        &mut self,
        path: impl AsRef<Path>,
        last: Option<&Arc<T>>,
    ) -> Option<Arc<T>> {
        let path = self.home.path(path);
        self.parse(&path).unwrap_or_else(|cause| {
            let has_restrictions = last.is_some_and(|last| last.restricts()) && path.exists();
            self.report(&path, cause, self.required.has(&path) && !has_restrictions);
            Some(last.cloned().unwrap_or_default())
        })
    }

    /// The sound entries of a list. `check` returns what must be unique about each.
    fn entries<T: DeserializeOwned>(
        &mut self,
        path: &str,
        written: &[Json],
        check: impl Fn(&T) -> Result<String, ConfigError>,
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

    fn registered(&mut self, register: &Register) -> Registered {
        let known = self.problems.len();
        let mut tools = self.entries(file::REGISTER, &register.tools, |tool: &Arc<LocalTool>| {
            tool.check().map(|()| tool.id.clone())
        });
        tools.retain(|tool| !LocalTool::is_management(&tool.id));
        let offers = [&register.resources, &register.prompts].map(|written| {
            self.entries(file::REGISTER, written, |offer: &Arc<LocalOffer>| Ok(offer.key.clone()))
        });
        Registered { tools, offers: offers.concat(), problems: self.problems.split_off(known) }
    }

    fn pins(&mut self, upstreams: &[UpstreamEntry]) -> HashMap<String, Result<Arc<Pins>, String>> {
        // One stamp for the folder stands in for those of all the files that are not there.
        let folder = self.home.path(Pins::FOLDER);
        self.sources.note(&folder);
        let mut pins = HashMap::new();
        for id in upstreams.iter().map(|entry| &entry.id) {
            let path = Pins::file(id);
            let is_there = !self.home.path(&path).symlink_metadata().is_err_and(|error| is_absent(&error));
            if !is_there && !self.required.has(path.as_ref()) {
                continue;
            }
            let read = match self.parse::<Pins>(Path::new(&path)) {
                Ok(None) => continue,
                Ok(Some(read)) if read.unpinned => continue,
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
