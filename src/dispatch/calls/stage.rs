//! Where a call stands. Each stage carries what the next one needs.

use std::time::Instant;

use super::record::Grounds;
use crate::dispatch::route::{Action, Step};
use crate::dispatch::upstreams::Flight;
use crate::gate::{ApprovalRequest, Consent, Permit};
use crate::wire::{Json, Object, Outcome};

pub enum Stage {
    /// It waits for its turn, or for an upstream.
    Routing(Routing),
    /// A job puts it to the gate.
    Judging { action: Action, consent: Option<Consent> },
    /// A person is to decide it.
    Approving(Approval),
    /// It is permitted, and a job counts it towards its limits.
    Counting { action: Action, grounds: Grounds },
    /// It is permitted, and runs once its `gate` record is written.
    Recording(Run),
    /// It is refused, and takes this step to its reply once its `gate` record is written.
    RecordingRefusal(Step),
    /// A job runs it here.
    Running(Run),
    /// It is at an upstream. `run` is `None` for a request that needs no permit.
    Forwarded { flight: Flight, run: Option<Run> },
    /// A modern upstream has asked for input, and a job reviews what it said.
    ReviewingRound(Run),
    /// The client is being asked for that input.
    BetweenRounds { run: Run, round: Round },
    /// A job reviews or computes the reply.
    Replying,
    /// A `subscriptions/listen`.
    Listening,
    /// It ended while suspended, and the client has yet to come back.
    Finished(Outcome),
}

#[derive(Default)]
pub struct Routing {
    /// When it began to wait for an upstream.
    pub waiting_since: Option<Instant>,
    /// It has had the upstreams asked for a fresh list, and must not do so again.
    pub has_asked_for_list: bool,
    /// A person has agreed to it, and it is routed and judged again by the policy of now.
    pub consent: Option<Consent>,
}

pub struct Approval {
    pub action: Action,
    pub request: Box<ApprovalRequest>,
    pub grounds: Grounds,
    /// Time has passed since it was judged, and policy may have changed.
    pub has_shown_form: bool,
}

/// A call that has its permit.
pub struct Run {
    pub action: Action,
    pub permit: Permit,
    pub started: Instant,
    /// How often the upstream has asked for input.
    pub rounds: u32,
}

/// What the upstream gets with the call's next round.
pub struct Round {
    pub state: Option<Json>,
    pub responses: Object,
    /// How many responses are still missing.
    pub awaited: usize,
}

impl Stage {
    pub fn run(&self) -> Option<&Run> {
        match self {
            Stage::Recording(run)
            | Stage::Running(run)
            | Stage::ReviewingRound(run)
            | Stage::BetweenRounds { run, .. } => Some(run),
            Stage::Forwarded { run, .. } => run.as_ref(),
            _ => None,
        }
    }

    pub fn action(&self) -> Option<&Action> {
        match self {
            Stage::Judging { action, .. }
            | Stage::Counting { action, .. }
            | Stage::Approving(Approval { action, .. }) => Some(action),
            _ => self.run().map(|run| &run.action),
        }
    }
}
