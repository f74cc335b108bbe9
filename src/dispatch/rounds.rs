//! A modern upstream asks by ending a round with `input_required`, and wants the call sent again with the answers.

use super::Dispatcher;
use super::call::CallId;
use super::parking::STATE_PREFIX;
use super::question::{Asker, Question};
use crate::wire::{Json, Object, Outcome, code};

const MOST_ROUNDS: u32 = 32;

impl Dispatcher {
    /// An upstream has ended a round by asking for input.
    pub(super) fn on_input_required(&mut self, id: CallId, result: Object) {
        let Some(call) = self.calls.get(&id) else { return };
        let result = self.redactor(Some(call)).fields(result);
        let looks_like_ours = result.str("requestState").is_some_and(|state| state.starts_with(STATE_PREFIX));
        if call.peer.revision.is_modern() && !call.inquiry.cannot_restart && !looks_like_ours {
            // The client's retry is a new call, and is judged as one.
            self.record_run(id, "input_required");
            return self.finish(id, Ok(result));
        }
        let question = |(key, request): (&str, &Json)| {
            let request = request.to_object().unwrap_or_default();
            Question::new(
                key,
                &request.str("method").unwrap_or_default(),
                request.object("params"),
                Asker::Round,
            )
        };
        let questions: Vec<Question> = result.object("inputRequests").iter().map(question).collect();
        let Some(inquiry) = self.calls.get_mut(&id).map(|call| &mut call.inquiry) else { return };
        inquiry.round = Some((result.get("requestState").cloned(), Object::new()));
        inquiry.rounds += 1;
        inquiry.progress_floor = inquiry.progress;
        inquiry.cannot_restart = true;
        match inquiry.rounds {
            rounds if rounds > MOST_ROUNDS => {
                self.lose(id, &format!("The upstream asked for input more than {MOST_ROUNDS} times."))
            }
            _ if questions.is_empty() => self.next_round(id),
            _ => {
                inquiry.awaited = questions.len();
                self.ask(id, questions);
            }
        }
    }

    pub(super) fn on_round_answer(&mut self, id: CallId, key: String, outcome: Outcome) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        let Some((_, responses)) = &mut call.inquiry.round else { return };
        match outcome {
            Ok(response) => {
                responses.set(key, response);
                call.inquiry.awaited -= 1;
                if call.inquiry.awaited == 0 {
                    self.next_round(id);
                }
            }
            // The protocol has no way to tell a modern upstream of a failed answer.
            Err(error) => {
                call.inquiry.round = None;
                let outcome = call.failure(
                    code::INTERNAL,
                    &format!("The upstream needs input that the client did not give: {error}"),
                );
                let outcome = call.blame_capability(outcome);
                self.review(id, outcome, Object::new());
            }
        }
    }

    fn next_round(&mut self, id: CallId) {
        if let Some((state, responses)) = self.calls.get_mut(&id).and_then(|call| call.inquiry.round.take()) {
            let responses = Some(responses).filter(|responses| !responses.is_empty());
            self.forward(
                id,
                Object::new().with_some("requestState", state).with_some("inputResponses", responses),
            );
        }
    }
}
