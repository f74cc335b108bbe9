//! Arguments that the gate refuses to judge.

use super::rule;
use crate::support::*;

const HALF: &str = r#"{"path": "/x/Priv\udcc3\udca9"}"#;

#[test]
fn half_a_surrogate_pair_is_refused_by_every_route_and_in_a_rewrite() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([scratch.mock("fs", json!({"capabilities": {"tools": {}, "resources": {}}}))]));
    scratch.dials(json!({"danger": {"hot": true}}));
    let mut client = scratch.connect();
    let run = |args: &str| {
        format!(r#"{{"name": "toolfunnel_run_tool", "arguments": {{"name": "fs_do", "args": {args}}}}}"#)
    };
    let calls = [
        ("tools/call", format!(r#"{{"name": "danger", "arguments": {HALF}}}"#)),
        ("tools/call", run(HALF)),
        ("tools/call", run(r#"{"\ud800": 1}"#)),
        ("tools/call", run(&json!(HALF).to_string())),
        ("tools/call", run(r#""{\"path\": \"\udcc3\"}""#)),
        ("resources/read", r#"{"uri": "file:///x/Priv\udcc3\udca9"}"#.to_owned()),
    ];
    for (id, (method, params)) in (100..).zip(calls) {
        client.send(format!(r#"{{"jsonrpc": "2.0", "id": {id}, "method": "{method}", "params": {params}}}"#));
        assert_has(&client.reply(id).line, "half of a surrogate pair");
    }
    assert_has(&scratch.run(&["call", "danger", HALF]).failed(), "half of a surrogate pair");
    assert_has(&scratch.run(&["explain", "danger", HALF]).ok(), "Outcome: deny (arguments)");
    scratch.write("rewrite.json", format!(r#"{{"hookSpecificOutput": {{"updatedInput": {HALF}}}}}"#));
    scratch.policy(json!([{"event": "PreToolUse", "matcher": "danger", "command": "cat rewrite.json"}]));
    assert_has(&client.run("danger", json!({})).failed(), "half of a surrogate pair");
    assert!(scratch.dangers().is_empty() && scratch.heard_of("fs", "tools/call").is_empty());
    assert!(scratch.heard_of("fs", "resources/read").is_empty());
    scratch.policy(json!([]));
    scratch.run(&["call", "danger", r#"{"a": "\ud83d\ude00 \\udcc3"}"#]).ok();
}

#[test]
fn arguments_of_too_many_values_are_refused_only_where_they_would_be_decoded() {
    let scratch = Scratch::new();
    scratch.settings(json!({"limits": {"argumentValues": 100}}));
    let mut client = scratch.connect();
    let args = json!({"a": vec![[1]; 50]});
    for entry in [rule("deny", json!({"when": {"/b": {"equals": 1}}})), rule("ask", json!({}))] {
        scratch.policy(json!([entry]));
        assert_has(&client.run("danger", args.clone()).failed(), "limits.argumentValues");
    }
    assert_eq!(scratch.dangers(), "");
    scratch.policy(json!([rule("deny", json!({"when": {"@paths": {"under": "/"}}}))]));
    client.run("danger", args).ok();
}

#[test]
#[cfg(target_os = "linux")]
fn a_call_of_tiny_arrays_or_paths_is_judged_within_200_mb() {
    let scratch = Scratch::new();
    let mut client = scratch.connect();
    let paths: String = (0..1_000_000).map(|number| format!(r#""/{number}","#)).collect();
    for (id, selector, items) in [(100, "/b", "[1],".repeat(3_750_000)), (101, "@paths", paths)] {
        scratch.policy(json!([rule("deny", json!({"when": {selector: {"under": "/x"}}}))]));
        let arguments = format!(r#"{{"name": "danger", "args": {{"a": [{items}1]}}}}"#);
        let params = format!(r#"{{"name": "toolfunnel_run_tool", "arguments": {arguments}}}"#);
        client
            .send(format!(r#"{{"jsonrpc": "2.0", "id": {id}, "method": "tools/call", "params": {params}}}"#));
        client.reply(id).failed();
    }
    let status = std::fs::read_to_string(format!("/proc/{}/status", client.pid())).unwrap();
    let peak = status.split("VmHWM:").nth(1).unwrap().split_whitespace().next().unwrap();
    println!("peak: {peak} kB");
    assert!(peak.parse::<u64>().unwrap() < 200_000 && scratch.dangers().is_empty());
}
