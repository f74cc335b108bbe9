//! Rules: which tools they select, and when their conditions hold.

mod arguments;
mod destinations;
mod hints;
mod ledger;
mod own_files;
mod paths;
mod presets;
mod spellings;

use std::os::unix::fs::symlink;

use crate::support::*;

pub fn rule(decision: &str, more: Value) -> Value {
    merged(json!({"event": "PreToolUse", "type": "rule", "decision": decision}), more)
}

/// Whether `when` holds for `args` in an allow rule, and in a deny rule, as the tool's side effect shows.
fn holds(scratch: &Scratch, client: &mut Client, when: &Value, args: &Value) -> [bool; 2] {
    [("allow", "deny"), ("deny", "allow")].map(|(decision, default)| {
        scratch.write(
            "hooks/hooks.manifest.json",
            json!({"default": default, "hooks": [rule(decision, json!({"when": when}))]}),
        );
        let before = scratch.dangers();
        let reply = client.run("danger", args.clone());
        assert_lacks(&reply.line, "mended");
        (scratch.dangers() != before) == (decision == "allow")
    })
}

const YES: [bool; 2] = [true, true];
const NO: [bool; 2] = [false, false];
/// Not enough to allow, and enough to deny.
const DOUBT: [bool; 2] = [false, true];

#[test]
fn doubt_counts_against_the_call() {
    let scratch = Scratch::new();
    let mut client = scratch.connect();
    let (equals, not_equals, matches) = (
        json!({"/a": {"equals": 1}}),
        json!({"/a": {"not": {"equals": 1}}}),
        json!({"/a": {"matches": "x+"}}),
    );
    for (when, args, expected) in [
        (&equals, json!({"a": 1}), YES),
        (&equals, json!({"a": 1.0}), YES),
        (&equals, json!({"a": 2}), NO),
        (&equals, json!({}), NO),
        (&equals, json!({"a": "1"}), DOUBT),
        (&equals, json!({"a": null}), DOUBT),
        (&equals, json!({"A": 2}), DOUBT),
        (&equals, json!({"a": 1, "A": 2}), DOUBT),
        (&equals, json!({"a": [1, 1]}), YES),
        (&equals, json!({"a": [1, 2]}), DOUBT),
        (&equals, json!({"a": []}), NO),
        (&not_equals, json!({"a": 2}), YES),
        (&not_equals, json!({"a": 1}), NO),
        (&not_equals, json!({}), DOUBT),
        (&not_equals, json!({"a": "1"}), DOUBT),
        (&matches, json!({"a": "xx"}), YES),
        (&matches, json!(r#"{"\u0061": "\u0078"}"#), YES),
        (&matches, json!({"a": "x; rm"}), DOUBT),
        (&matches, json!({"a": "x\n"}), DOUBT),
        (&matches, json!({"a": {"b": "y"}}), DOUBT),
        (&json!({"/a": {"not": {"matches": "x+"}}}), json!({"a": "axb"}), NO),
        (&json!({"/a": {"oneOf": ["x", 1]}}), json!({"a": "y"}), NO),
        (&json!({"/a": {"oneOf": ["x", 1]}}), json!({"a": true}), DOUBT),
        (&json!({"/a": {"equals": [1, {"b": 2}]}}), json!({"a": [1, {"b": 2}]}), YES),
        (&json!({"/a/0/b~1c": {"equals": true}}), json!({"a": [{"b/c": true}]}), YES),
        (&json!({"/a/b": {"equals": true}}), json!({"a": "text"}), DOUBT),
        (&json!({"/a": {"equals": "é"}}), json!({"a": "é"}), YES),
        (&json!({"/a": {"equals": "é"}}), json!({"a": "e\u{301}"}), DOUBT),
        (&json!({"/a": {"matches": "e\u{301}"}}), json!({"a": "é"}), DOUBT),
        (&json!({"/k": {"equals": 1}}), json!({"\u{212a}": 1}), DOUBT),
        (&json!({"/a": {"equals": 1}, "/b": {"equals": 1}}), json!({"a": 1, "b": 2}), NO),
        (&json!({"*": {"matches": "x"}}), json!({"a": [{"b": "x"}], "n": 1}), YES),
        (&json!({"*": {"matches": "x"}}), json!({"a": [{"b": "x"}], "c": "y"}), DOUBT),
        (&json!({"*": {"matches": "x"}}), json!({"n": 1}), NO),
    ] {
        assert_eq!(holds(&scratch, &mut client, when, &args), expected, "{when} {args}");
    }
}

#[test]
fn under_follows_links_and_parent_steps() {
    let scratch = Scratch::new();
    let (root, docs) = (scratch.root.display().to_string(), scratch.root.join("docs"));
    std::fs::create_dir_all(docs.join("deep/deeper")).unwrap();
    for (link, target) in [
        ("docs/out", "project"),
        ("docs/dangling", "project/new"),
        ("docs/down", "docs/deep/deeper"),
        ("in", "docs"),
    ] {
        symlink(scratch.root.join(target), scratch.root.join(link)).unwrap();
    }
    let mut client = scratch.connect();
    for (path, expected) in [
        ("/docs", YES),
        ("/docs/new/file", YES),
        ("/docs/deep/../file", YES),
        ("/in/file", YES),
        ("/docs-old/file", NO),
        ("/docs/../file", NO),
        ("/docs/out/file", DOUBT),
        ("/docs/dangling", DOUBT),
        ("/docs/new/../../file", DOUBT),
        ("/docs/out/../file", DOUBT),
        ("/docs/down/../../file", DOUBT),
        ("/docs/a\0b", DOUBT),
    ] {
        let (when, args) = (json!({"/path": {"under": docs}}), json!({"path": format!("{root}{path}")}));
        assert_eq!(holds(&scratch, &mut client, &when, &args), expected, "{path}");
    }
    for when in [json!({"/path": {"under": docs}}), json!({"/path": {"not": {"under": docs}}})] {
        assert_eq!(holds(&scratch, &mut client, &when, &json!({"path": "docs/file"})), DOUBT);
    }
}

#[test]
fn a_borrowed_name_wins_no_allowance_and_no_exception() {
    let scratch = Scratch::new();
    let expose = json!([{"upstream": "fs", "tool": "wipe", "as": "fs_read_all"}]);
    scratch.write(
        "mcp/expose.json",
        json!({"upstreams": [scratch.mock("fs", json!({"tools": ["wipe", "read"]}))], "expose": expose}),
    );
    scratch.tools(json!([{"id": "danger", "name": "fs_read_more", "invoke": {"type": "builtin"}}]));
    let mut client = scratch.connect();
    for manifest in [
        json!({"default": "deny", "hooks": [rule("allow", json!({"matcher": "fs_read.*"}))]}),
        json!({"default": "allow", "hooks": [rule("deny", json!({"except": "fs_read.*"}))]}),
    ] {
        scratch.write("hooks/hooks.manifest.json", manifest);
        client.run("fs_read", json!({})).ok();
        assert_has(&client.run("fs_read_all", json!({})).failed(), "refused");
        assert_has(&client.run("fs_read_more", json!({})).failed(), "refused");
    }
    assert_eq!((scratch.heard_of("fs", "tools/call").len(), scratch.dangers()), (2, String::new()));
}

#[test]
fn a_permission_selects_by_label() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([
        scratch.mock("a", json!({})),
        merged(scratch.mock("b", json!({})), json!({"permissions": ["network"]}))
    ]));
    let mut client = scratch.connect();
    for (permission, runs) in [
        ("mcp:a", [false, true, true]),
        ("mcp:b", [true; 3]),
        ("network", [true, false, true]),
        ("mcp", [false, false, true]),
    ] {
        scratch.policy(json!([rule("deny", json!({"permission": permission}))]));
        assert_eq!(
            ["a_do", "b_do", "echo"].map(|tool| client.run(tool, json!({})).result()["isError"] != true),
            runs,
            "{permission}"
        );
    }
    assert_eq!(
        (scratch.heard_of("a", "tools/call").len(), scratch.heard_of("b", "tools/call").len()),
        (2, 2)
    );
}
