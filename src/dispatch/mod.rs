//! The dispatcher: one thread that owns all state, and takes every call along the path in `pipeline`.
//!
//! It never waits on a pipe, socket, child or lock. Slow work becomes a [`Job`], whose result comes back as an
//! [`Event`]. It never reads the clock either: each step is told the time.
//!
//! Each part keeps its state to itself, and emits an [`Effect`] for what it needs of another. Only this file,
//! `pipeline`, `forwarding`, `asking` and `notices` combine the parts.

mod asking;
mod calls;
mod catalogs;
mod client;
mod context;
mod event;
mod forwarding;
mod gateway;
mod intake;
mod notices;
mod pipeline;
mod questions;
mod redaction;
mod route;
mod sessions;
#[cfg(test)]
mod simulation;
mod subscriptions;
mod upstreams;

use std::sync::Arc;
use std::time::Instant;

pub use client::{Client, Deliver, Outlet, Via};
pub use gateway::{Gateway, Handle, Options, Start};

use self::calls::{Action, Call, CallId, Calls, Run, Stage, record};
use self::catalogs::Catalogs;
use self::context::{Check, Context, Effect};
use self::event::{Event, Input, Job, Report, Update};
use self::intake::ClientRequest;
use self::questions::{Asker, Question, Questions};
use self::sessions::{SessionId, Sessions};
use self::subscriptions::{Listener, Subscription, Subscriptions};
use self::upstreams::{Inspection, Link, LinkId, Owner, Upstreams};
use crate::common::Slots;
use crate::home::Config;
use crate::journal::{Journal, Unrecorded};
use crate::manage::{Snapshot, Wait};
use crate::os;
use crate::wire::{List, Object, RpcError};

const STOPPING: &str = "the gateway is stopping";

struct Dispatcher {
    cx: Context,
    sessions: Sessions,
    calls: Calls,
    questions: Questions,
    subscriptions: Subscriptions,
    upstreams: Upstreams,
    catalogs: Catalogs,
    counters: record::Counters,
    is_stopping: bool,
}

impl Dispatcher {
    fn new(now: Instant, options: Options, config: Arc<Config>, journal: Journal) -> Dispatcher {
        config.problems.iter().filter(|_| !options.is_quiet).for_each(os::note);
        let mut dispatcher = Dispatcher {
            cx: Context::new(now, options, config, journal),
            sessions: Sessions::default(),
            calls: Calls::default(),
            questions: Questions::default(),
            subscriptions: Subscriptions::default(),
            upstreams: Upstreams::default(),
            catalogs: Catalogs::default(),
            counters: record::Counters::new(),
            is_stopping: false,
        };
        dispatcher.apply_config();
        dispatcher.apply_effects();
        dispatcher
    }

    /// Takes one event, or only the passing of time.
    fn step(&mut self, now: Instant, event: Option<Event>) {
        self.cx.now = now;
        if let Some(event) = event {
            self.on_event(event);
            self.apply_effects();
        }
        while let Some(call) = self.calls.next_due(now) {
            self.on_deadline(call);
            self.apply_effects();
        }
        while let Some(check) = self.cx.next_due() {
            self.check(check);
            self.apply_effects();
        }
    }

    fn on_event(&mut self, event: Event) {
        match event {
            Event::Client(session, input) => {
                // Calls that have waited go ahead of a new one.
                self.wake();
                self.on_input(session, input);
            }
            Event::Call(call, update) => self.update(call, update),
            Event::Recorded(calls, outcome) => {
                calls.into_iter().for_each(|call| self.update(call, Update::Recorded(outcome.clone())))
            }
            Event::Question(call, question) => self.ask(call, vec![question]),
            Event::Link(link, report) => self.on_report(link, report),
            Event::CacheRead { fingerprint, listing } => {
                for upstream in self.upstreams.iter_mut() {
                    upstream.on_cache_read(&fingerprint, listing.as_ref(), &mut self.cx);
                }
            }
            Event::Reloaded(config) => self.reload(config),
            Event::Inspect(inspection) => self.upstreams.inspect(inspection, &mut self.cx),
            Event::Stop => self.stop(),
        }
    }

    fn apply_effects(&mut self) {
        while let Some(effect) = self.cx.todo.effects.pop_front() {
            match effect {
                Effect::Update(call, update) => self.update(call, update),
                Effect::Heard(link, event) => self.on_report(link, Report::Heard(event)),
                Effect::Check(check) => self.check(check),
                // By way of the waiting list, so that a long queue of quick calls is no deep recursion.
                Effect::Admitted(call) => {
                    self.calls.wait(call);
                    self.cx.todo.should_wake = true;
                }
                Effect::Listed { has_other_tools } => self.on_catalog_changed(has_other_tools),
                Effect::Sync(link) => self.sync_link(link),
                Effect::Closed(link) => self.withdraw_from(link, None),
            }
        }
    }

    fn check(&mut self, check: Check) {
        match check {
            Check::Waiting => self.cx.wake(),
            Check::Session(id) if let Some(session) = self.sessions.get_mut(id) => {
                session.admit(&mut self.cx)
            }
            Check::Upstream(id) if let Some(upstream) = self.upstreams.get_mut(&id) => {
                upstream.check(&self.calls, &mut self.cx)
            }
            Check::Session(_) | Check::Upstream(_) => {}
        }
    }

    /// Looks again at everything that waits. Changes that came together cost one catalog.
    fn wake(&mut self) {
        while std::mem::take(&mut self.cx.todo.should_wake) {
            // Before any list is answered, so that every later change is measured against what clients saw.
            for list in self.catalogs.take_changes(&self.upstreams, &self.cx) {
                self.announce(list);
            }
            for call in self.calls.take_waiting() {
                self.update(call, Update::Woken);
            }
            for reply in self.upstreams.due_inspections(&mut self.cx) {
                let _ = reply.try_send(Snapshot {
                    catalog: self.catalogs.current(&self.upstreams, &self.cx),
                    upstreams: self.upstreams.statuses(&self.cx),
                    clients: self.sessions.client_names(),
                    counters: self.counters.clone(),
                    stderr_tail: self.upstreams.stderr_tail(),
                });
            }
            self.apply_effects();
        }
    }

    /// Ends a run of steps: whatever they have to say leaves together.
    fn end_turn(&mut self) {
        self.wake();
        self.upstreams.links().filter_map(|link| link.connection()).for_each(|connection| connection.flush());
        self.sessions.flush();
    }

    fn next_deadline(&self) -> Option<Instant> {
        self.cx.todo.timers.first().map(|(due, _)| *due).into_iter().chain(self.calls.next_deadline()).min()
    }

    fn on_deadline(&mut self, id: CallId) {
        match self.calls.get(id).zip(self.calls.stage(id)) {
            Some((call, _)) if call.is_suspended() => {
                self.abandon(id, "the client did not come back with the input")
            }
            _ if self.questions.has_open(id) => self.fail_questions(id, "the client did not answer in time"),
            Some((_, Stage::Routing)) => self.cx.todo.should_wake = true,
            Some((_, Stage::Recording(_) | Stage::RecordingRefusal(_))) => {
                self.update(id, Update::Recorded(Err(Unrecorded::too_slow(&self.cx.config.log))))
            }
            _ => self.update(id, Update::TimedOut),
        }
    }

    fn on_input(&mut self, id: SessionId, input: Input) {
        match (input, self.sessions.get_mut(id)) {
            (Input::Opened { caller, outlet }, _) => self.sessions.open(id, caller, outlet, &self.cx),
            (_, None) => {}
            (Input::Attached(outlet), Some(session)) => session.attach(outlet),
            (Input::Request(request), _) => self.admit(id, *request),
            (Input::Notification(method, params), _) => self.on_client_notification(id, &method, params),
            (Input::Answer(request, outcome), _) => self.on_client_answer(id, &request, outcome),
            (Input::Refusal(message, exchange), _) => self.sessions.send(id, exchange.as_ref(), message),
            (Input::Ended(guard), Some(session)) => {
                session.ending = Some(guard);
                self.fail_questions_to(id);
                self.end_listens(Some(id));
                self.close_if_finished(id);
            }
            (Input::Gone, _) => self.close_session(id),
        }
    }

    fn close_session(&mut self, id: SessionId) {
        // Out of the table first, so that the end of one call does not admit the next.
        for call in self.sessions.remove(id) {
            self.abandon(call, "the client is gone");
        }
        self.fail_questions_to(id);
        let is_theirs = |link: &Link| link.session() == Some(id);
        for upstream in self.upstreams.iter_mut() {
            upstream.close_links(is_theirs, "was stopped with its client", &mut self.cx);
        }
        if self.subscriptions.remove_all(Listener::Session(id)) {
            self.sync_links();
        }
    }

    fn close_if_finished(&mut self, id: SessionId) {
        if self.sessions.get(id).is_some_and(|session| session.is_finished()) {
            self.close_session(id);
        }
    }

    fn apply_config(&mut self) {
        self.cx.journal.configure(&self.cx.config.log);
        self.upstreams.reconcile(&mut self.cx);
        self.on_catalog_changed(false);
    }

    fn on_catalog_changed(&mut self, has_other_tools: bool) {
        self.catalogs.invalidate(has_other_tools);
        self.cx.identity = self.upstreams.identity(&self.cx);
        self.cx.wake();
    }

    fn reload(&mut self, config: Arc<Config>) {
        let last = std::mem::replace(&mut self.cx.config, Arc::clone(&config));
        config.problems.iter().filter(|problem| !last.problems.contains(problem)).for_each(os::note);
        if config.settings.limits.processes != last.settings.limits.processes {
            self.cx.processes = Slots::new(config.settings.limits.processes.get());
        }
        // An edit made by hand has no other record, not even one that ends the log.
        self.cx.journal.record("reload", None, || {
            let fault = config.policy_fault().map(|fault| &*fault.path);
            Object::of("logEnabled", config.log.enabled).with_some("broken", fault)
        });
        self.apply_config();
        // `toolfunnel refresh` asks this of every gateway, and waits for none.
        for id in config.refreshes.since(&last.refreshes) {
            let (wait, reply) = (Wait::Refreshed(Some(id.clone())), crossbeam_channel::bounded(1).0);
            self.upstreams.inspect(Inspection { wait, reply }, &mut self.cx);
        }
        for upstream in self.upstreams.iter_mut() {
            if config.restarts.since(&last.restarts).any(|id| id == upstream.id()) {
                upstream.restart(&mut self.cx);
            }
            // Under a wrap only the tools were listed.
            if last.wraps(upstream.id()) && !config.wraps(upstream.id()) {
                upstream.list_now(&List::ALL, &mut self.cx);
            }
        }
    }

    /// Takes no more calls. Those in flight are finished, or let go if they would never end.
    fn stop(&mut self) {
        self.is_stopping = true;
        // For a client that has stopped reading, their turn would never come.
        for id in self.sessions.take_queued() {
            if let Some((call, _)) = self.calls.take(id) {
                self.reply(call, Err(RpcError::internal(STOPPING)));
            }
        }
        self.end_listens(None);
        for call in self.questions.suspended().collect::<Vec<_>>() {
            self.abandon(call, STOPPING);
        }
    }

    fn is_done(&self) -> bool {
        self.is_stopping && self.calls.len() == self.questions.suspended().len()
    }
}
