//! A call's time at an upstream: sending it, its progress, its rounds of input, and its answer or loss.

use std::sync::Arc;
use std::time::Duration;

use super::calls::{CallId, Round, Run, Stage};
use super::event::Work;
use super::questions::{self, Question};
use super::route::{self, Target};
use super::upstreams::{Flight, LinkId};
use super::{Dispatcher, redaction};
use crate::wire::{Id, List, Message, Object, Outcome, adapt, code, meta};

/// However much progress a call reports, it ends after this long.
const LONGEST_CALL: Duration = Duration::from_secs(24 * 60 * 60);
const MOST_ROUNDS: u32 = 32;

impl Dispatcher {
    /// Sends a permitted call to its upstream. `round` holds the answers to what the upstream asked last time.
    pub(super) fn forward(&mut self, id: CallId, run: Run, round: &Object) {
        let (Some(call), Target::Upstream(to)) = (self.calls.get(id), &run.action.target) else { return };
        match self.upstreams.send_call(call, &run, to, round, &self.cx) {
            Ok(flight) => self.await_answer(id, flight, Some(run)),
            Err(cause) => {
                let message = format!("{} was not sent: {cause}", run.action.policy.tool());
                self.lose(id, Some(run), &message);
            }
        }
    }

    /// Sends a request that needs no permit.
    pub(super) fn query(&mut self, id: CallId, upstream: &str, params: Object) {
        let Some(call) = self.calls.get(id) else { return };
        match self.upstreams.send_query(call, upstream, params, &self.cx) {
            Ok(flight) => self.await_answer(id, flight, None),
            Err(cause) => self.fail(id, code::INTERNAL, &cause.to_string()),
        }
    }

    fn await_answer(&mut self, id: CallId, flight: Flight, run: Option<Run>) {
        self.calls.set_stage(id, Stage::Forwarded { flight, run });
        self.calls.set_deadline(id, Some(flight.timeout), &self.cx);
    }

    pub(super) fn on_progress(&mut self, link: LinkId, mut params: Object) {
        let request = params.get(meta::PROGRESS).and_then(Id::new).and_then(|token| token.number());
        let Some(id) = request.and_then(|request| self.upstreams.link(link)?.call_of(request)) else {
            return;
        };
        let Some(call) = self.calls.get_mut(id) else { return };
        if call.progress.keep_rising(&mut params)
            && let Some(token) = call.progress_token()
        {
            self.sessions.tell(
                call,
                Message::notification("notifications/progress", params.with(meta::PROGRESS, token)),
            );
        }
        if self.cx.now < call.arrived + LONGEST_CALL {
            self.restart_timeout(id);
        }
    }

    /// Gives the upstream its whole time again, unless the call waits for its client.
    pub(super) fn restart_timeout(&mut self, id: CallId) {
        let Some(call) = self.calls.get(id).filter(|_| !self.questions.has_open(id)) else { return };
        let timeout =
            if let Stage::Forwarded { flight, .. } = &call.stage { Some(flight.timeout) } else { None };
        self.calls.set_deadline(id, timeout, &self.cx);
    }

    pub(super) fn on_answer(&mut self, link: LinkId, request: u64, mut outcome: Outcome) {
        let Some(id) = self.upstreams.settle(link, request, &mut self.cx) else { return };
        let Some((_, run)) = self.calls.take_flight(id) else { return };
        let (Some(call), Some(sender)) = (self.calls.get_mut(id), self.upstreams.link(link)) else { return };
        let (is_modern, has_modern_client) = (!sender.is_legacy(), call.peer.revision.is_modern());
        let mut is_round = false;
        match &mut outcome {
            Ok(result) if is_modern && adapt::wants_input(result) && run.is_some() => is_round = true,
            // A legacy client knows no result types, and would take any result for the final one.
            Ok(result) if is_modern && !has_modern_client && !adapt::is_complete(result) => {
                let message = format!(
                    "The upstream {:?} answered with an unknown resultType. It may have carried the request out.",
                    sender.upstream()
                );
                return self.lose(id, run, &message);
            }
            Err(error)
                if error.code == code::URL_ELICITATION_REQUIRED && has_modern_client && run.is_some() =>
            {
                if let Some(asking) = questions::url_elicitations(error.data.as_ref()) {
                    (outcome, is_round, call.cannot_restart) = (Ok(asking), true, true);
                }
            }
            // It was turned away unread, because the tool's headers have changed.
            Err(error) if error.code == code::HEADER_MISMATCH && is_modern => {
                let upstream = sender.upstream().to_owned();
                self.upstreams.list_now(&upstream, &[List::Tools], &mut self.cx);
            }
            Err(error)
                if error.code == code::INVALID_PARAMS && is_modern && call.method == "resources/read" =>
            {
                error.code = code::RESOURCE_NOT_FOUND;
            }
            _ => {}
        }
        let outcome = call.blame_capability(outcome);
        match run {
            Some(run) => self.review(id, run, outcome, Object::new(), is_round),
            None => self.review_query(id, link, outcome),
        }
    }

    /// The answer to a request that the gate did not judge is held to every `redact` rule.
    fn review_query(&mut self, id: CallId, link: LinkId, outcome: Outcome) {
        if outcome.is_err() {
            self.undo_subscription(id);
        }
        let (Some(call), Some(link)) = (self.calls.get(id), self.upstreams.link(link)) else { return };
        let listed_by = link.connection().filter(|_| call.method == List::Tools.method());
        let listed_by = listed_by.map(|connection| (link.upstream().to_owned(), connection.server.clone()));
        let (caller, config, method) =
            (Arc::clone(&call.caller), Arc::clone(&self.cx.config), call.method.clone());
        self.calls.start_job(id, Stage::Replying, &mut self.cx, move |_, _| {
            let screened = match listed_by {
                Some((id, server)) => {
                    outcome.and_then(|page| route::screen_tools(page, &id, &server, &caller, &config))
                }
                None => outcome,
            };
            Work::Done(redaction::of_answer(&method, screened, &redaction::by_all_rules(&config)))
        });
    }

    /// A modern upstream has ended a round by asking for input, and wants the call again with the answers.
    pub(super) fn gather_input(&mut self, id: CallId, mut run: Run, result: Object) {
        let Some(call) = self.calls.get_mut(id) else { return };
        if call.peer.revision.is_modern() && !call.cannot_restart && questions::own_state(&result).is_none() {
            // The client's retry is a new call, and is judged as one.
            self.record_run(id, &run, "input_required");
            return self.reply(id, Ok(result));
        }
        call.cannot_restart = true;
        call.progress.start_round();
        run.rounds += 1;
        if run.rounds > MOST_ROUNDS {
            return self.lose(
                id,
                Some(run),
                &format!("The upstream asked for input more than {MOST_ROUNDS} times."),
            );
        }
        let questions = Question::all_in(&result);
        let round = Round {
            state: result.get("requestState").cloned(),
            responses: Object::new(),
            awaited: questions.len(),
        };
        self.continue_round(id, run, round);
        if !questions.is_empty() {
            self.ask(id, questions);
        }
    }

    pub(super) fn on_round_answer(&mut self, id: CallId, key: String, answer: Outcome) {
        let is_awaited = |stage: &Stage| matches!(stage, Stage::BetweenRounds { .. });
        let Some(Stage::BetweenRounds { run, mut round }) = self.calls.take_stage_if(id, is_awaited) else {
            return;
        };
        match answer {
            Ok(response) => {
                round.responses.set(key, response);
                round.awaited -= 1;
                self.continue_round(id, run, round);
            }
            // The protocol has no way to tell a modern upstream of a failed answer.
            Err(error) => {
                let Some(call) = self.calls.get(id) else { return };
                let message = format!("The upstream needs input that the client did not give: {error}");
                let outcome = call.blame_capability(call.failure(code::INTERNAL, &message));
                self.review(id, run, outcome, Object::new(), false);
            }
        }
    }

    fn continue_round(&mut self, id: CallId, run: Run, round: Round) {
        if round.awaited > 0 {
            return self.calls.set_stage(id, Stage::BetweenRounds { run, round });
        }
        let responses = Some(round.responses).filter(|responses| !responses.is_empty());
        self.forward(
            id,
            run,
            &Object::new().with_some("requestState", round.state).with_some("inputResponses", responses),
        );
    }

    pub(super) fn time_out(&mut self, id: CallId) {
        let (Some((flight, run)), Some(call)) = (self.calls.take_flight(id), self.calls.get(id)) else {
            return;
        };
        let upstream = self.upstreams.link(flight.link).map_or("", |link| link.upstream());
        let setting = if run.is_some() { "timeoutMs" } else { "requestTimeoutMs" };
        let message = format!(
            "The upstream {upstream:?} timed out after {:?} ({setting}). It may have carried the request out.",
            flight.timeout
        );
        self.upstreams.cancel(flight, call.session, "timed out", &mut self.cx);
        self.lose(id, run, &message);
    }

    /// Fails a call that is at an upstream, and will get no answer.
    pub(super) fn on_lost(&mut self, id: CallId, message: &str) {
        if let Some((_, run)) = self.calls.take_flight(id) {
            self.lose(id, run, message);
        }
    }

    fn lose(&mut self, id: CallId, run: Option<Run>, message: &str) {
        let Some(outcome) = self.calls.get(id).map(|call| call.failure(code::INTERNAL, message)) else {
            return;
        };
        match run {
            Some(run) => self.review(id, run, outcome, Object::new(), false),
            None => self.reply(id, redaction::by_all_rules(&self.cx.config).outcome(outcome)),
        }
    }
}
