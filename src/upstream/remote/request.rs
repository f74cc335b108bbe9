//! One request of ours, from its POST to its answer.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Shared;
use super::agents::Lease;
use super::get_stream::pause_before_resuming;
use super::origin::Fault;
use super::reply::{self, Reply};
use super::session::Session;
use crate::common::http::Response;
use crate::common::lock;
use crate::upstream::transport::{Loss, TransportEvent};
use crate::wire::mirror::Headers;
use crate::wire::sse::Position;
use crate::wire::{Id, Malformed, Message, Packet, RpcError, code};

/// How many attempts in a row to resume a stream may fail.
const MOST_FAILED_RESUMPTIONS: u32 = 3;

pub struct PendingRequest {
    pub id: u64,
    pub message: Message,
    pub mirrored: Headers,
    pub lease: Lease,
}

impl PendingRequest {
    fn is(&self, name: &str) -> bool {
        matches!(&self.message, Message::Request { method, .. } if method == name)
    }

    /// Whether `heard` ends this request.
    fn is_ended_by(&self, heard: &TransportEvent) -> bool {
        match heard {
            TransportEvent::Message { message: Message::Response { id, .. }, .. } => {
                id.as_ref().and_then(Id::number).is_none_or(|id| id == self.id)
            }
            TransportEvent::Lost { id, .. } => *id == self.id,
            _ => false,
        }
    }
}

impl Shared {
    /// Sends a request, and reports its answer or its loss unless it was cancelled.
    pub(super) fn carry_out(self: &Arc<Shared>, request: &PendingRequest) {
        let Err(fault) = self.obtain_answer(request) else { return };
        if request.lease.aborted.is_set() {
            return;
        }
        let is_opening = self.revision.get().is_none();
        let loss = match &fault {
            // A server of the other era may react to the probe in any way.
            Fault::Broken(cause) if is_opening && request.is("server/discover") => {
                Loss::Unclear(cause.clone())
            }
            Fault::Broken(cause) if !is_opening => Loss::Failed(format!(
                "{cause}. The outcome of the request is unknown, and it was not sent again."
            )),
            Fault::Unusable(cause) if !is_opening => {
                Loss::Failed(format!("{cause}. The request was not carried out."))
            }
            Fault::Broken(cause) | Fault::Unusable(cause) | Fault::Refused(cause) => {
                Loss::Failed(cause.clone())
            }
        };
        (self.deliver)(TransportEvent::Lost { id: request.id, loss });
        if let Fault::Unusable(cause) = fault {
            self.close(cause);
        }
    }

    fn obtain_answer(self: &Arc<Shared>, request: &PendingRequest) -> Result<(), Fault> {
        if request.is("initialize") && self.revision.get().is_none() {
            return self.initialize(request);
        }
        let mut session = self.session();
        let mut response = self.post_request(request, &session)?;
        let is_stale = session.id.is_some()
            && match response.status().as_u16() {
                404 => true,
                400 => self.has_forgotten(&session).unwrap_or(false),
                _ => false,
            };
        if is_stale {
            self.renew(&session).map_err(Fault::Unusable)?;
            session = self.session();
            response = self.post_request(request, &session)?;
        }
        self.take_response(request, &session, response)
    }

    fn post_request(&self, request: &PendingRequest, session: &Session) -> Result<Response, Fault> {
        self.post(&request.lease, session, &request.message, &request.mirrored)
    }

    /// Sends `initialize`, by whichever transport the server turns out to have.
    fn initialize(self: &Arc<Shared>, request: &PendingRequest) -> Result<(), Fault> {
        self.initialize_request.get_or_init(|| request.message.clone());
        if self.is_sse {
            self.open_http_sse().map_err(Fault::Unusable)?;
        } else {
            let response = self.post_request(request, &Session::default())?;
            if !matches!(response.status().as_u16(), 400 | 404 | 405) {
                let session = Session::opened_by(&response);
                *lock(&self.session) = Arc::clone(&session);
                return self.take_response(request, &session, response);
            }
            let refusal = self.refusal(request, response)?;
            let is_modern = matches!(
                &refusal,
                TransportEvent::Message {
                    message: Message::Response {
                        outcome: Err(RpcError { code: code::UNSUPPORTED_VERSION, .. }),
                        ..
                    },
                    ..
                }
            );
            if is_modern || self.open_http_sse().is_err() {
                (self.deliver)(refusal);
                return Ok(());
            }
        }
        self.take_response(request, &Session::default(), self.post_request(request, &Session::default())?)
    }

    fn take_response(
        &self,
        request: &PendingRequest,
        session: &Session,
        response: Response,
    ) -> Result<(), Fault> {
        let (status, is_http_sse) = (response.status(), self.sse_endpoint.get().is_some());
        if is_http_sse && matches!(status.as_u16(), 404 | 410) {
            return Err(Fault::Unusable(format!("lost its session (HTTP {status})")));
        }
        if !status.is_success() {
            (self.deliver)(self.refusal(request, response)?);
        } else if is_http_sse || (status == 202 && session.has_stream.load(Ordering::SeqCst)) {
            // The answer is to come on the server's own stream.
            reply::discard(response);
        } else {
            self.follow(request, session, response)?;
        }
        Ok(())
    }

    /// What a status other than success means. The body is quoted only if it is a JSON-RPC error, since an error
    /// page may repeat the URL or the headers.
    fn refusal(&self, request: &PendingRequest, response: Response) -> Result<TransportEvent, Fault> {
        let (status, id) = (response.status(), request.id);
        let cause = format!("answered HTTP {status}");
        let is_rejection =
            status.is_client_error() && !matches!(status.as_u16(), 401 | 403 | 407 | 408 | 429);
        match Reply::new(response, self.bounds).next(&mut Position::default()) {
            Ok(Some(Ok(Packet::One(Message::Response { id: named, outcome: Err(error) }))))
                if is_rejection || (named.is_some() && status.is_server_error()) =>
            {
                Ok(TransportEvent::Message {
                    message: Message::response(id.into(), Err(error)),
                    cause: Some(id),
                })
            }
            _ if is_rejection => Ok(TransportEvent::Lost { id, loss: Loss::Rejected(cause) }),
            // A proxy may have given up on a server that is still working.
            _ if status.is_server_error() && self.revision.get().is_some() => Err(Fault::Broken(cause)),
            // An older server may fail on the probe, and so may a firewall before it.
            _ if request.is("server/discover") && matches!(status.as_u16(), 403 | 500..=502 | 504..) => {
                Err(Fault::Broken(cause))
            }
            _ => Err(Fault::Refused(cause)),
        }
    }

    /// Reads a response up to the answer, resuming its stream for as long as a legacy server allows.
    fn follow(
        &self,
        request: &PendingRequest,
        session: &Session,
        mut response: Response,
    ) -> Result<(), Fault> {
        let mut position = Position::default();
        loop {
            let Err(cause) = self.read_answer(request, response, &mut position) else { return Ok(()) };
            let is_resumable =
                position.last_id.is_some() && !self.is_modern() && !request.is("server/discover");
            match is_resumable.then(|| self.resume(request, session, &position)).flatten() {
                Some(resumed) => response = resumed,
                None => return Err(Fault::Broken(cause)),
            }
        }
    }

    fn resume(&self, request: &PendingRequest, session: &Session, position: &Position) -> Option<Response> {
        for failures in 0..MOST_FAILED_RESUMPTIONS {
            request.lease.aborted.wait(pause_before_resuming(position, failures));
            match self.get(&request.lease, session, position) {
                Ok(response) if response.status().is_success() && reply::is_stream(&response) => {
                    return Some(response);
                }
                Ok(response) if matches!(response.status().as_u16(), 400 | 404 | 405) => break,
                _ => {}
            }
        }
        None
    }

    /// Passes on all that the response holds. The error says how it ended without an answer.
    fn read_answer(
        &self,
        request: &PendingRequest,
        response: Response,
        position: &mut Position,
    ) -> Result<(), String> {
        let mut ending = format!("ended its response (HTTP {}) without an answer", response.status());
        let (mut reply, mut is_answered) = (Reply::new(response, self.bounds), false);
        loop {
            let reading = match reply.next(position) {
                Ok(Some(reading)) => reading,
                _ if is_answered => return Ok(()),
                Ok(None) => return Err(ending),
                Err(cause) => return Err(format!("broke the connection: {cause}")),
            };
            // What follows an oversized answer may have no end.
            let is_unreadable = matches!(reading, Err(Malformed { is_response: true, .. }));
            if let Err(Malformed { error, .. }) = &reading {
                ending = format!("sent something that cannot be read: {}", error.message);
            }
            for heard in TransportEvent::all_in(reading, Some(request.id)) {
                if !is_answered && request.is_ended_by(&heard) {
                    is_answered = true;
                    request.lease.linger();
                }
                (self.deliver)(heard);
            }
            if is_unreadable && is_answered {
                return Ok(());
            }
        }
    }
}
