//! Checks a request's head, and writes it again in a form that tiny_http is known to handle.

use std::io::Write;

use percent_encoding::{CONTROLS, percent_encode};

use super::Response;
use crate::home::settings::Limits;

/// The first header that tiny_http sees. It names the request among those that doormen have passed in.
const TICKET: &str = "Ticket";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    Length(u64),
    Chunked,
}

pub struct Head {
    /// How many bytes of the input it took.
    pub size: usize,
    /// What tiny_http is given.
    pub rewritten: Vec<u8>,
    pub framing: Framing,
    pub is_http_1_0: bool,
    pub is_last: bool,
    pub expects_continue: bool,
}

impl Head {
    /// `None` if `input` ends before the head does.
    pub fn parse(input: &[u8], ticket: u64, limits: &Limits) -> Result<Option<Head>, Response> {
        let too_much = |limit: usize, unit: &str, key: &str| {
            Response::refusal(
                431,
                &format!("the head has over {limit} {unit} (limits.{key} in toolfunnel.json)"),
            )
        };
        let (most_bytes, most_headers) = (limits.header_bytes.get(), limits.headers.get());
        let input = &input[..input.len().min(most_bytes)];
        let lines = memchr::memchr_iter(b'\n', input).take(most_headers).count();
        let mut headers = vec![httparse::EMPTY_HEADER; lines];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(input) {
            Ok(httparse::Status::Complete(size)) => Head::rewrite(&request, size, ticket, limits).map(Some),
            Ok(httparse::Status::Partial) if input.len() < most_bytes => Ok(None),
            Ok(httparse::Status::Partial) => Err(too_much(most_bytes, "bytes", "headerBytes")),
            Err(httparse::Error::TooManyHeaders) => Err(too_much(most_headers, "headers", "headers")),
            Err(httparse::Error::Version) => Err(Response::refusal(505, "only HTTP/1.0 and 1.1 are served")),
            Err(error) => Err(Response::refusal(400, &format!("this is not a plain HTTP request: {error}"))),
        }
    }

    fn rewrite(
        request: &httparse::Request<'_, '_>,
        size: usize,
        ticket: u64,
        limits: &Limits,
    ) -> Result<Head, Response> {
        let is_http_1_0 = request.version == Some(0);
        let (mut framing, mut is_last, mut expects_continue) = (None, is_http_1_0, false);
        // tiny_http takes nothing but ASCII.
        let ascii = |bytes| percent_encode(bytes, CONTROLS);
        let (method, path) = (request.method.unwrap_or_default(), request.path.unwrap_or_default());
        let mut out = Vec::with_capacity(size + 512);
        let _ = write!(out, "{method} {} HTTP/1.1\r\n{TICKET}: {ticket}\r\n", ascii(path.as_bytes()));
        for httparse::Header { name, value } in request.headers.iter() {
            let is = |wanted: &str| name.eq_ignore_ascii_case(wanted);
            let has = |word: &[u8]| {
                value.split(|byte| *byte == b',').any(|part| part.trim_ascii().eq_ignore_ascii_case(word))
            };
            if is("content-length") || is("transfer-encoding") {
                let declared = if is("content-length") { length(value) } else { chunked(value) };
                if declared.is_none() || std::mem::replace(&mut framing, declared).is_some() {
                    return Err(Response::refusal(
                        400,
                        "give one Content-Length, or Transfer-Encoding: chunked",
                    ));
                }
            } else if is("connection") {
                is_last |= has(b"close");
            } else if is("expect") {
                expects_continue = has(b"100-continue") && !is_http_1_0;
            } else {
                let _ = write!(out, "{name}: {}\r\n", ascii(value));
            }
        }
        let framing = framing.unwrap_or(Framing::Length(0));
        let _ = match framing {
            Framing::Length(length) => {
                check_body_size(length, limits)?;
                write!(out, "Content-Length: {length}\r\n\r\n")
            }
            Framing::Chunked => write!(out, "Transfer-Encoding: chunked\r\n\r\n"),
        };
        Ok(Head { size, rewritten: out, framing, is_http_1_0, is_last, expects_continue })
    }
}

pub fn ticket_of(request: &tiny_http::Request) -> Option<u64> {
    request.headers().first().filter(|header| header.field.equiv(TICKET))?.value.as_str().parse().ok()
}

pub fn check_body_size(size: u64, limits: &Limits) -> Result<(), Response> {
    let most = limits.message_bytes.get();
    if size <= most as u64 {
        return Ok(());
    }
    let cause = format!("the body is larger than {most} bytes (limits.messageBytes in toolfunnel.json)");
    Err(Response::refusal(413, &cause))
}

fn length(value: &[u8]) -> Option<Framing> {
    let digits = str::from_utf8(value).ok().filter(|digits| !digits.starts_with('+'))?;
    digits.parse().ok().map(Framing::Length)
}

fn chunked(value: &[u8]) -> Option<Framing> {
    value.eq_ignore_ascii_case(b"chunked").then_some(Framing::Chunked)
}
