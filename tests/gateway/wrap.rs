//! A wrap: the client sees one server as it is, and the gate still holds.

use crate::rules::rule;
use crate::support::*;

fn wrapping(entry: Value) -> Scratch {
    let scratch = Scratch::new();
    let script = json!({"tools": ["read", "wipe"], "instructions": "Mind.", "on": {"vendor/op": [{"result": {"done": true}}]}});
    scratch.upstreams(json!([merged(scratch.mock("up", script), entry), scratch.mock("other", json!({}))]));
    scratch.dials(json!({"passthrough": "up"}));
    scratch
}

#[test]
fn the_client_sees_the_server_itself_and_the_server_sees_the_client() {
    for era in Era::BOTH {
        let scratch = wrapping(json!({}));
        let mut client = scratch.connect_as(era, json!({"roots": {}}));
        let info = client
            .greeting
            .get("serverInfo")
            .unwrap_or(&client.greeting["_meta"]["io.modelcontextprotocol/serverInfo"]);
        assert_eq!((&info["name"], &client.greeting["instructions"]), (&json!("mock"), &json!("Mind.")));
        assert_eq!(client.greeting["capabilities"], json!({"tools": {"listChanged": true}}));
        assert_eq!(client.listed(), ["read", "wipe"]);
        assert_eq!(client.call("unlisted", json!({})).parsed()["name"], "unlisted");
        assert_eq!(client.request("vendor/op", json!({"a": 1})).result()["done"], true);
        assert_eq!(
            client.request("vendor/other", json!({})).json["error"]["message"],
            "the mock has no such method"
        );
        let hello = scratch.heard_of("up", "initialize")[0]["params"].clone();
        assert_eq!(
            (&hello["capabilities"], &hello["clientInfo"]["name"]),
            (&json!({"roots": {}}), &json!("tests"))
        );
        assert_eq!(scratch.starts("other"), [0; 0]);
    }
}

#[test]
fn the_gate_and_the_dials_hold_under_every_name() {
    let scratch = wrapping(json!({}));
    let mut client = scratch.connect();
    for matcher in ["wipe", "up_wipe", "mcp__up__wipe"] {
        scratch.policy(json!([rule("deny", json!({"matcher": matcher}))]));
        assert_has(&client.call("wipe", json!({})).failed(), "refused by policy");
    }
    scratch.write(
        "hooks/hooks.manifest.json",
        json!({"default": "deny", "hooks": [rule("allow", json!({"matcher": "wipe"}))]}),
    );
    for name in ["wipe", "unlisted"] {
        assert_has(&client.call(name, json!({})).failed(), "default is to deny");
    }
    assert_has(&client.request("vendor/op", json!({})).failed(), "mcp__up__vendor/op");

    scratch.policy(json!([])).dials(
        json!({"passthrough": "up", "up_wipe": {"enabled": false}, "up_unlisted": {"enabled": false}}),
    );
    assert_eq!(client.listed(), ["read"]);
    for name in ["wipe", "unlisted"] {
        assert_has(&client.call(name, json!({})).failed(), "disabled");
    }
    client.notify("tools/call", json!({"name": "wipe"}));
    client.listed();
    assert_eq!(
        (scratch.heard_of("up", "tools/call").len(), scratch.heard_of("up", "vendor/op").len()),
        (0, 0)
    );
}

#[test]
fn under_a_filter_nothing_unlisted_is_passed_on() {
    let scratch = wrapping(json!({"toolFilter": ["read"]}));
    let mut client = scratch.connect();
    assert_eq!(client.listed(), ["read"]);
    assert_eq!(
        [client.call("wipe", json!({})).code(), client.call("unlisted", json!({})).code()],
        [-32602; 2]
    );
    assert_eq!(client.request("vendor/op", json!({})).code(), -32601);
    assert_eq!(
        (scratch.heard_of("up", "tools/call").len(), scratch.heard_of("up", "vendor/op").len()),
        (0, 0)
    );
}

#[test]
fn a_result_that_policy_reviews_cannot_leave_as_a_task() {
    let scratch = wrapping(json!({}));
    let mut client = scratch.connect();
    let as_task = json!({"name": "read", "task": {"ttl": 1}});
    client.request("tools/call", as_task.clone()).ok();
    scratch.policy(json!([{"event": "PostToolUse", "type": "rule", "redact": ["key"]}]));
    client.request("tools/call", as_task).ok();
    assert_eq!(
        scratch
            .heard_of("up", "tools/call")
            .iter()
            .map(|call| call["params"]["task"].is_object())
            .collect::<Vec<_>>(),
        [true, false]
    );
}

#[test]
fn a_wrap_is_switched_live_and_a_missing_upstream_opens_nothing() {
    let scratch = wrapping(json!({}));
    let mut client = scratch.connect();
    client.listed();
    scratch.dials(json!({"passthrough": "gone"}));
    assert_has(&client.run("danger", json!({})).failed(), "wrap --off");
    assert_eq!(scratch.dangers(), "");
    scratch.dials(json!({}));
    client.next("notifications/tools/list_changed");
    client.run("other_do", json!({})).ok();
}

#[test]
fn a_command_line_gates_one_server_with_no_set_up() {
    let scratch = Scratch::new();
    let entry = scratch.mock("up", json!({"tools": ["read", "wipe"]}));
    scratch.policy(json!([rule("deny", json!({"matcher": "mcp__wrapped__wipe"}))]));
    let mut command = scratch.command(&["--", "sh"]);
    command
        .args(entry["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()))
        .arg("${NOT_EXPANDED}");
    let mut client =
        Client::launch(command.env("MOCK_SCRIPT", entry["env"]["MOCK_SCRIPT"].as_str().unwrap()))
            .greeting("2025-06-18", json!({}));
    assert_eq!(client.call("read", json!({})).parsed()["cwd"], json!(scratch.project));
    client.call("wipe", json!({})).failed();
    assert_eq!(scratch.heard_of("up", "tools/call").len(), 1);
    assert_eq!(scratch.heard_of("up", "initialize")[0]["params"]["protocolVersion"], "2025-06-18");
}

#[test]
fn in_a_servers_place_the_client_is_offered_only_the_eras_of_that_server() {
    for (era, fallback) in
        [("legacy", json!({"roots": {}})), ("legacy", json!({"sampling": {}})), ("both", Value::Null)]
    {
        let scratch = Scratch::new();
        let mock = scratch.mock("up", json!({"era": era}));
        let mut command = scratch.command(&["--", "sh"]);
        command.args(mock["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
        let mut client =
            Client::launch(command.env("MOCK_SCRIPT", mock["env"]["MOCK_SCRIPT"].as_str().unwrap()));
        let terms = json!({
            "io.modelcontextprotocol/protocolVersion": "2026-07-28",
            "io.modelcontextprotocol/clientCapabilities": {"roots": {}},
        });
        let probe = client.request("server/discover", json!({"_meta": terms}));
        if era == "both" {
            assert_eq!(probe.result()["supportedVersions"][0], "2026-07-28");
            continue;
        }
        assert_eq!(probe.code(), -32601);
        client.greeting("2025-11-25", fallback.clone()).call("do", json!({})).ok();
        assert_eq!(scratch.heard_of("up", "initialize").pop().unwrap()["params"]["capabilities"], fallback);
        assert_eq!(scratch.starts("up").len(), if fallback["roots"].is_object() { 1 } else { 2 });
    }
}

#[test]
fn a_server_that_asks_for_roots_during_the_probe_gets_them_before_its_first_call() {
    let scratch = Scratch::new();
    let asking = json!([{"raw": "{\"jsonrpc\": \"2.0\", \"id\": \"early\", \"method\": \"roots/list\"}\n"}]);
    scratch.upstreams(json!([scratch.mock("up", json!({"on": {"tools/list": asking}}))]));
    let mut client = Client::launch(&mut scratch.command(&["--upstream", "up"]));
    let terms = json!({
        "io.modelcontextprotocol/protocolVersion": "2026-07-28",
        "io.modelcontextprotocol/clientCapabilities": {"roots": {}},
    });
    assert_eq!(client.request("server/discover", json!({"_meta": terms})).code(), -32601);
    let mut client = client.greeting("2025-11-25", json!({"roots": {}}));
    let (call, question) = (client.begin("tools/call", json!({"name": "do"})), client.next("roots/list"));
    client.request("ping", json!({})).result();
    client.answer(&question, json!({"roots": [{"uri": "file:///project"}]}));
    client.reply(call).ok();

    let heard = scratch.heard("up");
    let [answer, call] = &heard[heard.len() - 2..] else { unreachable!() };
    assert_eq!([&answer["result"]["roots"][0]["uri"], &call["method"]], ["file:///project", "tools/call"]);
}
