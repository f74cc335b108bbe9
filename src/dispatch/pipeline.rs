//! The path of a call, from top to bottom: admit, route, judge, record, run, review, reply.
//!
//! Each phase owns the call. It hands the call to the next phase, or leaves it in the table with the [`Stage`] in
//! which it waits. The path leaves this file twice: `asking` gets a person's consent, and `forwarding` waits for an
//! upstream's answer.

use std::time::Duration;

use super::calls::Approval;
use super::record::{self, Grounds};
use super::route::{self, LISTING_WAIT, Need, Step};
use super::{
    Action, Call, CallId, ClientRequest, Dispatcher, Listener, Run, STOPPING, SessionId, Stage, Update,
};
use crate::gate::{Consent, Judgement, NoIo, Permit, Ran, Ruling, Uncounted};
use crate::home::manifest::OnFailure;
use crate::journal::Unrecorded;
use crate::run::Produced;
use crate::wire::{Object, Outcome, RpcError, adapt, code, content};

/// How long a call waits for a disk that does not answer.
const RECORD_WAIT: Duration = Duration::from_secs(10);

impl Dispatcher {
    pub(super) fn admit(&mut self, id: SessionId, mut request: ClientRequest) {
        let Some(session) = self.sessions.get_mut(id) else { return };
        let identified = match self.is_stopping {
            true => Err(RpcError::internal(STOPPING)),
            false => session.identify(&mut request, &self.cx),
        };
        let Ok(Some(requester)) = identified else {
            return self.sessions.respond(id, request.reply_to, identified.map(|_| Object::new()));
        };
        let call = self.calls.open(id, requester, request, self.cx.now);
        // A retry frees the call that it resumes, so it must not queue behind that call's successors.
        let is_retry = adapt::may_ask(&call.method) && self.questions.resumed_by(&call.params).is_some();
        let may_start = session.enter(&call, is_retry, &mut self.cx);
        self.cx.todo.has_changed |= self.sessions.note_client(&call.caller);
        self.upstreams.note_first_client(&call.peer, &mut self.cx);
        if may_start { self.route(call) } else { self.calls.hold(call, Stage::Routing, None) }
    }

    /// Takes a call that is new, or has waited, as far as it can go.
    pub(super) fn route(&mut self, call: Call) {
        let step = route::route(&call, &mut self.catalogs, &self.upstreams, &self.cx);
        self.take_step(call, step);
    }

    fn take_step(&mut self, call: Call, step: Step) {
        match step {
            Step::Act(action) => self.judge(call, action),
            Step::Refuse { tool, arguments, grounds, then } => {
                let written = record::decision(&call, &tool, "deny", &grounds, &arguments, &mut self.cx);
                self.await_record(call, written, Stage::RecordingRefusal(*then))
            }
            Step::Await(need) => self.wait_for(call, &need),
            Step::Reply(outcome) => self.reply(call, outcome),
            Step::Compute(reply) => {
                self.calls.start_job(call, Stage::Replying, &mut self.cx, |_| Update::Done(reply()))
            }
            Step::Query { upstream, params } => self.send(call, &upstream, params, None),
            Step::Resume => self.resume(call),
            Step::SetLevel(level) => self.set_level(call, level),
            Step::Subscribe(wanted) => self.subscribe(call, wanted),
            Step::Unsubscribe(uri) => self.unsubscribe(call, &uri),
            Step::Listen(lists, resources) => self.listen(call, lists, resources),
        }
    }

    /// Starts what the call needs, and puts it on the waiting list.
    fn wait_for(&mut self, mut call: Call, need: &Need) {
        self.upstreams.provide(need, &mut call, &mut self.cx);
        let now = self.cx.now;
        let since = *call.routing.waiting_since.get_or_insert(now);
        let mut look_again = Some(call.arrived + LISTING_WAIT).filter(|end| now < *end);
        if let Need::Upstream(id) = need {
            let longest = self.upstreams.get(id).map_or(LISTING_WAIT, |upstream| upstream.longest_wait());
            if now >= since + longest {
                let message =
                    format!("The upstream {id:?} was not ready after {longest:?}, so nothing was sent.");
                return self.fail(call, code::INTERNAL, &message);
            }
            look_again = look_again.or(Some(since + longest));
        }
        self.calls.wait(call.id);
        self.calls.hold(call, Stage::Routing, look_again);
    }

    fn judge(&mut self, call: Call, action: Action) {
        if let Some(judgement) = action.policy.judge_quickly(&call.caller, &action.input, action.is_direct) {
            return self.follow_ruling(call, action, judgement);
        }
        let grants = call.routing.consent.as_ref().and_then(Consent::grants);
        self.calls.start_job(call, Stage::Judging(action.clone()), &mut self.cx, move |worker| {
            grants.inspect(|(grants, remember)| worker.remember(grants, *remember));
            Update::Judged(Box::new(worker.judge(&action)))
        });
    }

    fn follow_ruling(&mut self, mut call: Call, mut action: Action, mut judgement: Judgement) {
        if let Some(finding) = judgement.decisive.map(|at| judgement.findings.swap_remove(at)) {
            action.grounds = Grounds { entry: finding.entry.into(), reason: finding.reason };
        }
        match (judgement.ruling, std::mem::take(&mut call.routing).consent) {
            (Ruling::Allow(permit), _) => self.allow(call, action, permit),
            (Ruling::Deny(refusal), _) => self.deny(call, &action, &refusal.message),
            (Ruling::Ask(request), consent) => {
                let approval = Approval { action, request, has_shown_form: false };
                match consent {
                    Some(consent) => self.use_consent(call, approval, consent),
                    None => self.seek_approval(call, approval),
                }
            }
        }
    }

    pub(super) fn deny(&mut self, call: Call, action: &Action, message: &str) {
        let written = action.record(&call, "deny", &action.input, &mut self.cx);
        let reply = Step::Reply(call.failure(code::REFUSED, message));
        self.await_record(call, written, Stage::RecordingRefusal(reply));
    }

    pub(super) fn allow(&mut self, call: Call, action: Action, permit: Permit) {
        if permit.is_uncounted() {
            let stage = Stage::Counting(action.clone());
            return self.calls.start_job(call, stage, &mut self.cx, move |worker| {
                Update::Counted(worker.count(&action, permit))
            });
        }
        let written = action.record(&call, "allow", permit.arguments(), &mut self.cx);
        let run = Run { action, permit, started: self.cx.now, rounds: 0 };
        self.await_record(call, written, Stage::Recording(run));
    }

    /// While the log is on, a call waits in `stage` until its `gate` record is written.
    pub(super) fn await_record(&mut self, call: Call, written: record::Written, stage: Stage) {
        match written {
            Some(outcome) => self.advance(call, stage, Update::Recorded(outcome)),
            None => self.calls.hold(call, stage, Some(self.cx.now + RECORD_WAIT)),
        }
    }

    fn run(&mut self, call: Call, mut run: Run, recorded: Result<(), Unrecorded>) {
        if let (Err(cause), OnFailure::Block) = (recorded, self.cx.config.log.on_failure) {
            let message = format!("{} is refused: it must be recorded, and {cause}", run.action.tool());
            return self.fail(call, code::REFUSED, &message);
        }
        run.started = self.cx.now;
        if run.action.upstream().is_some() {
            return self.forward(call, run, &Object::new());
        }
        self.calls.start_job(call, Stage::Running(run.clone()), &mut self.cx, move |worker| {
            Update::Ran(worker.run(&run))
        });
    }

    /// Records the end of a run, and has its result reviewed.
    pub(super) fn finish(&mut self, call: Call, run: Run, produced: Produced) {
        self.record_run(&call, &run, if content::has_failed(&produced.outcome) { "failed" } else { "ok" });
        self.review(call, run, produced, |_| Stage::Replying);
    }

    /// Shows a result to the post hooks and the `redact` rules. `then` makes the stage that takes what they leave.
    pub(super) fn review(&mut self, call: Call, run: Run, produced: Produced, then: fn(Run) -> Stage) {
        let (policy, Produced { outcome, details }) = (&run.action.policy, produced);
        if !policy.reviews(&call.caller, &run.permit) {
            return self.advance(call, then(run), Update::Done(outcome));
        }
        let duration_ms = (self.cx.now - run.started).as_millis() as u64;
        let (method, is_schema_bound) = (call.method.clone(), run.action.is_direct);
        let ran = Ran { outcome, method, details, duration_ms, is_schema_bound };
        if policy.reviews_quickly(&call.caller, &ran.outcome) {
            let reviewed = policy.review(&call.caller, &run.permit, ran, &NoIo);
            return self.advance(call, then(run), Update::Done(reviewed));
        }
        self.withdraw_questions(call.id);
        self.calls.start_job(call, then(run.clone()), &mut self.cx, move |worker| {
            Update::Done(worker.review(&run, ran))
        });
    }

    pub(super) fn record_run(&mut self, call: &Call, run: &Run, outcome: &str) {
        record::run(call, run, outcome, &mut self.counters, &self.cx);
    }

    pub(super) fn fail(&mut self, call: Call, error_code: i64, message: &str) {
        let outcome = call.failure(error_code, message);
        self.reply(call, outcome);
    }

    /// Ends a call with its reply. A suspended call keeps it until its client comes back.
    pub(super) fn reply(&mut self, mut call: Call, outcome: Outcome) {
        self.withdraw_questions(call.id);
        if call.is_suspended() {
            return self.calls.put_back(call, Stage::Finished(outcome));
        }
        self.sessions.settle(&mut call, Some(outcome), &mut self.cx);
        self.end(call);
    }

    /// Ends a call that no one waits for any more.
    pub(super) fn abandon(&mut self, id: CallId, reason: &str) {
        let Some((mut call, stage)) = self.calls.take(id) else { return };
        self.withdraw_questions(id);
        match &stage {
            Stage::Forwarded(flight, _) => self.upstreams.cancel(*flight, call.session, reason, &mut self.cx),
            Stage::Approving(Approval { action, request, .. }) => {
                action.record(&call, "ask", &request.ticket.arguments, &mut self.cx);
            }
            _ => {}
        }
        if call.is_suspended() {
            self.questions.end_suspension(id);
        }
        stage.run().inspect(|run| self.record_run(&call, run, "cancelled"));
        self.sessions.settle(&mut call, None, &mut self.cx);
        self.end(call);
    }

    /// Dropping the call cancels its job.
    fn end(&mut self, call: Call) {
        if self.subscriptions.remove_all(Listener::Call(call.id)) {
            self.sync_links();
        }
        self.close_if_finished(call.session);
    }

    /// Takes a call out of the table, and on from the stage in which it waited.
    pub(super) fn update(&mut self, id: CallId, update: Update) {
        if let Some((call, stage)) = self.calls.take(id) {
            self.advance(call, stage, update);
        }
    }

    fn advance(&mut self, call: Call, stage: Stage, update: Update) {
        match (stage, update) {
            (Stage::Routing, Update::Woken) => self.route(call),
            (Stage::Judging(action), Update::Judged(judgement)) => {
                self.follow_ruling(call, action, *judgement)
            }
            (Stage::Approving(approval), Update::Ticket(presented)) => {
                self.on_ticket(call, approval, presented)
            }
            (Stage::Approving(approval), Update::Form(answer)) => self.on_form(call, approval, &answer),
            (Stage::Counting(mut action), Update::Counted(counted)) => match counted {
                Ok(permit) => self.allow(call, action, permit),
                Err(Uncounted::Outdated) => self.route(call),
                Err(Uncounted::Refused(refusal)) => {
                    action.grounds = Grounds::new("ledger", None);
                    self.deny(call, &action, &refusal.message)
                }
            },
            (Stage::RecordingRefusal(step), Update::Recorded(_)) => self.take_step(call, step),
            (Stage::Recording(run), Update::Recorded(outcome)) => self.run(call, run, outcome),
            (Stage::Running(run), Update::Ran(produced)) => self.finish(call, run, produced),
            (Stage::Forwarded(flight, run), Update::Answered(outcome)) => {
                self.on_answer(call, flight.link, run, outcome)
            }
            (Stage::Forwarded(_, run), Update::Lost(message)) => self.lose(call, run, &message),
            (Stage::Forwarded(flight, run), Update::TimedOut) => self.time_out(call, flight, run),
            (Stage::ReviewingRound(run), Update::Done(outcome)) => self.gather_input(call, run, outcome),
            (Stage::BetweenRounds(round), Update::Input(key, answer)) => {
                self.on_round_input(call, round, key, answer)
            }
            (Stage::Replying, Update::Done(outcome)) => self.reply(call, outcome),
            (stage, Update::Failed) => {
                stage.run().inspect(|run| self.record_run(&call, run, "failed"));
                self.reply(call, Err(RpcError::internal("the gateway failed while working on this request")));
            }
            // The call has stopped waiting for this, as when a record is written after its deadline.
            (stage, _) => self.calls.put_back(call, stage),
        }
    }
}
