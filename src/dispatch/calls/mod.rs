//! The one table of calls that wait for something, with their stages and deadlines.

mod call;
mod progress;
pub mod record;
mod stage;
mod worker;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

pub use call::{Call, CallId, ReplyTo};
pub use stage::{Action, Approval, Round, Run, Stage, Target};
pub use worker::Worker;

use super::{Context, Event, Update};
use crate::common::Cancel;

#[derive(Default)]
pub struct Calls {
    table: HashMap<CallId, (Call, Stage)>,
    /// Those to be routed again when something has changed, oldest first.
    waiting: BTreeSet<CallId>,
    deadlines: BTreeSet<(Instant, CallId)>,
    last_id: u64,
}

impl Calls {
    /// Lets `call` wait in `stage`. A suspended call keeps the deadline for its client's return instead.
    pub fn hold(&mut self, mut call: Call, stage: Stage, deadline: Option<Instant>) {
        if !call.is_suspended() {
            call.deadline = deadline;
        }
        self.put_back(call, stage);
    }

    /// As [`Calls::hold`], with the deadline that the call had.
    pub fn put_back(&mut self, call: Call, stage: Stage) {
        self.deadlines.extend(call.deadline.map(|due| (due, call.id)));
        self.table.insert(call.id, (call, stage));
    }

    /// Lets `call` wait in `stage` while a worker runs `job`. The job keeps its own time limit.
    pub fn start_job(
        &mut self,
        mut call: Call,
        stage: Stage,
        cx: &mut Context,
        job: impl FnOnce(&Worker<'_>) -> Update + Send + 'static,
    ) {
        let (guard, cancel) = Cancel::new();
        let (id, caller) = (call.id, Arc::clone(&call.caller));
        let (config, processes, roots) =
            (Arc::clone(&cx.config), cx.processes.clone(), Arc::clone(&cx.roots));
        cx.start_job(Event::Call(id, Update::Failed), move |handle| {
            Event::Call(id, job(&Worker { id, caller, config, processes, roots, handle, cancel }))
        });
        call.job = Some(guard);
        self.hold(call, stage, None);
    }

    /// Hands a call over. The taker ends it, or lets it wait again.
    pub fn take(&mut self, id: CallId) -> Option<(Call, Stage)> {
        let (call, stage) = self.table.remove(&id)?;
        self.waiting.remove(&id);
        call.deadline.inspect(|due| _ = self.deadlines.remove(&(*due, id)));
        Some((call, stage))
    }

    pub fn get(&self, id: CallId) -> Option<&Call> {
        Some(&self.table.get(&id)?.0)
    }

    pub fn get_mut(&mut self, id: CallId) -> Option<&mut Call> {
        Some(&mut self.table.get_mut(&id)?.0)
    }

    pub fn stage(&self, id: CallId) -> Option<&Stage> {
        Some(&self.table.get(&id)?.1)
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    pub fn wait(&mut self, id: CallId) {
        self.waiting.insert(id);
    }

    pub fn has_waiting(&self) -> bool {
        !self.waiting.is_empty()
    }

    pub fn take_waiting(&mut self) -> BTreeSet<CallId> {
        std::mem::take(&mut self.waiting)
    }

    /// Whether some call is routed to `upstream`, and may still be sent.
    pub fn are_routed_to(&self, upstream: &str) -> bool {
        let mut targets = self.table.values().filter_map(|(_, stage)| stage.action()?.upstream());
        targets.any(|target| target.entry.id == upstream)
    }

    /// A suspended call keeps the deadline that it has.
    pub fn set_deadline(&mut self, id: CallId, due: Option<Instant>) {
        if self.get(id).is_some_and(|call| !call.is_suspended()) {
            self.replace_deadline(id, due);
        }
    }

    fn replace_deadline(&mut self, id: CallId, due: Option<Instant>) {
        if let Some(old) = self.get_mut(id).and_then(|call| std::mem::replace(&mut call.deadline, due)) {
            self.deadlines.remove(&(old, id));
        }
        self.deadlines.extend(due.map(|due| (due, id)));
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|(due, _)| *due)
    }

    /// Clears the first deadline that has passed by `time`, and returns its call.
    pub fn next_due(&mut self, time: Instant) -> Option<CallId> {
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
}

#[cfg(test)]
impl Calls {
    pub fn iter(&self) -> impl Iterator<Item = &(Call, Stage)> {
        self.table.values()
    }

    pub fn is_empty(&self) -> bool {
        self.table.is_empty() && self.waiting.is_empty() && self.deadlines.is_empty()
    }
}
