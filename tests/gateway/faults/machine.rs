//! A machine that lets the gateway down. Each shortage is the gateway's alone: a limit of its process, or a
//! namespace of its own.

use std::process::Command;

use super::rig::*;
use crate::support::*;

const REGISTER: &str = "tools/tools.register.json";
const PRIVATELY: [&str; 2] = ["unshare", "-Urm"];

fn managed() -> Scratch {
    let scratch = Scratch::new();
    scratch.settings(json!({"management": "allow"})).policy(json!([deny("danger")]));
    scratch.run(&["list"]).ok();
    scratch
}

fn connect(mut command: Command) -> Client {
    Client::launch(&mut command).greeting(Era::Legacy.revision(), json!({}))
}

/// `None` on a system that does not let us set this up. In CI that is a failure.
fn connect_privately(scratch: &Scratch, prelude: &str) -> Option<Client> {
    let trial = Ran::of(&mut scratch.command_after(&PRIVATELY, &format!("{prelude}; exit")));
    if trial.code != Some(0) {
        assert!(std::env::var_os("CI").is_none(), "this test needs user namespaces: {}", trial.stderr);
        eprintln!("skipped, for want of user namespaces: {}", trial.stderr);
        return None;
    }
    Some(connect(scratch.command_after(&PRIVATELY, prelude)))
}

/// That edits fail with `cause` and change nothing, while calls are judged and served as ever.
fn assert_serves_without_writing(scratch: &Scratch, mut client: Client, cause: &str) {
    let files = || std::fs::read_dir(scratch.home.join("tools")).unwrap().count();
    let before = (scratch.read(REGISTER), files());
    assert_has(&client.run("tf_tool_add", json!({"id": "new"})).failed(), cause);
    assert_eq!((scratch.read(REGISTER), files()), before);
    client.run("echo", json!({})).ok();
    assert_has(&client.run("danger", json!({})).failed(), "refused by policy");

    scratch.policy(json!([merged(deny("danger"), json!({"decision": "ask"}))]));
    assert_has(&client.run("danger", json!({"pad": "x".repeat(2000)})).failed(), cause);
    assert!(!scratch.root.join("danger.log").exists());
    assert_clean_end(client);
}

#[test]
fn a_gateway_that_is_killed_while_it_edits_damages_nothing() {
    let scratch = managed();
    for round in 0..12 {
        let mut client = scratch.connect();
        let id = |n: usize| format!("t{round}_{n}");
        let calls: Vec<u64> =
            (0..10).map(|n| client.begin_run("tf_tool_add", json!({"id": id(n)}))).collect();
        client.reply(calls[round % 3]).ok();
        drop(client);
        let register: Value = serde_json::from_str(&scratch.read(REGISTER)).unwrap();
        let has = |id: &str| register["tools"].as_array().unwrap().iter().any(|tool| tool["id"] == id);
        assert!(has("echo") && has(&id(round % 3)));
    }
    scratch.run(&["check"]).ok();
}

#[test]
fn a_disk_that_takes_no_more_fails_the_edit_and_keeps_the_file_and_the_log_whole() {
    let scratch = managed();
    scratch.write("logs/log.config.json", json!({"enabled": true, "onFailure": "continue"}));
    // Each write stops short after 512 bytes.
    let client = connect(scratch.command_after(&[], "trap '' XFSZ; ulimit -f 1"));
    assert_serves_without_writing(&scratch, client, "File too large");
    scratch.connect().run("tf_tool_add", json!({"id": "new"})).ok();
    scratch.run(&["log", "--verify"]).ok();
}

#[test]
fn a_read_only_home_is_served_and_its_policy_holds() {
    let scratch = managed();
    let prelude =
        r#"mount --bind "$TOOLFUNNEL_HOME" "$TOOLFUNNEL_HOME"; mount -o remount,bind,ro "$TOOLFUNNEL_HOME""#;
    let Some(client) = connect_privately(&scratch, prelude) else { return };
    assert_serves_without_writing(&scratch, client, "Read-only file system");
}

#[test]
fn with_no_inotify_instance_left_edits_are_still_followed() {
    let scratch = managed();
    let Some(mut client) = connect_privately(&scratch, "echo 0 >/proc/sys/user/max_inotify_instances") else {
        return;
    };
    client.listed();
    scratch.dials(json!({"echo": {"hot": true}}));
    client.next("notifications/tools/list_changed");
    scratch.policy(json!([deny("echo")]));
    assert_has(&client.run("echo", json!({})).failed(), "refused by policy");
}

#[test]
fn with_no_descriptor_left_calls_are_refused_until_there_are_some() {
    let scratch = Scratch::new();
    let mut client = scratch.policy(json!([{"event": "PreToolUse", "command": "true"}])).connect();
    client.run("echo", json!({})).ok();
    let pid = format!("--pid={}", client.pid());
    let allow =
        |count: u32| Ran::of(Command::new("prlimit").args([&pid, &format!("--nofile={count}:")])).ok();

    allow(3);
    assert_has(&client.run("danger", json!({})).failed(), "Too many open files");
    scratch.policy(json!([deny("danger")]));
    assert_has(&client.run("danger", json!({})).failed(), "Too many open files");

    allow(256);
    assert_has(&client.run("danger", json!({})).failed(), "refused by policy");
    client.run("echo", json!({})).ok();
    assert_eq!(scratch.dangers(), "");
    assert_clean_end(client);
}
