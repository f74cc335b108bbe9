//! One request of ours, from its POST to its answer.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Shared;
use super::agents::Lease;
use super::get_stream::pause_before_resuming;
use super::origin::Exchanged;
use super::reply::{self, Reply};
use super::session::Session;
use crate::common::http::{Response, explain};
use crate::common::lock;
use crate::upstream::error::RequestError::{self, Broken, Failed, Refused, Rejected, Unusable};
use crate::upstream::router;
use crate::wire::mirror::Headers;
use crate::wire::sse::Position;
use crate::wire::{Id, Malformed, Message, Packet, code};

/// How many attempts in a row to resume a stream may fail.
const MOST_FAILED_RESUMPTIONS: u32 = 3;

/// `Ok` if the router has the answer, or will get it from the server's own stream.
type Answered = Result<(), RequestError>;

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

    fn is_answered_by(&self, item: &Result<Message, Malformed>) -> bool {
        let (Ok(Message::Response { id, .. }) | Err(Malformed { id, is_response: true, .. })) = item else {
            return false;
        };
        id.as_ref().and_then(Id::number).is_none_or(|id| id == self.id)
    }
}

impl Shared {
    /// Sends a request, and reports its answer or its failure unless it was cancelled.
    pub(super) fn carry_out(self: &Arc<Shared>, request: &PendingRequest) {
        let Err(error) = self.obtain_answer(request) else { return };
        let (id, is_established) = (request.id, self.revision.get().is_some());
        match error {
            _ if request.lease.aborted.is_set() => {}
            Refused(error) => self.router.receive(Ok(Message::response(id.into(), Err(error))), None),
            Broken(cause) if is_established => {
                let advice = "The outcome of the request is unknown, and it was not sent again.";
                self.router.fail(id, Broken(format!("{cause}. {advice}")));
            }
            Unusable(cause) => {
                let advice = if is_established { ". The request was not carried out." } else { "" };
                self.router.fail(id, Unusable(format!("{cause}{advice}")));
                self.close(&cause);
            }
            error => self.router.fail(id, error),
        }
    }

    fn obtain_answer(self: &Arc<Shared>, request: &PendingRequest) -> Answered {
        if request.is("initialize") && self.revision.get().is_none() {
            return self.initialize(request);
        }
        let mut session = self.session();
        let mut response = self.post_request(request, &session)?;
        let status = response.status();
        if session.id.is_some()
            && (status == 404 || (status == 400 && self.has_forgotten(&session).unwrap_or(false)))
        {
            self.renew(&session)?;
            session = self.session();
            response = self.post_request(request, &session)?;
        }
        self.take_response(request, &session, response)
    }

    fn post_request(&self, request: &PendingRequest, session: &Session) -> Exchanged {
        self.post(&request.lease, session, &request.message, &request.mirrored)
    }

    /// Sends `initialize`, by whichever transport the server turns out to have.
    fn initialize(self: &Arc<Shared>, request: &PendingRequest) -> Answered {
        self.initialize_request.get_or_init(|| request.message.clone());
        if self.is_sse {
            self.open_http_sse()?;
        } else {
            let response = self.post_request(request, &Session::default())?;
            if !matches!(response.status().as_u16(), 400 | 404 | 405) {
                let session = Session::opened_by(&response);
                *lock(&self.session) = Arc::clone(&session);
                return self.take_response(request, &session, response);
            }
            let refusal = self.refusal(request, response);
            let is_modern = matches!(&refusal, Refused(error) if error.code == code::UNSUPPORTED_VERSION);
            if is_modern || self.open_http_sse().is_err() {
                return Err(refusal);
            }
        }
        self.take_response(request, &Session::default(), self.post_request(request, &Session::default())?)
    }

    fn take_response(&self, request: &PendingRequest, session: &Session, response: Response) -> Answered {
        let (status, is_http_sse) = (response.status(), self.sse_endpoint.get().is_some());
        if is_http_sse && matches!(status.as_u16(), 404 | 410) {
            Err(Unusable(format!("lost its session (HTTP {status})")))
        } else if !status.is_success() {
            Err(self.refusal(request, response))
        } else if is_http_sse || (status == 202 && session.has_stream.load(Ordering::SeqCst)) {
            // The answer is to come on the server's own stream.
            reply::discard(response);
            Ok(())
        } else {
            self.follow(request, session, response)
        }
    }

    /// What a status other than success means. The body is quoted only if it is a JSON-RPC error, since an error
    /// page may repeat the URL or the headers.
    fn refusal(&self, request: &PendingRequest, response: Response) -> RequestError {
        let status = response.status();
        let cause = format!("answered HTTP {status}");
        let is_rejection =
            status.is_client_error() && !matches!(status.as_u16(), 401 | 403 | 407 | 408 | 429);
        match Reply::new(response, self.bounds).next(&mut Position::default()) {
            Ok(Some(Ok(Packet::One(Message::Response { id, outcome: Err(error) }))))
                if is_rejection || (id.is_some() && status.is_server_error()) =>
            {
                Refused(error)
            }
            _ if is_rejection => Rejected(cause),
            // A proxy may have given up on a server that is still working.
            _ if status.is_server_error() && self.revision.get().is_some() => Broken(cause),
            // An older server may fail on the probe, and so may a firewall before it.
            _ if request.is("server/discover") && matches!(status.as_u16(), 403 | 500..=502 | 504..) => {
                Broken(cause)
            }
            _ => Failed(cause),
        }
    }

    /// Reads a response up to the answer, resuming its stream for as long as a legacy server allows.
    fn follow(&self, request: &PendingRequest, session: &Session, mut response: Response) -> Answered {
        let mut position = Position::default();
        while let Err(cause) = self.read_answer(request, response, &mut position) {
            response = self.resume(request, session, &position).ok_or(Broken(cause))?;
        }
        Ok(())
    }

    fn resume(&self, request: &PendingRequest, session: &Session, position: &Position) -> Option<Response> {
        if position.last_id.is_none() || self.is_modern() || request.is("server/discover") {
            return None;
        }
        for failures in 0..MOST_FAILED_RESUMPTIONS {
            request.lease.aborted.wait(pause_before_resuming(position, failures));
            match self.get(&request.lease, session, position) {
                Ok(response) if reply::opens_stream(&response) => return Some(response),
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
                Err(error) => return Err(format!("broke the connection: {}", explain(&error.into()))),
            };
            // What follows an oversized answer may have no end.
            let is_unreadable = matches!(reading, Err(Malformed { is_response: true, .. }));
            if let Err(Malformed { error, .. }) = &reading {
                ending = format!("sent something that cannot be read: {}", error.message);
            }
            for item in router::items(reading) {
                if !is_answered && request.is_answered_by(&item) {
                    is_answered = true;
                    request.lease.linger();
                }
                self.router.receive(item, Some(request.id));
            }
            if is_unreadable && is_answered {
                return Ok(());
            }
        }
    }
}
