//! Questions for the client, whoever asks them, in the way that its era takes them.
//!
//! A legacy client is sent a request. For a modern one, see `parking`.

use std::time::Duration;

use crossbeam_channel::Sender;

use super::Dispatcher;
use super::call::{CallId, Stage};
use super::link::LinkId;
use super::session::SessionId;
use crate::common::crypto;
use crate::wire::{Id, Message, Object, Outcome, Revision, RpcError, adapt, code, meta};

/// How long a person has to answer an upstream, or a modern client to come back.
pub const ANSWER_WAIT: Duration = Duration::from_secs(600);
const MOST_OPEN_QUESTIONS: usize = 256;

/// Who gets the answer.
pub enum Asker {
    /// A legacy upstream, by a request of its own.
    Upstream {
        link: LinkId,
        request: Id,
    },
    /// A modern upstream, by an `input_required` result.
    Round,
    Worker(Sender<Outcome>),
    Gate,
}

pub struct Question {
    pub key: String,
    pub method: String,
    pub params: Object,
    pub asker: Asker,
}

impl Question {
    pub fn new(key: &str, method: &str, params: Object, asker: Asker) -> Question {
        Question { key: key.to_owned(), method: method.to_owned(), params, asker }
    }

    /// The params as a client of `revision` takes them.
    pub fn params_for(&self, revision: Revision) -> Object {
        let mut params = self.params.clone();
        let is_url = params.str("mode").as_deref() == Some("url");
        if revision.is_modern() {
            params.remove("elicitationId");
            params.edit("_meta", |request_meta| {
                request_meta.remove(meta::PROGRESS);
            });
        } else if is_url && params.get("elicitationId").is_none() {
            params.set("elicitationId", crypto::unique_name());
        } else if revision < Revision::Jun2025 {
            adapt::messages(&mut params, revision);
        }
        params
    }
}

/// A question that a legacy client has been sent.
pub struct Relayed {
    session: SessionId,
    call: Option<CallId>,
    question: Question,
}

impl Dispatcher {
    pub(super) fn ask(&mut self, id: CallId, questions: Vec<Question>) {
        let is_gate = questions.iter().any(|question| matches!(question.asker, Asker::Gate));
        let mut unaskable = Vec::new();
        for question in questions {
            let Some(call) = self.calls.get_mut(&id) else { return };
            let has_ended = self.sessions.get(&call.session).is_some_and(|session| session.has_ended());
            if has_ended || call.inquiry.open_questions() >= MOST_OPEN_QUESTIONS {
                unaskable.push((question, RpcError::internal("the client can be asked no more")));
            } else if !call.can_be_asked(&question.method, &question.params) {
                call.inquiry.lacking = call.peer.lacks(&question.method, &question.params);
                let error = RpcError::new(
                    code::METHOD_NOT_FOUND,
                    format!("the calling client does not support {}", question.method),
                );
                unaskable.push((question, error));
            } else if call.peer.revision.is_modern() {
                call.inquiry.unanswered.push(question);
            } else {
                let session = call.session;
                self.send_question(session, Some(id), question);
            }
        }
        if self.calls.get(&id).is_some_and(|call| call.inquiry.is_open()) {
            let wait = if is_gate { self.config.settings.limits.approval_wait_ms.get() } else { ANSWER_WAIT };
            self.set_deadline(id, Some(wait));
        }
        for (question, error) in unaskable {
            self.deliver(Some(id), question, Err(error));
        }
        self.park(id);
    }

    pub(super) fn ask_for_worker(
        &mut self,
        id: CallId,
        method: String,
        params: Object,
        answer: Sender<Outcome>,
    ) {
        let key = format!("question-{}", self.next_id());
        self.ask(id, vec![Question { key, method, params, asker: Asker::Worker(answer) }]);
    }

    /// Sends a legacy client a request, on the exchange of `call` if it belongs to one.
    pub(super) fn send_question(&mut self, session: SessionId, call: Option<CallId>, question: Question) {
        let request = self.next_id();
        let revision = self
            .sessions
            .get(&session)
            .and_then(|session| session.peer.as_ref())
            .map_or(Revision::LAST_LEGACY, |peer| peer.revision);
        let mut params = question.params_for(revision);
        if params.object("_meta").get(meta::PROGRESS).is_some() {
            params.edit("_meta", |request_meta| request_meta.set(meta::PROGRESS, request));
        }
        let message = Message::request(request, &question.method, params);
        if let Some(call) = call.and_then(|id| self.calls.get_mut(&id)) {
            call.inquiry.relayed.push(request);
        }
        let relayed = Relayed { session, call, question };
        self.tell_asked(&relayed, message);
        self.relayed.insert(request, relayed);
    }

    fn tell_asked(&mut self, relayed: &Relayed, message: Message) {
        match relayed.call.and_then(|id| self.calls.get(&id)) {
            Some(call) => self.tell_caller(call, message),
            None => self.push_to(relayed.session, message),
        }
    }

    /// Whether a question that belongs to no call can still be sent.
    pub(super) fn has_room_for_question(&self) -> bool {
        self.relayed.values().filter(|relayed| relayed.call.is_none()).count() < MOST_OPEN_QUESTIONS
    }

    fn take_relayed(&mut self, request: u64) -> Option<Relayed> {
        let relayed = self.relayed.remove(&request)?;
        if let Some(call) = relayed.call.and_then(|id| self.calls.get_mut(&id)) {
            call.inquiry.relayed.retain(|open| *open != request);
        }
        Some(relayed)
    }

    pub(super) fn on_client_answer(&mut self, session: SessionId, request: &Id, outcome: Outcome) {
        // Only the client that was asked may answer.
        let is_theirs =
            |request: &u64| self.relayed.get(request).is_some_and(|relayed| relayed.session == session);
        if let Some(relayed) =
            request.number().filter(is_theirs).and_then(|request| self.take_relayed(request))
        {
            self.deliver(relayed.call, relayed.question, outcome);
        }
    }

    pub(super) fn on_client_progress(&mut self, session: SessionId, params: Object) {
        let token = params.get(meta::PROGRESS).and_then(Id::new).and_then(|token| token.number());
        if let Some(Relayed { question, .. }) =
            token.and_then(|token| self.relayed.get(&token)).filter(|relayed| relayed.session == session)
            && let (Asker::Upstream { link, .. }, Some(own)) =
                (&question.asker, question.params.object("_meta").get(meta::PROGRESS))
        {
            self.send_up(
                *link,
                Message::notification("notifications/progress", params.with(meta::PROGRESS, own)),
            );
        }
    }

    /// Hands an answer to whoever asked.
    pub(super) fn deliver(&mut self, call: Option<CallId>, question: Question, outcome: Outcome) {
        if let Some(id) = call {
            self.restore_deadline(id);
        }
        match (question.asker, call) {
            (Asker::Upstream { link, request }, _) => self.send_up(link, Message::response(request, outcome)),
            (Asker::Worker(answer), _) => {
                let _ = answer.send(outcome);
            }
            (Asker::Gate, Some(id)) => self.on_form(id, &outcome),
            (Asker::Round, Some(id)) => self.on_round_answer(id, question.key, outcome),
            (Asker::Gate | Asker::Round, None) => {}
        }
    }

    /// Once no question is open, the time is the upstream's again.
    pub(super) fn restore_deadline(&mut self, id: CallId) {
        let Some(call) = self.calls.get(&id).filter(|call| !call.inquiry.is_open()) else { return };
        let timeout = if let Stage::Forwarded(flight) = &call.stage { Some(flight.timeout) } else { None };
        self.set_deadline(id, timeout);
    }

    /// Takes back a call's open questions, telling a legacy client so.
    fn take_questions(&mut self, id: CallId) -> Vec<Question> {
        let Some(call) = self.calls.get_mut(&id) else { return Vec::new() };
        let mut questions = std::mem::take(&mut call.inquiry.unanswered);
        for request in std::mem::take(&mut call.inquiry.relayed) {
            questions.extend(self.withdraw(request));
        }
        questions
    }

    fn withdraw(&mut self, request: u64) -> Option<Question> {
        let relayed = self.take_relayed(request)?;
        self.tell_asked(&relayed, Message::cancellation(request, "the answer is no longer needed"));
        Some(relayed.question)
    }

    /// For a call that is ending: an upstream that still waits for an answer is told that none will come.
    pub(super) fn withdraw_questions(&mut self, id: CallId) {
        for question in self.take_questions(id) {
            self.deliver(None, question, Err(RpcError::internal("the call that this belongs to has ended")));
        }
    }

    pub(super) fn fail_questions_of(&mut self, id: CallId, cause: &str) {
        for question in self.take_questions(id) {
            self.deliver(Some(id), question, Err(RpcError::internal(cause)));
        }
    }

    pub(super) fn fail_questions_to(&mut self, session: SessionId) {
        let open: Vec<u64> = self
            .relayed
            .iter()
            .filter(|(_, relayed)| relayed.session == session)
            .map(|(request, _)| *request)
            .collect();
        for request in open {
            if let Some(relayed) = self.take_relayed(request) {
                self.deliver(relayed.call, relayed.question, Err(RpcError::internal("the client is gone")));
            }
        }
    }

    /// Withdraws what `link` asked under the id `own`, or with `None` all that it asked.
    pub(super) fn withdraw_from(&mut self, link: LinkId, own: Option<&Id>) {
        let is_meant = |question: &Question| match &question.asker {
            Asker::Upstream { link: asker, request } => {
                *asker == link && own.is_none_or(|own| own == request)
            }
            _ => false,
        };
        let open: Vec<_> = self
            .relayed
            .iter()
            .filter(|(_, relayed)| is_meant(&relayed.question))
            .map(|(request, relayed)| (*request, relayed.call))
            .collect();
        for (request, call) in open {
            self.withdraw(request);
            if let Some(id) = call {
                self.restore_deadline(id);
            }
        }
        for id in self.parked.values() {
            if let Some(call) = self.calls.get_mut(id) {
                call.inquiry.unanswered.retain(|question| !is_meant(question));
            }
        }
    }
}
