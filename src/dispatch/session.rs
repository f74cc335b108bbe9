//! Sessions: what the dispatcher knows of each client, and the admission of its requests.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::call::CallId;
use super::event::Input;
use super::intake::Request;
use super::{Dispatcher, Outlet, Timer};
use crate::common::CancelGuard;
use crate::gate::{Caller, Front};
use crate::wire::{Id, Message, Object, Peer, Revision, RpcError, adapt, code};

/// How many messages are kept for a client that cannot take them yet.
const HELD_MESSAGES: usize = 64;
/// How often a client that has stopped reading is looked at again.
const CONGESTION_RETRY: Duration = Duration::from_millis(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(pub u64);

pub struct Session {
    pub caller: Arc<Caller>,
    /// Set by `initialize`.
    pub peer: Option<Arc<Peer>>,
    /// The client has finished its handshake, and may be sent what it did not ask for.
    is_ready: bool,
    outlet: Option<Outlet>,
    held: VecDeque<Message>,
    /// Those that are owed a reply.
    pub requests: HashMap<Id, CallId>,
    /// Those of them that wait their turn, in order.
    queued: VecDeque<CallId>,
    /// Those of them that only listen, and so leave room for others.
    pub listens: HashSet<CallId>,
    /// From legacy `resources/subscribe`, by the URI that the client knows.
    pub subscriptions: HashSet<super::subscription::Subscription>,
    /// Set when the client will send no more.
    ending: Option<CancelGuard>,
    /// A timer is set to see whether the client reads again.
    awaits_room: bool,
}

impl Session {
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
        for message in std::mem::take(&mut self.held) {
            self.push(message);
        }
    }

    fn become_ready(&mut self) {
        if !self.is_ready && self.peer.is_some() {
            self.is_ready = true;
            self.release_held();
        }
    }

    pub fn has_ended(&self) -> bool {
        self.ending.is_some()
    }

    pub fn flush(&self) {
        if let Some(Outlet::Pipe(pipe)) = &self.outlet {
            pipe.flush();
        }
    }

    fn is_congested(&self) -> bool {
        self.outlet.as_ref().is_some_and(Outlet::is_congested)
    }

    fn in_flight(&self) -> usize {
        self.requests.len() - self.queued.len() - self.listens.len()
    }

    pub fn forget(&mut self, request: &Id, call: CallId) {
        self.requests.remove(request);
        self.listens.remove(&call);
        if let Ok(at) = self.queued.binary_search(&call) {
            self.queued.remove(at);
        }
    }
}

impl Dispatcher {
    pub(super) fn on_input(&mut self, id: SessionId, input: Input) {
        match (input, self.sessions.get_mut(&id)) {
            (Input::Opened { caller, outlet }, _) => self.open_session(id, caller, outlet),
            (_, None) => {}
            (Input::Attached(outlet), Some(session)) => {
                session.outlet = Some(outlet);
                session.release_held();
            }
            (Input::Request(request), _) => self.on_request(id, *request),
            (Input::Notification { method, .. }, Some(session)) if method == "notifications/initialized" => {
                session.become_ready()
            }
            (Input::Notification { method, params }, _) => self.on_notification(id, &method, params),
            (Input::Answer { id: request, outcome }, _) => self.on_client_answer(id, &request, outcome),
            (Input::Refusal { message, exchange }, _) => self.respond(id, exchange.as_ref(), message),
            (Input::Ended(guard), Some(session)) => {
                session.ending = Some(guard);
                self.fail_questions_to(id);
                for call in self.calls_of(id) {
                    self.end_listening(call);
                }
                self.close_if_answered(id);
            }
            (Input::Gone, _) => self.close_session(id),
        }
    }

    fn open_session(&mut self, id: SessionId, caller: Arc<Caller>, outlet: Option<Outlet>) {
        if caller.front == Front::Stdio || (self.options.has_one_client && caller.front == Front::Library) {
            self.launcher = Some(id);
        }
        let session = Session {
            caller,
            peer: None,
            is_ready: false,
            outlet,
            held: VecDeque::new(),
            requests: HashMap::new(),
            queued: VecDeque::new(),
            listens: HashSet::new(),
            subscriptions: HashSet::new(),
            ending: None,
            awaits_room: false,
        };
        self.sessions.insert(id, session);
    }

    pub(super) fn close_if_answered(&mut self, id: SessionId) {
        if self.sessions.get(&id).is_some_and(|session| session.has_ended() && session.requests.is_empty()) {
            self.close_session(id);
        }
    }

    fn close_session(&mut self, id: SessionId) {
        let calls = self.calls_of(id);
        // Out of the table first, so that the end of one call does not admit the next.
        let Some(session) = self.sessions.remove(&id) else { return };
        for call in calls {
            self.abandon(call, "the client is gone");
        }
        self.fail_questions_to(id);
        self.release_links_of(id);
        if !session.subscriptions.is_empty() {
            self.sync_subscriptions();
        }
    }

    fn calls_of(&self, id: SessionId) -> Vec<CallId> {
        self.sessions.get(&id).map(|session| session.requests.values().copied().collect()).unwrap_or_default()
    }

    /// Sends a message that belongs to a request: through its exchange if it has one.
    pub(super) fn respond(&self, id: SessionId, exchange: Option<&Outlet>, message: Message) {
        if let Some(outlet) = exchange.or_else(|| self.sessions.get(&id)?.outlet.as_ref()) {
            let _ = outlet.send(message);
        }
    }

    /// Sends a legacy client a message that belongs to none of its requests.
    pub(super) fn push_to(&mut self, id: SessionId, message: Message) {
        if let Some(session) = self.sessions.get_mut(&id).filter(|session| session.peer.is_some()) {
            session.push(message);
        }
    }

    fn on_request(&mut self, id: SessionId, mut request: Request) {
        let peer = match self.terms_of(id, &mut request) {
            Ok(Some(peer)) => peer,
            settled => {
                let response = Message::response(request.id, settled.map(|_| Object::new()));
                return self.respond(id, request.via.exchange.as_ref(), response);
            }
        };
        self.meet_client(&peer);
        let (most, call) = (self.config.settings.limits.calls_in_flight.get(), CallId(self.next_id()));
        let Some(session) = self.sessions.get_mut(&id) else { return };
        // A retry frees the call that it resumes, so it must not queue behind that call's successors.
        let is_retry = adapt::may_ask(&request.method)
            && request.params.str("requestState").is_some_and(|state| self.parked.contains_key(&*state));
        let has_room = session.queued.is_empty() && session.in_flight() < most && !session.is_congested();
        let caller = request.via.caller.take().unwrap_or_else(|| Arc::clone(&session.caller));
        session.requests.insert(request.id.clone(), call);
        if !has_room && !is_retry {
            session.queued.push_back(call);
        }
        self.calls.insert(call, super::Call::new(id, caller, peer, request, self.now));
        if has_room || is_retry { self.advance(call) } else { self.admit(id) }
    }

    /// The terms under which `request` is served. `None` means that it is a legacy ping, which needs none.
    fn terms_of(&mut self, id: SessionId, request: &mut Request) -> Result<Option<Arc<Peer>>, RpcError> {
        let invalid = |cause: &str| Err(RpcError::new(code::INVALID_REQUEST, cause));
        let Some(session) = self.sessions.get_mut(&id) else { return invalid("the session has ended") };
        if session.requests.contains_key(&request.id) {
            return invalid("a request with this id is still unanswered");
        }
        if self.is_stopping {
            return Err(RpcError::internal("the gateway is stopping"));
        }
        match (request.peer.take(), request.method.as_str()) {
            (Some(peer), _) => return Ok(Some(Arc::new(peer))),
            (None, _) if !self.config.settings.serve_legacy => {
                let requested =
                    request.params.str("protocolVersion").unwrap_or(Revision::LAST_LEGACY.as_str().into());
                return Err(Revision::unsupported(&requested, false));
            }
            (None, "ping") => return Ok(None),
            (None, "initialize") => session.peer = Some(Arc::new(Peer::from_initialize(&request.params)?)),
            (None, _) => session.become_ready(),
        }
        let lacks_terms =
            "send initialize first, or give the protocol version and client capabilities in _meta";
        session.peer.clone().map(Some).ok_or_else(|| RpcError::invalid_params(lacks_terms))
    }

    /// Starts as many of a session's queued calls as it has room for.
    pub(super) fn admit(&mut self, id: SessionId) {
        let Some(session) = self.sessions.get_mut(&id).filter(|session| !session.queued.is_empty()) else {
            return;
        };
        if session.is_congested() {
            if !std::mem::replace(&mut session.awaits_room, true) {
                self.timers.insert((self.now + CONGESTION_RETRY, Timer::Session(id)));
            }
            return;
        }
        let most = self.config.settings.limits.calls_in_flight.get();
        let room = most.saturating_sub(session.in_flight());
        // By way of the waiting list, so that a long queue of quick calls is no deep recursion.
        self.waiting.extend(session.queued.drain(..room.min(session.queued.len())));
        self.should_wake |= room > 0;
    }

    /// For a client that has stopped reading, their turn would never come.
    pub(super) fn turn_away_queued(&mut self) {
        let queues = self.sessions.values_mut().map(|session| std::mem::take(&mut session.queued));
        for call in queues.flatten().collect::<Vec<_>>() {
            self.finish(call, Err(RpcError::internal("the gateway is stopping")));
        }
    }

    pub(super) fn look_for_room(&mut self, id: SessionId) {
        if let Some(session) = self.sessions.get_mut(&id) {
            session.awaits_room = false;
        }
        self.admit(id);
    }

    fn on_notification(&mut self, id: SessionId, method: &str, params: Object) {
        match method {
            "notifications/cancelled" => {
                let request = params.get("requestId").and_then(Id::new);
                if let Some(&call) =
                    request.and_then(|request| self.sessions.get(&id)?.requests.get(&request))
                {
                    self.abandon(call, &params.str("reason").unwrap_or("the client cancelled it".into()));
                }
            }
            "notifications/progress" => self.on_client_progress(id, params),
            // Any other name could be a request that hopes to slip past the gate without an id.
            _ if method.starts_with("notifications/") => self.pass_up(id, method, &params),
            _ => {}
        }
    }
}
