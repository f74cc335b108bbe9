//! An open connection to one server, over any transport.

use std::error::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use crossbeam_channel::{Receiver, select};

use super::error::RequestError;
use super::router::{Answer, Router};
use super::stdio::Stdio;
use super::{Hello, Listener, Server};
use crate::common::Cancel;
use crate::gate::Permit;
use crate::home::expose::Endpoint;
use crate::wire::mirror::Headers;
use crate::wire::{Bounds, Message, Object, Peer, Revision};

/// A server with this many bytes unread is sent no more.
pub const CONGESTED_BYTES: usize = 64 << 20;

/// Carries messages to one server, and gives what comes back to the [`Router`], on threads of its own.
///
/// The dispatcher calls these methods and drops the transport, so neither may wait on anything or call the router.
/// Dropping it ends the connection, in the background.
pub trait Transport: Send + Sync {
    /// `mirrored` holds the `Mcp-Param-*` headers of a request.
    fn send(&self, message: Message, mirrored: Headers);

    /// Sends whatever [`Transport::send`] has held back.
    fn flush(&self) {}

    fn send_now(&self, message: Message) {
        self.send(message, Headers::new());
        self.flush();
    }

    fn is_congested(&self) -> bool;

    /// Ends a handshake that has settled on `revision`. This one may wait.
    fn agree(&self, revision: Revision) {
        if !revision.is_modern() {
            self.send_now(Message::initialized());
        }
    }

    /// The last lines that the server printed, secrets masked. This one may wait.
    fn stderr_tail(&self) -> Vec<String> {
        Vec::new()
    }
}

/// Dropping this ends the connection.
pub struct Connection {
    /// What it said of itself in the handshake.
    pub server: Server,
    pub(super) transport: Arc<dyn Transport>,
    pub(super) router: Arc<Router>,
    pub(super) bounds: Bounds,
    /// Our own, for the requests that no client made.
    terms: Peer,
    last_id: AtomicU64,
}

impl Connection {
    /// The handshake is still to come.
    pub(super) fn open(hello: &Hello, listener: &Listener) -> Result<Connection, Box<dyn Error>> {
        let Hello { launch, bounds, terms, .. } = hello;
        let router = Router::new(Arc::clone(listener), launch.secrets.clone(), launch.redacts_secrets);
        let transport: Arc<dyn Transport> = match &launch.endpoint {
            Endpoint::Process(process) => Arc::new(Stdio::spawn(hello, process, Arc::clone(&router))?),
            #[cfg(feature = "http")]
            Endpoint::Remote(entry) => {
                Arc::new(super::remote::Remote::open(hello, entry, Arc::clone(&router))?)
            }
            #[cfg(not(feature = "http"))]
            Endpoint::Remote(_) => return Err(crate::common::NeedsHttp("a remote upstream").into()),
        };
        router.transport.get_or_init(|| Arc::downgrade(&transport));
        let (server, last_id) = (Server::new(Revision::LAST_LEGACY, Object::new()), AtomicU64::new(0));
        Ok(Connection { server, transport, router, bounds: *bounds, terms: terms.clone(), last_id })
    }

    /// An id for [`Connection::call`] or [`Connection::post`], which is also the request's progress token.
    pub fn next_id(&self) -> u64 {
        self.last_id.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// Sends a request that makes the server act. The answer goes to the listener.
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
        self.transport.send(Message::request(id, method, params), mirrored);
    }

    /// Sends a request that the gate does not judge, such as a listing. The answer goes to the listener.
    pub fn post(&self, id: u64, method: &str, params: Object, client: Option<&Peer>) {
        self.send(Message::request(id, method, self.on_behalf_of(client.unwrap_or(&self.terms), params)));
    }

    /// Sends a request of our own, whose answer is for [`await_answer`].
    pub(super) fn ask(&self, method: &str, params: Object) -> Receiver<Answer> {
        let id = self.next_id();
        let answer = self.router.expect(id);
        self.post(id, method, params, None);
        self.flush();
        answer
    }

    pub fn send(&self, message: Message) {
        self.transport.send(message, Headers::new());
    }

    pub fn flush(&self) {
        self.transport.flush();
    }

    pub fn is_congested(&self) -> bool {
        self.transport.is_congested()
    }

    /// Not for the dispatcher.
    pub fn stderr_tail(&self) -> Vec<String> {
        self.transport.stderr_tail()
    }

    /// A modern server learns the client's terms from each request; a legacy one had ours at the handshake.
    fn on_behalf_of(&self, client: &Peer, mut params: Object) -> Object {
        if self.server.revision.is_modern() {
            params.edit("_meta", |request_meta| client.put_into(request_meta));
        }
        params
    }
}

/// After [`RequestError::TimedOut`] the answer can still come, and be waited for again.
pub fn await_answer(answer: &Receiver<Answer>, deadline: Instant, cancel: &Cancel) -> Answer {
    let answer = select! {
        recv(answer) -> answer => answer.ok(),
        recv(cancel.signal()) -> _ => None,
        default(deadline.saturating_duration_since(Instant::now())) => Some(Err(RequestError::TimedOut)),
    };
    answer.unwrap_or_else(|| Err(RequestError::Failed("was stopped".to_owned())))
}

#[cfg(test)]
impl Transport for crossbeam_channel::Sender<Message> {
    fn send(&self, message: Message, _mirrored: Headers) {
        let _ = crossbeam_channel::Sender::send(self, message);
    }

    fn is_congested(&self) -> bool {
        false
    }
}

#[cfg(test)]
impl Connection {
    /// A connection with no server behind it. The test reads what is sent, and makes up the server's events.
    pub fn in_memory(server: Server, terms: Peer) -> (Connection, Receiver<Message>) {
        let (transport, sent) = crossbeam_channel::unbounded();
        let router = Router::new(Arc::new(drop), Default::default(), false);
        let (bounds, last_id) = (Bounds { bytes: usize::MAX, nesting: 128 }, AtomicU64::new(0));
        (Connection { server, transport: Arc::new(transport), router, bounds, terms, last_id }, sent)
    }
}
