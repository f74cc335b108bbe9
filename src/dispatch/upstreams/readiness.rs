//! Whether a call has to wait for an upstream, and starting what it waits for.

use std::time::{Duration, Instant};

use super::link::{Owner, State};
use super::{Phase, UpstreamState, Upstreams};
use crate::dispatch::Start;
use crate::dispatch::calls::Call;
use crate::dispatch::context::Context;
use crate::dispatch::route::{LISTING_WAIT, Need};
use crate::wire::List;

/// Whether an upstream can take a call.
pub enum Readiness<'a> {
    Ready,
    Soon,
    /// The text completes "it …".
    Down(&'a str),
}

impl UpstreamState {
    /// It is on its way up, and has not been failing to get there.
    pub(super) fn is_coming(&self) -> bool {
        match self.phase {
            Phase::ReadingCache | Phase::Starting(_) => true,
            Phase::Due(_) => self.failures == 0 || self.has_just_died,
            Phase::Asleep | Phase::Up(_) | Phase::Off => false,
        }
    }

    /// Whether a call should not wait out the backoff: the user may have signed in, or the network be back.
    fn is_worth_a_try_for(&self, arrived: Instant) -> bool {
        matches!(self.phase, Phase::Due(_)) && self.quick_failure.is_some_and(|failed| failed < arrived)
    }

    /// Whether `call` should wait for `list`. A postponed listing is waited for only once.
    fn is_outdated_for(&self, call: &Call, list: List) -> bool {
        self.relisting.includes(list) || (self.relisting.has_postponed(list) && !call.has_asked_for_list())
    }

    /// Whether it has `list` and would not tell us of a change, or has told us and we have not asked yet.
    fn may_have_changed(&self, list: List) -> bool {
        let is_silent = self.server().is_some_and(|server| {
            server.has(list.capability()) && !server.offers(list.capability(), "listChanged")
        });
        is_silent || self.relisting.has_postponed(list)
    }

    /// More than it takes to start and list it. One that keeps changing its tools would never be ready.
    pub(super) fn longest_wait(&self) -> Duration {
        self.start_timeout() + self.request_timeout() + LISTING_WAIT
    }
}

impl Upstreams {
    pub fn is_reading_caches(&self) -> bool {
        self.states.iter().any(|state| state.phase == Phase::ReadingCache)
    }

    pub fn is_listing(&self, id: &str, list: List) -> bool {
        self.state(id).is_some_and(|state| state.relisting.includes(list))
    }

    /// Whether some upstream's tools are about to be known, or known better.
    pub fn lacks_listings(&self) -> bool {
        self.states.iter().any(|state| match state.phase {
            Phase::Up(_) => state.relisting.includes(List::Tools),
            Phase::Off => false,
            _ => state.listing.is_none() && state.failures == 0,
        })
    }

    /// Whether `id` may soon list a tool that the catalog lacks.
    pub fn may_yet_list(&self, id: &str, call: &Call, cx: &Context) -> bool {
        self.state(id).is_some_and(|state| {
            let is_untried = state.phase == Phase::Asleep
                && (state.listing.is_none() || cx.options.start == Start::OnDemand);
            state.is_coming()
                || state.is_worth_a_try_for(call.arrived)
                || state.is_outdated_for(call, List::Tools)
                || (is_untried && state.failures == 0)
        })
    }

    /// Whether a connected upstream is being asked for `list`, or should be.
    pub fn may_be_stale(&self, list: List, call: &Call) -> bool {
        self.states.iter().filter(|state| state.is_up()).any(|state| {
            state.relisting.includes(list) || (!call.has_asked_for_list() && state.may_have_changed(list))
        })
    }

    pub fn readiness(&self, id: &str, call: &Call, cx: &Context) -> Readiness<'_> {
        let Some(state) = self.state(id) else { return Readiness::Down("is disabled") };
        let link = self.link_for(&Owner::of(call), id, cx).and_then(|link| self.links.get(&link));
        let is_full = || {
            self.links().filter(|link| link.upstream == id).count()
                > cx.config.settings.limits.processes.get()
        };
        match (state.phase, link) {
            _ if state.is_restarting => Readiness::Soon,
            (Phase::Up(_), Some(link)) => match &link.state {
                State::Failed { cause, at } if *at >= call.arrived => Readiness::Down(cause),
                _ if cx.config.pins.contains_key(id) && state.is_outdated_for(call, List::Tools) => {
                    Readiness::Soon
                }
                _ if state.awaits_roots(cx.now) && call.method == "tools/call" => Readiness::Soon,
                _ if link.is_ready(call.peer.log_level, cx.now) => Readiness::Ready,
                _ => Readiness::Soon,
            },
            (Phase::Up(_), None) if is_full() => {
                Readiness::Down("has as many isolated sessions as limits.processes in toolfunnel.json allows")
            }
            (Phase::Up(_) | Phase::Asleep, _) => Readiness::Soon,
            _ if state.is_coming() || state.is_worth_a_try_for(call.arrived) => Readiness::Soon,
            _ => Readiness::Down(state.last_error.as_deref().unwrap_or("is off")),
        }
    }

    pub fn longest_wait(&self, id: &str) -> Duration {
        self.state(id).map_or(LISTING_WAIT, UpstreamState::longest_wait)
    }

    /// Starts what `call` waits for. Returns whether that was a listing, which a call may ask for only once.
    pub fn provide(&mut self, need: &Need, call: &Call, cx: &mut Context) -> bool {
        match need {
            Need::Caches => {}
            Need::Listings => {
                for id in self.ids_where(|state| state.phase == Phase::Asleep && state.listing.is_none()) {
                    self.start(&id, cx);
                }
            }
            Need::Fresh(_) if call.has_asked_for_list() => {}
            Need::Fresh(list) => {
                for id in self.ids_where(|state| state.may_have_changed(*list)) {
                    self.list_now(&id, &[*list], cx);
                }
                return true;
            }
            Need::Upstream(id) => match self.state(id).filter(|state| !state.is_restarting) {
                Some(state) if state.phase == Phase::Asleep || state.is_worth_a_try_for(call.arrived) => {
                    self.start(id, cx)
                }
                Some(state) if state.is_up() => {
                    let is_postponed =
                        state.is_outdated_for(call, List::Tools) && !state.relisting.includes(List::Tools);
                    self.prepare_link(id, call, cx);
                    if is_postponed {
                        self.list_now(id, &[List::Tools], cx);
                    }
                    return is_postponed;
                }
                _ => {}
            },
        }
        false
    }

    /// Sees that the call's owner has a link, and that the link has its log level.
    fn prepare_link(&mut self, id: &str, call: &Call, cx: &mut Context) {
        if let Some(link) = self.link_for(&Owner::of(call), id, cx) {
            match self.links.get_mut(&link).filter(|link| !matches!(link.state, State::Failed { .. })) {
                Some(link) => return link.lower_level(call.peer.log_level, cx),
                None => drop(self.links.remove(&link)),
            }
        }
        if let Some(hello) = self.hello(id, Some(&call.peer), cx) {
            self.start_link(id, Some(Owner::of(call)), hello, cx);
        }
    }
}
