//! One request of ours, from its POST to its answer.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::Shared;
use super::agents::Lease;
use super::listening::pause_before_resuming;
use super::origin::{Fault, Response};
use super::reply::{self, Reply};
use super::session::Session;
use crate::common::lock;
use crate::upstream::transport::{Heard, Loss};
use crate::wire::mirror::Headers;
use crate::wire::sse::Position;
use crate::wire::{Id, Malformed, Message, Packet, RpcError, code};

/// How many attempts in a row to resume a stream may fail.
const MOST_FAILED_RESUMPTIONS: u32 = 3;

pub struct Flight {
    pub id: u64,
    pub message: Message,
    pub mirrored: Headers,
    pub lease: Lease,
}

impl Flight {
    fn is(&self, name: &str) -> bool {
        matches!(&self.message, Message::Request { method, .. } if method == name)
    }

    /// Whether `heard` is the last word on this request.
    fn is_ended_by(&self, heard: &Heard) -> bool {
        match heard {
            Heard::Message { message: Message::Response { id, .. }, .. } => {
                id.as_ref().and_then(Id::number).is_none_or(|id| id == self.id)
            }
            Heard::Lost { id, .. } => *id == self.id,
            _ => false,
        }
    }
}

impl Shared {
    /// Sees a request through, and reports its answer or its loss unless it was cancelled.
    pub(super) fn fly(self: &Arc<Shared>, flight: &Flight) {
        let Err(fault) = self.obtain_answer(flight) else { return };
        if flight.lease.recalled.is_set() {
            return;
        }
        let is_opening = self.revision.get().is_none();
        let loss = match &fault {
            // A server of the other era may meet the probe with anything.
            Fault::Broken(cause) if is_opening && flight.is("server/discover") => {
                Loss::Rejected(cause.clone())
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
        (self.deliver)(Heard::Lost { id: flight.id, loss });
        if let Fault::Unusable(cause) = fault {
            self.close(cause);
        }
    }

    fn obtain_answer(self: &Arc<Shared>, flight: &Flight) -> Result<(), Fault> {
        if flight.is("initialize") && self.revision.get().is_none() {
            return self.greet(flight);
        }
        let mut session = self.session();
        let mut response = self.post_flight(flight, &session)?;
        let is_stale = session.id.is_some()
            && match response.status().as_u16() {
                404 => true,
                400 => self.has_forgotten(&session).unwrap_or(false),
                _ => false,
            };
        if is_stale {
            self.renew(&session).map_err(Fault::Unusable)?;
            session = self.session();
            response = self.post_flight(flight, &session)?;
        }
        self.take_response(flight, &session, response)
    }

    fn post_flight(&self, flight: &Flight, session: &Session) -> Result<Response, Fault> {
        self.post(&flight.lease, session, &flight.message, &flight.mirrored)
    }

    /// Sends `initialize`, by whichever transport the server turns out to have.
    fn greet(self: &Arc<Shared>, flight: &Flight) -> Result<(), Fault> {
        self.greeting.get_or_init(|| flight.message.clone());
        if self.is_sse {
            self.open_http_sse().map_err(Fault::Unusable)?;
        } else {
            let response = self.post_flight(flight, &Session::default())?;
            if !matches!(response.status().as_u16(), 400 | 404 | 405) {
                let session = Session::opened_by(&response);
                *lock(&self.session) = Arc::clone(&session);
                return self.take_response(flight, &session, response);
            }
            let refusal = self.refusal(flight, response)?;
            let is_modern = matches!(
                &refusal,
                Heard::Message {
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
        self.take_response(flight, &Session::default(), self.post_flight(flight, &Session::default())?)
    }

    fn take_response(&self, flight: &Flight, session: &Session, response: Response) -> Result<(), Fault> {
        let (status, is_http_sse) = (response.status(), self.sse_endpoint.get().is_some());
        if is_http_sse && matches!(status.as_u16(), 404 | 410) {
            return Err(Fault::Unusable(format!("lost its session (HTTP {status})")));
        }
        if !status.is_success() {
            (self.deliver)(self.refusal(flight, response)?);
        } else if is_http_sse || (status == 202 && session.has_stream.load(Ordering::SeqCst)) {
            // The answer is to come on the server's own stream.
            reply::discard(response);
        } else {
            self.follow(flight, session, response)?;
        }
        Ok(())
    }

    /// What a status other than success means. The body is quoted only if it is a JSON-RPC error, since an error
    /// page may repeat the URL or the headers.
    fn refusal(&self, flight: &Flight, response: Response) -> Result<Heard, Fault> {
        let (status, id) = (response.status(), flight.id);
        let cause = format!("answered HTTP {status}");
        let is_verdict = status.is_client_error() && !matches!(status.as_u16(), 401 | 403 | 407 | 408 | 429);
        match Reply::new(response, self.bounds).next(&mut Position::default()) {
            Ok(Some(Ok(Packet::One(Message::Response { id: named, outcome: Err(error) }))))
                if is_verdict || (named.is_some() && status.is_server_error()) =>
            {
                Ok(Heard::Message { message: Message::response(id.into(), Err(error)), cause: Some(id) })
            }
            _ if is_verdict => Ok(Heard::Lost { id, loss: Loss::Rejected(cause) }),
            // A proxy may have given up on a server that carries on.
            _ if status.is_server_error() && self.revision.get().is_some() => Err(Fault::Broken(cause)),
            _ => Err(Fault::Refused(cause)),
        }
    }

    /// Reads a response up to the answer, resuming its stream for as long as a legacy server allows.
    fn follow(&self, flight: &Flight, session: &Session, mut response: Response) -> Result<(), Fault> {
        let mut position = Position::default();
        loop {
            let Err(cause) = self.read_answer(flight, response, &mut position) else { return Ok(()) };
            let is_resumable =
                position.last_id.is_some() && !self.is_modern() && !flight.is("server/discover");
            match is_resumable.then(|| self.resume(flight, session, &position)).flatten() {
                Some(resumed) => response = resumed,
                None => return Err(Fault::Broken(cause)),
            }
        }
    }

    fn resume(&self, flight: &Flight, session: &Session, position: &Position) -> Option<Response> {
        for failures in 0..MOST_FAILED_RESUMPTIONS {
            flight.lease.recalled.wait(pause_before_resuming(position, failures));
            match self.get(&flight.lease, session, position) {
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
        flight: &Flight,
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
            let is_spoilt = matches!(reading, Err(Malformed { is_response: true, .. }));
            if let Err(Malformed { error, .. }) = &reading {
                ending = format!("sent something that cannot be read: {}", error.message);
            }
            for heard in Heard::all_in(reading, Some(flight.id)) {
                if !is_answered && flight.is_ended_by(&heard) {
                    is_answered = true;
                    flight.lease.linger();
                }
                (self.deliver)(heard);
            }
            if is_spoilt && is_answered {
                return Ok(());
            }
        }
    }
}
