//! `toolfunnel import`

use super::*;

#[test]
fn every_clients_servers_arrive_with_their_references_and_a_second_run_changes_nothing() {
    let scratch = Scratch::new();
    let desktop = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
    let claude = json!({"numStartups": 3, "mcpServers": {
        "a": {"type": "stdio", "command": "a", "env": {"KEY": "${A_KEY:-none}"}, "timeout": 9000},
        "toolfunnel": {"command": "/usr/local/bin/toolfunnel"},
    }});
    scratch
        .keeps(".claude.json", &claude)
        .keeps(&format!("{desktop}/Claude/claude_desktop_config.json"), json!({"mcpServers": {"b": {"command": "b"}}}))
        .keeps(".codex/config.toml", "[mcp_servers.c]\nurl = 'http://127.0.0.1:1/mcp'\nbearer_token_env_var = 'C_TOKEN'\ntool_timeout_sec = 1.5\nenabled = false\n")
        .keeps(".cursor/mcp.json", json!({"mcpServers": {"d": {"command": "d", "args": ["${workspaceFolder}", "${env:D}", "${userHome}${/}x"]}}}))
        .keeps(&format!("{desktop}/Code/User/mcp.json"), "\u{feff}{ // mine\r\n\"servers\": {\"e\": {\"command\": \"e\", \"env\": {\"K\": \"${input:api-key}\", \"N\": 1, \"U\": null},},}}")
        .keeps(".gemini/settings.json", json!({"mcp": {"excluded": ["f"]}, "mcpServers": {"f": {"command": "f", "env": {"K": "$F_KEY"}, "includeTools": ["x"], "cwd": "sub"}}}))
        .keeps(".codeium/windsurf/mcp_config.json", json!({"mcpServers": {"g": {"serverUrl": "http://127.0.0.1:1/g", "disabled": true}}}))
        .keeps("project/.mcp.json", json!({"mcpServers": {"unnamed": {"command": "h"}}}));

    assert_has(&scratch.run(&["import", "--dry-run"]).ok(), "would add");
    assert_eq!(scratch.upstream("a"), Value::Null);

    let said = scratch.run(&["import"]).ok();
    assert_has(&said, "inherit the client's whole environment: a, d, e, f.");
    assert_has(&said, "set API_KEY");
    assert_has(&said, "the variable F_KEY is not set");
    let here = "${PROJECT_DIR}";
    let mut upstreams = parsed(&scratch.read("mcp/expose.json"))["upstreams"].take();
    let mut take = |key| {
        Value::from_iter(
            upstreams
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .map(|entry| entry.as_object_mut().unwrap().remove(key)),
        )
    };
    let long = 100_000_000;
    assert_eq!(take("timeoutMs"), json!([9000, long, 1500, long, long, 600_000, long]));
    assert_eq!(take("roots"), json!([true, null, null, true, true, true, true]));
    assert_eq!(
        upstreams,
        json!([
            {"id": "a", "command": "a", "env": {"KEY": "${A_KEY:-none}"}, "cwd": here},
            {"id": "b", "command": "b", "cwd": here},
            {"id": "c", "url": "http://127.0.0.1:1/mcp", "headers": {"Authorization": "Bearer ${C_TOKEN}"}, "enabled": false},
            {"id": "d", "command": "d", "args": [here, "${D}", "${HOME}/x"], "cwd": here},
            {"id": "e", "command": "e", "env": {"K": "${API_KEY}", "N": 1}, "cwd": here},
            {"id": "f", "command": "f", "env": {"K": "${F_KEY}"}, "toolFilter": ["x"], "cwd": "${PROJECT_DIR}/sub", "enabled": false},
            {"id": "g", "url": "http://127.0.0.1:1/g", "enabled": false},
        ])
    );
    let before = scratch.read("mcp/expose.json");
    assert_lacks(&scratch.run(&["import"]).ok(), "added");
    assert_eq!((scratch.read("mcp/expose.json"), scratch.file(".claude.json")), (before, claude.to_string()));
}

#[test]
fn what_claude_code_denied_or_asked_about_does_not_run() {
    let scratch = Scratch::new();
    let elsewhere = scratch.root.join("elsewhere");
    let git = scratch.server("git", &["log", "push", "reset.hard", "tag", "gc"]);
    scratch
        .keeps(".claude.json", json!({"mcpServers": {"git": git}, "projects": {elsewhere.to_str().unwrap(): {}}}))
        .keeps(".claude/settings.json", json!({"permissions": {"deny": ["Bash(rm *)", "mcp__git__push", "mcp__git__reset_*", "mcp__github"]}}))
        .keeps("project/.claude/settings.local.json", json!({"permissions": {"ask": ["mcp__git__tag"]}}))
        .keeps("elsewhere/.claude/settings.json", json!({"permissions": {"deny": ["mcp__git__gc"]}}));
    scratch.run(&["import"]).ok();

    for tool in ["git_push", "git_reset.hard", "git_gc"] {
        assert_has(&scratch.run(&["call", tool]).failed(), "denied in claude-code");
    }
    assert_has(&scratch.run(&["call", "git_tag"]).failed(), "toolfunnel approve");
    scratch.run(&["call", "git_log"]).ok();
    assert_eq!(scratch.heard_of("git", "tools/call").len(), 1);

    let policy = scratch.read("hooks/hooks.manifest.json");
    scratch.run(&["import"]).ok();
    assert_eq!(scratch.read("hooks/hooks.manifest.json"), policy);
}

#[test]
fn no_server_is_added_if_the_rules_cannot_be() {
    let scratch = Scratch::new();
    scratch
        .keeps(".claude.json", json!({"mcpServers": {"fs": {"command": "fs"}}}))
        .keeps(".claude/settings.json", json!({"permissions": {"deny": ["mcp__fs__write"]}}))
        .run(&["list"])
        .ok();
    std::fs::remove_file(scratch.home.join("hooks/hooks.manifest.json")).unwrap();
    let ran = scratch.run(&["import"]);
    assert_has(&ran.stdout, "left out");
    assert_lacks(&ran.stdout, "with the rules");
    ran.failed();
    assert_eq!(scratch.upstream("fs"), Value::Null);
}

#[test]
fn codex_filters_and_approval_modes_hold() {
    let scratch = Scratch::new();
    let mock = scratch.server("db", &["read", "write", "drop", "other"]);
    let config = format!(
        "[mcp_servers.db]\ncommand = 'sh'\nargs = {}\nenv = {{ MOCK_SCRIPT = {} }}\nenv_vars = ['DB_USER']\n\
         enabled_tools = ['read', 'write', 'drop']\ndisabled_tools = ['drop']\ndefault_tools_approval_mode = 'prompt'\n\
         [mcp_servers.db.tools.read]\napproval_mode = 'approve'\n",
        mock["args"], mock["env"]["MOCK_SCRIPT"]
    );
    scratch.keeps(".codex/config.toml", config).run(&["import"]).ok();

    let facts = parsed(&Ran::of(scratch.command(&["call", "db_read"]).env("DB_USER", "ann")).ok());
    assert_eq!(facts["env"]["DB_USER"], "ann");
    assert_has(&scratch.run(&["call", "db_write"]).failed(), "toolfunnel approve");
    assert_has(&scratch.run(&["call", "db_drop"]).failed(), "denied in codex");
    scratch.run(&["call", "db_other"]).failed();
    assert_eq!(scratch.heard_of("db", "tools/call").len(), 1);
}

#[test]
fn a_projects_servers_keep_running_in_that_project() {
    let scratch = Scratch::new();
    let (project, other) = (scratch.project.to_str().unwrap(), scratch.root.join("other"));
    scratch.keeps(
        "other/.mcp.json",
        json!({"mcpServers": {"named": scratch.server("named", &["do"]), "off": {"command": "x"}}}),
    );
    scratch.keeps("other/.claude/settings.local.json", json!({"disabledMcpjsonServers": ["off"]}));
    let local = |name: &str| json!({"mcpServers": {name: {"command": "x"}}});
    scratch.keeps(".claude.json", json!({"projects": {project: local("here"), "/far/away": local("there")}}));

    assert_has(&scratch.run(&["import"]).ok(), "/far/away has servers of its own");
    scratch.run(&["import", "../other/.mcp.json"]).ok();
    assert_eq!((&scratch.upstream("here")["cwd"], scratch.upstream("there")), (&json!(project), Value::Null));
    assert_eq!(scratch.upstream("off")["enabled"], false);
    assert_eq!(parsed(&scratch.run(&["call", "named_do"]).ok())["cwd"], json!(other));
}

#[test]
fn two_servers_of_one_name_are_both_kept_and_twins_are_one() {
    let scratch = Scratch::new();
    let servers = |db: &str| json!({"mcpServers": {"db": {"command": db}, "fs": {"command": "fs"}}});
    scratch.keeps(".claude.json", servers("postgres")).keeps(".cursor/mcp.json", servers("sqlite"));
    for _ in 0..2 {
        scratch.run(&["import"]).ok();
        assert_eq!(parsed(&scratch.read("mcp/expose.json"))["upstreams"].as_array().unwrap().len(), 3);
    }
    assert_eq!(scratch.upstream("db-cursor")["command"], "sqlite");
}

#[test]
fn a_reference_to_the_servers_own_variable_reaches_it_unexpanded() {
    let scratch = Scratch::new();
    let line = r#"printf %s "$0" > "$1""#;
    let args = json!(["-c", line, "Authorization:${AUTH}", scratch.root.join("argument")]);
    scratch.keeps(
        ".cursor/mcp.json",
        json!({"mcpServers": {"r": {"command": "sh", "args": args, "env": {"AUTH": "Bearer x"}}}}),
    );
    scratch.run(&["import"]).ok();
    scratch.run(&["status"]).ok();
    assert_eq!(scratch.file("argument"), "Authorization:${AUTH}");
}

#[test]
fn a_server_that_would_lose_a_restriction_comes_disabled_until_its_hook_comes_too() {
    let hooked = || {
        let scratch = Scratch::new();
        let servers =
            json!({"git": scratch.server("git", &["push"]), "boxed": {"command": "x", "headersHelper": "y"}});
        let hook = json!({"matcher": "mcp__git__.*", "hooks": [{"type": "command", "command": "echo no pushing >&2; exit 2"}]});
        scratch
            .keeps(".claude.json", json!({"mcpServers": servers}))
            .keeps(".claude/settings.json", json!({"hooks": {"PreToolUse": [hook]}}));
        scratch
    };
    let scratch = hooked();
    assert_has(&scratch.run(&["import"]).ok(), "--hooks");
    assert_eq!([&scratch.upstream("git")["enabled"], &scratch.upstream("boxed")["enabled"]], [false, false]);

    let scratch = hooked();
    scratch.run(&["import", "--from", "claude-code", "--hooks", "../.claude/settings.json"]).ok();
    assert_has(&scratch.run(&["call", "git_push"]).failed(), "no pushing");
    assert!(scratch.heard_of("git", "tools/call").is_empty());
}

#[test]
fn a_broken_file_or_entry_is_named_and_the_rest_is_imported() {
    let scratch = Scratch::new();
    assert_has(&scratch.run(&["import"]).failed(), ".claude.json");
    scratch.keeps(".codex/config.toml", "model = 'x'\n[mcp_servers.a\n").keeps(
        ".cursor/mcp.json",
        json!({"mcpServers": {"bad": {"args": []}, "cased": {"command": "x", "Disabled": true}, "slow": {"command": "x", "timeout": "5"}, "good": {"command": "x"}}}),
    );
    let said = scratch.run(&["import"]).failed();
    for part in [
        "config.toml",
        "line 2",
        r#""timeoutMs": invalid type"#,
        r#"needs a "command""#,
        r#"should be spelt "disabled""#,
    ] {
        assert_has(&said, part);
    }
    assert_eq!(parsed(&scratch.read("mcp/expose.json"))["upstreams"], json!([scratch.upstream("good")]));
}

#[test]
fn each_clients_file_means_what_it_means_to_its_client() {
    let scratch = Scratch::new();
    let history = r#"{"history": ["cut \ud83d", "whole \ud83d\ude00", "\\ud83d"], "mcpServers": {"a": {"command": "a"}}}"#;
    let dates = "seen = 2026-01-02T03:04:05Z\nall = [2026-01-02, 07:32:00, 1979-05-27 07:32:00.5-07:00]\n";
    let codex = format!("{dates}[mcp_servers.b]\ncommand = 'sh'\nargs = ['-c', 'echo ${{X}} 2026-01-02']\n");
    let vscode = json!({"servers": {"c": {"command": "~/bin/c", "args": ["~", "a~/", "${input:path}"]}}});
    let opencode = json!({"mcp": {"d": {"type": "local", "command": ["d", "${X}"], "environment": {"K": "{env:D_KEY}"}}}});
    scratch
        .keeps(".claude.json", history)
        .keeps(".codex/config.toml", codex)
        .keeps("project/.vscode/mcp.json", vscode)
        .keeps(".config/opencode/opencode.jsonc", opencode)
        .keeps(
            "other/.gemini/settings.json",
            json!({"mcp": {"allowed": []}, "mcpServers": {"e": {"command": "e"}}}),
        )
        .keeps("project/.mcp.json", json!({"f": {"command": "f"}}));
    Ran::of(scratch.command(&["import"]).env("GEMINI_CLI_HOME", scratch.root.join("other"))).ok();
    [".vscode/mcp.json", ".mcp.json"].into_iter().for_each(|file| drop(scratch.run(&["import", file]).ok()));

    assert_eq!(scratch.upstream("b")["args"][1], "echo $${X} 2026-01-02");
    let (c, d, e) = (scratch.upstream("c"), scratch.upstream("d"), scratch.upstream("e"));
    assert_eq!(
        [&c["command"], &c["args"]],
        [&json!("${HOME}/bin/c"), &json!(["${HOME}", "a~/", "${INPUT_PATH}"])]
    );
    assert_eq!([&d["args"], &d["env"]], [&json!(["$${X}"]), &json!({"K": "${D_KEY}"})]);
    assert_eq!(
        [&e["command"], &e["enabled"], &scratch.upstream("f")["command"]],
        [&json!("e"), &Value::Null, &json!("f")]
    );

    for client in ["claude-code", "codex"] {
        scratch.run(&["connect", client, "--move"]).ok();
    }
    assert_has(&scratch.file(".claude.json"), r#"["cut \ud83d", "whole \ud83d\ude00", "\\ud83d"]"#);
    assert!(scratch.file(".codex/config.toml").starts_with(&format!("{dates}\n[mcp_servers.toolfunnel]")));
}
