//! Less obvious ways to name a path, a destination or a file of the gateway's.

use super::rule;
use crate::support::*;

/// Whether each call reaches the upstream, which must agree with its reply.
fn reaching<const N: usize>(scratch: &Scratch, calls: [(&str, Value); N]) -> [bool; N] {
    let mut client = scratch.connect();
    calls.map(|(tool, arguments)| {
        let before = scratch.heard_of("up", "tools/call").len();
        let has_run = client.run(tool, arguments).result()["isError"] != true;
        assert_eq!(scratch.heard_of("up", "tools/call").len() - before, usize::from(has_run));
        has_run
    })
}

fn with_rule(decision: &str, more: Value) -> Scratch {
    let scratch = Scratch::new();
    scratch.upstreams(json!([merged(
        scratch.mock("up", json!({"tools": ["do", "move"]})),
        json!({"cwd": scratch.project})
    )]));
    let default = if decision == "allow" { "deny" } else { "allow" };
    scratch.write("hooks/hooks.manifest.json", json!({"default": default, "hooks": [rule(decision, more)]}));
    scratch
}

#[test]
fn a_file_uri_is_read_as_the_url_standard_reads_it() {
    let scratch = with_rule("deny", json!({"when": {"@paths": {"glob": ".env"}}}));
    let uris = [
        "fi\tle:///p/.env",
        "\u{1}file:///p/.env",
        "file:///p/.env\u{1}",
        "fi\nle:///p/.env",
        "file: /../p/.env",
        "file: .env",
    ];
    assert_eq!(
        reaching(&scratch, uris.map(|uri| ("up_do", json!({"uri": uri})))),
        [false, false, false, false, false, true]
    );
}

#[test]
fn a_glob_with_a_leading_dot_starts_at_the_project() {
    let scratch = with_rule("allow", json!({"when": {"@paths": {"glob": "./docs/**"}}}));
    let calls =
        [&scratch.project, &scratch.root].map(|folder| ("up_do", json!({"path": folder.join("docs/a")})));
    assert_eq!(reaching(&scratch, calls), [true, false]);
}

#[test]
fn a_folder_on_the_way_to_a_denied_file_cannot_be_moved() {
    let scratch = with_rule("deny", json!({"when": {"@paths": {"glob": "**/config/prod.yml"}}}));
    let calls = [("up_move", "config"), ("up_move", "other"), ("up_do", "config")];
    assert_eq!(
        reaching(&scratch, calls.map(|(tool, path)| (tool, json!({"path": path})))),
        [false, true, true]
    );
}

#[test]
fn a_recipient_that_only_contains_an_allowed_address_is_not_allowed() {
    let scratch =
        with_rule("deny", json!({"when": {"@destinations": {"not": {"glob": "ann@mail.example"}}}}));
    let others = [json!("eve'ann@mail.example"), json!("#leak ann@mail.example"), json!({"handle": "eve"})];
    assert_eq!(reaching(&scratch, others.map(|to| ("up_do", json!({"to": to})))), [false; 3]);
    assert_eq!(reaching(&scratch, [("up_do", json!({"body": "See WWW.evil.example/x"}))]), [false]);
    let own = ["Ann@mail.example", "Ann Lee <ann@mail.example>"];
    assert_eq!(reaching(&scratch, own.map(|to| ("up_do", json!({"to": to})))), [true; 2]);
}

#[test]
fn a_callers_lost_ledger_file_refuses_its_calls_until_forget() {
    let scratch = with_rule("deny", json!({"limit": {"calls": 1, "seconds": 3600}}));
    let call = || reaching(&scratch, [("up_do", json!({}))])[0];
    assert!(call());
    for file in std::fs::read_dir(scratch.home.join("state/ledger")).unwrap() {
        std::fs::remove_file(file.unwrap().path()).unwrap();
    }
    assert!(!call());
    scratch.run(&["forget"]).ok();
    assert!(call());
}

#[test]
fn env_files_and_what_hooks_read_are_guarded_and_keys_are_not_packed() {
    let scratch = Scratch::new();
    let [variables, rules] = [scratch.root.join("up.vars"), scratch.root.join("my rules")];
    scratch.write(&variables, "A=b").write(&rules, "").write("tools/db.txt", "hunter2-hunter2");
    scratch.settings(json!({"secrets": {"DB": {"file": "tools/db.txt"}}}));
    scratch.upstreams(json!([merged(scratch.mock("up", json!({})), json!({"envFile": variables}))]));
    let command = format!("true --rules={}", rules.to_str().unwrap().replace(' ', "\\ "));
    scratch.policy(json!([{"event": "PreToolUse", "command": command}]));
    let calls = [variables, rules, scratch.root.join("other")].map(|path| ("up_do", json!({"path": path})));
    assert_eq!(reaching(&scratch, calls), [false, false, true]);

    scratch.upstreams(json!([])).policy(json!([]));
    let pack = scratch.root.join("pack");
    scratch.run(&["pack", pack.to_str().unwrap()]).ok();
    assert!(pack.join("toolfunnel.json").exists() && !pack.join("tools/db.txt").exists());
}

#[test]
fn the_agent_cannot_end_the_defaults_question_by_making_a_tool_hot() {
    let scratch = with_rule("deny", json!({}));
    let mut client = scratch.write("hooks/hooks.manifest.json", "{}").connect();
    assert_has(
        &client.run("tf_tool_set", json!({"id": "up_do", "action": "hot"})).failed(),
        "toolfunnel approve",
    );
    assert_eq!(client.call("up_do", json!({})).code(), -32602);
    client.run("tf_tool_set", json!({"id": "echo", "action": "hot"})).ok();
}
