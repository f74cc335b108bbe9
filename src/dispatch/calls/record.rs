//! What is kept of each call: its records in the log, and the counts of its tool.

use std::collections::BTreeMap;

use super::{Call, Run};
use crate::common::text;
use crate::dispatch::context::Context;
use crate::dispatch::route::Action;
use crate::manage::Counter;
use crate::wire::{Json, Object};

const REMEMBERED_TOOLS: usize = 100_000;
const LONGEST_REMEMBERED_NAME: usize = 256;

/// By tool id.
pub type Counters = BTreeMap<String, Counter>;

/// The entry that decided a call.
#[derive(Clone)]
pub struct Grounds {
    pub entry: String,
    pub reason: Option<String>,
}

/// Whether a table by tool that has `size` entries takes `name` too. Under a wrap a client can make up names
/// without end, and each would get a policy and a counter.
pub fn has_room_for(name: &str, size: usize) -> bool {
    size < REMEMBERED_TOOLS && name.len() <= LONGEST_REMEMBERED_NAME
}

fn write(
    kind: &'static str,
    call: &Call,
    action: &Action,
    cx: &Context,
    fields: impl FnOnce(Object) -> Object,
) {
    cx.journal.record(kind, Some(&call.caller), || {
        let tool = text::shorten(action.policy.tool(), LONGEST_REMEMBERED_NAME);
        fields(Object::with_capacity(8).with("call", call.id.0).with("tool", &*tool))
    });
}

/// Each judged call gets one of these. `arguments` are those that run, or would have.
pub fn decision(
    call: &Call,
    action: &Action,
    decision: &str,
    grounds: &Grounds,
    arguments: &Json,
    cx: &Context,
) {
    write("gate", call, action, cx, |record| {
        let reason = grounds.reason.as_ref().map(|reason| cx.config.mask(reason));
        record
            .with("decision", decision)
            .with("entry", &grounds.entry)
            .with("reason", Json::of(&reason))
            .with_some("arguments", cx.config.log.arguments.then_some(arguments))
    });
}

pub fn approval(call: &Call, action: &Action, event: &str, ticket: Option<&str>, cx: &Context) {
    let by = if ticket.is_some() { "ticket" } else { "form" };
    write("approval", call, action, cx, |record| {
        record.with("event", event).with("by", by).with_some("ticket", ticket)
    });
}

/// Counts and records the end of a permitted call.
pub fn run(call: &Call, run: &Run, outcome: &str, counters: &mut Counters, cx: &Context) {
    let tool = run.action.policy.tool();
    if !counters.contains_key(tool) && has_room_for(tool, counters.len()) {
        counters.insert(tool.to_owned(), Counter::default());
    }
    if let Some(counter) = counters.get_mut(tool) {
        counter.calls += 1;
        counter.errors += u64::from(outcome == "failed");
    }
    write("tool", call, &run.action, cx, |record| {
        let duration_ms = (cx.now - run.started).as_micros() as f64 / 1000.0;
        record.with("ok", outcome == "ok").with("outcome", outcome).with("durationMs", duration_ms)
    });
}
