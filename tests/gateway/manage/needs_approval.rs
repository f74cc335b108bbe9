//! The agent cannot loosen its own restrictions.

use super::rule;
use crate::support::{Era, Scratch, Value, assert_has, assert_lacks, json};

const FILES: [&str; 6] = [
    "tools/tools.register.json",
    "tools/tools.state.json",
    "hooks/hooks.manifest.json",
    "hooks/hooks.state.json",
    "mcp/expose.json",
    "logs/log.config.json",
];

fn set(id: &str, action: &str) -> Value {
    json!({"id": id, "action": action})
}

/// A home whose policy allows everything that `management` does not govern.
fn governed(setting: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.settings(json!({"management": setting})).upstreams(json!([scratch.mock("up", json!({}))]));
    scratch
        .policy(json!([rule("all", "allow", json!({}))]))
        .write("hooks/hooks.state.json", r#"{"stale": false}"#);
    scratch
}

#[test]
fn all_that_could_loosen_is_governed_whatever_an_allow_rule_says() {
    let attempts = [
        ("tf_tool_add", json!({"id": "sh", "invoke": {"type": "shell", "command": "true"}}), "adds the tool"),
        ("tf_tool_set", set("echo", "enable"), "enables the tool"),
        ("tf_tool_set", set("echo", "remove"), "removes the tool"),
        ("tf_tool_set", set("toolfunnel_run_tool", "unhot"), "meta-tool"),
        ("tf_tool_set", set("toolfunnel_howto", "disable"), "meta-tool"),
        ("tf_tool_set", json!({"id": "echo", "action": "hide", "Action": "enable"}), "not valid"),
        ("tf_mcp_add", json!({"id": "new", "command": "true"}), "attaches"),
        ("tf_mcp_set", set("up", "enable"), "enables the upstream"),
        ("tf_mcp_set", set("up", "remove"), "removes the upstream"),
        ("tf_hook_add", rule("new", "allow", json!({})), "could let calls through"),
        ("tf_hook_add", rule("new", "ask", json!({})), "could let calls through"),
        ("tf_hook_add", rule("all", "deny", json!({})), "already has"),
        ("tf_hook_add", rule("stale", "deny", json!({})), "already has"),
        ("tf_hook_add", rule("#2", "deny", json!({})), "reserved"),
        ("tf_hook_add", rule("new", "deny", json!({"scriptText": "true"})), "with a script"),
        ("tf_hook_add", rule("new", "deny", json!({"matcher": "("})), "bad regex"),
        ("tf_hook_add", json!({"id": "new", "event": "PreToolUse", "command": "true"}), "adds the hook"),
        (
            "tf_hook_add",
            json!({"id": "new", "event": "PostToolUse", "type": "rule", "redact": ["."]}),
            "changes results",
        ),
        ("tf_hook_set", set("all", "enable"), "switches"),
        ("tf_hook_set", set("all", "disable"), "switches"),
        ("tf_hook_set", set("all", "remove"), "removes"),
        ("tf_log", json!({"action": "disable"}), "stops the audit log"),
        ("tf_log", json!({"action": "enable", "path": "elsewhere"}), "moves the audit log"),
        ("tf_log", json!({"action": "enable", "arguments": true}), "records arguments"),
        ("tf_wrap", json!({"upstream": "up", "confirm": true}), "stand in"),
        ("tf_wrap", json!({"off": true}), "ends the wrap"),
    ];
    for (setting, refusal) in [("ask", "toolfunnel approve"), ("deny", "refused by policy")] {
        let scratch = governed(setting);
        let mut client = scratch.connect();
        let before = FILES.map(|path| scratch.read(path));
        for (tool, arguments, reason) in &attempts {
            let text = client.run(tool, arguments.clone()).failed();
            assert_has(&text, refusal);
            assert_has(&text, reason);
        }
        assert_eq!(FILES.map(|path| scratch.read(path)), before);
    }
}

#[test]
fn reading_and_tightening_need_no_one() {
    let scratch = governed("deny");
    let mut client = scratch.connect();
    for action in ["hot", "unhot", "hide", "unhide", "disable"] {
        client.run("tf_tool_set", set("up_do", action)).ok();
    }
    for (tool, arguments) in [
        ("tf_list", json!({"kind": "mcps"})),
        ("mcp_status", json!({})),
        ("tf_wrap", json!({})),
        ("tf_log", json!({"action": "status"})),
        ("tf_log", json!({"action": "enable"})),
        ("tf_log", json!({"action": "enable", "path": "logs/toolfunnel.log.jsonl"})),
        ("tf_mcp_set", set("up", "refresh")),
        ("tf_mcp_set", set("up", "disable")),
        ("tf_hook_add", rule("tighter", "deny", json!({"matcher": "danger|tf_list"}))),
    ] {
        client.run(tool, arguments).ok();
    }
    assert_has(&client.run("danger", json!({})).failed(), "tighter");
    assert_has(&client.run("tf_list", json!({"kind": "tools"})).failed(), "tighter");
}

#[test]
fn the_person_sees_each_variable_that_would_be_read_and_their_yes_counts() {
    let scratch = governed("ask");
    let mut client = scratch.connect_as(Era::Legacy, json!({"elicitation": {}}));
    let entry = r#"{"id": "new", "enabled": false, "command": "x", "args": ["\u0024{ESCAPED}"], "env": {"K": "${AWS_KEY:-none}"}, "inheritEnv": ["NAMED"]}"#;
    for is_approved in [false, true] {
        let call = client.begin_run("tf_mcp_add", json!(entry));
        let form = client.next("elicitation/create");
        assert_has(form["params"]["message"].as_str().unwrap(), "variables: AWS_KEY, ESCAPED, NAMED.");
        client.answer(&form, json!({"action": "accept", "content": {"approve": is_approved}}));
        assert_eq!(client.reply(call).result()["isError"], !is_approved);
        assert_eq!(scratch.read("mcp/expose.json").contains("AWS_KEY"), is_approved);
    }
}

#[test]
fn an_exemption_that_ends_between_judging_and_running_is_not_used() {
    let scratch = governed("ask");
    // The hook runs while the call is judged, and plays an operator who moves the log just then.
    let moves_the_log = r#"mkdir -p logs && echo '{"path": "logs/moved"}' > logs/log.config.json"#;
    scratch.policy(json!([{"id": "meanwhile", "event": "PreToolUse", "command": moves_the_log}]));
    let reply = scratch.connect().run("tf_log", json!({"action": "enable", "path": super::LOG}));
    assert_has(&reply.failed(), "changed after this call was judged");
    assert_lacks(&scratch.read("logs/log.config.json"), "enabled");
}

#[test]
fn a_profile_keeps_the_agent_from_the_dials_of_other_tools() {
    let scratch = Scratch::new();
    scratch.settings(json!({"profiles": {"small": {"tools": "echo|tf_.*"}}}));
    let disabling =
        |id| scratch.run(&["call", "--profile", "small", "tf_tool_set", &set(id, "disable").to_string()]);
    assert_has(&disabling("uuid").failed(), "no tool");
    disabling("echo").ok();
    assert_lacks(&scratch.read("tools/tools.state.json"), "uuid");
}
