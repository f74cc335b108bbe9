//! What routing can decide.

use std::sync::Arc;

use crate::catalog::Definition;
use crate::dispatch::calls::record::Grounds;
use crate::dispatch::subscriptions::{Filter, Subscription};
use crate::gate::ToolPolicy;
use crate::home::offer::LocalOffer;
use crate::home::register::LocalTool;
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
    /// It continues the call that is suspended under this state.
    Resume(String),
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

/// Something that runs only with a permit.
pub struct Action {
    pub policy: Arc<ToolPolicy>,
    /// A tool's arguments, or another method's params.
    pub input: Json,
    pub target: Target,
    /// It was called by its own name, and not through `toolfunnel_run_tool`.
    pub is_direct: bool,
}

pub enum Target {
    Local(Local),
    Upstream(Forward),
}

#[derive(Clone)]
pub enum Local {
    Tool(Arc<LocalTool>),
    Offer(Arc<LocalOffer>),
}

pub struct Forward {
    pub upstream: String,
    /// Without what the permit supplies.
    pub params: Object,
    pub definition: Option<Arc<Definition>>,
}

impl Action {
    pub fn upstream(&self) -> Option<&str> {
        match &self.target {
            Target::Upstream(to) => Some(&to.upstream),
            Target::Local(_) => None,
        }
    }
}
