//! `toolfunnel check`

use super::*;

#[test]
fn a_sound_home_passes() {
    let scratch = Scratch::new();
    scratch.upstreams(
        json!([scratch.mock("up", json!({})), {"id": "off", "command": "${UNSET}", "enabled": false}]),
    );
    scratch.run(&["enable", "confirm-danger", "note-calls", "ask-before-upstreams"]).ok();
    assert_has(&scratch.run(&["check"]).ok(), "0 errors, 0 warnings");
}

#[test]
fn each_fault_is_named_and_fails_the_check() {
    let upstream = |entry: Value| ("mcp/expose.json", json!({"upstreams": [entry]}));
    let hook = |command: &str| {
        (
            "hooks/hooks.manifest.json",
            json!({"hooks": [{"id": "h", "event": "PreToolUse", "command": command}]}),
        )
    };
    let tool = json!({"tools": [{"id": "t", "invoke": {"type": "script", "path": "gone.py"}}]});
    for ((file, contents), cause) in [
        (("toolfunnel.json", json!({"managment": "deny"})), "managment"),
        (("mcp.json", json!({"mcpServers": {"a": {}}})), r#"needs a "command""#),
        (("tools/tools.register.json", tool), "gone.py"),
        (
            (
                "tools/tools.register.json",
                json!({"tools": [{"id": "t", "invoke": {"type": "exec", "command": ["no-such-grep", "{x}"]}}]}),
            ),
            "no-such-grep",
        ),
        (("tools/tools.register.json", json!({"prompts": [{"name": "p", "file": "gone.md"}]})), "gone.md"),
        (upstream(json!({"id": "a", "command": "sh", "env": {"K": "${NOT_SET}"}})), "NOT_SET"),
        (upstream(json!({"id": "a", "command": "no-such-server"})), "no-such-server"),
        (upstream(json!({"id": "a", "command": "./gone"})), "gone"),
        (hook("no-such-guard --strict"), "no-such-guard"),
        (hook("sh \"${HOOKS_DIR}/scripts/gone.sh\""), "gone.sh"),
        (
            ("toolfunnel.json", json!({"requires": [{"command": "no-such-tool", "why": "for reports"}]})),
            "for reports",
        ),
        (
            (
                "toolfunnel.json",
                json!({"requires": [{"command": "echo", "versionArg": "tool3 v1.9.2", "min": "1.10"}]}),
            ),
            "version 1.9.2",
        ),
    ] {
        let scratch = Scratch::new();
        let ran = scratch.write(file, contents).run(&["check", "--json"]);
        assert_eq!(ran.code, Some(1), "{cause}: {ran:#?}");
        assert_has(parsed(&ran.stdout)["errors"][0].as_str().unwrap(), cause);
    }
}

#[test]
fn an_idle_matcher_and_a_reachable_home_are_warned_of() {
    let scratch = Scratch::new();
    let mut files = scratch.mock("fs", json!({"tools": ["write_file"]}));
    files["args"].as_array_mut().unwrap().push("--root=${HOME}".into());
    let rule = |id: &str, matcher: &str| json!({"id": id, "event": "PreToolUse", "type": "rule", "matcher": matcher, "decision": "deny"});
    scratch.upstreams(json!([files])).policy(json!([
        rule("partial", "write"),
        rule("whole", "fs_write.*"),
        rule("reads", "mcp__fs__resources/read")
    ]));
    scratch.settings(json!({"requires": [{"command": "echo", "versionArg": "1.10.0", "min": "1.9"}]}));
    let report = parsed(&scratch.run(&["check", "--json"]).ok());
    let [idle, reach] = &report["warnings"].as_array().unwrap()[..] else { panic!("{report}") };
    assert_has(idle.as_str().unwrap(), r#""partial" selects nothing"#);
    assert_has(reach.as_str().unwrap(), "holds the config home");
}
