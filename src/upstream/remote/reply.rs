//! The messages in an HTTP response, whether it is JSON or a stream of events.

use std::io::{self, BufReader, Read};

use ureq::BodyReader;

use crate::common::http::{Response, explain};
use crate::wire::sse::{Event, Events, Position};
use crate::wire::{Bounds, Malformed, Packet};

pub type Stream = Events<BufReader<BodyReader<'static>>>;
pub type Reading = Result<Packet, Malformed>;

pub struct Reply {
    /// `None` once a JSON body has been read.
    body: Option<Body>,
    bounds: Bounds,
}

enum Body {
    Json(ureq::Body),
    Events(Stream),
}

impl Reply {
    pub fn new(response: Response, bounds: Bounds) -> Reply {
        let body = if is_stream(&response) {
            Body::Events(events(response, bounds))
        } else {
            Body::Json(response.into_body())
        };
        Reply { body: Some(body), bounds }
    }

    /// The next body or event. The error says how the connection broke.
    pub fn next(&mut self, position: &mut Position) -> Result<Option<Reading>, String> {
        self.read(position).map_err(|error| explain(&error.into()))
    }

    fn read(&mut self, position: &mut Position) -> io::Result<Option<Reading>> {
        if let Some(Body::Events(events)) = &mut self.body {
            while let Some(event) = events.next(position)? {
                if event.is_message() {
                    return Ok(Some(decode(&event, self.bounds)));
                }
            }
        }
        let Some(Body::Json(body)) = self.body.take() else { return Ok(None) };
        let (limit, mut bytes) = (self.bounds.bytes, Vec::new());
        let is_too_large = body.content_length().is_some_and(|length| length > limit as u64)
            || body.into_reader().take((limit as u64).saturating_add(1)).read_to_end(&mut bytes)? > limit;
        if is_too_large {
            return Ok(Some(Err(Malformed::too_large(&[], limit))));
        }
        Ok((!bytes.is_empty()).then(|| Packet::decode(&bytes, self.bounds.nesting)))
    }
}

pub fn is_stream(response: &Response) -> bool {
    response.body().mime_type().is_some_and(|kind| kind.eq_ignore_ascii_case("text/event-stream"))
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

/// Reads what little follows an acknowledgement, so that its connection can be used again.
pub fn discard(response: Response) {
    if response.body().content_length().is_some_and(|length| length <= 4096) || response.status() == 202 {
        let _ = io::copy(&mut response.into_body().into_reader().take(4096), &mut io::sink());
    }
}
