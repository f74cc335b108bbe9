//! Everything that can happen to the dispatcher, and the work that it hands out.

use std::sync::Arc;

use super::upstreams::CachedListing;
use super::{CallId, ClientRequest, Handle, Inspection, LinkId, Outlet, Question, SessionId};
use crate::common::CancelGuard;
use crate::gate::{Caller, Judgement, Permit, Uncounted};
use crate::home::Config;
use crate::home::tickets::{TicketError, TicketState};
use crate::journal::Unrecorded;
use crate::run::Produced;
use crate::upstream::{Connection, StartError, UpstreamEvent};
use crate::wire::{Id, Message, Object, Outcome};

pub enum Event {
    Client(SessionId, Input),
    Call(CallId, Update),
    /// The `gate` records of these calls have reached the system, or have failed to.
    Recorded(Vec<CallId>, Result<(), Unrecorded>),
    /// A local tool wants something from the client.
    Question(CallId, Question),
    Link(LinkId, Report),
    /// The cached listing of every upstream that is launched this way has been looked for.
    CacheRead {
        fingerprint: String,
        listing: Option<CachedListing>,
    },
    Reloaded(Arc<Config>),
    Inspect(Inspection),
    Stop,
}

/// From a front.
pub enum Input {
    Opened {
        caller: Arc<Caller>,
        outlet: Option<Outlet>,
    },
    /// A new place for messages that belong to no request's exchange.
    Attached(Outlet),
    Request(Box<ClientRequest>),
    Notification(String, Object),
    /// To a request of ours.
    Answer(Id, Outcome),
    /// A response that the front has made by itself, and the exchange that it goes to.
    Refusal(Message, Option<Outlet>),
    /// The client will send no more, and still wants its answers. The guard is held until it has them.
    Ended(CancelGuard),
    Gone,
}

/// What a call has waited for.
pub enum Update {
    /// It is the call's turn, or its upstream may be ready.
    Woken,
    Judged(Box<Judgement>),
    Ticket(Presented),
    /// The client's answer to the gate's form.
    Form(Outcome),
    /// The client's answer to what a modern upstream asked under this key.
    Input(String, Outcome),
    Counted(Result<Permit, Uncounted>),
    Recorded(Result<(), Unrecorded>),
    Ran(Produced),
    Answered(Outcome),
    /// The upstream will not answer, and the call fails with this message.
    Lost(String),
    TimedOut,
    /// A reviewed result, or a reply that took time to make.
    Done(Outcome),
    /// Its job panicked, or found no thread.
    Failed,
}

/// What the ticket store says of a call's approval request.
pub type Presented = Result<TicketState, TicketError>;

/// From the threads of one connection to an upstream.
pub enum Report {
    Connected(Result<Arc<Connection>, StartError>),
    /// What could not be listed is as it was, and `failure` says why.
    Listed {
        listing: CachedListing,
        failure: Option<String>,
    },
    /// Requests and notifications come redacted.
    Heard(UpstreamEvent),
}

/// Work that may block.
pub struct Job {
    pub run: Box<dyn FnOnce(&Handle) -> Event + Send>,
    /// Stands in for the result if the job panics or finds no thread.
    pub on_failure: Event,
}
