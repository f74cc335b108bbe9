//! The dispatcher: one thread that owns all state, and takes every call through the same phases.
//!
//! ```text
//! intake → route → judge → (approval) → run or forward → (questions) → review → reply
//! ```
//!
//! It never waits on a pipe, socket, child or lock. Slow work becomes a [`Job`], whose result comes back as an
//! [`Event`]. It never reads the clock either: each step is told the time.

mod addressee;
mod announce;
mod approval;
mod call;
mod cataloguing;
mod client;
mod event;
mod expiring;
mod forward;
mod gateway;
mod inquiry;
mod inspection;
mod intake;
mod introduction;
mod isolation;
mod judge;
mod link;
mod logging;
mod notice;
mod parking;
mod question;
mod readiness;
mod record;
mod rounds;
mod route;
mod route_offers;
mod route_subscription;
mod route_tools;
mod route_wrap;
mod session;
#[cfg(test)]
mod simulation;
mod stock;
mod subscription;
mod upstreams;

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

pub use client::{Client, Outlet, Via};
pub use gateway::{Gateway, Handle, Options, Start};

use self::announce::Announcer;
use self::call::{Call, CallId};
use self::cataloguing::Cataloguer;
use self::event::{Event, Job};
use self::inspection::Inspection;
use self::link::{Link, LinkId};
use self::question::Relayed;
use self::session::{Session, SessionId};
use self::upstreams::UpstreamState;
use crate::common::{ByNumber, Slots};
use crate::gate::ToolPolicy;
use crate::home::Config;
use crate::journal::Journal;
use crate::manage::Counter;
use crate::os;
use crate::wire::{Json, Peer};

/// Something that is due at a time.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Timer {
    Call(CallId),
    Session(SessionId),
    Upstream(String),
    /// Look again at everything that waits.
    Wake,
}

struct Dispatcher {
    now: Instant,
    launched: Instant,
    options: Options,
    config: Arc<Config>,
    server_info: Json,
    cataloguer: Cataloguer,
    /// By tool id, for the present catalog.
    policies: RefCell<HashMap<String, Arc<ToolPolicy>>>,
    announcer: Announcer,

    sessions: ByNumber<SessionId, Session>,
    /// The client that launched us over stdio, or the program that embeds us.
    launcher: Option<SessionId>,
    first_client: Option<Arc<Peer>>,

    /// The one table of pending requests. Only the removal of an entry sends a reply.
    calls: ByNumber<CallId, Call>,
    /// Calls that wait for an upstream, oldest first.
    waiting: BTreeSet<CallId>,
    /// Calls whose modern client has been sent away for input, by their `requestState`.
    parked: HashMap<String, CallId>,
    /// Our requests to legacy clients, by their id.
    relayed: ByNumber<u64, Relayed>,
    listeners: BTreeSet<CallId>,

    /// In the order of the configuration.
    upstreams: Vec<UpstreamState>,
    links: ByNumber<LinkId, Link>,
    /// Each with the time at which it is answered, however things stand.
    inspections: Vec<(Inspection, Instant)>,

    timers: BTreeSet<(Instant, Timer)>,
    /// Set when something that calls wait for may have happened.
    should_wake: bool,
    /// For the loop to start once the step is over.
    jobs: Vec<Job>,
    processes: Slots,
    journal: Journal,
    counters: HashMap<String, Counter>,
    last_id: u64,
    is_stopping: bool,
}

impl Dispatcher {
    fn new(now: Instant, options: Options, config: Arc<Config>, journal: Journal) -> Dispatcher {
        let mut dispatcher = Dispatcher {
            now,
            launched: now,
            options,
            server_info: config.settings.server_info(),
            processes: Slots::new(config.settings.limits.processes.get()),
            config,
            cataloguer: Cataloguer::default(),
            policies: RefCell::default(),
            announcer: Announcer::default(),
            sessions: ByNumber::default(),
            launcher: None,
            first_client: None,
            calls: ByNumber::default(),
            waiting: BTreeSet::new(),
            parked: HashMap::new(),
            relayed: ByNumber::default(),
            listeners: BTreeSet::new(),
            upstreams: Vec::new(),
            links: ByNumber::default(),
            inspections: Vec::new(),
            timers: BTreeSet::new(),
            should_wake: false,
            jobs: Vec::new(),
            journal,
            counters: HashMap::new(),
            last_id: 0,
            is_stopping: false,
        };
        dispatcher.config.problems.iter().for_each(os::note);
        dispatcher.journal.configure(&dispatcher.config.log);
        dispatcher.reconcile_upstreams();
        dispatcher.forget_catalog();
        dispatcher
    }

    /// Takes one event, or only the passing of time.
    fn step(&mut self, now: Instant, event: Option<Event>) {
        self.now = now;
        match event {
            None => {}
            Some(Event::Client(session, input)) => self.on_input(session, input),
            Some(Event::Call(call, work)) => self.on_work(call, work),
            Some(Event::Link(link, report)) => self.on_report(link, report),
            Some(Event::Recalled { fingerprint, stock }) => self.on_recalled(&fingerprint, stock),
            Some(Event::Built(catalog)) => self.on_built(catalog),
            Some(Event::Reloaded(config)) => self.reload(config),
            Some(Event::Inspect(inspection)) => self.inspect(inspection),
            Some(Event::Stop) => self.stop(),
        }
        while self.timers.first().is_some_and(|(due, _)| *due <= now) {
            match self.timers.pop_first().map(|(_, timer)| timer) {
                Some(Timer::Call(call)) => self.on_deadline(call),
                Some(Timer::Session(id)) => self.look_for_room(id),
                Some(Timer::Upstream(id)) => self.tend(&id),
                Some(Timer::Wake) | None => self.should_wake = true,
            }
        }
        while std::mem::take(&mut self.should_wake) {
            self.wake();
        }
    }

    /// Ends a run of steps: whatever they have to say leaves together.
    fn end_turn(&mut self) {
        self.announce_changes();
        self.links.values().filter_map(Link::connection).for_each(|connection| connection.flush());
        if let Some(launcher) = self.launcher.and_then(|id| self.sessions.get(&id)) {
            launcher.flush();
        }
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.timers.first().map(|(due, _)| *due)
    }

    fn wake(&mut self) {
        for call in std::mem::take(&mut self.waiting) {
            self.advance(call);
        }
        self.answer_inspections();
    }

    fn reload(&mut self, config: Arc<Config>) {
        config.problems.iter().filter(|problem| !self.config.problems.contains(problem)).for_each(os::note);
        if config.settings.limits.processes != self.config.settings.limits.processes {
            self.processes = Slots::new(config.settings.limits.processes.get());
        }
        // An edit made by hand has no other record, not even one that ends the log.
        self.journal.record("reload", None, || {
            let fault = config.policy_fault().map(|fault| fault.path.display().to_string());
            crate::wire::Object::new().with("logEnabled", config.log.enabled).with_some("broken", fault)
        });
        self.journal.configure(&config.log);
        self.server_info = config.settings.server_info();
        let last = std::mem::replace(&mut self.config, config);
        self.forget_catalog();
        self.reconcile_upstreams();
        self.refresh_as_asked(&last);
        // Under a wrap only the tools were listed.
        if let Some(unwrapped) = last.wrapped.as_ref().filter(|id| !self.config.wraps(id)) {
            self.mark_all_stale(unwrapped);
        }
    }

    /// Takes no more calls. Those in flight are finished, or let go if they would never end.
    fn stop(&mut self) {
        self.is_stopping = true;
        self.turn_away_queued();
        for call in self.listeners.clone() {
            self.end_listening(call);
        }
        for call in self.parked.values().copied().collect::<Vec<_>>() {
            self.abandon(call, "the gateway is stopping");
        }
    }

    fn calls_under_way(&self) -> usize {
        self.calls.len().saturating_sub(self.parked.len() + self.listeners.len())
    }

    fn is_done(&self) -> bool {
        self.is_stopping && self.calls.len() == self.parked.len()
    }

    fn next_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }
}
