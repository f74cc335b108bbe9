//! Properties of request heads, and of a connection on a real loopback port.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::head::Head;
use super::{HttpRequest, Listener, Response, Served, Site};
use crate::common::lock;
use crate::fuzz::Property;
use crate::home::settings::Limits;

const REQUESTS: &[&str] = &[
    "POST /mcp?a=é HTTP/1.1\r\nHost: é\r\nContent-Length: 2\r\n\r\n{}GET / HTTP/1.0\n\n",
    "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n2;x\r\n{}\r\n0\r\nT: 1\r\n\r\n",
    "GET / HTTP/1.1\r\nConnection: upgrade, close\r\nX:\t\r\nContent-Length: 65\r\n\r\n",
];

pub const ALL: &[Property] = &[
    Property {
        name: "head",
        check: a_head_ends_at_one_place_and_holds_only_printable_text,
        examples: REQUESTS,
    },
    Property {
        name: "connection",
        check: a_site_gets_only_whole_requests_within_the_limits,
        examples: REQUESTS,
    },
];

const BODY_BYTES: usize = 64;

fn limits() -> Limits {
    let [message_bytes, header_bytes, headers] =
        [BODY_BYTES, 256, 8].map(|count| NonZeroUsize::new(count).unwrap());
    Limits { message_bytes, header_bytes, headers, ..Limits::default() }
}

fn a_head_ends_at_one_place_and_holds_only_printable_text(input: &[u8]) {
    let Ok(Some(head)) = Head::parse(input, &limits()) else { return };
    assert!(head.size <= 256 && matches!(Head::parse(&input[..head.size - 1], &limits()), Ok(None)));
    let texts = head.headers.iter().flat_map(|(name, value)| [name, value]).chain([&head.target]);
    assert!(texts.flat_map(|text| text.bytes()).all(|byte| (b' '..=b'~').contains(&byte)));
    let is_framing = |name: &str| ["content-length", "transfer-encoding"].contains(&&*name.to_lowercase());
    let framings = head.headers.iter().filter(|(name, _)| is_framing(name));
    assert!(framings.flat_map(|(_, values)| values.split(',')).count() <= 1);
}

/// Notes the length of each body that it gets.
#[derive(Default)]
struct Recorder(Mutex<Vec<usize>>);

impl Site for Recorder {
    fn limits(&self) -> Limits {
        limits()
    }

    fn serve(&self, request: &mut HttpRequest) -> Served {
        let body = request.read_body()?;
        lock(&self.0).push(body.len());
        request.respond(Response::new(202))
    }
}

fn a_site_gets_only_whole_requests_within_the_limits(input: &[u8]) {
    thread_local! {
        static PORT: (Arc<Recorder>, Listener) = {
            let recorder = Arc::new(Recorder::default());
            (Arc::clone(&recorder), Listener::start(TcpListener::bind("127.0.0.1:0").unwrap(), recorder).unwrap())
        };
    }
    let bodies = PORT.with(|(recorder, listener)| {
        let mut socket = TcpStream::connect(listener.address()).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let _ = socket.write_all(input).and_then(|()| socket.shutdown(Shutdown::Write));
        let ending = socket.read_to_end(&mut Vec::new());
        assert!(!ending.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock), "it hangs");
        std::mem::take(&mut *lock(&recorder.0))
    });
    assert!(bodies.iter().all(|&length| length <= BODY_BYTES));
    assert!(bodies.is_empty() || matches!(Head::parse(input, &limits()), Ok(Some(_))));
}
