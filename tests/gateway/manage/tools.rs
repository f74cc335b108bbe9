//! What the management tools do, once they are allowed to.

use super::{each, rule};
use crate::support::{Client, Scratch, Value, assert_has, assert_lacks, json, merged};

fn managed() -> (Scratch, Client) {
    let scratch = Scratch::new();
    let client = scratch.settings(json!({"management": "allow"})).connect();
    (scratch, client)
}

fn script_tool(id: &str, path: &str, text: &str) -> Value {
    json!({"id": id, "invoke": {"type": "script", "path": path}, "scriptText": text})
}

fn set(id: &str, action: &str) -> Value {
    json!({"id": id, "action": action})
}

fn items(client: &mut Client, kind: &str) -> Vec<Value> {
    client.run("tf_list", json!({"kind": kind})).parsed()["items"].as_array().unwrap().clone()
}

#[test]
fn a_tool_is_added_dialled_replaced_and_removed_and_each_change_holds_at_once() {
    let (_scratch, mut client) = managed();
    let added = client.run("tf_tool_add", script_tool("hi", "hi.sh", "printf one")).parsed();
    assert_eq!(added["scriptPath"], "tools/scripts/hi.sh");
    assert_eq!(client.run("hi", json!({})).ok(), "one");

    client.run("tf_tool_set", set("hi", "hot")).ok();
    assert!(client.listed().contains(&"hi".to_owned()));
    client.run("tf_tool_set", set("hi", "hide")).ok();
    assert!(!each(&items(&mut client, "tools"), "id").contains(&json!("hi")));
    client.run("tf_tool_set", set("hi", "disable")).ok();
    assert_has(&client.run("hi", json!({})).failed(), "disabled");
    client.run("tf_tool_set", set("hi", "enable")).ok();

    assert_has(
        &client.run("tf_tool_add", script_tool("hi", "hi.sh", "printf two")).failed(),
        "exists already",
    );
    client
        .run("tf_tool_add", merged(script_tool("hi", "hi.sh", "printf two"), json!({"replace": true})))
        .ok();
    assert_eq!(client.call("hi", json!({})).ok(), "two");
    client.run("tf_tool_set", set("hi", "remove")).ok();
    assert_has(&client.run("hi", json!({})).failed(), "no tool named");
}

#[test]
fn a_script_lands_in_its_folder_and_over_nothing() {
    let (scratch, mut client) = managed();
    std::os::unix::fs::symlink(&scratch.project, scratch.home.join("tools/scripts/out")).unwrap();
    scratch.write("tools/scripts/library.sh", "kept");
    let outside = scratch.project.join("x.sh");
    let kept = [
        "tools/scripts/greet.sh",
        "tools/scripts/library.sh",
        "tools/tools.register.json",
        "hooks/scripts/note-calls.sh",
        "hooks/hooks.manifest.json",
    ];
    let before = kept.map(|path| scratch.read(path));

    for (path, cause) in [
        ("../../../project/x.sh", "must be a file under"),
        (outside.to_str().unwrap(), "must be a file under"),
        ("out/x.sh", "a link"),
        ("greet.sh", "another entry"),
        ("library.sh", "exists already"),
    ] {
        assert_has(&client.run("tf_tool_add", script_tool("new", path, "true")).failed(), cause);
    }
    let hook = json!({"id": "new", "event": "PreToolUse", "command": "true", "scriptText": "true"});
    for (more, cause) in [
        (json!({"script": "../hooks.manifest.json"}), "must be a file under"),
        (json!({"id": "x/note-calls.sh", "command": "sh scripts/note-calls.sh"}), "another entry"),
        (json!({}), "would never run"),
    ] {
        assert_has(&client.run("tf_hook_add", merged(hook.clone(), more)).failed(), cause);
    }
    assert_eq!(kept.map(|path| scratch.read(path)), before);
    assert!(!outside.exists());
}

#[test]
fn an_upstream_is_attached_exposed_guarded_refreshed_and_removed() {
    let (scratch, mut client) = managed();
    let exposed = json!({"expose": [{"tool": "read", "as": "peek"}, {"tool": "nope"}]});
    let entry = merged(scratch.mock("up", json!({"tools": ["read", "wipe"]})), exposed);
    let added = client.run("tf_mcp_add", entry).parsed();
    assert_eq!((&added["connected"], &added["tools"]), (&json!(true), &json!(2)));
    assert_eq!(added["exposedButNotOffered"], json!(["nope"]));
    assert_eq!(client.call("peek", json!({})).parsed()["cwd"], json!(scratch.project));

    let guarded = client.run("tf_hook_add", rule("no-wipes", "deny", json!({"matcher": "up_wipe"}))).parsed();
    assert_eq!(guarded["covered"], json!(["up_wipe"]));
    assert_has(&client.run("up_wipe", json!({})).failed(), "no-wipes");
    assert_eq!(scratch.heard_of("up", "tools/call").len(), 1);

    client.call("peek", json!({"steps": [{"set": {"tools": ["read"]}}]})).ok();
    assert_eq!(client.run("tf_mcp_set", set("up", "refresh")).parsed()["tools"], 1);
    assert_has(&client.run("up_wipe", json!({})).failed(), "no tool named");

    assert_eq!(client.run("tf_mcp_set", set("up", "disable")).parsed()["state"], "disabled");
    assert_eq!(client.run("tf_mcp_set", set("up", "enable")).parsed()["connected"], true);
    client.run("tf_mcp_set", set("up", "remove")).ok();
    assert_lacks(&scratch.read("mcp/expose.json"), r#""up""#);
}

#[test]
fn an_upstream_that_cannot_start_says_why_and_comes_up_on_refresh() {
    let (scratch, mut client) = managed();
    let folder = scratch.root.join("later");
    let added =
        client.run("tf_mcp_add", merged(scratch.mock("up", json!({})), json!({"cwd": folder}))).parsed();
    assert_eq!(added["connected"], false);
    let status = client.run("mcp_status", json!({})).parsed();
    assert_has(status["upstreams"][0]["lastError"].as_str().unwrap(), "later");

    std::fs::create_dir(folder).unwrap();
    // A retry that began before the folder was there may be the one that a refresh waits for.
    crate::support::eventually("the upstream", || {
        (client.run("tf_mcp_set", set("up", "refresh")).parsed()["connected"] == true).then_some(())
    });
}

#[test]
fn a_hook_comes_with_its_script_and_obeys_its_switch() {
    let (scratch, mut client) = managed();
    scratch.write("hooks/hooks.state.json", r#"{"enabled": {"guard": false}}"#);
    let command = r#""${HOOKS_DIR}/scripts/guard""#;
    let text = "#!/bin/sh\necho Not today. >&2; exit 2\n";
    let hook = json!({"id": "guard", "event": "PreToolUse", "matcher": "danger", "command": format!("sh {command}"), "scriptText": text});
    client.run("tf_hook_add", hook).ok();
    assert_has(&client.run("danger", json!({})).failed(), "Not today.");

    scratch.write("hooks/hooks.state.json", r#"{"guard": true}"#);
    client.run("tf_hook_set", set("guard", "disable")).ok();
    client.run("danger", json!({})).ok();
    client.run("tf_hook_set", set("guard", "enable")).ok();
    client.run("danger", json!({})).failed();
    assert_eq!(scratch.dangers().lines().count(), 1);
    client.run("tf_hook_set", set("guard", "remove")).ok();
    assert_lacks(
        &(scratch.read("hooks/hooks.state.json") + &scratch.read("hooks/hooks.manifest.json")),
        "guard",
    );
}

#[test]
fn bad_requests_name_their_fault_and_change_nothing() {
    let (scratch, mut client) = managed();
    let files = [
        "tools/tools.register.json",
        "tools/tools.state.json",
        "hooks/hooks.manifest.json",
        "mcp/expose.json",
        "logs/log.config.json",
    ];
    let before = files.map(|path| scratch.read(path));
    for (tool, arguments, cause) in [
        ("tf_tool_set", set("ecko", "disable"), "did you mean"),
        ("tf_tool_set", set("ghost", "remove"), "no local tool"),
        ("tf_tool_set", set("tf_log", "remove"), "cannot be removed"),
        ("tf_tool_set", set("echo", "melt"), "unknown variant"),
        ("tf_tool_add", json!({"id": "tf_new"}), "management tools"),
        ("tf_tool_add", json!({"id": "passthrough"}), "reserved"),
        ("tf_mcp_set", set("ghost", "refresh"), "no upstream"),
        ("tf_mcp_set", set("ghost", "disable"), "no upstream"),
        ("tf_mcp_add", json!({"id": "up"}), "command"),
        (
            "tf_mcp_add",
            json!({"id": "up", "command": "true", "expose": [{"tool": "a", "as": "echo"}]}),
            "taken",
        ),
        ("mcp_status", json!({"id": "ghost"}), "no upstream"),
        ("tf_hook_set", set("ghost", "enable"), "no policy entry"),
        ("tf_hook_add", rule("new", "deny", json!({"matcher": "("})), "bad regex"),
        ("tf_hook_add", rule("new", "deny", json!({"macher": "echo"})), "did you mean"),
        ("tf_hook_add", rule("note-calls", "deny", json!({})), "exists already"),
        ("tf_log", json!({"action": "enable", "path": "hooks/hooks.manifest.json"}), "other than a log"),
        ("tf_wrap", json!({"upstream": "ghost", "confirm": true}), "no upstream"),
    ] {
        assert_has(&client.run(tool, arguments).failed(), cause);
    }
    assert_eq!(files.map(|path| scratch.read(path)), before);
}

#[test]
fn a_file_keeps_its_comments_and_one_that_cannot_be_parsed_is_left_alone() {
    let (scratch, mut client) = managed();
    let written = "\u{feff}{\r\n  // Ours.\r\n  \"owner\": 1e2,\r\n  \"tools\": [\r\n    {\"id\": \"a\"}, // The first.\r\n  ],\r\n}\r\n";
    scratch.write("tools/tools.register.json", written);
    client.run("tf_tool_add", json!({"id": "b"})).ok();
    client.run("tf_tool_set", set("b", "remove")).ok();
    assert_eq!(scratch.read("tools/tools.register.json"), written);

    scratch.write("tools/tools.register.json", "{\n\"tools\": [");
    assert_has(&client.run("tf_tool_add", script_tool("c", "c.sh", "true")).failed(), "line 2");
    assert_eq!(scratch.read("tools/tools.register.json"), "{\n\"tools\": [");
    assert!(!scratch.home.join("tools/scripts/c.sh").exists());
}

#[test]
fn no_name_is_taken_over_or_given_up_to_escape_a_rule() {
    let scratch = Scratch::new();
    scratch.settings(json!({"management": "allow"}));
    let expose = json!([{"upstream": "up", "tool": "do", "as": "act"}]);
    scratch.write("mcp/expose.json", json!({"upstreams": [scratch.mock("up", json!({}))], "expose": expose}));
    scratch.policy(json!([rule("by-name", "deny", json!({"matcher": "Danger Demo"}))]));
    let mut client = scratch.connect();
    client.run("act", json!({})).ok();

    let renamed = json!({"id": "danger", "name": "Safe", "invoke": {"type": "builtin"}, "replace": true});
    assert_has(&client.run("tf_tool_add", renamed).failed(), "would shed");
    assert_has(&client.run("danger", json!({})).failed(), "by-name");
    assert_has(&client.run("tf_tool_add", json!({"id": "up_do"})).failed(), "already a name");

    client.run("tf_tool_set", set("act", "disable")).ok();
    scratch.upstreams(json!([scratch.mock("up", json!({}))]));
    assert_has(&client.run("up_do", json!({})).failed(), "disabled");
}

#[test]
fn listings_and_the_log_show_no_secret() {
    let (scratch, mut client) = managed();
    scratch.logging(json!({}));
    let local = json!({
        "id": "local", "enabled": false, "command": "server",
        "args": ["--api-key", "SECRET1", "--token=SECRET2", "postgres://me:SECRET3@db/main", "/srv"],
        "env": {"A": "SECRET4", "B": "${FROM_ENV}", "C": "${UNSET:-SECRET5}"},
    });
    let remote = json!({"id": "remote", "enabled": false, "url": "http://127.0.0.1/mcp?key=SECRET6", "headers": {"Authorization": "Bearer SECRET7"}});
    let hook = json!({"id": "h", "enabled": false, "event": "PreToolUse", "type": "http", "url": "http://127.0.0.1/", "headers": {"X": "SECRET8"}});
    for (tool, entry) in [("tf_mcp_add", local), ("tf_mcp_add", remote), ("tf_hook_add", hook)] {
        assert_lacks(&client.run(tool, entry).ok(), "SECRET");
    }
    let mut expose: Value = serde_json::from_str(&scratch.read("mcp/expose.json")).unwrap();
    expose["upstreams"][1]["oauth"] = json!({"clientId": "me", "clientSecret": "SECRET9"});
    scratch.write("mcp/expose.json", expose);
    let upstreams = items(&mut client, "mcps");
    assert_eq!(upstreams[1]["oauth"], json!({"clientId": "me", "clientSecret": "***"}));
    assert_eq!(upstreams[0]["env"], json!({"A": "***", "B": "${FROM_ENV}", "C": "***"}));
    assert_eq!(
        upstreams[0]["args"],
        json!(["--api-key", "***", "--token=***", "postgres://***@db/main", "/srv"])
    );
    assert_lacks(&json!([upstreams, items(&mut client, "hooks")]).to_string(), "SECRET");

    let changes = scratch.await_records("config", 3);
    assert_eq!(each(&changes, "event"), ["mcp_add", "mcp_add", "hook_add"]);
    assert_eq!(changes[0]["caller"]["front"], "stdio");
    assert_lacks(&scratch.read(super::LOG), "SECRET");
}

#[test]
fn two_gateways_editing_at_once_lose_nothing() {
    let (scratch, first) = managed();
    let mut clients = [first, scratch.connect()];
    let calls: Vec<_> = (0..20)
        .map(|number| {
            (
                number % 2,
                clients[number % 2]
                    .begin_run("tf_tool_add", json!({"id": format!("t{number}"), "category": "new"})),
            )
        })
        .collect();
    calls.into_iter().for_each(|(which, id)| drop(clients[which].reply(id).ok()));
    assert_eq!(items(&mut clients[0], "tools").iter().filter(|tool| tool["category"] == "new").count(), 20);
}

#[test]
fn the_agent_starts_a_wrap_only_once_it_has_been_warned() {
    let (scratch, mut client) = managed();
    scratch.upstreams(json!([scratch.mock("up", json!({}))]));
    assert_has(&client.run("tf_wrap", json!({"upstream": "up"})).failed(), "confirm");
    assert_eq!(
        client.run("tf_wrap", json!({})).parsed(),
        json!({"ok": true, "wrapping": null, "upstreams": ["up"]})
    );
    client.run("tf_wrap", json!({"upstream": "up", "confirm": true})).ok();
    assert_eq!(client.listed(), ["do"]);
}
