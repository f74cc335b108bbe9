//! The listener's limits, and HTTP that is broken or slow.

use super::Host;
use super::transport::*;
use super::wire::{Ask, Line};
use crate::support::*;

fn limited(scratch: &Scratch, limits: Value) -> Host {
    Host::start(scratch.settings(json!({"limits": limits})), &[])
}

fn chunked(ask: Ask, size: usize) -> String {
    let text = ask.without("Content-Length").with("Transfer-Encoding", "chunked").text();
    let (head, body) = text.split_at(text.find('{').unwrap());
    let chunk = |bytes| format!("{:x};note=1\r\n{}\r\n", <[u8]>::len(bytes), str::from_utf8(bytes).unwrap());
    format!("{head}{}0\r\nTrailer: 1\r\n\r\n", body.as_bytes().chunks(size).map(chunk).collect::<String>())
}

#[test]
fn a_request_past_a_limit_is_refused_by_the_name_of_its_setting() {
    let scratch = Scratch::new();
    let host = limited(&scratch, json!({"messageBytes": 5000}));
    let call =
        |pad: usize| host.modern("tools/call", Client::running("danger", json!({"pad": "x".repeat(pad)})));
    let crowded = (0..100).fold(call(0), |ask, n| ask.with(&format!("X-{n}"), "1"));
    for (text, status, setting) in [
        (call(0).with("X-Pad", &"x".repeat(64 << 10)).text(), 431, "limits.headerBytes"),
        (crowded.text(), 431, "limits.headers"),
        (call(5000).text(), 413, "limits.messageBytes"),
        (call(0).with("Content-Length", "99999999999").text(), 413, "limits.messageBytes"),
        (chunked(call(5000), 100), 413, "limits.messageBytes"),
    ] {
        let mut refusal = Line::open(&host.address).say(&text).answer();
        assert_eq!(refusal.status, status);
        assert_has(&refusal.text(), setting);
        assert_eq!(refusal.line.rest(), "");
    }
    assert_eq!(scratch.dangers(), "");
    assert_eq!(call(4000).with("X-Pad", &"é".repeat(30 << 10)).send().status, 200);
}

#[test]
fn what_is_not_plain_http_is_refused_and_the_next_client_is_served() {
    let scratch = Scratch::new();
    let host = Host::start(&scratch, &[]);
    let call = host.danger();
    for (text, status) in [
        ("GET /health HTTP/2.0\r\n\r\n".to_owned(), 505),
        ("\x16\x03\x01".to_owned(), 400),
        (call.clone().with("Transfer-Encoding", "chunked").text(), 400),
        (call.clone().with("content-length", "1").text(), 400),
        (call.clone().with("Content-Length", "-1").text(), 400),
        (chunked(call.clone(), 50).replace("\r\n0\r\n", "\r\nz\r\n"), 400),
    ] {
        assert_eq!(Line::open(&host.address).say(&text).answer().status, status, "{text}");
    }
    assert_eq!(scratch.dangers(), "");
    assert_eq!(call.with("Connection", "Upgrade").with("Upgrade", "h2c").send().status, 200);
}

#[test]
fn one_connection_carries_requests_in_order_whether_or_not_their_bodies_are_read() {
    let scratch = Scratch::new();
    let host = Host::start(&scratch, &[]);
    let hash =
        |size: usize| host.modern("tools/call", Client::running("hash", json!({"text": "x".repeat(size)})));
    let lost = |size| hash(size).to("POST", "/other");
    let requests = [
        (hash(1).text(), 200),
        (chunked(lost(3000), 7), 404),
        (lost(50_000).text(), 404),
        (chunked(hash(50_000), 999), 200),
        (hash(1).with("Connection", "close").text(), 200),
    ];
    let mut line =
        Line::open(&host.address).say(&requests.iter().map(|(text, _)| &**text).collect::<String>());
    for (_, status) in requests {
        let mut answer = line.answer();
        assert_eq!(answer.status, status);
        assert_has(&answer.text(), if status == 200 { "\"result\"" } else { "nothing is at" });
        line = answer.line;
    }
    assert_eq!(line.rest(), "");
}

#[test]
fn a_request_that_stalls_is_given_up() {
    let scratch = Scratch::new();
    let host = limited(&scratch, json!({"slowClientMs": 100}));
    let text = host.modern("tools/call", Client::running("danger", json!({"pad": "x".repeat(2000)}))).text();
    for sent in [0, 20, text.len() - 1] {
        // On a loaded machine the deadline can pass before the first byte, which gets no response.
        if let Some(answer) = Line::open(&host.address).say(&text[..sent]).try_answer() {
            assert_eq!(answer.status, 408);
        }
    }
    assert_eq!(scratch.dangers(), "");
}

#[test]
fn connections_past_the_limit_are_refused_until_one_closes() {
    let scratch = Scratch::new();
    let host = limited(&scratch, json!({"connections": 3}));
    let mut open: Vec<_> = (0..3).map(|_| host.ask("GET", "/mcp/sse").send()).collect();
    let mut refusal = Line::open(&host.address).answer();
    assert_eq!(refusal.status, 503);
    assert_has(&refusal.text(), "limits.connections");
    open.pop();
    eventually("room", || {
        host.ask("GET", "/health").begin().try_answer().filter(|answer| answer.status == 200)
    });
}

#[test]
fn sessions_are_limited_and_expire_unless_they_are_in_use() {
    let scratch = Scratch::new();
    let host = limited(&scratch, json!({"sessions": 3, "sessionIdleSec": 4}));
    let listening = host.session("2025-11-25");
    let _stream = listening.clone().to("GET", "/mcp").send();
    let abandoned = [(); 2].map(|()| host.session("2025-11-25"));
    let mut refusal = host.ask("POST", "/mcp").body(initialize("2025-11-25")).send();
    assert_eq!(refusal.status, 503);
    assert_has(&refusal.text(), "limits.sessions");

    eventually("the expiry", || (host.health()["sessions"] == 1).then_some(()));
    let ping = |session: Ask| session.body(request(1, "ping", json!({}))).send().status;
    assert_eq!((abandoned.map(ping), ping(listening)), ([404; 2], 200));
}

#[test]
fn no_temporary_folder_is_needed() {
    let scratch = Scratch::new();
    let mut command = scratch.command(&["--http", "--port", "0"]);
    let host = Host::of(Client::launch(command.env("TMPDIR", scratch.root.join("missing"))));
    assert_eq!(host.health()["ok"], true);
}

#[test]
#[cfg(target_os = "linux")]
fn a_client_that_holds_a_stream_costs_one_thread() {
    let scratch = Scratch::new();
    let host = Host::start(&scratch, &[]);
    host.health();
    let threads = || crate::faults::rig::status(host.process.pid(), "Threads").unwrap();
    let before = threads();
    let listen = host.modern("subscriptions/listen", json!({"notifications": {}}));
    let _streams = Vec::from_iter((0..20).flat_map(|_| [listen.send(), host.ask("GET", "/mcp/sse").send()]));
    assert!(threads() <= before + 44, "{before} threads became {}", threads());
}

#[test]
#[cfg(target_os = "linux")]
fn a_session_whose_stream_has_closed_holds_no_descriptor() {
    let scratch = Scratch::new();
    let host = Host::start(&scratch, &[]);
    host.health();
    let descriptors = || std::fs::read_dir(format!("/proc/{}/fd", host.process.pid())).unwrap().count();
    let before = descriptors();
    let streams = Vec::from_iter((0..20).map(|_| host.session("2025-11-25").to("GET", "/mcp").send()));
    assert!(descriptors() > before + 40);
    drop(streams);
    eventually("their closing", || (descriptors() < before + 10).then_some(()));
    assert_eq!(host.health()["sessions"], 20);
}
