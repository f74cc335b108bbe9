//! A server at a URL: Streamable HTTP in both eras, and the HTTP+SSE transport that came before it.
//!
//! Each request has a worker until it is answered. Everything else is posted in order by one thread, the courier.
//! A message is sent a second time only when the server has said that it turned the first away.

mod agents;
mod http_sse;
mod listening;
mod origin;
mod reply;
mod request;
mod session;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use crossbeam_channel::{Receiver, Sender};

use self::agents::{Agents, Purpose};
use self::origin::{Fault, Origin};
use self::request::Flight;
use self::session::Session;
use super::transport::{Deliver, Heard, Loss, Transport};
use crate::common::{http, workers};
use crate::home::{Home, expose};
use crate::wire::mirror::Headers;
use crate::wire::{Bounds, Id, Message, Revision};

const INITIALIZED: &str = "notifications/initialized";

pub struct Remote {
    shared: Arc<Shared>,
    courier: Sender<Parcel>,
}

/// What the transport's threads share.
struct Shared {
    origin: Origin,
    agents: Arc<Agents>,
    bounds: Bounds,
    deliver: Deliver,
    /// The entry says that it speaks HTTP+SSE.
    is_sse: bool,
    /// Where messages go, once it has turned out to speak HTTP+SSE.
    sse_endpoint: OnceLock<http::Url>,
    revision: OnceLock<Revision>,
    /// Our `initialize`, kept to open another session with.
    greeting: OnceLock<Message>,
    session: Mutex<Arc<Session>>,
    /// Held while a session is being replaced.
    renewal: Mutex<()>,
    /// Requests go by the courier meanwhile, so that none overtakes `notifications/initialized`.
    is_greeting: AtomicBool,
    has_ended: AtomicBool,
    /// The bytes that the courier has yet to take.
    backlog: AtomicUsize,
}

enum Parcel {
    Request(Arc<Flight>),
    Other(Message),
}

impl Parcel {
    fn size(&self) -> usize {
        match self {
            Parcel::Request(flight) => flight.message.size(),
            Parcel::Other(message) => message.size(),
        }
    }
}

impl Remote {
    pub fn open(
        home: &Home,
        remote: &expose::Remote,
        bounds: Bounds,
        deliver: Deliver,
    ) -> Result<Remote, String> {
        let origin = Origin::new(home, remote)?;
        let shared = Arc::new(Shared {
            agents: Agents::new(http::config(&origin.url)?),
            origin,
            bounds,
            deliver,
            is_sse: remote.is_sse,
            sse_endpoint: OnceLock::new(),
            revision: OnceLock::new(),
            greeting: OnceLock::new(),
            session: Mutex::default(),
            renewal: Mutex::default(),
            is_greeting: AtomicBool::new(false),
            has_ended: AtomicBool::new(false),
            backlog: AtomicUsize::new(0),
        });
        // `Transport::backlog` is its bound.
        let ((courier, parcels), carrier) = (crossbeam_channel::unbounded(), Arc::clone(&shared));
        workers::thread("upstream-post", move || carrier.carry(&parcels))
            .map_err(|error| error.to_string())?;
        Ok(Remote { shared, courier })
    }

    fn queue(&self, parcel: Parcel) {
        self.shared.backlog.fetch_add(parcel.size(), Ordering::Relaxed);
        let _ = self.courier.send(parcel);
    }
}

impl Transport for Remote {
    fn send(&self, message: Message, mirrored: Headers) {
        let shared = &self.shared;
        match &message {
            Message::Request { id, .. } => {
                let id = id.number().expect("our request ids are numbers");
                let lease = shared.agents.lend(Purpose::Request(id));
                let flight = Arc::new(Flight { id, message, mirrored, lease });
                if shared.is_greeting.load(Ordering::SeqCst) || shared.launch(&flight).is_err() {
                    self.queue(Parcel::Request(flight));
                }
                return;
            }
            Message::Notification { method, params } if method == "notifications/cancelled" => {
                let request = params.get("requestId").and_then(Id::new).and_then(|id| id.number());
                shared.agents.recall(|purpose| Some(purpose) == request.map(Purpose::Request));
                // To a modern server, the closed response says it all.
                if shared.is_modern() {
                    return;
                }
            }
            Message::Notification { method, .. } if method == INITIALIZED => {
                shared.is_greeting.store(true, Ordering::SeqCst);
            }
            Message::Notification { .. } | Message::Response { .. } => {}
        }
        self.queue(Parcel::Other(message));
    }

    fn backlog(&self) -> usize {
        self.shared.backlog.load(Ordering::Relaxed)
    }

    fn agree(&self, revision: Revision) {
        self.shared.revision.get_or_init(|| revision);
    }
}

impl Drop for Remote {
    /// The courier's channel closes with this, which is its cue to end the session.
    fn drop(&mut self) {
        self.shared.has_ended.store(true, Ordering::SeqCst);
        self.shared.agents.recall(|purpose| matches!(purpose, Purpose::Request(_)));
    }
}

impl Shared {
    /// The courier's whole life.
    fn carry(self: &Arc<Shared>, parcels: &Receiver<Parcel>) {
        for parcel in parcels {
            self.backlog.fetch_sub(parcel.size(), Ordering::Relaxed);
            match parcel {
                Parcel::Request(flight) => {
                    if let Err(error) = self.launch(&flight) {
                        let loss = Loss::Failed(format!("was not called, for want of a thread: {error}"));
                        (self.deliver)(Heard::Lost { id: flight.id, loss });
                    }
                }
                Parcel::Other(message) => {
                    let session = self.session();
                    match self.tell(&session, &message) {
                        Err(_) if self.has_ended() => break,
                        Err(Fault::Unusable(cause)) => self.close(cause),
                        Ok(_) | Err(Fault::Refused(_) | Fault::Broken(_)) => {}
                    }
                    if matches!(&message, Message::Notification { method, .. } if method == INITIALIZED) {
                        self.listen(&session);
                        self.is_greeting.store(false, Ordering::SeqCst);
                    }
                }
            }
        }
        self.agents.recall(|purpose| purpose == Purpose::Stream);
        self.end_session();
    }

    fn launch(self: &Arc<Shared>, flight: &Arc<Flight>) -> std::io::Result<()> {
        let (shared, flight) = (Arc::clone(self), Arc::clone(flight));
        workers::run(move || shared.fly(&flight))
    }

    fn is_modern(&self) -> bool {
        self.revision.get().is_some_and(|revision| revision.is_modern())
    }

    fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::SeqCst)
    }

    fn close(&self, cause: String) {
        if !self.has_ended() {
            (self.deliver)(Heard::Closed(cause));
        }
    }
}
