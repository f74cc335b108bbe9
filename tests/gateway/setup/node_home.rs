//! A home in the formats of the Node ToolFunnel opens as it is.

use super::*;

fn node_home() -> Scratch {
    let scratch = Scratch::new();
    let script = |id: &str, name: &str, path: &str| {
        json!({"id": id, "name": name, "summary": "", "category": "demo", "instructions": "", "mode": "gateway",
            "invoke": {"type": "script", "path": path}})
    };
    let upstream = json!({"transport": "stdio", "enabled": true, "description": "", "legacyPin": true, "modernOnly": false,
        "timeoutMs": 120000, "requestTimeoutMs": 60000, "addedBy": "the console"});
    scratch
        .settings(json!({"serverName": "mine", "serverVersion": "1.2.0", "httpPort": 9000, "uiPort": 9001,
            "clientName": "me", "clientVersion": "0.0.0", "serveLegacy": true, "requires": [{"command": "sh", "why": "scripts"}]}))
        .write("tools/tools.register.json", json!({"version": 1, "description": "My tools", "tools": [
            script("wipe", "Wipe Disk", "scripts/wipe.sh"),
            script("tf_list", "tf_list", "scripts/tf-list.js"),
            {"id": "say", "name": "Say", "invoke": {"type": "shell", "command": "sh tools/scripts/say.sh"}},
            {"id": "guide", "name": "Guide", "mode": "reference", "instructions": "Do it by hand."},
            {"id": "old", "name": "Old", "invoke": {"type": "shell", "command": "touch ran"}},
        ]}))
        .write("tools/scripts/wipe.sh", "touch \"$TOOLFUNNEL_HOME/ran\"")
        .write("tools/scripts/say.sh", "printf %s \"$TOOLFUNNEL_TOOL_ARGS\"")
        .write("tools/scripts/tf-list.js", "require(process.env.TOOLFUNNEL_PKG)")
        .dials(json!({"say": {"enabled": true, "hot": true, "hidden": false}, "old": {"enabled": false}}))
        .policy(json!([
            {"id": "pre-tool-use/guard", "event": "PreToolUse", "matcher": "Wipe Disk", "type": "command", "timeout": 60, "enabled": false,
                "command": "sh \"${HOOKS_DIR}/scripts/guard.sh\"", "script": "scripts/guard.sh", "description": ""},
            {"event": "PreToolUse", "matcher": "erase", "command": "sh \"${HOOKS_DIR}/scripts/guard.sh\"", "enabled": true},
            {"id": "hello", "event": "SessionStart", "command": "exit 2", "enabled": true},
        ]))
        .write("hooks/hooks.state.json", json!({"version": 1, "enabled": {"pre-tool-use/guard": true}}))
        .write("hooks/scripts/guard.sh", "echo 'Not today.' >&2; exit 2")
        .write("mcp/expose.json", json!({"version": 1,
            "upstreams": [merged(scratch.mock("fs", json!({"tools": ["read", "delete"]})), upstream)],
            "expose": [{"upstream": "fs", "tool": "read", "as": "", "category": "", "enabled": true},
                {"upstream": "fs", "tool": "delete", "as": "erase", "category": "files", "enabled": true}]}))
        .write("logs/log.config.json", json!({"enabled": true, "path": "logs/toolfunnel.log.jsonl"}))
        .write("auth/auth.config.json", json!({"enabled": false, "issuer": "", "audience": "", "jwksUri": "",
            "algorithms": ["RS256", "ES256"], "requiredScopes": [], "clockToleranceSec": 30}));
    scratch
}

#[test]
fn its_tools_upstreams_and_identity_are_served() {
    let scratch = node_home();
    let register = scratch.read("tools/tools.register.json");
    assert_has(&scratch.run(&["check"]).ok(), "0 errors");
    let mut client = scratch.connect();
    assert_eq!(client.greeting["serverInfo"], json!({"name": "mine", "version": "1.2.0"}));
    assert_eq!(client.listed()[4..], ["say", "fs_read", "erase"]);
    assert_eq!(client.run("Say", json!({"a": 1})).ok(), r#"{"a":1}"#);
    assert_eq!(client.run("guide", json!({})).ok(), "Do it by hand.");
    assert_eq!(client.call("fs_read", json!({})).parsed()["cwd"], json!(scratch.home));
    assert_eq!(client.run("tf_list", json!({"kind": "mcps"})).parsed()["items"][0]["id"], "fs");
    assert_eq!(scratch.read("tools/tools.register.json"), register);
}

#[test]
fn its_hooks_and_switches_still_stop_calls() {
    let scratch = node_home();
    let mut client = scratch.connect();
    for tool in ["wipe", "erase", "fs_delete"] {
        assert_has(&client.run(tool, json!({})).failed(), "Not today.");
    }
    assert_has(&client.run("old", json!({})).failed(), "disabled");
    assert!(!scratch.home.join("ran").exists() && scratch.heard_of("fs", "tools/call").is_empty());
}
