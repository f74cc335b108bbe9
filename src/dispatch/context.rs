//! What every part of the dispatcher may read, and the effects that a part leaves for the loop to carry out.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use super::Options;
use super::calls::CallId;
use super::event::{Event, Job};
use super::sessions::SessionId;
use super::upstreams::LinkId;
use crate::dispatch::Handle;
use crate::home::Config;
use crate::home::expose::Selection;
use crate::journal::Journal;
use crate::manage::running::{self, RunningUpstream};
use crate::wire::{Json, Object};

pub struct Context {
    pub now: Instant,
    pub options: Options,
    pub config: Arc<Config>,
    /// Our name and version under `config`.
    pub server_info: Json,
    pub journal: Journal,
    /// Each URI that a client has given an upstream as a root. The gate tries relative paths against them.
    pub roots: Arc<Vec<String>>,
    pub effects: VecDeque<Effect>,
}

/// What one part needs of the loop or of another part.
pub enum Effect {
    Start(Job),
    Later(Instant, Check),
    Now(Check),
    /// These calls have waited for their turn, and may now be routed.
    Admitted(Vec<CallId>),
    /// An upstream's listing has changed.
    Listed {
        has_other_tools: bool,
    },
    /// This link may not know all of the clients' subscriptions and log levels.
    Sync(LinkId),
    /// A link has ended with these calls unanswered.
    Closed {
        link: LinkId,
        calls: Vec<CallId>,
        message: String,
    },
}

/// Something to look at again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Check {
    /// Whether a client that had stopped reading reads again.
    Session(SessionId),
    /// Whether an upstream is due to be started, listed or stopped.
    Upstream(String),
    /// Every call and inspection that waits for an upstream.
    Waiting,
}

impl Context {
    pub fn copy_elsewhere(&self, upstream: &str) -> Option<&RunningUpstream> {
        running::best_copy(&self.options.others, upstream, &self.config)
    }

    pub fn emit(&mut self, effect: Effect) {
        self.effects.push_back(effect);
    }

    /// Whether our only client used its servers directly before, and so can fall back on the legacy era if they need
    /// that: we stand in a server's place, or `connect` has named the client.
    pub fn may_decline_modern_era(&self) -> bool {
        let Options { has_one_client, overrides, client_name, .. } = &self.options;
        let is_in_place = overrides.wrapped.is_some() || matches!(overrides.selection, Selection::One(_));
        *has_one_client && self.config.settings.serve_legacy && (is_in_place || client_name.is_some())
    }

    /// Has a worker run `job`. `on_failure` stands in for its result if it panics or finds no thread.
    pub fn start_job(&mut self, on_failure: Event, job: impl FnOnce(&Handle) -> Event + Send + 'static) {
        self.emit(Effect::Start(Job { run: Box::new(job), on_failure }));
    }

    /// A server may go on using a root that its client has withdrawn, so only the oldest of very many are dropped.
    pub fn note_roots(&mut self, answer: &Object) {
        const MOST_ROOTS: usize = 256;
        let (roots, given) =
            (Arc::make_mut(&mut self.roots), answer.read::<Vec<Object>>("roots").unwrap_or_default());
        for uri in given.iter().take(MOST_ROOTS).filter_map(|root| root.str("uri")) {
            roots.retain(|known| *known != uri);
            roots.push(uri.into_owned());
        }
        roots.drain(..roots.len().saturating_sub(MOST_ROOTS));
    }

    /// Says that something may have happened that calls wait for.
    pub fn wake(&mut self) {
        self.emit(Effect::Now(Check::Waiting));
    }
}
