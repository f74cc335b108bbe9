//! Floods and bursts on the HTTP front, and endless answers from a remote upstream.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};

use super::pour;
use crate::faults::rig::*;
use crate::http::Host;
use crate::support::*;

/// The response to a request that does not end.
fn response_to_endless(address: &str, start: &str, filler: &str) -> String {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(DEADLINE)).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| pour(&socket, start, filler));
        let mut response = Vec::new();
        // The connection may end with a reset.
        let _ = (&socket).read_to_end(&mut response);
        let _ = socket.shutdown(std::net::Shutdown::Both);
        String::from_utf8(response).unwrap()
    })
}

#[test]
fn a_flood_of_headers_is_refused_within_40_mb() {
    let scratch = Scratch::new();
    let host = Host::start(&scratch, &[]);
    std::thread::scope(|scope| {
        for (start, filler, limit) in [
            ("GET /", "x", "65536 bytes"),
            ("GET /mcp HTTP/1.1\r\nX-Long: ", "x", "65536 bytes"),
            ("GET /mcp HTTP/1.1\r\n", "X-Many: 1\r\n", "100 headers"),
        ]
        .repeat(4)
        {
            let address = &host.address;
            scope.spawn(move || assert_has(&response_to_endless(address, start, filler), limit));
        }
    });
    assert_eq!(host.health()["ok"], true);
    assert_peak_below(host.process.pid(), 40);
}

#[test]
fn an_endless_body_is_refused_within_200_mb() {
    let scratch = Scratch::new();
    let host = Host::start(&scratch, &[]);
    let post = host.ask("POST", "/mcp").with("Content-Type", "application/json");
    let chunk = format!("10000\r\n{}\r\n", "x".repeat(1 << 16));
    let response =
        response_to_endless(&host.address, &post.with("Transfer-Encoding", "chunked").text(), &chunk);
    assert_has(&response, "larger than 67108864 bytes");
    assert_peak_below(host.process.pid(), 200);
}

#[test]
fn the_threads_and_descriptors_of_a_burst_of_connections_go_away() {
    let scratch = Scratch::new();
    let host = Host::start(&scratch, &[]);
    host.health();
    let pid = host.process.pid();
    let threads = || status(pid, "Threads").unwrap();
    let before = threads();
    let text = host.modern("tools/call", Client::running("echo", json!({"pad": "x".repeat(2000)}))).text();
    let (start, end) = text.split_at(text.len() - 1);
    // With a byte missing from each, all are in progress at once.
    let open = |_| {
        TcpStream::connect(&host.address)
            .and_then(|mut socket| socket.write_all(start.as_bytes()).map(|()| socket))
    };
    let sockets: Vec<TcpStream> = (0..120).map(open).map(Result::unwrap).collect();
    eventually("the burst", || (threads() > before + 100).then_some(()));
    for mut socket in sockets {
        socket.write_all(end.as_bytes()).unwrap();
        assert_has(&BufReader::new(socket).lines().next().unwrap().unwrap(), "200");
    }
    let ended = std::time::Instant::now();
    eventually("the threads' end", || (threads() <= before + 2).then_some(()));
    println!("{before} threads before, {} after {:?}", threads(), ended.elapsed());
    assert!(std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count() < 40);
}

#[test]
fn an_endless_answer_from_a_remote_upstream_is_refused_within_200_mb() {
    for (start, cause) in [
        ("X-Long: ", "header"),
        ("Content-Type: application/json\r\n\r\n", "limits.messageBytes"),
        ("Content-Type: text/event-stream\r\n\r\ndata: ", "limits.messageBytes"),
    ] {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/mcp", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let _ = (&socket).read(&mut [0; 4096]);
                pour(socket, &format!("HTTP/1.1 200 OK\r\n{start}"), "x");
            }
        });
        let scratch = Scratch::new();
        let mut client = scratch.upstreams(json!([{"id": "far", "url": url}])).connect();
        assert_has(
            &eventually("the failure", || {
                Some(client.run("far_do", json!({})).failed()).filter(|text| !text.contains("starting"))
            }),
            cause,
        );
        assert_peak_below(client.pid(), 200);
    }
}
