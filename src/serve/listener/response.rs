//! Responses, whole or streamed. A small one leaves in a single write.

use std::io::{self, BufWriter, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::Arc;

use tiny_http::{HTTPVersion, Header, StatusCode};

use crate::common::CancelGuard;
use crate::os;
use crate::wire::{Json, Object};

/// Pieces larger than this go to the socket without a copy.
const GATHERED_BYTES: usize = 16 << 10;

/// Writes a body. It is called twice, first to measure it.
pub type Body<'a> = &'a dyn Fn(&mut dyn Write) -> io::Result<()>;

pub struct Response {
    status: StatusCode,
    headers: Vec<Header>,
    pub(super) body: Vec<u8>,
}

impl Response {
    pub fn new(status: u16) -> Response {
        let response = Response { status: StatusCode(status), headers: Vec::new(), body: Vec::new() };
        response.with("Server", env!("CARGO_PKG_NAME"))
    }

    pub fn json(status: u16, body: impl Into<Json>) -> Response {
        Response::new(status).with_body("application/json", body.into().text())
    }

    /// `{"error": cause}`.
    pub fn refusal(status: u16, cause: &str) -> Response {
        Response::json(status, Object::of("error", cause))
    }

    /// Adds a header. Whatever is not printable ASCII is left out of `value`.
    pub fn with(mut self, name: &'static str, value: &str) -> Response {
        let value: Vec<u8> = value.bytes().filter(|byte| (b' '..=b'~').contains(byte)).collect();
        self.headers.extend(Header::from_bytes(name, value));
        self
    }

    pub fn with_body(self, media_type: &str, body: impl Into<Vec<u8>>) -> Response {
        Response { body: body.into(), ..self.with("Content-Type", media_type) }
    }

    /// Refuses input that is no valid request, and ends the connection's output.
    pub(super) fn send_last(mut self, mut socket: &TcpStream) {
        let body = std::mem::take(&mut self.body);
        let _ = self.print_head(body.len(), true).and_then(|head| socket.write_all(&[head, body].concat()));
        let _ = socket.shutdown(Shutdown::Write);
    }

    pub(super) fn print_head(self, body_length: usize, is_last: bool) -> io::Result<Vec<u8>> {
        let mut head = Vec::with_capacity(512);
        tiny_http::Response::new(self.status, self.headers, io::empty(), Some(body_length), None)
            .with_chunked_threshold(usize::MAX)
            .raw_print(&mut head, HTTPVersion(1, 1), &[], true, None)?;
        if is_last {
            // tiny_http lets no one set this header.
            head.splice(head.len() - 2.., *b"Connection: close\r\n\r\n");
        }
        Ok(head)
    }

    /// `framing` is the header that says how the body will end.
    pub(super) fn write_stream_head(&self, framing: &str, out: &mut dyn Write) -> io::Result<()> {
        write!(out, "HTTP/1.1 {} {}\r\n", self.status.0, self.status.default_reason_phrase())?;
        self.headers.iter().try_for_each(|header| write!(out, "{header}\r\n"))?;
        write!(out, "{framing}\r\n\r\n")
    }
}

/// Lets a thread that must not wait answer a request.
pub struct Responder {
    socket: Arc<TcpStream>,
    /// What the socket did not take of the response.
    pub unsent: Vec<u8>,
    _open: CancelGuard,
}

impl Responder {
    pub(super) fn new(socket: Arc<TcpStream>, open: CancelGuard) -> Responder {
        Responder { socket, unsent: Vec::new(), _open: open }
    }

    /// Sends as much as the socket takes at once, and says whether that was all.
    pub fn begin(&mut self, response: Response, body: Body<'_>) -> io::Result<bool> {
        let mut bytes = response.print_head(measure(body)?, false)?;
        body(&mut bytes)?;
        // An error will come up again when the rest is sent.
        let sent = os::socket::send_without_waiting(&self.socket, &bytes).unwrap_or(0);
        self.unsent = bytes.split_off(sent);
        Ok(self.unsent.is_empty())
    }
}

pub(super) fn send(socket: &TcpStream, body: Body<'_>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(GATHERED_BYTES, socket);
    let sent = body(&mut out).and_then(|()| out.flush());
    // Dropping it would wait for a stalled client once more.
    drop(out.into_parts());
    sent
}

pub(super) fn measure(body: Body<'_>) -> io::Result<usize> {
    struct ByteCount(usize);
    impl Write for ByteCount {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut count = ByteCount(0);
    body(&mut count).map(|()| count.0)
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use super::*;
    use crate::common::Cancel;

    /// More than a socket holds.
    const BODY_BYTES: usize = 32 << 20;

    #[test]
    fn a_responder_does_not_wait_for_a_full_socket_and_the_rest_follows() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let mut responder = Responder::new(Arc::new(listener.accept().unwrap().0), Cancel::new().0);
        assert!(!responder.begin(Response::new(200), &|out| out.write_all(&vec![b'x'; BODY_BYTES])).unwrap());
        std::thread::spawn(move || (&*responder.socket).write_all(&responder.unsent));
        let response = io::read_to_string(client).unwrap();
        assert_eq!(response.split_once("\r\n\r\n").unwrap().1.len(), BODY_BYTES);
    }
}
