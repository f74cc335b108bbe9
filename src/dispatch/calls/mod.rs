//! The one table of pending requests, with their deadlines.

mod call;
mod progress;
pub mod record;
mod stage;
mod work;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use call::{Call, CallId};
pub use stage::{Approval, Round, Routing, Run, Stage};
pub use work::CallWorker;

use super::Handle;
use super::context::Context;
use super::event::{Event, Work};
use super::intake::ClientRequest;
use super::sessions::SessionId;
use super::upstreams::{Demand, Flight};
use crate::common::Cancel;
use crate::gate::Caller;
use crate::wire::Peer;

#[derive(Default)]
pub struct Calls {
    table: HashMap<CallId, Call>,
    /// Those to be routed again when something has changed, oldest first.
    waiting: BTreeSet<CallId>,
    deadlines: BTreeSet<(Instant, CallId)>,
    last_id: u64,
}

impl Calls {
    pub fn insert(
        &mut self,
        session: SessionId,
        caller: Arc<Caller>,
        peer: Arc<Peer>,
        request: ClientRequest,
        now: Instant,
    ) -> CallId {
        self.last_id += 1;
        let id = CallId(self.last_id);
        self.table.insert(id, Call::new(id, session, caller, peer, request, now));
        id
    }

    /// Takes a call out of the table. Dropping it cancels its job.
    pub fn remove(&mut self, id: CallId) -> Option<Call> {
        self.replace_deadline(id, None);
        self.waiting.remove(&id);
        self.table.remove(&id)
    }

    pub fn get(&self, id: CallId) -> Option<&Call> {
        self.table.get(&id)
    }

    pub fn get_mut(&mut self, id: CallId) -> Option<&mut Call> {
        self.table.get_mut(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Call> {
        self.table.values()
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// Moves a call on to `stage`, which cancels the job of its last one.
    pub fn set_stage(&mut self, id: CallId, stage: Stage) {
        if let Some(call) = self.table.get_mut(&id) {
            (call.stage, call.job) = (stage, None);
        }
    }

    /// Hands over what the call's stage carries. The taker gives the call its next stage, or ends it.
    pub fn take_stage(&mut self, id: CallId) -> Option<Stage> {
        Some(std::mem::replace(&mut self.table.get_mut(&id)?.stage, Stage::Replying))
    }

    pub fn take_stage_if(&mut self, id: CallId, is_expected: impl FnOnce(&Stage) -> bool) -> Option<Stage> {
        if is_expected(&self.get(id)?.stage) { self.take_stage(id) } else { None }
    }

    /// As [`Calls::take_stage`], if the call is at an upstream.
    pub fn take_flight(&mut self, id: CallId) -> Option<(Flight, Option<Run>)> {
        let stage = self.take_stage_if(id, |stage| matches!(stage, Stage::Forwarded { .. }))?;
        if let Stage::Forwarded { flight, run } = stage { Some((flight, run)) } else { None }
    }

    /// Moves a call on to `stage`, in which `job` works on it. The job keeps its own time limit.
    pub fn start_job(
        &mut self,
        id: CallId,
        stage: Stage,
        cx: &mut Context,
        job: impl FnOnce(&Handle, &Cancel) -> Work + Send + 'static,
    ) {
        let Some(call) = self.table.get_mut(&id) else { return };
        let (guard, cancel) = Cancel::new();
        (call.stage, call.job) = (stage, Some(guard));
        cx.start_job(Event::Call(id, Work::Failed), move |handle| Event::Call(id, job(handle, &cancel)));
        self.set_deadline(id, None, cx);
    }

    /// Lets the request `retry` stand for the suspended call `id`.
    pub fn resume(&mut self, id: CallId, retry: CallId) {
        if let (Some(retry), Some(call)) = (self.remove(retry), self.table.get_mut(&id)) {
            (call.session, call.caller, call.peer, call.reply_to) =
                (retry.session, retry.caller, retry.peer, retry.reply_to);
        }
    }

    pub fn wait(&mut self, id: CallId) {
        self.waiting.extend(self.table.contains_key(&id).then_some(id));
    }

    pub fn take_waiting(&mut self) -> BTreeSet<CallId> {
        std::mem::take(&mut self.waiting)
    }

    pub fn demand_for(&self, upstream: &str) -> Demand {
        let mut actions = self.iter().filter_map(|call| call.stage.action());
        Demand {
            is_awaited: !self.waiting.is_empty(),
            is_in_use: actions.any(|action| action.upstream() == Some(upstream)),
        }
    }

    /// A suspended call keeps the deadline for its client's return, whatever else becomes of it.
    pub fn set_deadline(&mut self, id: CallId, after: Option<Duration>, cx: &Context) {
        if self.get(id).is_some_and(|call| !call.is_suspended()) {
            self.replace_deadline(id, after.map(|after| cx.now + after));
        }
    }

    fn replace_deadline(&mut self, id: CallId, due: Option<Instant>) {
        let Some(call) = self.table.get_mut(&id) else { return };
        if let Some(old) = std::mem::replace(&mut call.deadline, due) {
            self.deadlines.remove(&(old, id));
        }
        self.deadlines.extend(due.map(|due| (due, id)));
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|(due, _)| *due)
    }

    /// Takes the first deadline that has passed by `time`.
    pub fn take_due(&mut self, time: Instant) -> Option<CallId> {
        let (_, id) = *self.deadlines.first().filter(|(due, _)| *due <= time)?;
        self.replace_deadline(id, None);
        Some(id)
    }

    /// Moves every earlier deadline to `time`.
    pub fn postpone_deadlines(&mut self, time: Instant) {
        while let Some(&(_, id)) = self.deadlines.first().filter(|(due, _)| *due < time) {
            self.replace_deadline(id, Some(time));
        }
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.table.is_empty() && self.waiting.is_empty() && self.deadlines.is_empty()
    }
}
