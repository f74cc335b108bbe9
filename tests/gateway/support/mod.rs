//! The one helper: a scratch home, a client, and a scriptable upstream.

mod client;
pub mod mock;
mod scratch;

use std::time::{Duration, Instant};

pub use client::{Client, Era, Reply};
pub use scratch::{Ran, Scratch};
pub use serde_json::{Value, json};

/// Far longer than anything takes, so that only a real failure reaches it.
pub const DEADLINE: Duration = Duration::from_secs(60);

/// Waits for something that sends no event, such as a file or the end of a process.
#[track_caller]
pub fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + DEADLINE;
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text:.4000}");
}

#[track_caller]
pub fn assert_lacks(text: &str, part: &str) {
    assert!(!text.contains(part), "{part:?} is in:\n{text:.4000}");
}

/// `base` with the top-level fields of `more`.
pub fn merged(mut base: Value, more: Value) -> Value {
    if let Value::Object(more) = more {
        more.into_iter().for_each(|(key, value)| base[key] = value);
    }
    base
}

/// A zombie that no one has reaped counts as ended.
pub fn is_running(pid: u64) -> bool {
    match std::fs::read_to_string(format!("/proc/{pid}/stat")) {
        Ok(stat) => !stat.contains(") Z "),
        Err(_) => signal(pid, "0"),
    }
}

/// Only for processes that the test started.
pub fn signal(pid: u64, name: &str) -> bool {
    let kill = std::process::Command::new("sh").args(["-c", &format!("kill -{name} {pid}")]).output();
    kill.unwrap().status.success()
}
