//! Tells the CLI, the console and the management tools how the upstreams stand.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use crossbeam_channel::Sender;

use super::{Phase, UpstreamState, Upstreams};
use crate::dispatch::context::{Check, Context, Effect};
use crate::manage::{Snapshot, StderrTail, Wait};
use crate::wire::List;

/// A request for a [`Snapshot`].
pub struct Inspection {
    pub wait: Wait,
    pub reply: Sender<Snapshot>,
}

impl Upstreams {
    pub fn inspect(&mut self, inspection: Inspection, cx: &mut Context) {
        for id in self.ids_where(|state| inspection.wait.covers(state.id())) {
            match (self.state(&id).map(|state| state.phase), &inspection.wait) {
                (Some(Phase::Up(_)), Wait::Refreshed(_)) => self.list_all(&id, cx),
                (Some(Phase::Up(_)), Wait::Reconnected(_)) => self.put_to_sleep(&id, "was reconnected", cx),
                (Some(Phase::Due(_) | Phase::Off), Wait::Refreshed(_) | Wait::Reconnected(_)) => {
                    self.start(&id, cx)
                }
                _ => {}
            }
        }
        let longest_wait = self.states.iter().map(UpstreamState::longest_wait).max();
        self.inspections.push((inspection, cx.now + longest_wait.unwrap_or_default()));
    }

    /// Takes the inspections that have nothing more to wait for.
    pub fn due_inspections(&mut self, cx: &mut Context) -> Vec<Sender<Snapshot>> {
        let mut due = Vec::new();
        for (inspection, deadline) in std::mem::take(&mut self.inspections) {
            let is_covered = |state: &UpstreamState| inspection.wait.covers(state.id());
            let is_explicit = matches!(inspection.wait, Wait::Refreshed(_) | Wait::Reconnected(_));
            let needs_start = |state: &UpstreamState| {
                (state.phase, state.failures) == (Phase::Asleep, 0)
                    && (is_explicit || cx.copy_elsewhere(state.id()).is_none())
                    && (state.listing.is_none() || !matches!(inspection.wait, Wait::Listed))
            };
            for id in self.ids_where(|state| is_covered(state) && needs_start(state)) {
                self.start(&id, cx);
            }
            let is_pending = |state: &UpstreamState| {
                state.is_coming() || List::ALL.into_iter().any(|list| state.relisting.includes(list))
            };
            let is_early = self.is_reading_caches()
                || self.states.iter().any(|state| is_covered(state) && is_pending(state));
            if is_early && cx.now < deadline {
                self.inspections.push((inspection, deadline));
                cx.emit(Effect::Later(deadline, Check::Waiting));
            } else {
                due.push(inspection.reply);
            }
        }
        due
    }

    pub fn stderr_tail(&self) -> StderrTail {
        let connection = |state: &UpstreamState| {
            Some((state.id().to_owned(), Arc::downgrade(self.links.get(&state.link?)?.connection()?)))
        };
        let connections: HashMap<_, _> = self.states.iter().filter_map(connection).collect();
        Box::new(move |id| {
            let connection = connections.get(id).and_then(Weak::upgrade);
            connection.map(|connection| connection.stderr_tail()).unwrap_or_default()
        })
    }
}
