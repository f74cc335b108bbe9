//! The configured upstreams: their life cycle, their links and what they list.

mod expiring;
mod hello;
mod inspection;
mod life_cycle;
mod link;
mod links;
mod listing;
mod readiness;
mod roots;
mod sending;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use hello::without_tasks;
pub use inspection::Inspection;
pub use life_cycle::Demand;
pub use link::{Link, LinkId, Owner};
pub use listing::{CachedListing, mirrors_arguments};
pub use readiness::Readiness;
pub use sending::Flight;

use self::listing::Relisting;
use super::context::Context;
use crate::catalog::{Listings, State, UpstreamStatus};
use crate::home::expose::Upstream;
use crate::home::settings::Millis;
use crate::upstream::Server;
use crate::wire::{Json, Peer};

/// `npx` may be downloading it.
const START_TIMEOUT: Millis = Millis::new(120_000);
const REQUEST_TIMEOUT: Millis = Millis::new(10_000);

pub struct Upstreams {
    /// The enabled ones, in the order of the configuration.
    states: Vec<UpstreamState>,
    links: BTreeMap<LinkId, Link>,
    last_link: u64,
    /// When the gateway started.
    launched: Instant,
    first_client: Option<Arc<Peer>>,
    /// Each with the time at which it is answered, however things stand.
    inspections: Vec<(Inspection, Instant)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    ReadingCache,
    /// Until something needs it.
    Asleep,
    /// To be started at this time: after a failure, or when fewer others are starting.
    Due(Instant),
    /// Since this time, and until its tools are listed.
    Starting(Instant),
    Up(Instant),
    /// Until its entry changes, or someone asks for a refresh.
    Off,
}

struct UpstreamState {
    upstream: Arc<Upstream>,
    /// The link that all sessions share.
    link: Option<LinkId>,
    phase: Phase,
    listing: Option<CachedListing>,
    relisting: Relisting,
    /// In a row.
    failures: u32,
    last_error: Option<String>,
    /// It was up before its last failure, so its first restart is worth waiting for.
    has_just_died: bool,
    /// When it last failed, if it is remote and failed quickly, so that another attempt costs little.
    quick_failure: Option<Instant>,
    /// It takes no new calls, and is stopped once it has answered those that it has.
    is_restarting: bool,
    /// The link that last asked for roots, and until when its tool calls wait for them.
    first_roots: Option<(LinkId, Instant)>,
    last_used: Instant,
    /// When a timer will look whether it has become idle.
    idle_check: Option<Instant>,
}

impl UpstreamState {
    fn id(&self) -> &str {
        &self.upstream.entry.id
    }

    fn is_up(&self) -> bool {
        matches!(self.phase, Phase::Up(_))
    }

    fn server(&self) -> Option<&Server> {
        Some(&self.listing.as_ref()?.raw.server)
    }

    fn start_timeout(&self) -> Duration {
        self.upstream.entry.start_timeout_ms.unwrap_or(START_TIMEOUT).get()
    }

    fn request_timeout(&self) -> Duration {
        self.upstream.entry.request_timeout_ms.unwrap_or(REQUEST_TIMEOUT).get()
    }

    fn status(&self) -> UpstreamStatus {
        let state = match self.phase {
            Phase::Up(_) => State::Connected,
            Phase::Starting(_) => State::Starting,
            Phase::Asleep if self.failures == 0 => State::Idle,
            Phase::ReadingCache | Phase::Due(_) if self.failures == 0 => State::Starting,
            _ => State::Down,
        };
        UpstreamStatus {
            id: self.id().to_owned(),
            state,
            revision: self.server().map(|server| server.revision),
            version: self.server().and_then(|server| server.info.to_object()?.read("version")),
            tools: self.listing.as_ref().map_or(0, |listing| listing.parsed.tools.len()),
            last_error: self.last_error.clone(),
        }
    }
}

impl Upstreams {
    pub fn new(now: Instant) -> Upstreams {
        Upstreams {
            states: Vec::new(),
            links: BTreeMap::new(),
            last_link: 0,
            launched: now,
            first_client: None,
            inspections: Vec::new(),
        }
    }

    fn state(&self, id: &str) -> Option<&UpstreamState> {
        self.states.iter().find(|state| state.id() == id)
    }

    fn state_mut(&mut self, id: &str) -> Option<&mut UpstreamState> {
        self.states.iter_mut().find(|state| state.id() == id)
    }

    fn ids_where(&self, is_wanted: impl Fn(&UpstreamState) -> bool) -> Vec<String> {
        self.states.iter().filter(|state| is_wanted(state)).map(|state| state.id().to_owned()).collect()
    }

    /// What the upstream said of itself when it was last listed.
    pub fn server(&self, id: &str) -> Option<&Server> {
        self.state(id)?.server()
    }

    /// Who we say that we are: under a wrap, the wrapped server.
    pub fn identity<'a>(&'a self, cx: &'a Context) -> &'a Json {
        let wrapped = cx.config.wrapped.as_ref().filter(|_| cx.config.settings.server_name.is_none());
        wrapped.and_then(|id| self.server(id)).map_or(&cx.server_info, |server| &server.info)
    }

    pub fn listings(&self) -> Listings {
        let listed = self.states.iter().filter_map(|state| Some((&state.upstream, state.listing.as_ref()?)));
        listed.map(|(upstream, listing)| (Arc::clone(upstream), Arc::clone(&listing.parsed))).collect()
    }

    /// Disabled upstreams too.
    pub fn statuses(&self, cx: &Context) -> Vec<UpstreamStatus> {
        let status = |upstream: &Arc<Upstream>| {
            let id = upstream.entry.id.clone();
            let disabled = || UpstreamStatus {
                id,
                state: State::Disabled,
                revision: None,
                version: None,
                tools: 0,
                last_error: None,
            };
            self.state(&upstream.entry.id).map_or_else(disabled, UpstreamState::status)
        };
        cx.config.upstreams.iter().map(status).collect()
    }
}
