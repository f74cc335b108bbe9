//! A modern client is asked by ending its request with `input_required`. The call waits here for the retry.
//!
//! The `requestState` is 128 random bits that name a record of ours, so it cannot be forged or altered, works
//! once, and is bound to the caller and the call that the record holds.

use super::Dispatcher;
use super::call::{Call, CallId, Stage};
use super::question::{ANSWER_WAIT, Asker, Question};
use super::route::{Action, Target};
use crate::common::crypto;
use crate::wire::scan::Tree;
use crate::wire::{Json, Object, Revision, RpcError};

pub const STATE_PREFIX: &str = "toolfunnel.1.";

impl Call {
    /// Whether `retry` repeats this call, for the same caller.
    fn is_repeated_by(&self, retry: &Call) -> bool {
        let is_same = |key: &&str| self.params.get(key).map(Tree::of) == retry.params.get(key).map(Tree::of);
        let (caller, other) = (&self.caller, &retry.caller);
        retry.peer.revision.is_modern()
            && self.method == retry.method
            && (caller.principal(), &caller.profiles, caller.front)
                == (other.principal(), &other.profiles, other.front)
            && ["name", "uri", "arguments"].iter().all(is_same)
    }
}

impl Dispatcher {
    /// Sends a modern client away for the answers, if there are questions for it and it is here.
    pub(super) fn park(&mut self, id: CallId) {
        let Some(call) = self
            .calls
            .get_mut(&id)
            .filter(|call| call.reply.is_some() && !call.inquiry.unanswered.is_empty())
        else {
            return;
        };
        if self.parked.len() >= self.config.settings.limits.sessions.get() {
            return self
                .fail_questions_of(id, "too many calls wait for input (limits.sessions in toolfunnel.json)");
        }
        let request = |question: &Question| {
            let request = Object::new()
                .with("method", &question.method)
                .with("params", question.params_for(Revision::MODERN));
            (question.key.clone(), Json::from(request))
        };
        let requests: Object = call.inquiry.unanswered.iter().map(request).collect();
        let state = call.inquiry.state.insert(format!("{STATE_PREFIX}{}", crypto::token())).clone();
        let session = call.session;
        let result = Object::new().with("resultType", "input_required").with("inputRequests", requests);
        self.set_deadline(id, Some(ANSWER_WAIT));
        self.send_reply(id, Ok(result.with("requestState", &state)));
        self.parked.insert(state, id);
        self.close_if_answered(session);
    }

    /// Lets the request `retry` stand for the call that is parked under `state`.
    pub(super) fn resume(&mut self, retry: CallId, state: &str) {
        let is_repeated = |id: &&CallId| {
            self.calls
                .get(id)
                .zip(self.calls.get(&retry))
                .is_some_and(|(call, retry)| call.is_repeated_by(retry))
        };
        let Some(&id) = self.parked.get(state).filter(is_repeated) else {
            let cause = "the requestState is unknown, used, expired, or belongs to another request; start the call again";
            return self.finish(retry, Err(RpcError::invalid_params(cause)));
        };
        let responses =
            self.calls[&retry].params.get("inputResponses").map_or(Some(Object::new()), Json::to_object);
        let Some(responses) =
            responses.filter(|responses| responses.iter().all(|(_, response)| response.is_object()))
        else {
            return self.finish(
                retry,
                Err(RpcError::invalid_params(r#""inputResponses" must map each key to an object"#)),
            );
        };
        self.parked.remove(state);
        let (Some(new), Some(call)) = (self.calls.remove(&retry), self.calls.get_mut(&id)) else { return };
        let old_session = std::mem::replace(&mut call.session, new.session);
        call.caller = new.caller;
        call.peer = new.peer;
        call.reply = new.reply;
        call.inquiry.state = None;
        if let (Some(session), Some(reply)) = (self.sessions.get_mut(&call.session), &call.reply) {
            session.requests.insert(reply.id.clone(), id);
        }
        // A form that comes back empty is answered too: with no consent.
        let is_answered = |question: &mut Question| {
            responses.get(&question.key).is_some() || matches!(question.asker, Asker::Gate)
        };
        let answered: Vec<Question> = call.inquiry.unanswered.extract_if(.., is_answered).collect();
        let finished = matches!(call.stage, Stage::Finished(_))
            .then(|| std::mem::replace(&mut call.stage, Stage::Asking));
        self.hand_links(old_session, new.session);
        if let Some(Stage::Finished(outcome)) = finished {
            return self.finish(id, outcome);
        }
        self.restore_deadline(id);
        for question in answered {
            let response = responses.object(&question.key);
            self.deliver(Some(id), question, Ok(response));
        }
        self.park(id);
    }

    /// Only a modern upstream makes states that are not ours.
    pub(super) fn check_state(&self, id: CallId, action: &Action) -> Result<(), RpcError> {
        let has_state = self.calls.get(&id).is_some_and(|call| call.params.get("requestState").is_some());
        let is_modern =
            |upstream: &str| self.server(upstream).is_some_and(|server| server.revision.is_modern());
        match &action.target {
            _ if !has_state => Ok(()),
            Target::Upstream { id, .. } if is_modern(id) => Ok(()),
            _ => Err(RpcError::invalid_params("the requestState was not issued by this server")),
        }
    }
}
