//! One request from its arrival to its only reply.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::approval::Pending;
use super::event::{Event, Job, Work};
use super::forward::Flight;
use super::inquiry::Inquiry;
use super::intake::Request;
use super::route::{Action, Step, Target};
use super::session::SessionId;
use super::subscription::Filter;
use super::{Dispatcher, Handle, Outlet, Timer};
use crate::catalog::meta::Inner;
use crate::common::{Cancel, CancelGuard, Slot};
use crate::gate::{Caller, Consent, Permit};
use crate::wire::mirror::Headers;
use crate::wire::{Id, Message, Object, Outcome, Peer, RpcError, adapt, code, content};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub u64);

/// Where a call's reply goes.
pub struct Return {
    pub id: Id,
    pub progress: Option<Id>,
    pub exchange: Option<Outlet>,
}

pub enum Stage {
    /// For its turn, or for an upstream.
    Waiting,
    /// A job is on it, and is cancelled if the call ends.
    Working {
        _guard: CancelGuard,
    },
    /// For the client's answers alone.
    Asking,
    Forwarded(Flight),
    Listening(Filter),
    /// It ended while parked, and the client has yet to come back.
    Finished(Outcome),
}

pub struct Call {
    pub session: SessionId,
    pub caller: Arc<Caller>,
    pub peer: Arc<Peer>,
    /// `None` while the call is parked.
    pub reply: Option<Return>,
    pub method: String,
    pub params: Object,
    pub inner: Option<Result<Inner, String>>,
    pub mirrored: Option<Headers>,
    pub arrived: Instant,
    pub stage: Stage,
    deadline: Option<Instant>,

    /// It has had the upstreams asked for a fresh list, and must not do so again.
    pub has_asked_for_list: bool,
    /// When it began to wait for an upstream.
    pub waiting_since: Option<Instant>,
    /// What it resolved to.
    pub action: Option<Action>,
    /// While a person is to decide it.
    pub pending: Option<Pending>,
    pub consent: Option<Consent>,
    /// With the time at which it was given.
    pub permit: Option<(Permit, Instant)>,
    pub inquiry: Inquiry,
    _slot: Option<Slot>,
}

impl Call {
    pub fn new(
        session: SessionId,
        caller: Arc<Caller>,
        peer: Arc<Peer>,
        request: Request,
        now: Instant,
    ) -> Call {
        Call {
            session,
            caller,
            peer,
            reply: Some(Return {
                id: request.id,
                progress: request.progress,
                exchange: request.via.exchange,
            }),
            method: request.method,
            params: request.params,
            inner: request.inner,
            mirrored: request.via.mirrored,
            arrived: now,
            stage: Stage::Waiting,
            deadline: None,
            has_asked_for_list: false,
            waiting_since: None,
            action: None,
            pending: None,
            consent: None,
            permit: None,
            inquiry: Inquiry::default(),
            _slot: request.slot,
        }
    }

    pub fn is_parked(&self) -> bool {
        self.reply.is_none()
    }

    /// Whether the call has been resolved to `upstream`, and may still be sent there.
    pub fn is_bound_for(&self, upstream: &str) -> bool {
        matches!(&self.action, Some(Action { target: Target::Upstream { id, .. }, .. }) if id == upstream)
    }

    pub fn failure(&self, error_code: i64, message: &str) -> Outcome {
        content::refusal(&self.method, error_code, message)
    }
}

impl Dispatcher {
    /// Takes a call that is new, or has waited, as far as it can go.
    pub(super) fn advance(&mut self, id: CallId) {
        let catalog = self.catalog();
        let Some(call) = self.calls.get_mut(&id) else { return };
        call.stage = Stage::Waiting;
        let step = match catalog {
            Some(catalog) => {
                self.route(&catalog, &self.calls[&id]).unwrap_or_else(|error| Step::Reply(Err(error)))
            }
            None => self.route_ahead(&self.calls[&id]),
        };
        match step {
            Step::Reply(outcome) => self.finish(id, outcome),
            Step::Compute(reply) => self.work(id, move |_, _| Work::Done(reply())),
            Step::Await(need) => self.wait_for(id, need),
            Step::Act(action) => self.judge(id, action),
            Step::Relay { upstream, params } => self.relay(id, &upstream, params),
            Step::Resume(state) => self.resume(id, &state),
            Step::SetLevel(level) => self.set_level(id, level),
            Step::Subscribe(change) => self.subscribe(id, change),
            Step::Listen(filter) => self.listen(id, filter),
        }
    }

    /// Hands the call to a job.
    pub(super) fn work(&mut self, id: CallId, job: impl FnOnce(&Handle, &Cancel) -> Work + Send + 'static) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        let (guard, cancel) = Cancel::new();
        call.stage = Stage::Working { _guard: guard };
        let failure = RpcError::internal("the gateway failed while working on this request");
        self.jobs.push(Job {
            run: Box::new(move |handle| Event::Call(id, job(handle, &cancel))),
            on_failure: Event::Call(id, Work::Done(Err(failure))),
        });
        self.set_deadline(id, None);
    }

    pub(super) fn on_work(&mut self, id: CallId, work: Work) {
        match work {
            Work::Judged(judgement) => self.on_judged(id, *judgement),
            Work::Ticket(standing) => self.on_ticket(id, standing),
            Work::Asks { method, params, answer } => self.ask_for_worker(id, method, params, answer),
            Work::Ran(produced) => self.review(id, produced.outcome, produced.details),
            Work::Done(outcome) => self.finish(id, outcome),
        }
    }

    /// A parked call keeps the deadline for its client's return, whatever else becomes of it.
    pub(super) fn set_deadline(&mut self, id: CallId, after: Option<Duration>) {
        if self.calls.get(&id).is_some_and(|call| !call.is_parked()) {
            self.replace_deadline(id, after);
        }
    }

    fn replace_deadline(&mut self, id: CallId, after: Option<Duration>) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        if let Some(old) = std::mem::replace(&mut call.deadline, after.map(|after| self.now + after)) {
            self.timers.remove(&(old, Timer::Call(id)));
        }
        self.timers.extend(call.deadline.map(|due| (due, Timer::Call(id))));
    }

    pub(super) fn on_deadline(&mut self, id: CallId) {
        let Some(call) = self.calls.get(&id) else { return };
        match call.stage {
            _ if call.is_parked() => self.abandon(id, "the client did not come back with the input"),
            _ if call.inquiry.is_open() => self.fail_questions_of(id, "the client did not answer in time"),
            Stage::Waiting => self.should_wake = true,
            Stage::Forwarded(_) => self.time_out(id),
            Stage::Working { .. } | Stage::Asking | Stage::Listening(_) | Stage::Finished(_) => {}
        }
    }

    /// Sends the client something on the way to the reply, unless the call is parked.
    pub(super) fn tell_caller(&self, call: &Call, message: Message) {
        if let Some(reply) = &call.reply {
            self.respond(call.session, reply.exchange.as_ref(), message);
        }
    }

    pub(super) fn refuse(&mut self, id: CallId, message: &str) {
        self.fail(id, code::REFUSED, message);
    }

    pub(super) fn fail(&mut self, id: CallId, error_code: i64, message: &str) {
        if let Some(outcome) = self.calls.get(&id).map(|call| call.failure(error_code, message)) {
            self.finish(id, outcome);
        }
    }

    /// Ends a call with its reply.
    pub(super) fn finish(&mut self, id: CallId, outcome: Outcome) {
        self.withdraw_questions(id);
        match self.calls.get_mut(&id) {
            None => {}
            Some(call) if call.is_parked() => call.stage = Stage::Finished(outcome),
            Some(_) => {
                self.send_reply(id, outcome);
                self.remove(id);
            }
        }
    }

    /// Ends a call that no one waits for any more.
    pub(super) fn abandon(&mut self, id: CallId, reason: &str) {
        self.withdraw_questions(id);
        self.call_off(id, reason);
        self.record_unanswered(id);
        self.record_run(id, "cancelled");
        self.take_return(id);
        self.remove(id);
    }

    /// Answers the request that the call now stands for. Taking its [`Return`] makes a second answer impossible.
    pub(super) fn send_reply(&mut self, id: CallId, outcome: Outcome) {
        let Some(reply) = self.take_return(id) else { return };
        let call = &self.calls[&id];
        let outcome = adapt::outcome(outcome, &call.method, call.peer.revision, self.identity());
        self.respond(call.session, reply.exchange.as_ref(), Message::response(reply.id, outcome));
    }

    fn take_return(&mut self, id: CallId) -> Option<Return> {
        let call = self.calls.get_mut(&id)?;
        let (reply, session) = (call.reply.take()?, call.session);
        if let Some(session) = self.sessions.get_mut(&session) {
            session.forget(&reply.id, id);
        }
        self.admit(session);
        Some(reply)
    }

    fn remove(&mut self, id: CallId) {
        self.replace_deadline(id, None);
        let Some(call) = self.calls.remove(&id) else { return };
        self.waiting.remove(&id);
        if let Some(state) = &call.inquiry.state {
            self.parked.remove(state);
        }
        if self.listeners.remove(&id) {
            self.sync_subscriptions();
        }
        self.close_if_answered(call.session);
        if !self.sessions.contains_key(&call.session) {
            self.release_links_of(call.session);
        }
    }
}
