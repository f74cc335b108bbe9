//! Serves the client that launched us, on stdin and stdout.

use std::io::{self, BufReader, IsTerminal, Read};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::common::{Cancel, lock, workers};
use crate::dispatch::{Client, Deliver, Handle, Outlet, Via};
use crate::gate::{Caller, Front};
use crate::os;
use crate::os::pipe::{self, Pipe};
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
    let pipe = Pipe::to_stdout(move |_| {
        drop(writing);
        stopper.stop();
    })?;
    let input = Input { stdin: io::stdin(), handle: handle.clone(), pipe: pipe.clone() };
    let client = handle.open(Caller::local(Front::Stdio, profiles), Some(Outlet::Pipe(pipe.clone())));
    let stopper = handle.clone();
    workers::thread("stdin", move || {
        read_messages(input, &client);
        let answered = client.end_input();
        // A client that has closed both pipes is gone, and its calls are cancelled.
        while !answered.is_set() && !pipe::is_stdout_closed() {
            answered.wait(HANG_UP_POLL);
        }
        drop(client);
        stopper.stop();
    })?;
    Ok(Serving { pipe, written })
}

struct Input {
    stdin: io::Stdin,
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

fn read_messages(input: Input, client: &Client) {
    let (handle, pipe) = (input.handle.clone(), input.pipe.clone());
    let bounds = || handle.last_config().settings.limits.bounds();
    let mut frames = Frames::new(BufReader::with_capacity(pipe::CAPACITY, input));
    while let Ok(Some(frame)) = frames.next(|| bounds().bytes) {
        let packet = match frame {
            Frame::Whole(bytes) => Packet::decode(bytes, bounds().nesting),
            Frame::TooLarge { head } => Err(Malformed::too_large(head, bounds().bytes)),
        };
        frames.release();
        match packet {
            Ok(Packet::One(message)) => client.send(Ok(message), Via::default()),
            Ok(Packet::Batch(items)) => {
                let batch =
                    Outlet::Custom(Arc::new(Batch { pipe: pipe.clone(), responses: Mutex::default() }));
                if let Err(error) = client.send_batch(items, &Via { exchange: Some(batch), ..Via::default() })
                {
                    client.send(Err(Malformed { id: None, is_response: false, error }), Via::default());
                }
            }
            Err(broken) => client.send(Err(broken), Via::default()),
        }
    }
}

/// Collects the responses to a batch, and sends them as one array when the dispatcher drops it.
struct Batch {
    pipe: Pipe,
    responses: Mutex<Vec<Message>>,
}

impl Deliver for Batch {
    fn send(&self, message: Message) -> Result<(), Message> {
        match message {
            Message::Response { .. } => lock(&self.responses).push(message),
            _ => self.pipe.send(message),
        }
        Ok(())
    }

    fn is_congested(&self) -> bool {
        Outlet::Pipe(self.pipe.clone()).is_congested()
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        let responses = std::mem::take(&mut *lock(&self.responses));
        if !responses.is_empty() {
            self.pipe.send_batch(responses);
        }
    }
}
