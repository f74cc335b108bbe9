//! An open connection to one server. Answers go to the thread that waits for them, and all else to the listener.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Instant;

use crossbeam_channel::{Receiver, Sender, select};

use super::transport::{self, Loss, Transport, TransportEvent};
use super::{Hello, Server};
use crate::common::{Cancel, lock};
use crate::gate::{Permit, Redactor};
use crate::home::Secrets;
use crate::wire::mirror::Headers;
use crate::wire::{Bounds, Id, Message, Object, Outcome, Peer, RpcError};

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
    /// Its [`Connection::stderr_tail`] has changed.
    Printed,
    Closed(String),
}

pub type Listener = Arc<dyn Fn(UpstreamEvent) + Send + Sync>;

/// Why a request that a thread waited for has no result.
#[derive(Debug)]
pub enum RequestError {
    Error(RpcError),
    Lost(Loss),
    Closed(String),
    Silent,
    Cancelled,
}

impl RequestError {
    /// Completes "the upstream …".
    pub fn describe(&self, method: &str) -> String {
        match self {
            RequestError::Error(error) => format!("refused {method}: {error}"),
            RequestError::Lost(Loss::Rejected(cause) | Loss::Unclear(cause) | Loss::Failed(cause))
            | RequestError::Closed(cause) => cause.clone(),
            RequestError::Silent => format!("did not answer {method} in time"),
            RequestError::Cancelled => "was stopped".to_owned(),
        }
    }
}

/// The answer to one request, when it comes.
pub struct PendingAnswer(Receiver<Result<Object, RequestError>>);

impl PendingAnswer {
    /// `None` if there is no answer by `deadline`; it can still come later.
    pub fn peek(&self, deadline: Instant, cancel: &Cancel) -> Option<Result<Object, RequestError>> {
        select! {
            recv(self.0) -> answer => Some(answer.unwrap_or(Err(RequestError::Cancelled))),
            recv(cancel.signal()) -> _ => Some(Err(RequestError::Cancelled)),
            default(deadline.saturating_duration_since(Instant::now())) => None,
        }
    }

    pub fn wait(&self, deadline: Instant, cancel: &Cancel) -> Result<Object, RequestError> {
        self.peek(deadline, cancel).unwrap_or(Err(RequestError::Silent))
    }
}

/// A transport and the routing of what comes in, before and after the handshake.
pub struct RawConnection {
    pub(super) transport: Arc<dyn Transport>,
    router: Arc<Router>,
    last_id: AtomicU64,
    bounds: Bounds,
}

struct Router {
    listener: Listener,
    secrets: Secrets,
    /// To answer pings.
    transport: OnceLock<Weak<dyn Transport>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    waiting: HashMap<u64, Sender<Result<Object, RequestError>>>,
    closed: Option<String>,
    /// The listener is not told of a process that exits during the handshake.
    is_established: bool,
}

impl RawConnection {
    pub(super) fn open(hello: &Hello, listener: &Listener) -> Result<RawConnection, String> {
        let (listener, secrets) = (Arc::clone(listener), hello.launch.secrets.clone());
        let router =
            Arc::new(Router { listener, secrets, transport: OnceLock::new(), state: Mutex::default() });
        let (hearing, redacts_secrets) = (Arc::clone(&router), hello.launch.redacts_secrets);
        let deliver =
            Arc::new(move |heard| hearing.route(if redacts_secrets { hearing.redact(heard) } else { heard }));
        let transport: Arc<dyn Transport> = transport::open(hello, deliver)?.into();
        router.transport.get_or_init(|| Arc::downgrade(&transport));
        Ok(RawConnection { transport, router, last_id: AtomicU64::new(0), bounds: hello.bounds })
    }

    fn next_id(&self) -> u64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    pub(super) fn ask(&self, method: &str, params: Object) -> PendingAnswer {
        let (id, (answer, awaited)) = (self.next_id(), crossbeam_channel::bounded(1));
        match &mut *lock(&self.router.state) {
            State { closed: Some(cause), .. } => drop(answer.send(Err(RequestError::Closed(cause.clone())))),
            State { waiting, .. } => drop(waiting.insert(id, answer)),
        }
        self.transport.send(Message::request(id, method, params), Headers::new());
        self.transport.flush();
        PendingAnswer(awaited)
    }

    pub(super) fn establish(self, server: Server, terms: Peer) -> Result<Connection, String> {
        match &mut *lock(&self.router.state) {
            State { closed: Some(cause), .. } => return Err(cause.clone()),
            State { is_established, .. } => *is_established = true,
        }
        self.transport.agree(server.revision);
        Ok(Connection { line: self, server, terms })
    }
}

impl Router {
    /// Takes the server's own credentials out of what it says, before anything is cached or shown to a hook.
    fn redact(&self, mut heard: TransportEvent) -> TransportEvent {
        let redactor = Redactor::default().and_texts(self.secrets.credentials());
        match &mut heard {
            _ if redactor.is_empty() => {}
            TransportEvent::Message { message: Message::Response { outcome, .. }, .. } => {
                *outcome = redactor.outcome(outcome.clone())
            }
            TransportEvent::Message {
                message: Message::Request { params, .. } | Message::Notification { params, .. },
                ..
            } => {
                *params = redactor.fields(std::mem::take(params));
            }
            _ => {}
        }
        heard
    }

    fn route(&self, heard: TransportEvent) {
        let waiter = |id: u64| lock(&self.state).waiting.remove(&id);
        let news = match heard {
            TransportEvent::Message {
                message: Message::Response { id: None, outcome: Err(error) },
                cause: None,
            } => {
                let mut state = lock(&self.state);
                match state.waiting.len() {
                    0 if state.is_established => UpstreamEvent::Unaddressed(error),
                    // Before the handshake's end there are no calls that it could belong to.
                    1 if !state.is_established => {
                        return state.waiting.drain().for_each(|(_, waiter)| {
                            _ = waiter.send(Err(RequestError::Error(error.clone())))
                        });
                    }
                    _ => return,
                }
            }
            TransportEvent::Message { message: Message::Response { id, outcome }, cause } => {
                let Some(id) = id.as_ref().and_then(Id::number).or(cause) else { return };
                match waiter(id) {
                    Some(waiter) => return drop(waiter.send(outcome.map_err(RequestError::Error))),
                    None => UpstreamEvent::Answer { id, outcome },
                }
            }
            TransportEvent::Message { message: Message::Request { id, method, .. }, .. }
                if method == "ping" =>
            {
                return self.answer_ping(id);
            }
            TransportEvent::Message { message, cause } => UpstreamEvent::Message { message, cause },
            TransportEvent::Lost { id, loss } => match (waiter(id), loss) {
                (Some(waiter), loss) => return drop(waiter.send(Err(RequestError::Lost(loss)))),
                (None, Loss::Rejected(cause) | Loss::Unclear(cause) | Loss::Failed(cause)) => {
                    UpstreamEvent::Lost { id, cause: self.secrets.mask(&cause) }
                }
            },
            TransportEvent::Printed => UpstreamEvent::Printed,
            TransportEvent::Renewed => UpstreamEvent::Renewed,
            TransportEvent::Closed(cause) => {
                let mut state = lock(&self.state);
                let cause = self.secrets.mask(&cause);
                if state.closed.is_some() {
                    return;
                }
                state.closed = Some(cause.clone());
                state
                    .waiting
                    .drain()
                    .for_each(|(_, waiter)| drop(waiter.send(Err(RequestError::Closed(cause.clone())))));
                if !state.is_established {
                    return;
                }
                UpstreamEvent::Closed(cause)
            }
        };
        (self.listener)(news);
    }

    fn answer_ping(&self, id: Id) {
        let transport = self.transport.get().and_then(Weak::upgrade);
        // A server that pings and never reads must not grow our queue.
        if let Some(transport) = transport.filter(|transport| transport.backlog() < Connection::CONGESTED) {
            transport.send(Message::response(id, Ok(Object::new())), Headers::new());
            transport.flush();
        }
    }
}

/// A server that has been through the handshake. Dropping this ends the connection.
pub struct Connection {
    line: RawConnection,
    pub server: Server,
    /// Our own, for the requests that no client made.
    terms: Peer,
}

impl Connection {
    /// A server with this many bytes unread is sent no more.
    const CONGESTED: usize = 64 << 20;

    /// An id for [`Connection::call`] or [`Connection::post`], which is also the request's progress token.
    pub fn next_id(&self) -> u64 {
        self.line.next_id()
    }

    /// Sends a request that makes the server act. The answer comes as [`UpstreamEvent`].
    pub fn call(
        &self,
        permit: &Permit,
        id: u64,
        method: &str,
        params: Object,
        client: &Peer,
        mirrored: Headers,
    ) {
        let params = self.on_behalf_of(client, permit.apply_to(method, params));
        self.line.transport.send(Message::request(id, method, params), mirrored);
    }

    /// Sends a request that the gate does not judge, such as a listing. The answer comes as [`UpstreamEvent`].
    pub fn post(&self, id: u64, method: &str, params: Object, client: Option<&Peer>) {
        self.send(Message::request(id, method, self.on_behalf_of(client.unwrap_or(&self.terms), params)));
    }

    /// Sends a request of our own and waits for its answer. Not for the dispatcher.
    pub(super) fn request(
        &self,
        method: &str,
        params: Object,
        deadline: Instant,
        cancel: &Cancel,
    ) -> Result<Object, RequestError> {
        self.line.ask(method, self.on_behalf_of(&self.terms, params)).wait(deadline, cancel)
    }

    pub fn send(&self, message: Message) {
        self.line.transport.send(message, Headers::new());
    }

    pub fn flush(&self) {
        self.line.transport.flush();
    }

    pub fn is_congested(&self) -> bool {
        self.line.transport.backlog() >= Connection::CONGESTED
    }

    pub(super) fn bounds(&self) -> Bounds {
        self.line.bounds
    }

    pub fn mask(&self, text: &str) -> String {
        self.line.router.secrets.mask(text)
    }

    /// Not for the dispatcher.
    pub fn stderr_tail(&self) -> Vec<String> {
        self.line.transport.stderr_tail()
    }

    /// A modern server learns the client's terms from each request; a legacy one had ours at the handshake.
    fn on_behalf_of(&self, client: &Peer, mut params: Object) -> Object {
        if self.server.revision.is_modern() {
            params.edit("_meta", |request_meta| client.put_into(request_meta));
        }
        params
    }
}

#[cfg(test)]
impl Transport for Sender<Message> {
    fn send(&self, message: Message, _mirrored: Headers) {
        let _ = Sender::send(self, message);
    }

    fn backlog(&self) -> usize {
        0
    }
}

#[cfg(test)]
impl Connection {
    /// A connection with no server behind it. The test reads what is sent, and makes up the [`UpstreamEvent`].
    pub fn in_memory(server: Server, terms: Peer) -> (Connection, Receiver<Message>) {
        let (transport, sent) = crossbeam_channel::unbounded();
        let (listener, secrets) = (Arc::new(drop), Secrets::default());
        let router =
            Arc::new(Router { listener, secrets, transport: OnceLock::new(), state: Mutex::default() });
        let bounds = Bounds { bytes: usize::MAX, nesting: 128 };
        let line =
            RawConnection { transport: Arc::new(transport), router, last_id: AtomicU64::new(0), bounds };
        (Connection { line, server, terms }, sent)
    }
}
