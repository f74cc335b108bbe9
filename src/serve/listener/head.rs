//! Parses a request's head, and checks it against the limits.

use std::borrow::Cow;

use percent_encoding::{CONTROLS, percent_encode};

use super::{Method, Response};
use crate::home::settings::Limits;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    Length(u64),
    Chunked,
}

pub struct Head {
    /// How many bytes of the input it took.
    pub size: usize,
    pub method: Method,
    pub target: String,
    /// In order. As in `target`, bytes beyond printable ASCII are percent-encoded.
    pub headers: Vec<(String, String)>,
    pub framing: Framing,
    pub is_http_1_0: bool,
    pub is_last: bool,
    pub expects_continue: bool,
}

impl Head {
    /// `None` if `input` ends before the head does.
    pub fn parse(input: &[u8], limits: &Limits) -> Result<Option<Head>, Response> {
        let too_much = |limit: usize, unit: &str, key: &str| {
            let cause = format!("the head has over {limit} {unit} (limits.{key} in toolfunnel.json)");
            Response::refusal(431, &cause)
        };
        let (most_bytes, most_headers) = (limits.header_bytes.get(), limits.headers.get());
        let input = &input[..input.len().min(most_bytes)];
        let lines = memchr::memchr_iter(b'\n', input).take(most_headers).count();
        let mut headers = vec![httparse::EMPTY_HEADER; lines];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(input) {
            Ok(httparse::Status::Complete(size)) => Head::check(&request, size, limits).map(Some),
            Ok(httparse::Status::Partial) if input.len() < most_bytes => Ok(None),
            Ok(httparse::Status::Partial) => Err(too_much(most_bytes, "bytes", "headerBytes")),
            Err(httparse::Error::TooManyHeaders) => Err(too_much(most_headers, "headers", "headers")),
            Err(httparse::Error::Version) => Err(Response::refusal(505, "only HTTP/1.0 and 1.1 are served")),
            Err(error) => Err(Response::refusal(400, &format!("this is not a plain HTTP request: {error}"))),
        }
    }

    fn check(request: &httparse::Request<'_, '_>, size: usize, limits: &Limits) -> Result<Head, Response> {
        let is_http_1_0 = request.version == Some(0);
        let (mut framing, mut is_last, mut expects_continue) = (None, is_http_1_0, false);
        for httparse::Header { name, value } in request.headers.iter() {
            let is = |wanted: &str| name.eq_ignore_ascii_case(wanted);
            let has = |word: &[u8]| {
                value.split(|byte| *byte == b',').any(|part| part.trim_ascii().eq_ignore_ascii_case(word))
            };
            if is("content-length") || is("transfer-encoding") {
                let declared = if is("content-length") { length(value) } else { chunked(value) };
                if declared.is_none() || std::mem::replace(&mut framing, declared).is_some() {
                    let cause = "give one Content-Length, or Transfer-Encoding: chunked";
                    return Err(Response::refusal(400, cause));
                }
            }
            is_last |= is("connection") && has(b"close");
            expects_continue |= is("expect") && has(b"100-continue") && !is_http_1_0;
        }
        if let Some(Framing::Length(length)) = framing {
            check_body_size(length, limits)?;
        }
        let ascii = |bytes| Cow::from(percent_encode(bytes, CONTROLS)).into_owned();
        let method = request.method.unwrap_or_default().parse();
        Ok(Head {
            size,
            method: method.map_err(|_| Response::refusal(400, "the method is not valid"))?,
            target: ascii(request.path.unwrap_or_default().as_bytes()),
            headers: request.headers.iter().map(|sent| (sent.name.to_owned(), ascii(sent.value))).collect(),
            framing: framing.unwrap_or(Framing::Length(0)),
            is_http_1_0,
            is_last,
            expects_continue,
        })
    }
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
