//! Tells the CLI, the console and the management tools how the upstreams stand.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use crossbeam_channel::Sender;

use super::{Phase, UpstreamState, Upstreams};
use crate::catalog::{State, UpstreamStatus};
use crate::dispatch::Context;
use crate::manage::{Snapshot, StderrTail, Wait};
use crate::wire::List;

/// A request for a [`Snapshot`].
pub struct Inspection {
    pub wait: Wait,
    pub reply: Sender<Snapshot>,
}

impl Upstreams {
    pub fn inspect(&mut self, inspection: Inspection, cx: &mut Context) {
        for state in self.iter_mut().filter(|state| inspection.wait.covers(state.id())) {
            match (state.phase, &inspection.wait) {
                (Phase::Up(_), Wait::Refreshed(_)) => state.list_now(&List::ALL, cx),
                (Phase::Up(_), Wait::Reconnected(_)) => state.stop("was reconnected", cx),
                (Phase::Due(_) | Phase::Off, Wait::Refreshed(_) | Wait::Reconnected(_)) => state.start(cx),
                _ => {}
            }
        }
        let longest_wait = self.states.iter().map(UpstreamState::longest_wait).max();
        self.inspections.push((inspection, cx.now + longest_wait.unwrap_or_default()));
        cx.todo.should_wake = true;
    }

    /// Starts what the inspections wait for, and takes those that have nothing more to wait for.
    pub fn due_inspections(&mut self, cx: &mut Context) -> Vec<Sender<Snapshot>> {
        let mut due = Vec::new();
        for (inspection, deadline) in std::mem::take(&mut self.inspections) {
            let (wait, mut is_early) = (&inspection.wait, self.is_reading_caches());
            let is_explicit = matches!(wait, Wait::Refreshed(_) | Wait::Reconnected(_));
            for state in self.iter_mut().filter(|state| wait.covers(state.id())) {
                if (state.phase, state.failures) == (Phase::Idle, 0)
                    && (is_explicit || cx.copy_elsewhere(state.id()).is_none())
                    && (state.listing.is_none() || !matches!(wait, Wait::Listed))
                {
                    state.start(cx);
                }
                is_early |= state.is_coming() || List::ALL.into_iter().any(|list| state.is_listing(list));
            }
            if is_early && cx.now < deadline {
                self.inspections.push((inspection, deadline));
                cx.wake_at(deadline);
            } else {
                due.push(inspection.reply);
            }
        }
        due
    }

    /// Disabled upstreams too.
    pub fn statuses(&self, cx: &Context) -> Vec<UpstreamStatus> {
        let status = |id: &str| {
            let state = self.get(id);
            let listing = state.and_then(|state| state.listing.as_ref());
            UpstreamStatus {
                id: id.to_owned(),
                state: state.map_or(State::Disabled, shown_state),
                revision: listing.map(|listing| listing.raw.server.revision),
                version: listing.and_then(|listing| listing.raw.server.info.fields().read("version")),
                tools: listing.map_or(0, |listing| listing.parsed.tools.len()),
                last_error: state.and_then(|state| state.last_error.clone()),
            }
        };
        cx.config.upstreams.iter().map(|upstream| status(&upstream.entry.id)).collect()
    }

    pub fn stderr_tail(&self) -> StderrTail {
        let connections: HashMap<_, _> = (self.links().filter(|link| link.owner.is_none()))
            .filter_map(|link| Some((link.upstream.clone(), Arc::downgrade(link.connection()?))))
            .collect();
        Box::new(move |id| {
            let connection = connections.get(id).and_then(Weak::upgrade);
            connection.map(|connection| connection.stderr_tail()).unwrap_or_default()
        })
    }
}

fn shown_state(state: &UpstreamState) -> State {
    match (state.phase, state.failures) {
        (Phase::Up(_), _) => State::Connected,
        (Phase::Idle, 0) => State::Idle,
        (Phase::Starting(_), _) | (Phase::ReadingCache | Phase::Due(_), 0) => State::Starting,
        _ => State::Down,
    }
}
