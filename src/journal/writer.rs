//! Takes the queued records to disk in batches, and owns up to those that it loses.

use std::sync::{Arc, PoisonError};
use std::time::{Duration, SystemTime};

use super::{LogFile, Shared, time};
use crate::common::lock;
use crate::gate::Caller;
use crate::os;
use crate::wire::{Json, Object};

/// How long records gather, so that many share one lock and one write.
const GATHERING: Duration = Duration::from_millis(25);
const RETRY: Duration = Duration::from_millis(200);

pub struct Target {
    pub file: LogFile,
    pub max_bytes: u64,
}

pub struct Record {
    pub time: SystemTime,
    pub kind: &'static str,
    pub caller: Option<Arc<Caller>>,
    pub fields: Object,
    pub target: Arc<Target>,
}

/// Records that are lost.
pub struct Gap {
    pub lost: usize,
    pub since: SystemTime,
    pub cause: String,
}

/// What every record starts with.
pub fn heading(time: SystemTime, kind: &str) -> Object {
    heading_at(&time::iso(time).into(), kind)
}

fn heading_at(ts: &Json, kind: &str) -> Object {
    Object::with_capacity(12).with("ts", ts).with("type", kind)
}

/// The records as text. Neighbours mostly share their millisecond and their caller, which are then written once.
fn bodies(records: &[Record]) -> impl Iterator<Item = Json> {
    let millis =
        |record: &Record| record.time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_millis();
    records.chunk_by(move |a, b| millis(a) == millis(b) && a.caller == b.caller).flat_map(|run| {
        let (ts, caller) = (Json::from(time::iso(run[0].time)), run[0].caller.as_ref().map(Json::of));
        run.iter().map(move |record| {
            heading_at(&ts, record.kind).with_all(&record.fields).with_some("caller", caller.as_ref()).into()
        })
    })
}

impl Gap {
    fn body(&self) -> Json {
        let gap = heading(SystemTime::now(), "gap").with("lost", self.lost);
        gap.with("since", time::iso(self.since)).with("cause", &self.cause).into()
    }

    fn join(earlier: Option<Gap>, later: Option<Gap>) -> Option<Gap> {
        earlier.into_iter().chain(later).reduce(|first, next| Gap { lost: first.lost + next.lost, ..first })
    }
}

/// Ends when nothing is left to write.
pub fn run(shared: &Arc<Shared>) {
    let mut gap: Option<Gap> = None;
    loop {
        let pause = if gap.is_some() { RETRY } else { GATHERING };
        let waited = shared
            .flush_wanted
            .wait_timeout_while(lock(&shared.queue), pause, |queue| queue.flushes.is_empty());
        let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let (records, flushes) = (std::mem::take(&mut queue.records), std::mem::take(&mut queue.flushes));
        let (overflow, target) = (queue.overflow.take(), queue.target.clone());
        let is_abandoned = Arc::strong_count(shared) == 1;
        if records.is_empty() && ((gap.is_none() && overflow.is_none()) || target.is_none() || is_abandoned) {
            (queue.overflow, queue.has_writer) = (Gap::join(gap, overflow), false);
            return;
        }
        queue.bytes = 0;
        drop(queue);

        for batch in records.chunk_by(|a, b| Arc::ptr_eq(&a.target, &b.target)) {
            gap = write(&batch[0].target, gap, batch);
        }
        gap = Gap::join(gap, overflow);
        if let Some(target) = target.filter(|_| gap.is_some()) {
            gap = write(&target, gap, &[]);
        }
        if let Some(Gap { lost, .. }) = gap.as_ref().filter(|_| !flushes.is_empty()) {
            os::note(format!("the audit log lacks {lost} records, and cannot yet be told so"));
        }
    }
}

/// Writes the gap, and then the records. Returns what is now missing.
fn write(target: &Target, mut gap: Option<Gap>, mut records: &[Record]) -> Option<Gap> {
    let bodies: Vec<Json> = gap.iter().map(Gap::body).chain(bodies(records)).collect();
    let mut rest = &bodies[..];
    while !rest.is_empty() {
        match target.file.append(rest, target.max_bytes) {
            Ok(count) => {
                rest = &rest[count..];
                records = &records[count - usize::from(gap.take().is_some())..];
            }
            Err(error) => {
                if gap.is_none() {
                    os::note(format!(
                        "the audit log {} cannot be written: {error}",
                        target.file.path().display()
                    ));
                }
                let lost =
                    |first: &Record| Gap { lost: records.len(), since: first.time, cause: error.to_string() };
                return Gap::join(gap, records.first().map(lost));
            }
        }
    }
    None
}
