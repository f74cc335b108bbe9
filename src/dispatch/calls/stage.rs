//! Where a call stands. Each stage carries what the next one needs.

use std::sync::Arc;
use std::time::Instant;

use super::record::Grounds;
use crate::catalog::Definition;
use crate::dispatch::route::Step;
use crate::dispatch::upstreams::Flight;
use crate::gate::{ApprovalRequest, Permit, ToolPolicy};
use crate::home::expose::Upstream;
use crate::home::offer::LocalOffer;
use crate::home::register::LocalTool;
use crate::wire::{Json, Object, Outcome};

pub enum Stage {
    /// It waits for its turn, or for an upstream.
    Routing,
    /// A job puts it to the gate.
    Judging(Action),
    /// A person is to decide it.
    Approving(Approval),
    /// It is permitted, and a job counts it towards its limits.
    Counting(Action),
    /// It is permitted, and runs once its `gate` record is written.
    Recording(Run),
    /// It is refused, and takes this step to its reply once its `gate` record is written.
    RecordingRefusal(Step),
    /// A job runs it here.
    Running(Run),
    /// It is at an upstream. A request that needs no permit has no run.
    Forwarded(Flight, Option<Run>),
    /// A modern upstream has asked for input, and a job reviews what it said.
    ReviewingRound(Run),
    /// The client is being asked for that input.
    BetweenRounds(Round),
    /// A job reviews or computes the reply.
    Replying,
    /// A `subscriptions/listen`.
    Listening,
    /// It ended while suspended, and the client has yet to come back.
    Finished(Outcome),
}

/// Something that runs only with a permit.
#[derive(Clone)]
pub struct Action {
    pub policy: Arc<ToolPolicy>,
    /// A tool's arguments, or another method's params.
    pub input: Json,
    pub target: Target,
    /// It was called by its own name, and not through `toolfunnel_run_tool`.
    pub is_direct: bool,
    /// The default, until the gate names an entry.
    pub grounds: Grounds,
}

#[derive(Clone)]
pub enum Target {
    Tool(Arc<LocalTool>),
    Offer(Arc<LocalOffer>),
    /// With the definition of the tool, if it is one.
    Upstream(Arc<Upstream>, Option<Arc<Definition>>),
}

pub struct Approval {
    pub action: Action,
    pub request: Box<ApprovalRequest>,
    /// Time has passed since it was judged, and policy may have changed.
    pub has_shown_form: bool,
}

/// A call that has its permit.
#[derive(Clone)]
pub struct Run {
    pub action: Action,
    pub permit: Permit,
    pub started: Instant,
    /// How often the upstream has asked for input.
    pub rounds: u32,
}

/// A run, and what its upstream gets with the next round.
pub struct Round {
    pub run: Run,
    pub state: Option<Json>,
    pub responses: Object,
    /// How many responses are still missing.
    pub awaited: usize,
}

impl Action {
    pub fn tool(&self) -> &str {
        self.policy.tool()
    }

    pub fn upstream(&self) -> Option<&Arc<Upstream>> {
        if let Target::Upstream(upstream, _) = &self.target { Some(upstream) } else { None }
    }
}

impl Stage {
    pub fn run(&self) -> Option<&Run> {
        match self {
            Stage::Recording(run) | Stage::Running(run) => Some(run),
            Stage::ReviewingRound(run) | Stage::BetweenRounds(Round { run, .. }) => Some(run),
            Stage::Forwarded(_, run) => run.as_ref(),
            _ => None,
        }
    }

    pub fn action(&self) -> Option<&Action> {
        match self {
            Stage::Judging(action) | Stage::Counting(action) => Some(action),
            Stage::Approving(approval) => Some(&approval.action),
            _ => self.run().map(|run| &run.action),
        }
    }

    pub fn flight(&self) -> Option<&Flight> {
        if let Stage::Forwarded(flight, _) = self { Some(flight) } else { None }
    }
}
