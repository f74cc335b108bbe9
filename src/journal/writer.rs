//! Writes the queued records in groups, answers the calls that wait for them, and counts those that it loses.

use std::mem;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crossbeam_channel::{Sender, select};

use super::chain::heading;
use super::gap::Gap;
use super::{LogFile, Shared, Unrecorded};
use crate::common::lock;
use crate::gate::Caller;
use crate::os;
use crate::wire::{Json, Object};

const RETRY: Duration = Duration::from_millis(200);
/// The wait for another process's lock. It is short once the log is known to fail.
const LOCK_TIMEOUT: Duration = Duration::from_secs(3);
const LOCK_TIMEOUT_WHEN_FAILING: Duration = Duration::from_millis(50);

/// What has been queued since the writer last looked.
#[derive(Default)]
pub struct Batch {
    pub records: Vec<Record>,
    pub bytes: usize,
    /// What was lost after the last of `records`.
    pub overflow: Option<Gap>,
    /// Dropped when the batch is written.
    pub flushes: Vec<Sender<()>>,
}

pub struct Record {
    pub time: SystemTime,
    pub kind: &'static str,
    pub caller: Option<Arc<Caller>>,
    pub fields: Object,
    pub file: Arc<LogFile>,
    pub awaited_as: Option<u64>,
}

/// The records as text. Neighbours mostly share their caller, which is then printed once.
fn bodies(records: &[Record]) -> Vec<Json> {
    let runs = records.chunk_by(|a, b| a.caller == b.caller).flat_map(|run| {
        let caller = run[0].caller.as_ref().map(Json::of);
        run.iter().map(move |Record { time, kind, fields, .. }| {
            heading(*time, kind).with_all(fields).with_some("caller", caller.as_ref()).into()
        })
    });
    runs.collect()
}

struct Writer<'a> {
    shared: &'a Shared,
    /// What was lost, and could not even be noted in the head file.
    gap: Option<Gap>,
    is_failing: bool,
}

pub fn run(shared: &Shared) {
    let mut writer = Writer { shared, gap: None, is_failing: false };
    loop {
        let will_retry = writer.is_failing && lock(&shared.queue).file.is_some();
        select! {
            recv(shared.woken) -> woken => if woken.is_err() { return },
            default(if will_retry { RETRY } else { Duration::MAX }) => {}
        }
        let batch = mem::take(&mut lock(&shared.queue).batch);
        writer.write_batch(batch);
    }
}

impl Writer<'_> {
    fn write_batch(&mut self, Batch { records, overflow, flushes, .. }: Batch) {
        for group in records.chunk_by(|a, b| Arc::ptr_eq(&a.file, &b.file)) {
            self.write(&group[0].file, group);
        }
        let owes_gap = overflow.is_some() || (self.is_failing && records.is_empty());
        self.gap = Gap::join(self.gap.take(), overflow);
        let file = lock(&self.shared.queue).file.clone();
        if let Some(file) = file.filter(|_| owes_gap) {
            self.write(&file, &[]);
        }
        if let Some(Gap { lost, .. }) = self.gap.as_ref().filter(|_| !flushes.is_empty()) {
            os::note(format!("the audit log lacks {lost} records, and their count cannot be written either"));
        }
    }

    /// Writes any gap, and then `records`.
    fn write(&mut self, file: &LogFile, mut records: &[Record]) {
        let mut bodies = bodies(records).into_iter();
        loop {
            let timeout = if self.is_failing { LOCK_TIMEOUT_WHEN_FAILING } else { LOCK_TIMEOUT };
            if let Err(error) = file.append(self.gap.clone(), &mut bodies, timeout) {
                return self.lose(file, records, error.to_string());
            }
            (self.gap, self.is_failing) = (None, false);
            let written;
            (written, records) = records.split_at(records.len() - bodies.len());
            self.answer(written, Ok(()));
            if records.is_empty() {
                return;
            }
        }
    }

    fn lose(&mut self, file: &LogFile, records: &[Record], cause: String) {
        let lost = records.first().map(|first| Gap::new(records.len(), first.time, &cause));
        self.gap = Gap::join(self.gap.take(), lost).filter(|gap| file.note_gap(gap.clone()).is_err());
        let error = Unrecorded { path: file.path().to_owned(), cause };
        if !mem::replace(&mut self.is_failing, true) {
            os::note(&error);
        }
        self.answer(records, Err(error));
    }

    fn answer(&self, records: &[Record], outcome: Result<(), Unrecorded>) {
        let numbers: Vec<u64> = records.iter().filter_map(|record| record.awaited_as).collect();
        if !numbers.is_empty() {
            (self.shared.listener)(numbers, outcome);
        }
    }
}
