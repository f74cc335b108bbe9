//! The audit log: one JSON record a line, each sealed with a hash that covers the one before it.
//!
//! [`Journal::record`] only queues. A writer, which exists while there is something to write, does the rest in
//! groups: at once if a call waits for a record. What cannot be queued or written is counted in a `gap` record.

mod chain;
mod file;
mod filter;
mod gap;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod reader;
mod time;
mod verify;
mod writer;

use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::time::{Duration, SystemTime};

use crossbeam_channel::{RecvTimeoutError, Sender};
pub use file::LogFile;
pub use filter::{Counts, Fields, Filter, Summary};
pub use reader::Reader;
pub use time::Moment;
pub use verify::Report;

use self::gap::Gap;
use self::writer::{Record, Target};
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

/// Why a record is not in the log.
#[derive(Clone, Debug)]
pub struct Unrecorded {
    path: PathBuf,
    cause: String,
}

impl Unrecorded {
    pub fn too_slow(config: &LogConfig) -> Unrecorded {
        Unrecorded { path: config.path.clone(), cause: "its disk does not answer".to_owned() }
    }
}

impl fmt::Display for Unrecorded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the audit log {} cannot be written: {}", self.path.display(), self.cause)
    }
}

/// Hears, on the writer's thread, that the awaited records with these numbers have reached the system or failed to.
type Listener = Box<dyn Fn(Vec<u64>, Result<(), Unrecorded>) + Send + Sync>;

/// The dispatcher calls these methods, so none but [`Journal::flush`] may wait.
#[derive(Clone)]
pub struct Journal(Arc<Shared>);

struct Shared {
    home: Home,
    listener: Listener,
    is_on: AtomicBool,
    /// Never held across I/O.
    queue: Mutex<Queue>,
    wake: Condvar,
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
    /// A call or a flush waits, so the writer must not.
    is_awaited: bool,
    has_writer: bool,
}

impl Journal {
    /// A journal whose records no one waits for.
    pub fn new(home: &Home) -> Journal {
        Journal::with_listener(home, Box::new(|_, _| {}))
    }

    pub fn with_listener(home: &Home, listener: Listener) -> Journal {
        let (is_on, queue) = (AtomicBool::new(false), Mutex::default());
        Journal(Arc::new(Shared { home: home.clone(), listener, is_on, queue, wake: Condvar::new() }))
    }

    /// Called at start and after every reload. What is queued still goes where it was meant to.
    pub fn configure(&self, config: &LogConfig) {
        let target =
            || Arc::new(Target { file: LogFile::new(&self.0.home, config), max_bytes: config.max_bytes });
        lock(&self.0.queue).target = config.enabled.then(target);
        self.0.is_on.store(config.enabled, Ordering::Relaxed);
    }

    pub fn is_on(&self) -> bool {
        self.0.is_on.load(Ordering::Relaxed)
    }

    /// Adds a record of type `kind`. While the log is off, `fields` is not called.
    pub fn record(&self, kind: &'static str, caller: Option<&Arc<Caller>>, fields: impl FnOnce() -> Object) {
        if self.is_on() {
            self.enqueue(kind, caller, fields(), None);
        }
    }

    /// Adds a record that a call waits for. Returns the outcome if it is known at once; if not, the listener will
    /// get it under `number`.
    pub fn record_awaited(
        &self,
        kind: &'static str,
        caller: &Arc<Caller>,
        fields: Object,
        number: u64,
    ) -> Option<Result<(), Unrecorded>> {
        self.enqueue(kind, Some(caller), fields, Some(number))
    }

    fn enqueue(
        &self,
        kind: &'static str,
        caller: Option<&Arc<Caller>>,
        fields: Object,
        awaited_as: Option<u64>,
    ) -> Option<Result<(), Unrecorded>> {
        let (mut queue, time) = (lock(&self.0.queue), SystemTime::now());
        let Some(target) = queue.target.clone() else { return Some(Ok(())) };
        self.ensure_writer(&mut queue);
        if queue.bytes >= QUEUED_BYTES || !queue.has_writer {
            let cause = if queue.has_writer {
                "records came faster than the disk took them"
            } else {
                "no thread could be started"
            };
            queue.overflow = Gap::join(queue.overflow.take(), Some(Gap::new(1, time, &cause)));
            return Some(Err(Unrecorded { path: target.file.path().to_owned(), cause: cause.to_owned() }));
        }
        let must_wake = awaited_as.is_some() && !std::mem::replace(&mut queue.is_awaited, true);
        queue.bytes += fields.size() + RECORD_OVERHEAD;
        queue.records.push(Record { time, kind, caller: caller.cloned(), fields, target, awaited_as });
        drop(queue);
        if must_wake {
            self.0.wake.notify_one();
        }
        None
    }

    /// Waits until every record is written, or has failed to be.
    pub fn flush(&self) {
        let (done, written) = crossbeam_channel::bounded(0);
        {
            let mut queue = lock(&self.0.queue);
            if !queue.has_writer {
                return;
            }
            queue.flushes.push(done);
            queue.is_awaited = true;
        }
        self.0.wake.notify_one();
        if written.recv_timeout(FLUSH_PATIENCE) == Err(RecvTimeoutError::Timeout) {
            os::note(
                "the audit log's last records are still unwritten: its disk or its lock does not answer",
            );
        }
    }

    fn ensure_writer(&self, queue: &mut Queue) {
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
