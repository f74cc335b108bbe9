//! A server that is our child process.

use std::collections::VecDeque;
use std::io::{self, BufRead, BufReader, Read};
use std::process::{ChildStderr, ChildStdout, Command};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use regex_lite::Regex;

use super::connection::{CONGESTED_BYTES, Transport};
use super::router::{self, Router};
use super::{Hello, UpstreamEvent};
use crate::common::{Cancel, lock, text, workers};
use crate::home::expose::Process;
use crate::home::regex;
use crate::os::pipe::{self, Pipe};
use crate::os::{self, Ending, Group};
use crate::sandbox::{self, Sandbox};
use crate::wire::mirror::Headers;
use crate::wire::{Bounds, Frame, Frames, Malformed, Message, Packet};

/// The longest time between a child's exit and the end of its pipes.
const PIPE_DELAY: Duration = Duration::from_millis(500);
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
    router: Arc<Router>,
    /// The upstream's id, if it has a sandbox.
    confined_as: Option<String>,
    /// The end of its stderr, and whatever it put on stdout that was no message.
    tail: Mutex<VecDeque<String>>,
    /// Set once its exit has been reported.
    exit_reported: Cancel,
}

impl Stdio {
    pub fn spawn(hello: &Hello, process: &Process, router: Arc<Router>) -> io::Result<Stdio> {
        if !process.cwd.is_dir() {
            return Err(io::Error::other(format!("its cwd {} is not a folder", process.cwd.display())));
        }
        let search_path = process.env.get(std::ffi::OsStr::new("PATH")).map(AsRef::as_ref);
        let program = os::find_program(&process.command, search_path, &process.cwd)?;
        let mut command = Command::new(&program);
        command.args(&process.args).env_clear().envs(&process.env).current_dir(&process.cwd);
        let started = match Sandbox::of(&hello.home, process) {
            Some(sandbox) => sandbox.spawn(command, &hello.journal, &router.secrets),
            None => Group::spawn(&mut command),
        };
        let confined_as = process.sandbox.as_ref().map(|confinement| confinement.name.clone());
        started
            .and_then(|started| Stdio::start_threads(started, confined_as, hello.bounds, router))
            .map_err(|error| io::Error::other(format!("{}: {error}", program.display())))
    }

    fn start_threads(
        (mut process, group): (std::process::Child, Group),
        confined_as: Option<String>,
        bounds: Bounds,
        router: Arc<Router>,
    ) -> io::Result<Stdio> {
        let streams = process.stdin.take().zip(process.stdout.take()).zip(process.stderr.take());
        let ((stdin, stdout), stderr) = streams.expect("a group's streams are piped");
        let ((unreported, exit_reported), (draining, drained)) = (Cancel::new(), Cancel::new());
        let child = Arc::new(Child { router, confined_as, tail: Mutex::default(), exit_reported });

        let writer = Arc::clone(&child);
        let stdin = Pipe::new(stdin.into(), move |end| {
            end.unwrap_or_else(|_| writer.report_unless_it_exits("closed its stdin"))
        });
        // From here on, an early return stops the child.
        let transport = Stdio { stdin: stdin.inspect_err(|_| group.kill())?, group: Arc::new(group), child };

        let waiter = Arc::clone(&transport.child);
        workers::thread("upstream-exit", move || {
            let ending = process.wait().map(|status| Ending::from(status).to_string());
            drained.wait(PIPE_DELAY);
            waiter.report(ending.unwrap_or_else(|error| format!("was lost: {error}")));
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
                    let read = Packet::decode(without_escapes(bytes), bounds.nesting);
                    if matches!(read, Err(Malformed { is_response: false, .. })) {
                        self.remember(bytes);
                    }
                    read
                }
                Frame::TooLarge { head } => match Malformed::too_large(head, bounds.bytes) {
                    answer @ Malformed { id: Some(_), is_response: true, .. } => Err(answer),
                    // Some call may have lost its answer, and we cannot tell which.
                    Malformed { error, .. } => return self.report(format!("was stopped: {}", error.message)),
                },
            };
            frames.release();
            for mut item in router::items(read) {
                if let (Some(name), Ok(Message::Response { outcome, .. })) = (&self.confined_as, &mut item) {
                    match outcome {
                        Ok(result) => sandbox::explain_result(name, result),
                        Err(error) => sandbox::explain(name, &mut error.message),
                    }
                }
                self.router.receive(item, None);
            }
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
        let line = self.router.secrets.mask(String::from_utf8_lossy(line).trim());
        if !line.is_empty() {
            let mut tail = lock(&self.tail);
            tail.push_back(text::visible(&text::shorten(&line, TAIL_LINE_CHARS)));
            if tail.len() > TAIL_LINES {
                tail.pop_front();
            }
            drop(tail);
            (self.router.listener)(UpstreamEvent::Printed);
        }
    }

    /// An exit code says more than a closed pipe.
    fn report_unless_it_exits(&self, symptom: &str) {
        self.exit_reported.wait(2 * PIPE_DELAY);
        self.report(symptom.to_owned());
    }

    fn report(&self, mut ending: String) {
        let tail = lock(&self.tail).make_contiguous().join("\n");
        if !tail.is_empty() {
            ending += &format!(". Its last output:\n{tail}");
        }
        if let Some(name) = &self.confined_as {
            sandbox::explain(name, &mut ending);
        }
        self.router.close(&ending);
    }
}

/// `line` without the terminal escapes at its ends, as a shell's start-up files or a progress bar leave them.
fn without_escapes(line: &[u8]) -> &[u8] {
    /// Control sequences, strings such as a window title, other escapes, and control characters (ECMA-48).
    const ESCAPES: &str =
        r"(?:\x1b\[[0-?]*[ -/]*[@-~]|\x1b[\]P_^][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b[ -/]*[0-~]|[\x00- ])*";
    static LEADING: LazyLock<Regex> = LazyLock::new(|| regex(&format!("^{ESCAPES}")));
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

    fn is_congested(&self) -> bool {
        self.stdin.backlog() >= CONGESTED_BYTES
    }

    fn stderr_tail(&self) -> Vec<String> {
        lock(&self.child.tail).iter().cloned().collect()
    }
}

impl Drop for Stdio {
    /// Its stdin closes with this, which tells a server to exit.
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
