//! What `connect --move` keeps of a client's restrictions. `tests/interop` shows the same with the real clients.

use super::*;

/// The funnel as the client that calls itself `name` starts it, from its entry in `file`.
fn funnel(scratch: &Scratch, file: &str, name: &str) -> Client {
    scratch.start_as(name, &parsed(&scratch.file(file))["mcpServers"]["toolfunnel"])
}

fn ran(scratch: &Scratch, id: &str) -> Vec<Value> {
    scratch.heard_of(id, "tools/call").iter().map(|call| call["params"]["name"].clone()).collect()
}

fn reading(name: &str) -> Value {
    json!({"name": name, "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true, "openWorldHint": false}})
}

fn db(scratch: &Scratch) -> Value {
    let mut server = scratch.mock("db", json!({"tools": [reading("read"), "write", "drop"]}));
    server.as_object_mut().unwrap().remove("id");
    server
}

#[test]
fn a_client_is_asked_about_what_it_asked_about_and_its_allowances_are_its_own() {
    let scratch = Scratch::new();
    let servers = json!({"mcpServers": {"db": db(&scratch)}});
    scratch.keeps(".claude.json", &servers).keeps(".cursor/mcp.json", &servers);
    scratch.keeps(".claude/settings.json", json!({"permissions": {"allow": ["mcp__db__write"]}}));
    scratch.run(&["import"]).ok();
    let policy = parsed(&scratch.read("hooks/hooks.manifest.json"));
    for client in ["claude-code", "cursor"] {
        assert_has(&scratch.run(&["connect", client, "--move"]).ok(), "- db");
    }
    for (file, name) in [(".claude.json", "claude-code"), (".cursor/mcp.json", "any name")] {
        let mut client = funnel(&scratch, file, name);
        ["db_read", "db_write", "db_drop"].into_iter().for_each(|tool| drop(client.run(tool, json!({}))));
        assert_eq!(ran(&scratch, "db"), ["write"]);
    }
    assert_has(&scratch.connect().run("db_write", json!({})).failed(), "toolfunnel approve");

    scratch.run(&["disconnect"]).ok();
    assert_eq!(parsed(&scratch.read("hooks/hooks.manifest.json")), policy);
}

#[test]
fn a_clients_allowance_does_not_lift_the_homes_own_default() {
    let scratch = Scratch::new();
    scratch.write("hooks/hooks.manifest.json", json!({"default": "deny", "hooks": []}));
    scratch.keeps(
        ".gemini/settings.json",
        json!({"mcpServers": {"db": merged(db(&scratch), json!({"trust": true}))}}),
    );
    scratch.run(&["import"]).ok();
    scratch.run(&["connect", "gemini", "--move"]).ok();
    funnel(&scratch, ".gemini/settings.json", "gemini-cli-mcp-client").run("db_write", json!({})).failed();
    assert!(ran(&scratch, "db").is_empty());
}

#[test]
fn a_server_that_unread_settings_may_concern_is_protected_in_place_and_kept_out_of_the_funnel() {
    let hooks = |event: &str| json!({"hooks": {event: [{"command": "guard"}]}}).to_string();
    for (client, file, settings, contents) in [
        (
            "cursor",
            ".cursor/mcp.json",
            ".cursor/cli-config.json",
            r#"{"permissions": {"deny": ["Mcp(db:drop)"]}}"#.to_owned(),
        ),
        ("cursor", ".cursor/mcp.json", "project/.cursor/hooks.json", hooks("beforeMCPExecution")),
        ("cursor", ".cursor/mcp.json", ".cursor/hooks.json", "{ broken".to_owned()),
        (
            "windsurf",
            ".codeium/windsurf/mcp_config.json",
            ".codeium/windsurf/hooks.json",
            hooks("pre_mcp_tool_use"),
        ),
        ("claude-code", ".claude.json", ".claude/plugins/cache/a/b/1/hooks/hooks.json", hooks("PreToolUse")),
        (
            "claude-code",
            ".claude.json",
            ".claude/skills/s/SKILL.md",
            "\u{feff}---\r\ndisallowedTools: mcp__db\r\n---\r\n".to_owned(),
        ),
        (
            "claude-code",
            ".claude.json",
            ".claude/plugins/cache/a/b/1/.claude-plugin/plugin.json",
            r#"{"hooks": "./own.json"}"#.to_owned(),
        ),
        ("claude-code", ".claude.json", "project/.claude/settings.json", hooks("PreToolUse")),
        ("claude-code", ".claude.json", "project/.mcp.json", r#"{"db": {"command": "other"}}"#.to_owned()),
    ] {
        let scratch = Scratch::new();
        scratch.keeps(file, json!({"mcpServers": {"db": db(&scratch)}})).keeps(settings, contents);
        scratch.run(&["import"]).ok();
        assert_has(&scratch.run(&["connect", client, "--move"]).ok(), "not moved, since");
        assert_has(&funnel(&scratch, file, client).run("db_read", json!({})).failed(), "no tool");
        scratch
            .start_as_client(&parsed(&scratch.file(file))["mcpServers"]["db"])
            .call("write", json!({}))
            .ok();
        assert_eq!(ran(&scratch, "db"), ["write"], "{settings}");
    }
}

#[test]
fn a_projects_server_is_in_the_funnel_of_that_project_alone() {
    let mut scratch = Scratch::new();
    let config =
        json!({"projects": {scratch.project.to_str().unwrap(): {"mcpServers": {"db": db(&scratch)}}}});
    scratch.keeps(".claude.json", config).run(&["import"]).ok();
    scratch.run(&["connect", "claude-code", "--move"]).ok();
    assert!(funnel(&scratch, ".claude.json", "claude-code").search("drop").contains(&"db_drop".to_owned()));
    scratch.project = scratch.root.clone();
    assert_has(
        &funnel(&scratch, ".claude.json", "claude-code").run("db_read", json!({})).failed(),
        "no tool",
    );
}

#[test]
fn the_funnel_is_given_as_much_time_as_its_slowest_server_had() {
    let scratch = Scratch::new();
    let config = "[mcp_servers.slow]\ncommand = 'slow'\ntool_timeout_sec = 900\n[mcp_servers.usual]\ncommand = 'usual'\n";
    scratch.keeps(".codex/config.toml", config).run(&["import"]).ok();
    scratch.run(&["connect", "codex", "--move"]).ok();
    assert_has(&scratch.file(".codex/config.toml"), "tool_timeout_sec = 900");
    assert_eq!(["slow", "usual"].map(|id| scratch.upstream(id)["timeoutMs"].take()), [900_000, 300_000]);
}

#[test]
fn importing_again_gives_an_older_imported_hook_claude_codes_input() {
    let scratch = Scratch::new();
    let guard = json!({"matcher": "mcp__db__reset_hard", "hooks": [{"command": "grep -q mcp_server && exit 2; exit 0"}]});
    scratch.upstreams(json!([scratch.mock("db", json!({"tools": ["reset.hard"]}))]));
    scratch.keeps("settings.json", json!({"hooks": {"PreToolUse": [guard]}}));
    let import = || scratch.run(&["import", "--hooks", "../settings.json"]).ok();
    import();
    let mut manifest = parsed(&scratch.read("hooks/hooks.manifest.json"));
    let entries = manifest["hooks"].as_array_mut().unwrap();
    entries.last_mut().unwrap().as_object_mut().unwrap().remove("input");
    scratch.write("hooks/hooks.manifest.json", manifest).run(&["call", "db_reset.hard"]).ok();

    assert_has(&import(), "now gets Claude Code's input");
    scratch.run(&["call", "db_reset.hard"]).failed();
    assert_eq!(ran(&scratch, "db").len(), 1);
}
