//! Whether a call has to wait for an upstream, and starting what it waits for.

use std::time::Duration;

use super::link::State;
use super::{Owner, Phase, UpstreamState, Upstreams};
use crate::dispatch::route::{LISTING_WAIT, Need};
use crate::dispatch::{Call, Context, Start};
use crate::wire::List;

impl UpstreamState {
    /// It is on its way up, and has not been failing to get there.
    pub(super) fn is_coming(&self) -> bool {
        match self.phase {
            Phase::ReadingCache | Phase::Starting(_) => true,
            Phase::Due(_) => self.failures == 0 || self.has_just_died,
            Phase::Idle | Phase::Up(_) | Phase::Off => false,
        }
    }

    /// Whether `call` should not wait out the backoff: the user may have signed in, or the network be back.
    fn is_worth_a_try_for(&self, call: &Call) -> bool {
        matches!(self.phase, Phase::Due(_)) && self.quick_failure.is_some_and(|failed| failed < call.arrived)
    }

    /// Whether `call` should wait for the list of tools. A postponed listing is waited for only once.
    fn has_outdated_tools(&self, call: &Call) -> bool {
        self.is_listing(List::Tools)
            || (self.relisting.postponed.contains(&List::Tools) && !call.routing.has_asked_for_list)
    }

    /// Whether it has `list` and would not tell us of a change, or has told us and we have not asked yet.
    fn may_have_changed(&self, list: List) -> bool {
        let is_silent = self.server().is_some_and(|server| {
            server.has(list.capability()) && !server.offers(list.capability(), "listChanged")
        });
        is_silent || self.relisting.postponed.contains(&list)
    }

    /// More than it takes to start and list it. One that keeps changing its tools would never be ready.
    pub fn longest_wait(&self) -> Duration {
        self.start_timeout() + self.request_timeout() + LISTING_WAIT
    }

    /// Whether it may soon list a tool that the catalog lacks.
    pub fn may_yet_list(&self, call: &Call, cx: &Context) -> bool {
        let is_untried = (self.phase, self.failures) == (Phase::Idle, 0)
            && (self.listing.is_none() || cx.options.start == Start::OnDemand);
        is_untried || self.is_coming() || self.is_worth_a_try_for(call) || self.has_outdated_tools(call)
    }

    /// `false` means that it will be soon. The error says why it is down, and completes "it …".
    pub fn is_ready_for(&self, call: &Call, cx: &Context) -> Result<bool, &str> {
        let awaits_pins = || cx.config.pins.contains_key(self.id()) && self.has_outdated_tools(call);
        match (self.phase, self.link_for(call, cx)) {
            _ if self.is_restarting => Ok(false),
            (Phase::Up(_), Some(link)) => match &link.state {
                State::Failed { cause, at } if *at >= call.arrived => Err(cause),
                _ => Ok(link.is_ready_for(call, cx.now) && !awaits_pins()),
            },
            (Phase::Up(_), None) if self.links.len() > cx.config.settings.limits.processes.get() => {
                Err("has as many isolated sessions as limits.processes in toolfunnel.json allows")
            }
            (Phase::Up(_) | Phase::Idle, _) => Ok(false),
            _ if self.is_coming() || self.is_worth_a_try_for(call) => Ok(false),
            _ => Err(self.last_error.as_deref().unwrap_or("is off")),
        }
    }

    /// Starts the upstream, or a link for the call's owner. Sees that the link has its log level and fresh tools.
    fn prepare_for(&mut self, call: &mut Call, cx: &mut Context) {
        if self.phase == Phase::Idle || self.is_worth_a_try_for(call) {
            return self.start(cx);
        } else if !self.is_up() {
            return;
        }
        let owner = Owner::of(call);
        self.links.retain(|link| {
            link.owner.as_ref() != Some(&owner) || !matches!(link.state, State::Failed { .. })
        });
        if let Some(link) = self.link_for_mut(call, cx) {
            link.lower_level(call.peer.log_level, cx);
        } else if let Some(hello) = self.hello(Some(&call.peer), cx) {
            self.start_link(Some(owner), hello, cx);
        }
        if self.has_outdated_tools(call) && !self.is_listing(List::Tools) {
            self.list_now(&[List::Tools], cx);
            call.routing.has_asked_for_list = true;
        }
    }
}

impl Upstreams {
    pub fn is_reading_caches(&self) -> bool {
        self.states.iter().any(|state| state.phase == Phase::ReadingCache)
    }

    /// Whether some upstream's tools are about to be known, or known better.
    pub fn lacks_listings(&self) -> bool {
        self.states.iter().any(|state| match state.phase {
            Phase::Up(_) => state.is_listing(List::Tools),
            Phase::Off => false,
            _ => state.listing.is_none() && state.failures == 0,
        })
    }

    /// Whether a connected upstream is being asked for `list`, or should be.
    pub fn may_be_stale(&self, list: List, call: &Call) -> bool {
        self.states.iter().filter(|state| state.is_up()).any(|state| {
            state.is_listing(list) || (!call.routing.has_asked_for_list && state.may_have_changed(list))
        })
    }

    /// Starts what `call` waits for. It may ask for a listing only once.
    pub fn provide(&mut self, need: &Need, call: &mut Call, cx: &mut Context) {
        let has_asked = call.routing.has_asked_for_list;
        for state in &mut self.states {
            match need {
                Need::Listings if state.phase == Phase::Idle && state.listing.is_none() => state.start(cx),
                Need::Fresh(list) if !has_asked && state.may_have_changed(*list) => {
                    state.list_now(&[*list], cx)
                }
                Need::Upstream(id) if state.id() == id && !state.is_restarting => state.prepare_for(call, cx),
                _ => {}
            }
        }
        call.routing.has_asked_for_list |= matches!(need, Need::Fresh(_));
    }
}
