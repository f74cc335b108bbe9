//! Lost sessions, broken connections and long silences.

use std::sync::Mutex;

use super::server::Wire;
use super::{Server, answer, connected, home_with, once_it_works};
use crate::support::{Client, assert_has, eventually, json};

#[test]
fn a_forgotten_session_is_replaced_once_and_each_rejected_call_runs_once() {
    let (server, _scratch, mut client) = connected(json!({}));
    server.forget_session();
    let calls: Vec<u64> = (0..5).map(|_| client.begin_run("far_do", json!({}))).collect();
    let mut counts: Vec<_> =
        calls.into_iter().map(|call| client.reply(call).parsed()["calls"].as_u64().unwrap()).collect();
    counts.sort_unstable();
    assert_eq!(counts, [2, 3, 4, 5, 6]);
    let greetings = server.got("initialize");
    assert_eq!((greetings.len(), greetings[1].header("mcp-session-id")), (2, ""));
    assert_eq!(server.await_got("GET", 2).header("mcp-session-id"), "session-2");
}

#[test]
fn a_new_session_gets_the_subscriptions_of_the_old() {
    let capabilities = json!({"tools": {}, "resources": {"subscribe": true}});
    let resources = json!([{"uri": "note://a", "name": "a"}]);
    let (server, _scratch, mut client) =
        connected(json!({"capabilities": capabilities, "resources": resources}));
    client.request("resources/subscribe", json!({"uri": "note://a"})).result();
    server.forget_session();
    let stream = server.stream();
    stream.chunk("retry: 1\n\n");
    stream.hang_up();
    eventually("the subscription", || {
        server
            .got("resources/subscribe")
            .into_iter()
            .find(|request| request.header("mcp-session-id") == "session-2")
    });
}

#[test]
fn a_400_counts_as_a_forgotten_session_only_if_a_ping_draws_it_too() {
    let (server, _scratch, mut client) = connected(json!({}));
    server.on("tools/call", |_, wire| wire.reply(400, &[], ""));
    assert_has(&client.run("far_do", json!({})).failed(), "HTTP 400");
    assert_eq!((server.got("initialize").len(), server.got("tools/call").len()), (1, 2));

    server.forget_session();
    server.intercept(|request, wire| {
        (request.header("mcp-session-id") == "session-1").then(|| wire.reply(400, &[], "")).is_some()
    });
    assert_eq!(client.run("far_do", json!({})).parsed()["calls"], 2);
}

#[test]
fn a_call_that_is_rejected_twice_is_given_up() {
    let (server, _scratch, mut client) = connected(json!({}));
    server.on("tools/call", |_, wire| wire.reply(404, &[], ""));
    assert_has(&client.run("far_do", json!({})).failed(), "HTTP 404");
    assert_eq!(server.got("tools/call").len(), 3);
}

#[test]
fn a_call_that_may_have_arrived_is_never_sent_again() {
    let failures: [fn(&Wire); 5] = [
        |wire| wire.hang_up(),
        |wire| wire.reply(502, &[], "Bad Gateway"),
        |wire| wire.reply(200, &[("content-type", "text/html")], "<html>"),
        |wire| {
            wire.begin_stream(&[]);
            wire.chunk("");
        },
        |wire| {
            wire.begin_stream(&[]);
            wire.chunk("data: {");
            wire.hang_up();
        },
    ];
    for era in ["legacy", "modern"] {
        let (server, _scratch, mut client) = connected(json!({"era": era}));
        for (earlier, fail) in failures.into_iter().enumerate() {
            server.on("tools/call", move |_, wire| fail(wire));
            assert_has(&client.run("far_do", json!({})).failed(), "outcome of the request is unknown");
            assert_eq!(server.got("tools/call").len(), earlier + 2);
        }
        server.intercept(|_, _| false);
        assert_eq!(client.run("far_do", json!({})).parsed()["calls"], 2);
    }
}

#[test]
fn a_stream_that_breaks_is_resumed_where_it_stopped() {
    let (server, _scratch, mut client) = connected(json!({}));
    let call = Mutex::new(None);
    server.intercept(move |request, wire| {
        let rest = match (request.kind(), request.header("last-event-id")) {
            ("tools/call", _) => {
                *call.lock().unwrap() = Some(request.clone());
                "id: first\nretry: 1\ndata:\n\n".to_owned()
            }
            ("GET", "first") => "id: second\ndata:\n\nid: cut\ndata: {".to_owned(),
            ("GET", "second") => {
                format!("data: {}\n\n", answer(call.lock().unwrap().as_ref().unwrap(), "at last"))
            }
            _ => return false,
        };
        wire.begin_stream(&[]);
        wire.chunk(&rest);
        wire.hang_up();
        true
    });
    assert_eq!(client.run("far_do", json!({})).ok(), "at last");
    assert_eq!(server.got("tools/call").len(), 2);
}

#[test]
fn the_get_stream_is_resumed_and_brings_changes() {
    let (server, _scratch, mut client) = connected(json!({}));
    client.run("far_do", json!({"steps": [{"set": {"tools": ["do", "fresh"]}}]})).ok();
    let first = server.stream();
    first.chunk("id: 7\nretry: 1\ndata:\n\n");
    first.hang_up();
    server.stream().event(json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}));
    eventually("the new tool", || client.search("fresh").contains(&"far_fresh".to_owned()).then_some(()));
    assert_eq!(server.got("GET")[1].header("last-event-id"), "7");
}

#[test]
fn the_end_of_an_http_sse_stream_fails_its_calls_and_another_is_opened() {
    let (server, _scratch, mut client) = connected(json!({"http": "sse"}));
    let call = client.begin_run("far_do", json!({"steps": [{"silent": true}]}));
    server.await_got("tools/call", 2);
    server.stream().hang_up();
    assert_has(&client.reply(call).failed(), "closed its event stream");
    assert_eq!(client.run("far_do", json!({})).parsed()["calls"], 2);
}

#[test]
fn a_server_that_cannot_be_reached_is_tried_again() {
    let server = Server::start(json!({"era": "modern", "capabilities": {"tools": {}}}));
    let scratch = home_with(&server, json!({"url": format!("https://localhost:{}/mcp", server.port())}));
    scratch.write("ca.pem", server.authority());
    let mut command = scratch.command(&[]);
    let mut client = Client::launch(command.env("SSL_CERT_FILE", scratch.home.join("ca.pem")))
        .greeting("2025-11-25", json!({}));
    client.run("far_do", json!({})).ok();
    server.set_down(true);
    assert_has(&client.run("far_do", json!({})).failed(), "The request was not carried out");
    client.await_stderr("cannot be reached at https://localhost");
    server.set_down(false);
    let reply = once_it_works(&mut client);
    assert_eq!((reply.parsed()["calls"].as_u64(), server.got("server/discover").len()), (Some(2), 2));
}

#[test]
fn only_the_timeout_ends_a_silent_call_and_others_go_on_meanwhile() {
    let (server, scratch, mut client) = connected(json!({"http": "json"}));
    let long = client.begin_run("far_do", json!({"steps": [{"wait": "later"}]}));
    server.await_got("tools/call", 2);
    scratch.upstreams(json!([{"id": "far", "url": server.url(), "timeoutMs": 300}]));
    let short = client.run("far_do", json!({"steps": [{"silent": true}]}));
    assert_has(&short.failed(), "timed out after 300ms");
    scratch.upstreams(json!([{"id": "far", "url": server.url()}]));
    client.begin_run("far_do", json!({"steps": [{"signal": "later"}]}));
    client.reply(long).ok();
}
