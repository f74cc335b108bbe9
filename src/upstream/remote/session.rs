//! The headers of each message, and a legacy server's session: noticing its loss, replacing it and ending it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ureq::http::{Method, StatusCode};

use super::Shared;
use super::agents::{Lease, Purpose};
use super::origin::{Fault, Outgoing};
use super::reply::{self, Reply};
use crate::common::http::{Response, header};
use crate::common::{crypto, lock};
use crate::upstream::transport::TransportEvent;
use crate::wire::mirror::{self, Headers};
use crate::wire::sse::Position;
use crate::wire::{Id, Message, Object, Packet, Revision};

const SESSION_ID: &str = "mcp-session-id";

/// A server that keeps no sessions has one without an id.
#[derive(Default)]
pub struct Session {
    pub id: Option<String>,
    /// The server has granted it a GET stream.
    pub has_stream: AtomicBool,
}

impl Session {
    /// The one that a response to `initialize` opens.
    pub fn opened_by(response: &Response) -> Arc<Session> {
        Arc::new(Session { id: header(response, SESSION_ID).map(str::to_owned), ..Session::default() })
    }
}

impl Shared {
    pub(super) fn session(&self) -> Arc<Session> {
        Arc::clone(&lock(&self.session))
    }

    pub(super) fn is_current(&self, session: &Arc<Session>) -> bool {
        Arc::ptr_eq(session, &lock(&self.session))
    }

    pub(super) fn post(
        &self,
        lease: &Lease,
        session: &Session,
        message: &Message,
        mirrored: &[(String, String)],
    ) -> Result<Response, Fault> {
        let (method, params) = match message {
            Message::Request { method, params, .. } | Message::Notification { method, params } => {
                (method.as_str(), params)
            }
            Message::Response { .. } => ("", &Object::new()),
        };
        let revision = match (method, self.revision.get()) {
            ("initialize", _) => None,
            ("server/discover", None) => Some(Revision::MODERN),
            (_, agreed) => agreed.copied(),
        };
        let mut headers = headers("application/json, text/event-stream", revision, session);
        if revision.is_some_and(Revision::is_modern) {
            headers.push(("mcp-method".to_owned(), method.to_owned()));
            headers.extend(
                mirror::name_of(method, params).map(|name| ("mcp-name".to_owned(), mirror::encode(&name))),
            );
            headers.extend_from_slice(mirrored);
        }
        let mut body = Vec::with_capacity(message.size());
        message.write_to(&mut body).expect("a vector takes any bytes");
        let url = self.sse_endpoint.get().unwrap_or(&self.origin.url);
        self.origin.exchange(lease, &Outgoing { method: Method::POST, url, headers, body: &body })
    }

    /// Posts a message whose status says all that we want to know.
    pub(super) fn post_for_status(&self, session: &Session, message: &Message) -> Result<StatusCode, Fault> {
        let lease = self.agents.lend(Purpose::Short);
        let response = self.post(&lease, session, message, &[])?;
        let status = response.status();
        reply::discard(response);
        Ok(status)
    }

    /// Asks for a stream: a new one, or the rest of the one that got as far as `position`.
    pub(super) fn get(
        &self,
        lease: &Lease,
        session: &Session,
        position: &Position,
    ) -> Result<Response, Fault> {
        let mut headers = headers("text/event-stream", self.revision.get().copied(), session);
        headers.extend(position.last_id.clone().map(|id| ("last-event-id".to_owned(), id)));
        self.origin
            .exchange(lease, &Outgoing { method: Method::GET, url: &self.origin.url, headers, body: &[] })
    }

    /// Whether the server has forgotten `session`. Many answer 400 for that, so a `ping` tells it from a bad request.
    pub(super) fn has_forgotten(&self, session: &Session) -> Result<bool, Fault> {
        let id = Id::new(&crypto::unique_name().into()).expect("a string is an id");
        let ping = Message::Request { id, method: "ping".to_owned(), params: Object::new() };
        Ok(matches!(self.post_for_status(session, &ping)?.as_u16(), 400 | 404) && session.id.is_some())
    }

    /// Opens a session in place of `stale`, unless another thread has. The error completes "the upstream …".
    pub(super) fn renew(self: &Arc<Shared>, stale: &Arc<Session>) -> Result<(), String> {
        let alone = lock(&self.renewal);
        if !self.is_current(stale) || self.has_ended() {
            return Ok(());
        }
        let session =
            self.initialize_again().map_err(|cause| format!("lost its session, and then {cause}"))?;
        *lock(&self.session) = Arc::clone(&session);
        self.agents.abort(|purpose| purpose == Purpose::Stream);
        self.listen(&session);
        drop(alone);
        (self.deliver)(TransportEvent::Renewed);
        Ok(())
    }

    fn initialize_again(&self) -> Result<Arc<Session>, String> {
        let initialize_request = self.initialize_request.get().expect("a session begins with initialize");
        let lease = self.agents.lend(Purpose::Short);
        let response =
            self.post(&lease, &Session::default(), initialize_request, &[]).map_err(Fault::into_cause)?;
        let (session, status) = (Session::opened_by(&response), response.status());
        let mut reply = Reply::new(response, self.bounds);
        let result = loop {
            match reply.next(&mut Position::default()) {
                Ok(Some(Ok(Packet::One(Message::Response { outcome, .. })))) => {
                    break outcome.map_err(|error| format!("refused initialize: {error}"))?;
                }
                Ok(Some(Ok(_))) => {}
                _ => return Err(format!("did not answer initialize (HTTP {status})")),
            }
        };
        if result.read::<Revision>("protocolVersion") != self.revision.get().copied() {
            return Err("chose another protocol revision".to_owned());
        }
        self.post_for_status(&session, &Message::initialized()).map_err(Fault::into_cause)?;
        Ok(session)
    }

    /// The server may refuse this.
    pub(super) fn end_session(&self) {
        let _alone = lock(&self.renewal);
        let session = self.session();
        if session.id.is_some() {
            let headers = headers("*/*", self.revision.get().copied(), &session);
            let request = Outgoing { method: Method::DELETE, url: &self.origin.url, headers, body: &[] };
            let _ = self.origin.exchange(&self.agents.lend(Purpose::Short), &request);
        }
    }
}

fn headers(accept: &str, revision: Option<Revision>, session: &Session) -> Headers {
    [
        ("accept", Some(accept)),
        ("mcp-protocol-version", revision.map(Revision::as_str)),
        (SESSION_ID, session.id.as_deref()),
    ]
    .into_iter()
    .filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())))
    .collect()
}
