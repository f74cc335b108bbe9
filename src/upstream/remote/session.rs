//! The headers of each message, and a legacy server's session: noticing its loss, replacing it and ending it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use ureq::http::{Method, StatusCode};

use super::Shared;
use super::agents::{Lease, Purpose};
use super::origin::{Exchanged, Outgoing};
use super::reply::{self, Reply};
use crate::common::http::{Response, header};
use crate::common::{crypto, lock};
use crate::upstream::UpstreamEvent;
use crate::upstream::error::RequestError::{self, Failed, Unusable};
use crate::wire::sse::Position;
use crate::wire::{Id, Message, Object, Packet, Revision, mirror};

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

    fn headers(&self, accept: &'static str, revision: Option<&Revision>) -> Vec<(&str, &str)> {
        let mut headers = vec![("accept", accept)];
        headers.extend(revision.map(|revision| ("mcp-protocol-version", revision.as_str())));
        headers.extend(self.id.as_deref().map(|id| (SESSION_ID, id)));
        headers
    }
}

impl Shared {
    pub(super) fn session(&self) -> Arc<Session> {
        Arc::clone(&lock(&self.session))
    }

    pub(super) fn post(
        &self,
        lease: &Lease,
        session: &Session,
        message: &Message,
        mirrored: &[(String, String)],
    ) -> Exchanged {
        let (method, params) = match message {
            Message::Request { method, params, .. } | Message::Notification { method, params } => {
                (method.as_str(), params)
            }
            Message::Response { .. } => ("", &Object::new()),
        };
        let revision = match (method, self.revision.get()) {
            ("initialize", _) => None,
            ("server/discover", None) => Some(&Revision::MODERN),
            (_, agreed) => agreed,
        };
        let mut headers = session.headers("application/json, text/event-stream", revision);
        let name;
        if revision.is_some_and(|revision| revision.is_modern()) {
            name = mirror::name_of(method, params).map(|name| mirror::encode(&name));
            headers.push(("mcp-method", method));
            headers.extend(name.as_deref().map(|name| ("mcp-name", name)));
            headers.extend(mirrored.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        }
        let mut body = Vec::with_capacity(message.size());
        message.write_to(&mut body).expect("a vector takes any bytes");
        let url = self.sse_endpoint.get().unwrap_or(&self.origin.url);
        self.origin.exchange(url, &Outgoing { lease, method: Method::POST, headers, body: &body })
    }

    /// Posts a message whose status says all that we want to know.
    pub(super) fn post_for_status(
        &self,
        session: &Session,
        message: &Message,
    ) -> Result<StatusCode, RequestError> {
        let lease = self.agents.lend(Purpose::Short);
        self.post(&lease, session, message, &[]).map(reply::discard)
    }

    /// Asks for a stream: a new one, or the rest of the one that got as far as `position`.
    pub(super) fn get(&self, lease: &Lease, session: &Session, position: &Position) -> Exchanged {
        let mut headers = session.headers("text/event-stream", self.revision.get());
        headers.extend(position.last_id.as_deref().map(|id| ("last-event-id", id)));
        self.origin.exchange(&self.origin.url, &Outgoing { lease, method: Method::GET, headers, body: &[] })
    }

    /// Whether the server has forgotten `session`. Many answer 400 for that, so a `ping` tells it from a bad request.
    pub(super) fn has_forgotten(&self, session: &Session) -> Result<bool, RequestError> {
        let id = Id::new(&crypto::unique_name().into()).expect("a string is an id");
        let ping = Message::Request { id, method: "ping".to_owned(), params: Object::new() };
        Ok(matches!(self.post_for_status(session, &ping)?.as_u16(), 400 | 404) && session.id.is_some())
    }

    /// Opens a session in place of `stale`, unless another thread has.
    pub(super) fn renew(self: &Arc<Shared>, stale: &Arc<Session>) -> Result<(), RequestError> {
        let alone = lock(&self.renewal);
        if !Arc::ptr_eq(stale, &self.session()) || self.has_ended() {
            return Ok(());
        }
        let failure =
            |error: RequestError| format!("lost its session, and then {}", error.describe("initialize"));
        let session = self.initialize_again().map_err(failure).map_err(Unusable)?;
        *lock(&self.session) = Arc::clone(&session);
        self.agents.abort(|purpose| purpose == Purpose::Stream);
        self.listen(&session);
        drop(alone);
        (self.router.listener)(UpstreamEvent::Renewed);
        Ok(())
    }

    fn initialize_again(&self) -> Result<Arc<Session>, RequestError> {
        let initialize_request = self.initialize_request.get().expect("a session begins with initialize");
        let lease = self.agents.lend(Purpose::Short);
        let response = self.post(&lease, &Session::default(), initialize_request, &[])?;
        let (session, status) = (Session::opened_by(&response), response.status());
        let mut reply = Reply::new(response, self.bounds);
        let result = loop {
            match reply.next(&mut Position::default()) {
                Ok(Some(Ok(Packet::One(Message::Response { outcome, .. })))) => {
                    break outcome.map_err(RequestError::Refused)?;
                }
                Ok(Some(Ok(_))) => {}
                _ => return Err(Failed(format!("did not answer initialize (HTTP {status})"))),
            }
        };
        if result.read::<Revision>("protocolVersion").as_ref() != self.revision.get() {
            return Err(Failed("chose another protocol revision".to_owned()));
        }
        self.post_for_status(&session, &Message::initialized())?;
        Ok(session)
    }

    /// The server may refuse this.
    pub(super) fn end_session(&self) {
        let _alone = lock(&self.renewal);
        let session = self.session();
        if session.id.is_some() {
            let (lease, headers) =
                (&self.agents.lend(Purpose::Short), session.headers("*/*", self.revision.get()));
            let request = Outgoing { lease, method: Method::DELETE, headers, body: &[] };
            let _ = self.origin.exchange(&self.origin.url, &request);
        }
    }
}
