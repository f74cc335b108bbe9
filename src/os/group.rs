//! Every child leads a process group, so that it can be stopped together with whatever it started.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::{reaper, sys};
use crate::common::workers;

/// How long a group gets to end by itself, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);

/// A child and its descendants. Until this is dropped, the reaper knows of them.
pub struct Group(libc::pid_t);

impl Group {
    /// Starts `command` with all three streams piped. This is the only place that starts a tool, hook or upstream.
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Group)> {
        reaper::ensure()?;
        let child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0)
            .spawn()?;
        let group = child.id().cast_signed();
        reaper::watch(group);
        Ok((child, Group(group)))
    }

    /// Waits for the group to end, then sends SIGTERM, then SIGKILL. Another thread must be reaping the leader.
    pub fn stop(&self) {
        for signal in [libc::SIGTERM, libc::SIGKILL] {
            if wait_until(Instant::now() + GRACE, || !self.is_alive()) {
                return;
            }
            sys::signal_group(self.0, signal);
        }
    }

    pub fn kill(&self) {
        sys::signal_group(self.0, libc::SIGKILL);
    }

    /// Lets what the leader left in the background run on, for no longer than the gateway does.
    pub(super) fn release(self) {
        if self.is_alive() {
            // An empty group's number may be given to a stranger, so the reaper has to hear of its end.
            let _ = workers::thread("background", move || {
                while self.is_alive() {
                    std::thread::sleep(GRACE);
                }
            });
        }
    }

    fn is_alive(&self) -> bool {
        sys::signal_group(self.0, 0)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        reaper::forget(self.0);
    }
}

/// Polls `is_done`, often at first. POSIX has no way to wait for a group, or for a child with a timeout.
pub(super) fn wait_until(deadline: Instant, mut is_done: impl FnMut() -> bool) -> bool {
    let mut pause = Duration::from_micros(20);
    while !is_done() {
        if Instant::now() >= deadline {
            return false;
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(10));
    }
    true
}
