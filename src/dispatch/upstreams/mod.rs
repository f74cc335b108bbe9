//! The configured upstreams. Each has a life cycle, links and a listing of its own.

mod expiring;
mod hello;
mod inspection;
mod life_cycle;
mod link;
mod links;
mod listing;
mod readiness;
mod sending;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use hello::without_tasks;
pub use inspection::Inspection;
pub use link::{Link, LinkId, Owner};
pub use listing::{CachedListing, mirrors_arguments};
pub use sending::Flight;

use self::listing::Relisting;
use super::Context;
use crate::catalog::Listings;
use crate::home::expose::{Upstream, UpstreamEntry};
use crate::home::settings::Millis;
use crate::upstream::Server;
use crate::wire::Json;

/// `npx` may be downloading it.
const START_TIMEOUT: Millis = Millis::new(120_000);
const REQUEST_TIMEOUT: Millis = Millis::new(10_000);

#[derive(Default)]
pub struct Upstreams {
    /// The enabled ones, in the order of the configuration.
    states: Vec<UpstreamState>,
    /// Each with the time at which it is answered, however things stand.
    inspections: Vec<(Inspection, Instant)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    ReadingCache,
    /// Not running, until something needs it.
    Idle,
    /// To be started at this time: after a failure, or when fewer others are starting.
    Due(Instant),
    /// Since this time, and until its tools are listed.
    Starting(Instant),
    Up(Instant),
    /// Until its entry changes, or someone asks for a refresh.
    Off,
}

pub struct UpstreamState {
    upstream: Arc<Upstream>,
    phase: Phase,
    /// One that all sessions share, and if the upstream is isolated, one more for each [`Owner`].
    links: Vec<Link>,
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
    last_used: Instant,
}

impl UpstreamState {
    pub fn id(&self) -> &str {
        &self.entry().id
    }

    fn entry(&self) -> &UpstreamEntry {
        &self.upstream.entry
    }

    fn is_up(&self) -> bool {
        matches!(self.phase, Phase::Up(_))
    }

    /// What the upstream said of itself when it was last listed.
    fn server(&self) -> Option<&Server> {
        Some(&self.listing.as_ref()?.raw.server)
    }

    fn start_timeout(&self) -> Duration {
        self.entry().start_timeout_ms.unwrap_or(START_TIMEOUT).get()
    }

    fn request_timeout(&self) -> Duration {
        self.entry().request_timeout_ms.unwrap_or(REQUEST_TIMEOUT).get()
    }
}

impl Upstreams {
    /// Brings the upstreams in line with the configuration. One whose launch is the same goes on running.
    pub fn reconcile(&mut self, cx: &mut Context) {
        let (config, mut old) = (Arc::clone(&cx.config), std::mem::take(&mut self.states));
        for upstream in config.upstreams.iter().filter(|upstream| upstream.entry.is_enabled()) {
            let is_same = |state: &UpstreamState| {
                state.id() == upstream.entry.id && state.upstream.launch == upstream.launch
            };
            let state = match old.iter().position(is_same) {
                Some(at) => UpstreamState { upstream: Arc::clone(upstream), ..old.swap_remove(at) },
                None => UpstreamState::new(upstream, cx),
            };
            state.check_soon(cx);
            self.states.push(state);
        }
        for mut state in old {
            state.stop("was stopped, because its entry changed", cx);
        }
    }

    pub fn get(&self, id: &str) -> Option<&UpstreamState> {
        self.states.iter().find(|state| state.id() == id)
    }

    pub fn get_mut(&mut self, id: &str) -> Option<&mut UpstreamState> {
        self.states.iter_mut().find(|state| state.id() == id)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut UpstreamState> {
        self.states.iter_mut()
    }

    /// The upstream that `link` leads to.
    pub fn by_link(&mut self, link: LinkId) -> Option<&mut UpstreamState> {
        self.iter_mut().find(|state| state.links.iter().any(|own| own.id == link))
    }

    pub fn links(&self) -> impl Iterator<Item = &Link> {
        self.states.iter().flat_map(|state| &state.links)
    }

    pub fn link(&self, id: LinkId) -> Option<&Link> {
        self.links().find(|link| link.id == id)
    }

    pub fn link_mut(&mut self, id: LinkId) -> Option<&mut Link> {
        self.by_link(id)?.link_mut(id)
    }

    pub fn server(&self, id: &str) -> Option<&Server> {
        self.get(id)?.server()
    }

    pub fn is_modern(&self, id: &str) -> bool {
        self.server(id).is_some_and(|server| server.revision.is_modern())
    }

    /// Who we say that we are: under a wrap, the wrapped server.
    pub fn identity(&self, cx: &Context) -> Json {
        let wrapped = cx.config.wrapped.as_ref().filter(|_| cx.config.settings.server_name.is_none());
        let server = wrapped.and_then(|id| self.server(id));
        server.map_or_else(|| cx.config.settings.server_info(), |server| server.info.clone())
    }

    pub fn listings(&self) -> Listings {
        let listed = self.states.iter().filter_map(|state| Some((&state.upstream, state.listing.as_ref()?)));
        listed.map(|(upstream, listing)| (Arc::clone(upstream), Arc::clone(&listing.parsed))).collect()
    }
}
