//! A front's end of one session. Its methods run on the thread that read the message.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crossbeam_channel::{Receiver, Sender};

use super::{ClientRequest, Event, Handle, Input, SessionId};
use crate::common::{Cancel, Slots, lock};
use crate::gate::Caller;
use crate::os::pipe::Pipe;
use crate::wire::mirror::Headers;
use crate::wire::{Malformed, Message, Packet, Peer, Revision, RpcError, code};

/// With this much unanswered, a client is read no further. A request weighs one, and one more for each 64 KiB.
const UNANSWERED_WEIGHT: usize = 4096;
const CONGESTED_BYTES: usize = 16 << 20;
const CONGESTED_MESSAGES: usize = 4096;

/// Where messages for a client go. Sending never waits.
#[derive(Clone)]
pub enum Outlet {
    Pipe(Pipe),
    Custom(Arc<dyn Deliver>),
}

/// A front's own way to take messages. The dispatcher calls it and drops it, so neither may wait.
pub trait Deliver: Send + Sync {
    /// Hands the message back if no one is there.
    fn send(&self, message: Message) -> Result<(), Message>;

    fn is_congested(&self) -> bool;
}

impl Deliver for Sender<Message> {
    fn send(&self, message: Message) -> Result<(), Message> {
        Sender::send(self, message).map_err(|unsent| unsent.0)
    }

    fn is_congested(&self) -> bool {
        self.len() >= CONGESTED_MESSAGES
    }
}

impl Outlet {
    /// The receiver disconnects when the dispatcher has no more to say through this outlet.
    pub fn channel() -> (Outlet, Receiver<Message>) {
        // Bounded by `is_congested`, since a response must never be dropped or waited for.
        let (sender, receiver) = crossbeam_channel::unbounded();
        (Outlet::Custom(Arc::new(sender)), receiver)
    }

    /// A client that has stopped reading loses notifications. Hands the message back if no one is there at all.
    pub(super) fn send(&self, message: Message) -> Result<(), Message> {
        match self {
            _ if matches!(message, Message::Notification { .. }) && self.is_congested() => {}
            Outlet::Pipe(pipe) => pipe.send(message),
            Outlet::Custom(front) => front.send(message)?,
        }
        Ok(())
    }

    pub fn is_congested(&self) -> bool {
        match self {
            Outlet::Pipe(pipe) => pipe.backlog() >= CONGESTED_BYTES,
            Outlet::Custom(front) => front.is_congested(),
        }
    }
}

/// How one message came.
#[derive(Clone, Default)]
pub struct Via {
    /// Takes the response and whatever leads up to it, in place of the session's outlet. It is dropped with the
    /// response, or without one if the request is cancelled.
    pub exchange: Option<Outlet>,
    /// In place of the session's, as when each request has its own token.
    pub caller: Option<Arc<Caller>>,
    /// The `Mcp-Param-*` headers of a modern HTTP request, to be checked against its arguments.
    pub mirrored: Option<Headers>,
}

/// Dropping this ends the session and cancels its calls, and never waits.
pub struct Client {
    id: SessionId,
    handle: Handle,
    /// Only for a session with an outlet of its own. The others make one request on a connection at a time.
    unanswered: Option<Slots>,
    revision: Mutex<Option<Revision>>,
}

impl Client {
    pub(super) fn open(handle: Handle, caller: Caller, outlet: Option<Outlet>) -> Client {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let id = SessionId(LAST_ID.fetch_add(1, Ordering::Relaxed));
        let unanswered = outlet.is_some().then(|| Slots::new(UNANSWERED_WEIGHT));
        let client = Client { id, handle, unanswered, revision: Mutex::new(None) };
        client.tell(Input::Opened { caller: Arc::new(caller), outlet });
        client
    }

    /// The revision that `initialize` settled on.
    pub fn revision(&self) -> Option<Revision> {
        *lock(&self.revision)
    }

    /// Passes on one message as it was decoded. Waits while the client has too much unanswered.
    pub fn send(&self, read: Result<Message, Malformed>, via: Via) {
        let weight = 1 + read.as_ref().map_or(0, Message::size) / (64 << 10);
        let input = match read {
            Ok(Message::Request { id, method, params }) => {
                let (exchange, settings) =
                    (via.exchange.clone(), Arc::clone(&self.handle.last_config().settings));
                let slot = self.unanswered.as_ref().and_then(|slots| slots.take(weight, &Cancel::never()));
                match ClientRequest::read(id.clone(), method, params, via, slot, &settings) {
                    Ok(request) => {
                        self.note_handshake(&request);
                        Input::Request(Box::new(request))
                    }
                    Err(error) => Input::Refusal(Message::response(id, Err(error)), exchange),
                }
            }
            Ok(Message::Notification { method, params }) => Input::Notification(method, params),
            Ok(Message::Response { id: Some(id), outcome }) => Input::Answer(id, outcome),
            Ok(Message::Response { id: None, .. }) => return,
            Err(Malformed { id: Some(id), is_response: true, error }) => Input::Answer(id, Err(error)),
            Err(broken) => Input::Refusal(broken.into_response(), via.exchange),
        };
        self.tell(input);
    }

    /// Passes on a batch, whose responses come one by one through the exchange of `via`.
    pub fn send_batch(&self, items: Vec<Result<Message, Malformed>>, via: &Via) -> Result<(), RpcError> {
        let initializes = |item: &Result<_, _>| matches!(item, Ok(Message::Request { method, .. }) if method == "initialize");
        let fault = match self.revision() {
            _ if items.iter().any(initializes) => "initialize cannot be part of a batch".to_owned(),
            Some(Revision::Mar2025) => {
                items.into_iter().for_each(|item| self.send(item, via.clone()));
                return Ok(());
            }
            _ => "batches exist only in protocol version 2025-03-26".to_owned(),
        };
        Err(RpcError::new(code::INVALID_REQUEST, fault))
    }

    /// Passes on whatever was read, and says whether the responses have to go back as one array.
    pub fn send_packet(&self, packet: Result<Packet, Malformed>, via: Via) -> bool {
        let read = match packet {
            Ok(Packet::One(message)) => Ok(message),
            Ok(Packet::Batch(items)) => match self.send_batch(items, &via) {
                Ok(()) => return true,
                Err(error) => Err(Malformed { id: None, is_response: false, error }),
            },
            Err(broken) => Err(broken),
        };
        self.send(read, via);
        false
    }

    /// Gives the session a new outlet, and closes its old one.
    pub fn attach(&self, outlet: Outlet) {
        self.tell(Input::Attached(outlet));
    }

    /// Says that no more will come. What it returns is set once all is answered.
    pub fn end_input(&self) -> Cancel {
        let (open, closed) = Cancel::new();
        self.tell(Input::Ended(open));
        closed
    }

    fn note_handshake(&self, request: &ClientRequest) {
        if request.method == "initialize" && request.peer.is_none() {
            *lock(&self.revision) = Peer::from_initialize(&request.params).ok().map(|peer| peer.revision);
        }
    }

    fn tell(&self, input: Input) {
        self.handle.tell(Event::Client(self.id, input));
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.handle.tell_soon(Event::Client(self.id, Input::Gone));
    }
}
