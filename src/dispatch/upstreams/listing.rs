//! Keeps each upstream's lists up to date.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::links::no_thread;
use super::{LinkId, Phase, Upstreams, life_cycle};
use crate::catalog::ParsedListing;
use crate::common::{Cancel, CancelGuard};
use crate::dispatch::context::{Check, Context, Effect};
use crate::dispatch::event::{Event, Report};
use crate::dispatch::redaction;
use crate::home::expose::{Endpoint, Launch};
use crate::os;
use crate::upstream::{RawListing, Server, StartError};
use crate::wire::{List, Object};

/// Some servers announce a change after every listing. Past a burst, one notice in this time is followed.
const NOTICE_INTERVAL: Duration = Duration::from_secs(1);
const NOTICE_BURST: u32 = 4;

/// What an upstream listed, as it came and as the catalog reads it.
#[derive(Clone)]
pub struct CachedListing {
    pub raw: Arc<RawListing>,
    pub parsed: Arc<ParsedListing>,
}

impl CachedListing {
    pub fn new(raw: RawListing, launch: &Launch) -> CachedListing {
        let mut parsed = ParsedListing::new(raw.server.rest.read("instructions"), |list| raw.items(list));
        parsed.tools.retain(|tool| !mirrors_arguments(launch, &raw.server) || tool.mirrors.is_ok());
        CachedListing { raw: Arc::new(raw), parsed: Arc::new(parsed) }
    }
}

/// Whether arguments go into HTTP headers on this connection, so that a tool with faulty marks cannot be called.
pub fn mirrors_arguments(launch: &Launch, server: &Server) -> bool {
    matches!(launch.endpoint, Endpoint::Remote(_)) && server.revision.is_modern()
}

/// The lists of one upstream that are out of date.
#[derive(Default)]
pub(super) struct Relisting {
    /// To be asked for next.
    stale: HashSet<List>,
    /// A job is asking for these.
    running: Option<(Vec<List>, CancelGuard)>,
    /// Their notices came too fast. They become stale after a while, or when a call needs them.
    postponed: HashSet<List>,
    /// Each notice that is followed moves this on by [`NOTICE_INTERVAL`].
    paced_until: Option<Instant>,
}

impl Relisting {
    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    pub fn includes(&self, list: List) -> bool {
        self.stale.contains(&list) || self.running.as_ref().is_some_and(|(lists, _)| lists.contains(&list))
    }

    pub fn has_postponed(&self, list: List) -> bool {
        self.postponed.contains(&list)
    }

    /// Makes the postponed lists stale if the pace allows. Otherwise returns the time at which it will.
    fn follow_notices(&mut self, now: Instant) -> Option<Instant> {
        let paced_until = self.paced_until.map_or(now, |until| until.max(now));
        let wait = (paced_until - now).saturating_sub(NOTICE_INTERVAL * NOTICE_BURST);
        if self.postponed.is_empty() || !wait.is_zero() {
            return (!self.postponed.is_empty()).then_some(now + wait);
        }
        self.paced_until = Some(paced_until + NOTICE_INTERVAL);
        self.stale.extend(self.postponed.drain());
        None
    }
}

impl Upstreams {
    /// Asks a connected upstream for all of its lists.
    pub fn list_all(&mut self, id: &str, cx: &mut Context) {
        self.list_now(id, &List::ALL, cx);
    }

    pub fn list_now(&mut self, id: &str, lists: &[List], cx: &mut Context) {
        if let Some(state) = self.state_mut(id).filter(|state| state.link.is_some()) {
            state.relisting.stale.extend(lists);
            state.relisting.postponed.retain(|list| !lists.contains(list));
            self.list_stale(id, cx);
        }
    }

    /// The upstream says that `lists` have changed.
    pub fn on_lists_changed(&mut self, id: &str, lists: &[List], cx: &mut Context) {
        if let Some(state) = self.state_mut(id).filter(|state| state.link.is_some()) {
            let Relisting { stale, postponed, .. } = &mut state.relisting;
            postponed.extend(lists.iter().filter(|list| !stale.contains(list)));
            self.list_stale(id, cx);
        }
    }

    /// Tools go first and alone, so that a server that is slow about its other lists can be called meanwhile.
    pub(super) fn list_stale(&mut self, id: &str, cx: &mut Context) {
        let Some(state) = self.states.iter_mut().find(|state| state.id() == id) else { return };
        if let Some(later) = state.relisting.follow_notices(cx.now) {
            cx.emit(Effect::Later(later, Check::Upstream(id.to_owned())));
        }
        let Some(link) = state.link.filter(|_| !state.relisting.is_running()) else { return };
        let Some(connection) = self.links.get(&link).and_then(|link| link.connection()).cloned() else {
            return;
        };
        let stale = &mut state.relisting.stale;
        stale.retain(|list| *list == List::Tools || !cx.config.wraps(id));
        let lists = if stale.remove(&List::Tools) { vec![List::Tools] } else { stale.drain().collect() };
        let (false, Ok(launch)) = (lists.is_empty(), state.upstream.launch.clone()) else { return };
        let (job, cancel) = Cancel::new();
        state.relisting.running = Some((lists.clone(), job));

        let (config, timeout, known) =
            (Arc::clone(&cx.config), state.request_timeout(), state.listing.clone());
        cx.start_job(no_thread(link, "listed"), move |_| {
            let mut raw = match &known {
                Some(known) => RawListing::clone(&known.raw),
                None => RawListing::empty(connection.server.clone()),
            };
            raw.server = connection.server.clone();
            let most = config.settings.limits.tools_per_upstream.get();
            let refresh = |list: &List| raw.refresh(*list, &connection, timeout, most, &cancel).err();
            let failures: Vec<String> = lists.iter().filter_map(refresh).collect();
            let listing = known.filter(|known| *known.raw == raw).unwrap_or_else(|| {
                if failures.len() < lists.len() {
                    raw.remember(&config.home, &launch);
                }
                CachedListing::new(raw, &launch)
            });
            let failure = failures.into_iter().next().map(|cause| redaction::of_text(cause, &config));
            Event::Link(link, Report::Listed { listing, failure })
        });
    }

    pub fn on_listed(
        &mut self,
        link: LinkId,
        listing: CachedListing,
        failure: Option<String>,
        cx: &mut Context,
    ) {
        let Some(id) = self.links.get(&link).map(|link| link.upstream.clone()) else { return };
        let Some(state) = self.state_mut(&id) else { return };
        let (is_first, is_wrapped) = (matches!(state.phase, Phase::Starting(_)), cx.config.wraps(&id));
        state.relisting.running = None;
        if let Some(cause) = failure {
            // A wrap needs no catalog to pass calls on.
            if is_first && !is_wrapped {
                return self.on_link_failed(link, StartError::Failed(cause), cx);
            }
            os::note(format_args!("the upstream {id:?} {cause}"));
            state.last_error = Some(cause);
        }
        if is_first {
            (state.phase, state.last_used) = (Phase::Up(cx.now), cx.now);
            let (tools, revision) = (listing.parsed.tools.len(), listing.raw.server.revision.as_str());
            life_cycle::record(
                &id,
                "connect",
                Object::new().with("tools", tools).with("revision", revision),
                cx,
            );
        }
        let old = state.listing.replace(listing.clone());
        if old.as_ref().is_none_or(|old| !Arc::ptr_eq(&old.parsed, &listing.parsed)) {
            let differs = |old: CachedListing| old.raw.items(List::Tools) != listing.raw.items(List::Tools);
            cx.emit(Effect::Listed { has_other_tools: !is_wrapped && old.is_some_and(differs) });
        }
        cx.emit(Effect::Now(Check::Upstream(id)));
        cx.wake();
    }
}
