//! Keys that live outside the config, changing them, and keeping them out of results.

use crate::support::*;

/// A mock whose entry has `more`, and these variables beside its own.
fn server(scratch: &Scratch, id: &str, env: Value, more: Value) -> Value {
    let mut entry = merged(scratch.mock(id, json!({})), more);
    entry["env"] = merged(entry["env"].take(), env);
    entry
}

fn shown() -> Value {
    json!({"redactSecrets": false})
}

#[test]
fn secrets_come_from_files_commands_and_env_files() {
    let scratch = Scratch::new();
    scratch.write(scratch.root.join("key"), "\u{feff}from a file\r\n");
    scratch.write(scratch.project.join(".env"), "export C='from env file'\nA=loses\n");
    scratch.settings(json!({"secrets": {
        "ONE": {"file": "~/key"},
        "TWO": {"command": ["sh", "-c", "echo from a command"]},
        "UNUSED": {"command": ["touch", scratch.root.join("fetched")]},
    }}));
    let more = merged(shown(), json!({"envFile": ".env", "cwd": "${PROJECT_DIR}"}));
    scratch.upstreams(json!([server(&scratch, "up", json!({"A": "${ONE}", "B": "<${TWO}> $${TWO}"}), more)]));
    let mut client =
        Client::launch(scratch.command(&[]).env("ONE", "loses")).greeting("2025-11-25", json!({}));
    let env = &client.run("up_do", json!({})).parsed()["env"];
    assert_eq!(
        [&env["A"], &env["B"], &env["C"]],
        ["from a file", "<from a command> ${TWO}", "from env file"]
    );
    assert!(!scratch.root.join("fetched").exists());
}

#[test]
fn a_secret_that_cannot_be_fetched_stops_only_its_upstream_and_shows_no_value() {
    let scratch = Scratch::new();
    scratch.write("bad.env", "A=1\nhush-line\n").settings(json!({"secrets": {
        "FAILS": {"command": ["sh", "-c", "echo hush-out; echo hush-err >&2; exit 3"]},
        "HANGS": {"command": ["sleep", "600"]},
        "ABSENT": {"file": "absent"},
    }}));
    let using = |id, name: &str| {
        server(&scratch, id, json!({"K": format!("${{{name}}}")}), json!({"startTimeoutMs": 1000}))
    };
    let filed = server(&scratch, "d", json!({}), json!({"envFile": "bad.env"}));
    scratch.upstreams(json!([
        using("a", "FAILS"),
        using("b", "HANGS"),
        using("c", "ABSENT"),
        filed,
        scratch.mock("up", json!({}))
    ]));
    let mut client = scratch.connect();
    client.run("up_do", json!({})).ok();
    for (id, cause) in [
        ("a", "the secret FAILS cannot be fetched: its command exited with code 3"),
        ("b", "the secret HANGS cannot be fetched: its command timed out"),
        ("c", "the secret ABSENT cannot be fetched"),
        ("d", "line 2"),
    ] {
        let failure = client.run(&format!("{id}_do"), json!({})).failed();
        assert_has(&failure, cause);
        assert_lacks(&(failure + &client.stderr()), "hush");
        assert!(scratch.starts(id).is_empty());
    }
}

#[test]
fn restart_takes_up_a_new_key_in_every_gateway_after_the_calls_in_flight() {
    let scratch = Scratch::new();
    scratch.write("key", "old").settings(json!({"secrets": {"KEY": {"file": "key"}}}));
    scratch.upstreams(json!([server(&scratch, "up", json!({"K": "${KEY}"}), shown())]));
    let (mut busy, mut idle, go) = (scratch.connect(), scratch.connect(), scratch.root.join("go"));
    idle.run("up_do", json!({})).ok();
    let in_flight = busy.begin_run("up_do", json!({"steps": [{"waitForFile": go}]}));
    scratch.await_heard("up", "tools/call", 2);

    scratch.write("key", "new").run(&["restart", "up"]).ok();
    let later = busy.begin_run("up_do", json!({}));
    assert_eq!(idle.run("up_do", json!({})).parsed()["env"]["K"], "new");
    busy.run("echo", json!({})).ok();
    scratch.write(&go, "");
    assert_eq!(busy.reply(in_flight).parsed()["env"]["K"], "old");
    assert_eq!(busy.reply(later).parsed()["env"]["K"], "new");
    assert_eq!(scratch.starts("up").len(), 4);
    assert_has(&scratch.run(&["restart", "upp"]).failed(), r#"did you mean "up""#);
}

#[test]
fn a_servers_own_keys_are_redacted_from_all_that_it_says_and_stored_nowhere() {
    let scratch = Scratch::new();
    scratch
        .write(scratch.root.join("key"), "hushed")
        .settings(json!({"secrets": {"WORD": {"file": "~/key"}}}));
    let env = json!({"A": "${WORD}", "API_KEY": "hush-key-1", "DB": "pg://postgres:hush-pw-2@h/db", "REGION": "eu-west-1"});
    scratch.upstreams(json!([server(&scratch, "up", env, json!({}))]));
    scratch.mock("up", json!({"tools": [{"name": "do", "description": "Signs in as hushed."}]}));
    let mut client = scratch.connect();
    let env = &client.run("up_do", json!({})).parsed()["env"];
    assert_eq!([&env["A"], &env["API_KEY"]], ["[REDACTED]"; 2]);
    assert_eq!([&env["DB"], &env["REGION"]], ["pg://[REDACTED]@h/db", "eu-west-1"]);

    let note = json!({"notify": {"method": "notifications/message", "params": {"level": "error", "data": "hushed"}}});
    let failure =
        client.run("up_do", json!({"steps": [note, {"error": {"code": 1, "message": "bad hush-pw-2"}}]}));
    let instructions = client.call("toolfunnel_tool_instructions", json!({"name": "up_do"})).ok();
    for text in [failure.line, client.next("notifications/message").to_string(), instructions] {
        assert_has(&text, "[REDACTED]");
        assert_lacks(&text, "hush");
    }
    let found =
        Ran::of(std::process::Command::new("grep").args(["-r", "hush"]).arg(scratch.home.join("state")));
    assert_eq!((found.code, found.stdout.as_str()), (Some(1), ""));
}

#[test]
fn copies_of_a_clients_config_with_old_keys_do_not_pile_up() {
    let scratch = Scratch::new();
    let config = scratch.root.join(".claude.json");
    let with_key = |key: &str| json!({"mcpServers": {"db": {"command": "db", "env": {"API_KEY": key}}}});
    scratch.write("state/backups/claude-code-1700000000000-claude.json", with_key("hush-0"));
    for key in ["hush-1", "hush-2", "hush-3"] {
        scratch.write(&config, with_key(key)).run(&["connect", "claude-code"]).ok();
        scratch.run(&["disconnect", "claude-code"]).ok();
        assert_eq!(scratch.read(&config), with_key(key).to_string());
    }
    let found =
        Ran::of(std::process::Command::new("grep").args(["-roh", "hush-."]).arg(scratch.home.join("state")));
    assert_eq!(found.ok(), "hush-3\n");
}

#[test]
fn a_clients_env_file_is_read_from_its_project() {
    let scratch = Scratch::new();
    let entry = merged(scratch.mock("up", json!({})), json!({"envFile": "${workspaceFolder}/.env"}));
    scratch
        .write(scratch.project.join(".env"), "REGION=north")
        .write("mcp.json", json!({"servers": {"up": entry}}));
    assert_has(&scratch.run(&["call", "up__do"]).ok(), r#""REGION":"north""#);
}
