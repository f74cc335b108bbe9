//! What routing can decide.

use crate::dispatch::record::Grounds;
use crate::dispatch::{Action, Filter, Subscription};
use crate::wire::{Json, Level, List, Object, Outcome};

pub enum Step {
    Reply(Outcome),
    /// A reply that takes too long to make on the dispatcher.
    Compute(Box<dyn FnOnce() -> Outcome + Send>),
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
    Listen(Filter),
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
