//! The questions that clients have yet to answer, and the calls that are suspended for them.
//!
//! A legacy client is sent a request. A modern one is asked by ending its own request with `input_required`, and
//! the call is suspended until the retry. Its `requestState` is 128 random bits that name a record here, so it
//! cannot be forged or altered, and works once.

mod question;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

pub use question::{Asker, OpenQuestion, Question, url_elicitations};

use super::{Call, CallId, SessionId};
use crate::common::crypto;
use crate::wire::{Id, Object, Revision};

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

/// The `requestState` in `params`, if it has the form of ours.
pub fn own_state(params: &Object) -> Option<Cow<'_, str>> {
    params.str("requestState").filter(|state| state.starts_with(STATE_PREFIX))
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

    /// Without `sent_to` it is for a modern client, which gets it when the call is suspended.
    pub fn open(
        &mut self,
        question: Question,
        call: Option<&Call>,
        sent_to: Option<SessionId>,
    ) -> &OpenQuestion {
        self.last_number += 1;
        let exchange = sent_to.and(call).and_then(|call| call.reply_to.as_ref()?.exchange.clone());
        let (number, call) = (self.last_number, call.map(|call| call.id));
        self.open.entry((call, number)).or_insert(OpenQuestion { number, call, sent_to, exchange, question })
    }

    pub fn sent(&self, session: SessionId, request: &Id) -> Option<&OpenQuestion> {
        self.open.values().find(|open| open.was_sent(session, request))
    }

    pub fn take_of(&mut self, call: CallId) -> Vec<OpenQuestion> {
        self.open.extract_if(keys_of(Some(call)), |_, _| true).map(|(_, open)| open).collect()
    }

    pub fn take_where(&mut self, is_meant: impl Fn(&OpenQuestion) -> bool) -> Vec<OpenQuestion> {
        self.open.extract_if(.., |_, open| is_meant(open)).map(|(_, open)| open).collect()
    }

    /// Takes the questions of `call` that a retry answers. A form that comes back empty is answered too: with no consent.
    pub fn take_answered(&mut self, call: CallId, responses: &Object) -> Vec<OpenQuestion> {
        let answered = self.open.extract_if(keys_of(Some(call)), |_, open| {
            responses.has(&open.key()) || matches!(open.question.asker, Asker::Gate)
        });
        answered.map(|(_, open)| open).collect()
    }

    /// Suspends `call`, and returns the result that sends its client away for the answers.
    pub fn suspend(&mut self, call: CallId) -> Object {
        let requests = (self.open.range(keys_of(Some(call))))
            .map(|(_, open)| (open.key(), open.question.method.as_str(), open.params_for(Revision::MODERN)));
        let state = format!("{STATE_PREFIX}{}", crypto::token());
        self.suspended.insert(state.clone(), call);
        question::input_required(requests).with("requestState", state)
    }

    /// The call that is suspended under the `requestState` in `params`.
    pub fn resumed_by(&self, params: &Object) -> Option<CallId> {
        self.suspended.get(&*own_state(params)?).copied()
    }

    pub fn suspended(&self) -> impl ExactSizeIterator<Item = CallId> {
        self.suspended.values().copied()
    }

    /// Makes the call's `requestState` worthless.
    pub fn end_suspension(&mut self, call: CallId) {
        self.suspended.retain(|_, suspended| *suspended != call);
    }
}

#[cfg(test)]
impl Questions {
    pub fn len(&self) -> usize {
        self.open.len() + self.suspended.len()
    }
}
