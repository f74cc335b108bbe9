//! The questions that clients have yet to answer, and the calls that are suspended for them.
//!
//! A legacy client is sent a request. A modern one is asked by ending its own request with `input_required`, and
//! the call is suspended until the retry. Its `requestState` is 128 random bits that name a record here, so it
//! cannot be forged or altered, and works once.

mod addressee;
mod question;

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

pub use addressee::Addressee;
pub use question::{Asker, Question, url_elicitations};

use super::calls::CallId;
use super::sessions::SessionId;
use crate::common::crypto;
use crate::wire::{Id, Json, Message, Object, Revision};

const STATE_PREFIX: &str = "toolfunnel.1.";
/// For each call, and for all that belong to none.
const MOST_OPEN: usize = 256;

type Key = (Option<CallId>, u64);

#[derive(Default)]
pub struct Questions {
    open: BTreeMap<Key, OpenQuestion>,
    /// By their `requestState`.
    suspended: HashMap<String, CallId>,
    last_number: u64,
}

pub struct OpenQuestion {
    /// Our id for it.
    pub number: u64,
    pub call: Option<CallId>,
    /// The legacy session that was sent it as a request.
    pub sent_to: Option<SessionId>,
    pub question: Question,
}

/// The `requestState` in `params`, if it has the form of ours.
pub fn own_state(params: &Object) -> Option<String> {
    params.str("requestState").filter(|state| state.starts_with(STATE_PREFIX)).map(String::from)
}

fn keys_of(call: Option<CallId>) -> RangeInclusive<Key> {
    (call, 0)..=(call, u64::MAX)
}

impl Questions {
    pub fn has_open(&self, call: CallId) -> bool {
        self.open.range(keys_of(Some(call))).next().is_some()
    }

    pub fn has_room(&self, call: Option<CallId>) -> bool {
        self.open.range(keys_of(call)).count() < MOST_OPEN
    }

    /// Opens a question for a legacy client, and returns the request to send it.
    pub fn open_request(
        &mut self,
        call: Option<CallId>,
        session: SessionId,
        revision: Revision,
        question: Question,
    ) -> Message {
        let OpenQuestion { number, question, .. } = self.insert(call, Some(session), question);
        Message::request(*number, &question.method, question.params_for(revision, *number))
    }

    /// Opens a question for a modern client, which gets it when the call is suspended.
    pub fn open_input(&mut self, call: CallId, question: Question) {
        self.insert(Some(call), None, question);
    }

    fn insert(
        &mut self,
        call: Option<CallId>,
        sent_to: Option<SessionId>,
        question: Question,
    ) -> &OpenQuestion {
        self.last_number += 1;
        let number = self.last_number;
        self.open.entry((call, number)).or_insert(OpenQuestion { number, call, sent_to, question })
    }

    /// What `session` was sent under the id `request`. Only the client that was asked may answer.
    pub fn sent(&self, session: SessionId, request: &Id) -> Option<&OpenQuestion> {
        let number = request.number()?;
        self.open.values().find(|open| open.number == number && open.sent_to == Some(session))
    }

    pub fn take_sent(&mut self, session: SessionId, request: &Id) -> Option<OpenQuestion> {
        let key = self.sent(session, request).map(|open| (open.call, open.number))?;
        self.open.remove(&key)
    }

    pub fn take_of(&mut self, call: CallId) -> Vec<OpenQuestion> {
        self.open.extract_if(keys_of(Some(call)), |_, _| true).map(|(_, open)| open).collect()
    }

    pub fn take_where(&mut self, is_meant: impl Fn(&OpenQuestion) -> bool) -> Vec<OpenQuestion> {
        self.open.extract_if(.., |_, open| is_meant(open)).map(|(_, open)| open).collect()
    }

    /// Suspends `call`, and returns the result that sends its client away for the answers.
    pub fn suspend(&mut self, call: CallId) -> Object {
        let request = |(_, OpenQuestion { number, question, .. }): (_, &OpenQuestion)| {
            let params = question.params_for(Revision::MODERN, *number);
            (
                question.key(*number),
                Json::from(Object::new().with("method", &question.method).with("params", params)),
            )
        };
        let requests: Object = self.open.range(keys_of(Some(call))).map(request).collect();
        let state = format!("{STATE_PREFIX}{}", crypto::token());
        self.suspended.insert(state.clone(), call);
        Object::new()
            .with("resultType", "input_required")
            .with("inputRequests", requests)
            .with("requestState", state)
    }

    pub fn suspended_under(&self, state: &str) -> Option<CallId> {
        self.suspended.get(state).copied()
    }

    pub fn suspended(&self) -> impl ExactSizeIterator<Item = CallId> {
        self.suspended.values().copied()
    }

    /// Makes the call's `requestState` worthless.
    pub fn end_suspension(&mut self, call: CallId) {
        self.suspended.retain(|_, suspended| *suspended != call);
    }

    /// Takes the questions of `call` that a retry answers, each with its response.
    pub fn take_answered(&mut self, call: CallId, responses: &Object) -> Vec<(Question, Object)> {
        // A form that comes back empty is answered too: with no consent.
        let is_answered = |_: &Key, open: &mut OpenQuestion| {
            responses.get(&open.question.key(open.number)).is_some()
                || matches!(open.question.asker, Asker::Gate)
        };
        let answered = self.open.extract_if(keys_of(Some(call)), is_answered);
        let with_response = |(_, OpenQuestion { number, question, .. })| {
            let response = responses.object(&Question::key(&question, number));
            (question, response)
        };
        answered.map(with_response).collect()
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.open.len() + self.suspended.len()
    }
}
