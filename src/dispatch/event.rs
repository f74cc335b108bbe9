//! Everything that can happen to the dispatcher, and the work that it hands out.

use std::sync::Arc;

use crossbeam_channel::Sender;

use super::call::CallId;
use super::inspection::Inspection;
use super::intake::Request;
use super::link::LinkId;
use super::session::SessionId;
use super::stock::CachedListing;
use super::{Handle, Outlet};
use crate::catalog::Catalog;
use crate::common::CancelGuard;
use crate::gate::{Caller, Judgement};
use crate::home::Config;
use crate::manage::tickets::Standing;
use crate::run::Produced;
use crate::upstream::{Connection, News, StartError};
use crate::wire::{Id, Message, Object, Outcome};

pub enum Event {
    Client(SessionId, Input),
    Call(CallId, Work),
    Link(LinkId, Report),
    /// The cached catalog of every upstream that is launched this way has been looked for.
    Recalled {
        fingerprint: String,
        stock: Option<CachedListing>,
    },
    /// `None` if the job failed.
    Built(Option<Arc<Catalog>>),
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
    Request(Box<Request>),
    Notification {
        method: String,
        params: Object,
    },
    /// To a request of ours.
    Answer {
        id: Id,
        outcome: Outcome,
    },
    /// A response that the front has made by itself.
    Refusal {
        message: Message,
        exchange: Option<Outlet>,
    },
    /// The client will send no more, and still wants its answers. The guard is held until it has them.
    Ended(CancelGuard),
    Gone,
}

/// From a job that works on a call.
pub enum Work {
    Judged(Box<Judgement>),
    /// What the ticket store says of the call's request.
    Ticket(Result<Standing, String>),
    /// A local tool wants something from the client.
    Asks {
        method: String,
        params: Object,
        answer: Sender<Outcome>,
    },
    Ran(Produced),
    /// The reply itself: a reviewed result, a listing, or a failure of the job.
    Done(Outcome),
}

/// From the threads of one connection to an upstream.
pub enum Report {
    Connected(Result<Arc<Connection>, StartError>),
    /// What could not be listed is as it was, and `failure` says why.
    Listed {
        stock: CachedListing,
        failure: Option<String>,
    },
    Heard(News),
}

/// Work that may block.
pub struct Job {
    pub run: Box<dyn FnOnce(&Handle) -> Event + Send>,
    /// Stands in for the result if the job panics or finds no thread.
    pub on_failure: Event,
}
