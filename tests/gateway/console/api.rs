//! What the console reports, and what its actions do.

use super::{Console, send};
use crate::support::*;

fn is_connected(console: &Console) -> Option<()> {
    (console.report("status")["servers"][0]["state"] == "connected").then_some(())
}

#[test]
fn a_tried_tool_passes_the_gate_and_its_ticket_shows_exactly_what_will_run() {
    let scratch = Scratch::new();
    scratch.policy(json!([{"id": "careful", "event": "PreToolUse", "type": "rule", "decision": "ask"}]));
    let console = Console::start(&scratch);
    let call =
        "{\"id\": \"danger\", \"arguments\": {\"n\": 12345678901234567890123, \"to\": \"a\u{202e}b\"}}";
    assert_eq!(console.act("try_tool", call)["isError"], true);
    assert_eq!(scratch.dangers(), "");

    let ticket = &console.report("tickets")[0];
    assert_eq!(ticket["arguments"], "{\n  \"n\": 12345678901234567890123,\n  \"to\": \"a\\u202eb\"\n}");
    console.act("decide_ticket", json!({"id": ticket["id"], "remember": "once"}));
    assert_ne!(console.act("try_tool", call)["isError"], true);
    assert_eq!(scratch.dangers().lines().count(), 1);
}

#[test]
fn no_report_holds_a_secret() {
    let scratch = Scratch::new();
    let mut up = scratch.mock("up", json!({"on": {"start": [{"stderr": "key is hush-hush-env\n"}]}}));
    up["env"]["API_KEY"] = json!("hush-hush-env");
    let far = json!({
        "id": "far", "enabled": false, "url": "http://127.0.0.1/mcp?key=hush-hush-url",
        "headers": {"X-Key": "hush-hush-header"}, "oauth": {"clientId": "us", "clientSecret": "hush-hush-oauth"},
    });
    let invalid =
        json!({"id": "invalid", "command": "server", "env": {"KEY": "hush-hush-invalid"}, "lazy": 1});
    let hook = json!({"id": "hook", "enabled": false, "event": "PreToolUse", "type": "http",
        "url": "http://127.0.0.1/", "headers": {"Authorization": "Bearer hush-hush-hook"}});
    scratch.upstreams(json!([up, far, invalid])).policy(json!([hook]));
    scratch.write("logs/log.config.json", json!({"enabled": true}));
    let console = Console::start(&scratch);
    eventually("its stderr", || {
        console.report("server?id=up")["stderr"].as_str()?.contains("key is").then_some(())
    });

    assert_eq!(console.report("status")["upstreams"][1]["headers"], json!({"X-Key": "***"}));
    for name in ["status", "tools", "server?id=up", "server?id=far", "log", "protection", "sandbox?id=up"] {
        assert_lacks(&console.report(name).to_string(), "hush-hush");
    }
}

#[test]
fn reconnecting_starts_a_new_process_and_discovering_does_not() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([scratch.mock("up", json!({}))]));
    let console = Console::start(&scratch);
    eventually("the upstream", || is_connected(&console));
    let (starts, lists) = (scratch.starts("up"), scratch.heard_of("up", "tools/list").len());

    console.act("discover", json!({"id": "up"}));
    assert!(scratch.heard_of("up", "tools/list").len() > lists);
    assert_eq!(scratch.starts("up"), starts);

    console.act("reconnect", json!({"id": "up"}));
    assert_eq!(scratch.starts("up").len(), starts.len() + 1);
    assert_ne!(console.act("try_tool", json!({"id": "up_do", "arguments": {}}))["isError"], true);
    eventually("the old process to end", || starts.iter().all(|pid| !is_running(*pid)).then_some(()));
}

#[test]
fn only_the_tools_that_were_reviewed_are_pinned() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([scratch.mock("up", json!({}))]));
    let console = Console::start(&scratch);
    let review = || console.act("review_pins", json!({"id": "up"}));
    let pin = |review: &Value| json!({"id": "up", "digest": review["digest"]});
    let shown = review();
    let steps = json!([{"set": {"tools": ["do", "new\u{200b}"]}}]);
    console.act("try_tool", json!({"id": "up_do", "arguments": {"steps": steps}}));

    assert_has(&console.refused("pin", pin(&shown)), "review them again");
    assert_eq!(console.report("server?id=up")["isPinned"], false);
    let shown = review();
    assert_eq!(shown["changes"][1]["tool"], "new\\u200b");
    console.act("pin", pin(&shown));
    assert_eq!(console.report("server?id=up")["isPinned"], true);
}

#[test]
fn under_a_wrap_only_that_upstream_can_be_tried() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([scratch.mock("up", json!({}))]));
    let console = Console::start(&scratch);
    eventually("the upstream", || is_connected(&console));
    console.act("wrap", json!({"id": "up"}));
    assert_eq!(console.report("tools")["surfaceTools"], 1);
    assert_ne!(console.act("try_tool", json!({"id": "up_do", "arguments": {}}))["isError"], true);
    assert_has(&console.refused("try_tool", json!({"id": "danger", "arguments": {}})), "wrapped");
    let called = scratch.heard_of("up", "tools/call");
    assert_eq!(Vec::from_iter(called.iter().map(|call| &call["params"]["name"])), ["do"]);
}

#[test]
fn a_snippet_is_added_whole_or_not_at_all() {
    let scratch = Scratch::new();
    let console = Console::start(&scratch);
    let snippet = |second: &str| {
        let first = r#""a": {"command": "server", "disabled": true}"#;
        json!({"text": format!("{{ // From a README.\r\n\"mcpServers\": {{{first}, \"b\": {second},}}}}")})
    };
    let restricted = snippet(r#"{"command": "server", "disabledTools": ["wipe"]}"#);
    assert_has(&console.refused("add_snippet", restricted), "switches tools off");
    assert_has(&console.refused("add_snippet", json!({"text": "{"})), "line 1");
    assert_eq!(console.report("status")["upstreams"], json!([]));

    console
        .act("add_snippet", snippet(r#"{"type": "http", "url": "http://127.0.0.1/mcp", "disabled": true}"#));
    let added = &console.report("status")["upstreams"];
    assert_eq!([&added[0]["cwd"], &added[1]["transport"]], ["${PROJECT_DIR}", "http"]);
}

#[test]
fn a_bad_request_is_refused_with_its_cause_and_changes_nothing() {
    let scratch = Scratch::new();
    let console = Console::start(&scratch);
    assert_has(&console.refused("set_settings", "{"), "not JSON");
    assert_has(&console.refused("set_settings", json!({"entry": {"httpPort": 70_000}})), "70000");
    assert_has(&console.refused("set_settings", "[".repeat(100_000) + &"]".repeat(100_000)), "nests deeper");
    assert_has(&console.refused("set_dial", json!({"tools": ["echo"], "dial": "hot"})), "value");
    assert_has(&console.refused("set_dials", json!({})), "set_dial");
    assert_eq!([scratch.read("toolfunnel.json"), scratch.read("tools/tools.state.json")], ["", ""]);
}

#[test]
fn the_edition_changes_with_the_tools_and_not_otherwise() {
    let scratch = Scratch::new();
    let console = Console::start(&scratch);
    let edition = || console.report("status")["edition"].clone();
    let first = edition();
    assert_eq!(console.report("tools")["edition"], first);
    scratch.dials(json!({"echo": {"hot": true}}));
    assert_ne!(edition(), first);
}

#[test]
fn showing_the_ledger_leaves_a_damaged_one_to_refuse_calls() {
    let scratch = Scratch::new();
    let limit = json!({"calls": 1, "seconds": 3600});
    scratch.policy(
        json!([{"id": "one", "event": "PreToolUse", "type": "rule", "limit": limit, "decision": "deny"}]),
    );
    let (console, call) = (Console::start(&scratch), json!({"id": "danger", "arguments": {}}));
    assert_eq!(console.report("ledger"), json!({"grants": [], "marks": []}));
    console.act("try_tool", &call);
    let files = std::fs::read_dir(scratch.home.join("state/ledger")).unwrap();
    files.for_each(|file| std::fs::write(file.unwrap().path(), "{").unwrap());

    assert_has(send(console.ask("GET", "/api/ledger"), "").body(), "is damaged");
    assert_has(&console.refused("revoke_grant", json!({"id": "any"})), "is damaged");
    assert_eq!(console.act("try_tool", &call)["isError"], true);
    assert_eq!(scratch.dangers().lines().count(), 1);
}

#[test]
fn only_a_conflict_gets_409() {
    let scratch = Scratch::new();
    scratch.settings(json!({"httpPort": 3}));
    scratch.upstreams(json!([{"id": "up", "command": "sh", "args": ["-c", "echo Nothing was saved. >&2"]}]));
    let console = Console::start(&scratch);
    let edit = json!({"entry": {"httpPort": 2}, "was": {"entry": {"httpPort": 1}}});
    assert_eq!(send(console.ask("POST", "/api/set_settings"), edit).status(), 409);
    assert_has(&scratch.read("toolfunnel.json"), "3");
    let cause = console.refused("review_pins", json!({"id": "up"}));
    assert!(cause.ends_with("Nothing was saved."), "{cause}");
}
