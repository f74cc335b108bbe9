//! One request, from its arrival to its only reply.

use std::sync::Arc;
use std::time::Instant;

use super::progress::Progress;
use super::{Routing, Stage};
use crate::catalog::meta::{BadArguments, Inner};
use crate::common::{CancelGuard, Slot};
use crate::dispatch::Outlet;
use crate::dispatch::intake::ClientRequest;
use crate::dispatch::sessions::SessionId;
use crate::gate::Caller;
use crate::wire::mirror::Headers;
use crate::wire::scan::Tree;
use crate::wire::{Id, Object, Outcome, Peer, RpcError, adapt, code, content};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub u64);

/// Where a call's reply goes.
pub struct ReplyTo {
    pub id: Id,
    progress: Option<Id>,
    pub exchange: Option<Outlet>,
}

pub struct Call {
    pub id: CallId,
    pub session: SessionId,
    pub caller: Arc<Caller>,
    pub peer: Arc<Peer>,
    pub method: String,
    pub params: Object,
    /// For a call of `toolfunnel_run_tool`.
    pub inner: Option<Result<Inner, BadArguments>>,
    pub mirrored: Option<Headers>,
    pub arrived: Instant,

    pub stage: Stage,
    pub progress: Progress,
    /// Starting the call afresh would lose something, such as consent, so we keep it through every round.
    pub cannot_restart: bool,
    /// The capabilities that a question needed, and the client lacked.
    pub lacking: Option<Object>,

    /// `None` while the call is suspended.
    pub(super) reply_to: Option<ReplyTo>,
    pub(super) deadline: Option<Instant>,
    pub(super) job: Option<CancelGuard>,
    _slot: Option<Slot>,
}

impl Call {
    pub(super) fn new(
        id: CallId,
        session: SessionId,
        caller: Arc<Caller>,
        peer: Arc<Peer>,
        request: ClientRequest,
        now: Instant,
    ) -> Call {
        Call {
            id,
            session,
            caller,
            peer,
            method: request.method,
            params: request.params,
            inner: request.inner,
            mirrored: request.via.mirrored,
            arrived: now,
            stage: Stage::Routing(Routing::default()),
            progress: Progress::default(),
            cannot_restart: false,
            lacking: None,
            reply_to: Some(ReplyTo {
                id: request.id,
                progress: request.progress,
                exchange: request.via.exchange,
            }),
            deadline: None,
            job: None,
            _slot: request.slot,
        }
    }

    pub fn reply_to(&self) -> Option<&ReplyTo> {
        self.reply_to.as_ref()
    }

    /// A reply needs this, so no request gets two.
    pub fn take_reply_to(&mut self) -> Option<ReplyTo> {
        self.reply_to.take()
    }

    /// Whether its modern client has been sent away for input.
    pub fn is_suspended(&self) -> bool {
        self.reply_to.is_none()
    }

    pub fn progress_token(&self) -> Option<&Id> {
        self.reply_to.as_ref()?.progress.as_ref()
    }

    pub fn has_asked_for_list(&self) -> bool {
        matches!(self.stage, Stage::Routing(Routing { has_asked_for_list: true, .. }))
    }

    pub fn can_be_asked(&self, method: &str, params: &Object) -> bool {
        let is_input = ["elicitation/create", "sampling/createMessage", "roots/list"].contains(&method);
        self.peer.lacks(method, params).is_none()
            && (!self.peer.revision.is_modern() || (is_input && adapt::may_ask(&self.method)))
    }

    /// Whether `retry` repeats this call, for the same caller.
    pub fn is_repeated_by(&self, retry: &Call) -> bool {
        let is_same = |key: &&str| self.params.get(key).map(Tree::of) == retry.params.get(key).map(Tree::of);
        let (caller, other) = (&self.caller, &retry.caller);
        retry.peer.revision.is_modern()
            && self.method == retry.method
            && (caller.principal(), &caller.profiles, caller.front)
                == (other.principal(), &other.profiles, other.front)
            && ["name", "uri", "arguments"].iter().all(is_same)
    }

    pub fn failure(&self, error_code: i64, message: &str) -> Outcome {
        content::refusal(&self.method, error_code, message)
    }

    /// A modern client is told when its call failed for want of a capability.
    pub fn blame_capability(&self, outcome: Outcome) -> Outcome {
        match &self.lacking {
            Some(lacking) if content::has_failed(&outcome) && self.peer.revision.is_modern() => {
                let message = format!("the client lacks a capability that this call needs: {lacking:?}");
                let data = Object::new().with("requiredCapabilities", lacking);
                Err(RpcError::new(code::MISSING_CAPABILITY, message).with_data(data))
            }
            _ => outcome,
        }
    }
}
