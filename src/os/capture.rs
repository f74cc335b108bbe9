//! Runs a program to its end on the calling thread, feeding and draining it side by side.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use super::group::{Group, wait_until};
use super::sys;
use crate::common::Cancel;

/// How often a silent program is checked for exit and cancellation.
const TICK: Duration = Duration::from_millis(25);
/// Only the end of stderr is kept.
const STDERR_BYTES: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Exited(i32),
    Signalled(i32),
    TimedOut(Duration),
    /// It printed more than this many bytes.
    Flooded(usize),
    Cancelled,
}

impl From<ExitStatus> for Ending {
    fn from(status: ExitStatus) -> Ending {
        status.code().map_or_else(|| Ending::Signalled(status.signal().unwrap_or_default()), Ending::Exited)
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Ending::Exited(code) => write!(f, "exited with code {code}"),
            Ending::Signalled(signal) => write!(f, "was killed by signal {signal}"),
            Ending::TimedOut(after) => write!(f, "timed out after {after:?}"),
            Ending::Flooded(limit) => {
                write!(
                    f,
                    "was stopped at its output limit of {limit} bytes (limits.outputBytes in toolfunnel.json)"
                )
            }
            Ending::Cancelled => f.write_str("was cancelled"),
        }
    }
}

#[derive(Debug)]
pub struct Captured {
    pub ending: Ending,
    pub stdout: String,
    pub stderr: String,
}

/// One of the child's outputs: the pipe while it is open, and what came through it.
struct Output {
    pipe: Option<File>,
    bytes: Vec<u8>,
}

impl Output {
    fn new(pipe: Option<impl Into<OwnedFd>>) -> Output {
        Output { pipe: pipe.map(|pipe| File::from(pipe.into())), bytes: Vec::new() }
    }

    fn read(&mut self, chunk: &mut [u8]) {
        match self.pipe.as_mut().map(|pipe| pipe.read(chunk)) {
            Some(Ok(count @ 1..)) => self.bytes.extend_from_slice(&chunk[..count]),
            _ => self.pipe = None,
        }
    }
}

/// Runs `command` with `input` on its stdin. Unless it ends by itself, its whole group is killed.
pub fn capture(
    command: &mut Command,
    input: &[u8],
    timeout: Duration,
    output_limit: usize,
    cancel: &Cancel,
) -> io::Result<Captured> {
    capture_started(Group::spawn(command)?, input, timeout, output_limit, cancel)
}

/// Like [`capture`], for a program that has just been started.
pub fn capture_started(
    (mut child, group): (Child, Group),
    input: &[u8],
    timeout: Duration,
    output_limit: usize,
    cancel: &Cancel,
) -> io::Result<Captured> {
    let mut outputs = [Output::new(child.stdout.take()), Output::new(child.stderr.take())];
    let ending = feed_and_drain(&mut child, input, &mut outputs, timeout, output_limit, cancel);
    if let Ok(Ending::Exited(_) | Ending::Signalled(_)) = ending {
        group.release();
    } else {
        group.kill();
        child.wait()?;
    }
    let [mut stdout, stderr] = outputs.map(|output| String::from_utf8_lossy(&output.bytes).into_owned());
    if let Ok(Ending::Flooded(limit)) = ending {
        stdout.truncate(stdout.floor_char_boundary(limit));
    }
    Ok(Captured { ending: ending?, stdout, stderr })
}

fn feed_and_drain(
    child: &mut Child,
    mut input: &[u8],
    [stdout, stderr]: &mut [Output; 2],
    timeout: Duration,
    output_limit: usize,
    cancel: &Cancel,
) -> io::Result<Ending> {
    let started = Instant::now();
    let mut stdin = child.stdin.take();
    let mut chunk = [0; 32 << 10];
    let mut exit = None;
    loop {
        if let Some(pipe) = &stdin {
            // A program is free to close its stdin unread.
            input = sys::write_without_waiting(pipe.as_fd(), input).map_or(&[], |written| &input[written..]);
            stdin.take_if(|_| input.is_empty());
        }
        let is_closed = stdin.is_none() && stdout.pipe.is_none() && stderr.pipe.is_none();
        let watched = [
            (stdin.as_ref().map(AsFd::as_fd), libc::POLLOUT),
            (stdout.pipe.as_ref().map(AsFd::as_fd), libc::POLLIN),
            (stderr.pipe.as_ref().map(AsFd::as_fd), libc::POLLIN),
        ];
        let wait = if is_closed || exit.is_some() { Duration::ZERO } else { TICK };
        let [_, has_stdout, has_stderr] = sys::poll(watched, wait)?.map(|events| events != 0);
        if has_stdout {
            stdout.read(&mut chunk);
        }
        if has_stderr {
            stderr.read(&mut chunk);
            let excess = stderr.bytes.len().saturating_sub(STDERR_BYTES);
            let split_character =
                stderr.bytes[excess..].iter().take_while(|&&byte| byte & 0xc0 == 0x80).count();
            stderr.bytes.drain(..excess + split_character);
        }
        if stdout.bytes.len() > output_limit {
            return Ok(Ending::Flooded(output_limit));
        }
        // The pipes may stay open in a background process, so the exit decides, once they are drained.
        match exit {
            Some(status) if !has_stdout && !has_stderr => return Ok(Ending::from(status)),
            None if is_closed => {
                wait_until(Instant::now() + TICK, || !matches!(child.try_wait(), Ok(None)));
            }
            _ => {}
        }
        exit = child.try_wait()?;
        if cancel.is_set() {
            return Ok(Ending::Cancelled);
        }
        if started.elapsed() >= timeout {
            return Ok(Ending::TimedOut(timeout));
        }
    }
}
