//! Reads one connection: gives each request its limits and deadlines, and notices when the client hangs up.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::hall::{BUFFERED_BODY, Lane};
use super::head::{Framing, Head, check_body_size};
use super::request::{Calm, Visit};
use super::{Connection, Response};
use crate::common::{Cancel, lock};
use crate::home::settings::Limits;

/// Longer than clients and proxies keep an unused connection, so that they are the ones to close it.
const IDLE: Duration = Duration::from_secs(120);
/// Closing a socket that has unread input resets it, which could cost the client our last response.
const DRAIN: Duration = Duration::from_secs(2);
/// Each this many bytes of a body put its deadline off by a second.
const SLOWEST_RATE: f64 = 16_384.0;
/// Each connection has this for as long as it lasts. Most requests fit.
const BUFFER_BYTES: usize = 4 << 10;
/// The most of a body that is read at once.
const PIECE_BYTES: u64 = 128 << 10;
const CHUNK_LINE_BYTES: u64 = 1024;

/// Why a connection ends.
enum Exit {
    Quietly,
    With(Response),
}

impl From<Response> for Exit {
    fn from(response: Response) -> Exit {
        Exit::With(response)
    }
}

impl From<io::Error> for Exit {
    fn from(error: io::Error) -> Exit {
        if !is_timeout(&error) {
            return Exit::Quietly;
        }
        Response::refusal(408, "the request came too slowly (limits.slowClientMs in toolfunnel.json)").into()
    }
}

fn is_timeout(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut)
}

/// How long reading may take.
#[derive(Clone, Copy)]
enum Wait {
    Until(Instant),
    Each(Duration),
}

/// The socket, never read without a limit on the wait.
struct Input {
    connection: Arc<Connection>,
    wait: Wait,
    /// As the socket has it. A request that comes in one piece never changes it.
    timeout: Duration,
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let left = match self.wait {
            Wait::Until(deadline) => deadline.saturating_duration_since(Instant::now()),
            Wait::Each(patience) => patience,
        };
        if left.is_zero() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        if std::mem::replace(&mut self.timeout, left) != left {
            self.connection.socket.set_read_timeout(Some(left))?;
        }
        loop {
            match (&self.connection.socket).read(buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                read => return read,
            }
        }
    }
}

struct Doorman {
    connection: Arc<Connection>,
    input: BufReader<Input>,
}

pub fn attend(connection: Arc<Connection>) {
    let patience = connection.port.site.limits().slow_client_ms.get();
    let _ = connection.socket.set_nodelay(true).and(connection.socket.set_write_timeout(Some(patience)));
    let wait = Wait::Until(Instant::now() + patience);
    let input = Input { connection: Arc::clone(&connection), wait, timeout: Duration::ZERO };
    let mut doorman = Doorman { connection, input: BufReader::with_capacity(BUFFER_BYTES, input) };
    if doorman.input.fill_buf().is_err() {
        return;
    }
    let exit = std::iter::repeat_with(|| doorman.pass_request()).find_map(Result::err);
    if let Some(Exit::With(response)) = exit {
        doorman.connection.turn_away(response);
        doorman.allow(DRAIN);
        let _ = io::copy(&mut doorman.input, &mut io::sink());
    }
}

impl Doorman {
    /// Passes in a request, and returns when it is answered and the next has begun to arrive.
    fn pass_request(&mut self) -> Result<(), Exit> {
        let port = Arc::clone(&self.connection.port);
        let (limits, ticket) = (port.site.limits(), port.hall.ticket());
        self.allow(limits.slow_client_ms.get());
        let head = self.read_head(ticket, &limits)?;
        let unavailable = |cause: String| Exit::from(Response::refusal(503, &cause));
        let open =
            lock(&port.open).clone().ok_or_else(|| unavailable("the server is stopping".to_owned()))?;
        let lane =
            port.hall.lane().map_err(|error| unavailable(format!("the server is short of room: {error}")))?;
        let came_whole =
            matches!(head.framing, Framing::Length(length) if length <= self.input.buffer().len() as u64);
        let is_small = came_whole && matches!(head.framing, Framing::Length(..=BUFFERED_BODY));
        if head.expects_continue && !came_whole {
            (&self.connection.socket).write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
        }

        let ((present, hang_up), (answering, answered)) = (Cancel::new(), Cancel::new());
        let (is_last, is_http_1_0, calm) = (head.is_last, head.is_http_1_0, Arc::default());
        let expected = port.hall.expect(
            ticket,
            Visit {
                connection: Arc::clone(&self.connection),
                lane: (!is_small).then(|| Arc::clone(&lane)),
                arrived: Instant::now(),
                hang_up,
                calm: Calm(Arc::downgrade(&calm)),
                is_http_1_0,
                is_last,
                came_whole,
                _unanswered: [answering, open],
            },
        );
        if let Err(exit) = self.pass(head, &lane, &limits) {
            // The worker's read fails, and it leaves the answer to us.
            lane.spoil();
            drop(expected);
            answered.wait(DRAIN);
            return Err(exit);
        }
        drop(lane);
        self.await_news(limits.keep_alive_ms.get().min(IDLE));
        drop(calm);
        let has_next = self.await_next(&answered);
        if !has_next {
            drop(present);
            // What was sent in full is still served, as a notification must be.
            answered.wait(DRAIN);
        }
        if has_next && !is_last { Ok(()) } else { Err(Exit::Quietly) }
    }

    fn allow(&mut self, time: Duration) {
        self.input.get_mut().wait = Wait::Until(Instant::now() + time);
    }

    fn read_head(&mut self, ticket: u64, limits: &Limits) -> Result<Head, Exit> {
        let mut gathered = Vec::new();
        loop {
            let (earlier, fresh) = (gathered.len(), self.input.fill_buf()?);
            let count = fresh.len();
            if count == 0 {
                return Err(Exit::Quietly);
            }
            gathered.extend_from_slice(fresh);
            // A head ends with a line, so one that trickles in is not parsed again for each byte.
            let may_end =
                earlier == 0 || fresh.contains(&b'\n') || gathered.len() >= limits.header_bytes.get();
            if may_end && let Some(head) = Head::parse(&gathered, ticket, limits)? {
                self.input.consume(head.size - earlier);
                return Ok(head);
            }
            self.input.consume(count);
        }
    }

    fn pass(&mut self, head: Head, lane: &Lane, limits: &Limits) -> Result<(), Exit> {
        let mut out = head.rewritten;
        match head.framing {
            Framing::Length(length) => self.pass_bytes(length, &mut out, lane)?,
            Framing::Chunked => self.pass_chunks(&mut out, lane, limits)?,
        }
        Ok(lane.send(&mut out)?)
    }

    /// Adds `left` bytes of input to `out`, which is sent on before any wait for more.
    fn pass_bytes(&mut self, mut left: u64, out: &mut Vec<u8>, lane: &Lane) -> Result<(), Exit> {
        while left > 0 {
            if self.input.buffer().is_empty() || out.len() > BUFFER_BYTES {
                lane.send(out)?;
            }
            let filled = out.len();
            out.resize(filled + left.min(PIECE_BYTES) as usize, 0);
            let count = self.input.read(&mut out[filled..])?;
            if count == 0 {
                return Err(Exit::Quietly);
            }
            out.truncate(filled + count);
            left -= count as u64;
            if let Wait::Until(deadline) = &mut self.input.get_mut().wait {
                *deadline += Duration::from_secs_f64(count as f64 / SLOWEST_RATE);
            }
        }
        Ok(())
    }

    /// Passes chunks on without their extensions and trailers.
    fn pass_chunks(&mut self, out: &mut Vec<u8>, lane: &Lane, limits: &Limits) -> Result<(), Exit> {
        let malformed = || Exit::from(Response::refusal(400, "the chunked body is malformed"));
        let mut total = 0u64;
        loop {
            let Ok(httparse::Status::Complete((_, size))) = httparse::parse_chunk_size(&self.read_line()?)
            else {
                return Err(malformed());
            };
            total = total.saturating_add(size);
            check_body_size(total, limits)?;
            write!(out, "{size:x}\r\n")?;
            self.pass_bytes(size, out, lane)?;
            out.extend_from_slice(b"\r\n");
            let mut trailers_left = if size == 0 { limits.headers.get() } else { 0 };
            while self.read_line()? != b"\r\n" {
                trailers_left = trailers_left.checked_sub(1).ok_or_else(malformed)?;
            }
            if size == 0 {
                return Ok(());
            }
        }
    }

    fn read_line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        self.input.by_ref().take(CHUNK_LINE_BYTES).read_until(b'\n', &mut line)?;
        Ok(line)
    }

    /// Returns when more has come, the client is gone, or `patience` has run out.
    fn await_news(&mut self, patience: Duration) {
        self.input.get_mut().wait = Wait::Each(patience);
        let _ = self.input.fill_buf();
    }

    /// False if the client is gone or idle. Reading on while the worker answers shows a hang-up at once.
    fn await_next(&mut self, answered: &Cancel) -> bool {
        self.input.get_mut().wait = Wait::Each(IDLE);
        loop {
            let was_answered = answered.is_set();
            match self.input.fill_buf() {
                Ok([_, ..]) => break,
                Err(error) if is_timeout(&error) && !was_answered => {}
                Ok([]) | Err(_) => return false,
            }
        }
        let _ = answered.signal().recv();
        true
    }
}
