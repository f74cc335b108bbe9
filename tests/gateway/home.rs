//! The config home: seeding, files as people save them, live edits, and failing closed.

use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::*;

const MANIFEST: &str = "hooks/hooks.manifest.json";

fn deny_danger() -> Value {
    json!([{"id": "no", "event": "PreToolUse", "type": "rule", "matcher": "danger", "decision": "deny"}])
}

#[test]
fn a_new_home_is_seeded_once_and_privately() {
    let scratch = Scratch::new();
    scratch.write("mcp/expose.json", "// mine\n{}");
    assert_eq!(scratch.run(&["call", "greet", r#"{"name": "Ada"}"#]).ok(), "Hello, Ada!\n");
    let mode = |path: &str| scratch.home.join(path).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode("hooks"), mode(MANIFEST), mode("state")), (0o700, 0o600, 0o700));
    assert_eq!(scratch.read(".gitignore"), "state/\nlogs/\n");
    assert_eq!(scratch.read("mcp/expose.json"), "// mine\n{}");
    assert!(!scratch.home.join("logs").exists());

    std::fs::remove_file(scratch.home.join("mcp/expose.example.json")).unwrap();
    scratch.run(&["list"]).ok();
    assert!(!scratch.home.join("mcp/expose.example.json").exists());
}

#[test]
fn the_flag_beats_the_variable_which_beats_the_user_folder() {
    let scratch = Scratch::new();
    scratch.run(&["list", "--config-dir", "relative"]).ok();
    assert!(scratch.project.join("relative").join(MANIFEST).exists() && !scratch.home.exists());
    Ran::of(scratch.command(&["list"]).env("TOOLFUNNEL_HOME", " ")).ok();
    assert!(scratch.root.join(".config/toolfunnel").join(MANIFEST).exists());
}

#[test]
fn a_home_that_cannot_be_written_to_is_served() {
    let scratch = Scratch::new();
    // Permissions would not stop root, but nothing can be made below a file.
    let tools = json!([{"name": "do", "annotations": {"readOnlyHint": true}}]);
    scratch
        .write("state", "")
        .write("mcp/expose.json", json!({"upstreams": [scratch.mock("up", json!({"tools": tools}))]}));
    let mut client = scratch.connect();
    client.run("up_do", json!({})).ok();
    client.run("echo", json!({})).ok();
    assert!(!scratch.home.join(MANIFEST).exists());
}

#[test]
fn the_starter_policy_works_once_it_is_switched_on() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([scratch.mock("up", json!({}))]));
    let mut client = scratch.connect();
    client.run("danger", json!({"n": 1})).ok();
    scratch.write(
        "hooks/hooks.state.json",
        json!({"confirm-danger": true, "note-calls": true, "ask-before-upstreams": true}),
    );
    assert_has(&client.run("danger", json!({"n": 2})).failed(), "\"confirm\": true");
    client.run("danger", json!({"confirm": true})).ok();
    assert_eq!(scratch.dangers(), "{\"n\":1}\n{\"confirm\":true}\n");
    assert_has(&scratch.read("logs/calls.jsonl"), r#""tool_name":"danger""#);
    assert_has(&client.run("up_do", json!({})).failed(), "toolfunnel approve");
    assert_eq!(scratch.heard_of("up", "tools/call"), [0; 0]);
}

#[test]
fn a_call_is_judged_by_the_policy_saved_just_before_it() {
    let scratch = Scratch::new();
    let mut client = scratch.connect();
    for round in 0..40 {
        // In place and at one length, so that only the time can tell the versions apart.
        let decision = if round % 2 == 0 { r#""deny" "# } else { r#""allow""# };
        let text =
            format!(r#"{{"hooks": [{{"event": "PreToolUse", "type": "rule", "decision": {decision}}}]}}"#);
        std::fs::write(scratch.home.join(MANIFEST), text).unwrap();
        assert_eq!(client.run("danger", json!({})).result()["isError"], round % 2 == 0);
    }
    assert_eq!(scratch.dangers().lines().count(), 20);
}

#[test]
fn a_broken_policy_file_refuses_every_call_until_it_is_mended() {
    let scratch = Scratch::new();
    let mut client = scratch.connect();
    let entry = |fields: &str| format!("{{\"hooks\": [\n{{{fields}}}\n]}}");
    for (file, text, cause) in [
        (MANIFEST, String::new(), "empty at line 1"),
        (MANIFEST, "{\"hooks\": [\n".to_owned(), "line"),
        (MANIFEST, "{\"hooks\": [],\n\"hooks\": []}".to_owned(), "repeated at line 2"),
        (MANIFEST, "{\n\"hook\": []}".to_owned(), "unknown field `hook`"),
        (MANIFEST, r#"{"hooks": {}}"#.to_owned(), "expected a sequence"),
        (MANIFEST, r#"{"version": 2}"#.to_owned(), "version 1, not 2"),
        (MANIFEST, entry(r#""event": "PreTooluse", "command": "true""#), "`PreTooluse`"),
        (MANIFEST, entry(r#""event": "PreToolUse", "matcher": "(", "command": "true""#), "bad regex"),
        (MANIFEST, entry(r#""event": "PreToolUse", "macher": "x", "command": "true""#), "at line 2"),
        (MANIFEST, entry(r#""event": "PreToolUse", "command": "true", "decision": "deny""#), "means nothing"),
        (
            MANIFEST,
            entry(
                r#""event": "PreToolUse", "type": "rule", "decision": "deny", "when": {"path": {"equals": 1}}"#,
            ),
            "pointer",
        ),
        ("hooks/hooks.state.json", r#"{"no": "off"}"#.to_owned(), "true or false"),
        ("tools/tools.state.json", "{\n\"danger\": {\"enable\": false}}".to_owned(), "at line 2"),
        ("toolfunnel.json", r#"{"managment": "deny"}"#.to_owned(), "`managment`"),
        (
            "logs/log.config.json",
            r#"{"enabled": true, "maxBytes": "10MB"}"#.to_owned(),
            "\"maxBytes\": invalid type",
        ),
        ("logs/log.config.json", r#"{"enable": true}"#.to_owned(), "`enable`"),
        ("auth/auth.config.json", r#"{"enabled": "yes"}"#.to_owned(), "expected a boolean"),
    ] {
        scratch.write(file, &text);
        let refusal = client.run("danger", json!({})).failed();
        assert_has(&refusal, file);
        assert_has(&refusal, cause);
        assert_eq!(scratch.dangers(), "", "{text}");
        scratch.write(file, "{}");
        client.run("echo", json!({})).ok();
    }
}

#[test]
#[cfg(feature = "http")]
fn a_fault_of_a_whole_file_is_given_no_line() {
    let scratch = Scratch::new();
    let refusal =
        scratch.write("auth/auth.config.json", json!({"enabled": true})).run(&["call", "echo"]).failed();
    assert_has(&refusal, r#"needs an "issuer""#);
    assert_lacks(&refusal, "line 0");
}

#[test]
fn a_manifest_that_goes_missing_is_not_seeded_again() {
    let scratch = Scratch::new();
    scratch.policy(deny_danger());
    let mut client = scratch.connect();
    std::fs::remove_file(scratch.home.join(MANIFEST)).unwrap();
    assert_has(&client.run("danger", json!({})).failed(), "missing");
    std::fs::remove_dir_all(scratch.home.join("state")).unwrap();
    assert_has(&scratch.connect().run("danger", json!({})).failed(), "missing");
    assert_eq!(scratch.dangers(), "");
}

#[test]
fn a_lost_file_that_restricted_refuses_calls_until_it_is_written_again() {
    let filtered = json!({"upstreams": [{"id": "up", "command": "x", "lazy": true, "toolFilter": []}]});
    let auth = json!({"enabled": true, "issuer": "https://127.0.0.1:1", "audience": "us"});
    for (file, contents) in [
        ("tools/tools.state.json", json!({"uuid": {"enabled": false}})),
        ("toolfunnel.json", json!({"management": "deny"})),
        ("toolfunnel.json", json!({"limits": {"processes": 2}})),
        ("hooks/hooks.state.json", json!({"confirm-danger": false})),
        ("auth/auth.config.json", auth),
        ("logs/log.config.json", json!({"enabled": true})),
        ("mcp/expose.json", filtered),
    ] {
        let scratch = Scratch::new();
        let mut running = scratch.policy(json!([])).write(file, contents).connect();
        std::fs::remove_file(scratch.home.join(file)).unwrap();
        // Moved, since the running gateway may be writing to it.
        std::fs::rename(scratch.home.join("state"), scratch.root.join("lost")).unwrap();
        for client in [&mut running, &mut scratch.connect()] {
            let refusal = client.run("danger", json!({})).failed();
            assert_has(&refusal, file);
            assert_has(&refusal, "to start afresh write {} to it");
        }
        assert_eq!(scratch.dangers(), "", "{file}");
        scratch.write(file, "{}").run(&["call", "echo"]).ok();
        running.run("echo", json!({})).ok();
        std::fs::remove_file(scratch.home.join(file)).unwrap();
        running.run("echo", json!({})).ok();
    }
}

#[test]
fn an_edit_is_remembered_at_once_and_makes_up_no_lost_file() {
    let scratch = Scratch::new();
    scratch.run(&["disable", "danger"]).ok();
    std::fs::remove_file(scratch.home.join("tools/tools.state.json")).unwrap();
    assert_has(&scratch.run(&["hot", "echo"]).failed(), "it is missing");
    assert_has(&scratch.run(&["call", "danger"]).failed(), "it is missing");
    assert_eq!(scratch.dangers(), "");
}

#[test]
fn a_running_gateway_whose_home_is_replaced_still_misses_its_files() {
    let scratch = Scratch::new();
    let mut client = scratch.dials(json!({"danger": {"enabled": false}})).connect();
    std::fs::rename(&scratch.home, scratch.root.join("old home")).unwrap();
    scratch.run(&["list"]).ok();
    assert_has(&client.run("danger", json!({})).failed(), "it is missing");
    assert_eq!(scratch.dangers(), "");
}

#[test]
fn lost_pins_hold_their_upstream_back_until_it_is_pinned_or_unpinned() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([scratch.mock("up", json!({}))])).run(&["pin", "up"]).ok();
    std::fs::remove_dir_all(scratch.home.join("state")).unwrap();
    let mut client = scratch.connect();
    assert_has(&client.run("up_do", json!({})).failed(), "toolfunnel pin");
    assert_eq!(scratch.heard_of("up", "tools/call"), [0; 0]);
    client.run("echo", json!({})).ok();
    scratch.run(&["pin", "up", "--off"]).ok();
    client.run("up_do", json!({})).ok();
}

#[test]
fn a_filter_is_not_lost_to_an_entry_of_the_same_name_in_another_file() {
    let scratch = Scratch::new();
    let server = scratch.mock("up", json!({}));
    scratch.write("mcp.json", json!({"mcpServers": {"up": server}}));
    scratch.upstreams(json!([merged(server, json!({"toolFilter": []}))])).run(&["list"]).ok();
    assert_has(&scratch.write("mcp/expose.json", "{").run(&["call", "up__do"]).failed(), "expose.json");
    std::fs::remove_dir_all(scratch.home.join("mcp")).unwrap();
    assert_has(&scratch.run(&["call", "up__do"]).failed(), "it is missing");
    assert_eq!(scratch.heard_of("up", "tools/call"), [0; 0]);
}

#[test]
fn an_edit_gives_up_on_a_lock_that_is_never_released_and_names_its_holder() {
    let scratch = Scratch::new();
    scratch.run(&["list"]).ok();
    let lock =
        std::fs::File::open(scratch.write("state/edit.lock", 4242).home.join("state/edit.lock")).unwrap();
    lock.lock().unwrap();
    assert_has(&scratch.run(&["disable", "danger"]).failed(), "resume it or end it (process 4242)");
    drop(lock);
    scratch.run(&["disable", "danger"]).ok();
}

#[test]
fn drafts_that_a_kill_left_are_removed_and_those_in_use_are_not() {
    let scratch = Scratch::new();
    let [left, in_use, other] =
        ["state/catalogs/.00000000000000aa.tmp", "tools/.00000000000000bb.tmp", "tools/.notes.tmp"];
    scratch.write(left, "{").write(in_use, "{").write(other, "mine");
    let writer = std::fs::File::open(scratch.home.join(in_use)).unwrap();
    writer.lock().unwrap();
    let _client = scratch.connect();
    eventually("the draft to go", || (!scratch.home.join(left).exists()).then_some(()));
    assert_eq!(scratch.read(in_use), "{");
    drop(writer);
    scratch.run(&["disable", "danger"]).ok();
    assert_eq!([scratch.read(in_use), scratch.read(other)], ["", "mine"]);
}

#[test]
fn a_policy_saved_on_windows_with_comments_holds() {
    let scratch = Scratch::new();
    scratch.write(
        MANIFEST,
        format!("\u{feff}// policy\r\n{{\r\n\"hooks\": {}, /* end */\r\n}}\r\n", deny_danger()),
    );
    let mut client = scratch.connect();
    assert_has(&client.run("danger", json!({})).failed(), "refused by policy");
    assert_eq!(scratch.dangers(), "");
    scratch.write("hooks/hooks.state.json", json!({"version": 1, "enabled": {"no": false}}));
    client.run("danger", json!({})).ok();
}

#[test]
fn another_broken_file_keeps_its_contents_and_a_bad_entry_loses_only_itself() {
    let scratch = Scratch::new();
    let good = json!({"id": "good", "invoke": {"type": "shell", "command": "echo fine"}});
    scratch.tools(json!([{"id": "bad", "invoke": {"type": "magic"}}, good, good, 7]));
    scratch.upstreams(json!([{"id": "nothing"}, scratch.mock("up", json!({}))]));
    let mut client = scratch.connect();
    client.await_stderr(r#"entry "bad" is left out: "invoke.type": unknown variant `magic`"#);
    client.await_stderr(r#"entry "nothing" is left out: it needs a "command""#);
    scratch.write("tools/tools.register.json", "{").write("mcp/expose.json", "");
    assert_eq!(client.run("good", json!({})).ok(), "fine\n");
    client.run("up_do", json!({})).ok();
    assert_eq!(scratch.starts("up").len(), 1);
}

#[test]
fn an_edit_is_announced_to_clients_of_both_eras_even_through_a_link() {
    let scratch = Scratch::new();
    let (mut legacy, mut modern) = (scratch.connect(), scratch.connect_as(Era::Modern, json!({})));
    let listen = modern.begin("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    modern.next("notifications/subscriptions/acknowledged");
    let kept_in_git = scratch.root.join("dotfiles/dials.json");
    legacy.listed();

    scratch.write(&kept_in_git, json!({"echo": {"hot": true}}));
    symlink(&kept_in_git, scratch.home.join("tools/tools.state.json")).unwrap();
    legacy.next("notifications/tools/list_changed");
    assert_eq!(
        modern.next("notifications/tools/list_changed")["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"],
        listen
    );
    assert_eq!(legacy.listed().last().unwrap(), "echo");

    scratch.write(&kept_in_git, json!({"uuid": {"hot": true}}));
    legacy.next("notifications/tools/list_changed");
    assert_eq!(legacy.listed().last().unwrap(), "uuid");
}

#[test]
fn a_home_with_state_and_a_log_from_the_first_release_opens_whole() {
    let scratch = Scratch::new();
    let released = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/gateway/released");
    Ran::of(std::process::Command::new("cp").arg("-R").arg(released).arg(&scratch.home)).ok();
    assert_has(&scratch.run(&["check"]).ok(), "0 errors");
    assert_has(&scratch.run(&["pin", "up", "--check"]).ok(), "as pinned");

    let mut client = scratch.connect();
    // Its manifest has no default, which now means `auto`.
    assert_has(&client.run("up_ping", json!({})).failed(), "toolfunnel approve");
    assert_eq!(scratch.run(&["call", "up_ping"]).ok(), "pong\n");
    assert_has(&client.run("danger", json!({})).failed(), "disabled");
    assert_has(&client.run("echo", json!({})).failed(), "refused by policy");
    client.end_input();
    client.exit();
    assert_lacks(&scratch.run(&["log", "--verify"]).ok(), "no longer here");
    assert_has(&scratch.run(&["log", "--limit", "1000"]).ok(), "tool=uuid decision=allow");

    std::fs::remove_file(scratch.home.join("tools/tools.state.json")).unwrap();
    assert_has(&scratch.run(&["call", "danger"]).failed(), "it is missing");
}

#[test]
fn check_prints_each_problem_once() {
    let scratch = Scratch::new();
    scratch.tools(json!([{"id": "bad", "invoke": {"type": "magic"}}, {"id": "up_do"}]));
    let said = scratch.upstreams(json!([scratch.mock("up", json!({}))])).run(&["check"]).failed();
    assert_eq!(said.matches("magic").count(), 1, "{said}");
    assert_eq!(said.lines().filter(|line| line.contains("up_do")).count(), 1, "{said}");
}
