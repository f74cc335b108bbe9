//! What is kept of each call: its records in the log, and the counts of its tool.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Call, Run};
use crate::common::text;
use crate::dispatch::context::Context;
use crate::dispatch::event::{Event, Work};
use crate::dispatch::redaction;
use crate::dispatch::route::Action;
use crate::gate::Remember;
use crate::journal::Unrecorded;
use crate::manage::Counter;
use crate::wire::{Json, Object};

const REMEMBERED_TOOLS: usize = 100_000;
const LONGEST_REMEMBERED_NAME: usize = 256;
/// A worker redacts a larger record.
const QUICKLY_REDACTED_BYTES: usize = 4 << 10;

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

/// What a `gate` record says.
pub struct Decision<'a> {
    pub tool: &'a str,
    /// `allow`, `ask` or `deny`.
    pub word: &'a str,
    pub grounds: &'a Grounds,
    /// Those that run, or would have.
    pub arguments: &'a Json,
}

fn about(call: &Call, tool: &str) -> Object {
    Object::with_capacity(8)
        .with("call", call.id.0)
        .with("tool", &*text::shorten(tool, LONGEST_REMEMBERED_NAME))
}

fn write(
    kind: &'static str,
    call: &Call,
    action: &Action,
    cx: &Context,
    fields: impl FnOnce(Object) -> Object,
) {
    cx.journal.record(kind, Some(&call.caller), || fields(about(call, action.policy.tool())));
}

/// Writes the call's one `gate` record. `None` means that the outcome will come as [`Event::Recorded`].
pub fn decision(call: &Call, decision: Decision<'_>, cx: &mut Context) -> Option<Result<(), Unrecorded>> {
    if !cx.journal.is_on() {
        return Some(Ok(()));
    }
    let Decision { tool, word, grounds: Grounds { entry, reason }, arguments } = decision;
    let record = about(call, tool).with("decision", word).with("entry", entry);
    let (reason, arguments) = (reason.clone(), cx.config.log.arguments.then(|| arguments.clone()));
    let size = reason.as_ref().map_or(0, String::len) + arguments.as_ref().map_or(0, |own| own.text().len());
    let (id, caller, config, journal) =
        (call.id, Arc::clone(&call.caller), Arc::clone(&cx.config), cx.journal.clone());
    let write = move || {
        let reason = reason.map(|reason| redaction::of_text(config.mask(&reason), &config));
        let arguments = arguments.map(|arguments| redaction::of_arguments(&arguments, &config));
        let record = record.with("reason", Json::of(&reason)).with_some("arguments", arguments);
        journal.record_awaited("gate", &caller, record, id.0)
    };
    if size <= QUICKLY_REDACTED_BYTES {
        return write();
    }
    cx.start_job(Event::Call(id, Work::Failed), move |_| {
        // With no calls named, the event does nothing: the log's writer will send its own.
        write().map_or(Event::Recorded(Vec::new(), Ok(())), |outcome| Event::Recorded(vec![id], outcome))
    });
    None
}

/// How a person is asked.
pub enum Means<'a> {
    Form(Remember),
    /// With its id, unless none could be issued.
    Ticket(Option<&'a str>),
}

pub fn approval(call: &Call, action: &Action, event: &str, means: Means<'_>, cx: &Context) {
    write("approval", call, action, cx, |record| {
        let record = record.with("event", event);
        match means {
            Means::Form(Remember::Once) => record.with("by", "form"),
            Means::Form(remember) => record.with("by", "form").with("remember", Json::of(&remember)),
            Means::Ticket(id) => record.with("by", "ticket").with_some("ticket", id),
        }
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
