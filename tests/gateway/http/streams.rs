//! Responses that take time: events, keep-alive, hang-ups, clients that stop reading, and the end of the host.

use super::transport::*;
use super::wire::Line;
use crate::support::*;

fn hosting(scratch: &Scratch, limits: Value) -> Host {
    scratch.settings(json!({"limits": limits})).upstreams(json!([scratch.mock("up", json!({}))]));
    Host::start(scratch, &[])
}

fn steps(steps: Value) -> Value {
    merged(Client::running("up_do", json!({"steps": steps})), json!({"_meta": {"progressToken": "p"}}))
}

#[test]
fn a_silent_call_gets_its_head_early_and_comments_until_it_ends() {
    let scratch = Scratch::new();
    let (host, go) = (hosting(&scratch, json!({"keepAliveMs": 20})), scratch.root.join("go"));
    let mut answer = host.modern("tools/call", steps(json!([{"waitForFile": go}, {"progress": 1}]))).send();
    assert_eq!(
        (answer.header("content-type"), answer.header("x-accel-buffering")),
        ("text/event-stream", "no")
    );
    assert_eq!([(); 3].map(|()| answer.event().unwrap()), [": keep-alive"; 3]);
    scratch.write(&go, "");
    assert_eq!(answer.json()["params"], json!({"progressToken": "p", "progress": 1}));
    assert_eq!(answer.json()["id"], 1);
    assert_eq!((answer.message(), answer.is_read), (None, true));
    assert_eq!(answer.line.say(&host.ask("GET", "/health").text()).answer().status, 200);
}

#[test]
fn a_client_gets_only_the_form_that_it_accepts() {
    let scratch = Scratch::new();
    let host = hosting(&scratch, json!({}));
    let call = host.modern("tools/call", steps(json!([{"progress": 1}])));
    let mut plain = call.clone().with("Accept", "application/json").send();
    assert_eq!(plain.json()["id"], 1);
    assert_eq!(plain.header("content-type"), "application/json");
    let events = host.modern("tools/list", json!({})).with("Accept", "text/event-stream").send();
    assert_eq!(events.header("content-type"), "text/event-stream");

    let old = Line::open(&host.address).say(&call.text().replacen("HTTP/1.1", "HTTP/1.0", 1)).rest();
    assert_has(&old, "\r\n\r\nevent: message\ndata: ");
    assert_has(&old, "\"result\"");
}

#[test]
fn a_hang_up_cancels_a_modern_call_but_not_a_legacy_one() {
    let scratch = Scratch::new();
    let host = hosting(&scratch, json!({}));
    let (session, silent) = (host.session("2025-11-25"), steps(json!([{"silent": true}])));
    let line = session.clone().body(request(1, "tools/call", silent.clone())).begin();
    let legacy = scratch.await_heard("up", "tools/call", 1);
    drop(line);
    let line = host.modern("tools/call", silent).begin();
    let modern = scratch.await_heard("up", "tools/call", 2);
    drop(line);
    assert_eq!(scratch.await_heard("up", "notifications/cancelled", 1)["params"]["requestId"], modern["id"]);

    session
        .body(json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 1}}))
        .send();
    assert_eq!(scratch.await_heard("up", "notifications/cancelled", 2)["params"]["requestId"], legacy["id"]);
}

#[test]
fn changes_reach_a_session_stream_and_a_listener() {
    let scratch = Scratch::new();
    let host = Host::start(&scratch, &[]);
    let [mut legacy, mut modern] = Era::BOTH.map(|era| host.connect_as(era, json!({})));
    legacy.listed();
    modern.begin("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    modern.next("notifications/subscriptions/acknowledged");
    scratch.dials(json!({"add": {"hot": true}}));
    for mut client in [legacy, modern] {
        client.next("notifications/tools/list_changed");
    }
}

#[test]
fn a_client_that_stops_reading_delays_no_one_and_is_dropped() {
    let scratch = Scratch::new();
    let host = hosting(&scratch, json!({"slowClientMs": 2000}));
    let note =
        json!({"method": "notifications/message", "params": {"level": "info", "data": "x".repeat(12 << 20)}});
    let flood = steps(json!([{"notify": note}, {"silent": true}]));
    let terms = json!({"_meta": {"io.modelcontextprotocol/logLevel": "info"}});
    let _stalled = host.modern("tools/call", merged(flood, terms)).send();
    host.connect_as(Era::Modern, json!({})).run("add", json!({"a": 1, "b": 1})).ok();
    scratch.await_heard("up", "notifications/cancelled", 1);
}

#[test]
fn a_signal_finishes_what_is_in_flight_and_ends_the_streams() {
    let scratch = Scratch::new();
    let (mut host, go) = (hosting(&scratch, json!({})), scratch.root.join("go"));
    let mut stream = host.session("2025-11-25").to("GET", "/mcp").send();
    let mut listener = host.modern("subscriptions/listen", json!({"notifications": {}})).send();
    let call = host.modern("tools/call", steps(json!([{"waitForFile": go}]))).begin();
    scratch.await_heard("up", "tools/call", 1);
    signal(host.process.pid(), "INT");
    assert_has(&listener.text(), "\"result\"");
    host.danger().send().error();

    scratch.write(&go, "");
    assert_has(&call.answer().text(), "\"result\"");
    assert_eq!((stream.message(), stream.is_read), (None, true));
    assert!(host.process.exit().success());
    assert_eq!(scratch.dangers(), "");
}
