//! A call's time at an upstream: sending it, its progress, its rounds of input, and its answer or loss.

use std::time::Duration;

use super::calls::Round;
use super::upstreams::Flight;
use super::{Call, CallId, Dispatcher, LinkId, Question, Run, Stage, Update, questions, redaction, route};
use crate::wire::{Id, List, Message, Object, Outcome, adapt, code, meta};

/// However much progress a call reports, it ends after this long.
const LONGEST_CALL: Duration = Duration::from_secs(24 * 60 * 60);
const MOST_ROUNDS: u32 = 32;

impl Dispatcher {
    /// Sends a permitted call to its upstream. `round` holds the answers to what the upstream asked last time.
    pub(super) fn forward(&mut self, call: Call, run: Run, round: &Object) {
        let upstream = run.action.upstream().cloned().expect("only a call to an upstream is forwarded");
        // The permit supplies all that the gate has judged.
        let (id, mut params) = (&upstream.entry.id, call.params.clone());
        if call.method != "tools/call" {
            params = route::take_protocol_params(&mut params);
        } else if !self.cx.config.wraps(id) {
            params.set("arguments", run.permit.arguments());
        }
        if !round.is_empty() || !self.upstreams.is_modern(id) {
            params.remove("requestState");
            params.remove("inputResponses");
        }
        self.send(call, id, params.with_all(round), Some(run));
    }

    /// `run` is `None` for a request that needs no permit.
    pub(super) fn send(&mut self, call: Call, upstream: &str, params: Object, run: Option<Run>) {
        match self.upstreams.send(upstream, &call, params, run.as_ref(), &self.cx) {
            Ok(flight) => {
                self.calls.hold(call, Stage::Forwarded(flight, run), Some(self.cx.now + flight.timeout))
            }
            Err(cause) => {
                let what = run.as_ref().map(|run| format!("{} was not sent: ", run.action.tool()));
                let message = format!("{}the upstream {upstream:?} {cause}", what.unwrap_or_default());
                self.lose(call, run, &message);
            }
        }
    }

    pub(super) fn on_progress(&mut self, link: LinkId, mut params: Object) {
        let request = params.get(meta::PROGRESS).and_then(Id::new).and_then(|token| token.number());
        let id = request.and_then(|request| self.upstreams.link(link)?.call_of(request));
        let Some(call) = id.and_then(|id| self.calls.get_mut(id)) else { return };
        if call.progress.keep_rising(&mut params)
            && let Some(token) = call.progress_token()
        {
            let params = params.with(meta::PROGRESS, token);
            self.sessions.tell(call, Message::notification("notifications/progress", params));
        }
        if self.cx.now < call.arrived + LONGEST_CALL {
            let id = call.id;
            self.restart_timeout(id);
        }
    }

    /// Gives the upstream its whole time again, unless the call waits for its client.
    pub(super) fn restart_timeout(&mut self, id: CallId) {
        if !self.questions.has_open(id) {
            let flight = self.calls.stage(id).and_then(Stage::flight);
            self.calls.set_deadline(id, flight.map(|flight| self.cx.now + flight.timeout));
        }
    }

    pub(super) fn on_answer(&mut self, mut call: Call, link: LinkId, run: Option<Run>, mut answer: Outcome) {
        let is_modern = self.upstreams.link(link).is_some_and(|link| !link.is_legacy());
        let (has_modern_client, mut is_round) = (call.is_modern(), false);
        match &mut answer {
            Ok(result) if is_modern && adapt::wants_input(result) && run.is_some() => is_round = true,
            // A legacy client knows no result types, and would take any result for the final one.
            Ok(result) if is_modern && !has_modern_client && !adapt::is_complete(result) => {
                return self.lose_in_flight(call, link, run, "answered with an unknown resultType");
            }
            Err(error) => match error.code {
                code::URL_ELICITATION_REQUIRED if has_modern_client && run.is_some() => {
                    if let Some(asking) = questions::url_elicitations(error.data.as_ref()) {
                        (answer, is_round, call.cannot_restart) = (Ok(asking), true, true);
                    }
                }
                // It was turned away unread, because the tool's headers have changed.
                code::HEADER_MISMATCH if is_modern && let Some(upstream) = self.upstreams.by_link(link) => {
                    upstream.list_now(&[List::Tools], &mut self.cx)
                }
                code::INVALID_PARAMS if is_modern && call.method == "resources/read" => {
                    error.code = code::RESOURCE_NOT_FOUND
                }
                _ => {}
            },
            Ok(_) => {}
        }
        let answer = call.name_missing_capability(answer);
        match run {
            Some(run) if is_round => self.review(call, run, answer.into(), Stage::ReviewingRound),
            Some(run) => self.finish(call, run, answer.into()),
            None => self.review_query(call, link, answer),
        }
    }

    /// The answer to a request that the gate did not judge is held to every `redact` rule.
    fn review_query(&mut self, call: Call, link: LinkId, mut outcome: Outcome) {
        if outcome.is_err() {
            self.undo_subscription(&call);
        }
        let list = List::from_method(&call.method);
        let link = self.upstreams.link(link).filter(|_| list == Some(List::Tools));
        let lister = link.and_then(|link| Some((link.upstream.clone(), link.connection()?.server.clone())));
        self.calls.start_job(call, Stage::Replying, &mut self.cx, move |worker| {
            let (caller, config) = (&worker.caller, &worker.config);
            if let Some((id, server)) = lister {
                outcome = outcome.and_then(|page| route::screen_tools(page, &id, &server, caller, config));
            }
            Update::Done(redaction::of_answer(list, outcome, &redaction::by_all_rules(config)))
        });
    }

    /// A modern upstream has ended a round by asking for input, and wants the call again with the answers.
    pub(super) fn gather_input(&mut self, mut call: Call, mut run: Run, reviewed: Outcome) {
        // A hook may have replaced or withheld the request for input.
        let asking = reviewed.as_ref().ok().filter(|result| adapt::wants_input(result));
        // A modern client's retry can be a new call, and is then judged as one.
        let may_restart = call.is_modern() && !call.cannot_restart;
        let Some(result) = asking.filter(|own| !may_restart || questions::own_state(own).is_some()) else {
            self.record_run(&call, &run, "input_required");
            return self.reply(call, reviewed);
        };
        call.cannot_restart = true;
        call.progress.start_round();
        run.rounds += 1;
        if run.rounds > MOST_ROUNDS {
            let message = format!("The upstream asked for input more than {MOST_ROUNDS} times.");
            return self.lose(call, Some(run), &message);
        }
        let (id, questions, state) = (call.id, Question::all_in(result), result.get("requestState").cloned());
        self.continue_round(call, Round { run, state, responses: Object::new(), awaited: questions.len() });
        if !questions.is_empty() {
            self.ask(id, questions);
        }
    }

    pub(super) fn on_round_input(&mut self, call: Call, mut round: Round, key: String, input: Outcome) {
        match input {
            Ok(response) => {
                round.responses.set(key, response);
                round.awaited -= 1;
                self.continue_round(call, round);
            }
            // The protocol has no way to tell a modern upstream of a failed answer.
            Err(error) => {
                let message = format!("The upstream needs input that the client did not give: {error}");
                let outcome = call.name_missing_capability(call.failure(code::INTERNAL, &message));
                self.finish(call, round.run, outcome.into());
            }
        }
    }

    fn continue_round(&mut self, call: Call, round: Round) {
        if round.awaited > 0 {
            return self.calls.put_back(call, Stage::BetweenRounds(round));
        }
        let responses = Some(round.responses).filter(|responses| !responses.is_empty());
        let state = Object::new().with_some("requestState", round.state);
        self.forward(call, round.run, &state.with_some("inputResponses", responses));
    }

    pub(super) fn time_out(&mut self, call: Call, flight: Flight, run: Option<Run>) {
        self.upstreams.cancel(flight, call.session, "timed out", &mut self.cx);
        let setting = if run.is_some() { "timeoutMs" } else { "requestTimeoutMs" };
        let cause = format!("timed out after {:?} ({setting})", flight.timeout);
        self.lose_in_flight(call, flight.link, run, &cause);
    }

    /// Fails a call that may have been carried out. `cause` completes "the upstream …".
    fn lose_in_flight(&mut self, call: Call, link: LinkId, run: Option<Run>, cause: &str) {
        let upstream = self.upstreams.link(link).map_or("", |link| &link.upstream);
        let message = format!("The upstream {upstream:?} {cause}. It may have carried the request out.");
        self.lose(call, run, &message);
    }

    /// Fails a call that will get no answer from its upstream.
    pub(super) fn lose(&mut self, call: Call, run: Option<Run>, message: &str) {
        self.undo_subscription(&call);
        let outcome = call.failure(code::INTERNAL, message);
        match run {
            Some(run) => self.finish(call, run, outcome.into()),
            None => self.reply(call, redaction::by_all_rules(&self.cx.config).outcome(outcome)),
        }
    }
}
