//! `toolfunnel protect`

use super::*;

fn servers(scratch: &Scratch, file: &str) -> Value {
    parsed(&scratch.file(file))["mcpServers"].take()
}

#[test]
fn a_protected_server_keeps_its_name_and_tools_and_is_an_upstream_like_any_other() {
    let scratch = Scratch::new();
    let fs = merged(scratch.server("fs", &["read", "write"]), json!({"timeout": 9000}));
    let config = format!("\u{feff}{{\r\n  // Mine\r\n  \"mcpServers\": {{\"fs\": {fs}}},\r\n}}\r\n");
    scratch.keeps(".claude.json", &config).policy(json!([
        {"id": "no", "event": "PreToolUse", "type": "rule", "matcher": "mcp__fs__write", "decision": "deny"},
    ]));
    assert_has(&scratch.run(&["protect", "--dry-run"]).ok(), "would protect");
    assert_eq!((scratch.file(".claude.json"), scratch.upstream("fs")), (config.clone(), Value::Null));

    assert_has(&scratch.run(&["protect"]).ok(), "2 tools behind gate (1 rule)");
    let protected = scratch.file(".claude.json");
    let entry = &parsed(&protected.replace("\u{feff}", "").replace("// Mine", "").replace("},\r\n}", "}}"))["mcpServers"]
        ["fs"];
    assert_eq!((&entry["env"], &entry["timeout"]), (&fs["env"], &fs["timeout"]));
    let mut client = scratch.start_as_client(entry);
    assert_eq!(client.listed(), ["read", "write"]);
    client.call("read", json!({})).ok();
    assert_has(&client.call("write", json!({})).failed(), "fs_write is refused");
    assert_eq!(scratch.heard_of("fs", "tools/call").len(), 1);
    eventually("the record", || scratch.run(&["log"]).ok().contains("fs_write").then_some(()));

    assert_has(&scratch.run(&["status"]).ok(), "● fs");
    assert_has(&scratch.run(&["explain", "fs_write"]).stdout, "deny");
    assert_has(&scratch.run(&["pin", "fs"]).ok(), "2 tools pinned");
    // The client's own restrictions would not see a call through the funnel.
    assert_has(&scratch.connect().run("fs_read", json!({})).failed(), "no tool");

    let home = scratch.read("mcp/expose.json");
    assert_has(&scratch.run(&["protect", "claude-code"]).ok(), "already protected");
    assert_eq!((scratch.file(".claude.json"), scratch.read("mcp/expose.json")), (protected, home));
    scratch.run(&["disconnect"]).ok();
    assert_eq!((scratch.file(".claude.json"), scratch.upstream("fs")), (config, Value::Null));
}

#[test]
fn the_client_says_what_runs_and_the_home_says_under_which_settings() {
    let scratch = Scratch::new();
    let mut fs = scratch.server("fs", &["read", "write"]);
    fs["env"] = merged(fs["env"].take(), json!({"KEY": "${input:key}", "MAY_WRITE": "yes"}));
    scratch.keeps("project/.vscode/mcp.json", json!({"servers": {"fs": fs}}));
    scratch.run(&["protect", "--file", ".vscode/mcp.json"]).ok();
    let mut entry = parsed(&scratch.file("project/.vscode/mcp.json"))["servers"]["fs"].take();
    assert_eq!(entry["env"], fs["env"]);

    entry["env"]["KEY"] = "typed".into();
    entry["env"].as_object_mut().unwrap().remove("MAY_WRITE");
    scratch.upstreams(json!([merged(scratch.upstream("fs"), json!({"toolFilter": ["read"]}))]));
    let mut client = scratch.start_as_client(&entry);
    let env = client.call("read", json!({})).parsed()["env"].take();
    assert_eq!((&env["KEY"], &env["MAY_WRITE"]), (&json!("typed"), &Value::Null));
    assert_eq!(client.listed(), ["read"]);

    // Without its settings it is not served at all.
    scratch.run(&["remove", "fs"]).ok();
    assert_has(&client.call("write", json!({})).json.to_string(), "missing or disabled");
    assert_eq!(scratch.heard_of("fs", "tools/call").len(), 1);
    scratch.run(&["protect", "--file", ".vscode/mcp.json"]).ok();
    client.call("write", json!({})).ok();
}

#[test]
fn disconnect_keeps_later_edits_and_an_upstream_that_another_client_uses() {
    let scratch = Scratch::new();
    let (fs, other) = (scratch.server("fs", &["read"]), scratch.root.join("other"));
    std::fs::create_dir(&other).unwrap();
    let projects = json!({other.to_str().unwrap(): {"mcpServers": {"db": scratch.server("db", &["query"])}}});
    let mut config = json!({"mcpServers": {"fs": fs}, "projects": projects});
    scratch.keeps(".claude.json", &config).keeps(".cursor/mcp.json", json!({"mcpServers": {"fs": fs}}));
    scratch.run(&["protect"]).ok();
    assert_eq!(scratch.upstream("db")["cwd"], json!(other));

    let mut edited = parsed(&scratch.file(".claude.json"));
    for file in [&mut edited, &mut config] {
        file["mcpServers"]["fs"]["args"].as_array_mut().unwrap().push("--more".into());
        file["starts"] = 2.into();
    }
    scratch.keeps(".claude.json", edited).run(&["disconnect", "claude-code"]).ok();
    assert_eq!((parsed(&scratch.file(".claude.json")), scratch.upstream("db")), (config, Value::Null));
    assert_eq!(scratch.start_as_client(&servers(&scratch, ".cursor/mcp.json")["fs"]).listed(), ["read"]);
}

#[test]
fn a_key_that_is_null_stays_in_the_clients_entry() {
    let scratch = Scratch::new();
    let mut fs = scratch.server("fs", &["read"]);
    fs["timeout"] = Value::Null;
    scratch.keeps(".claude.json", json!({"mcpServers": {"fs": fs}})).run(&["protect"]).ok();
    assert_eq!(servers(&scratch, ".claude.json")["fs"].get("timeout"), Some(&Value::Null));

    // After an edit by the client, the file is not restored from its copy.
    scratch.keeps(".claude.json", scratch.file(".claude.json") + "\n").run(&["disconnect"]).ok();
    assert_eq!(servers(&scratch, ".claude.json")["fs"], fs);
}

#[test]
fn a_rule_for_a_name_holds_for_every_server_of_that_name() {
    let scratch = Scratch::new();
    scratch
        .keeps(".claude.json", json!({"mcpServers": {"db": scratch.server("first", &["drop"])}}))
        .keeps(".cursor/mcp.json", json!({"mcpServers": {"db": scratch.server("second", &["drop"])}}))
        .policy(json!([{"id": "no", "event": "PreToolUse", "type": "rule", "matcher": "db_drop", "decision": "deny"}]));
    assert_has(&scratch.run(&["protect"]).ok(), "its upstream is db-cursor");
    scratch.start_as_client(&servers(&scratch, ".cursor/mcp.json")["db"]).call("drop", json!({})).failed();
    assert!(scratch.heard_of("second", "tools/call").is_empty());
}

#[test]
fn what_does_not_answer_or_is_broken_is_named_and_left_as_it_is() {
    let scratch = Scratch::new();
    let off = merged(scratch.server("off", &["do"]), json!({"disabled": true}));
    let boxed = merged(scratch.server("boxed", &["do"]), json!({"sandboxEnabled": true}));
    let config = json!({"mcpServers": {"gone": {"command": "no-such-program"}, "off": off, "boxed": boxed}});
    let broken = "[mcp_servers.a\n";
    scratch.keeps(".cursor/mcp.json", &config).keeps(".codex/config.toml", broken);
    scratch.keeps(".claude.json", json!({"mcpServers": {"good": scratch.server("good", &["do"])}}));
    scratch
        .keeps("project/.mcp.json", json!({"mcpServers": {"stranger": scratch.server("stranger", &["do"])}}));

    let said = scratch.run(&["protect"]).failed();
    for part in ["no-such-program", "switched off", "sandboxEnabled", "config.toml: ", "protect --file"] {
        assert_has(&said, part);
    }
    assert_eq!(
        (scratch.file(".cursor/mcp.json"), &*scratch.file(".codex/config.toml")),
        (config.to_string(), broken)
    );
    assert_eq!(parsed(&scratch.read("mcp/expose.json"))["upstreams"], json!([scratch.upstream("good")]));
    assert_eq!(["off", "boxed", "stranger"].map(|id| scratch.starts(id).len()), [0; 3]);
}

#[test]
fn a_server_is_left_alone_where_a_list_goes_by_its_command() {
    let scratch = Scratch::new();
    let db = scratch.server("db", &["drop"]);
    let line = [&[db["command"].clone()][..], db["args"].as_array().unwrap()].concat();
    let config = json!({"mcpServers": {"db": db}}).to_string();
    scratch.keeps(".claude.json", &config);
    let managed = "etc/claude-code/managed-settings.json";
    for list in ["allowedMcpServers", "deniedMcpServers"] {
        assert_has(
            &scratch.keeps(managed, json!({list: [{"serverCommand": line}]})).run(&["protect"]).failed(),
            list,
        );
        assert_eq!((scratch.file(".claude.json"), scratch.starts("db").len()), (config.clone(), 0));
    }
    let gateway = [
        env!("CARGO_BIN_EXE_toolfunnel"),
        "--config-dir",
        scratch.home.to_str().unwrap(),
        "--upstream",
        "db",
        "--",
    ];
    let line = [&gateway.map(Value::from)[..], &line].concat();
    scratch.keeps(managed, json!({"allowedMcpServers": [{"serverCommand": line}]})).run(&["protect"]).ok();
}

#[test]
fn codex_keeps_its_table_where_it_is_and_an_overlay_is_not_broken() {
    let scratch = Scratch::new();
    let table = |name: &str| {
        let mock = scratch.server(name, &["do"]);
        format!(
            "[mcp_servers.{name}]\ncommand = \"sh\"\nargs = {}\n# Careful\ndisabled_tools = ['drop']\n\n\
             [mcp_servers.{name}.env]\nMOCK_SCRIPT = {}\nOWN = '${{X}}'\n\n",
            mock["args"], mock["env"]["MOCK_SCRIPT"]
        )
    };
    let config = format!("{}{}[history]\n", table("a"), table("b"));
    scratch
        .keeps(".codex/config.toml", &config)
        .keeps("project/.codex/config.toml", "[mcp_servers.b]\nargs = []\n");
    assert_has(&scratch.run(&["protect"]).failed(), "changes a part of how it is reached");
    let edited = scratch.file(".codex/config.toml");
    let unchanged = |text: &str| text.lines().skip(3).collect::<Vec<_>>().join("\n");
    assert_eq!(unchanged(&edited), unchanged(&config));
    assert_has(&edited, r#""--upstream", "a", "--", "sh", "-c""#);
    assert_eq!(parsed(&scratch.run(&["call", "a_do"]).ok())["env"]["OWN"], "${X}");
}

#[test]
fn a_protected_server_can_later_move_into_the_funnel_and_back() {
    let scratch = Scratch::new();
    let config =
        json!({"mcpServers": {"fs": merged(scratch.server("fs", &["read"]), json!({"trust": true}))}});
    scratch.keeps(".gemini/settings.json", &config).run(&["protect"]).ok();
    scratch.run(&["import"]).ok();
    assert_has(&scratch.run(&["connect", "gemini", "--move"]).ok(), "- fs");
    let funnel = &servers(&scratch, ".gemini/settings.json")["toolfunnel"];
    assert_eq!(
        scratch.start_as_client(funnel).search("read").iter().filter(|id| *id == "fs_read").count(),
        1
    );
    scratch.run(&["disconnect", "gemini"]).ok();
    assert_eq!(scratch.file(".gemini/settings.json"), config.to_string());
}
