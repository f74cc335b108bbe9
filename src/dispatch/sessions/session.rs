//! One client: its terms, the messages that it cannot take yet, and when it is the turn of each of its requests.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use crate::common::CancelGuard;
use crate::dispatch::{Call, CallId, Check, ClientRequest, Context, Effect, Outlet, Question, SessionId};
use crate::gate::Caller;
use crate::wire::{Id, Json, Message, Object, Peer, Revision, RpcError, code};

/// How many messages are kept for a client that cannot take them yet.
const HELD_MESSAGES: usize = 64;
/// How often a client that has stopped reading is looked at again.
const CONGESTION_RETRY: Duration = Duration::from_millis(20);

/// Who makes a request, and on what terms.
pub struct Requester {
    pub caller: Arc<Caller>,
    pub peer: Arc<Peer>,
}

pub struct Session {
    pub id: SessionId,
    pub caller: Arc<Caller>,
    /// The terms of a legacy client, from its `initialize`.
    pub peer: Option<Arc<Peer>>,
    /// Set when the client will send no more, and held until it has its answers.
    pub ending: Option<CancelGuard>,
    /// Its last request was `server/discover`.
    is_probing: bool,
    /// The client has finished its handshake, and may be sent what it did not ask for.
    is_ready: bool,
    pub(super) outlet: Option<Outlet>,
    held: VecDeque<Message>,

    /// The requests that are owed a reply.
    pub(super) calls: HashMap<Id, CallId>,
    /// Those that wait their turn, in order.
    pub(super) queued: VecDeque<CallId>,
    /// Those that only listen, and so leave room for others.
    listens: HashSet<CallId>,
}

impl Session {
    pub(super) fn new(id: SessionId, caller: Arc<Caller>, outlet: Option<Outlet>) -> Session {
        let (peer, ending, is_probing, is_ready, held, calls, queued, listens) = Default::default();
        Session { id, caller, peer, ending, is_probing, is_ready, outlet, held, calls, queued, listens }
    }

    /// `None` means that the request is a legacy ping, which needs no terms.
    pub fn identify(
        &mut self,
        request: &mut ClientRequest,
        cx: &Context,
    ) -> Result<Option<Requester>, RpcError> {
        if self.calls.contains_key(&request.reply_to.id) {
            return Err(RpcError::new(code::INVALID_REQUEST, "a request with this id is still unanswered"));
        }
        self.is_probing = request.method == "server/discover";
        match (request.peer.take(), request.method.as_str()) {
            (Some(peer), _) => {
                let caller = identified(request.caller.as_ref().unwrap_or(&self.caller), &peer, cx);
                return Ok(Some(Requester { caller, peer: Arc::new(peer) }));
            }
            (None, _) if !cx.config.settings.serve_legacy => {
                let requested = request.params.str("protocolVersion");
                let requested = requested.as_deref().unwrap_or(Revision::LAST_LEGACY.as_str());
                return Err(Revision::unsupported(requested, false));
            }
            (None, "ping") => return Ok(None),
            (None, "initialize") => {
                let peer = Peer::from_initialize(&request.params)?;
                (self.caller, self.peer) = (identified(&self.caller, &peer, cx), Some(Arc::new(peer)));
            }
            (None, _) => self.end_handshake(),
        }
        let lacks_terms =
            "send initialize first, or give the protocol version and client capabilities in _meta";
        let peer = self.peer.clone().ok_or_else(|| RpcError::invalid_params(lacks_terms))?;
        let own_caller = request.caller.as_ref().map(|caller| identified(caller, &peer, cx));
        Ok(Some(Requester { caller: own_caller.unwrap_or_else(|| Arc::clone(&self.caller)), peer }))
    }

    /// The revision in which the client can be asked `question` outside any call, if it can.
    pub fn revision_for(&self, Question { method, params, .. }: &Question, cx: &Context) -> Option<Revision> {
        let able = self.peer.as_ref().filter(|peer| peer.lacks(method, params).is_none());
        // A server that was started on the client's probe asks before the client has fallen back.
        let is_early = method == "roots/list" && self.is_probing && cx.may_decline_modern_era();
        let revision = able.map(|peer| peer.revision).or(is_early.then_some(Revision::LAST_LEGACY));
        revision.filter(|_| self.ending.is_none())
    }

    /// Whether it has roots, and a stream on which it can be asked for them before a call.
    pub fn can_give_roots(&self) -> bool {
        self.outlet.is_some()
            && self.peer.as_ref().is_some_and(|peer| peer.lacks("roots/list", &Object::new()).is_none())
    }

    pub fn end_handshake(&mut self) {
        if !self.is_ready && self.peer.is_some() {
            self.is_ready = true;
            self.release_held();
        }
    }

    pub fn attach(&mut self, outlet: Outlet) {
        self.outlet = Some(outlet);
        self.release_held();
    }

    /// Sends a message that belongs to no request, now or once there is a way to.
    pub fn push(&mut self, message: Message) {
        let unsent = match &self.outlet {
            Some(outlet) if self.is_ready => outlet.send(message).err(),
            _ => Some(message),
        };
        self.held.extend(unsent.filter(|message| !self.held.contains(message)));
        if self.held.len() > HELD_MESSAGES {
            self.held.pop_front();
        }
    }

    fn release_held(&mut self) {
        std::mem::take(&mut self.held).into_iter().for_each(|message| self.push(message));
    }

    /// Notes that `call` is owed a reply, and says whether it may start at once.
    pub fn enter(&mut self, call: &Call, skips_queue: bool, cx: &mut Context) -> bool {
        let may_start = skips_queue || (self.queued.is_empty() && self.room(cx).is_some_and(|room| room > 0));
        self.calls.extend(call.reply_to.as_ref().map(|reply_to| (reply_to.id.clone(), call.id)));
        if !may_start {
            self.queued.push_back(call.id);
            self.admit(cx);
        }
        may_start
    }

    /// Notes that `request` is owed nothing more.
    pub(super) fn leave(&mut self, request: &Id, call: CallId, cx: &mut Context) {
        self.calls.remove(request);
        self.listens.remove(&call);
        if let Ok(at) = self.queued.binary_search(&call) {
            self.queued.remove(at);
        }
        self.admit(cx);
    }

    pub fn mark_as_listen(&mut self, call: CallId, cx: &mut Context) {
        self.listens.insert(call);
        self.admit(cx);
    }

    /// Starts as many queued calls as there is room for.
    pub fn admit(&mut self, cx: &mut Context) {
        if self.queued.is_empty() {
            return;
        }
        match self.room(cx).map(|room| room.min(self.queued.len())) {
            Some(count) => self.queued.drain(..count).for_each(|call| cx.emit(Effect::Admitted(call))),
            None => cx.check_by(cx.now + CONGESTION_RETRY, Check::Session(self.id)),
        }
    }

    /// How many more calls may start. `None` while the client does not read its replies.
    fn room(&self, cx: &Context) -> Option<usize> {
        let in_flight = self.calls.len() - self.queued.len() - self.listens.len();
        let is_congested = self.outlet.as_ref().is_some_and(Outlet::is_congested);
        (!is_congested).then(|| cx.config.settings.limits.calls_in_flight.get().saturating_sub(in_flight))
    }

    pub fn call_of(&self, request: &Id) -> Option<CallId> {
        self.calls.get(request).copied()
    }

    /// Whether the client will send no more, and has all its answers.
    pub fn is_finished(&self) -> bool {
        self.ending.is_some() && self.calls.is_empty()
    }
}

fn identified(caller: &Caller, peer: &Peer, cx: &Context) -> Arc<Caller> {
    let info = peer.info.as_ref().map(Json::fields).unwrap_or_default();
    let name = cx.options.client_name.as_deref().map(Into::into).or(info.str("name"));
    Arc::new(caller.through(name.as_deref(), &cx.config.home.project_dir()))
}
