//! Takes what a transport reads. Answers go to the thread that waits for them, and all else to the listener.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use crossbeam_channel::{Receiver, Sender};

use super::connection::Transport;
use super::error::RequestError;
use crate::common::lock;
use crate::gate::Redactor;
use crate::home::Secrets;
use crate::wire::{Id, Malformed, Message, Object, Outcome, Packet, RpcError};

/// What a server does that no thread is waiting for. Each text completes "the upstream …", secrets masked.
#[derive(Debug)]
pub enum UpstreamEvent {
    /// A request or notification. `cause` is our request that it belongs to, if the transport can tell.
    Message {
        message: Message,
        cause: Option<u64>,
    },
    Answer {
        id: u64,
        outcome: Outcome,
    },
    /// An error that names no request.
    Unaddressed(RpcError),
    /// Our request will get no answer, though it may have been carried out.
    Lost {
        id: u64,
        cause: String,
    },
    /// The session is a new one, with no log level and no subscriptions.
    Renewed,
    /// The last lines that it printed have changed.
    Printed,
    Closed(String),
}

/// May block, which slows the server that is being read.
pub type Listener = Arc<dyn Fn(UpstreamEvent) + Send + Sync>;
pub type Answer = Result<Object, RequestError>;

/// Shutdown waits until it is dropped.
pub struct Router {
    pub listener: Listener,
    pub secrets: Secrets,
    redacts_secrets: bool,
    /// To answer pings.
    pub transport: OnceLock<Weak<dyn Transport>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waiting: HashMap<u64, Sender<Answer>>,
    closed: Option<String>,
    /// The listener is not told of a process that exits during the handshake.
    is_established: bool,
}

impl State {
    fn fail_all(&mut self, error: &RequestError) {
        self.waiting.drain().for_each(|(_, waiter)| drop(waiter.send(Err(error.clone()))));
    }
}

impl Router {
    pub fn new(listener: Listener, secrets: Secrets, redacts_secrets: bool) -> Arc<Router> {
        let (transport, state) = Default::default();
        Arc::new(Router { listener, secrets, redacts_secrets, transport, state })
    }

    /// Where the answer to our request `id` will come, in place of the listener.
    pub fn expect(&self, id: u64) -> Receiver<Answer> {
        let (waiter, answer) = crossbeam_channel::bounded(1);
        match &mut *lock(&self.state) {
            State { closed: Some(cause), .. } => drop(waiter.send(Err(RequestError::Closed(cause.clone())))),
            State { waiting, .. } => drop(waiting.insert(id, waiter)),
        }
        answer
    }

    /// Notes the end of the handshake. Fails if the connection has closed already.
    pub fn establish(&self) -> Result<(), RequestError> {
        let mut state = lock(&self.state);
        state.is_established = true;
        state.closed.clone().map_or(Ok(()), |cause| Err(RequestError::Closed(cause)))
    }

    /// `cause` is our request on whose stream `item` came, if the transport can tell.
    pub fn receive(&self, item: Result<Message, Malformed>, cause: Option<u64>) {
        let request_of = |id: Option<Id>| id.as_ref().and_then(Id::number).or(cause);
        match item.map(|message| self.redact(message)) {
            Ok(Message::Response { id: None, outcome: Err(error) }) if cause.is_none() => {
                self.receive_unaddressed(error)
            }
            Ok(Message::Response { id, outcome }) => {
                let Some(id) = request_of(id) else { return };
                match self.waiter(id) {
                    Some(waiter) => drop(waiter.send(outcome.map_err(RequestError::Refused))),
                    None => (self.listener)(UpstreamEvent::Answer { id, outcome }),
                }
            }
            Ok(Message::Request { id, method, .. }) if method == "ping" => self.answer_ping(id),
            Ok(message) => (self.listener)(UpstreamEvent::Message { message, cause }),
            Err(Malformed { id, is_response, error }) => {
                let Some(id) = request_of(id).filter(|_| is_response) else { return };
                let cause = format!("sent an answer that cannot be read: {}", error.message);
                self.fail(id, RequestError::Failed(cause));
            }
        }
    }

    /// Our request `id` will get no answer.
    pub fn fail(&self, id: u64, error: RequestError) {
        let Some(waiter) = self.waiter(id) else {
            let cause = self.secrets.mask(&error.describe("the request"));
            return (self.listener)(UpstreamEvent::Lost { id, cause });
        };
        let _ = waiter.send(Err(error));
    }

    /// Nothing more will come. Only the first `cause` counts.
    pub fn close(&self, cause: &str) {
        let (cause, mut state) = (self.secrets.mask(cause), lock(&self.state));
        let is_news = state.closed.is_none() && state.is_established;
        state.closed.get_or_insert_with(|| cause.clone());
        state.fail_all(&RequestError::Closed(cause.clone()));
        drop(state);
        if is_news {
            (self.listener)(UpstreamEvent::Closed(cause));
        }
    }

    fn waiter(&self, id: u64) -> Option<Sender<Answer>> {
        lock(&self.state).waiting.remove(&id)
    }

    /// Takes the server's own credentials out of what it says, before anything is cached or shown to a hook.
    fn redact(&self, mut message: Message) -> Message {
        if !self.redacts_secrets {
            return message;
        }
        let redactor = Redactor::default().and_texts(self.secrets.credentials());
        match &mut message {
            _ if redactor.is_empty() => {}
            Message::Response { outcome, .. } => *outcome = redactor.outcome(outcome.clone()),
            Message::Request { params, .. } | Message::Notification { params, .. } => {
                *params = redactor.fields(std::mem::take(params));
            }
        }
        message
    }

    fn receive_unaddressed(&self, error: RpcError) {
        let mut state = lock(&self.state);
        // Before the handshake's end there are no calls that it could belong to.
        if !state.is_established && state.waiting.len() == 1 {
            state.fail_all(&RequestError::Refused(error));
        } else if state.is_established && state.waiting.is_empty() {
            drop(state);
            (self.listener)(UpstreamEvent::Unaddressed(error));
        }
    }

    fn answer_ping(&self, id: Id) {
        let transport = self.transport.get().and_then(Weak::upgrade);
        // A server that pings and never reads must not grow our queue.
        if let Some(transport) = transport.filter(|transport| !transport.is_congested()) {
            transport.send_now(Message::response(id, Ok(Object::new())));
        }
    }
}

/// The messages in one frame, body or event.
pub fn items(read: Result<Packet, Malformed>) -> impl Iterator<Item = Result<Message, Malformed>> {
    let (one, many) = match read {
        Ok(Packet::One(message)) => (Some(Ok(message)), Vec::new()),
        Ok(Packet::Batch(items)) => (None, items),
        Err(broken) => (Some(Err(broken)), Vec::new()),
    };
    one.into_iter().chain(many)
}
