//! Every child leads a process group, so that it can be stopped together with whatever it started.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::{reaper, sys};
use crate::common::{lock, workers};

/// How long a group gets to end by itself, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(1);

/// Starts `command`. macOS cannot make a pipe and mark it close-on-exec in one step, so a child that another thread
/// started at that moment would keep the pipe open. There, children start one at a time.
pub fn spawn(command: &mut Command) -> io::Result<Child> {
    static STARTING: Mutex<()> = Mutex::new(());
    let _alone = (!cfg!(target_os = "linux")).then(|| lock(&STARTING));
    command.spawn()
}

/// A child and its descendants. Until this is dropped, the reaper knows of them.
pub struct Group {
    id: libc::pid_t,
    on_drop: Vec<Box<dyn FnOnce() + Send + Sync>>,
}

impl Group {
    /// Starts `command` with all three streams piped.
    pub fn spawn(command: &mut Command) -> io::Result<(Child, Group)> {
        let (child, group, ()) = Group::spawn_with(command, |command| Ok((spawn(command)?, ())))?;
        Ok((child, group))
    }

    /// Every tool, hook and upstream is started here, by `start`.
    pub(super) fn spawn_with<T>(
        command: &mut Command,
        start: impl FnOnce(&mut Command) -> io::Result<(Child, T)>,
    ) -> io::Result<(Child, Group, T)> {
        reaper::ensure()?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let (child, more) = start(command)?;
        let id = child.id().cast_signed();
        reaper::watch(id);
        Ok((child, Group { id, on_drop: Vec::new() }, more))
    }

    pub fn on_drop(&mut self, clean_up: impl FnOnce() + Send + Sync + 'static) {
        self.on_drop.push(Box::new(clean_up));
    }

    /// Waits for the group to end, then sends SIGTERM, then SIGKILL. Another thread must be reaping the leader.
    pub fn stop(&self) {
        for signal in [libc::SIGTERM, libc::SIGKILL] {
            if wait_until(Instant::now() + GRACE, || !self.is_alive()) {
                return;
            }
            sys::signal_group(self.id, signal);
        }
    }

    pub fn kill(&self) {
        sys::signal_group(self.id, libc::SIGKILL);
    }

    /// Lets what the leader left in the background run on, for no longer than the gateway does.
    pub(super) fn release(self) {
        if self.is_alive() {
            // The system may reuse an empty group's number, so the reaper must be told when the group ends.
            let _ = workers::thread("background", move || {
                while self.is_alive() {
                    std::thread::sleep(GRACE);
                }
            });
        }
    }

    fn is_alive(&self) -> bool {
        sys::signal_group(self.id, 0)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        reaper::forget(self.id);
        self.on_drop.drain(..).for_each(|clean_up| clean_up());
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
