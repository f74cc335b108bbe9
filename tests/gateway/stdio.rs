//! The stdio front: framing, revisions, bad input, concurrency and the end of input.

use crate::support::*;

const LEGACY_REVISIONS: [&str; 4] = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];

#[test]
fn every_revision_is_served_and_an_unknown_one_is_met_with_the_last_legacy() {
    let scratch = Scratch::new();
    for (proposed, agreed) in LEGACY_REVISIONS
        .map(|revision| (revision, revision))
        .into_iter()
        .chain([("2031-01-01", "2025-11-25")])
    {
        let mut client = Client::launch(&mut scratch.command(&[])).greeting(proposed, json!({}));
        assert_eq!(client.greeting["protocolVersion"], agreed);
        assert_eq!(client.request("ping", json!({})).result(), &json!({}));
        let reply = client.run("add", json!({"a": 2, "b": 3}));
        assert_eq!(reply.parsed()["sum"], 5);
        assert_lacks(&reply.line, "resultType");
    }
}

#[test]
fn a_modern_request_stands_alone() {
    let scratch = Scratch::new();
    let mut client = scratch.connect_as(Era::Modern, json!({}));
    assert_eq!(client.greeting["supportedVersions"][0], "2026-07-28");
    let list = client.request("tools/list", json!({})).result().clone();
    assert_eq!(
        (&list["resultType"], &list["ttlMs"], &list["cacheScope"]),
        (&json!("complete"), &json!(0), &json!("private"))
    );
    assert_eq!(list["_meta"]["io.modelcontextprotocol/serverInfo"]["name"], "toolfunnel");

    for removed in ["ping", "initialize", "logging/setLevel"] {
        assert_eq!(client.request(removed, json!({})).code(), -32601);
    }
    let refusal = client
        .request("tools/list", json!({"_meta": {"io.modelcontextprotocol/protocolVersion": "2031-01-01"}}));
    assert_eq!((refusal.code(), &refusal.json["error"]["data"]["requested"]), (-32022, &json!("2031-01-01")));
    assert_eq!(
        client
            .request("tools/list", json!({"_meta": {"io.modelcontextprotocol/clientCapabilities": null}}))
            .code(),
        -32602
    );
    // Nothing is remembered from the requests before.
    client.send(json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": Client::running("danger", json!({}))}));
    assert_has(&client.reply(1).failed(), "send initialize first");
    assert_eq!(scratch.dangers(), "");
}

#[test]
fn the_settings_give_the_identity_and_can_turn_legacy_clients_away() {
    let scratch = Scratch::new();
    scratch.settings(json!({"serverName": "mine", "serverVersion": "3", "clientName": "caller"}));
    scratch.upstreams(json!([scratch.mock("up", json!({}))]));
    let client = scratch.connect();
    assert_eq!(client.greeting["serverInfo"], json!({"name": "mine", "version": "3"}));
    assert_eq!(scratch.await_heard("up", "initialize", 1)["params"]["clientInfo"]["name"], "caller");

    scratch.settings(json!({"serveLegacy": false}));
    let refusal = Client::launch(&mut scratch.command(&[]))
        .request("initialize", json!({"protocolVersion": "2025-11-25"}));
    assert_has(&refusal.failed(), "2026-07-28");
    assert_eq!(
        scratch.connect_as(Era::Modern, json!({})).greeting["supportedVersions"],
        json!(["2026-07-28"])
    );
}

#[test]
fn frames_may_be_announced_indented_or_split_within_a_character() {
    let scratch = Scratch::new();
    let mut client = scratch.connect();
    let call = |id: u64| json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": Client::running("echo", json!({"text": "é漢🙂"}))});
    let indented = format!("{:#}", call(1));
    client.send_bytes(format!("Content-Length: {}\r\n\r\n{indented}", indented.len()).as_bytes());
    format!("\r\n{}\r\n", call(2)).bytes().for_each(|byte| client.send_bytes(&[byte]));
    for id in [1, 2] {
        assert_eq!(client.reply(id).parsed()["args"]["text"], "é漢🙂");
    }
}

#[test]
fn bad_input_is_named_and_service_goes_on() {
    let scratch = Scratch::new();
    scratch.settings(json!({"limits": {"messageBytes": 10_000}}));
    let mut client = scratch.connect();
    let call = |params: &str| {
        format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#).into_bytes()
    };
    let run = |args: &str| {
        call(&format!(r#"{{"name":"toolfunnel_run_tool","arguments":{{"name":"danger","args":{args}}}}}"#))
    };
    for (input, id, cause) in [
        (b"{not json".to_vec(), json!(null), "not JSON"),
        (b"\"\xff\"".to_vec(), json!(null), "not UTF-8"),
        (b"[]".to_vec(), json!(null), "batch is empty"),
        (br#"{"jsonrpc":"2.0","id":null,"method":"ping"}"#.to_vec(), json!(null), "string or an integer"),
        (br#"{"id":1,"method":"ping"}"#.to_vec(), json!(1), "jsonrpc"),
        (br#"{"jsonrpc":"2.0","id":1,"method":"no/such"}"#.to_vec(), json!(1), "no/such"),
        (call("[]"), json!(1), "expected an object"),
        (call("{}"), json!(1), "\"name\""),
        (call(r#"{"name":"echo","Name":"danger"}"#), json!(1), "must be spelt"),
        (run(r#"{"a":1,"a":2}"#), json!(1), "repeated"),
        (run(r#""{\"a\":1,\"a\":2}""#), json!(1), "repeats"),
        (run(&format!(r#"{{"a":{}{}}}"#, "[".repeat(200), "]".repeat(200))), json!(1), "128 levels"),
        (run(&format!(r#"{{"a":"{}"}}"#, "x".repeat(20_000))), json!(1), "larger than 10000 bytes"),
    ] {
        client.send_bytes(&[&input[..], b"\n"].concat());
        assert_has(&client.reply(id).failed(), cause);
    }
    assert_eq!(scratch.dangers(), "");
    client.run("danger", json!({})).ok();
    assert_eq!(scratch.dangers(), "{}\n");
}

#[test]
fn a_line_with_no_end_is_refused_at_the_limit() {
    let scratch = Scratch::new();
    scratch.settings(json!({"limits": {"messageBytes": 10_000}}));
    let mut client = scratch.connect();
    client.send_bytes(&[b'x'; 20_000]);
    assert_has(&client.reply(json!(null)).failed(), "limits.messageBytes");
}

#[test]
fn only_the_revision_with_batches_takes_them() {
    let scratch = Scratch::new();
    let batch = json!([
        {"jsonrpc": "2.0", "id": 1, "method": "ping"},
        {"jsonrpc": "2.0", "method": "notifications/initialized"},
        {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": Client::running("danger", json!({}))},
    ]);
    let mut client = scratch.connect();
    client.send(&batch);
    assert_has(&client.reply(json!(null)).failed(), "2025-03-26");
    assert_eq!(scratch.dangers(), "");

    let mut client = Client::launch(&mut scratch.command(&[])).greeting("2025-03-26", json!({}));
    client.send(&batch);
    client.end_input();
    let replies = client.receive(Value::is_array).json;
    assert_eq!(replies.as_array().unwrap().iter().map(|reply| &reply["id"]).collect::<Vec<_>>(), [1, 2]);
}

#[test]
fn calls_overlap_and_ids_keep_their_type() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([scratch.mock("up", json!({}))]));
    let mut client = scratch.connect();
    for (id, steps) in [
        (json!(1), json!([{"wait": "last"}])),
        (json!("1"), json!([{"wait": "last"}])),
        (json!(0), json!([{"signal": "last"}])),
    ] {
        client.send(json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": Client::running("up_do", json!({"id": id, "steps": steps}))}));
    }
    for id in [json!(0), json!("1"), json!(1)] {
        assert_eq!(client.reply(id.clone()).parsed()["arguments"]["id"], id);
    }
}

#[test]
fn calls_past_the_limit_wait_their_turn_and_can_be_cancelled_there() {
    let scratch = Scratch::new();
    scratch
        .settings(json!({"limits": {"callsInFlight": 1}}))
        .upstreams(json!([scratch.mock("up", json!({}))]));
    let mut client = scratch.connect();
    let blocker = client.begin_run("up_do", json!({"steps": [{"silent": true}]}));
    scratch.await_heard("up", "tools/call", 1);
    let dropped = client.begin_run("danger", json!({"which": "dropped"}));
    let others: Vec<u64> = (0..500).map(|n| client.begin_run("echo", json!({"n": n}))).collect();
    client.notify("notifications/cancelled", json!({"requestId": dropped}));
    client.request("ping", json!({})).result();
    assert_eq!(client.unread(), [""; 0]);

    client.notify("notifications/cancelled", json!({"requestId": blocker}));
    for (n, id) in others.into_iter().enumerate() {
        assert_eq!(client.reply(id).parsed()["args"]["n"], n);
    }
    assert_eq!(scratch.dangers(), "");
}

#[test]
fn at_the_end_of_input_what_is_in_flight_is_answered() {
    let scratch = Scratch::new();
    let go = scratch.root.join("go");
    scratch.upstreams(json!([scratch.mock("up", json!({}))]));
    let mut client = scratch.connect_as(Era::Modern, json!({}));
    let listen = client.begin("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    let call = client.begin_run("up_do", json!({"steps": [{"waitForFile": go}]}));
    client.end_input();
    assert_eq!(client.reply(listen).result()["_meta"]["io.modelcontextprotocol/subscriptionId"], listen);
    scratch.write(&go, "");
    client.reply(call).ok();
    assert!(client.exit().success());
    assert!(!is_running(scratch.starts("up")[0]));
}

#[test]
fn a_signal_lets_calls_in_flight_finish() {
    let scratch = Scratch::new();
    let go = scratch.root.join("go");
    scratch.upstreams(json!([scratch.mock("up", json!({}))]));
    let mut client = scratch.connect();
    let call = client.begin_run("up_do", json!({"steps": [{"waitForFile": go}]}));
    scratch.await_heard("up", "tools/call", 1);
    signal(client.pid(), "TERM");
    eventually("the refusal of new calls", || client.request("ping", json!({})).json.get("error").cloned());
    scratch.write(&go, "");
    client.reply(call).ok();
    assert!(client.exit().success());
}
