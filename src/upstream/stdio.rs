//! A server that is our child process.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};
use std::process::{ChildStderr, ChildStdout, Command};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use regex_lite::Regex;

use super::transport::{Deliver, Transport, TransportEvent};
use crate::common::{Cancel, lock, text, workers};
use crate::home::expose::Process;
use crate::home::{Home, Secrets};
use crate::journal::Journal;
use crate::os::pipe::{self, Pipe};
use crate::os::{self, Ending, Group};
use crate::sandbox::{self, Sandbox};
use crate::wire::mirror::Headers;
use crate::wire::{Bounds, Frame, Frames, Malformed, Message, Packet};

/// The longest time between a child's exit and the end of its pipes.
const EXIT_SPREAD: Duration = Duration::from_millis(500);
const TAIL_LINES: usize = 10;
const TAIL_LINE_CHARS: usize = 400;
const LONGEST_STDERR_LINE: u64 = 64 << 10;

pub struct Stdio {
    stdin: Pipe,
    group: Arc<Group>,
    child: Arc<Child>,
}

/// What the child's threads share.
struct Child {
    deliver: Deliver,
    /// The upstream's id, if it has a sandbox.
    confined_as: Option<String>,
    secrets: Secrets,
    /// The end of its stderr, and whatever it put on stdout that was no message.
    tail: Mutex<VecDeque<String>>,
    /// Set once its exit has been reported.
    exit_reported: Cancel,
}

impl Stdio {
    pub fn spawn(
        home: &Home,
        journal: &Journal,
        process: &Process,
        secrets: &Secrets,
        bounds: Bounds,
        deliver: Deliver,
    ) -> Result<Stdio, String> {
        if !process.cwd.is_dir() {
            return Err(format!("cannot start: its cwd {} is not a folder", process.cwd.display()));
        }
        let search_path = process.env.get(std::ffi::OsStr::new("PATH")).map(AsRef::as_ref);
        let program = os::find_program(&process.command, search_path, &process.cwd)
            .map_err(|cause| format!("cannot start: {cause}"))?;
        let mut command = Command::new(&program);
        command.args(&process.args).env_clear().envs(&process.env).current_dir(&process.cwd);
        let started = match Sandbox::of(home, process) {
            Some(sandbox) => sandbox.spawn(command, journal, secrets),
            None => Group::spawn(&mut command),
        };
        let confined_as = process.sandbox.as_ref().map(|confinement| confinement.name.clone());
        started
            .and_then(|started| Stdio::start_threads(started, confined_as, secrets, bounds, deliver))
            .map_err(|error| format!("cannot start: {}: {error}", program.display()))
    }

    fn start_threads(
        (mut process, group): (std::process::Child, Group),
        confined_as: Option<String>,
        secrets: &Secrets,
        bounds: Bounds,
        deliver: Deliver,
    ) -> io::Result<Stdio> {
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (process.stdin.take(), process.stdout.take(), process.stderr.take())
        else {
            unreachable!("a group's streams are piped")
        };
        let (unreported, exit_reported) = Cancel::new();
        let (draining, drained) = Cancel::new();
        let child = Arc::new(Child {
            deliver,
            confined_as,
            secrets: secrets.clone(),
            tail: Mutex::default(),
            exit_reported,
        });

        let writer = Arc::clone(&child);
        let stdin = Pipe::new(stdin.into(), move |end| {
            end.unwrap_or_else(|_| writer.report_unless_it_exits("closed its stdin"))
        });
        // From here on, an early return stops the child.
        let transport = Stdio { stdin: stdin.inspect_err(|_| group.kill())?, group: Arc::new(group), child };

        let waiter = Arc::clone(&transport.child);
        workers::thread("upstream-exit", move || {
            let ending = process
                .wait()
                .map_or_else(|error| format!("was lost: {error}"), |status| Ending::from(status).to_string());
            drained.wait(EXIT_SPREAD);
            waiter.report(&ending);
            drop(unreported);
        })?;
        let (reader, reading) = (Arc::clone(&transport.child), draining.clone());
        workers::thread("upstream-out", move || {
            reader.read_messages(stdout, bounds);
            drop(reading);
            reader.report_unless_it_exits("closed its stdout");
        })?;
        let drain = Arc::clone(&transport.child);
        workers::thread("upstream-err", move || {
            let _ = drain.read_stderr(stderr);
            drop(draining);
        })?;
        Ok(transport)
    }
}

impl Child {
    fn read_messages(&self, stdout: ChildStdout, bounds: Bounds) {
        let mut frames = Frames::new(BufReader::with_capacity(pipe::CAPACITY, stdout));
        while let Ok(Some(frame)) = frames.next(|| bounds.bytes) {
            let read = match frame {
                Frame::Whole(bytes) => {
                    Packet::decode(without_escapes(bytes), bounds.nesting).inspect_err(|broken| {
                        if !broken.is_response {
                            self.remember(bytes);
                        }
                    })
                }
                Frame::TooLarge { head } => match Malformed::too_large(head, bounds.bytes) {
                    answer @ Malformed { id: Some(_), is_response: true, .. } => Err(answer),
                    // Some call may have lost its answer, and we cannot tell which.
                    Malformed { error, .. } => {
                        return self.report(&format!("was stopped: {}", error.message));
                    }
                },
            };
            frames.release();
            TransportEvent::all_in(read, None).for_each(|heard| self.pass_on(heard));
        }
    }

    fn read_stderr(&self, stderr: ChildStderr) -> io::Result<()> {
        let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
        loop {
            line.clear();
            let length = stderr.by_ref().take(LONGEST_STDERR_LINE).read_until(b'\n', &mut line)?;
            if length == 0 {
                return Ok(());
            }
            self.remember(&line);
            if length as u64 == LONGEST_STDERR_LINE && !line.ends_with(b"\n") {
                stderr.skip_until(b'\n')?;
            }
        }
    }

    fn remember(&self, line: &[u8]) {
        // Masked before it is cut, or half a secret would stay.
        let line = self.secrets.mask(String::from_utf8_lossy(line).trim());
        if !line.is_empty() {
            let mut tail = lock(&self.tail);
            tail.push_back(text::visible(&text::shorten(&line, TAIL_LINE_CHARS)));
            if tail.len() > TAIL_LINES {
                tail.pop_front();
            }
            drop(tail);
            self.pass_on(TransportEvent::Printed);
        }
    }

    /// An exit code says more than a closed pipe.
    fn report_unless_it_exits(&self, symptom: &str) {
        self.exit_reported.wait(2 * EXIT_SPREAD);
        self.report(symptom);
    }

    fn report(&self, ending: &str) {
        let tail = lock(&self.tail).make_contiguous().join("\n");
        let cause =
            if tail.is_empty() { ending.to_owned() } else { format!("{ending}. Its last output:\n{tail}") };
        self.pass_on(TransportEvent::Closed(cause));
    }

    /// Adds a hint to each failure that the sandbox may have caused.
    fn pass_on(&self, mut heard: TransportEvent) {
        if let Some(name) = &self.confined_as {
            match &mut heard {
                TransportEvent::Message {
                    message: Message::Response { outcome: Ok(result), .. }, ..
                } => {
                    sandbox::explain_result(name, result);
                }
                TransportEvent::Message {
                    message: Message::Response { outcome: Err(error), .. }, ..
                } => {
                    sandbox::explain(name, &mut error.message);
                }
                TransportEvent::Closed(cause) => sandbox::explain(name, cause),
                _ => {}
            }
        }
        (self.deliver)(heard);
    }
}

/// `line` without the terminal escapes at its ends, as a shell's start-up files or a progress bar leave them.
fn without_escapes(line: &[u8]) -> &[u8] {
    /// Control sequences, strings such as a window title, other escapes, and control characters (ECMA-48).
    const ESCAPES: &str =
        r"(?:\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]P_^][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]|[\x00- ])*";
    static LEADING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("^{ESCAPES}")).expect("the regex is valid"));
    let is_plain =
        line.first().is_none_or(|first| !first.is_ascii_control()) && memchr::memchr(0x1b, line).is_none();
    let Some(text) = (!is_plain).then(|| str::from_utf8(line).ok()).flatten() else { return line };
    let skip = |text: &'_ str| LEADING.find(text).map_or(0, |escapes| escapes.end());
    let text = &text[skip(text)..];
    // JSON cannot hold a raw escape character, so the first one begins the trailing ones.
    let end = text.find('\x1b').filter(|at| at + skip(&text[*at..]) == text.len());
    &text.as_bytes()[..end.unwrap_or(text.len())]
}

impl Transport for Stdio {
    fn send(&self, message: Message, _mirrored: Headers) {
        self.stdin.send(message);
    }

    fn flush(&self) {
        self.stdin.flush();
    }

    fn backlog(&self) -> usize {
        self.stdin.backlog()
    }

    fn stderr_tail(&self) -> Vec<String> {
        lock(&self.child.tail).iter().cloned().collect()
    }
}

impl Drop for Stdio {
    /// Its stdin closes with this, which is a server's cue to exit.
    fn drop(&mut self) {
        let (group, child) = (Arc::clone(&self.group), Arc::clone(&self.child));
        let stopping = workers::run(move || {
            group.stop();
            drop((group, child));
        });
        if stopping.is_err() {
            self.group.kill();
        }
    }
}
