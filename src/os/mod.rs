//! Processes, pipes, signals and file modes: the only platform code, and the only `unsafe`.

mod capture;
pub mod files;
mod group;
pub mod pipe;
mod program;
mod reaper;
pub mod sandbox;
pub mod signals;
pub mod socket;
mod sys;

use std::os::fd::AsFd;

pub use capture::{Captured, Ending, capture, capture_started};
pub use group::{Group, spawn};
pub use program::{LINK_OPENER, find_program, shell};
pub use sys::{user_id, write_without_waiting};

/// Tells the operator something on stderr. If no one drains stderr, the line is lost and no one waits.
pub fn note(line: impl std::fmt::Display) {
    let line = format!("toolfunnel: {}\n", crate::common::text::visible_lines(&line.to_string()));
    let _ = write_without_waiting(std::io::stderr().as_fd(), line.as_bytes());
}
