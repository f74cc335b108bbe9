//! A server at a URL: Streamable HTTP in both eras, and the HTTP+SSE transport that came before it.
//!
//! Each request has a worker until it is answered. Everything else is posted in order by one thread.
//! A message is sent a second time only when the server has said that it turned the first away.

mod agents;
mod cookies;
mod get_stream;
mod http_sse;
mod origin;
mod reply;
mod request;
mod session;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use crossbeam_channel::{Receiver, Sender};

use self::agents::{AgentPool, Purpose};
use self::origin::{Fault, Origin};
use self::request::PendingRequest;
use self::session::Session;
use super::transport::{Deliver, Loss, Transport, TransportEvent};
use crate::common::{http, workers};
use crate::home::{Home, expose};
use crate::wire::mirror::Headers;
use crate::wire::{Bounds, Id, Message, Revision};

pub struct Remote {
    shared: Arc<Shared>,
    queue: Sender<Message>,
}

/// What the transport's threads share.
struct Shared {
    origin: Origin,
    agents: Arc<AgentPool>,
    bounds: Bounds,
    deliver: Deliver,
    /// The entry says that it speaks HTTP+SSE.
    is_sse: bool,
    /// Where messages go, once it has turned out to speak HTTP+SSE.
    sse_endpoint: OnceLock<http::Url>,
    revision: OnceLock<Revision>,
    /// Our `initialize`, kept to open another session with.
    initialize_request: OnceLock<Message>,
    session: Mutex<Arc<Session>>,
    /// Held while a session is being replaced.
    renewal: Mutex<()>,
    has_ended: AtomicBool,
    /// The bytes that are in the queue.
    backlog: AtomicUsize,
}

impl Remote {
    pub fn open(
        home: &Home,
        remote: &expose::Remote,
        bounds: Bounds,
        deliver: Deliver,
    ) -> Result<Remote, String> {
        let origin = Origin::new(home, remote).map_err(|error| error.to_string())?;
        let shared = Arc::new(Shared {
            agents: AgentPool::new(
                http::config(&origin.url, &remote.tls).map_err(|error| error.to_string())?,
            ),
            origin,
            bounds,
            deliver,
            is_sse: remote.is_sse,
            sse_endpoint: OnceLock::new(),
            revision: OnceLock::new(),
            initialize_request: OnceLock::new(),
            session: Mutex::default(),
            renewal: Mutex::default(),
            has_ended: AtomicBool::new(false),
            backlog: AtomicUsize::new(0),
        });
        // `Transport::backlog` is its bound.
        let ((queue, queued), poster) = (crossbeam_channel::unbounded(), Arc::clone(&shared));
        workers::thread("upstream-post", move || poster.post_queued(&queued))
            .map_err(|error| error.to_string())?;
        Ok(Remote { shared, queue })
    }
}

impl Transport for Remote {
    fn send(&self, message: Message, mirrored: Headers) {
        let shared = &self.shared;
        match &message {
            Message::Request { id, .. } => {
                let id = id.number().expect("our request ids are numbers");
                let lease = shared.agents.lend(Purpose::Request(id));
                let (shared, request) =
                    (Arc::clone(shared), PendingRequest { id, message: message.clone(), mirrored, lease });
                if workers::run(move || shared.carry_out(&request)).is_ok() {
                    return;
                }
            }
            Message::Notification { method, params } if method == "notifications/cancelled" => {
                let request = params.get("requestId").and_then(Id::new).and_then(|id| id.number());
                shared.agents.abort(|purpose| Some(purpose) == request.map(Purpose::Request));
                // A modern server takes the closed response as the cancellation.
                if shared.is_modern() {
                    return;
                }
            }
            Message::Notification { .. } | Message::Response { .. } => {}
        }
        shared.backlog.fetch_add(message.size(), Ordering::Relaxed);
        let _ = self.queue.send(message);
    }

    fn backlog(&self) -> usize {
        self.shared.backlog.load(Ordering::Relaxed)
    }

    fn agree(&self, revision: Revision) {
        self.shared.revision.get_or_init(|| revision);
        if !revision.is_modern() {
            self.shared.post_one_way(&Message::initialized());
            self.shared.listen(&self.shared.session());
        }
    }
}

impl Drop for Remote {
    /// The queue closes with this, and its thread then ends the session.
    fn drop(&mut self) {
        self.shared.has_ended.store(true, Ordering::SeqCst);
        self.shared.agents.abort(|purpose| matches!(purpose, Purpose::Request(_)));
    }
}

impl Shared {
    fn post_queued(&self, queue: &Receiver<Message>) {
        for message in queue {
            self.backlog.fetch_sub(message.size(), Ordering::Relaxed);
            // A request is queued only if it got no thread of its own.
            if let Message::Request { id, .. } = &message {
                let loss = Loss::Failed("was not called, since no thread could be started".to_owned());
                id.number()
                    .into_iter()
                    .for_each(|id| (self.deliver)(TransportEvent::Lost { id, loss: loss.clone() }));
            } else if !self.post_one_way(&message) && self.has_ended() {
                break;
            }
        }
        self.agents.abort(|purpose| purpose == Purpose::Stream);
        self.end_session();
    }

    /// Posts a notification or a response, and says whether the server was reached.
    fn post_one_way(&self, message: &Message) -> bool {
        let posted = self.post_for_status(&self.session(), message);
        if let Err(Fault::Unusable(cause)) = &posted {
            self.close(cause.clone());
        }
        posted.is_ok()
    }

    fn is_modern(&self) -> bool {
        self.revision.get().is_some_and(|revision| revision.is_modern())
    }

    fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::SeqCst)
    }

    fn close(&self, cause: String) {
        if !self.has_ended() {
            (self.deliver)(TransportEvent::Closed(cause));
        }
    }
}
