//! `toolfunnel connect` and `toolfunnel disconnect`

use super::*;

const CURSOR: &str = "\u{feff}{\r\n  // My servers\r\n  \"mcpServers\": {\r\n    \"fs\": {\"command\": \"fs\", \"env\": {\"KEY\": \"s3cret-value\"}}, // files\r\n    \
    \"boxed\": {\"command\": \"b\", \"headersHelper\": \"h\"},\r\n  },\r\n  \"big\": 12345678901234567890123,\r\n}\r\n";

#[test]
fn the_entry_that_connect_writes_starts_this_gateway_from_anywhere() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([scratch.mock("up", json!({}))]));
    scratch.run(&["connect", "claude-code"]).ok();
    let entry = parsed(&scratch.file(".claude.json"))["mcpServers"]["toolfunnel"].take();
    assert!(scratch.start_as_client(&entry).search("up").contains(&"up_do".to_owned()));

    scratch.keeps("project/.mcp.json", json!({"mcpServers": {"direct": {"command": "x"}}}));
    let said = scratch.run(&["connect", "claude-code"]).ok();
    assert_has(&said, "nothing to change");
    assert_has(&said, ".mcp.json, outside the gate");
    scratch.run(&["disconnect", "claude-code"]).ok();
    assert!(!scratch.root.join(".claude.json").exists());
}

#[test]
fn moving_keeps_the_rest_of_the_file_and_disconnect_restores_every_byte() {
    let scratch = Scratch::new();
    scratch.keeps(".cursor/mcp.json", CURSOR).run(&["import"]).ok();
    assert_has(&scratch.run(&["connect", "cursor", "--move", "--dry-run"]).ok(), "- fs");
    assert_eq!(scratch.file(".cursor/mcp.json"), CURSOR);

    let first = parsed(&scratch.run(&["connect", "cursor", "--json"]).ok());
    assert_eq!(scratch.read(first["backup"].as_str().unwrap()), CURSOR);
    assert_has(&first["notes"].to_string(), "still reaches fs");
    let said = scratch.run(&["connect", "cursor", "--move"]).ok();
    assert_has(
        &said,
        r#"outside the gate  not moved, since the gateway has nothing like its "headersHelper""#,
    );
    assert_lacks(&said, "s3cret");
    let edited = scratch.file(".cursor/mcp.json");
    for kept in ["\u{feff}{\r\n  // My servers", "12345678901234567890123", "\"boxed\"", "\"toolfunnel\""] {
        assert_has(&edited, kept);
    }
    assert_lacks(&edited, "\"fs\"");
    assert_lacks(&edited.replace("\r\n", ""), "\n");

    scratch.run(&["disconnect", "cursor"]).ok();
    assert_eq!(scratch.file(".cursor/mcp.json"), CURSOR);
}

#[test]
fn disconnect_keeps_what_the_client_has_written_since() {
    let scratch = Scratch::new();
    let project = scratch.project.to_str().unwrap();
    let mut config = json!({"starts": 1, "mcpServers": {"a": {"command": "a"}}, "projects": {project: {"mcpServers": {"b": {"command": "b"}}}}});
    scratch.keeps(".claude.json", &config).run(&["import"]).ok();
    scratch.run(&["connect", "claude-code", "--move"]).ok();
    let moved = parsed(&scratch.file(".claude.json"));
    assert_eq!(
        (&moved["mcpServers"]["a"], &moved["projects"][project]["mcpServers"]),
        (&Value::Null, &json!({}))
    );

    scratch
        .keeps(".claude.json", merged(moved, json!({"starts": 2})))
        .run(&["disconnect", "claude-code"])
        .ok();
    config["starts"] = 2.into();
    assert_eq!(parsed(&scratch.file(".claude.json")), config);
}

#[test]
fn codex_is_told_which_variables_to_pass_and_keeps_its_comments() {
    let scratch = Scratch::new();
    let rest = "# Mine\nmodel = \"x\" # the best\n\n";
    let server = "[mcp_servers.\"my db\"]\ncommand = \"db\"\nenv_vars = [\"DB_USER\"]\n\n[mcp_servers.\"my db\".env]\nMODE = 'r\\o'\n";
    scratch
        .upstreams(json!([{"id": "web", "url": "http://127.0.0.1:1/", "headers": {"X-Key": "${WEB_KEY}"}}]));
    scratch.keeps(".codex/config.toml", format!("{rest}{server}")).run(&["import"]).ok();
    scratch.run(&["connect", "codex", "--move"]).ok();
    let edited = scratch.file(".codex/config.toml");
    assert!(edited.starts_with(&format!("{rest}[mcp_servers.toolfunnel]\n")), "{edited}");
    assert_has(&edited, r#"env_vars = ["DB_USER", "WEB_KEY"]"#);
    assert_has(&scratch.run(&["connect", "codex", "--move"]).ok(), "nothing to change");

    scratch.keeps(".codex/config.toml", edited.replace("\"x\"", "\"y\"")).run(&["disconnect", "codex"]).ok();
    let restored =
        "[mcp_servers.\"my db\"]\ncommand = \"db\"\nenv = { MODE = \"r\\\\o\" }\nenv_vars = [\"DB_USER\"]\n";
    assert_eq!(scratch.file(".codex/config.toml"), rest.replace("\"x\"", "\"y\"") + restored);
}

#[test]
fn codex_is_told_to_pass_the_proxy_that_a_remote_upstream_needs() {
    let scratch = Scratch::new();
    let connect =
        || Ran::of(scratch.command(&["connect", "codex"]).env("https_proxy", "http://127.0.0.1:1")).ok();
    assert_lacks(&connect(), "env_vars");
    scratch.upstreams(json!([{"id": "web", "url": "http://127.0.0.1:1/mcp"}]));
    connect();
    assert_has(&scratch.file(".codex/config.toml"), r#"env_vars = ["https_proxy"]"#);
}

#[test]
fn a_server_stays_unless_the_gateway_has_it_with_its_restrictions() {
    let scratch = Scratch::new();
    let config = |key: &str| json!({"mcpServers": {"db": {"command": "db", "env": {"HOST": key}}, "git": {"command": "git", "excludeTools": ["push"]}}});
    scratch.keeps(".gemini/settings.json", config("staging"));
    assert_has(
        &scratch.run(&["connect", "gemini", "--move"]).ok(),
        "not moved, since it has not been imported",
    );

    scratch.run(&["import"]).ok();
    scratch.run(&["disable", "deny-git/push"]).ok();
    let said =
        scratch.keeps(".gemini/settings.json", config("live")).run(&["connect", "gemini", "--move"]).ok();
    assert_has(&said, r#"has another "env""#);
    assert_has(&said, r#"lacks its rule "deny-git/push""#);
    assert_eq!(parsed(&scratch.file(".gemini/settings.json"))["mcpServers"].as_object().unwrap().len(), 3);
}

#[test]
fn a_rule_that_the_agent_adds_under_an_imported_rules_id_does_not_stand_in_for_it() {
    let scratch = Scratch::new();
    let server = merged(scratch.server("git", &["push"]), json!({"excludeTools": ["push"]}));
    let idle = json!({"id": "deny-git/push", "event": "PreToolUse", "type": "rule", "matcher": "none", "decision": "deny"});
    scratch.keeps(".gemini/settings.json", json!({"mcpServers": {"git": server}}));
    scratch.connect().run("tf_hook_add", idle).ok();

    assert_has(&scratch.run(&["import"]).ok(), "is not the client's rule");
    assert_eq!(scratch.upstream("git")["enabled"], false);
    assert_has(&scratch.run(&["connect", "gemini", "--move"]).ok(), "not moved");
}

#[test]
fn connecting_again_keeps_the_profile() {
    let scratch = Scratch::new();
    assert_has(&scratch.run(&["connect", "windsurf", "--profile", "read"]).failed(), "no profile");
    scratch.settings(json!({"profiles": {"read": {"tools": "echo"}}}));
    scratch.run(&["connect", "windsurf", "--profile", "read"]).ok();
    assert_has(&scratch.run(&["connect", "windsurf"]).ok(), "nothing to change");
    assert_has(&scratch.file(".codeium/windsurf/mcp_config.json"), "--profile");
}

#[test]
fn a_half_written_file_or_a_taken_name_is_left_alone_and_a_link_stays_one() {
    let scratch = Scratch::new();
    for (text, cause) in [
        ("{\n\"mcpServers\": {", "line 2"),
        (r#"{"mcpServers": {"toolfunnel": {"command": "other"}}}"#, "another server"),
        (r#"{"mcpServers": []}"#, "by their names"),
    ] {
        assert_has(&scratch.keeps(".cursor/mcp.json", text).run(&["connect", "cursor"]).failed(), cause);
        assert_eq!(scratch.file(".cursor/mcp.json"), text);
    }
    std::os::unix::fs::symlink("dotfiles/claude.json", scratch.root.join(".claude.json")).unwrap();
    scratch.keeps("dotfiles/claude.json", "").run(&["connect", "claude-code"]).ok();
    assert_has(&scratch.file("dotfiles/claude.json"), "toolfunnel");
    assert_eq!(scratch.run(&["connect", "emacs"]).code, Some(2));
}
