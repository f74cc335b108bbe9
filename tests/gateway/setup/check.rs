//! `toolfunnel check`

use super::*;

#[test]
fn a_sound_home_passes() {
    let scratch = Scratch::new();
    let upstreams =
        json!([scratch.mock("up", json!({})), {"id": "off", "command": "${UNSET}", "enabled": false}]);
    scratch.write("mcp/expose.json", json!({"upstreams": upstreams}));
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
fn each_rule_that_can_have_no_effect_is_warned_of() {
    let scratch = Scratch::new();
    let edits = json!({"type": "array", "items": {"properties": {"old": {}}}});
    let write = json!({"name": "write_file", "inputSchema": {"properties": {"path": {}, "edits": edits, "more": {}}}});
    let fs = scratch.mock("fs", json!({"tools": [write, "open"]}));
    scratch.upstreams(json!([merged(fs, json!({"overrides": {"wirte_file": {}, "resources/read": {}}}))]));
    let testing =
        |matcher: &str, pointer: &str| json!({"matcher": matcher, "when": {pointer: {"equals": 1}}});
    let cases = [
        (json!({"matcher": "write"}), Some("selects nothing; a matcher must match")),
        (json!({"matcher": "fs_write*"}), Some(r#"any text is ".*""#)),
        (json!({"matcher": "fs_.*", "hints": {"readOnly": true}}), Some(r#""hints""#)),
        (json!({"after": {"matcher": "web_.*"}}), Some(r#"its "after" selects nothing"#)),
        (json!({"decision": "allow"}), Some("allows anyway")),
        (
            json!({"when": {"@paths": {"not": {"under": ["/a b", "/srv/docs "]}}}}),
            Some(r#"spaces in "/srv/docs ""#),
        ),
        (json!({"when": {"@destinations": {"glob": "https://a.test"}}}), Some("a host alone")),
        (json!({"when": {"@destinations": {"not": {"glob": "a.test:8080"}}}}), Some(r#"has "a.test:8080""#)),
        (json!({"when": {"@destinations": {"glob": "*.a.test"}, "@paths": {"glob": "a/b"}}}), None),
        (testing("fs_.*", "/file"), Some(r#"tests "/file""#)),
        (testing("fs_write_file", "/text"), Some(r#"tests "/text""#)),
        (testing("fs_write_file", "/edits/0/new"), Some(r#"tests "/edits/0/new""#)),
        (testing("fs_(write|read)_file", "/edits/0/old"), None),
        (testing("fs_write_file", "/more/a"), None),
        (testing("fs_open", "/anything"), None),
        (testing("*", "/path"), None),
        (testing("mcp__fs__resources/read", "/uri"), None),
    ];
    let entries = cases.iter().map(|(more, _)| crate::rules::rule("deny", more.clone()));
    scratch.write("hooks/hooks.manifest.json", json!({"default": "allow", "hooks": Vec::from_iter(entries)}));
    scratch.settings(json!({"requires": [{"command": "echo", "versionArg": "1.10.0", "min": "1.9"}]}));
    let report = parsed(&scratch.run(&["check", "--json"]).ok());
    let expected =
        Vec::from_iter(cases.iter().filter_map(|(_, warning)| *warning).chain([r#"no tool "wirte_file""#]));
    let warnings = report["warnings"].as_array().unwrap();
    assert_eq!(warnings.len(), expected.len(), "{report:#}");
    warnings.iter().zip(expected).for_each(|(warning, part)| assert_has(warning.as_str().unwrap(), part));
}

#[test]
fn an_imported_hook_whose_script_is_missing_is_an_error() {
    for (hook, script) in [
        (json!({"command": r#""$CLAUDE_PROJECT_DIR"/.claude/guard --strict"#}), "project/.claude/guard"),
        (json!({"command": "sh ~/guard.sh > /dev/null"}), "guard.sh"),
        (
            json!({"command": "sh \"${CLAUDE_PROJECT_DIR}/my guard.sh\"", "shell": "bash"}),
            "project/my guard.sh",
        ),
        (json!({"command": "sh", "args": ["hooks/guard.sh"]}), "project/hooks/guard.sh"),
    ] {
        let scratch = Scratch::new();
        let hooks = json!([hook, {"command": "grep -q /etc/a.sh && exit 2; exit 0"}]);
        scratch.keeps("settings.json", json!({"hooks": {"PreToolUse": [{"hooks": hooks}]}}));
        scratch.run(&["import", "--hooks", "../settings.json"]).ok();
        assert_has(&scratch.run(&["check"]).failed(), script);
        scratch.keeps(script, "").run(&["check"]).ok();
    }
}
