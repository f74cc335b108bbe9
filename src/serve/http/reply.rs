//! Carries the dispatcher's messages to the client: as one JSON body where that will do, else as events.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::inbox::{Inbox, Next};
use super::legacy::SESSION_HEADER;
use super::sessions::Use;
use super::{McpRequest, Response, Served};
use crate::dispatch::{Client, Via};
use crate::wire::{Message, RpcError, code};

pub const JSON: &str = "application/json";
pub const EVENTS: &str = "text/event-stream";
const KEEP_ALIVE: &str = ": keep-alive\n\n";

/// How to answer one POST. It lasts until the answer is out.
#[derive(Default)]
pub struct Exchange {
    /// Of a modern request. Dropping it cancels the request.
    pub _client: Option<Arc<Client>>,
    /// Of a legacy request.
    pub session: Option<Use>,
    /// The id of the session that a successful response begins.
    pub new_id: Option<String>,
    pub is_batch: bool,
    pub is_subscription: bool,
}

impl Exchange {
    /// The head of a response whose body is `message`.
    pub fn head_for(&self, message: &Message) -> Response {
        match message {
            Message::Response { outcome: Ok(_), .. } => self.success(),
            _ => Response::new(self.status(message)),
        }
    }

    fn success(&self) -> Response {
        self.new_id
            .as_ref()
            .map_or_else(|| Response::new(200), |id| Response::new(200).with(SESSION_HEADER, id))
    }

    fn status(&self, message: &Message) -> u16 {
        let Message::Response { outcome: Err(error), .. } = message else { return 200 };
        match error.code {
            code::UNSUPPORTED_VERSION => 400,
            _ if self.session.is_some() => 200,
            code::PARSE | code::INVALID_REQUEST | code::HEADER_MISMATCH | code::MISSING_CAPABILITY => 400,
            code::METHOD_NOT_FOUND => 404,
            _ => 200,
        }
    }

    /// Fails a request that cannot be shown to a client that takes no events.
    fn decline(&self, message: Message) {
        let session = self.session.as_ref().and_then(|in_use| in_use.0.upgrade());
        if let (Message::Request { id, .. }, Some(session)) = (message, session) {
            let cause = "the client cannot be asked, since it does not accept event streams";
            session.client.send(Ok(Message::response(id, Err(RpcError::internal(cause)))), Via::default());
        }
    }
}

impl McpRequest<'_> {
    pub(super) fn send(&mut self, head: Response, message: &Message) -> Served {
        self.http.respond_with(head.with("Content-Type", JSON), &|mut out| message.write_to(&mut out))?;
        self.has_sent_result |= is_result(message);
        Ok(())
    }

    /// Answers a POST that came at `began`. The head waits for the first message, which may decide the status,
    /// but not so long that a proxy or client gives up.
    pub(super) fn relay(&mut self, inbox: &Inbox, exchange: &Exchange, began: Instant) -> Served {
        let (takes_json, takes_events) = (self.http.accepts(JSON), self.http.accepts(EVENTS));
        let deadline = takes_events.then(|| began + self.keep_alive());
        let mut gathered = Vec::new();
        loop {
            match inbox.next(&mut self.http.connection, deadline) {
                Next::Message(part @ Message::Response { .. }) if exchange.is_batch => gathered.push(part),
                Next::Message(last @ Message::Response { .. })
                    if takes_json || exchange.status(&last) != 200 =>
                {
                    return self.send(exchange.head_for(&last), &last);
                }
                Next::Message(message) if takes_events => break gathered.push(message),
                Next::Message(message) => exchange.decline(message),
                Next::End if takes_json && !gathered.is_empty() => {
                    let head = exchange.success().with("Content-Type", JSON);
                    return self
                        .http
                        .respond_with(head, &|mut out| Message::write_batch(&gathered, &mut out));
                }
                // A cancelled request gets a stream with nothing in it.
                Next::Silence | Next::End => break,
                Next::HangUp => return Ok(()),
            }
        }
        self.begin_events(exchange.success())?;
        if gathered.is_empty() {
            self.send_text(KEEP_ALIVE)?;
        }
        gathered.into_iter().try_for_each(|message| self.send_event(&message))?;
        // A call that was admitted may have run, so it is answered even if its token has expired since.
        self.send_events(inbox, exchange.is_subscription)
    }

    /// Answers a GET with `opening`, and then the messages for as long as they come.
    pub(super) fn stream(&mut self, inbox: &Inbox, opening: &str) -> Served {
        self.begin_events(Response::new(200))?;
        self.send_text(opening)?;
        self.send_events(inbox, true)
    }

    pub(super) fn keep_alive(&self) -> Duration {
        self.config.settings.limits.keep_alive_ms.get()
    }

    fn begin_events(&mut self, head: Response) -> Served {
        let head = head.with("Content-Type", EVENTS).with("Cache-Control", "no-cache");
        self.http.begin_stream(&head.with("X-Accel-Buffering", "no"))
    }

    fn send_events(&mut self, inbox: &Inbox, ends_with_token: bool) -> Served {
        let time_left =
            |request: &mut Self| if ends_with_token { request.time_left() } else { Duration::MAX };
        let mut left = time_left(self);
        loop {
            let deadline = Instant::now() + self.keep_alive().min(left);
            let next = inbox.next(&mut self.http.connection, Some(deadline));
            left = time_left(self);
            match next {
                Next::Message(message) if !left.is_zero() => self.send_event(&message)?,
                Next::Silence if !left.is_zero() => self.send_text(KEEP_ALIVE)?,
                _ => return self.send_text(""),
            }
        }
    }

    /// Zero once this request would be refused, by the config of this moment.
    fn time_left(&mut self) -> Duration {
        self.config = self.host.handle.config();
        match self.host.authenticator.admit(&self.config, self.http.header("authorization")) {
            Ok(claims) => claims.map_or(Duration::MAX, |claims| claims.time_left()),
            Err(_) => Duration::ZERO,
        }
    }

    /// An empty text ends the stream.
    fn send_text(&mut self, text: &str) -> Served {
        self.http.send_piece(&|out| out.write_all(text.as_bytes()))
    }

    fn send_event(&mut self, message: &Message) -> Served {
        self.http.send_piece(&|mut out| {
            out.write_all(b"event: message\ndata: ")?;
            message.write_to(&mut out)?;
            out.write_all(b"\n\n")
        })?;
        self.has_sent_result |= is_result(message);
        Ok(())
    }
}

fn is_result(message: &Message) -> bool {
    matches!(message, Message::Response { outcome: Ok(_), .. })
}
