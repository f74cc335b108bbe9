//! What is kept of each call: its records in the log, and the counts of its tool.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::common::text;
use crate::dispatch::{Action, Call, Context, Event, Run, Update, redaction};
use crate::journal::Unrecorded;
use crate::manage::Counter;
use crate::wire::{Json, Object};

const REMEMBERED_TOOLS: usize = 100_000;
const LONGEST_REMEMBERED_NAME: usize = 256;
/// A worker redacts a larger record.
const QUICKLY_REDACTED_BYTES: usize = 4 << 10;

/// By tool id.
pub type Counters = BTreeMap<String, Counter>;

/// How the writing of a `gate` record ended. `None` means that this will come as [`Event::Recorded`].
pub type Written = Option<Result<(), Unrecorded>>;

/// The entry that decided a call.
#[derive(Clone)]
pub struct Grounds {
    pub entry: Cow<'static, str>,
    pub reason: Option<String>,
}

impl Grounds {
    pub fn new(entry: &'static str, reason: Option<&str>) -> Grounds {
        Grounds { entry: entry.into(), reason: reason.map(str::to_owned) }
    }
}

/// Whether a table by tool that has `size` entries takes `name` too. Under a wrap a client can make up names
/// without end, and each would get a policy and a counter.
pub fn has_room_for(name: &str, size: usize) -> bool {
    size < REMEMBERED_TOOLS && name.len() <= LONGEST_REMEMBERED_NAME
}

fn about(call: &Call, tool: &str) -> Object {
    Object::with_capacity(8)
        .with("call", call.id.0)
        .with("tool", text::shorten(tool, LONGEST_REMEMBERED_NAME))
}

/// Writes the call's one `gate` record. `word` is `allow`, `ask` or `deny`.
pub fn decision(
    call: &Call,
    tool: &str,
    word: &str,
    why: &Grounds,
    arguments: &Json,
    cx: &mut Context,
) -> Written {
    if !cx.journal.is_on() {
        return Some(Ok(()));
    }
    let record = about(call, tool).with("decision", word).with("entry", &*why.entry);
    let (reason, arguments) = (why.reason.clone(), cx.config.log.arguments.then(|| arguments.clone()));
    let size = reason.as_ref().map_or(0, String::len) + arguments.as_ref().map_or(0, |own| own.text().len());
    let (id, caller) = (call.id, Arc::clone(&call.caller));
    let (config, journal) = (Arc::clone(&cx.config), cx.journal.clone());
    let write = move || {
        let reason = reason.map(|reason| redaction::of_text(config.mask(&reason), &config));
        let arguments = arguments.map(|arguments| redaction::of_arguments(&arguments, &config));
        let record = record.with("reason", Json::of(&reason)).with_some("arguments", arguments);
        journal.record_awaited("gate", &caller, record, id.0)
    };
    if size <= QUICKLY_REDACTED_BYTES {
        return write();
    }
    cx.start_job(Event::Call(id, Update::Failed), move |_| {
        // With no calls named, the event does nothing: the log's writer will send its own.
        write().map_or(Event::Recorded(Vec::new(), Ok(())), |outcome| Event::Recorded(vec![id], outcome))
    });
    None
}

impl Action {
    /// Writes the [`decision`] on this action. `arguments` are those that run, or would have.
    pub fn record(&self, call: &Call, word: &str, arguments: &Json, cx: &mut Context) -> Written {
        decision(call, self.tool(), word, &self.grounds, arguments, cx)
    }
}

pub fn approval(call: &Call, action: &Action, fields: &Object, cx: &Context) {
    cx.journal.record("approval", Some(&call.caller), || about(call, action.tool()).with_all(fields));
}

/// Counts and records the end of a permitted call.
pub fn run(call: &Call, run: &Run, outcome: &str, counters: &mut Counters, cx: &Context) {
    let tool = run.action.tool();
    if !counters.contains_key(tool) && has_room_for(tool, counters.len()) {
        counters.insert(tool.to_owned(), Counter::default());
    }
    if let Some(counter) = counters.get_mut(tool) {
        counter.calls += 1;
        counter.errors += u64::from(outcome == "failed");
    }
    cx.journal.record("tool", Some(&call.caller), || {
        let duration_ms = (cx.now - run.started).as_micros() as f64 / 1000.0;
        about(call, tool).with("ok", outcome == "ok").with("outcome", outcome).with("durationMs", duration_ms)
    });
}
