//! Writes the queued records in groups, answers the calls that wait for them, and counts those that it loses.

use std::sync::{Arc, PoisonError};
use std::time::{Duration, SystemTime};

use super::gap::Gap;
use super::{LogFile, Shared, Unrecorded, time};
use crate::common::lock;
use crate::gate::Caller;
use crate::os;
use crate::wire::{Json, Object};

/// How long records that no call waits for gather, so that many share one lock and one write.
const GATHERING: Duration = Duration::from_millis(25);
const RETRY: Duration = Duration::from_millis(200);
/// The wait for another process's lock. It is short once the log is known to fail.
const PATIENCE: Duration = Duration::from_secs(3);
const PATIENCE_WHEN_FAILING: Duration = Duration::from_millis(50);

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
    pub awaited_as: Option<u64>,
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

#[derive(Default)]
struct Writer {
    /// What was lost, and could not even be noted in the head file.
    gap: Option<Gap>,
    is_failing: bool,
}

/// Ends when nothing is left to write.
pub fn run(shared: &Arc<Shared>) {
    let mut writer = Writer::default();
    loop {
        let pause = if writer.is_failing { RETRY } else { GATHERING };
        let waited = shared.wake.wait_timeout_while(lock(&shared.queue), pause, |queue| !queue.is_awaited);
        let (mut queue, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let (records, flushes) = (std::mem::take(&mut queue.records), std::mem::take(&mut queue.flushes));
        let (overflow, target) = (queue.overflow.take(), queue.target.clone());
        (queue.bytes, queue.is_awaited) = (0, false);
        let is_abandoned = Arc::strong_count(shared) == 1;
        let owes_gap = (writer.is_failing || overflow.is_some()) && target.is_some() && !is_abandoned;
        if records.is_empty() && !owes_gap {
            (queue.overflow, queue.has_writer) = (Gap::join(writer.gap, overflow), false);
            return;
        }
        drop(queue);

        for group in records.chunk_by(|a, b| Arc::ptr_eq(&a.target, &b.target)) {
            writer.write(shared, &group[0].target, group);
        }
        let needs_retry = records.is_empty() || overflow.is_some();
        writer.gap = Gap::join(writer.gap.take(), overflow);
        if let Some(target) = target.filter(|_| needs_retry) {
            writer.write(shared, &target, &[]);
        }
        if let Some(Gap { lost, .. }) = writer.gap.as_ref().filter(|_| !flushes.is_empty()) {
            os::note(format!("the audit log lacks {lost} records, and their count cannot be written either"));
        }
    }
}

impl Writer {
    fn write(&mut self, shared: &Shared, target: &Target, records: &[Record]) {
        let (bodies, mut written) = (Vec::from_iter(bodies(records)), 0);
        let patience = if self.is_failing { PATIENCE_WHEN_FAILING } else { PATIENCE };
        loop {
            match target.file.append(self.gap.clone(), &bodies[written..], target.max_bytes, patience) {
                Ok(count) => {
                    *self = Writer::default();
                    answer(shared, &records[written..written + count], Ok(()));
                    written += count;
                }
                Err(error) => {
                    let error = self.lose(target, &records[written..], error.to_string());
                    return answer(shared, &records[written..], Err(error));
                }
            }
            if written == records.len() {
                return;
            }
        }
    }

    fn lose(&mut self, target: &Target, records: &[Record], cause: String) -> Unrecorded {
        let lost = records.first().map(|first| Gap::new(records.len(), first.time, &cause));
        self.gap = Gap::join(self.gap.take(), lost).filter(|gap| target.file.note_gap(gap.clone()).is_err());
        let error = Unrecorded { path: target.file.path().to_owned(), cause };
        if !std::mem::replace(&mut self.is_failing, true) {
            os::note(&error);
        }
        error
    }
}

fn answer(shared: &Shared, records: &[Record], outcome: Result<(), Unrecorded>) {
    let numbers: Vec<u64> = records.iter().filter_map(|record| record.awaited_as).collect();
    if !numbers.is_empty() {
        (shared.listener)(numbers, outcome);
    }
}
