//! Writes messages to a pipe, one on each line, without ever making the sender wait.
//!
//! Small messages are gathered and written by the sender itself while the pipe has room, which saves waking
//! another thread. Everything else goes, in order, to a writer thread.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use super::sys;
use crate::common::{lock, workers};
use crate::wire::Message;

/// What a pipe holds, and so the most that one read can give.
pub const CAPACITY: usize = 64 << 10;
const GATHERED_BYTES: usize = 32 << 10;

/// The pipe closes when the last clone is dropped and all is written.
#[derive(Clone)]
pub struct Pipe {
    shared: Arc<Shared>,
    queue: Sender<Queued>,
}

struct Shared {
    /// Senders only ever try this lock.
    end: Mutex<End>,
    /// Bytes that wait for the writer thread.
    backlog: AtomicUsize,
}

struct End {
    file: File,
    /// Older than anything in the queue.
    gathered: Vec<u8>,
}

enum Queued {
    One(Message),
    Batch(Vec<Message>),
    /// The pipe was full: write what is gathered.
    Gathered,
    Close,
}

impl Queued {
    fn size(&self) -> usize {
        match self {
            Queued::One(message) => message.size(),
            Queued::Batch(messages) => messages.iter().map(Message::size).sum(),
            Queued::Gathered | Queued::Close => 1,
        }
    }
}

/// Whether the reader of our stdout has gone.
pub fn is_stdout_closed() -> bool {
    // macOS reports a hang-up only along with an event that was asked for.
    sys::poll([(Some(io::stdout().as_fd()), libc::POLLOUT)], Duration::ZERO)
        .is_ok_and(|[events]| events & (libc::POLLHUP | libc::POLLERR | libc::POLLNVAL) != 0)
}

impl Pipe {
    pub fn to_stdout(on_end: impl FnOnce(io::Result<()>) + Send + 'static) -> io::Result<Pipe> {
        Pipe::new(io::stdout().as_fd().try_clone_to_owned()?, on_end)
    }

    /// `on_end` is called when the pipe has closed, or has broken.
    pub fn new(fd: OwnedFd, on_end: impl FnOnce(io::Result<()>) + Send + 'static) -> io::Result<Pipe> {
        let end = Mutex::new(End { file: fd.into(), gathered: Vec::new() });
        let shared = Arc::new(Shared { end, backlog: AtomicUsize::new(0) });
        // Senders bound this queue by watching `backlog`, which counts bytes and not messages.
        let (queue, queued) = crossbeam_channel::unbounded();
        let writer = Arc::clone(&shared);
        workers::thread("writer", move || on_end(write_queued(&writer, &queued)))?;
        Ok(Pipe { shared, queue })
    }

    /// The message may wait until [`Pipe::flush`].
    pub fn send(&self, message: Message) {
        if self.backlog() == 0
            && let Ok(mut end) = self.shared.end.try_lock()
            && end.gathered.len() + message.size() <= GATHERED_BYTES
        {
            message.write_to(&mut end.gathered).expect("writing to memory cannot fail");
            end.gathered.push(b'\n');
        } else {
            self.enqueue(Queued::One(message));
        }
    }

    pub fn send_batch(&self, messages: Vec<Message>) {
        self.enqueue(Queued::Batch(messages));
    }

    pub fn flush(&self) {
        if self.backlog() > 0 {
            // The writer thread starts with what is gathered.
            return;
        }
        let is_flushed = self.shared.end.try_lock().is_ok_and(|mut end| {
            // An error will come up again in the writer thread, which reports it.
            let written = sys::write_without_waiting(end.file.as_fd(), &end.gathered).unwrap_or(0);
            end.gathered.drain(..written);
            end.gathered.is_empty()
        });
        if !is_flushed {
            self.enqueue(Queued::Gathered);
        }
    }

    /// Ends the writer thread once all that was sent before is written.
    pub fn close(&self) {
        self.enqueue(Queued::Close);
    }

    /// How many bytes the other side has yet to make room for.
    pub fn backlog(&self) -> usize {
        self.shared.backlog.load(Ordering::Acquire)
    }

    fn enqueue(&self, item: Queued) {
        let size = item.size();
        self.shared.backlog.fetch_add(size, Ordering::AcqRel);
        if self.queue.send(item).is_err() {
            self.shared.backlog.fetch_sub(size, Ordering::AcqRel);
        }
    }
}

fn write_queued(shared: &Shared, queue: &Receiver<Queued>) -> io::Result<()> {
    for item in std::iter::from_fn(|| workers::receive(queue, None)).chain([Queued::Gathered]) {
        let End { file, gathered } = &mut *lock(&shared.end);
        file.write_all(&std::mem::take(gathered))?;
        let mut out = BufWriter::with_capacity(GATHERED_BYTES, file);
        let mut written = 0;
        for item in [item].into_iter().chain(queue.try_iter().take(256)) {
            written += item.size();
            match item {
                Queued::One(message) => message.write_to(&mut out)?,
                Queued::Batch(messages) => Message::write_batch(&messages, &mut out)?,
                Queued::Gathered => continue,
                Queued::Close => return out.flush(),
            }
            out.write_all(b"\n")?;
        }
        out.flush()?;
        shared.backlog.fetch_sub(written, Ordering::AcqRel);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::BufRead;

    use super::*;
    use crate::wire::{Object, Packet};

    #[test]
    fn messages_keep_their_order_though_no_one_reads_until_all_are_sent() {
        let (reader, writer) = io::pipe().unwrap();
        let pipe = Pipe::new(writer.into(), Result::unwrap).unwrap();
        let message =
            |n: u64| Message::request(n, "m", Object::new().with("pad", "x".repeat(n.pow(2) as usize)));
        for n in 0..300 {
            pipe.send(message(n));
            pipe.flush();
        }
        drop(pipe);
        let lines: Vec<String> = io::BufReader::new(reader).lines().map(Result::unwrap).collect();
        assert_eq!(lines.len(), 300);
        for (n, line) in (0..).zip(lines) {
            assert!(
                matches!(Packet::decode(line.as_bytes(), 8), Ok(Packet::One(read)) if read == message(n))
            );
        }
    }
}
