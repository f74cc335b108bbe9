//! What every way of reaching a server has in common.

use std::sync::Arc;

use super::Hello;
use super::stdio::Stdio;
use crate::home::expose::Endpoint;
use crate::wire::mirror::Headers;
use crate::wire::{Id, Malformed, Message, Packet, Revision};

/// Carries messages to one server. The dispatcher calls these methods and drops the transport, so neither may
/// wait on anything or call [`Deliver`] itself. Dropping it ends the connection, in the background.
pub trait Transport: Send + Sync {
    /// `mirrored` holds the `Mcp-Param-*` headers of a request.
    fn send(&self, message: Message, mirrored: Headers);

    /// Sends whatever [`Transport::send`] has held back.
    fn flush(&self) {}

    /// How many bytes the server has yet to take.
    fn backlog(&self) -> usize;

    /// Ends a handshake that has settled on `revision`. This one may wait.
    fn agree(&self, revision: Revision) {
        if !revision.is_modern() {
            self.send(Message::initialized(), Headers::new());
            self.flush();
        }
    }

    /// The last lines that the server printed, secrets masked. This one may wait.
    fn stderr_tail(&self) -> Vec<String> {
        Vec::new()
    }
}

/// What a transport reports, from threads of its own.
pub enum TransportEvent {
    /// `cause` is the id of our request on whose stream the message came, if the transport can tell.
    Message { message: Message, cause: Option<u64> },
    /// Our request `id` will get no answer.
    Lost { id: u64, loss: Loss },
    /// The server forgot our session, and the transport has opened another.
    Renewed,
    /// [`Transport::stderr_tail`] has changed.
    Printed,
    /// Nothing more will come. The text completes "the upstream …".
    Closed(String),
}

impl TransportEvent {
    /// What to report of one frame, body or event. Input that is neither a message nor an answer gives nothing.
    pub fn all_in(
        read: Result<Packet, Malformed>,
        cause: Option<u64>,
    ) -> impl Iterator<Item = TransportEvent> {
        let (one, many) = match read {
            Ok(Packet::One(message)) => (Some(Ok(message)), Vec::new()),
            Ok(Packet::Batch(items)) => (None, items),
            Err(broken) => (Some(Err(broken)), Vec::new()),
        };
        one.into_iter().chain(many).filter_map(move |item| match item {
            Ok(message) => Some(TransportEvent::Message { message, cause }),
            Err(Malformed { id, is_response: true, error }) => {
                let loss = Loss::Failed(format!("sent an answer that cannot be read: {}", error.message));
                Some(TransportEvent::Lost { id: id.as_ref().and_then(Id::number).or(cause)?, loss })
            }
            Err(_) => None,
        })
    }
}

/// Each text completes "the upstream …".
#[derive(Clone, Debug)]
pub enum Loss {
    /// The server turned the request away without an answer in JSON-RPC, as one of another era may.
    Rejected(String),
    /// The probe failed in a way that may show another era, or only an outage.
    Unclear(String),
    /// Anything else: the network, authorization, overload, an unreadable answer.
    Failed(String),
}

/// May block, which slows the server that is being read. Shutdown waits until every clone is dropped.
pub type Deliver = Arc<dyn Fn(TransportEvent) + Send + Sync>;

pub fn open(hello: &Hello, deliver: Deliver) -> Result<Box<dyn Transport>, String> {
    let Hello { home, launch, bounds, .. } = hello;
    match &launch.endpoint {
        Endpoint::Process(process) => {
            Ok(Box::new(Stdio::spawn(home, &hello.journal, process, &launch.secrets, *bounds, deliver)?))
        }
        #[cfg(not(feature = "http"))]
        Endpoint::Remote(_) => {
            Err(format!("cannot start: {}", crate::common::NeedsHttp("a remote upstream")))
        }
        #[cfg(feature = "http")]
        Endpoint::Remote(remote) => Ok(Box::new(
            super::remote::Remote::open(home, remote, *bounds, deliver)
                .map_err(|cause| format!("cannot start: {cause}"))?,
        )),
    }
}
