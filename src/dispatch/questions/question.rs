//! A question for the client, whoever asks it, and its form in each era.

use crossbeam_channel::Sender;

use crate::common::crypto;
use crate::dispatch::{CallId, LinkId, Outlet, SessionId};
use crate::wire::{Id, Json, Message, Object, Outcome, Revision, adapt, meta};

/// Who gets the answer.
pub enum Asker {
    /// A legacy upstream, by a request of its own with this id.
    Upstream(LinkId, Id),
    /// A modern upstream, by an `input_required` result that has the question under this key.
    Round(String),
    Worker(Sender<Outcome>),
    Gate,
}

pub struct Question {
    pub method: String,
    pub params: Object,
    pub asker: Asker,
}

pub struct OpenQuestion {
    /// Our id for it.
    pub number: u64,
    pub call: Option<CallId>,
    /// The legacy session that was sent it as a request, and the exchange that it went through.
    pub sent_to: Option<SessionId>,
    pub exchange: Option<Outlet>,
    pub question: Question,
}

impl Question {
    /// The questions of an `input_required` result.
    pub fn all_in(result: &Object) -> Vec<Question> {
        let question = |(key, request): (&str, &Json)| {
            let request = request.fields();
            let method = request.str("method").unwrap_or_default().into_owned();
            Question { method, params: request.object("params"), asker: Asker::Round(key.to_owned()) }
        };
        result.object("inputRequests").iter().map(question).collect()
    }
}

impl OpenQuestion {
    /// Whether `session` was sent it under the id `request`. Only the client that was asked may answer.
    pub fn was_sent(&self, session: SessionId, request: &Id) -> bool {
        self.sent_to == Some(session) && request.number() == Some(self.number)
    }

    /// As a request to a legacy client.
    pub fn request(&self, revision: Revision) -> Message {
        Message::request(self.number, &self.question.method, self.params_for(revision))
    }

    /// Its key in an `input_required` result of ours.
    pub fn key(&self) -> String {
        match &self.question.asker {
            Asker::Round(key) => key.clone(),
            Asker::Gate => "approval".to_owned(),
            Asker::Upstream(..) | Asker::Worker(_) => format!("question-{}", self.number),
        }
    }

    /// The params as a client of `revision` takes them.
    pub(super) fn params_for(&self, revision: Revision) -> Object {
        let mut params = self.question.params.clone();
        params.edit("_meta", |request_meta| {
            if request_meta.remove(meta::PROGRESS).is_some() && !revision.is_modern() {
                request_meta.set(meta::PROGRESS, self.number);
            }
        });
        if revision.is_modern() {
            params.remove("elicitationId");
        } else if params.is("mode", "url") && !params.has("elicitationId") {
            params.set("elicitationId", crypto::unique_name());
        } else if revision < Revision::Jun2025 {
            adapt::messages(&mut params, revision);
        }
        params
    }
}

/// The result that asks for `requests`, each given as its key, method and params.
pub(super) fn input_required<'a>(requests: impl Iterator<Item = (String, &'a str, Object)>) -> Object {
    let request = |(key, method, params)| (key, Object::of("method", method).with("params", params).into());
    Object::of("resultType", "input_required")
        .with("inputRequests", requests.map(request).collect::<Object>())
}

/// The `input_required` result that says what a legacy "URL elicitation required" error says in its `data`.
pub fn url_elicitations(data: Option<&Json>) -> Option<Object> {
    let elicitations = data?.fields().read::<Vec<Object>>("elicitations").filter(|all| !all.is_empty())?;
    let request = |(at, params)| (format!("url-{at}"), "elicitation/create", params);
    Some(input_required(elicitations.into_iter().enumerate().map(request)))
}
