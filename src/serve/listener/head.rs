//! Parses a request's head, and checks it against the limits.

use std::borrow::Cow;
use std::collections::BTreeMap;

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
    /// By lower-case name. A repeated header has its values joined by commas, so it cannot pass for any one of
    /// them. As in `target`, bytes beyond printable ASCII are percent-encoded.
    pub headers: BTreeMap<String, String>,
    pub framing: Framing,
    pub is_http_1_0: bool,
    /// The connection closes after the response.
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
        let ascii = |bytes| Cow::from(percent_encode(bytes, CONTROLS));
        let mut headers = BTreeMap::<String, String>::new();
        for httparse::Header { name, value } in request.headers.iter() {
            let entry = headers.entry(name.to_ascii_lowercase());
            entry.and_modify(|earlier| earlier.push_str(", ")).or_default().push_str(&ascii(value));
        }
        let framing = match (headers.get("content-length"), headers.get("transfer-encoding")) {
            (None, None) => Some(Framing::Length(0)),
            (Some(digits), None) if !digits.starts_with('+') => digits.parse().ok().map(Framing::Length),
            (None, Some(coding)) if coding.eq_ignore_ascii_case("chunked") => Some(Framing::Chunked),
            _ => None,
        };
        let unclear = || Response::refusal(400, "give one Content-Length, or Transfer-Encoding: chunked");
        let framing = framing.ok_or_else(unclear)?;
        if let Framing::Length(length) = framing {
            check_body_size(length, limits)?;
        }
        let lists = |name: &str, word: &[u8]| {
            let named = request.headers.iter().filter(|header| header.name.eq_ignore_ascii_case(name));
            let mut items = named.flat_map(|header| header.value.split(|byte| *byte == b','));
            items.any(|item| item.trim_ascii().eq_ignore_ascii_case(word))
        };
        let (method, is_http_1_0) = (request.method.unwrap_or_default().parse(), request.version == Some(0));
        Ok(Head {
            size,
            method: method.map_err(|_| Response::refusal(400, "the method is not valid"))?,
            target: ascii(request.path.unwrap_or_default().as_bytes()).into_owned(),
            headers,
            framing,
            is_http_1_0,
            is_last: is_http_1_0 || lists("connection", b"close"),
            expects_continue: !is_http_1_0 && lists("expect", b"100-continue"),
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
