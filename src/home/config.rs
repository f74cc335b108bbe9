//! One consistent reading of a home.

mod in_place;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::de::DeserializeOwned;

use self::in_place::McpFiles;
pub use self::in_place::Trusted;
use super::auth::AuthConfig;
use super::expose::{Endpoint, Expose, Launch, Promotion, Upstream, UpstreamEntry};
use super::given::Given;
use super::manifest::{Entry, Manifest};
use super::offer::LocalOffer;
use super::register::{LocalTool, Register};
use super::settings::Settings;
use super::stamp::{Sources, is_absent};
use super::state::{HookState, LogConfig, Pins, ToolState};
use super::{Home, expand, file, jsonc, seed};
use crate::wire::Json;

/// What the command line, or a program that embeds the gateway, adds to the files.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// The one server to gate, in place of the home's upstreams.
    pub wrapped: Option<UpstreamEntry>,
    pub given: Option<Given>,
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
    pub offers: Vec<Arc<LocalOffer>>,
    pub has_meta_tools: bool,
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
    registered: Arc<Registered>,
    expose: Arc<Expose>,
    mcp_files: McpFiles,
    had_manifest: bool,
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
        let mut loader = Loader { home, earlier, sources: Sources::default(), problems: Vec::new() };
        let settings = loader.policy(file::SETTINGS, last.map(|last| &last.settings));
        let tool_state: Arc<ToolState> = loader.policy(file::TOOL_STATE, last.map(|last| &last.tool_state));
        let register: Arc<Register> = loader
            .other(file::REGISTER, last.map(|last| &last.register))
            .unwrap_or_else(|| seed::register(home));
        let expose: Arc<Expose> =
            loader.other(file::EXPOSE, last.map(|last| &last.expose)).unwrap_or_default();
        let fixed = overrides
            .wrapped
            .clone()
            .map(|entry| vec![entry])
            .or_else(|| Some(overrides.given.as_ref()?.upstreams.clone()));
        let mcp_files = match fixed {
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

        let mut upstreams: Vec<UpstreamEntry> = match fixed {
            Some(entries) => entries,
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
            log: loader.other(file::LOG, last.map(|last| &last.log)).unwrap_or_default(),
            tools: registered.tools.clone(),
            promotions: loader.entries(file::EXPOSE, &expose.expose, |entry: &Promotion| {
                Ok(Json::of(&[&entry.upstream, &entry.tool]).to_string())
            }),
            refreshes: loader.other(Refreshes::FILE, None).unwrap_or_default(),
            pins: loader.pins(&upstreams),
            upstreams: upstreams
                .into_iter()
                .map(|entry| Arc::new(Upstream { launch: launch(&entry), entry }))
                .collect(),
            wrapped: overrides
                .wrapped
                .as_ref()
                .map(|entry| entry.id.clone())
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
            had_manifest,
        };
        overrides.given.iter().for_each(|given| given.apply_to(&mut config));
        (config, loader.sources)
    }
}

fn hooks_dir(home: &Home, manifest: &Manifest) -> PathBuf {
    manifest.hooks_dir.clone().filter(|dir| dir.is_absolute()).unwrap_or_else(|| home.path("hooks"))
}

/// What a file can be read as.
trait Shape: DeserializeOwned + Send + Sync + 'static {}

impl<T: DeserializeOwned + Send + Sync + 'static> Shape for T {}

struct Loader<'a> {
    home: &'a Home,
    earlier: &'a Sources,
    sources: Sources,
    problems: Vec<Problem>,
}

impl Loader<'_> {
    fn report(&mut self, path: impl AsRef<Path>, cause: String, stops_calls: bool) {
        self.problems.push(Problem { path: self.home.path(path), cause, stops_calls });
    }

    fn parse<T: Shape>(&mut self, path: &Path) -> Result<Option<Arc<T>>, String> {
        self.sources.parse(&self.home.path(path), self.earlier, jsonc::parse)
    }

    /// `None` if the file is absent.
    fn file<T: Shape + Default>(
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

    fn policy<T: Shape + Default>(&mut self, path: impl AsRef<Path>, last: Option<&Arc<T>>) -> Arc<T> {
        self.file(path.as_ref(), true, last).unwrap_or_default()
    }

    fn other<T: Shape + Default>(&mut self, path: &str, last: Option<&Arc<T>>) -> Option<Arc<T>> {
        self.file(Path::new(path), false, last)
    }

    /// The sound entries of a list. `check` returns what must be unique about each.
    fn entries<T: Shape>(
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
            if self.home.path(&path).symlink_metadata().is_err_and(|error| is_absent(&error)) {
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
