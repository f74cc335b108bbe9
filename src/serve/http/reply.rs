//! Carries the dispatcher's messages to the client: as one JSON body where that will do, else as events.

use std::io;
use std::sync::Weak;
use std::time::{Duration, Instant};

use super::admission::StreamAccess;
use super::inbox::{Inbox, Next};
use super::legacy::SESSION_HEADER;
use super::sessions::Session;
use super::{McpRequest, Response};
use crate::dispatch::Via;
use crate::serve::listener::Stream;
use crate::wire::{Message, RpcError, code};

pub const JSON: &str = "application/json";
pub const EVENTS: &str = "text/event-stream";

/// How to answer one POST.
pub struct Exchange {
    /// The status of a response that is this error.
    pub status: fn(&RpcError) -> u16,
    pub is_batch: bool,
    /// It is a subscription, which lasts no longer than the request's token.
    pub is_endless: bool,
    /// Of the session that a successful response begins.
    pub new_id: Option<String>,
    /// The session that may be sent requests on the way.
    pub asked: Option<Weak<Session>>,
    /// Whatever has to last until the answer is out.
    pub _held: Box<dyn Send>,
    pub began: Instant,
}

impl Exchange {
    pub fn new(held: impl Send + 'static) -> Self {
        Exchange {
            status: |_| 200,
            is_batch: false,
            is_endless: false,
            new_id: None,
            asked: None,
            _held: Box::new(held),
            began: Instant::now(),
        }
    }

    pub fn head(&self, error: Option<&RpcError>) -> Response {
        match (error, &self.new_id) {
            (Some(error), _) => Response::new((self.status)(error)),
            (None, Some(id)) => Response::new(200).with(SESSION_HEADER, id),
            (None, None) => Response::new(200),
        }
    }

    /// Fails a request that cannot be shown to a client that takes no events.
    fn decline(&self, message: Message) {
        let session = self.asked.as_ref().and_then(Weak::upgrade);
        if let (Message::Request { id, .. }, Some(session)) = (message, session) {
            let error =
                RpcError::internal("the client cannot be asked, since it does not accept event streams");
            session.client.send(Ok(Message::response(id, Err(error))), Via::default());
        }
    }
}

impl<'a> McpRequest<'a> {
    pub(super) fn accepts(&self, media_type: &str) -> bool {
        let covers = |range: &str| {
            let range = range.split(';').next().unwrap_or_default().trim();
            let family = range.strip_suffix('*').filter(|family| family.ends_with('/'));
            range.eq_ignore_ascii_case(media_type)
                || family.is_some_and(|family| family == "*/" || media_type.starts_with(family))
        };
        self.http.header("accept").is_none_or(|ranges| ranges.split(',').any(covers))
    }

    pub(super) fn refuse(self, status: u16, cause: &str) {
        let outcome = Err(RpcError::new(code::INVALID_REQUEST, cause));
        self.send(Response::new(status), &Message::Response { id: None, outcome });
    }

    pub(super) fn send(self, head: Response, message: &Message) {
        self.http.respond_with(head.with("Content-Type", JSON), &|mut out| message.write_to(&mut out));
    }

    /// Answers a POST, and says whether with a result. The head waits for the first message, which may decide
    /// the status, but not so long that a proxy or client gives up.
    pub(super) fn relay(mut self, inbox: &Inbox, exchange: &Exchange) -> bool {
        let (takes_json, takes_events) = (self.accepts(JSON), self.accepts(EVENTS));
        let deadline = takes_events.then(|| exchange.began + self.config.settings.limits.keep_alive_ms.get());
        let mut responses = Vec::new();
        let first = loop {
            match inbox.next(&mut self.http, deadline) {
                Next::Message(message @ Message::Response { .. }) if exchange.is_batch => {
                    responses.push(message)
                }
                Next::Message(message @ Message::Response { .. }) => {
                    let error = error_of(&message);
                    if !takes_json && error.is_none_or(|error| (exchange.status)(error) == 200) {
                        break Some(message);
                    }
                    self.send(exchange.head(error), &message);
                    return error.is_none();
                }
                Next::End if takes_json && !responses.is_empty() => {
                    let head = exchange.head(None).with("Content-Type", JSON);
                    self.http.respond_with(head, &|mut out| Message::write_batch(&responses, &mut out));
                    return true;
                }
                Next::Message(message) if takes_events => break Some(message),
                Next::Message(message) => exchange.decline(message),
                // A cancelled request gets a stream with nothing in it.
                Next::Silence | Next::End => break None,
                Next::HangUp => return false,
            }
        };
        let Ok(mut events) = self.open_events(exchange.head(None), exchange.is_endless) else { return false };
        let begun = match first {
            None if responses.is_empty() => events.write(KEEP_ALIVE),
            first => responses.into_iter().chain(first).try_for_each(|message| events.send(&message)),
        };
        begun.and_then(|()| events.follow(inbox)).unwrap_or(false)
    }

    /// Answers a GET with `opening`, and then the messages for as long as they come.
    pub(super) fn stream(self, inbox: &Inbox, opening: &str) {
        if let Ok(mut events) = self.open_events(Response::new(200), true) {
            let _ = events.write(opening).and_then(|()| events.follow(inbox));
        }
    }

    fn open_events(self, head: Response, is_endless: bool) -> io::Result<Events<'a>> {
        let head = head
            .with("Content-Type", EVENTS)
            .with("Cache-Control", "no-cache")
            .with("X-Accel-Buffering", "no");
        Ok(Events {
            keep_alive: self.config.settings.limits.keep_alive_ms.get(),
            has_sent_result: false,
            access: is_endless.then(|| self.host.stream_access(&self.http)),
            stream: self.http.stream(&head)?,
        })
    }
}

pub fn error_of(message: &Message) -> Option<&RpcError> {
    if let Message::Response { outcome, .. } = message { outcome.as_ref().err() } else { None }
}

const KEEP_ALIVE: &str = ": keep-alive\n\n";

struct Events<'a> {
    stream: Stream<'a>,
    keep_alive: Duration,
    has_sent_result: bool,
    /// `None` for the answer to a call, which was admitted and may have run.
    access: Option<StreamAccess>,
}

impl Events<'_> {
    fn write(&mut self, text: &str) -> io::Result<()> {
        self.stream.send(&|out| out.write_all(text.as_bytes()))
    }

    fn send(&mut self, message: &Message) -> io::Result<()> {
        self.has_sent_result |= matches!(message, Message::Response { outcome: Ok(_), .. });
        self.stream.send(&|mut out| {
            out.write_all(b"event: message\ndata: ")?;
            message.write_to(&mut out)?;
            out.write_all(b"\n\n")
        })
    }

    fn time_left(&self) -> Duration {
        self.access.as_ref().map_or(Duration::MAX, StreamAccess::time_left)
    }

    /// Says whether a result was among the messages.
    fn follow(mut self, inbox: &Inbox) -> io::Result<bool> {
        let mut left = self.time_left();
        loop {
            let next = inbox.next(&mut self.stream.request, Some(Instant::now() + self.keep_alive.min(left)));
            left = self.time_left();
            match next {
                _ if left.is_zero() => break,
                Next::Message(message) => self.send(&message)?,
                Next::Silence => self.write(KEEP_ALIVE)?,
                Next::End | Next::HangUp => break,
            }
        }
        self.stream.end();
        Ok(self.has_sent_result)
    }
}
