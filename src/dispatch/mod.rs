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

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

pub use client::{Client, Deliver, Outlet, Via};
pub use gateway::{Gateway, Handle, Options, Start};

use self::calls::record::Counters;
use self::calls::{CallId, Calls, Stage};
use self::catalogs::Catalogs;
use self::context::{Check, Context, Effect};
use self::event::{Event, Input, Job, Report};
use self::questions::Questions;
use self::sessions::{SessionId, Sessions};
use self::subscriptions::Subscriptions;
use self::upstreams::{Inspection, LinkId, Owner, Upstreams};
use crate::common::Slots;
use crate::home::Config;
use crate::journal::{Journal, Unrecorded};
use crate::manage::{Snapshot, Wait};
use crate::os;
use crate::upstream::UpstreamEvent;
use crate::wire::{Message, Object, RpcError};

struct Dispatcher {
    cx: Context,
    sessions: Sessions,
    calls: Calls,
    questions: Questions,
    subscriptions: Subscriptions,
    upstreams: Upstreams,
    catalogs: Catalogs,
    counters: Counters,
    /// For hooks and local tools.
    processes: Slots,

    timers: BTreeSet<(Instant, Check)>,
    /// For the loop to start once the turn is over.
    jobs: Vec<Job>,
    /// Something that calls wait for may have happened.
    should_wake: bool,
    /// Something that a [`Snapshot`] shows may have changed.
    has_changed: bool,
    is_stopping: bool,
}

impl Dispatcher {
    fn new(now: Instant, options: Options, config: Arc<Config>, journal: Journal) -> Dispatcher {
        config.problems.iter().filter(|_| !options.is_quiet).for_each(os::note);
        journal.configure(&config.log);
        let (server_info, effects) = (config.settings.server_info(), Default::default());
        let mut dispatcher = Dispatcher {
            processes: Slots::new(config.settings.limits.processes.get()),
            cx: Context { now, options, config, server_info, journal, roots: Arc::default(), effects },
            sessions: Sessions::default(),
            calls: Calls::default(),
            questions: Questions::default(),
            subscriptions: Subscriptions::default(),
            upstreams: Upstreams::new(now),
            catalogs: Catalogs::default(),
            counters: Counters::new(),
            timers: BTreeSet::new(),
            jobs: Vec::new(),
            should_wake: true,
            has_changed: false,
            is_stopping: false,
        };
        dispatcher.catalogs.invalidate(false);
        dispatcher.upstreams.reconcile(&mut dispatcher.cx);
        dispatcher.apply_effects();
        dispatcher
    }

    /// Takes one event, or only the passing of time.
    fn step(&mut self, now: Instant, event: Option<Event>) {
        self.cx.now = now;
        match event {
            None => {}
            Some(Event::Client(session, input)) => {
                // Calls that have waited go ahead of a new one.
                self.wake();
                self.on_input(session, input);
            }
            Some(Event::Call(call, work)) => self.on_work(call, work),
            Some(Event::Recorded(calls, outcome)) => {
                calls.into_iter().for_each(|call| self.on_recorded(call, outcome.clone()))
            }
            Some(Event::Question(call, question)) => self.ask(call, vec![question]),
            Some(Event::Link(link, report)) => self.on_report(link, report),
            Some(Event::CacheRead { fingerprint, listing }) => {
                self.upstreams.on_cache_read(&fingerprint, listing, &mut self.cx)
            }
            Some(Event::Reloaded(config)) => self.reload(config),
            Some(Event::Inspect(inspection)) => {
                self.upstreams.inspect(inspection, &mut self.cx);
                self.should_wake = true;
            }
            Some(Event::Stop) => self.stop(),
        }
        self.apply_effects();
        while let Some(call) = self.calls.take_due(now) {
            self.on_deadline(call);
            self.apply_effects();
        }
        while self.timers.first().is_some_and(|(due, _)| *due <= now) {
            self.cx.effects.extend(self.timers.pop_first().map(|(_, check)| Effect::Now(check)));
            self.apply_effects();
        }
    }

    fn apply_effects(&mut self) {
        while let Some(effect) = self.cx.effects.pop_front() {
            match effect {
                Effect::Start(job) => self.jobs.push(job),
                Effect::Later(due, check) => drop(self.timers.insert((due, check))),
                Effect::Now(Check::Waiting) => (self.should_wake, self.has_changed) = (true, true),
                Effect::Now(Check::Session(id)) => self.sessions.check_reader(id, &mut self.cx),
                Effect::Now(Check::Upstream(id)) => {
                    self.upstreams.check(&id, self.calls.demand_for(&id), &mut self.cx)
                }
                // By way of the waiting list, so that a long queue of quick calls is no deep recursion.
                Effect::Admitted(calls) => {
                    calls.into_iter().for_each(|call| self.calls.wait(call));
                    self.should_wake = true;
                }
                Effect::Listed { has_other_tools } => {
                    self.catalogs.invalidate(has_other_tools);
                    self.cx.wake();
                }
                Effect::Sync(link) => {
                    self.upstreams.sync(link, &self.subscriptions, self.sessions.lowest_level(), &mut self.cx)
                }
                Effect::Closed { link, calls, message } => {
                    self.withdraw_from(link, None);
                    calls.into_iter().for_each(|call| self.on_lost(call, &message));
                }
            }
        }
    }

    /// Looks again at everything that waits. Changes that came together cost one catalog.
    fn wake(&mut self) {
        while std::mem::take(&mut self.should_wake) {
            // Before any list is answered, so that every later change is measured against what clients saw.
            for list in self.catalogs.take_changes(&self.upstreams, &self.cx) {
                self.announce(list);
            }
            for call in self.calls.take_waiting() {
                self.route(call);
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
        self.timers.first().map(|(due, _)| *due).into_iter().chain(self.calls.next_deadline()).min()
    }

    fn on_deadline(&mut self, id: CallId) {
        let Some(call) = self.calls.get(id) else { return };
        match call.stage {
            _ if call.is_suspended() => self.abandon(id, "the client did not come back with the input"),
            _ if self.questions.has_open(id) => self.fail_questions(id, "the client did not answer in time"),
            Stage::Routing(_) => self.should_wake = true,
            Stage::Recording(_) | Stage::RecordingRefusal(_) => {
                self.on_recorded(id, Err(Unrecorded::too_slow(&self.cx.config.log)))
            }
            _ => self.time_out(id),
        }
    }

    fn on_input(&mut self, id: SessionId, input: Input) {
        match input {
            Input::Opened { caller, outlet } => self.sessions.open(id, caller, outlet, &self.cx),
            _ if !self.sessions.contains(id) => {}
            Input::Attached(outlet) => self.sessions.attach(id, outlet),
            Input::Request(request) => self.admit(id, *request),
            Input::Notification { method, params } => self.on_client_notification(id, &method, params),
            Input::Answer { id: request, outcome } => {
                if let Some(open) = self.questions.take_sent(id, &request) {
                    self.deliver(open.call, open.question, outcome);
                }
            }
            Input::Refusal { message, exchange } => self.sessions.respond(id, exchange.as_ref(), message),
            Input::Ended(guard) => {
                self.sessions.end_input(id, guard);
                self.fail_questions_to(id);
                self.sessions.calls_of(id).into_iter().for_each(|call| self.end_listening(call));
                self.close_if_finished(id);
            }
            Input::Gone => self.close_session(id),
        }
    }

    fn close_session(&mut self, id: SessionId) {
        let calls = self.sessions.calls_of(id);
        // Out of the table first, so that the end of one call does not admit the next.
        self.sessions.remove(id);
        calls.into_iter().for_each(|call| self.abandon(call, "the client is gone"));
        self.fail_questions_to(id);
        for link in self.upstreams.links_where(|link| link.owner().and_then(Owner::session) == Some(id)) {
            self.upstreams.close_link(link, "was stopped with its client", &mut self.cx);
        }
        if self.subscriptions.remove_all_of(id) {
            self.sync_links();
        }
    }

    fn close_if_finished(&mut self, id: SessionId) {
        if self.sessions.is_finished(id) {
            self.close_session(id);
        }
    }

    fn on_report(&mut self, link: LinkId, report: Report) {
        match report {
            Report::Connected(Ok(connection)) => {
                for news in self.upstreams.on_connected(link, connection, &mut self.cx) {
                    self.on_news(link, news);
                }
            }
            Report::Connected(Err(error)) => self.upstreams.on_link_failed(link, error, &mut self.cx),
            Report::Listed { listing, failure } => {
                self.upstreams.on_listed(link, listing, failure, &mut self.cx)
            }
            Report::Heard(news) => self.on_news(link, news),
        }
    }

    fn on_news(&mut self, link: LinkId, news: UpstreamEvent) {
        match self.upstreams.hear(link, news, &mut self.cx) {
            Some(UpstreamEvent::Answer { id, outcome }) => self.on_answer(link, id, outcome),
            Some(UpstreamEvent::Lost { id, cause }) => {
                if let Some((call, link)) =
                    self.upstreams.settle(link, id, &mut self.cx).zip(self.upstreams.link(link))
                {
                    self.on_lost(call, &format!("The upstream {:?} {cause}", link.upstream()));
                }
            }
            Some(UpstreamEvent::Message { message: Message::Request { id, method, params }, cause }) => {
                self.on_upstream_request(link, id, method, params, cause)
            }
            Some(UpstreamEvent::Message { message: Message::Notification { method, params }, cause }) => {
                self.on_upstream_notification(link, &method, params, cause)
            }
            _ => {}
        }
    }

    fn reload(&mut self, config: Arc<Config>) {
        let last = std::mem::replace(&mut self.cx.config, Arc::clone(&config));
        config.problems.iter().filter(|problem| !last.problems.contains(problem)).for_each(os::note);
        if config.settings.limits.processes != last.settings.limits.processes {
            self.processes = Slots::new(config.settings.limits.processes.get());
        }
        // An edit made by hand has no other record, not even one that ends the log.
        self.cx.journal.record("reload", None, || {
            let fault = config.policy_fault().map(|fault| fault.path.display().to_string());
            Object::new().with("logEnabled", config.log.enabled).with_some("broken", fault)
        });
        self.cx.journal.configure(&config.log);
        self.cx.server_info = config.settings.server_info();
        self.catalogs.invalidate(false);
        self.upstreams.reconcile(&mut self.cx);
        // `toolfunnel refresh` asks this of every gateway, and waits for none.
        for id in config.refreshes.since(&last.refreshes) {
            let (wait, reply) = (Wait::Refreshed(Some(id.clone())), crossbeam_channel::bounded(1).0);
            self.upstreams.inspect(Inspection { wait, reply }, &mut self.cx);
        }
        for id in config.restarts.since(&last.restarts) {
            self.upstreams.restart(id, &mut self.cx);
        }
        // Under a wrap only the tools were listed.
        if let Some(unwrapped) = last.wrapped.as_ref().filter(|id| !config.wraps(id)) {
            self.upstreams.list_all(unwrapped, &mut self.cx);
        }
        self.cx.wake();
    }

    /// Takes no more calls. Those in flight are finished, or let go if they would never end.
    fn stop(&mut self) {
        self.is_stopping = true;
        // For a client that has stopped reading, their turn would never come.
        for call in self.sessions.take_queued() {
            self.reply(call, Err(RpcError::internal("the gateway is stopping")));
        }
        for call in self.subscriptions.listens().map(|(call, _)| call).collect::<Vec<_>>() {
            self.end_listening(call);
        }
        for call in self.questions.suspended().collect::<Vec<_>>() {
            self.abandon(call, "the gateway is stopping");
        }
    }

    fn is_done(&self) -> bool {
        self.is_stopping && self.calls.len() == self.questions.suspended().len()
    }
}
