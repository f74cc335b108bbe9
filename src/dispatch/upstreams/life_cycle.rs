//! The life of each configured upstream: read from the cache, started, lost and started again.

use std::sync::Arc;
use std::time::Duration;

use super::listing::{CachedListing, Relisting};
use super::{Phase, UpstreamState, Upstreams};
use crate::dispatch::Start;
use crate::dispatch::context::{Check, Context, Effect};
use crate::dispatch::event::Event;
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

/// What the pending calls want of one upstream.
pub struct Demand {
    /// Some call waits for an upstream, which may be this one.
    pub is_awaited: bool,
    /// Some call is routed to it, and may still be sent.
    pub is_in_use: bool,
}

impl UpstreamState {
    fn new(upstream: &Arc<Upstream>, cx: &mut Context) -> UpstreamState {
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
            link: None,
            phase: if last_error.is_some() { Phase::Off } else { Phase::ReadingCache },
            listing: None,
            relisting: Relisting::default(),
            failures: 0,
            last_error,
            has_just_died: false,
            quick_failure: None,
            is_restarting: false,
            last_used: cx.now,
            idle_check: None,
            first_roots: None,
        }
    }

    fn set_phase(&mut self, phase: Phase, cx: &mut Context) {
        if let Phase::Due(due) = phase {
            cx.emit(Effect::Later(due, Check::Upstream(self.id().to_owned())));
        }
        self.phase = phase;
        cx.wake();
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
            self.states.push(match old.iter().position(is_same) {
                Some(at) => UpstreamState { upstream: Arc::clone(upstream), ..old.swap_remove(at) },
                None => UpstreamState::new(upstream, cx),
            });
            cx.emit(Effect::Now(Check::Upstream(upstream.entry.id.clone())));
        }
        for state in old {
            self.close_links_to(state.id(), "was stopped, because its entry changed", cx);
        }
    }

    pub fn on_cache_read(&mut self, fingerprint: &str, listing: Option<CachedListing>, cx: &mut Context) {
        for state in self.states.iter_mut().filter(|state| state.phase == Phase::ReadingCache) {
            if state.upstream.launch.as_ref().is_ok_and(|launch| launch.fingerprint == fingerprint) {
                (state.phase, state.listing) = (Phase::Asleep, listing.clone());
                cx.emit(Effect::Listed { has_other_tools: false });
                cx.emit(Effect::Now(Check::Upstream(state.id().to_owned())));
            }
        }
    }

    /// Starts, lists or stops one upstream, if that is due.
    pub fn check(&mut self, id: &str, demand: Demand, cx: &mut Context) {
        if self.state(id).is_some_and(|state| state.is_restarting) {
            if demand.is_in_use || self.links().any(|link| link.upstream == id && !link.pending.is_empty()) {
                return cx.emit(Effect::Later(cx.now + RESTART_POLL, Check::Upstream(id.to_owned())));
            }
            self.put_to_sleep(id, "was restarted", cx);
        }
        self.close_idle_links(id, cx);
        // Under a wrap, the client's first request waits for the upstream.
        let first_start = self.launched + if cx.config.wraps(id) { Duration::ZERO } else { START_DELAY };
        let lacks_client = self.is_introduced_to_client(id, cx) && self.first_client.is_none();
        let Some(state) = self.state_mut(id) else { return };
        let is_eager = cx.options.start == Start::AtOnce
            && cx.config.wrapped.as_ref().is_none_or(|wrapped| wrapped == id)
            && !lacks_client
            && cx.copy_elsewhere(id).is_none()
            && (!state.upstream.entry.lazy || state.listing.is_none());
        match state.phase {
            Phase::Asleep if is_eager && state.listing.is_some() && cx.now < first_start => {
                state.set_phase(Phase::Due(first_start), cx)
            }
            Phase::Asleep if is_eager => self.start(id, cx),
            Phase::Due(due) if due > cx.now => {}
            Phase::Due(_) if is_eager || state.failures == 0 || demand.is_awaited => self.start(id, cx),
            Phase::Due(_) => state.set_phase(Phase::Asleep, cx),
            Phase::Up(_) => {
                self.list_stale(id, cx);
                for link in self.links_where(|link| link.upstream == id) {
                    cx.emit(Effect::Sync(link));
                }
                self.stop_if_idle(id, demand.is_in_use, cx);
            }
            _ => {}
        }
    }

    /// Stops the upstream after its calls in flight. It then starts as it would at launch.
    pub fn restart(&mut self, id: &str, cx: &mut Context) {
        let has_started =
            |state: &&mut UpstreamState| state.phase != Phase::ReadingCache && state.upstream.launch.is_ok();
        if let Some(state) = self.state_mut(id).filter(has_started) {
            state.is_restarting = true;
            cx.emit(Effect::Now(Check::Upstream(id.to_owned())));
        }
    }

    pub(super) fn start(&mut self, id: &str, cx: &mut Context) {
        let is_recent = |state: &&UpstreamState| matches!(state.phase, Phase::Starting(since) if cx.now < since + START_SPAN);
        let (link, phase) = if self.states.iter().filter(is_recent).count() >= MOST_STARTS {
            (None, Phase::Due(cx.now + START_SPAN))
        } else {
            let client = self.first_client.clone().filter(|_| self.is_introduced_to_client(id, cx));
            let Some(hello) = self.hello(id, client.as_deref(), cx) else { return };
            (Some(self.start_link(id, None, hello, cx)), Phase::Starting(cx.now))
        };
        let Some(state) = self.state_mut(id) else { return };
        // A quick failure allows one early attempt. This is it, even if it is put off.
        (state.link, state.quick_failure) = (link, None);
        state.set_phase(phase, cx);
    }

    /// The shared link of `id` has ended, or never came up.
    pub(super) fn on_down(&mut self, id: &str, error: StartError, cx: &mut Context) {
        let Some(state) = self.state_mut(id) else { return };
        let (now, was_up) = (cx.now, state.is_up());
        let was_stable = matches!(state.phase, Phase::Up(since) if now >= since + STABLE);
        state.failures = if was_stable { 1 } else { state.failures + 1 };
        state.has_just_died = was_up && state.failures <= AWAITED_RESTARTS;
        (state.link, state.relisting) = (None, Relisting::default());
        let is_remote = state.upstream.entry.transport() != Transport::Stdio;
        let was_quick = matches!(state.phase, Phase::Starting(since) if now < since + QUICK_FAILURE);
        state.quick_failure = (is_remote && was_quick).then_some(now);
        let retry = FIRST_RETRY.saturating_mul(2u32.saturating_pow(state.failures - 1)).min(LONGEST_RETRY);
        let (cause, phase) = match error {
            StartError::Failed(cause) => (cause, Phase::Due(now + retry)),
            StartError::Incompatible(cause) => (cause, Phase::Off),
        };
        let is_new = state.last_error.replace(cause.clone()).is_none_or(|last| last != cause);
        if is_new && cx.options.start == Start::AtOnce {
            os::note(format_args!("the upstream {id:?} {cause}"));
        }
        let event = if was_up { "disconnect" } else { "connect_failed" };
        record(id, event, Object::new().with("reason", cause), cx);
        state.set_phase(phase, cx);
    }

    fn stop_if_idle(&mut self, id: &str, is_in_use: bool, cx: &mut Context) {
        let is_busy = is_in_use || self.links.values().any(|link| link.upstream == id && link.is_busy());
        let Some(state) = self.state_mut(id).filter(|state| state.upstream.entry.lazy) else { return };
        if is_busy || state.relisting.is_running() {
            state.last_used = cx.now;
        }
        let idle_at = state.last_used + state.upstream.entry.idle_timeout_sec.unwrap_or(IDLE_TIMEOUT).get();
        if idle_at <= cx.now {
            self.put_to_sleep(id, "was idle", cx);
        } else if state.idle_check.is_none_or(|check| check <= cx.now || check > idle_at) {
            state.idle_check = Some(idle_at);
            cx.emit(Effect::Later(idle_at, Check::Upstream(id.to_owned())));
        }
    }

    /// Closes its links. It is started again when it is next needed.
    pub(super) fn put_to_sleep(&mut self, id: &str, cause: &str, cx: &mut Context) {
        let Some(state) = self.state_mut(id) else { return };
        (state.link, state.relisting, state.failures) = (None, Relisting::default(), 0);
        state.is_restarting = false;
        state.set_phase(Phase::Asleep, cx);
        self.close_links_to(id, cause, cx);
    }

    fn close_links_to(&mut self, id: &str, cause: &str, cx: &mut Context) {
        let links = self.links_where(|link| link.upstream == id);
        for link in &links {
            self.close_link(*link, cause, cx);
        }
        if !links.is_empty() {
            record(id, "disconnect", Object::new().with("reason", cause), cx);
        }
    }
}

pub(super) fn record(id: &str, event: &str, fields: Object, cx: &Context) {
    if !cx.options.only_looks {
        cx.journal.record("mcp", None, || {
            Object::new().with("event", event).with("upstream", id).with_all(&fields)
        });
    }
}
