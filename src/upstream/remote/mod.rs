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

use std::error::Error;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use crossbeam_channel::{Receiver, Sender};

use self::agents::{AgentPool, Purpose};
use self::origin::Origin;
use self::request::PendingRequest;
use self::session::Session;
use super::Hello;
use super::connection::{CONGESTED_BYTES, Transport};
use super::error::RequestError;
use super::router::Router;
use crate::common::{http, workers};
use crate::home::expose;
use crate::wire::mirror::Headers;
use crate::wire::{Bounds, Message, Revision};

pub struct Remote {
    shared: Arc<Shared>,
    queue: Sender<Queued>,
}

enum Queued {
    /// A notification or a response.
    OneWay(Message),
    /// The id of a request for which no thread could be started.
    Unsent(u64),
}

/// What the transport's threads share.
struct Shared {
    origin: Origin,
    agents: AgentPool,
    bounds: Bounds,
    router: Arc<Router>,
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
        hello: &Hello,
        entry: &expose::Remote,
        router: Arc<Router>,
    ) -> Result<Remote, Box<dyn Error>> {
        let origin = Origin::new(&hello.home, entry)?;
        let shared = Arc::new(Shared {
            agents: AgentPool::new(http::config(&origin.url, &entry.tls)?),
            origin,
            bounds: hello.bounds,
            router,
            is_sse: entry.is_sse,
            sse_endpoint: OnceLock::new(),
            revision: OnceLock::new(),
            initialize_request: OnceLock::new(),
            session: Mutex::default(),
            renewal: Mutex::default(),
            has_ended: AtomicBool::new(false),
            backlog: AtomicUsize::new(0),
        });
        // Senders bound it by `Transport::is_congested`.
        let ((queue, queued), poster) = (crossbeam_channel::unbounded(), Arc::clone(&shared));
        workers::thread("upstream-post", move || poster.post_queued(&queued))?;
        Ok(Remote { shared, queue })
    }
}

impl Transport for Remote {
    fn send(&self, message: Message, mirrored: Headers) {
        match &message {
            Message::Request { id, .. } => {
                let id = id.number().expect("our request ids are numbers");
                let (shared, lease) =
                    (Arc::clone(&self.shared), self.shared.agents.lend(Purpose::Request(id)));
                let request = PendingRequest { id, message, mirrored, lease };
                if workers::run(move || shared.carry_out(&request)).is_err() {
                    let _ = self.queue.send(Queued::Unsent(id));
                }
                return;
            }
            Message::Notification { method, params } if method == "notifications/cancelled" => {
                let cancelled = params.read("requestId").map(Purpose::Request);
                self.shared.agents.abort(|purpose| Some(purpose) == cancelled);
                // A modern server takes the closed response as the cancellation.
                if self.shared.is_modern() {
                    return;
                }
            }
            _ => {}
        }
        self.shared.backlog.fetch_add(message.size(), Ordering::Relaxed);
        let _ = self.queue.send(Queued::OneWay(message));
    }

    fn is_congested(&self) -> bool {
        self.shared.backlog.load(Ordering::Relaxed) >= CONGESTED_BYTES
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
    fn post_queued(&self, queue: &Receiver<Queued>) {
        for queued in queue {
            match queued {
                Queued::OneWay(message) => {
                    self.backlog.fetch_sub(message.size(), Ordering::Relaxed);
                    if !self.post_one_way(&message) && self.has_ended() {
                        break;
                    }
                }
                Queued::Unsent(id) => {
                    let cause = "was not called, since no thread could be started";
                    self.router.fail(id, RequestError::Failed(cause.to_owned()));
                }
            }
        }
        self.agents.abort(|purpose| purpose == Purpose::Stream);
        self.end_session();
    }

    /// Posts a notification or a response, and says whether the server was reached.
    fn post_one_way(&self, message: &Message) -> bool {
        let posted = self.post_for_status(&self.session(), message);
        if let Err(RequestError::Unusable(cause)) = &posted {
            self.close(cause);
        }
        posted.is_ok()
    }

    fn is_modern(&self) -> bool {
        self.revision.get().is_some_and(|revision| revision.is_modern())
    }

    fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::SeqCst)
    }

    fn close(&self, cause: &str) {
        if !self.has_ended() {
            self.router.close(cause);
        }
    }
}
