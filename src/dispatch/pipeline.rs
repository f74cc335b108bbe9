//! The path of a call, from top to bottom: admit, route, judge, record, run, review, reply.
//!
//! It leaves this file twice: `asking` gets a person's consent, and `forwarding` waits for an upstream's answer.

use std::sync::Arc;
use std::time::Duration;

use super::Dispatcher;
use super::calls::record::{self, Decision, Grounds};
use super::calls::{Approval, CallId, CallWorker, Routing, Run, Stage};
use super::event::Work;
use super::intake::ClientRequest;
use super::questions;
use super::route::{self, Action, LISTING_WAIT, Need, Step, Target};
use super::sessions::SessionId;
use crate::gate::{ApprovalRequest, Consent, Judgement, NoIo, Permit, Ran, Ruling, Uncounted};
use crate::home::manifest::OnFailure;
use crate::journal::Unrecorded;
use crate::wire::{Message, Object, Outcome, RpcError, adapt, code, content};

/// How long a call waits for a disk that does not answer.
const RECORD_WAIT: Duration = Duration::from_secs(10);

impl Dispatcher {
    pub(super) fn admit(&mut self, session: SessionId, mut request: ClientRequest) {
        let identified = match self.is_stopping {
            true => Err(RpcError::internal("the gateway is stopping")),
            false => self.sessions.identify(session, &mut request, &self.cx),
        };
        let Ok(Some((caller, peer))) = identified else {
            let response = Message::response(request.id, identified.map(|_| Object::new()));
            return self.sessions.respond(session, request.via.exchange.as_ref(), response);
        };
        self.has_changed |= caller.client.as_ref().is_some_and(|name| self.sessions.note_client(name));
        self.upstreams.meet_client(&peer, &mut self.cx);
        // A retry frees the call that it resumes, so it must not queue behind that call's successors.
        let is_retry = adapt::may_ask(&request.method)
            && questions::own_state(&request.params)
                .is_some_and(|state| self.questions.suspended_under(&state).is_some());
        let request_id = request.id.clone();
        let id = self.calls.insert(session, caller, peer, request, self.cx.now);
        if self.sessions.enter(session, request_id, id, is_retry, &mut self.cx) {
            self.route(id);
        }
    }

    /// Takes a call that is new, or has waited, as far as it can go.
    pub(super) fn route(&mut self, id: CallId) {
        let catalog = self.catalogs.current(&self.upstreams, &self.cx);
        let Some(call) = self.calls.get(id) else { return };
        self.take_step(id, route::route(call, &catalog, &self.catalogs, &self.upstreams, &self.cx));
    }

    fn take_step(&mut self, id: CallId, step: Step) {
        match step {
            Step::Act(action) => self.judge(id, action),
            Step::Refuse { tool, arguments, grounds, then } => {
                let decision =
                    Decision { tool: &tool, word: "deny", grounds: &grounds, arguments: &arguments };
                self.record(id, decision, Stage::RecordingRefusal(*then))
            }
            Step::Await(need) => self.wait_for(id, &need),
            Step::Reply(outcome) => self.reply(id, outcome),
            Step::Compute(reply) => {
                self.calls.start_job(id, Stage::Replying, &mut self.cx, |_, _| Work::Done(reply()))
            }
            Step::Query { upstream, params } => self.query(id, &upstream, params),
            Step::Resume(state) => self.resume(id, &state),
            Step::SetLevel(level) => self.set_level(id, level),
            Step::Subscribe(wanted) => self.subscribe(id, wanted),
            Step::Unsubscribe(uri) => self.unsubscribe(id, &uri),
            Step::Listen(filter) => self.listen(id, filter),
        }
    }

    /// Starts what the call needs, and puts it on the waiting list.
    fn wait_for(&mut self, id: CallId, need: &Need) {
        let Some(call) = self.calls.get_mut(id) else { return };
        let has_asked_for_list = self.upstreams.provide(need, call, &mut self.cx);
        let Stage::Routing(routing) = &mut call.stage else { return };
        routing.has_asked_for_list |= has_asked_for_list;
        let waited = self.cx.now - *routing.waiting_since.get_or_insert(self.cx.now);
        let mut look_again =
            LISTING_WAIT.checked_sub(self.cx.now - call.arrived).filter(|left| !left.is_zero());
        if let Need::Upstream(upstream) = need {
            let longest = self.upstreams.longest_wait(upstream);
            if waited >= longest {
                let message = format!(
                    "The upstream {upstream:?} was not ready after {longest:?}, so nothing was sent."
                );
                return self.fail(id, code::INTERNAL, &message);
            }
            look_again = look_again.or(Some(longest - waited));
        }
        self.calls.wait(id);
        self.calls.set_deadline(id, look_again, &self.cx);
    }

    fn judge(&mut self, id: CallId, action: Action) {
        let Some(Stage::Routing(Routing { consent, .. })) = self.calls.take_stage(id) else { return };
        let Some(call) = self.calls.get(id) else { return };
        if let Some(judgement) = action.policy.judge_quickly(&call.caller, &action.input, action.is_direct) {
            return self.follow_ruling(id, action, judgement, consent);
        }
        let worker = CallWorker::new(call, &action, &self.processes, &self.cx);
        let (input, is_direct, grants) =
            (action.input.clone(), action.is_direct, consent.as_ref().and_then(Consent::grants));
        self.calls.start_job(id, Stage::Judging { action, consent }, &mut self.cx, move |_, cancel| {
            grants.inspect(|(grants, remember)| worker.remember(grants, *remember));
            Work::Judged(Box::new(worker.judge(input, is_direct, cancel)))
        });
    }

    fn follow_ruling(&mut self, id: CallId, action: Action, judgement: Judgement, consent: Option<Consent>) {
        let finding = judgement.decisive.map(|at| &judgement.findings[at]);
        let grounds = Grounds {
            entry: finding.map_or("default", |finding| &finding.entry).to_owned(),
            reason: finding.and_then(|finding| finding.reason.clone()),
        };
        match (judgement.ruling, consent) {
            (Ruling::Allow(permit), _) => self.run(id, action, permit, &grounds),
            (Ruling::Deny(refusal), _) => self.deny(id, &action, &refusal.message, &grounds),
            (Ruling::Ask(request), None) => {
                self.seek_approval(id, Approval { action, request, grounds, has_shown_form: false })
            }
            (Ruling::Ask(request), Some(consent)) => {
                self.use_consent(id, action, *request, consent, &grounds)
            }
        }
    }

    pub(super) fn use_consent(
        &mut self,
        id: CallId,
        action: Action,
        request: ApprovalRequest,
        consent: Consent,
        grounds: &Grounds,
    ) {
        let Some(permit) = request.permit(consent) else {
            let message = format!(
                "{} is refused: its arguments changed after they were approved, or its server did.",
                action.policy.tool()
            );
            return self.deny(id, &action, &message, grounds);
        };
        self.run(id, action, permit, grounds);
    }

    pub(super) fn deny(&mut self, id: CallId, action: &Action, message: &str, grounds: &Grounds) {
        let Some(call) = self.calls.get(id) else { return };
        let decision =
            Decision { tool: action.policy.tool(), word: "deny", grounds, arguments: &action.input };
        self.record(id, decision, Stage::RecordingRefusal(Step::Reply(call.failure(code::REFUSED, message))));
    }

    pub(super) fn run(&mut self, id: CallId, action: Action, permit: Permit, grounds: &Grounds) {
        let Some(call) = self.calls.get(id) else { return };
        if permit.is_uncounted() {
            let worker = CallWorker::new(call, &action, &self.processes, &self.cx);
            let stage = Stage::Counting { action, grounds: grounds.clone() };
            return self.calls.start_job(id, stage, &mut self.cx, move |_, cancel| {
                Work::Counted(worker.count(permit, cancel))
            });
        }
        let (policy, arguments) = (Arc::clone(&action.policy), permit.arguments().clone());
        let decision = Decision { tool: policy.tool(), word: "allow", grounds, arguments: &arguments };
        self.record(id, decision, Stage::Recording(Run { action, permit, started: self.cx.now, rounds: 0 }));
    }

    /// Writes the call's `gate` record. While the log is on, the call waits for that in `stage`.
    pub(super) fn record(&mut self, id: CallId, decision: Decision<'_>, stage: Stage) {
        let Some(call) = self.calls.get(id) else { return };
        let outcome = record::decision(call, decision, &mut self.cx);
        self.calls.set_stage(id, stage);
        match outcome {
            Some(outcome) => self.on_recorded(id, outcome),
            None => self.calls.set_deadline(id, Some(RECORD_WAIT), &self.cx),
        }
    }

    pub(super) fn on_recorded(&mut self, id: CallId, outcome: Result<(), Unrecorded>) {
        let is_waiting = |stage: &Stage| matches!(stage, Stage::Recording(_) | Stage::RecordingRefusal(_));
        match (self.calls.take_stage_if(id, is_waiting), outcome) {
            (Some(Stage::RecordingRefusal(step)), _) => self.take_step(id, step),
            (Some(Stage::Recording(run)), Err(cause))
                if self.cx.config.log.on_failure == OnFailure::Block =>
            {
                let message =
                    format!("{} is refused: it must be recorded, and {cause}", run.action.policy.tool());
                self.fail(id, code::REFUSED, &message)
            }
            (Some(Stage::Recording(run)), _) => self.start(id, Run { started: self.cx.now, ..run }),
            _ => {}
        }
    }

    fn start(&mut self, id: CallId, run: Run) {
        let Some(call) = self.calls.get(id) else { return };
        let Target::Local(target) = &run.action.target else { return self.forward(id, run, &Object::new()) };
        let worker = CallWorker::new(call, &run.action, &self.processes, &self.cx);
        let (target, permit) = (target.clone(), run.permit.clone());
        self.calls.start_job(id, Stage::Running(run), &mut self.cx, move |handle, cancel| {
            Work::Ran(worker.run(&target, &permit, handle, cancel))
        });
    }

    /// Shows a result to the post hooks and the `redact` rules. With `is_round` it asks for input, and the run goes on.
    pub(super) fn review(&mut self, id: CallId, run: Run, outcome: Outcome, details: Object, is_round: bool) {
        if !is_round {
            self.record_run(id, &run, if content::has_failed(&outcome) { "failed" } else { "ok" });
        }
        let Some(call) = self.calls.get(id) else { return };
        let (policy, duration_ms) = (&run.action.policy, (self.cx.now - run.started).as_millis() as u64);
        if !policy.reviews(&call.caller, &run.permit) {
            return self.follow_review(id, is_round.then_some(run), outcome);
        }
        let is_quick = policy.reviews_quickly(&call.caller, &outcome);
        let ran = Ran {
            outcome,
            method: call.method.clone(),
            details,
            duration_ms,
            is_schema_bound: run.action.is_direct,
        };
        if is_quick {
            let reviewed = policy.review(&call.caller, &run.permit, ran, &NoIo);
            return self.follow_review(id, is_round.then_some(run), reviewed);
        }
        let (worker, permit) =
            (CallWorker::new(call, &run.action, &self.processes, &self.cx), run.permit.clone());
        let stage = if is_round { Stage::ReviewingRound(run) } else { Stage::Replying };
        self.withdraw_questions(id);
        self.calls.start_job(id, stage, &mut self.cx, move |_, cancel| {
            Work::Done(worker.review(&permit, ran, cancel))
        });
    }

    /// `round` is the run of a call whose upstream has asked for input.
    fn follow_review(&mut self, id: CallId, round: Option<Run>, outcome: Outcome) {
        match (round, outcome) {
            (None, outcome) => self.reply(id, outcome),
            (Some(run), Ok(result)) if adapt::wants_input(&result) => self.gather_input(id, run, result),
            // A hook has replaced or withheld the request for input.
            (Some(run), outcome) => {
                self.record_run(id, &run, "input_required");
                self.reply(id, outcome);
            }
        }
    }

    /// Takes a call on from the job that its stage waited for.
    pub(super) fn on_work(&mut self, id: CallId, work: Work) {
        let Some(stage) = self.calls.take_stage(id) else { return };
        match (stage, work) {
            (Stage::Judging { action, consent }, Work::Judged(judgement)) => {
                self.follow_ruling(id, action, *judgement, consent)
            }
            (Stage::Approving(approval), Work::Ticket(standing)) => self.on_ticket(id, approval, standing),
            (Stage::Counting { action, grounds }, Work::Counted(counted)) => match counted {
                Ok(permit) => self.run(id, action, permit, &grounds),
                Err(Uncounted::Refused(refusal)) => self.deny(
                    id,
                    &action,
                    &refusal.message,
                    &Grounds { entry: "ledger".to_owned(), reason: None },
                ),
                Err(Uncounted::Outdated) => {
                    self.calls.set_stage(id, Stage::Routing(Routing::default()));
                    self.route(id);
                }
            },
            (Stage::Running(run), Work::Ran(produced)) => {
                self.review(id, run, produced.outcome, produced.details, false)
            }
            (Stage::ReviewingRound(run), Work::Done(outcome)) => self.follow_review(id, Some(run), outcome),
            (Stage::Replying, Work::Done(outcome)) => self.reply(id, outcome),
            (stage, _) => {
                stage.run().inspect(|run| self.record_run(id, run, "failed"));
                self.reply(id, Err(RpcError::internal("the gateway failed while working on this request")));
            }
        }
    }

    pub(super) fn record_run(&mut self, id: CallId, run: &Run, outcome: &str) {
        if let Some(call) = self.calls.get(id) {
            record::run(call, run, outcome, &mut self.counters, &self.cx);
        }
    }

    pub(super) fn fail(&mut self, id: CallId, error_code: i64, message: &str) {
        if let Some(outcome) = self.calls.get(id).map(|call| call.failure(error_code, message)) {
            self.reply(id, outcome);
        }
    }

    /// Ends a call with its reply. A suspended call keeps it until its client comes back.
    pub(super) fn reply(&mut self, id: CallId, outcome: Outcome) {
        self.withdraw_questions(id);
        if self.calls.get(id).is_some_and(|call| call.is_suspended()) {
            return self.calls.set_stage(id, Stage::Finished(outcome));
        }
        self.answer_request(id, Some(outcome));
        self.remove(id);
    }

    /// Ends a call that no one waits for any more.
    pub(super) fn abandon(&mut self, id: CallId, reason: &str) {
        self.withdraw_questions(id);
        let (Some(stage), Some(call)) = (self.calls.take_stage(id), self.calls.get(id)) else { return };
        match &stage {
            Stage::Forwarded { flight, .. } => {
                self.upstreams.cancel(*flight, call.session, reason, &mut self.cx)
            }
            Stage::Approving(Approval { action, request, grounds, .. }) => {
                let (tool, arguments) = (action.policy.tool(), &request.ticket.arguments);
                record::decision(call, Decision { tool, word: "ask", grounds, arguments }, &mut self.cx);
            }
            _ => {}
        }
        if call.is_suspended() {
            self.questions.end_suspension(id);
        }
        stage.run().inspect(|run| self.record_run(id, run, "cancelled"));
        self.answer_request(id, None);
        self.remove(id);
    }

    /// Settles the request that the call now stands for: with `outcome`, or if it was cancelled, in silence.
    pub(super) fn answer_request(&mut self, id: CallId, outcome: Option<Outcome>) {
        let Some((reply_to, call)) =
            self.calls.get_mut(id).and_then(|call| Some((call.take_reply_to()?, call)))
        else {
            return;
        };
        self.sessions.leave(call.session, &reply_to.id, id, &mut self.cx);
        if let Some(outcome) = outcome {
            let outcome =
                adapt::outcome(outcome, &call.method, call.peer.revision, self.upstreams.identity(&self.cx));
            self.sessions.respond(
                call.session,
                reply_to.exchange.as_ref(),
                Message::response(reply_to.id, outcome),
            );
        }
    }

    fn remove(&mut self, id: CallId) {
        let Some(call) = self.calls.remove(id) else { return };
        if self.subscriptions.remove_listen(id) {
            self.sync_links();
        }
        self.close_if_finished(call.session);
    }
}
