//! The messages in an HTTP response, whether it is JSON or a stream of events.

use std::io::{self, BufReader, Read};

use ureq::BodyReader;
use ureq::http::StatusCode;

use crate::common::http::Response;
use crate::wire::sse::{Event, Events, Position};
use crate::wire::{Bounds, Malformed, Packet};

pub type Stream = Events<BufReader<BodyReader<'static>>>;
pub type Reading = Result<Packet, Malformed>;

pub enum Reply {
    /// The body is `None` once it has been read.
    Json(Option<ureq::Body>, Bounds),
    Events(Stream, Bounds),
}

impl Reply {
    pub fn new(response: Response, bounds: Bounds) -> Reply {
        if is_stream(&response) {
            Reply::Events(events(response, bounds), bounds)
        } else {
            Reply::Json(Some(response.into_body()), bounds)
        }
    }

    /// The next body or event.
    pub fn next(&mut self, position: &mut Position) -> io::Result<Option<Reading>> {
        match self {
            Reply::Json(body, bounds) => body.take().map_or(Ok(None), |body| read_body(body, *bounds)),
            Reply::Events(events, bounds) => loop {
                match events.next(position)? {
                    Some(event) if !event.is_message() => {}
                    event => return Ok(event.map(|event| decode(&event, *bounds))),
                }
            },
        }
    }
}

fn read_body(body: ureq::Body, Bounds { bytes: limit, nesting }: Bounds) -> io::Result<Option<Reading>> {
    let mut bytes = Vec::new();
    let is_too_large = body.content_length().is_some_and(|length| length > limit as u64)
        || body.into_reader().take((limit as u64).saturating_add(1)).read_to_end(&mut bytes)? > limit;
    if is_too_large {
        return Ok(Some(Err(Malformed::too_large(&[], limit))));
    }
    Ok((!bytes.is_empty()).then(|| Packet::decode(&bytes, nesting)))
}

fn is_stream(response: &Response) -> bool {
    response.body().mime_type().is_some_and(|kind| kind.eq_ignore_ascii_case("text/event-stream"))
}

pub fn opens_stream(response: &Response) -> bool {
    response.status().is_success() && is_stream(response)
}

pub fn events(response: Response, bounds: Bounds) -> Stream {
    Events::new(BufReader::with_capacity(16 << 10, response.into_body().into_reader()), bounds.bytes)
}

pub fn decode(event: &Event, bounds: Bounds) -> Reading {
    if event.is_too_large {
        return Err(Malformed::too_large(&event.data, bounds.bytes));
    }
    Packet::decode(&event.data, bounds.nesting)
}

/// Reads the short body of an acknowledgement, so that its connection can be used again.
pub fn discard(response: Response) -> StatusCode {
    let status = response.status();
    if response.body().content_length().is_some_and(|length| length <= 4096) || status == 202 {
        let _ = io::copy(&mut response.into_body().into_reader().take(4096), &mut io::sink());
    }
    status
}
