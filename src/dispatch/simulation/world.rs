//! The dispatcher, its clock and its jobs, and what must hold when all is over.

use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, TryRecvError};
use serde_json::Value;

use super::clients::{Errand, Session};
use super::homes::{Homes, Setup};
use super::servers::{self, Server};
use crate::dispatch::calls::Stage;
use crate::dispatch::event::{Event, Job, Report};
use crate::dispatch::{Dispatcher, Options};
use crate::wire::{Json, Message, Object, Outcome};

pub struct Worker {
    pub job: Job,
    /// It has asked the client something, and goes on once that is settled.
    pub awaits: Option<Receiver<Outcome>>,
}

impl Worker {
    pub fn can_finish(&self) -> bool {
        self.awaits.as_ref().is_none_or(|answer| answer.try_recv() != Err(TryRecvError::Empty))
    }
}

pub struct World<'a> {
    pub dispatcher: Dispatcher,
    pub now: Instant,
    pub homes: &'a Homes,
    pub setup: Setup,
    pub workers: Vec<Worker>,
    pub sessions: Vec<Session>,
    pub errands: Vec<Errand>,
    pub servers: Vec<Server>,
    /// Printed if a check fails.
    pub trace: Vec<String>,
}

impl<'a> World<'a> {
    pub fn new(homes: &'a Homes, setup: Setup, options: Options) -> World<'a> {
        let now = Instant::now();
        let mut world = World {
            dispatcher: Dispatcher::new(now, options, homes.config(setup), homes.handle.journal().clone()),
            now,
            homes,
            setup,
            workers: Vec::new(),
            sessions: Vec::new(),
            errands: Vec::new(),
            servers: Vec::new(),
            trace: vec![format!("start as {setup:?}")],
        };
        world.step(None);
        world
    }

    /// One turn of the dispatcher, after which everyone reads what it has sent them.
    pub fn step(&mut self, event: Option<Event>) {
        self.dispatcher.step(self.now, event);
        self.dispatcher.end_turn();
        self.workers.extend(self.dispatcher.cx.todo.jobs.drain(..).map(|job| Worker { job, awaits: None }));
        self.let_clients_read();
        self.let_servers_read();
    }

    pub fn pass(&mut self, time: Duration) {
        self.trace.push(format!("{time:?} pass"));
        self.now += time;
        self.step(None);
    }

    pub fn reload(&mut self, setup: Setup) {
        self.trace.push(format!("reload as {setup:?}"));
        self.setup = setup;
        for errand in &mut self.errands {
            errand.may_run |= errand.is_cleared && setup.lets_calls_run();
        }
        self.step(Some(Event::Reloaded(self.homes.config(setup))));
    }

    /// A job for a call is run as it is. One that would reach for an upstream has its result made up.
    pub fn finish_job(&mut self, at: usize) {
        let Job { run, on_failure } = self.workers.remove(at).job;
        let event = match on_failure {
            Event::Link(link, _) => {
                let Some(upstream) = self.dispatcher.upstreams.link(link) else { return };
                self.trace.push(format!("{link:?} to {} connects, or is listed", upstream.upstream));
                let report = if upstream.connection().is_some() {
                    let entry = self.dispatcher.cx.config.upstream(&upstream.upstream).unwrap();
                    Report::Listed { listing: servers::listing(entry), failure: None }
                } else {
                    let (server, connection) = Server::start(link, &upstream.upstream);
                    self.servers.push(server);
                    Report::Connected(Ok(Arc::new(connection)))
                };
                Event::Link(link, report)
            }
            Event::Call(call, _) => {
                self.trace.push(format!("a job for {call:?} ends"));
                run(&self.homes.handle)
            }
            nothing_cached => nothing_cached,
        };
        self.step(Some(event));
    }

    pub fn fail_job(&mut self, at: usize) {
        self.trace.push(format!("job {at} fails"));
        let job = self.workers.remove(at).job;
        self.step(Some(job.on_failure));
    }

    pub fn finish_jobs(&mut self) {
        while let Some(at) = self.workers.iter().position(Worker::can_finish) {
            self.finish_job(at);
        }
    }

    /// With every client and upstream silent, time alone must end each call but a listen.
    pub fn wait_out_calls(&mut self) {
        let end_of_time = self.now + Duration::from_secs(24 * 60 * 60);
        loop {
            self.finish_jobs();
            let mut calls = self.dispatcher.calls.iter();
            let Some((call, _)) = calls.find(|(_, stage)| !matches!(stage, Stage::Listening)) else { return };
            let deadline = self.dispatcher.next_deadline().filter(|deadline| *deadline < end_of_time);
            let deadline =
                deadline.unwrap_or_else(|| panic!("{:?}, a {}, waits for ever", call.id, call.method));
            drop(calls);
            self.pass(deadline - self.now);
        }
    }

    /// Lets every session end, and checks that nothing is owed and nothing is left.
    pub fn end(mut self) {
        self.wait_out_calls();
        for session in 0..self.sessions.len() {
            self.end_input(session);
        }
        for session in &self.sessions {
            session.check_end();
        }
        // The second span ends the links that were still starting in the first.
        for _ in 0..2 {
            self.finish_jobs();
            self.pass(self.dispatcher.cx.config.settings.limits.session_idle_sec.get());
        }
        let Dispatcher { sessions, calls, questions, subscriptions, upstreams, .. } = &self.dispatcher;
        assert!(sessions.is_empty() && calls.is_empty());
        assert_eq!([questions.len(), subscriptions.len()], [0; 2]);
        assert!(upstreams.links().all(|link| link.owner.is_none() && !link.is_busy()));
        self.step(Some(Event::Stop));
        assert!(self.dispatcher.is_done());
    }
}

impl Drop for World<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            println!("{}", self.trace.join("\n"));
        }
    }
}

pub fn object(value: Value) -> Object {
    Json::from(value).to_object().unwrap()
}

pub fn value_of(message: &Message) -> Value {
    let mut text = Vec::new();
    message.write_to(&mut text).unwrap();
    serde_json::from_slice(&text).unwrap()
}
