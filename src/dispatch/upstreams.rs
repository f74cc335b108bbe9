//! The life of each configured upstream: recalled from the cache, started, lost and started again.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::event::{Event, Job};
use super::link::LinkId;
use super::stock::CachedListing;
use super::{Dispatcher, Start, Timer};
use crate::common::CancelGuard;
use crate::home::expose::{Transport, Upstream};
use crate::home::settings::{Millis, Seconds};
use crate::os;
use crate::upstream::{RawListing, StartError};
use crate::wire::{List, Object};

/// `npx` may be downloading it.
const START_TIMEOUT: Millis = Millis::new(120_000);
const REQUEST_TIMEOUT: Millis = Millis::new(10_000);
const IDLE_TIMEOUT: Seconds = Seconds::new(300);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// An upstream that ran this long was not part of a crash loop.
const STABLE: Duration = Duration::from_secs(10);
/// For how many deaths in a row calls wait for the restart.
const AWAITED_RESTARTS: u32 = 3;
const QUICK_FAILURE: Duration = Duration::from_secs(5);
/// Upstreams with a cached catalog leave the processors to the client's first requests for this long.
const HEAD_START: Duration = Duration::from_millis(50);
/// How many upstreams may begin to start within `CROWD_SPAN`.
const CROWD: usize = 32;
const CROWD_SPAN: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Recalling,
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

pub struct UpstreamState {
    pub upstream: Arc<Upstream>,
    /// The shared link.
    pub link: Option<LinkId>,
    pub phase: Phase,
    pub stock: Option<CachedListing>,
    /// Lists to ask for.
    pub stale: HashSet<List>,
    /// Lists that a job is asking for.
    pub listing: Option<(Vec<List>, CancelGuard)>,
    /// In a row.
    pub failures: u32,
    pub last_error: Option<String>,
    /// It was up before its last failure, so its first restart is worth waiting for.
    has_just_died: bool,
    /// When it last failed, if it is remote and failed quickly, so that another attempt costs little.
    cheap_failure: Option<Instant>,
    pub last_used: Instant,
    /// When a timer will look whether it has become idle.
    idle_check: Option<Instant>,
}

impl UpstreamState {
    pub fn id(&self) -> &str {
        &self.upstream.entry.id
    }

    pub fn is_listing(&self, list: List) -> bool {
        self.stale.contains(&list) || self.listing.as_ref().is_some_and(|(lists, _)| lists.contains(&list))
    }

    /// Whether a call should not wait out the backoff: the user may have signed in, or the network be back.
    pub fn is_worth_a_try_for(&self, arrived: Instant) -> bool {
        matches!(self.phase, Phase::Due(_)) && self.cheap_failure.is_some_and(|failed| failed < arrived)
    }

    /// It is on its way up, and has not been failing to get there.
    pub fn is_coming(&self) -> bool {
        match self.phase {
            Phase::Recalling | Phase::Starting(_) => true,
            Phase::Due(_) => self.failures == 0 || self.has_just_died,
            Phase::Asleep | Phase::Up(_) | Phase::Off => false,
        }
    }
}

impl Dispatcher {
    pub(super) fn served(&self, id: &str) -> Option<&UpstreamState> {
        self.upstreams.iter().find(|served| served.id() == id)
    }

    pub(super) fn served_mut(&mut self, id: &str) -> Option<&mut UpstreamState> {
        self.upstreams.iter_mut().find(|served| served.id() == id)
    }

    /// Brings the upstreams in line with the configuration. One whose launch is the same goes on running.
    pub(super) fn reconcile_upstreams(&mut self) {
        let (config, mut old) = (Arc::clone(&self.config), std::mem::take(&mut self.upstreams));
        for upstream in config.upstreams.iter().filter(|upstream| upstream.entry.is_enabled()) {
            let is_same = |served: &UpstreamState| {
                served.id() == upstream.entry.id && served.upstream.launch == upstream.launch
            };
            let served = match old.iter().position(is_same) {
                Some(at) => UpstreamState { upstream: Arc::clone(upstream), ..old.swap_remove(at) },
                None => self.recall(upstream),
            };
            self.upstreams.push(served);
        }
        for served in old {
            self.close_links_to(served.id(), "was stopped, because its entry changed");
        }
        for id in self.ids_where(|_| true) {
            self.tend(&id);
        }
    }

    fn close_links_to(&mut self, id: &str, cause: &str) {
        let links = self.links_where(|link| link.upstream == id);
        for link in &links {
            self.close_link(*link, cause);
        }
        if !links.is_empty() {
            self.record_upstream(id, "disconnect", || Object::new().with("reason", cause));
        }
    }

    pub(super) fn ids_where(&self, is_wanted: impl Fn(&UpstreamState) -> bool) -> Vec<String> {
        self.upstreams
            .iter()
            .filter(|served| is_wanted(served))
            .map(|served| served.id().to_owned())
            .collect()
    }

    fn recall(&mut self, upstream: &Arc<Upstream>) -> UpstreamState {
        if let Ok(launch) = upstream.launch.clone() {
            let (home, fingerprint) = (self.config.home.clone(), launch.fingerprint.clone());
            self.jobs.push(Job {
                on_failure: Event::Recalled { fingerprint, stock: None },
                run: Box::new(move |_| {
                    let stock = RawListing::recall(&home, &launch)
                        .map(|raw_listing| CachedListing::new(raw_listing, &launch));
                    Event::Recalled { fingerprint: launch.fingerprint, stock }
                }),
            });
        }
        let last_error = upstream.launch.as_ref().err().map(|cause| format!("cannot start: {cause}"));
        if let Some(cause) = last_error.as_ref().filter(|_| self.options.start == Start::AtOnce) {
            os::note(format_args!("the upstream {:?} {cause}", upstream.entry.id));
        }
        UpstreamState {
            upstream: Arc::clone(upstream),
            link: None,
            phase: if last_error.is_some() { Phase::Off } else { Phase::Recalling },
            stock: None,
            stale: HashSet::new(),
            listing: None,
            failures: 0,
            last_error,
            has_just_died: false,
            cheap_failure: None,
            last_used: self.now,
            idle_check: None,
        }
    }

    pub(super) fn on_recalled(&mut self, fingerprint: &str, stock: Option<CachedListing>) {
        let is_meant = |served: &UpstreamState| {
            served.phase == Phase::Recalling
                && served.upstream.launch.as_ref().is_ok_and(|launch| launch.fingerprint == fingerprint)
        };
        for id in self.ids_where(is_meant) {
            if let Some(served) = self.served_mut(&id) {
                (served.phase, served.stock) = (Phase::Asleep, stock.clone());
            }
            self.forget_catalog();
            self.tend(&id);
        }
        // Before any list is answered, so that every later change is measured against what clients saw.
        self.announce_changes();
    }

    /// Does whatever is due for one upstream.
    pub(super) fn tend(&mut self, id: &str) {
        let Some(served) = self.served(id) else { return };
        let is_eager = self.options.start == Start::AtOnce
            && self.config.wrapped.as_ref().is_none_or(|wrapped| wrapped == id)
            && (!self.awaits_client(id) || self.first_client.is_some())
            && (!served.upstream.entry.lazy || served.stock.is_none());
        match served.phase {
            Phase::Asleep if is_eager && served.stock.is_some() && self.now < self.launched + HEAD_START => {
                self.set_phase(id, Phase::Due(self.launched + HEAD_START))
            }
            Phase::Asleep if is_eager => self.start(id),
            Phase::Due(due)
                if due <= self.now && (is_eager || served.failures == 0 || !self.waiting.is_empty()) =>
            {
                self.start(id)
            }
            Phase::Due(due) if due <= self.now => self.set_phase(id, Phase::Asleep),
            Phase::Up(_) => {
                self.list_stale(id);
                for link in self.links_where(|link| link.upstream == id) {
                    self.sync_link(link);
                }
                self.stop_if_idle(id);
            }
            _ => {}
        }
    }

    fn set_phase(&mut self, id: &str, phase: Phase) {
        if let Phase::Due(due) = phase {
            self.timers.insert((due, Timer::Upstream(id.to_owned())));
        }
        if let Some(served) = self.served_mut(id) {
            served.phase = phase;
        }
        self.should_wake = true;
    }

    pub(super) fn start(&mut self, id: &str) {
        // This is the attempt that a cheap failure earns, even if it is put off.
        if let Some(served) = self.served_mut(id) {
            served.cheap_failure = None;
        }
        let is_crowding = |served: &&UpstreamState| matches!(served.phase, Phase::Starting(since) if self.now < since + CROWD_SPAN);
        if self.upstreams.iter().filter(is_crowding).count() >= CROWD {
            return self.set_phase(id, Phase::Due(self.now + CROWD_SPAN));
        }
        let client = self.first_client.clone().filter(|_| self.awaits_client(id));
        let Some(hello) = self.hello(id, client.as_deref()) else { return };
        let link = self.start_link(id, None, hello);
        if let Some(served) = self.served_mut(id) {
            served.link = Some(link);
        }
        self.set_phase(id, Phase::Starting(self.now));
    }

    pub(super) fn start_timeout(&self, id: &str) -> Duration {
        self.served(id)
            .and_then(|served| served.upstream.entry.start_timeout_ms)
            .unwrap_or(START_TIMEOUT)
            .get()
    }

    pub(super) fn request_timeout(&self, id: &str) -> Duration {
        self.served(id)
            .and_then(|served| served.upstream.entry.request_timeout_ms)
            .unwrap_or(REQUEST_TIMEOUT)
            .get()
    }

    /// The shared link of `id` has ended, or never came up.
    pub(super) fn on_down(&mut self, id: &str, error: StartError) {
        let now = self.now;
        let Some(served) = self.served_mut(id) else { return };
        let up_since = if let Phase::Up(since) = served.phase { Some(since) } else { None };
        served.failures =
            if up_since.is_some_and(|since| now >= since + STABLE) { 1 } else { served.failures + 1 };
        served.has_just_died = up_since.is_some() && served.failures <= AWAITED_RESTARTS;
        served.link = None;
        served.listing = None;
        served.stale.clear();
        let is_remote = served.upstream.entry.transport() != Transport::Stdio;
        let was_quick = matches!(served.phase, Phase::Starting(since) if now < since + QUICK_FAILURE);
        served.cheap_failure = (is_remote && was_quick).then_some(now);
        let retry = FIRST_RETRY.saturating_mul(2u32.saturating_pow(served.failures - 1)).min(LONGEST_RETRY);
        let (cause, phase) = match error {
            StartError::Failed(cause) => (cause, Phase::Due(now + retry)),
            StartError::Incompatible(cause) => (cause, Phase::Off),
        };
        if served.last_error.replace(cause.clone()).is_none_or(|last| last != cause)
            && self.options.start == Start::AtOnce
        {
            os::note(format_args!("the upstream {id:?} {cause}"));
        }
        self.record_upstream(id, if up_since.is_some() { "disconnect" } else { "connect_failed" }, || {
            Object::new().with("reason", cause)
        });
        self.set_phase(id, phase);
    }

    pub(super) fn note_activity(&mut self, link: LinkId) {
        let now = self.now;
        let Some(id) = self.links.get(&link).map(|link| &link.upstream) else { return };
        if let Some(served) = self.upstreams.iter_mut().find(|served| served.id() == id) {
            served.last_used = now;
        }
    }

    fn stop_if_idle(&mut self, id: &str) {
        let is_busy = self
            .links
            .values()
            .any(|link| link.upstream == id && !(link.pending.is_empty() && link.told.uris.is_empty()))
            || self.calls.values().any(|call| call.is_bound_for(id));
        let now = self.now;
        let Some(served) = self.served_mut(id).filter(|served| served.upstream.entry.lazy) else { return };
        if is_busy || served.listing.is_some() {
            served.last_used = now;
        }
        let idle_at = served.last_used + served.upstream.entry.idle_timeout_sec.unwrap_or(IDLE_TIMEOUT).get();
        if idle_at <= now {
            self.put_to_sleep(id, "was idle");
        } else if served.idle_check.is_none_or(|check| check <= now || check > idle_at) {
            served.idle_check = Some(idle_at);
            self.timers.insert((idle_at, Timer::Upstream(id.to_owned())));
        }
    }

    /// Closes its connections. It is started again when it is next needed.
    pub(super) fn put_to_sleep(&mut self, id: &str, cause: &str) {
        let Some(served) = self.served_mut(id) else { return };
        (served.link, served.listing, served.failures) = (None, None, 0);
        served.stale.clear();
        self.set_phase(id, Phase::Asleep);
        self.close_links_to(id, cause);
    }

    pub(super) fn record_upstream(&self, id: &str, event: &str, fields: impl FnOnce() -> Object) {
        self.journal.record("mcp", None, || {
            Object::new().with("event", event).with("upstream", id).with_all(&fields())
        });
    }
}
