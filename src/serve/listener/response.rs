//! Responses, whole or streamed. A small one leaves in a single write.

use std::io::{self, BufWriter, Write};
use std::net::TcpStream;

use tiny_http::{HTTPVersion, Header, StatusCode};

use super::Request;
use crate::wire::{Json, Object};

/// Pieces larger than this go to the socket without a copy.
const GATHERED_BYTES: usize = 16 << 10;

/// Writes a body. It is called twice, first to measure it.
pub type Body<'a> = &'a dyn Fn(&mut dyn Write) -> io::Result<()>;

pub struct Response {
    status: StatusCode,
    headers: Vec<Header>,
    body: Vec<u8>,
}

/// What the request asks of its response.
#[derive(Clone, Copy)]
pub(super) struct Manner {
    pub is_last: bool,
    pub is_head: bool,
}

impl Manner {
    pub const LAST: Manner = Manner { is_last: true, is_head: false };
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
        Response::json(status, Object::new().with("error", cause))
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

    pub(super) fn send(mut self, socket: &TcpStream, manner: Manner) -> io::Result<()> {
        let body = std::mem::take(&mut self.body);
        self.send_with(&|out| out.write_all(&body), socket, manner)
    }

    pub(super) fn send_with(self, body: Body<'_>, socket: &TcpStream, manner: Manner) -> io::Result<()> {
        let head = self.head(measure(body)?, manner)?;
        send(socket, &|out| {
            out.write_all(&head).and_then(|()| if manner.is_head { Ok(()) } else { body(out) })
        })
    }

    pub(super) fn into_bytes(self, body: Body<'_>, manner: Manner) -> io::Result<Vec<u8>> {
        let mut text = Vec::with_capacity(512);
        body(&mut text)?;
        let mut bytes = self.head(text.len(), manner)?;
        bytes.extend_from_slice(if manner.is_head { &[] } else { &text });
        Ok(bytes)
    }

    fn head(self, body_length: usize, manner: Manner) -> io::Result<Vec<u8>> {
        let mut head = Vec::with_capacity(512);
        tiny_http::Response::new(self.status, self.headers, io::empty(), Some(body_length), None)
            .with_chunked_threshold(usize::MAX)
            .raw_print(&mut head, HTTPVersion(1, 1), &[], true, None)?;
        if manner.is_last {
            // tiny_http lets no one set this header.
            head.splice(head.len() - 2.., *b"Connection: close\r\n\r\n");
        }
        Ok(head)
    }
}

/// The body of a response under way. Dropping it without [`Stream::end`] closes the connection.
pub struct Stream {
    request: Request,
    /// An HTTP/1.0 client reads until the connection closes.
    is_chunked: bool,
}

impl Stream {
    pub(super) fn open(request: Request, response: &Response, is_chunked: bool) -> io::Result<Stream> {
        send(request.socket(), &|out| {
            write!(out, "HTTP/1.1 {} {}\r\n", response.status.0, response.status.default_reason_phrase())?;
            response.headers.iter().try_for_each(|header| write!(out, "{header}\r\n"))?;
            write!(
                out,
                "{}\r\n\r\n",
                if is_chunked { "Transfer-Encoding: chunked" } else { "Connection: close" }
            )
        })?;
        Ok(Stream { request, is_chunked })
    }

    /// Sends a piece, which must not be empty. Fails if the client is gone, or has stopped reading.
    pub fn send(&mut self, piece: Body<'_>) -> io::Result<()> {
        if !self.is_chunked {
            return send(self.request.socket(), piece);
        }
        send(self.request.socket(), &|out| {
            write!(out, "{:x}\r\n", measure(piece)?)?;
            piece(out)?;
            out.write_all(b"\r\n")
        })
    }

    pub fn end(mut self) {
        if !self.is_chunked || self.request.socket().write_all(b"0\r\n\r\n").is_ok() {
            self.request.mark_answered();
        }
    }
}

fn send(socket: &TcpStream, body: Body<'_>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(GATHERED_BYTES, socket);
    let sent = body(&mut out).and_then(|()| out.flush());
    // Dropping it would wait for a stalled client once more.
    drop(out.into_parts());
    sent
}

fn measure(body: Body<'_>) -> io::Result<usize> {
    struct Tally(usize);
    impl Write for Tally {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0 += bytes.len();
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut tally = Tally(0);
    body(&mut tally).map(|()| tally.0)
}
