//! Whether a call has to wait for an upstream, and setting off what it waits for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::call::{Call, CallId};
use super::link::Link;
use super::logging::needs_lowering;
use super::route::{Need, PATIENCE, Step};
use super::session::SessionId;
use super::upstreams::Phase;
use super::{Dispatcher, Start};
use crate::wire::{List, Peer, code};

impl Dispatcher {
    pub(super) fn is_recalling(&self) -> bool {
        self.upstreams.iter().any(|served| served.phase == Phase::Recalling)
    }

    pub(super) fn is_listing(&self, id: &str, list: List) -> bool {
        self.served(id).is_some_and(|served| served.is_listing(list))
    }

    /// Whether some upstream's tools are about to be known, or known better.
    pub(super) fn lacks_catalogs(&self) -> bool {
        self.upstreams.iter().any(|served| match served.phase {
            Phase::Up(_) => served.is_listing(List::Tools),
            Phase::Off => false,
            _ => served.stock.is_none() && served.failures == 0,
        })
    }

    /// Whether `id` may soon list a tool that the catalog lacks.
    pub(super) fn may_yet_list(&self, call: &Call, id: &str) -> bool {
        self.served(id).is_some_and(|served| {
            let is_untried = served.phase == Phase::Asleep
                && (served.stock.is_none() || self.options.start == Start::OnDemand);
            served.is_coming()
                || served.is_worth_a_try_for(call.arrived)
                || served.is_listing(List::Tools)
                || (is_untried && served.failures == 0)
        })
    }

    /// Whether a connected upstream is being asked for `list`, or should be because it announces no changes.
    pub(super) fn may_be_stale(&self, list: List, has_asked: bool) -> bool {
        let mut connected = self.upstreams.iter().filter(|served| matches!(served.phase, Phase::Up(_)));
        connected.any(|served| served.is_listing(list) || (!has_asked && self.keeps_quiet(served.id(), list)))
    }

    fn keeps_quiet(&self, id: &str, list: List) -> bool {
        self.server(id).is_some_and(|server| {
            server.has(list.capability()) && !server.offers(list.capability(), "listChanged")
        })
    }

    /// What to do with `call` if `id` cannot take it now.
    pub(super) fn unless_ready(&self, call: &Call, id: &str) -> Option<Step> {
        let down = |cause: &str| {
            Some(Step::Reply(
                call.failure(code::INTERNAL, &format!("The upstream {id:?} is down: it {cause}")),
            ))
        };
        let Some(served) = self.served(id) else { return down("is disabled") };
        let link = self.link_for(call.session, id).and_then(|link| self.links.get(&link));
        let awaits_pin_check = self.config.pins.contains_key(id) && served.is_listing(List::Tools);
        let is_ready = match (served.phase, link) {
            (Phase::Up(_), Some(link)) => match link.failure_since(call.arrived) {
                Some(cause) => return down(cause),
                None => {
                    link.is_settled(self.now)
                        && !awaits_pin_check
                        && !needs_lowering(link, call.peer.log_level)
                }
            },
            (Phase::Up(_), None)
                if self.links.values().filter(|link| link.upstream == id).count()
                    > self.config.settings.limits.processes.get() =>
            {
                return down("has as many isolated sessions as limits.processes in toolfunnel.json allows");
            }
            (Phase::Up(_) | Phase::Asleep, _) => false,
            _ if served.is_coming() || served.is_worth_a_try_for(call.arrived) => false,
            _ => return down(served.last_error.as_deref().unwrap_or("is off")),
        };
        (!is_ready).then(|| Step::Await(Need::Upstream(id.to_owned())))
    }

    /// More than it takes to start and list `id`. One that keeps changing its tools would never be ready.
    pub(super) fn longest_wait(&self, id: &str) -> Duration {
        self.start_timeout(id) + self.request_timeout(id) + PATIENCE
    }

    /// Sets off what the call needs, and puts it on the waiting list.
    pub(super) fn wait_for(&mut self, id: CallId, need: Need) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        let waited = self.now - *call.waiting_since.get_or_insert(self.now);
        let (session, peer, arrived) = (call.session, Arc::clone(&call.peer), call.arrived);
        let mut look_again = Some(PATIENCE.saturating_sub(self.now - arrived)).filter(|left| !left.is_zero());
        match need {
            Need::Caches => {}
            Need::Catalogs => {
                for upstream in
                    self.ids_where(|served| served.phase == Phase::Asleep && served.stock.is_none())
                {
                    self.start(&upstream);
                }
            }
            Need::Fresh(_) if call.has_asked_for_list => {}
            Need::Fresh(list) => {
                call.has_asked_for_list = true;
                for upstream in self.ids_where(|served| self.keeps_quiet(served.id(), list)) {
                    self.mark_stale(&upstream, list);
                }
            }
            Need::Upstream(upstream) => {
                let longest = self.longest_wait(&upstream);
                if waited >= longest {
                    let message = format!(
                        "The upstream {upstream:?} was not ready after {longest:?}, so nothing was sent."
                    );
                    return self.fail(id, code::INTERNAL, &message);
                }
                look_again = look_again.or(Some(longest - waited));
                self.rouse(&upstream, session, &peer, arrived);
            }
        }
        self.waiting.insert(id);
        self.set_deadline(id, look_again);
    }

    fn rouse(&mut self, id: &str, session: SessionId, peer: &Peer, arrived: Instant) {
        let Some(served) = self.served(id) else { return };
        if served.phase == Phase::Asleep || served.is_worth_a_try_for(arrived) {
            return self.start(id);
        }
        if !matches!(served.phase, Phase::Up(_)) {
            return;
        }
        if let Some(link) = self.link_for(session, id) {
            if !self.links.get(&link).is_some_and(Link::has_failed) {
                return self.lower_level(link, peer.log_level);
            }
            self.links.remove(&link);
        }
        if let Some(hello) = self.hello(id, Some(peer)) {
            self.start_link(id, Some(session), hello);
        }
    }
}
