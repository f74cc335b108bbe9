//! The audit log: one JSON record a line, each sealed with a hash that covers the one before it.
//!
//! [`Journal::record`] only queues, and a writer thread does the rest. What cannot be queued or written is counted in a `gap` record.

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
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
pub use file::LogFile;
pub use filter::{Counts, Fields, Filter, Summary};
pub use reader::Reader;
pub use time::Moment;
pub use verify::Report;

use self::gap::Gap;
use self::writer::{Batch, Record};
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
const FLUSH_TIMEOUT: Duration = Duration::from_secs(10);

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

impl std::error::Error for Unrecorded {}

/// Is told, on the writer's thread, whether the awaited records with these numbers were written.
type Listener = Box<dyn Fn(Vec<u64>, Result<(), Unrecorded>) + Send + Sync>;

/// The dispatcher calls these methods, so none but [`Journal::flush`] may wait.
#[derive(Clone)]
pub struct Journal {
    shared: Arc<Shared>,
    /// Wakes the writer, which ends when the last clone of this is dropped.
    wake: Sender<()>,
}

struct Shared {
    home: Home,
    listener: Listener,
    /// Never held across I/O.
    queue: Mutex<Queue>,
    woken: Receiver<()>,
}

#[derive(Default)]
struct Queue {
    /// `None` while the log is off.
    file: Option<Arc<LogFile>>,
    /// The writer starts with the first record.
    has_writer: bool,
    batch: Batch,
}

impl Journal {
    /// A journal whose records no one waits for.
    pub fn new(home: &Home) -> Journal {
        Journal::with_listener(home, Box::new(|_, _| {}))
    }

    pub fn with_listener(home: &Home, listener: Listener) -> Journal {
        let (wake, woken) = crossbeam_channel::bounded(1);
        let shared = Shared { home: home.clone(), listener, queue: Mutex::default(), woken };
        Journal { shared: Arc::new(shared), wake }
    }

    /// Called at start and after every reload. What is queued still goes where it was meant to.
    pub fn configure(&self, config: &LogConfig) {
        lock(&self.shared.queue).file =
            config.enabled.then(|| LogFile::new(&self.shared.home, config).into());
    }

    pub fn is_on(&self) -> bool {
        lock(&self.shared.queue).file.is_some()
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
        let (mut queue, time) = (lock(&self.shared.queue), SystemTime::now());
        let Some(file) = queue.file.clone() else { return Some(Ok(())) };
        if !queue.has_writer {
            let shared = Arc::clone(&self.shared);
            queue.has_writer = workers::thread("log", move || writer::run(&shared)).is_ok();
        }
        let cause = if !queue.has_writer {
            "no thread could be started"
        } else if queue.batch.bytes >= QUEUED_BYTES {
            "records came faster than the disk took them"
        } else {
            queue.batch.bytes += fields.size() + RECORD_OVERHEAD;
            queue.batch.records.push(Record {
                time,
                kind,
                caller: caller.cloned(),
                fields,
                file,
                awaited_as,
            });
            drop(queue);
            let _ = self.wake.try_send(());
            return None;
        };
        queue.batch.overflow = Gap::join(queue.batch.overflow.take(), Some(Gap::new(1, time, cause)));
        Some(Err(Unrecorded { path: file.path().to_owned(), cause: cause.to_owned() }))
    }

    /// Waits until every record is written, or has failed to be.
    pub fn flush(&self) {
        if !lock(&self.shared.queue).has_writer {
            return;
        }
        let (done, written) = crossbeam_channel::bounded(0);
        lock(&self.shared.queue).batch.flushes.push(done);
        let _ = self.wake.try_send(());
        if written.recv_timeout(FLUSH_TIMEOUT) == Err(RecvTimeoutError::Timeout) {
            os::note(
                "the audit log's last records are still unwritten: its disk or its lock does not answer",
            );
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
        while !lock(&journal.shared.queue).batch.records.is_empty() {
            std::thread::yield_now();
        }
        lock(&journal.shared.queue).batch.bytes = QUEUED_BYTES - 1;
        (0..4).for_each(|_| journal.record("tool", None, Object::new));
        drop(stall);
        journal.flush();

        let log = std::fs::read_to_string(path).unwrap();
        let records = log.lines().map(|line| Json::parse(line).unwrap().to_object().unwrap());
        assert_eq!(Vec::from_iter(records.map(|record| record.read::<u64>("lost"))), [None, None, Some(3)]);
        std::fs::remove_dir_all(folder).unwrap();
    }
}
