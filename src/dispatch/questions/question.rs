//! A question for the client, whoever asks it, and its form in each era.

use crossbeam_channel::Sender;

use crate::common::crypto;
use crate::dispatch::upstreams::LinkId;
use crate::wire::{Id, Json, Object, Outcome, Revision, adapt, meta};

/// Who gets the answer.
pub enum Asker {
    /// A legacy upstream, by a request of its own.
    Upstream {
        link: LinkId,
        request: Id,
    },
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

impl Question {
    /// The questions of an `input_required` result.
    pub fn all_in(result: &Object) -> Vec<Question> {
        let question = |(key, request): (&str, &Json)| {
            let request = request.to_object().unwrap_or_default();
            let method = request.str("method").unwrap_or_default().into_owned();
            Question { method, params: request.object("params"), asker: Asker::Round(key.to_owned()) }
        };
        result.object("inputRequests").iter().map(question).collect()
    }

    /// Its key in an `input_required` result of ours, where `number` is our id for it.
    pub(super) fn key(&self, number: u64) -> String {
        match &self.asker {
            Asker::Round(key) => key.clone(),
            Asker::Gate => "approval".to_owned(),
            Asker::Upstream { .. } | Asker::Worker(_) => format!("question-{number}"),
        }
    }

    /// The params as a client of `revision` takes them. `number` is our id for the question.
    pub(super) fn params_for(&self, revision: Revision, number: u64) -> Object {
        let mut params = self.params.clone();
        params.edit("_meta", |request_meta| {
            if request_meta.remove(meta::PROGRESS).is_some() && !revision.is_modern() {
                request_meta.set(meta::PROGRESS, number);
            }
        });
        if revision.is_modern() {
            params.remove("elicitationId");
        } else if params.str("mode").as_deref() == Some("url") && params.get("elicitationId").is_none() {
            params.set("elicitationId", crypto::unique_name());
        } else if revision < Revision::Jun2025 {
            adapt::messages(&mut params, revision);
        }
        params
    }
}

/// The `input_required` result that says what a legacy "URL elicitation required" error says in its `data`.
pub fn url_elicitations(data: Option<&Json>) -> Option<Object> {
    let elicitations: Vec<Object> = data?.to_object()?.read("elicitations")?;
    let request = |(at, params): (usize, Object)| {
        (
            format!("url-{at}"),
            Object::new().with("method", "elicitation/create").with("params", params).into(),
        )
    };
    let requests: Object = elicitations.into_iter().enumerate().map(request).collect();
    (!requests.is_empty())
        .then(|| Object::new().with("resultType", "input_required").with("inputRequests", requests))
}
