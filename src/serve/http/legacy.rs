//! Legacy clients, whose session keeps one client of the dispatcher. A hang-up cancels nothing.

use std::borrow::Cow;
use std::sync::Arc;

use super::inbox::Inbox;
use super::modern::VERSION_HEADER;
use super::reply::{EVENTS, Exchange};
use super::sessions::Session;
use super::{McpRequest, Response};
use crate::dispatch::{Outlet, Via};
use crate::gate::Caller;
use crate::wire::{Malformed, Message, Object, Packet, Revision, RpcError, code};

pub const SESSION_HEADER: &str = "Mcp-Session-Id";
/// Names the session in the old transport's message URL.
const SESSION_KEY: &str = "sessionId";

/// A status, and the error that goes with it.
type Refusal = (u16, RpcError);

fn refusal(status: u16, cause: impl Into<String>) -> Refusal {
    (status, RpcError::new(code::INVALID_REQUEST, cause))
}

impl McpRequest<'_> {
    pub(super) fn session_id(&self) -> Option<Cow<'_, str>> {
        if self.endpoint.is_sse {
            self.http.query(SESSION_KEY).map(Cow::from)
        } else {
            self.http.header(SESSION_HEADER)
        }
    }

    fn session(&self) -> Result<Arc<Session>, Refusal> {
        let (version, serves_legacy) = (self.http.header(VERSION_HEADER), self.config.settings.serve_legacy);
        let version = version.as_deref().unwrap_or(Revision::Mar2025.as_str());
        if !serves_legacy || Revision::parse(version).is_none() {
            return Err((400, Revision::unsupported(version, serves_legacy)));
        }
        let missing = "send initialize first, and then its Mcp-Session-Id header with every request";
        let id = self.session_id().ok_or_else(|| refusal(400, missing))?;
        let session = self.host.sessions.find(&id, &self.endpoint, self.subject());
        session.ok_or_else(|| refusal(404, "there is no such session; send initialize again"))
    }

    fn begin_session(&self, outlet: Option<Outlet>) -> Result<(String, Arc<Session>), Refusal> {
        let caller = self.caller();
        let session =
            Session::new(self.host.handle.open(caller.clone(), outlet), caller, self.endpoint.clone());
        let most = self.config.settings.limits.sessions.get();
        let full = || refusal(503, format!("{most} sessions are open (limits.sessions in toolfunnel.json)"));
        Ok((self.host.sessions.add(&session, most).ok_or_else(full)?, session))
    }

    fn refuse_packet(self, packet: Option<&Packet>, (status, error): Refusal) {
        let id = match packet {
            Some(Packet::One(Message::Request { id, .. })) => Some(id.clone()),
            _ => None,
        };
        self.send(Response::new(status), &Message::Response { id, outcome: Err(error) });
    }

    pub(super) fn post_legacy(self, packet: Result<Packet, Malformed>) {
        match (packet, self.session()) {
            (Err(broken), session) => {
                if let (true, Ok(session)) = (broken.is_response, session) {
                    // Whoever asked must not be left waiting.
                    let failure =
                        Message::Response { id: broken.id.clone(), outcome: Err(broken.error.clone()) };
                    session.client.send(Ok(failure), Via::default());
                }
                self.send(Response::new(400), &broken.into_response());
            }
            (Ok(packet), _) if self.is_opening(&packet) => self.initialize(packet),
            (Ok(Packet::One(request @ Message::Request { .. })), Ok(session)) if !self.endpoint.is_sse => {
                self.pass_request(session, request)
            }
            (Ok(packet), Ok(session)) => drop(self.pass(session, packet, None)),
            (Ok(Packet::One(Message::Request { id, method, .. })), Err(_))
                if method == "ping" && self.session_id().is_none() && self.config.settings.serve_legacy =>
            {
                self.send(Response::new(200), &Message::response(id, Ok(Object::new())))
            }
            (Ok(packet), Err(refusal)) => self.refuse_packet(Some(&packet), refusal),
        }
    }

    fn is_opening(&self, packet: &Packet) -> bool {
        !self.endpoint.is_sse
            && matches!(packet, Packet::One(Message::Request { method, .. }) if method == "initialize")
    }

    fn initialize(self, packet: Packet) {
        match (Arc::clone(&self.host), self.begin_session(None)) {
            (_, Err(refusal)) => self.refuse_packet(Some(&packet), refusal),
            (host, Ok((id, session))) => {
                if !self.pass(session, packet, Some(id.clone())) {
                    host.sessions.end(&id);
                }
            }
        }
    }

    /// The scopes are those of this request's token, not of the one that began the session.
    fn caller_in(&self, session: &Session) -> Option<Arc<Caller>> {
        self.claims.is_some().then(|| Arc::new(Caller { scopes: self.scopes(), ..session.caller.clone() }))
    }

    fn pass_request(self, session: Arc<Session>, request: Message) {
        let caller = self.caller_in(&session);
        self.call(session.exchange(), move |outlet| {
            session.client.send(Ok(request), Via { exchange: Some(outlet), caller, mirrored: None });
        });
    }

    /// Passes on a packet and relays what comes of it. Says whether the client was sent a result.
    fn pass(self, session: Arc<Session>, packet: Packet, new_id: Option<String>) -> bool {
        let is_batch = matches!(packet, Packet::Batch(_));
        let reply = Exchange { is_batch, new_id, ..session.exchange() };
        let is_request = |message: &Message| matches!(message, Message::Request { .. });
        let is_owed_answer = match &packet {
            _ if self.endpoint.is_sse => false,
            Packet::One(message) => is_request(message),
            Packet::Batch(items) => {
                items.iter().any(|item| item.as_ref().map_or_else(|broken| !broken.is_response, is_request))
            }
        };
        let (exchange, inbox) = is_owed_answer.then(|| Inbox::open(&self.http, None)).unzip();
        let caller = self.caller_in(&session);
        let via = Via { exchange, caller, mirrored: None };
        match packet {
            Packet::One(message) => session.client.send(Ok(message), via),
            Packet::Batch(items) => {
                if let Err(error) = session.client.send_batch(items, &{ via }) {
                    self.refuse_packet(None, (400, error));
                    return false;
                }
            }
        }
        drop(session);
        let Some(inbox) = inbox else {
            self.http.respond(Response::new(202));
            return false;
        };
        self.relay(&inbox, &reply)
    }

    /// `GET /mcp`: what belongs to no request. A second stream takes over from the first.
    pub(super) fn open_session_stream(self) {
        if self.session_id().is_none() {
            let cause =
                "a stream needs the Mcp-Session-Id of a session; the HTTP+SSE transport is at /mcp/sse";
            return self.http.respond(Response::refusal(405, cause).with("Allow", "POST"));
        }
        if !self.accepts(EVENTS) {
            return self.refuse(406, "the Accept header must allow text/event-stream");
        }
        match self.session() {
            Err(refusal) => self.refuse_packet(None, refusal),
            Ok(session) => {
                let (_in_use, (outlet, inbox)) = (session.begin_use(), Inbox::open(&self.http, None));
                session.client.attach(outlet);
                drop(session);
                self.stream(&inbox, ": open\n\n");
            }
        }
    }

    /// `GET /mcp/sse`: the stream is the session.
    pub(super) fn open_sse_session(self) {
        let (host, (outlet, inbox)) = (Arc::clone(&self.host), Inbox::open(&self.http, None));
        match self.begin_session(Some(outlet)) {
            Err(refusal) => self.refuse_packet(None, refusal),
            Ok((id, session)) => {
                let _in_use = session.begin_use();
                let opening = format!("event: endpoint\ndata: {}?{SESSION_KEY}={id}\n\n", self.http.path());
                self.stream(&inbox, &opening);
                host.sessions.end(&id);
            }
        }
    }

    pub(super) fn end_session(self) {
        match self.session().map(drop) {
            Err(refusal) => self.refuse_packet(None, refusal),
            Ok(()) => {
                self.host.sessions.end(&self.session_id().unwrap_or_default());
                self.http.respond(Response::new(200));
            }
        }
    }
}

impl Session {
    fn exchange(self: &Arc<Self>) -> Exchange {
        Exchange { asked: Some(Arc::downgrade(self)), status, ..Exchange::new(self.begin_use()) }
    }
}

fn status(error: &RpcError) -> u16 {
    if error.code == code::UNSUPPORTED_VERSION { 400 } else { 200 }
}
