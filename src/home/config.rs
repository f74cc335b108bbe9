//! One consistent reading of a home.

mod loader;
mod mcp_files;
mod own_files;

use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use self::loader::{Loader, Memory};
pub use self::mcp_files::Trusted;
use super::auth::AuthConfig;
use super::expose::{Endpoint, Expose, Launch, Promotion, Selection, Upstream, UpstreamEntry};
use super::given::Given;
use super::manifest::{Entry, Manifest};
use super::offer::LocalOffer;
use super::register::{LocalTool, Register};
use super::requests::UpstreamRequests;
use super::settings::Settings;
use super::stamp::Sources;
use super::state::{HookState, LogConfig, Pins, ToolState};
use super::{ConfigError, Home, expand, file, seed};
use crate::wire::Json;

/// What the command line, or a program that embeds the gateway, adds to the files.
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// The one server to gate, in place of the home's upstreams. With [`Selection::One`], only its command is used.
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
    /// A broken policy file stops every call until it is fixed.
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
    pub pins: HashMap<String, Result<Arc<Pins>, ConfigError>>,
    /// The id of the upstream that is served in place of the whole gateway.
    pub wrapped: Option<String>,
    pub problems: Vec<Problem>,
    /// Changes with the files that say which tools there are.
    pub toolbox_digest: u64,
    /// The files in the format of `.mcp.json` that were read, and the HTTP host's token file.
    other_files: Vec<PathBuf>,
    memory: Memory,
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
        self.manifest.hooks_dir(&self.home)
    }

    pub fn hook_state_file(&self) -> PathBuf {
        self.manifest.state_file(&self.home)
    }

    pub fn is_on(&self, entry: &Entry) -> bool {
        self.hook_state.0.get(&entry.id).copied().unwrap_or(entry.enabled)
    }

    pub(super) fn load(home: &Home, overrides: &Overrides, last: Option<&Config>) -> (Config, Sources) {
        let mut loader = Loader::new(home, last.map(|last| &last.memory));
        let settings: Arc<Settings> = loader.policy(file::SETTINGS);
        let tool_state: Arc<ToolState> = loader.policy(file::TOOL_STATE);
        let register: Arc<Register> =
            loader.last_good(file::REGISTER).unwrap_or_else(|| seed::register(home));
        let expose: Arc<Expose> = loader.last_good(file::EXPOSE).unwrap_or_default();
        let entries = overrides.upstreams(&expose, &mut loader);
        let toolbox_digest = loader.sources.digest();
        let manifest: Arc<Manifest> = loader.policy(file::MANIFEST);

        let mut tools = loader.entries(file::REGISTER, &register.tools, |tool: &Arc<LocalTool>| {
            tool.check().map(|()| tool.id.clone())
        });
        tools.retain(|tool| !LocalTool::is_management(&tool.id));
        let offers = [&register.resources, &register.prompts].map(|written| {
            loader.entries(file::REGISTER, written, |offer: &Arc<LocalOffer>| Ok(offer.key.clone()))
        });
        let mut config = Config {
            home: home.clone(),
            hook_state: loader.policy(manifest.state_file(home)),
            auth: loader.policy(file::AUTH),
            log: loader.policy(file::LOG),
            tools,
            offers: offers.concat(),
            has_meta_tools: true,
            promotions: loader.entries(file::EXPOSE, &expose.expose, |entry: &Promotion| {
                Ok(Json::of(&[&entry.upstream, &entry.tool]).to_string())
            }),
            refreshes: loader.state(UpstreamRequests::REFRESH),
            restarts: loader.state(UpstreamRequests::RESTART),
            pins: loader.pins(&entries),
            upstreams: entries.into_iter().map(|entry| overrides.prepare(entry, &settings, home)).collect(),
            wrapped: overrides.wrapped_id(&tool_state),
            other_files: loader.mcp_files.into_iter().chain(overrides.token_file.clone()).collect(),
            origins: loader.origins,
            problems: loader.problems,
            memory: loader.memory,
            settings,
            tool_state,
            manifest,
            toolbox_digest,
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

impl Overrides {
    /// The upstreams that this gateway has.
    fn upstreams(&self, expose: &Expose, loader: &mut Loader<'_>) -> Vec<UpstreamEntry> {
        let mut written = || {
            let checked_id = |entry: &UpstreamEntry| entry.check().map(|()| entry.id.clone());
            loader.entries(file::EXPOSE, &expose.upstreams, checked_id)
        };
        let mut entries = match (&self.selection, &self.wrapped, &self.given) {
            (Selection::One(_), launch, _) => {
                written().into_iter().map(|entry| entry.in_clients_place(launch.as_ref())).collect()
            }
            (_, Some(wrapped), _) => vec![wrapped.clone()],
            (_, _, Some(given)) => given.upstreams.clone(),
            _ => {
                let mut entries = written();
                loader.add_mcp_files(&mut entries, &self.mcp_configs);
                entries
            }
        };
        entries.retain(|entry| self.selection.takes(entry, loader.home));
        entries
    }

    fn prepare(&self, mut entry: UpstreamEntry, settings: &Settings, home: &Home) -> Arc<Upstream> {
        if settings.sandbox && entry.url.is_empty() {
            entry.sandbox.get_or_insert_default();
        }
        let mut launch = entry.launch(home, &settings.secrets);
        // A gateway around one command reads no upstreams from its home, so it cannot start itself.
        if let Ok(Launch { endpoint: Endpoint::Process(process), .. }) = &mut launch
            && self.wrapped.is_none()
        {
            expand::mark_ancestor(&mut process.env, home);
        }
        Arc::new(Upstream { entry, launch })
    }

    fn wrapped_id(&self, tool_state: &ToolState) -> Option<String> {
        match (&self.selection, &self.wrapped) {
            (Selection::One(id), _) | (_, Some(UpstreamEntry { id, .. })) => Some(id.clone()),
            _ => tool_state.passthrough.clone().filter(|_| self.given.is_none()),
        }
    }
}
