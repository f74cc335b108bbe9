//! Reads one connection: gives each request its limits and deadlines, and notices when the client hangs up.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::accept::Port;
use super::head::{Framing, Head, check_body_size};
use super::{HttpRequest, Response};
use crate::common::{CancelGuard, lock};
use crate::home::settings::Limits;
use crate::os::socket::{Wakeup, wait_readable};

/// Longer than clients and proxies keep an unused connection, so that they are the ones to close it.
const IDLE: Duration = Duration::from_secs(120);
/// Closing a socket that has unread input resets it, which could cost the client our last response.
const DRAIN: Duration = Duration::from_secs(2);
/// In bytes a second. Each time this much of a body arrives, its deadline moves by a second.
const SLOWEST_RATE: f64 = 16_384.0;
/// Each connection keeps a buffer of this size. Most requests fit in it.
const BUFFER_BYTES: usize = 4 << 10;
const CHUNK_LINE_BYTES: u64 = 1024;

impl From<io::Error> for Response {
    fn from(error: io::Error) -> Response {
        if error.kind() == io::ErrorKind::TimedOut {
            Response::refusal(408, "the request came too slowly (limits.slowClientMs in toolfunnel.json)")
        } else {
            Response::refusal(400, "the request was cut short")
        }
    }
}

/// The socket, read with a deadline.
struct Input {
    socket: Arc<TcpStream>,
    /// `None` when the socket is known to have something to read.
    deadline: Option<Instant>,
}

impl Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.deadline.is_some() && wait_readable(Some(&self.socket), None, self.deadline)? == [false; 2] {
            return Err(io::ErrorKind::TimedOut.into());
        }
        (&*self.socket).read(buffer)
    }
}

/// Reads a body, and extends the deadline for what arrives.
struct BodyInput<'a>(&'a mut BufReader<Input>);

impl Read for BodyInput<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        if let Some(deadline) = &mut self.0.get_mut().deadline {
            *deadline += Duration::from_secs_f64(count as f64 / SLOWEST_RATE);
        }
        Ok(count)
    }
}

/// What ended a wait.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    /// By a [`Waker`], perhaps one of an earlier request.
    Woken,
    /// The client has begun its next request.
    Input,
    HangUp,
    Timeout,
}

/// Lets another thread end a wait of the connection's thread. Dropping it wakes that thread too.
/// A session may keep it long after the connection has closed, so it holds no descriptor open.
pub struct Waker(Weak<Wakeup>);

impl Waker {
    pub fn wake(&self) {
        self.0.upgrade().inspect(|wakeup| wakeup.wake());
    }

    /// From now on it does nothing.
    pub fn disable(&mut self) {
        self.0 = Weak::new();
    }
}

impl Drop for Waker {
    fn drop(&mut self) {
        self.wake();
    }
}

pub struct Connection {
    input: BufReader<Input>,
    wakeup: Arc<Wakeup>,
    limits: Limits,
    /// The body of the present request, until it is read.
    unread: Option<Framing>,
}

/// Serves one request after another, until the client or a limit ends the connection.
pub(super) fn serve(socket: TcpStream, port: &Port) -> io::Result<()> {
    let limits = port.site.limits();
    socket.set_nodelay(true)?;
    socket.set_write_timeout(Some(limits.slow_client_ms.get()))?;
    let input = BufReader::with_capacity(BUFFER_BYTES, Input { socket: Arc::new(socket), deadline: None });
    let mut connection = Connection { input, wakeup: Arc::new(Wakeup::new()?), limits, unread: None };
    connection.set_timeout(limits.slow_client_ms.get());
    loop {
        if connection.input.fill_buf()?.is_empty() {
            return Ok(());
        }
        let (head, open) = match connection.begin_request(port) {
            Ok(begun) => begun,
            Err(refusal) => {
                refusal.send_last(connection.socket());
                break;
            }
        };
        let mut request = HttpRequest::new(connection, head, open);
        let is_reusable = request.answer(&*port.site);
        connection = request.connection;
        if !is_reusable {
            break;
        }
        connection.set_timeout(IDLE);
    }
    connection.socket().shutdown(Shutdown::Write)?;
    connection.set_timeout(DRAIN);
    io::copy(&mut connection.input, &mut io::sink()).map(drop)
}

impl Connection {
    fn begin_request(&mut self, port: &Port) -> Result<(Head, CancelGuard), Response> {
        self.limits = port.site.limits();
        self.set_timeout(self.limits.slow_client_ms.get());
        let head = self.read_head()?;
        let open =
            lock(&port.open).clone().ok_or_else(|| Response::refusal(503, "the server is stopping"))?;
        self.unread = Some(head.framing);
        if head.expects_continue && !self.has_whole_body() {
            (&**self.socket()).write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
        }
        Ok((head, open))
    }

    /// Whether all of the unread body arrived with the head.
    pub fn has_whole_body(&self) -> bool {
        matches!(self.unread, Some(Framing::Length(length)) if length <= self.input.buffer().len() as u64)
    }

    pub fn socket(&self) -> &Arc<TcpStream> {
        &self.input.get_ref().socket
    }

    pub fn waker(&self) -> Waker {
        Waker(Arc::downgrade(&self.wakeup))
    }

    /// Waits for a [`Waker`], the client or the deadline. The body must have been read.
    /// A hang-up cannot be seen behind the start of another request.
    pub fn wait(&mut self, deadline: Option<Instant>) -> Activity {
        let socket = self.input.buffer().is_empty().then(|| &**self.socket());
        match wait_readable(socket, Some(&self.wakeup), deadline) {
            Ok([_, true]) => Activity::Woken,
            Ok([true, _]) => {
                self.input.get_mut().deadline = None;
                let has_input = self.input.fill_buf().is_ok_and(|input| !input.is_empty());
                if has_input { Activity::Input } else { Activity::HangUp }
            }
            Ok(_) => Activity::Timeout,
            Err(_) => Activity::HangUp,
        }
    }

    fn set_timeout(&mut self, time: Duration) {
        self.input.get_mut().deadline = Some(Instant::now() + time);
    }

    fn read_head(&mut self) -> Result<Head, Response> {
        let mut gathered = Vec::new();
        loop {
            let (earlier, fresh) = (gathered.len(), self.input.fill_buf()?);
            let count = fresh.len();
            if count == 0 {
                return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
            }
            gathered.extend_from_slice(fresh);
            // A head ends with a line, so one that trickles in is not parsed again for each byte.
            let may_end =
                earlier == 0 || fresh.contains(&b'\n') || gathered.len() >= self.limits.header_bytes.get();
            if may_end && let Some(head) = Head::parse(&gathered, &self.limits)? {
                self.input.consume(head.size - earlier);
                return Ok(head);
            }
            self.input.consume(count);
        }
    }

    /// Copies the body to `out`, unless it has been read already.
    pub(super) fn read_body(&mut self, out: &mut impl Write) -> Result<(), Response> {
        match self.unread.take() {
            None => Ok(()),
            Some(Framing::Length(length)) => Ok(self.read_bytes(length, out)?),
            Some(Framing::Chunked) => self.read_chunks(out),
        }
    }

    fn read_bytes(&mut self, count: u64, out: &mut impl Write) -> io::Result<()> {
        let copied = io::copy(&mut BodyInput(&mut self.input).take(count), out)?;
        if copied == count { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    /// Leaves out the chunks' extensions and trailers.
    fn read_chunks(&mut self, out: &mut impl Write) -> Result<(), Response> {
        let malformed = || Response::refusal(400, "the chunked body is malformed");
        let mut total = 0u64;
        loop {
            let Ok(httparse::Status::Complete((_, size))) = httparse::parse_chunk_size(&self.read_line()?)
            else {
                return Err(malformed());
            };
            total = total.saturating_add(size);
            check_body_size(total, &self.limits)?;
            self.read_bytes(size, out)?;
            let mut trailers_left = if size == 0 { self.limits.headers.get() } else { 0 };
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
}
