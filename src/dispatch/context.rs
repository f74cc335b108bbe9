//! What every part of the dispatcher shares, and what a part leaves for the loop to carry out.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use super::{CallId, Event, Handle, Job, LinkId, Options, SessionId, Update};
use crate::common::Slots;
use crate::home::Config;
use crate::home::expose::Selection;
use crate::journal::Journal;
use crate::manage::running::{self, RunningUpstream};
use crate::upstream::UpstreamEvent;
use crate::wire::{Json, Object, Peer};

pub struct Context {
    pub now: Instant,
    /// When the gateway started.
    pub launched: Instant,
    pub options: Options,
    pub config: Arc<Config>,
    /// Who we say that we are: under a wrap, the wrapped server.
    pub identity: Json,
    pub journal: Journal,
    /// For hooks and local tools.
    pub processes: Slots,
    /// The upstreams that are starting, and since when.
    pub starting: HashMap<String, Instant>,
    pub first_client: Option<Arc<Peer>>,
    /// Each URI that a client has given an upstream as a root. The gate tries relative paths against them.
    pub roots: Arc<Vec<String>>,
    pub todo: Todo,
}

/// What is left for the loop to do.
#[derive(Default)]
pub struct Todo {
    pub effects: VecDeque<Effect>,
    pub timers: BTreeSet<(Instant, Check)>,
    /// To be started once the turn is over.
    pub jobs: Vec<Job>,
    /// Something that calls wait for may have happened.
    pub should_wake: bool,
    /// Something that a snapshot shows may have changed.
    pub has_changed: bool,
}

/// What one part needs of another.
pub enum Effect {
    /// An upstream has answered this call, or never will.
    Update(CallId, Update),
    /// The server said this before its link was up.
    Heard(LinkId, UpstreamEvent),
    Check(Check),
    /// This call has waited for its turn, and may now be routed.
    Admitted(CallId),
    /// An upstream's listing has changed.
    Listed {
        has_other_tools: bool,
    },
    /// This link may not know all of the clients' subscriptions and log levels.
    Sync(LinkId),
    /// This link has ended, so its questions need no answer.
    Closed(LinkId),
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
    pub fn new(now: Instant, options: Options, config: Arc<Config>, journal: Journal) -> Context {
        Context {
            now,
            launched: now,
            options,
            identity: config.settings.server_info(),
            processes: Slots::new(config.settings.limits.processes.get()),
            config,
            journal,
            starting: HashMap::new(),
            first_client: None,
            roots: Arc::default(),
            todo: Todo::default(),
        }
    }

    pub fn copy_elsewhere(&self, upstream: &str) -> Option<&RunningUpstream> {
        running::best_copy(&self.options.others, upstream, &self.config)
    }

    /// Whether our only client used its servers directly before, and so can fall back on the legacy era if they need
    /// that: we stand in a server's place, or `connect` has named the client.
    pub fn may_decline_modern_era(&self) -> bool {
        let Options { has_one_client, overrides, client_name, .. } = &self.options;
        let is_in_place = overrides.wrapped.is_some() || matches!(overrides.selection, Selection::One(_));
        *has_one_client && self.config.settings.serve_legacy && (is_in_place || client_name.is_some())
    }

    /// A server may go on using a root that its client has withdrawn, so only the oldest of very many are dropped.
    pub fn note_roots(&mut self, answer: &Object) {
        const MOST_ROOTS: usize = 256;
        let roots = Arc::make_mut(&mut self.roots);
        for uri in answer.objects("roots").iter().take(MOST_ROOTS).filter_map(|root| root.str("uri")) {
            roots.retain(|known| *known != uri);
            roots.push(uri.into_owned());
        }
        roots.drain(..roots.len().saturating_sub(MOST_ROOTS));
    }

    pub fn emit(&mut self, effect: Effect) {
        self.todo.effects.push_back(effect);
    }

    /// Has a worker run `job`. `on_failure` stands in for its result if it panics or finds no thread.
    pub fn start_job(&mut self, on_failure: Event, job: impl FnOnce(&Handle) -> Event + Send + 'static) {
        self.todo.jobs.push(Job { run: Box::new(job), on_failure });
    }

    /// Sets a timer, unless the same check comes sooner. So a check must set again each timer that it still needs.
    pub fn check_by(&mut self, due: Instant, check: Check) {
        if !self.todo.timers.iter().take_while(|(at, _)| *at <= due).any(|(_, set)| *set == check) {
            self.todo.timers.insert((due, check));
        }
    }

    /// Takes the first timer that has run out.
    pub fn next_due(&mut self) -> Option<Check> {
        self.todo.timers.first().filter(|(due, _)| *due <= self.now)?;
        self.todo.timers.pop_first().map(|(_, check)| check)
    }

    /// Says that something may have happened that calls wait for.
    pub fn wake(&mut self) {
        (self.todo.should_wake, self.todo.has_changed) = (true, true);
    }

    pub fn wake_at(&mut self, due: Instant) {
        self.todo.timers.insert((due, Check::Waiting));
    }
}
