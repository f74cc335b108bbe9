//! Properties of request heads, and of the doorman on a real loopback port.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::head::Head;
use super::{Listener, Request, Response, Site};
use crate::common::lock;
use crate::fuzz::Property;
use crate::home::settings::Limits;

const REQUESTS: &[&str] = &[
    "POST /mcp?a=é HTTP/1.1\r\nHost: é\r\nTicket: 1\r\nContent-Length: 2\r\n\r\n{}GET / HTTP/1.0\n\n",
    "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n2;x\r\n{}\r\n0\r\nT: 1\r\n\r\n",
    "GET / HTTP/1.1\r\nConnection: upgrade, close\r\nX:\t\r\nContent-Length: 65\r\n\r\n",
];

pub const ALL: &[Property] = &[
    Property { name: "head", check: a_rewritten_head_can_be_read_in_only_one_way, examples: REQUESTS },
    Property {
        name: "doorman",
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

fn a_rewritten_head_can_be_read_in_only_one_way(input: &[u8]) {
    let Ok(Some(head)) = Head::parse(input, 7, &limits()) else { return };
    assert!(head.size <= 256 && matches!(Head::parse(&input[..head.size - 1], 7, &limits()), Ok(None)));
    let text = str::from_utf8(&head.rewritten).unwrap();
    let lines = Vec::from_iter(text.strip_suffix("\r\n\r\n").unwrap().split("\r\n"));
    assert!(
        lines.iter().all(|line| !line.is_empty() && line.bytes().all(|byte| (b' '..=b'~').contains(&byte)))
    );
    assert!(lines[0].split(' ').count() == 3 && lines[1] == "Ticket: 7");
    let again = Head::parse(&head.rewritten, 7, &Limits::default()).ok().flatten().unwrap();
    assert_eq!((again.size, again.framing), (text.len(), head.framing));
    assert!(!again.is_last && !again.expects_continue);
}

/// Notes the length of each body that it gets.
#[derive(Default)]
struct Notary(Mutex<Vec<usize>>);

impl Site for Notary {
    fn limits(&self) -> Limits {
        limits()
    }

    fn serve(self: Arc<Self>, mut request: Request) {
        if let Some(body) = request.read_body() {
            lock(&self.0).push(body.len());
            request.respond(Response::new(202));
        }
    }
}

fn a_site_gets_only_whole_requests_within_the_limits(input: &[u8]) {
    thread_local! {
        static PORT: (Arc<Notary>, Listener) = {
            let notary = Arc::new(Notary::default());
            (Arc::clone(&notary), Listener::start(TcpListener::bind("127.0.0.1:0").unwrap(), notary).unwrap())
        };
    }
    let bodies_of = |input: &[u8], hangs_up: bool| {
        PORT.with(|(notary, listener)| {
            let mut socket = TcpStream::connect(listener.address()).unwrap();
            socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
            if socket.write_all(input).is_ok() && hangs_up {
                let _ = socket.shutdown(Shutdown::Write);
            }
            let ending = socket.read_to_end(&mut Vec::new());
            assert!(!ending.is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock), "it hangs");
            std::mem::take(&mut *lock(&notary.0))
        })
    };
    let bodies = bodies_of(input, true);
    assert!(bodies.iter().all(|&length| length <= BODY_BYTES));
    assert!(bodies.is_empty() || matches!(Head::parse(input, 7, &limits()), Ok(Some(_))));
    // The lanes to tiny_http are shared, so nothing of one client's may be left in them for the next.
    assert_eq!(bodies_of(b"POST / HTTP/1.0\r\nContent-Length: 3\r\n\r\nabc", false), [3]);
}
