//! One request, from its arrival to its only reply.

use std::sync::Arc;
use std::time::Instant;

use super::Calls;
use super::progress::Progress;
use crate::catalog::meta::{BadArguments, Inner};
use crate::common::{CancelGuard, Slot};
use crate::dispatch::sessions::Requester;
use crate::dispatch::{ClientRequest, Outlet, SessionId};
use crate::gate::{Caller, Consent};
use crate::wire::mirror::Headers;
use crate::wire::scan::Tree;
use crate::wire::{Id, Object, Outcome, Peer, RpcError, adapt, code, content};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CallId(pub u64);

/// Where a call's reply goes. A reply uses it up, so no request gets two.
pub struct ReplyTo {
    pub id: Id,
    pub progress: Option<Id>,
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
    /// `None` while the call is suspended.
    pub reply_to: Option<ReplyTo>,

    pub routing: Routing,
    pub progress: Progress,
    /// Starting the call afresh would lose something, such as consent, so we keep it through every round.
    pub cannot_restart: bool,
    /// The capabilities that a question needed, and the client lacked.
    pub lacking: Option<Object>,

    pub(super) deadline: Option<Instant>,
    pub(super) job: Option<CancelGuard>,
    _slot: Option<Slot>,
}

/// What a call gathers on its way to the gate. Each ruling resets it.
#[derive(Default)]
pub struct Routing {
    /// When it began to wait for an upstream.
    pub waiting_since: Option<Instant>,
    /// It has had the upstreams asked for a fresh list, and must not do so again.
    pub has_asked_for_list: bool,
    /// A person has agreed to it, and it is routed and judged again by the policy of now.
    pub consent: Option<Consent>,
}

impl Calls {
    pub fn open(&mut self, session: SessionId, by: Requester, request: ClientRequest, now: Instant) -> Call {
        self.last_id += 1;
        Call {
            id: CallId(self.last_id),
            session,
            caller: by.caller,
            peer: by.peer,
            method: request.method,
            params: request.params,
            inner: request.inner,
            mirrored: request.mirrored,
            arrived: now,
            reply_to: Some(request.reply_to),
            routing: Routing::default(),
            progress: Progress::default(),
            cannot_restart: false,
            lacking: None,
            deadline: None,
            job: None,
            _slot: request.slot,
        }
    }
}

impl Call {
    pub fn is_modern(&self) -> bool {
        self.peer.revision.is_modern()
    }

    /// Whether its modern client has been sent away for input.
    pub fn is_suspended(&self) -> bool {
        self.reply_to.is_none()
    }

    pub fn progress_token(&self) -> Option<&Id> {
        self.reply_to.as_ref()?.progress.as_ref()
    }

    pub fn can_be_asked(&self, method: &str, params: &Object) -> bool {
        let is_input = ["elicitation/create", "sampling/createMessage", "roots/list"].contains(&method);
        self.peer.lacks(method, params).is_none()
            && (!self.is_modern() || (is_input && adapt::may_ask(&self.method)))
    }

    /// Whether `retry` repeats this call, for the same caller.
    pub fn is_repeated_by(&self, retry: &Call) -> bool {
        let is_same = |key: &&str| self.params.get(key).map(Tree::of) == retry.params.get(key).map(Tree::of);
        let who = |Call { caller, .. }: &Call| (caller.principal(), caller.profiles.clone(), caller.front);
        retry.is_modern()
            && self.method == retry.method
            && who(self) == who(retry)
            && ["name", "uri", "arguments"].iter().all(is_same)
    }

    /// Lets the request `retry` stand for this suspended call.
    pub fn resume(&mut self, retry: Call) {
        (self.session, self.reply_to) = (retry.session, retry.reply_to);
        (self.caller, self.peer) = (retry.caller, retry.peer);
    }

    pub fn failure(&self, error_code: i64, message: &str) -> Outcome {
        content::refusal(&self.method, error_code, message)
    }

    /// A modern client is told when its call failed for want of a capability.
    pub fn name_missing_capability(&self, outcome: Outcome) -> Outcome {
        match &self.lacking {
            Some(lacking) if content::has_failed(&outcome) && self.is_modern() => {
                let message = format!("the client lacks a capability that this call needs: {lacking:?}");
                let data = Object::of("requiredCapabilities", lacking);
                Err(RpcError::new(code::MISSING_CAPABILITY, message).with_data(data))
            }
            _ => outcome,
        }
    }
}
