//! Tells the CLI, the console and the management tools how things stand.

use std::sync::Arc;

use crossbeam_channel::Sender;

use super::upstreams::{Phase, UpstreamState};
use super::{Dispatcher, Timer};
use crate::catalog::{Catalog, State, UpstreamStatus};
use crate::home::Config;
use crate::home::expose::Upstream;
use crate::manage::{Snapshot, Wait};
use crate::wire::List;

/// A request for a [`Snapshot`].
pub struct Inspection {
    pub wait: Wait,
    pub reply: Sender<Snapshot>,
}

impl UpstreamState {
    fn status(&self) -> UpstreamStatus {
        let state = match self.phase {
            Phase::Up(_) => State::Connected,
            Phase::Asleep if self.failures == 0 => State::Idle,
            Phase::Recalling | Phase::Starting(_) | Phase::Due(_) if self.failures == 0 => State::Starting,
            Phase::Starting(_) => State::Starting,
            _ => State::Down,
        };
        UpstreamStatus {
            id: self.id().to_owned(),
            state,
            revision: self.stock.as_ref().map(|stock| stock.raw_listing.server.revision),
            tools: self.stock.as_ref().map_or(0, |stock| stock.parsed.tools.len()),
            last_error: self.last_error.clone(),
        }
    }
}

impl Dispatcher {
    pub(super) fn statuses(&self) -> Vec<UpstreamStatus> {
        let status = |upstream: &Arc<Upstream>| {
            let id = upstream.entry.id.clone();
            let disabled =
                || UpstreamStatus { id, state: State::Disabled, revision: None, tools: 0, last_error: None };
            self.served(&upstream.entry.id).map_or_else(disabled, UpstreamState::status)
        };
        self.config.upstreams.iter().map(status).collect()
    }

    pub(super) fn inspect(&mut self, inspection: Inspection) {
        for id in self.ids_where(|served| inspection.wait.covers(served.id())) {
            match (self.served(&id).map(|served| served.phase), &inspection.wait) {
                (Some(Phase::Up(_)), Wait::Refreshed(_)) => self.mark_all_stale(&id),
                (Some(Phase::Up(_)), Wait::Reconnected(_)) => self.put_to_sleep(&id, "was reconnected"),
                (Some(Phase::Due(_) | Phase::Off), Wait::Refreshed(_) | Wait::Reconnected(_)) => {
                    self.start(&id)
                }
                _ => {}
            }
        }
        let longest_wait = self.upstreams.iter().map(|served| self.longest_wait(served.id())).max();
        self.inspections.push((inspection, self.now + longest_wait.unwrap_or_default()));
        self.should_wake = true;
    }

    /// Does what `toolfunnel refresh` has asked of every gateway since the configuration was `last`.
    pub(super) fn refresh_as_asked(&mut self, last: &Config) {
        for id in Arc::clone(&self.config.refreshes).since(&last.refreshes) {
            let (reply, _) = crossbeam_channel::bounded(1);
            self.inspect(Inspection { wait: Wait::Refreshed(Some(id.clone())), reply });
        }
    }

    pub(super) fn mark_all_stale(&mut self, id: &str) {
        for list in List::ALL {
            self.mark_stale(id, list);
        }
    }

    pub(super) fn answer_inspections(&mut self) {
        for (inspection, deadline) in std::mem::take(&mut self.inspections) {
            let is_covered = |served: &UpstreamState| inspection.wait.covers(served.id());
            let needs_start =
                |served: &UpstreamState| served.stock.is_none() || !matches!(inspection.wait, Wait::Listed);
            for id in self.ids_where(|served| {
                is_covered(served)
                    && served.phase == Phase::Asleep
                    && served.failures == 0
                    && needs_start(served)
            }) {
                self.start(&id);
            }
            let is_pending = |served: &UpstreamState| {
                served.is_coming() || List::ALL.into_iter().any(|list| served.is_listing(list))
            };
            let is_early = self.is_recalling()
                || self.upstreams.iter().any(|served| is_covered(served) && is_pending(served));
            let catalog = if is_early && self.now < deadline { None } else { self.catalog() };
            if let Some(catalog) = catalog {
                let _ = inspection.reply.try_send(self.snapshot(catalog));
            } else {
                self.inspections.push((inspection, deadline));
                self.timers.extend((self.now < deadline).then_some((deadline, Timer::Wake)));
            }
        }
    }

    fn snapshot(&self, catalog: Arc<Catalog>) -> Snapshot {
        let connection = |served: &UpstreamState| {
            Some((served.id().to_owned(), Arc::downgrade(self.links.get(&served.link?)?.connection()?)))
        };
        let connections: std::collections::HashMap<_, _> =
            self.upstreams.iter().filter_map(connection).collect();
        Snapshot {
            catalog,
            upstreams: self.statuses(),
            counters: self.counters.iter().map(|(tool, counter)| (tool.clone(), *counter)).collect(),
            stderr_tail: Box::new(move |id| {
                connections
                    .get(id)
                    .and_then(std::sync::Weak::upgrade)
                    .map(|connection| connection.stderr_tail())
                    .unwrap_or_default()
            }),
        }
    }
}
