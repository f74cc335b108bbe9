//! What routing can decide.

use crate::dispatch::record::Grounds;
use crate::dispatch::{Action, Subscription};
use crate::wire::{Json, Level, List, Object, Outcome, RpcError};

/// Makes a reply that takes too long to make on the dispatcher.
pub type Slow = Box<dyn FnOnce() -> Outcome + Send>;

pub enum Step {
    Reply(Outcome),
    Compute(Slow),
    /// Route the call again when this may have come about.
    Await(Need),
    /// It cannot even reach the gate. That is recorded, and `then` tells the client.
    Refuse {
        tool: String,
        arguments: Json,
        grounds: Grounds,
        then: Box<Step>,
    },
    /// Take it to the gate.
    Act(Action),
    /// Pass it to an upstream, which does nothing but answer.
    Query {
        upstream: String,
        params: Object,
    },
    /// It continues the call that is suspended under its `requestState`.
    Resume,
    SetLevel(Level),
    Subscribe(Subscription),
    Unsubscribe(String),
    /// With the part of its filter that we honour.
    Listen(Vec<List>, Vec<Subscription>),
}

impl From<RpcError> for Step {
    fn from(error: RpcError) -> Step {
        Step::Reply(Err(error))
    }
}

pub enum Need {
    /// The cached listings, which are a file read away.
    Caches,
    /// Some listing of every upstream, for as long as [`super::LISTING_WAIT`] lasts.
    Listings,
    /// An up-to-date list from those that are connected.
    Fresh(List),
    /// This upstream, ready for calls.
    Upstream(String),
}
