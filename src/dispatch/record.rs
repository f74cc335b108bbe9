//! What is kept of each call: its records in the log, and the counts of its tool.

use super::Dispatcher;
use super::call::CallId;
use super::route::Action;
use crate::common::text;
use crate::gate::Permit;
use crate::manage::Counter;
use crate::wire::{Json, Object};

const REMEMBERED_TOOLS: usize = 100_000;
const LONGEST_REMEMBERED_NAME: usize = 256;

/// Whether a table by tool that has `size` entries takes `name` too. Under a wrap a client can make up names
/// without end, and each would get a policy and a counter.
pub fn has_room_for(name: &str, size: usize) -> bool {
    size < REMEMBERED_TOOLS && name.len() <= LONGEST_REMEMBERED_NAME
}

impl Dispatcher {
    /// Writes one record about a call that has been resolved.
    pub(super) fn record(
        &self,
        id: CallId,
        kind: &'static str,
        fields: impl FnOnce(Object, &Action) -> Object,
    ) {
        let Some((call, action)) = self.calls.get(&id).and_then(|call| Some((call, call.action.as_ref()?)))
        else {
            return;
        };
        self.journal.record(kind, Some(&call.caller), || {
            let tool = text::shorten(action.policy.tool(), LONGEST_REMEMBERED_NAME);
            fields(Object::with_capacity(8).with("call", id.0).with("tool", &*tool), action)
        });
    }

    /// Each call gets one of these. `arguments` are those that will run, if they may differ from those sent.
    pub(super) fn record_decision(
        &self,
        id: CallId,
        decision: &str,
        grounds: &Grounds,
        arguments: Option<&Json>,
    ) {
        self.record(id, "gate", |record, action| {
            let arguments = self.config.log.arguments.then(|| arguments.unwrap_or(&action.input));
            let reason = grounds.reason.as_ref().map(|reason| self.config.mask(reason));
            record
                .with("decision", decision)
                .with("entry", &grounds.entry)
                .with("reason", Json::of(&reason))
                .with_some("arguments", arguments)
        });
    }

    /// Counts and records the run of a permitted call, once. Returns its permit and duration.
    pub(super) fn record_run(&mut self, id: CallId, outcome: &str) -> Option<(Permit, u64)> {
        let call = self.calls.get_mut(&id)?;
        let ((permit, started), tool) = (call.permit.take()?, call.action.as_ref()?.policy.tool());
        if !self.counters.contains_key(tool) && has_room_for(tool, self.counters.len()) {
            self.counters.insert(tool.to_owned(), Counter::default());
        }
        if let Some(counter) = self.counters.get_mut(tool) {
            counter.calls += 1;
            counter.errors += u64::from(outcome == "failed");
        }
        let duration = self.now - started;
        self.record(id, "tool", |record, _| {
            let fields = record.with("ok", outcome == "ok").with("outcome", outcome);
            fields.with("durationMs", duration.as_micros() as f64 / 1000.0)
        });
        Some((permit, duration.as_millis() as u64))
    }
}

/// The entry that decided a call, for the log.
pub struct Grounds {
    pub entry: String,
    pub reason: Option<String>,
}
