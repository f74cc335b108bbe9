//! Threads: named ones that own something, and a pool for short jobs that block.

use std::io;
use std::sync::LazyLock;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

type Job = Box<dyn FnOnce() + Send>;

const IDLE_LIFE: Duration = Duration::from_secs(5);

/// Holds nothing: a send succeeds only when a worker is idle.
static IDLE: LazyLock<(Sender<Job>, Receiver<Job>)> = LazyLock::new(|| crossbeam_channel::bounded(0));

/// Starts a thread that runs until its work is done.
pub fn thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name(name.to_owned()).spawn(work).map(drop)
}

/// Runs `job` on an idle worker or a new one, so that a long job never holds up another.
pub fn run(job: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let Err(refused) = IDLE.0.try_send(Box::new(job)) else { return Ok(()) };
    thread("worker", move || {
        refused.into_inner()();
        while let Ok(job) = IDLE.1.recv_timeout(IDLE_LIFE) {
            job();
        }
    })
}
