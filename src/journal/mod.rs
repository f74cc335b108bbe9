//! The audit log: one JSON record a line, each sealed with a hash that covers the one before it.
//!
//! [`Journal::record`] only queues. A writer, which exists while there is something to write, does the rest in
//! batches. What cannot be queued or written is counted, and the count becomes a `gap` record.

mod chain;
mod file;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod reader;
mod time;
mod verify;
mod writer;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use crossbeam_channel::{RecvTimeoutError, Sender};
pub use file::LogFile;
pub use reader::Reader;
pub use verify::Report;

use self::writer::{Gap, Record, Target};
use crate::common::{lock, workers};
use crate::gate::Caller;
use crate::home::Home;
use crate::home::state::LogConfig;
use crate::os;
use crate::wire::Object;

/// The most memory that waits for a disk that has stalled.
const QUEUED_BYTES: usize = 64 << 20;
/// Roughly what a queued record takes beside its text.
const RECORD_OVERHEAD: usize = 512;
const FLUSH_PATIENCE: Duration = Duration::from_secs(10);

/// The dispatcher calls these methods, so none but [`Journal::flush`] may wait.
#[derive(Clone)]
pub struct Journal(Arc<Shared>);

struct Shared {
    home: Home,
    is_on: AtomicBool,
    /// Never held across I/O.
    queue: Mutex<Queue>,
    flush_wanted: Condvar,
}

#[derive(Default)]
struct Queue {
    /// `None` while the log is off.
    target: Option<Arc<Target>>,
    records: Vec<Record>,
    bytes: usize,
    /// What was lost after the last of `records`.
    overflow: Option<Gap>,
    /// Dropped when what was queued before them is written.
    flushes: Vec<Sender<()>>,
    has_writer: bool,
}

impl Journal {
    pub fn new(home: &Home) -> Journal {
        let (is_on, queue) = (AtomicBool::new(false), Mutex::default());
        Journal(Arc::new(Shared { home: home.clone(), is_on, queue, flush_wanted: Condvar::new() }))
    }

    /// Called at start and after every reload. What is queued still goes where it was meant to.
    pub fn configure(&self, config: &LogConfig) {
        let target =
            || Arc::new(Target { file: LogFile::new(&self.0.home, config), max_bytes: config.max_bytes });
        lock(&self.0.queue).target = config.enabled.then(target);
        self.0.is_on.store(config.enabled, Ordering::Relaxed);
    }

    /// Adds a record of type `kind`. While the log is off, `fields` is not called.
    pub fn record(&self, kind: &'static str, caller: Option<&Arc<Caller>>, fields: impl FnOnce() -> Object) {
        if !self.0.is_on.load(Ordering::Relaxed) {
            return;
        }
        let (fields, time) = (fields(), SystemTime::now());
        let mut queue = lock(&self.0.queue);
        let Some(target) = queue.target.clone() else { return };
        if queue.bytes < QUEUED_BYTES {
            queue.bytes += fields.size() + RECORD_OVERHEAD;
            queue.records.push(Record { time, kind, caller: caller.cloned(), fields, target });
        } else {
            let cause = || "records came faster than the disk took them".to_owned();
            queue.overflow.get_or_insert_with(|| Gap { lost: 0, since: time, cause: cause() }).lost += 1;
        }
        self.ensure_writer(&mut queue);
    }

    /// Waits until every record is written, or has failed to be.
    pub fn flush(&self) {
        let (done, written) = crossbeam_channel::bounded(0);
        {
            let mut queue = lock(&self.0.queue);
            if !queue.has_writer && queue.records.is_empty() {
                return;
            }
            queue.flushes.push(done);
            self.ensure_writer(&mut queue);
        }
        self.0.flush_wanted.notify_one();
        if written.recv_timeout(FLUSH_PATIENCE) == Err(RecvTimeoutError::Timeout) {
            os::note(
                "the audit log's last records are still unwritten: its disk or its lock does not answer",
            );
        }
    }

    /// If no thread can be had, the records stay queued for the next attempt.
    fn ensure_writer(&self, queue: &mut MutexGuard<'_, Queue>) {
        if !queue.has_writer {
            let shared = Arc::clone(&self.0);
            queue.has_writer = workers::thread("log", move || writer::run(&shared)).is_ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Json;

    #[test]
    fn a_stalled_log_blocks_no_one_and_counts_what_it_drops() {
        let folder = crate::common::temporary_path();
        let (home, config) = (
            Home::locate(Some(folder.clone())).unwrap(),
            LogConfig { enabled: true, ..LogConfig::default() },
        );
        let (journal, path) = (Journal::new(&home), home.path(&config.path));
        journal.record("tool", None, || unreachable!("the log is off"));
        journal.configure(&config);

        let stall = crate::home::edit::lock_file(&path.with_added_extension("head")).unwrap();
        journal.record("tool", None, Object::new);
        // Once the writer has taken that, it waits for the lock, and the queue is ours to fill.
        while !lock(&journal.0.queue).records.is_empty() {
            std::thread::yield_now();
        }
        lock(&journal.0.queue).bytes = QUEUED_BYTES - 1;
        (0..4).for_each(|_| journal.record("tool", None, Object::new));
        drop(stall);
        journal.flush();

        let log = std::fs::read_to_string(path).unwrap();
        let records = log.lines().map(|line| Json::parse(line).unwrap().to_object().unwrap());
        assert_eq!(Vec::from_iter(records.map(|record| record.read::<u64>("lost"))), [None, None, Some(3)]);
        std::fs::remove_dir_all(folder).unwrap();
    }
}
