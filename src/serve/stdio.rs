//! Serves the client that launched us, on stdin and stdout.

use std::io::{self, BufReader, IsTerminal, Read};
use std::os::fd::AsFd;
use std::time::Duration;

use crate::common::{Cancel, CancelGuard, workers};
use crate::dispatch::{Client, Handle, Outlet, Via};
use crate::gate::{Caller, Front};
use crate::os;
use crate::pipe::{Inflow, Pipe};
use crate::wire::{Frame, Frames, Malformed, Message, Packet};

/// With this many bytes unread by the client, we read no more from it.
const UNREAD_BYTES: usize = 64 << 20;
/// Once the gateway has stopped, the last replies are given up when none has been read for this long.
const LINGER: Duration = Duration::from_secs(5);
const HANG_UP_POLL: Duration = Duration::from_millis(100);

/// Dropping this waits for the last replies to be written.
pub struct Serving {
    pipe: Pipe,
    written: Cancel,
}

impl Drop for Serving {
    fn drop(&mut self) {
        self.pipe.close();
        let mut unread = usize::MAX;
        while !self.written.is_set() && self.pipe.backlog() < unread {
            unread = self.pipe.backlog();
            self.written.wait(LINGER);
        }
    }
}

/// Serves in the background, and stops the gateway when the client has gone and has been answered.
pub fn start(handle: &Handle, profiles: Vec<String>) -> io::Result<Serving> {
    if io::stdin().is_terminal() {
        os::note(
            "waiting for an MCP client's messages on stdin. Press Ctrl-D to stop, or see `toolfunnel --help`.",
        );
    }
    let (writing, written) = Cancel::new();
    let stopper = handle.clone();
    let pipe = Pipe::new(io::stdout().as_fd().try_clone_to_owned()?, move |_| {
        drop(writing);
        stopper.stop();
    })?;
    let input = Input {
        stdin: Inflow::new(io::stdin().as_fd().try_clone_to_owned()?),
        handle: handle.clone(),
        pipe: pipe.clone(),
    };
    let client = handle.open(Caller::local(Front::Stdio, profiles), Some(Outlet::Pipe(pipe.clone())));
    let (stopper, (gathering, gathered)) = (handle.clone(), Cancel::new());
    workers::thread("stdin", move || {
        read_messages(input, &client, gathering);
        let answered = client.end_input();
        // A client that has closed both pipes is gone, and its calls are cancelled.
        while !answered.is_set() && !os::is_hung_up(io::stdout().as_fd()) {
            answered.wait(HANG_UP_POLL);
        }
        drop(client);
        let _ = gathered.signal().recv();
        stopper.stop();
    })?;
    Ok(Serving { pipe, written })
}

struct Input {
    stdin: Inflow,
    handle: Handle,
    pipe: Pipe,
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.pipe.backlog() > UNREAD_BYTES {
            std::thread::sleep(Duration::from_millis(10));
        }
        let count = self.stdin.read(buffer)?;
        // Every call in these bytes was sent before this look at the files, so none is judged by an older policy.
        self.handle.config();
        Ok(count)
    }
}

/// `gathering` is held until every batch has its answer.
fn read_messages(input: Input, client: &Client, gathering: CancelGuard) {
    let (handle, pipe) = (input.handle.clone(), input.pipe.clone());
    let bounds = || handle.last_config().settings.limits.bounds();
    let mut frames = Frames::new(BufReader::with_capacity(os::USUAL_PIPE_BYTES, input));
    while let Ok(Some(frame)) = frames.next(|| bounds().bytes) {
        let packet = match frame {
            Frame::Whole(bytes) => Packet::decode(bytes, bounds().nesting),
            Frame::TooLarge { head } => Err(Malformed::too_large(head, bounds().bytes)),
        };
        frames.release();
        match packet {
            Ok(Packet::One(message)) => client.send(Ok(message), Via::default()),
            Ok(Packet::Batch(items)) => pass_batch(items, client, pipe.clone(), gathering.clone()),
            Err(broken) => client.send(Err(broken), Via::default()),
        }
    }
}

fn pass_batch(items: Vec<Result<Message, Malformed>>, client: &Client, pipe: Pipe, gathering: CancelGuard) {
    let (exchange, messages) = Outlet::channel();
    if let Err(error) = client.send_batch(items, &Via { exchange: Some(exchange), ..Via::default() }) {
        return client.send(Err(Malformed { id: None, is_response: false, error }), Via::default());
    }
    let gather = move || {
        let mut responses = Vec::new();
        for message in messages {
            if let Message::Response { .. } = message {
                responses.push(message);
            } else {
                pipe.send(message);
                pipe.flush();
            }
        }
        if !responses.is_empty() {
            pipe.send_batch(responses);
        }
        drop(gathering);
    };
    workers::run(gather).unwrap_or_else(|error| os::note(format_args!("a batch goes unanswered: {error}")));
}
