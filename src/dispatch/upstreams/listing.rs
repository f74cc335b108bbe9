//! Keeps each upstream's lists up to date.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::links::no_thread;
use super::{LinkId, Phase, UpstreamState};
use crate::catalog::ParsedListing;
use crate::common::{Cancel, CancelGuard};
use crate::dispatch::{Context, Effect, Event, Report, redaction};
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
        parsed.tools.retain(|tool| !mirrors_arguments(launch, &raw.server) || tool.mirrors.is_some());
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
    pub postponed: HashSet<List>,
    /// Each notice that is followed moves this on by [`NOTICE_INTERVAL`].
    paced_until: Option<Instant>,
}

impl Relisting {
    pub fn is_running(&self) -> bool {
        self.running.is_some()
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

impl UpstreamState {
    /// Whether it is being asked for `list`, or is about to be.
    pub fn is_listing(&self, list: List) -> bool {
        let Relisting { stale, running, .. } = &self.relisting;
        stale.contains(&list) || running.as_ref().is_some_and(|(lists, _)| lists.contains(&list))
    }

    /// Asks a connected upstream for `lists`.
    pub fn list_now(&mut self, lists: &[List], cx: &mut Context) {
        if self.shared_link().is_some() {
            self.relisting.stale.extend(lists);
            self.relisting.postponed.retain(|list| !lists.contains(list));
            self.list_stale(cx);
        }
    }

    /// The upstream has sent the notice of `changed`, which templates share with resources.
    pub fn on_list_changed(&mut self, changed: List, cx: &mut Context) {
        if self.shared_link().is_some() {
            let Relisting { stale, postponed, .. } = &mut self.relisting;
            let is_meant = |list: &List| list.capability() == changed.capability() && !stale.contains(list);
            postponed.extend(List::ALL.into_iter().filter(is_meant));
            self.list_stale(cx);
        }
    }

    /// Tools go first and alone, so that a server that is slow about its other lists can be called meanwhile.
    pub(super) fn list_stale(&mut self, cx: &mut Context) {
        if let Some(later) = self.relisting.follow_notices(cx.now) {
            self.check_by(later, cx);
        }
        let Some(link) = self.shared_link().filter(|_| !self.relisting.is_running()) else { return };
        let (link, Some(connection)) = (link.id, link.connection().cloned()) else { return };
        let (is_wrapped, stale) = (cx.config.wraps(self.id()), &mut self.relisting.stale);
        stale.retain(|list| *list == List::Tools || !is_wrapped);
        let lists = if stale.remove(&List::Tools) { vec![List::Tools] } else { stale.drain().collect() };
        let (false, Ok(launch)) = (lists.is_empty(), self.upstream.launch.clone()) else { return };
        let (job, cancel) = Cancel::new();
        self.relisting.running = Some((lists.clone(), job));

        let (config, timeout, known) = (Arc::clone(&cx.config), self.request_timeout(), self.listing.clone());
        cx.start_job(no_thread(link, "listed"), move |_| {
            let mut raw = match &known {
                Some(known) => RawListing::clone(&known.raw),
                None => RawListing::empty(connection.server.clone()),
            };
            raw.server = connection.server.clone();
            let most = config.settings.limits.tools_per_upstream.get();
            let refresh = |list: &List| raw.refresh(*list, &connection, timeout, most, &cancel).err();
            let failures: Vec<_> = lists.iter().filter_map(refresh).collect();
            let listing = known.filter(|known| *known.raw == raw).unwrap_or_else(|| {
                if failures.len() < lists.len() {
                    raw.remember(&config.home, &launch);
                }
                CachedListing::new(raw, &launch)
            });
            let failure = failures.first().map(|error| redaction::of_text(error.to_string(), &config));
            Event::Link(link, Report::Listed { listing, failure })
        });
    }

    pub(super) fn on_listed(
        &mut self,
        link: LinkId,
        new: CachedListing,
        failure: Option<String>,
        cx: &mut Context,
    ) {
        let (is_first, is_wrapped) = (matches!(self.phase, Phase::Starting(_)), cx.config.wraps(self.id()));
        self.relisting.running = None;
        if let Some(cause) = failure {
            // A wrap needs no catalog to pass calls on.
            if is_first && !is_wrapped {
                return self.on_link_failed(link, StartError::Failed(cause), cx);
            }
            os::note(format_args!("the upstream {:?} {cause}", self.id()));
            self.last_error = Some(cause);
        }
        if is_first {
            self.set_phase(Phase::Up(cx.now), cx);
            self.last_used = cx.now;
            let (tools, revision) = (new.parsed.tools.len(), new.raw.server.revision.as_str());
            self.record("connect", Object::of("tools", tools).with("revision", revision), cx);
        }
        let old = self.listing.replace(new.clone());
        if old.as_ref().is_none_or(|old| !Arc::ptr_eq(&old.parsed, &new.parsed)) {
            let differs = |old: CachedListing| old.raw.items(List::Tools) != new.raw.items(List::Tools);
            cx.emit(Effect::Listed { has_other_tools: !is_wrapped && old.is_some_and(differs) });
        }
        self.check_soon(cx);
        cx.wake();
    }
}
