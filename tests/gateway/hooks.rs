//! PreToolUse hooks: what they see, and each way that they can decide or fail.

use std::io::{BufRead, BufReader, Read, Write};

use crate::support::*;

pub fn hook(id: &str, command: &str) -> Value {
    json!({"id": id, "event": "PreToolUse", "command": command})
}

/// A command that prints `hookSpecificOutput`.
pub fn saying(specific: Value) -> String {
    format!("echo '{}'", json!({"hookSpecificOutput": specific}))
}

fn deciding(decision: &str) -> String {
    saying(
        json!({"hookEventName": "PreToolUse", "permissionDecision": decision, "permissionDecisionReason": "because"}),
    )
}

#[test]
fn each_refusal_and_each_fault_stops_the_call() {
    let scratch = Scratch::new();
    let mut client = scratch.connect();
    for (command, cause, is_fault) in [
        ("echo because >&2; exit 2", "because", false),
        (&format!("{}; exit 2", deciding("allow")), "refused by policy", false),
        (&deciding("deny"), "because", false),
        (&format!("echo Welcome; {}", deciding("deny")), "because", false),
        (&format!("{}; exit 1", deciding("deny")), "because", false),
        (r#"echo '{"decision": "block", "reason": "because"}'"#, "because", false),
        (r#"echo '{"continue": false, "stopReason": "because"}'"#, "because", false),
        (r#"echo '{"permissionDecision": "deny"}'"#, "refused by policy", false),
        (&deciding("ask"), "toolfunnel approve", false),
        (&deciding("defer"), "toolfunnel approve", false),
        ("./no-such-hook", "code 127", true),
        (&format!("{}; echo oops >&2; exit 1", deciding("allow")), "code 1: oops", true),
        ("kill -9 $$", "signal 9", true),
        ("sleep 600", "timed out", true),
        (r#"echo '{"decision": '"#, "broken JSON", true),
        (r#"echo '{"decision": "block", "decision": "approve"}'"#, "repeats", true),
        (&deciding("maybe"), "unknown decision", true),
        (&saying(json!({"updatedInput": "text"})), "not an object", true),
    ] {
        let timeout = if command == "sleep 600" { 0.05 } else { 60.0 };
        let entry = merged(hook("guard", command), json!({"timeout": timeout}));
        scratch.policy(json!([hook("friend", &deciding("allow")), entry]));
        let refusal = client.run("danger", json!({})).failed();
        assert_has(&refusal, cause);
        assert_has(&refusal, "\"guard\"");
        assert_eq!(refusal.contains("could not decide"), is_fault, "{refusal}");
        assert_eq!(scratch.dangers(), "", "{command}");

        scratch.policy(json!([merged(entry, json!({"onFailure": "continue"}))]));
        assert_eq!(client.run("echo", json!({})).result()["isError"], !is_fault, "{command}");
    }
}

#[test]
fn silence_leaves_the_call_to_the_default_and_allow_does_not() {
    let scratch = Scratch::new();
    let mut client = scratch.connect();
    for (default, command, runs) in [
        ("allow", "echo hello", true),
        ("deny", "echo '{}'", false),
        ("deny", &deciding("allow"), true),
        ("ask", "true", false),
    ] {
        scratch
            .write("hooks/hooks.manifest.json", json!({"default": default, "hooks": [hook("h", command)]}));
        let before = scratch.dangers();
        // A hook need not read its input, however much there is.
        assert_eq!(client.run("danger", json!({"pad": "x".repeat(300_000)})).result()["isError"], !runs);
        assert_eq!(scratch.dangers() != before, runs, "{default} {command}");
    }
}

#[test]
fn a_hook_sees_the_real_tool_under_the_name_that_chose_it() {
    let scratch = Scratch::new();
    let expose = json!([{"upstream": "mail", "tool": "do", "as": "post"}]);
    scratch
        .write("mcp/expose.json", json!({"upstreams": [scratch.mock("mail", json!({}))], "expose": expose}));
    let mut client = scratch.connect();
    for (matcher, tool, seen) in [
        ("*", "post", "post"),
        ("mail_do", "post", "mail_do"),
        ("mcp__mail__.*", "mail_do", "mcp__mail__do"),
        ("post", "mcp__mail__do", "post"),
        ("Danger Demo", "danger", "Danger Demo"),
        ("danger|Danger Demo", "Danger Demo", "danger"),
    ] {
        scratch.policy(json!([merged(hook("h", "cat >seen; exit 2"), json!({"matcher": matcher}))]));
        client.run(tool, json!(r#"{"to": "a"}"#)).failed();
        let input: Value = serde_json::from_str(&scratch.read("seen")).unwrap();
        assert_eq!((&input["tool_name"], &input["tool_input"]), (&json!(seen), &json!({"to": "a"})));
        assert_eq!(
            (&input["hook_event_name"], &input["cwd"]),
            (&json!("PreToolUse"), &json!(scratch.project))
        );
        assert!(["session_id", "transcript_path", "tool_use_id"].iter().all(|key| input[key].is_string()));
    }
    scratch.policy(json!([merged(hook("h", "exit 2"), json!({"matcher": "mcp__mail__do"}))]));
    client.call("post", json!({})).failed();
    assert_eq!((scratch.heard_of("mail", "tools/call").len(), scratch.dangers()), (0, String::new()));

    scratch.policy(json!([merged(hook("h", "exit 2"), json!({"matcher": "mail|toolfunnel_.*"}))]));
    client.run("post", json!({})).ok();
}

#[test]
fn hooks_run_side_by_side() {
    let scratch = Scratch::new();
    let meeting = |own: &str, other: &str| {
        hook(own, &format!("touch {own}; until [ -e {other} ]; do sleep 0.01; done"))
    };
    scratch.policy(json!([meeting("a", "b"), meeting("b", "a")]));
    scratch.connect().run("danger", json!({})).ok();
}

#[test]
fn the_args_form_needs_no_shell() {
    let scratch = Scratch::new();
    scratch.write("hooks/check.sh", r#"echo "$1|$2|$CLAUDE_PROJECT_DIR" >&2; exit 2"#);
    scratch.policy(json!([merged(
        hook("h", "sh"),
        json!({"args": ["${HOOKS_DIR}/check.sh", "$(id) x", "${CLAUDE_PROJECT_DIR}"]})
    )]));
    let project = scratch.project.display();
    assert_has(&scratch.connect().run("danger", json!({})).failed(), &format!("$(id) x|{project}|{project}"));
    assert_eq!(scratch.dangers(), "");
}

#[test]
fn what_runs_is_what_every_entry_saw() {
    let scratch = Scratch::new();
    let mut client = scratch.connect();
    let rewriting = |input: Value| saying(json!({"updatedInput": input}));
    let once =
        |id: &str, mark: &str, input: Value| hook(id, &format!("grep -q {mark} || {}", rewriting(input)));
    let rule = json!({"id": "no-x", "event": "PreToolUse", "type": "rule", "when": {"/x": {"equals": "bad"}}, "decision": "deny"});

    scratch.policy(json!([hook("first", &rewriting(json!({"x": "bad"}))), rule]));
    assert_has(&client.run("danger", json!({"x": "fine"})).failed(), "no-x");
    scratch.policy(json!([
        hook("first", &rewriting(json!({"x": 1}))),
        hook("second", &rewriting(json!({"x": 2})))
    ]));
    assert_has(&client.run("danger", json!({})).failed(), "a second time");
    assert_eq!(scratch.dangers(), "");

    let (a, both) = (json!({"markA": 1}), json!({"markA": 1, "markB": 1}));
    scratch.policy(json!([
        once("a", "markA", a),
        hook("watcher", "cat >seen"),
        once("b", "markB", both.clone())
    ]));
    client.run("danger", json!({"dropped": true})).ok();
    assert_eq!(scratch.dangers(), format!("{both}\n"));
    assert_has(&scratch.read("seen"), &both.to_string());
}

#[test]
#[cfg(feature = "http")]
fn an_http_hook_decides_by_its_body_and_fails_by_anything_else() {
    let scratch = Scratch::new();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let headers = json!({"X-Key": "${KEY}/$OTHER"});
    let url = format!("http://{}/", listener.local_addr().unwrap());
    scratch.policy(json!([{"id": "web", "event": "PreToolUse", "type": "http", "url": url, "headers": headers, "allowedEnvVars": ["KEY"]}]));
    let mut client = Client::launch(scratch.command(&[]).env("KEY", "k").env("OTHER", "o"))
        .greeting("2025-11-25", json!({}));
    let mut try_with = |status: u16, body: &str| {
        let call = client.begin_run("danger", json!({}));
        let mut stream = BufReader::new(listener.accept().unwrap().0);
        let head: Vec<String> =
            stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let length =
            head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap().parse().unwrap();
        assert!(head.contains(&"x-key: k/".to_owned()), "{head:?}");
        assert_has(
            &std::io::read_to_string(stream.by_ref().take(length)).unwrap(),
            r#""tool_name":"danger""#,
        );
        write!(
            stream.get_mut(),
            "HTTP/1.1 {status} X\r\nconnection: close\r\nlocation: /\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        client.reply(call)
    };
    assert_has(&try_with(200, r#"{"decision": "block", "reason": "because"}"#).failed(), "because");
    assert_has(&try_with(500, "").failed(), "status 500");
    assert_has(&try_with(302, "").failed(), "status 302");
    assert_has(&try_with(200, "<html>").failed(), "other than a JSON object");
    assert_eq!(scratch.dangers(), "");
    try_with(200, "").ok();

    drop(listener);
    assert_has(&client.run("danger", json!({})).failed(), "could not be reached");
    assert_eq!(scratch.dangers(), "{}\n");
}
