//! Threads: named ones that own something, and a pool for short jobs that block.

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Select, Sender};

type Job = Box<dyn FnOnce() + Send>;

const IDLE_LIFE: Duration = Duration::from_secs(5);
/// The exit code for an internal error, as in `sysexits.h`.
const PANICKED: i32 = 70;

/// Holds nothing: a send succeeds only when a worker is idle.
static IDLE: LazyLock<(Sender<Job>, Receiver<Job>)> = LazyLock::new(|| crossbeam_channel::bounded(0));

/// Starts a thread that runs until its work is done. The work is [`vital`].
pub fn thread(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    spawn(name, || vital(work))
}

/// Ends the process if `work` panics, since other threads would wait for it without end. The reaper ends the children.
pub fn vital(work: impl FnOnce()) {
    if catch_unwind(AssertUnwindSafe(work)).is_err() {
        std::process::exit(PANICKED);
    }
}

/// Runs `job` on an idle worker or a new one, so that a long job never holds up another. A panic ends only the job.
pub fn run(job: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let Err(refused) = IDLE.0.try_send(Box::new(job)) else { return Ok(()) };
    spawn("worker", move || {
        refused.into_inner()();
        while let Ok(job) = IDLE.1.recv_timeout(IDLE_LIFE) {
            job();
        }
    })
}

/// The next message, or `None` at `deadline` or at the channel's end. A plain `recv` first spins and yields, and on
/// a busy machine each yield costs milliseconds in which no message wakes it.
pub fn receive<T>(channel: &Receiver<T>, deadline: Option<Instant>) -> Option<T> {
    let mut select = Select::new_biased();
    select.recv(channel);
    let ready = match deadline {
        Some(deadline) => select.select_deadline(deadline).ok()?,
        None => select.select(),
    };
    ready.recv(channel).ok()
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().name(name.to_owned()).spawn(work).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_ends_only_its_job_but_in_an_owning_thread_the_process() {
        const IS_CHILD: &str = "PANICKING_CHILD";
        if std::env::var_os(IS_CHILD).is_some() {
            let (done, ended) = crossbeam_channel::bounded::<()>(0);
            run(move || panic!("a job drops {done:?}")).unwrap();
            ended.recv().unwrap_err();
            run(|| thread("owner", || panic!("the job was outlived")).unwrap()).unwrap();
            return std::thread::sleep(Duration::from_secs(60));
        }
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        again.args(["--nocapture", "--exact", std::thread::current().name().unwrap()]).env(IS_CHILD, "1");
        let output = again.output().unwrap();
        assert_eq!(output.status.code(), Some(PANICKED));
        assert!(String::from_utf8_lossy(&output.stderr).contains("the job was outlived"));
    }
}
