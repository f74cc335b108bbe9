//! Legacy clients, whose session keeps one client of the dispatcher. A hang-up cancels nothing.

use std::borrow::Cow;
use std::sync::Arc;

use super::inbox::Inbox;
use super::modern::VERSION_HEADER;
use super::reply::Exchange;
use super::sessions::Session;
use super::{McpRequest, Response, Served, invalid, rpc_refusal};
use crate::dispatch::{Outlet, Via};
use crate::gate::Caller;
use crate::wire::{Id, Malformed, Message, Object, Packet, Revision};

pub const SESSION_HEADER: &str = "Mcp-Session-Id";
/// Names the session in the old transport's message URL.
const SESSION_KEY: &str = "sessionId";

impl McpRequest<'_> {
    pub(super) fn session_id(&self) -> Option<Cow<'_, str>> {
        if self.endpoint.is_sse {
            self.http.query(SESSION_KEY).map(Cow::from)
        } else {
            self.http.header(SESSION_HEADER).map(Cow::from)
        }
    }

    /// A refusal is addressed to `request`.
    fn session(&self, request: Option<&Id>) -> Result<Arc<Session>, Response> {
        let version = self.http.header(VERSION_HEADER).unwrap_or(Revision::Mar2025.as_str());
        let serves_legacy = self.config.settings.serve_legacy;
        if !serves_legacy || Revision::parse(version).is_none() {
            return Err(rpc_refusal(400, request, Revision::unsupported(version, serves_legacy)));
        }
        let missing = "send initialize first, and then its Mcp-Session-Id header with every request";
        let id = self.session_id().ok_or_else(|| invalid(400, request, missing))?;
        let subject = self.claims.as_ref().map(|claims| claims.subject.as_str());
        let session = self.host.sessions.find(&id, &self.endpoint, subject);
        session.ok_or_else(|| invalid(404, request, "there is no such session; send initialize again"))
    }

    fn begin_session(&self, request: Option<&Id>, outlet: Option<Outlet>) -> Result<Arc<Session>, Response> {
        let (caller, most) = (self.caller(), self.config.settings.limits.sessions.get());
        let client = self.host.handle.open(caller.clone(), outlet);
        self.host.sessions.begin(client, caller, self.endpoint.clone(), most).ok_or_else(|| {
            invalid(503, request, &format!("{most} sessions are open (limits.sessions in toolfunnel.json)"))
        })
    }

    pub(super) fn refuse_malformed(&self, broken: Malformed) -> Response {
        let (is_response, failure) = (broken.is_response, broken.into_response());
        if is_response && let Ok(session) = self.session(None) {
            // Whoever asked must not be left waiting.
            session.client.send(Ok(failure.clone()), Via::default());
        }
        Response::json(400, failure.to_json())
    }

    pub(super) fn post_legacy(&mut self, packet: Packet) -> Served {
        let Packet::One(Message::Request { id, method, .. }) = &packet else {
            return self.pass_on(self.session(None)?, packet, None);
        };
        match method.as_str() {
            "initialize" if !self.endpoint.is_sse => {
                let session = self.begin_session(Some(id), None)?;
                let new_id = session.id.clone();
                let served = self.pass_on(session, packet, Some(new_id.clone()));
                if !self.has_sent_result {
                    self.host.sessions.end(&new_id);
                }
                served
            }
            "ping" if self.session_id().is_none() && self.config.settings.serve_legacy => {
                self.send(Response::new(200), &Message::response(id.clone(), Ok(Object::new())))
            }
            _ => self.pass_on(self.session(Some(id))?, packet, None),
        }
    }

    /// Gives a packet to the dispatcher, and answers the POST.
    fn pass_on(&mut self, session: Arc<Session>, packet: Packet, new_id: Option<String>) -> Served {
        let is_owed_answer = !self.endpoint.is_sse && asks_for_answer(&packet);
        let is_batch = matches!(packet, Packet::Batch(_));
        let exchange =
            Exchange { session: Some(session.begin_use()), is_batch, new_id, ..Exchange::default() };
        // The scopes are those of this request's token, not of the one that began the session.
        let scopes = self.claims.as_ref().map(|claims| claims.scopes.clone());
        let caller = scopes.map(|scopes| Arc::new(Caller { scopes, ..session.caller.clone() }));
        let send = move |outlet| {
            let via = Via { exchange: outlet, caller, mirrored: None };
            match packet {
                Packet::One(message) => session.client.send(Ok(message), via),
                Packet::Batch(items) => {
                    session.client.send_batch(items, &via).map_err(|error| rpc_refusal(400, None, error))?
                }
            }
            Ok(())
        };
        if is_owed_answer {
            return self.call(exchange, |outlet| send(Some(outlet)));
        }
        send(None)?;
        self.http.respond(Response::new(202))
    }

    /// `GET /mcp`: what belongs to no request. A second stream takes over from the first.
    pub(super) fn open_session_stream(&mut self) -> Served {
        if self.session_id().is_none() {
            let cause =
                "a stream needs the Mcp-Session-Id of a session; the HTTP+SSE transport is at /mcp/sse";
            return Err(Response::refusal(405, cause).with("Allow", "POST"));
        }
        self.require_events()?;
        let session = self.session(None)?;
        let (_in_use, (outlet, inbox)) = (session.begin_use(), Inbox::open(&self.http.connection, None));
        session.client.attach(outlet);
        drop(session);
        self.stream(&inbox, ": open\n\n")
    }

    /// `GET /mcp/sse`: the stream is the session.
    pub(super) fn open_sse_session(&mut self) -> Served {
        let (outlet, inbox) = Inbox::open(&self.http.connection, None);
        let session = self.begin_session(None, Some(outlet))?;
        let _in_use = session.begin_use();
        let opening = format!("event: endpoint\ndata: {}?{SESSION_KEY}={}\n\n", self.http.path(), session.id);
        let served = self.stream(&inbox, &opening);
        self.host.sessions.end(&session.id);
        served
    }

    pub(super) fn end_session(&mut self) -> Served {
        self.host.sessions.end(&self.session(None)?.id);
        self.http.respond(Response::new(200))
    }
}

/// Whether `packet` holds a request, or something broken that may have been one.
fn asks_for_answer(packet: &Packet) -> bool {
    let is_request = |message: &Message| matches!(message, Message::Request { .. });
    match packet {
        Packet::One(message) => is_request(message),
        Packet::Batch(items) => {
            items.iter().any(|item| item.as_ref().map_or_else(|broken| !broken.is_response, is_request))
        }
    }
}
