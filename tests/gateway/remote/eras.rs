//! Finding out what a server speaks, and speaking it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::server::Wire;
use super::{Server, connected, home_with};
use crate::support::{Client, Era, Value, assert_has, json, merged};

fn every_kind() -> [Value; 5] {
    [("legacy", "stream"), ("legacy", "json"), ("legacy", "sse"), ("modern", "stream"), ("modern", "json")]
        .map(|(era, http)| json!({"era": era, "http": http}))
}

#[test]
fn every_kind_of_server_is_found_and_gets_the_configured_headers() {
    for script in every_kind() {
        let server = Server::start(script);
        let scratch = home_with(&server, json!({"headers": {"X-Key": "canary-key"}}));
        assert_eq!(scratch.connect().run("far_do", json!({"n": "é"})).parsed()["arguments"]["n"], "é");
        assert!(server.requests().iter().all(|request| request.header("x-key") == "canary-key"));
    }
}

#[test]
fn progress_and_questions_arrive_while_the_call_is_open() {
    for script in every_kind().into_iter().filter(|script| script["http"] != "json") {
        let server = Server::start(script);
        let scratch = home_with(&server, json!({}));
        let mut client = scratch.connect_as(Era::Legacy, json!({"elicitation": {}}));
        let form = json!({"message": "Sure?", "requestedSchema": {"type": "object", "properties": {}}});
        let steps = json!([{"progress": 1}, {"ask": {"method": "elicitation/create", "params": form}}]);
        let params = Client::running("far_do", json!({"steps": steps}));
        let call = client.begin("tools/call", merged(params, json!({"_meta": {"progressToken": "p"}})));
        assert_eq!(client.next("notifications/progress")["params"]["progressToken"], "p");
        let question = client.next("elicitation/create");
        client.answer(&question, json!({"action": "decline"}));
        assert_eq!(client.reply(call).parsed()["answers"], json!([{"action": "decline"}]));
    }
}

#[test]
fn a_legacy_session_is_named_in_every_request_and_ended_at_exit() {
    let (server, _scratch, mut client) = connected(json!({"revision": "2025-06-18"}));
    client.end_input();
    assert!(client.exit().success());
    assert_eq!(server.got("DELETE").len(), 1);
    let requests = server.requests();
    assert_eq!([requests[0].kind(), requests[1].kind()], ["server/discover", "initialize"]);
    assert_eq!(requests[1].header("mcp-protocol-version"), "");
    for request in &requests[2..] {
        let headers =
            ["mcp-session-id", "mcp-protocol-version", "mcp-method"].map(|name| request.header(name));
        assert_eq!(headers, ["session-1", "2025-06-18", ""], "{request:?}");
    }
}

#[test]
fn no_request_overtakes_the_end_of_the_handshake() {
    let (server, is_initialized) = (Server::start(json!({})), Arc::new(AtomicBool::new(false)));
    server.intercept(move |request, wire| {
        if request.kind() == "notifications/initialized" {
            // A slow server gives the next request its chance.
            std::thread::sleep(std::time::Duration::from_millis(200));
            is_initialized.store(true, SeqCst);
        }
        let is_early = request.kind() == "tools/list" && !is_initialized.load(SeqCst);
        is_early.then(|| wire.reply(409, &[], "")).is_some()
    });
    home_with(&server, json!({})).connect().run("far_do", json!({})).ok();
    assert_eq!(server.got("tools/list").len(), 1);
}

#[test]
fn a_modern_request_mirrors_its_body_and_gets_nothing_of_the_old_era() {
    let schema =
        json!({"type": "object", "properties": {"depot": {"type": "string", "x-mcp-header": "Depot"}}});
    let (server, _scratch, mut client) =
        connected(json!({"era": "modern", "tools": [{"name": "do", "inputSchema": schema}]}));
    client.run("far_do", json!({"depot": "Köln"})).ok();
    let call = &server.got("tools/call")[1];
    let headers =
        ["mcp-protocol-version", "mcp-method", "mcp-name", "mcp-param-depot"].map(|name| call.header(name));
    assert_eq!(headers, ["2026-07-28", "tools/call", "do", "=?base64?S8O2bG4=?="]);
    client.end_input();
    client.exit();
    assert!(["initialize", "ping", "GET", "DELETE"].iter().all(|kind| server.got(kind).is_empty()));
}

#[test]
fn a_legacy_server_may_meet_the_probe_in_any_way() {
    let reactions: [fn(&Wire); 8] = [
        |wire| {
            wire.reply(
                400,
                &[],
                json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": "no"}}),
            )
        },
        |wire| {
            wire.reply(
                200,
                &[],
                json!({"jsonrpc": "2.0", "id": 1, "error": {"code": -32602, "message": "no"}}),
            )
        },
        |wire| wire.reply(404, &[], "<html>"),
        |wire| wire.reply(500, &[], "Internal Server Error"),
        |wire| wire.reply(403, &[], "<html>"),
        |wire| wire.reply(202, &[], ""),
        |wire| wire.hang_up(),
        |_silence| {},
    ];
    for react in reactions {
        let server = Server::start(json!({}));
        server.on("server/discover", move |_, wire| react(wire));
        let scratch = home_with(&server, json!({}));
        scratch.connect().run("far_do", json!({})).ok();
    }
}

#[test]
fn overload_says_nothing_about_the_era() {
    let server = Server::start(json!({"era": "both"}));
    server.on("server/discover", |_, wire| wire.reply(503, &[], ""));
    assert_has(&home_with(&server, json!({})).run(&["call", "far_do"]).failed(), "answered HTTP 503");
    assert!(server.got("initialize").is_empty());
}

#[test]
fn a_modern_only_server_that_fails_on_the_probe_is_tried_again() {
    let server = Server::start(json!({"era": "modern"}));
    server.on("server/discover", |_, wire| wire.reply(500, &[], ""));
    let scratch = home_with(&server, json!({"modernOnly": true}));
    let mut client = scratch.connect();
    assert_has(&client.run("far_do", json!({})).failed(), "answered HTTP 500");
    server.intercept(|_, _| false);
    super::once_it_works(&mut client);
    assert!(server.got("initialize").is_empty());
}

#[test]
fn pins_hold_a_server_to_one_way() {
    for (script, pin, unsent) in [
        (json!({"era": "both"}), json!({"legacyPin": true}), "server/discover"),
        (json!({"era": "both"}), json!({"modernOnly": true}), "initialize"),
        (json!({"http": "sse"}), json!({"transport": "sse"}), "server/discover"),
    ] {
        let server = Server::start(script);
        home_with(&server, pin).run(&["call", "far_do"]).ok();
        assert!(server.got(unsent).is_empty());
    }
    let server = Server::start(json!({}));
    assert_has(
        &home_with(&server, json!({"modernOnly": true})).run(&["call", "far_do"]).failed(),
        "modernOnly",
    );
    assert!(server.got("initialize").is_empty());
}

#[test]
fn a_cancellation_closes_the_response_and_only_a_legacy_server_is_told() {
    for (era, notices) in [("modern", 0), ("legacy", 1)] {
        let (server, _scratch, mut client) = connected(json!({"era": era}));
        let call = client.begin_run("far_do", json!({"steps": [{"silent": true}]}));
        let sent = server.await_got("tools/call", 2);
        client.notify("notifications/cancelled", json!({"requestId": call}));
        server.await_closing_of(&sent);
        client.run("far_do", json!({})).ok();
        client.end_input();
        client.exit();
        let named: Vec<_> = server
            .got("notifications/cancelled")
            .iter()
            .map(|notice| notice.json["params"]["requestId"].clone())
            .collect();
        assert_eq!(named, vec![sent.json["id"].clone(); notices]);
    }
}

#[test]
fn a_server_may_acknowledge_a_call_and_answer_on_its_stream() {
    let (server, _scratch, mut client) = connected(json!({}));
    let stream = server.stream();
    server.on("tools/call", move |request, wire| {
        wire.reply(202, &[], "");
        stream.event(super::answer(request, "by the side door"));
    });
    assert_eq!(client.run("far_do", json!({})).ok(), "by the side door");
}

#[test]
fn a_server_without_a_get_stream_is_asked_for_it_once() {
    let server = Server::start(json!({}));
    server.on("GET", |_, wire| wire.reply(404, &[], ""));
    home_with(&server, json!({})).connect().run("far_do", json!({})).ok();
    assert_eq!((server.got("GET").len(), server.got("initialize").len()), (1, 1));
}
