//! The life of each configured upstream: read from the cache, started, lost and started again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::link::State;
use super::{CachedListing, Link, Owner, Phase, Relisting, UpstreamState};
use crate::dispatch::{Calls, Check, Context, Effect, Event, Start};
use crate::home::expose::{Transport, Upstream};
use crate::home::settings::Seconds;
use crate::os;
use crate::upstream::{RawListing, StartError};
use crate::wire::Object;

const IDLE_TIMEOUT: Seconds = Seconds::new(300);
const FIRST_RETRY: Duration = Duration::from_millis(500);
const LONGEST_RETRY: Duration = Duration::from_secs(30);
/// An upstream that ran this long was not part of a crash loop.
const STABLE: Duration = Duration::from_secs(10);
/// For how many deaths in a row calls wait for the restart.
const AWAITED_RESTARTS: u32 = 3;
const QUICK_FAILURE: Duration = Duration::from_secs(5);
/// An upstream with a cached listing starts this much later, so that the client's first requests go first.
const START_DELAY: Duration = Duration::from_millis(50);
/// How often an upstream that is to be restarted is asked whether it still has calls.
const RESTART_POLL: Duration = Duration::from_millis(25);
/// How many upstreams may begin to start within `START_SPAN`.
const MOST_STARTS: usize = 32;
const START_SPAN: Duration = Duration::from_millis(500);

impl UpstreamState {
    pub(super) fn new(upstream: &Arc<Upstream>, cx: &mut Context) -> UpstreamState {
        if let Ok(mut launch) = upstream.launch.clone() {
            let (home, fingerprint) = (cx.config.home.clone(), launch.fingerprint.clone());
            let elsewhere = cx.copy_elsewhere(&upstream.entry.id).and_then(|copy| copy.fingerprint.clone());
            launch.fingerprint = elsewhere.unwrap_or(launch.fingerprint);
            cx.start_job(Event::CacheRead { fingerprint: fingerprint.clone(), listing: None }, move |_| {
                let listing = RawListing::recall(&home, &launch).map(|raw| CachedListing::new(raw, &launch));
                Event::CacheRead { fingerprint, listing }
            });
        }
        let last_error = upstream.launch.as_ref().err().map(|cause| format!("cannot start: {cause}"));
        if let Some(cause) = last_error.as_ref().filter(|_| cx.options.start == Start::AtOnce) {
            os::note(format_args!("the upstream {:?} {cause}", upstream.entry.id));
        }
        UpstreamState {
            upstream: Arc::clone(upstream),
            phase: if last_error.is_some() { Phase::Off } else { Phase::ReadingCache },
            links: Vec::new(),
            listing: None,
            relisting: Relisting::default(),
            failures: 0,
            last_error,
            has_just_died: false,
            quick_failure: None,
            is_restarting: false,
            last_used: cx.now,
        }
    }

    pub(super) fn set_phase(&mut self, phase: Phase, cx: &mut Context) {
        cx.starting.remove(self.id());
        match phase {
            Phase::Due(due) => self.check_by(due, cx),
            Phase::Starting(since) => drop(cx.starting.insert(self.id().to_owned(), since)),
            _ => {}
        }
        self.phase = phase;
        cx.wake();
    }

    pub(super) fn check_soon(&self, cx: &mut Context) {
        cx.emit(Effect::Check(Check::Upstream(self.id().to_owned())));
    }

    pub(super) fn check_by(&self, due: Instant, cx: &mut Context) {
        cx.check_by(due, Check::Upstream(self.id().to_owned()));
    }

    pub fn on_cache_read(&mut self, fingerprint: &str, listing: Option<&CachedListing>, cx: &mut Context) {
        let is_own = self.upstream.launch.as_ref().is_ok_and(|launch| launch.fingerprint == fingerprint);
        if is_own && self.phase == Phase::ReadingCache {
            (self.phase, self.listing) = (Phase::Idle, listing.cloned());
            cx.emit(Effect::Listed { has_other_tools: false });
            self.check_soon(cx);
        }
    }

    /// Starts, lists or stops the upstream, if that is due.
    pub fn check(&mut self, calls: &Calls, cx: &mut Context) {
        if self.is_restarting {
            if calls.are_routed_to(self.id()) || self.links.iter().any(|link| !link.pending.is_empty()) {
                return self.check_by(cx.now + RESTART_POLL, cx);
            }
            self.stop("was restarted", cx);
        }
        self.close_idle_links(cx);
        // Under a wrap, the client's first request waits for the upstream.
        let first_start = cx.launched + if cx.config.wraps(self.id()) { Duration::ZERO } else { START_DELAY };
        let is_eager = cx.options.start == Start::AtOnce
            && cx.config.wrapped.as_ref().is_none_or(|wrapped| wrapped == self.id())
            && (cx.first_client.is_some() || !self.needs_client(cx))
            && cx.copy_elsewhere(self.id()).is_none()
            && (!self.entry().lazy || self.listing.is_none());
        match self.phase {
            Phase::Idle if is_eager && self.listing.is_some() && cx.now < first_start => {
                self.set_phase(Phase::Due(first_start), cx)
            }
            Phase::Idle if is_eager => self.start(cx),
            Phase::Due(due) if due > cx.now => self.check_by(due, cx),
            // A call that waits for some upstream may be waiting for this one.
            Phase::Due(_) if is_eager || self.failures == 0 || calls.has_waiting() => self.start(cx),
            Phase::Due(_) => self.set_phase(Phase::Idle, cx),
            Phase::Up(_) => {
                self.list_stale(cx);
                self.links.iter().for_each(|link| cx.emit(Effect::Sync(link.id)));
                if self.entry().lazy {
                    self.stop_if_idle(calls, cx);
                }
            }
            _ => {}
        }
    }

    pub(super) fn start(&mut self, cx: &mut Context) {
        // A quick failure allows one early attempt. This is it, even if it is put off.
        self.quick_failure = None;
        let client = cx.first_client.as_deref().filter(|_| self.needs_client(cx));
        if cx.starting.values().filter(|since| cx.now < **since + START_SPAN).count() >= MOST_STARTS {
            self.set_phase(Phase::Due(cx.now + START_SPAN), cx);
        } else if let Some(hello) = self.hello(client, cx) {
            self.start_link(None, hello, cx);
            self.set_phase(Phase::Starting(cx.now), cx);
        }
    }

    /// Stops the upstream after its calls in flight. It then starts as it would at launch.
    pub fn restart(&mut self, cx: &mut Context) {
        if self.phase != Phase::ReadingCache && self.upstream.launch.is_ok() {
            self.is_restarting = true;
            self.check_soon(cx);
        }
    }

    /// The shared link has ended, or never came up.
    pub(super) fn on_down(&mut self, error: StartError, cx: &mut Context) {
        let (now, was_up) = (cx.now, self.is_up());
        let was_stable = matches!(self.phase, Phase::Up(since) if now >= since + STABLE);
        self.failures = if was_stable { 1 } else { self.failures + 1 };
        self.has_just_died = was_up && self.failures <= AWAITED_RESTARTS;
        self.relisting = Relisting::default();
        let was_quick = matches!(self.phase, Phase::Starting(since) if now < since + QUICK_FAILURE);
        self.quick_failure = (was_quick && self.entry().transport() != Transport::Stdio).then_some(now);
        let retry = FIRST_RETRY.saturating_mul(2u32.saturating_pow(self.failures - 1)).min(LONGEST_RETRY);
        let (cause, phase) = match error {
            StartError::Failed(cause) => (cause, Phase::Due(now + retry)),
            StartError::Incompatible(cause) => (cause, Phase::Off),
        };
        if self.last_error.as_ref() != Some(&cause) && cx.options.start == Start::AtOnce {
            os::note(format_args!("the upstream {:?} {cause}", self.id()));
        }
        self.record(if was_up { "disconnect" } else { "connect_failed" }, Object::of("reason", &cause), cx);
        self.last_error = Some(cause);
        self.set_phase(phase, cx);
    }

    fn stop_if_idle(&mut self, calls: &Calls, cx: &mut Context) {
        if calls.are_routed_to(self.id())
            || self.links.iter().any(Link::is_busy)
            || self.relisting.is_running()
        {
            self.last_used = cx.now;
        }
        let idle_at = self.last_used + self.entry().idle_timeout_sec.unwrap_or(IDLE_TIMEOUT).get();
        if idle_at <= cx.now { self.stop("was idle", cx) } else { self.check_by(idle_at, cx) }
    }

    /// A caller never says that it has gone, so its link ends as an idle session would.
    fn close_idle_links(&mut self, cx: &mut Context) {
        let (now, idle_time) = (cx.now, cx.config.settings.limits.session_idle_sec.get());
        let idle_at = |link: &Link| {
            let is_in_use = link.is_busy() || matches!(link.state, State::Starting { .. });
            let last_used = if is_in_use { now } else { link.last_used };
            matches!(link.owner, Some(Owner::Caller(_))).then_some(last_used + idle_time)
        };
        self.close_links(|link| idle_at(link).is_some_and(|at| at <= now), "was idle", cx);
        if let Some(next) = self.links.iter().filter_map(idle_at).min() {
            self.check_by(next, cx);
        }
    }

    /// Closes its links. It is started again when it is next needed.
    pub(super) fn stop(&mut self, cause: &str, cx: &mut Context) {
        (self.relisting, self.failures, self.is_restarting) = (Relisting::default(), 0, false);
        self.set_phase(Phase::Idle, cx);
        if !self.close_links(|_| true, cause, cx).is_empty() {
            self.record("disconnect", Object::of("reason", cause), cx);
        }
    }

    pub(super) fn record(&self, event: &str, fields: Object, cx: &Context) {
        if !cx.options.only_looks {
            let record = || Object::of("event", event).with("upstream", self.id()).with_all(&fields);
            cx.journal.record("mcp", None, record);
        }
    }
}
