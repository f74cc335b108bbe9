//! `status`, `show`, and the commands that add, remove and switch things.

use super::*;

#[test]
fn status_shows_each_upstream_and_what_the_funnel_saves() {
    let scratch = Scratch::new();
    let dying =
        scratch.mock("dying", json!({"on": {"start": [{"stderr": "no \u{1b}[2Jlicence"}, {"exit": 3}]}}));
    let off = merged(scratch.mock("off", json!({})), json!({"enabled": false}));
    scratch.upstreams(json!([scratch.mock("up", json!({"tools": ["a", "b"], "era": "modern"})), dying, off]));
    let said = scratch.run(&["status"]).ok();
    let words = said.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in ["● up 2 tools 2026-07-28", "○ dying down", "licence", "○ off disabled", "codex 0 directly"]
    {
        assert_has(&words, part);
    }
    assert_lacks(&said, "\u{1b}");

    let report = parsed(&scratch.run(&["status", "--json"]).ok());
    assert_eq!(
        (&report["upstreams"][0]["state"], &report["context"]["listedTools"]),
        (&json!("connected"), &json!(4))
    );
    assert!(scratch.starts("off").is_empty());
}

#[test]
fn an_upstream_is_added_switched_and_removed() {
    let scratch = Scratch::new();
    let mock = scratch.server("up", &["do"]);
    let script = format!("MOCK_SCRIPT={}", mock["env"]["MOCK_SCRIPT"].as_str().unwrap());
    let mut add = vec!["add", "up", "--env", &script, "--env", "KEY=s3cret-value", "--", "sh"];
    add.extend(mock["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap()));
    assert_has(&scratch.run(&add).ok(), "● up");
    assert_has(&scratch.run(&add).failed(), "exists already");
    assert_eq!(parsed(&scratch.run(&["call", "up_do"]).ok())["cwd"], json!(scratch.project));
    let shown = scratch.run(&["show", "up"]).ok();
    assert_has(&shown, "up_do");
    assert_lacks(&shown, "s3cret");

    let is_listed = || scratch.connect().listed().contains(&"up_do".to_owned());
    scratch.run(&["hot", "up_do"]).ok();
    assert!(is_listed());
    scratch.run(&["unhot", "up_do"]).ok();
    assert!(!is_listed());
    for name in ["up_do", "up"] {
        scratch.run(&["disable", name]).ok();
        scratch.run(&["call", "up_do"]).failed();
        scratch.run(&["enable", name]).ok();
    }
    assert_eq!(scratch.heard_of("up", "tools/call").len(), 1);
    assert_eq!(parsed(&scratch.run(&["show", "up_do", "--json"]).ok())["enabled"], true);

    scratch.run(&["remove", "up"]).ok();
    assert_eq!(scratch.upstream("up"), Value::Null);
}

#[test]
fn names_are_switched_in_their_order_so_a_rule_can_go_ahead_of_its_tool() {
    let scratch = Scratch::new();
    scratch.policy(json!([{"id": "guard", "event": "PreToolUse", "type": "rule", "decision": "deny"}]));
    scratch.run(&["log", "--on"]).ok();
    scratch.run(&["enable", "echo", "uuid", "guard", "danger"]).ok();
    let log = scratch.run(&["log", "--json"]).ok();
    let changes = log.lines().map(parsed).filter(|record| record["enabled"] == true);
    let named = changes.filter_map(|record| record.get("tools").or(record.get("id")).cloned());
    assert_eq!(Value::from_iter(named), json!([["echo", "uuid"], "guard", ["danger"]]));
}

#[test]
fn a_wrong_or_shared_name_changes_nothing() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([{"id": "hash", "command": "x", "enabled": false}]));
    assert_has(&scratch.run(&["disable", "echo", "uuit"]).failed(), r#"did you mean "uuid""#);
    assert_has(&scratch.run(&["remove", "hash"]).failed(), "--kind");
    scratch.run(&["call", "echo"]).ok();
    scratch.run(&["remove", "hash", "--kind", "upstream"]).ok();
    assert_eq!(scratch.upstream("hash"), Value::Null);
    assert_has(&scratch.run(&["show", "hash"]).ok(), "Input schema");
    assert_eq!(scratch.run(&["add", "web", "http://127.0.0.1:1/", "--env", "A=b"]).code, Some(2));
}
