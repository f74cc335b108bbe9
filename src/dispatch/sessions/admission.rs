//! Which requests of a session are served, on what terms, and when it is their turn.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::{Session, SessionId, Sessions};
use crate::dispatch::Outlet;
use crate::dispatch::calls::CallId;
use crate::dispatch::context::{Check, Context, Effect};
use crate::dispatch::intake::ClientRequest;
use crate::gate::Caller;
use crate::wire::{Id, Json, Peer, Revision, RpcError, code};

/// How often a client that has stopped reading is looked at again.
const CONGESTION_RETRY: Duration = Duration::from_millis(20);

/// Who makes a request, and on what terms.
type Requester = (Arc<Caller>, Arc<Peer>);

/// The requests of one session that are owed a reply.
#[derive(Default)]
pub struct Requests {
    calls: HashMap<Id, CallId>,
    /// Those that wait their turn, in order.
    queued: VecDeque<CallId>,
    /// Those that only listen, and so leave room for others.
    listens: HashSet<CallId>,
    /// A timer is set to see whether the client reads again.
    awaits_reader: bool,
}

impl Session {
    /// How many more calls may start. `None` while the client does not read its replies.
    fn room(&self, cx: &Context) -> Option<usize> {
        let Requests { calls, queued, listens, .. } = &self.requests;
        let in_flight = calls.len() - queued.len() - listens.len();
        let is_congested = self.outlet.as_ref().is_some_and(Outlet::is_congested);
        (!is_congested).then(|| cx.config.settings.limits.calls_in_flight.get().saturating_sub(in_flight))
    }
}

impl Sessions {
    /// `None` means that the request is a legacy ping, which needs no terms.
    pub fn identify(
        &mut self,
        id: SessionId,
        request: &mut ClientRequest,
        cx: &Context,
    ) -> Result<Option<Requester>, RpcError> {
        let invalid = |cause: &str| Err(RpcError::new(code::INVALID_REQUEST, cause));
        let Some(session) = self.table.get_mut(&id) else { return invalid("the session has ended") };
        if session.requests.calls.contains_key(&request.id) {
            return invalid("a request with this id is still unanswered");
        }
        session.is_probing = request.method == "server/discover";
        match (request.peer.take(), request.method.as_str()) {
            (Some(peer), _) => {
                let caller = identified(request.via.caller.as_ref().unwrap_or(&session.caller), &peer, cx);
                return Ok(Some((caller, Arc::new(peer))));
            }
            (None, _) if !cx.config.settings.serve_legacy => {
                let requested =
                    request.params.str("protocolVersion").unwrap_or(Revision::LAST_LEGACY.as_str().into());
                return Err(Revision::unsupported(&requested, false));
            }
            (None, "ping") => return Ok(None),
            (None, "initialize") => {
                let peer = Peer::from_initialize(&request.params)?;
                (session.caller, session.peer) =
                    (identified(&session.caller, &peer, cx), Some(Arc::new(peer)));
            }
            (None, _) => self.end_handshake(id),
        }
        let lacks_terms =
            "send initialize first, or give the protocol version and client capabilities in _meta";
        let Some(Session { caller, peer: Some(peer), .. }) = self.table.get(&id) else {
            return Err(RpcError::invalid_params(lacks_terms));
        };
        let own_caller = request.via.caller.as_ref().map(|caller| identified(caller, peer, cx));
        Ok(Some((own_caller.unwrap_or_else(|| Arc::clone(caller)), Arc::clone(peer))))
    }

    /// Notes that `request` is owed a reply, and says whether its call may start at once.
    pub fn enter(
        &mut self,
        id: SessionId,
        request: Id,
        call: CallId,
        skips_queue: bool,
        cx: &mut Context,
    ) -> bool {
        let Some(session) = self.table.get_mut(&id) else { return false };
        let has_room = session.requests.queued.is_empty() && session.room(cx).is_some_and(|room| room > 0);
        session.requests.calls.insert(request, call);
        if !has_room && !skips_queue {
            session.requests.queued.push_back(call);
            self.admit(id, cx);
        }
        has_room || skips_queue
    }

    /// Notes that `request` is owed nothing more.
    pub fn leave(&mut self, id: SessionId, request: &Id, call: CallId, cx: &mut Context) {
        let Some(Session { requests, .. }) = self.table.get_mut(&id) else { return };
        requests.calls.remove(request);
        requests.listens.remove(&call);
        if let Ok(at) = requests.queued.binary_search(&call) {
            requests.queued.remove(at);
        }
        self.admit(id, cx);
    }

    pub fn mark_as_listen(&mut self, id: SessionId, call: CallId, cx: &mut Context) {
        if let Some(session) = self.table.get_mut(&id) {
            session.requests.listens.insert(call);
        }
        self.admit(id, cx);
    }

    /// Starts as many of a session's queued calls as it has room for.
    fn admit(&mut self, id: SessionId, cx: &mut Context) {
        let Some(session) = self.table.get_mut(&id).filter(|session| !session.requests.queued.is_empty())
        else {
            return;
        };
        match (session.room(cx), &mut session.requests) {
            (Some(0), _) | (None, Requests { awaits_reader: true, .. }) => {}
            (Some(room), Requests { queued, .. }) => {
                cx.emit(Effect::Admitted(queued.drain(..room.min(queued.len())).collect()))
            }
            (None, requests) => {
                requests.awaits_reader = true;
                cx.emit(Effect::Later(cx.now + CONGESTION_RETRY, Check::Session(id)));
            }
        }
    }

    pub fn check_reader(&mut self, id: SessionId, cx: &mut Context) {
        if let Some(session) = self.table.get_mut(&id) {
            session.requests.awaits_reader = false;
        }
        self.admit(id, cx);
    }

    /// Empties every session's queue.
    pub fn take_queued(&mut self) -> Vec<CallId> {
        self.table.values_mut().flat_map(|session| std::mem::take(&mut session.requests.queued)).collect()
    }

    pub fn call_of(&self, id: SessionId, request: &Id) -> Option<CallId> {
        self.table.get(&id)?.requests.calls.get(request).copied()
    }

    pub fn calls_of(&self, id: SessionId) -> Vec<CallId> {
        self.table
            .get(&id)
            .map(|session| session.requests.calls.values().copied().collect())
            .unwrap_or_default()
    }

    /// Whether the client will send no more, and has all its answers.
    pub fn is_finished(&self, id: SessionId) -> bool {
        self.table
            .get(&id)
            .is_some_and(|session| session.ending.is_some() && session.requests.calls.is_empty())
    }
}

fn identified(caller: &Caller, peer: &Peer, cx: &Context) -> Arc<Caller> {
    let info = peer.info.as_ref().and_then(Json::to_object).unwrap_or_default();
    Arc::new(caller.through(
        cx.options.client_name.as_deref().or(info.str("name").as_deref()),
        &cx.config.home.project_dir(),
    ))
}
