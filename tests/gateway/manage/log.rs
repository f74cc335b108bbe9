//! The audit log.

use super::{LOG, each, rule};
use crate::support::{Client, Scratch, Value, assert_has, assert_lacks, json};

fn shown(scratch: &Scratch, limit: &str) -> Vec<Value> {
    let lines = scratch.run(&["log", "--json", "--limit", limit]).ok();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn echo_and_leave(mut clients: Vec<Client>, calls: usize) {
    for client in &mut clients {
        (0..calls).for_each(|_| _ = client.begin_run("echo", json!({})));
        client.end_input();
    }
    assert!(clients.iter_mut().all(|client| client.exit().success()));
}

fn rotated(scratch: &Scratch) -> Vec<std::path::PathBuf> {
    let files = std::fs::read_dir(scratch.home.join("logs")).unwrap().map(|entry| entry.unwrap().path());
    let mut files: Vec<_> = files.filter(|path| path.to_string_lossy().contains(".jsonl.0")).collect();
    files.sort();
    files
}

#[test]
fn the_log_is_off_until_it_is_switched_on_and_records_its_own_end() {
    let scratch = Scratch::new();
    let mut client = scratch.connect();
    client.run("echo", json!({})).ok();
    assert_eq!(client.run("tf_log", json!({"action": "status"})).parsed()["count"], 0);
    assert_eq!(scratch.run(&["log"]).ok(), "");
    assert!(!scratch.home.join("logs").exists());

    scratch.run(&["log", "--on"]).ok();
    client.run("uuid", json!({})).ok();
    scratch.run(&["log", "--off"]).ok();
    client.run("echo", json!({})).ok();
    client.end_input();
    client.exit();
    assert_eq!(each(&scratch.records("gate"), "tool"), ["uuid"]);
    assert_eq!(each(&scratch.records("config"), "enabled"), [true, false]);
}

#[test]
fn decisions_runs_and_connections_are_recorded_and_arguments_only_on_request() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([scratch.mock("up", json!({}))])).logging(json!({}));
    let mut client = scratch
        .policy(json!([rule("no", "deny", json!({"matcher": "danger", "reason": "a\u{9b}\nb"}))]))
        .connect();
    client.run("up_do", json!({"word": "private"})).ok();
    client.run("danger", json!({})).failed();
    scratch.logging(json!({"arguments": true}));
    client.run("up_do", json!({"steps": [{"exit": 1}]})).failed();

    let (runs, decisions) = (scratch.await_records("tool", 2), scratch.records("gate"));
    assert_eq!(each(&decisions, "decision"), ["allow", "deny", "allow"]);
    assert_eq!(each(&decisions, "entry"), ["default", "no", "default"]);
    assert_eq!(each(&decisions, "arguments"), [json!(null), json!(null), json!({"steps": [{"exit": 1}]})]);
    assert_eq!(each(&runs, "ok"), [true, false]);
    assert!(runs[0]["durationMs"].is_number() && runs[0]["caller"]["front"] == "stdio");
    assert_eq!(each(&scratch.await_records("mcp", 2)[..2], "event"), ["connect", "disconnect"]);
    assert_has(
        &scratch.run(&["log"]).ok(),
        r#"tool=danger decision=deny entry=no reason="a\u009b\nb" from=stdio"#,
    );
}

#[test]
fn records_are_filtered_by_tool_client_decision_and_time_and_summed_up() {
    let scratch = Scratch::new();
    let old = r#"{"ts":"2020-02-03T04:05:06.000Z","type":"gate","tool":"old","decision":"ask","caller":{"client":"codex"}}"#;
    scratch.logging(json!({"maxBytes": 1000})).write(LOG, old);
    scratch.policy(json!([rule("no", "deny", json!({"matcher": "danger"}))]));
    let shell = |id, command| json!({"id": id, "invoke": {"type": "shell", "command": command}});
    scratch.tools(json!([
        shell("echo", "true"),
        shell("danger", "true"),
        shell("uuid", "true"),
        shell("add", "false")
    ]));
    for tool in ["echo", "danger", "uuid", "add"] {
        scratch.run(&["call", tool]);
    }
    let tools = |filter: &str| {
        let lines = scratch.run(&Vec::from_iter(["log", "--json"].into_iter().chain(filter.split(' ')))).ok();
        each(&Vec::from_iter(lines.lines().map(|line| serde_json::from_str(line).unwrap())), "tool")
    };
    assert_eq!(tools("--decision allow"), ["echo", "uuid", "add"]);
    assert_eq!(tools("--decision allow --limit 2"), ["uuid", "add"]);
    assert_eq!(tools("--tool e.*|old"), ["old", "echo", "echo"]);
    assert_eq!(tools("--client codex"), ["old"]);
    assert_eq!(tools("--day 2020-02-03"), ["old"]);
    assert_eq!(tools("--until 2020-02-03T04:04"), [""; 0]);
    assert_eq!(tools("--since 1h --tool old|danger"), ["danger"]);
    assert_has(&scratch.run(&["log", "--since", "3/2/2020"]).failed(), "in UTC");

    let summary: Value = serde_json::from_str(&scratch.run(&["log", "--summary", "--json"]).ok()).unwrap();
    assert_eq!(summary["total"], json!({"allow": 3, "ask": 0, "deny": 1, "failed": 1}));
    assert_eq!(summary["tools"]["danger"]["deny"], 1);
    assert_has(&scratch.run(&["log", "--summary", "--day", "2020-02-03"]).ok(), "client codex");
}

#[test]
fn verify_finds_each_edit_removal_and_move() {
    let scratch = Scratch::new();
    echo_and_leave(vec![scratch.logging(json!({})).connect()], 3);
    assert_has(&scratch.run(&["log", "--verify"]).ok(), "6 records");
    let whole = scratch.read(LOG);
    let lines: Vec<&str> = whole.split_inclusive('\n').collect();
    let arranged = |order: &[usize]| order.iter().map(|at| lines[*at]).collect::<String>();

    for (tampered, fault) in [
        (whole.replacen("allow", "deny", 1), "line 1: record 1 was edited"),
        (arranged(&[0, 1, 2, 3, 4]) + &lines[5].replace("echo", "uuid"), "record 6 was edited"),
        (arranged(&[1, 2, 3, 4, 5]), "record 1 is missing"),
        (arranged(&[0, 1, 4, 5]), "records 3 to 4 are missing"),
        (arranged(&[0, 1, 2, 3, 4]), "at the end, record 6 is missing"),
        (String::new(), "records 1 to 6 are missing"),
        (arranged(&[0, 2, 1, 3, 4, 5]), "record 2 is out of order"),
        (arranged(&[0, 1, 1, 2, 3, 4, 5]), "record 2 is out of order"),
        (format!("{{\"type\":\"gate\"}}\n{whole}"), "before record 1 was changed"),
        (format!("{whole}{{\"type\":\"gate\"}}\n"), "line 7: it is no sealed record"),
    ] {
        assert_has(&scratch.write(LOG, tampered).run(&["log", "--verify"]).failed(), fault);
    }

    scratch.write(LOG, arranged(&[0, 1, 2, 3])).run(&["call", "echo"]).ok();
    assert_has(&scratch.run(&["log", "--verify"]).failed(), "records 5 to 6 are missing");
}

#[test]
fn a_torn_write_is_told_from_an_edit_and_forks_no_chain() {
    let scratch = Scratch::new();
    let head = format!("{LOG}.head");
    scratch.logging(json!({})).run(&["call", "echo"]).ok();
    let early_head = scratch.read(&head);
    echo_and_leave(vec![scratch.connect()], 2);
    let whole = scratch.read(LOG);
    let cut = &whole[..whole.len() - 30];
    assert_has(&scratch.write(LOG, cut).run(&["log", "--verify"]).failed(), "record 6 is missing");

    // A kill in the middle of a group leaves whole records, a part of one, and the head from before them.
    assert_has(&scratch.write(&head, early_head).run(&["log", "--verify"]).ok(), "torn");
    scratch.run(&["call", "uuid"]).ok();
    assert_has(&scratch.run(&["log", "--verify"]).ok(), "torn");
    assert_eq!(each(&shown(&scratch, "100"), "seq"), Vec::from_iter(1..=7));

    let mended = scratch.read(LOG);
    assert!(mended.starts_with(cut));
    for tampered in [mended.replacen(cut, &cut[..cut.len() - 1], 1), mended.replacen('\n', "\n{\"ts\":\n", 1)]
    {
        assert_has(&scratch.write(LOG, tampered).run(&["log", "--verify"]).failed(), "was changed");
    }
}

#[test]
fn a_torn_write_that_no_record_covers_fails_and_names_the_likely_cause() {
    let scratch = Scratch::new();
    let head = format!("{LOG}.head");
    let calls = |tool: &str| (scratch.run(&["call", tool]).ok(), scratch.read(LOG)).1;
    scratch.logging(json!({}));
    let (start, early_head) = (calls("echo"), scratch.read(&head));
    let unfinished = calls("echo").split_off(start.len());
    scratch.write(LOG, &start).write(&head, early_head);
    // 0.1.0 went on from the head before the torn write.
    let rest = calls("uuid").split_off(start.len());

    for torn in [&unfinished[..40], &unfinished[..unfinished.len() - 30]] {
        scratch.write(LOG, format!("{start}{torn}\n{rest}"));
        assert_has(&scratch.run(&["log", "--verify"]).failed(), "0.1.0 left such a break");
        assert_has(&scratch.run(&["log"]).ok(), "uuid");
    }
}

#[test]
fn a_gap_is_recorded_even_if_its_gateway_has_ended() {
    let scratch = Scratch::new();
    std::fs::create_dir_all(scratch.logging(json!({"onFailure": "continue"})).home.join(LOG)).unwrap();
    echo_and_leave(vec![scratch.connect(), scratch.connect()], 3);
    std::fs::remove_dir(scratch.home.join(LOG)).unwrap();
    assert_has(&scratch.run(&["log", "--verify"]).ok(), "12 records could not be written");
    scratch.run(&["call", "echo"]).ok();
    assert_eq!(each(&scratch.records("gap"), "lost"), [12]);
    assert_has(&scratch.run(&["log", "--verify"]).ok(), "12 records could not be written");
}

#[test]
fn gateways_share_one_chain_across_rotation() {
    let scratch = Scratch::new();
    scratch.logging(json!({"maxBytes": 20_000}));
    echo_and_leave(vec![scratch.connect(), scratch.connect(), scratch.connect()], 40);
    scratch.run(&["log", "--verify"]).ok();
    let all = shown(&scratch, "1000");
    assert_eq!(each(&all, "seq"), Vec::from_iter(1..=all.len()));
    assert_eq!(all.iter().filter(|record| record["type"] == "gate").count(), 120);
    assert_eq!(shown(&scratch, "130"), all[all.len() - 130..]);

    let files = rotated(&scratch);
    std::fs::remove_file(&files[0]).unwrap();
    assert_has(&scratch.run(&["log", "--verify"]).ok(), "no longer here");
    std::fs::remove_file(&files[2]).unwrap();
    assert_has(&scratch.run(&["log", "--verify"]).failed(), "are missing");
}

#[test]
fn follow_misses_nothing_and_repeats_nothing_across_rotation() {
    let scratch = Scratch::new();
    scratch.logging(json!({"maxBytes": 2000})).run(&["call", "echo"]).ok();
    let mut follower = Client::launch(&mut scratch.command(&["log", "--follow", "--json", "--limit", "1"]));
    assert_eq!(follower.receive(|_| true).json["seq"], 2);
    echo_and_leave(vec![scratch.connect()], 20);
    assert!(rotated(&scratch).len() > 3);
    for record in &shown(&scratch, "1000")[2..] {
        assert_eq!(&follower.receive(|_| true).json, record);
    }
}

#[test]
fn an_idle_gateway_follows_each_save_of_the_logs_settings() {
    let scratch = Scratch::new();
    let _client = scratch.logging(json!({})).connect();
    for saves in 1..=3 {
        scratch.logging(json!({"maxBytes": saves * 100_000})).await_records("reload", saves);
    }
}

#[test]
fn a_command_that_only_looks_adds_no_record() {
    let scratch = Scratch::new();
    scratch.logging(json!({})).upstreams(json!([scratch.mock("up", json!({}))]));
    for command in [&["list"][..], &["check"], &["status"], &["show", "up"]] {
        scratch.run(command).ok();
    }
    assert!(!scratch.starts("up").is_empty());
    assert_eq!(scratch.read(LOG), "");
}

#[test]
fn a_call_is_in_the_log_before_it_runs() {
    let scratch = Scratch::new();
    let look = json!({"type": "shell", "command": "cat \"$TOOLFUNNEL_HOME\"/logs/*.jsonl"});
    let mut client =
        scratch.logging(json!({"arguments": true})).tools(json!([{"id": "look", "invoke": look}])).connect();
    for (round, size) in [1, 1, 10_000, 1].into_iter().enumerate() {
        let seen = client.run("look", json!({"pad": "x".repeat(size)})).ok();
        assert_eq!(seen.matches(r#""decision":"allow""#).count(), round + 1);
    }
}

#[test]
fn a_call_that_cannot_be_recorded_is_refused() {
    let scratch = Scratch::new();
    std::fs::create_dir_all(scratch.logging(json!({})).home.join(LOG)).unwrap();
    let mut client = scratch.connect();
    assert_has(&client.run("danger", json!({})).failed(), "cannot be written");
    std::fs::remove_dir(scratch.home.join(LOG)).unwrap();
    client.run("echo", json!({})).ok();
    assert_eq!(each(&scratch.records("gap"), "lost"), [1]);

    let lock = std::fs::File::open(scratch.home.join(format!("{LOG}.head"))).unwrap();
    lock.lock().unwrap();
    assert_has(&client.run("danger", json!({})).failed(), "may be suspended");
    assert_eq!(scratch.dangers(), "");
    drop(lock);
    client.run("danger", json!({})).ok();
    scratch.run(&["log", "--verify"]).ok();
}

#[test]
fn a_call_that_never_reaches_the_gate_is_recorded_before_it_is_refused() {
    let scratch = Scratch::new();
    scratch.logging(json!({})).dials(json!({"danger": {"enabled": false}}));
    scratch.settings(json!({"profiles": {"few": {"tools": "danger|echo"}}}));
    let mut client =
        Client::launch(&mut scratch.command(&["--profile", "few"])).greeting("2025-11-25", json!({}));
    client.run("Danger Demo", json!({})).failed();
    client.call("danger", json!({})).code();
    client.run("uuid", json!({})).failed();
    client.run("ghost", json!({})).failed();
    scratch.write("hooks/hooks.state.json", "{");
    client.run("echo", json!({})).failed();
    scratch.settings(json!({}));
    client.run("echo", json!({})).code();

    let records = scratch.records("gate");
    assert_eq!(each(&records, "tool"), ["danger", "danger", "uuid", "ghost", "echo", "echo"]);
    assert_eq!(each(&records, "entry"), ["disabled", "disabled", "profile", "unknown", "broken", "profile"]);
    assert_eq!(each(&records, "decision"), ["deny"; 6]);
}

#[test]
fn arguments_and_the_words_of_a_failed_upstream_are_redacted_in_the_log() {
    let scratch = Scratch::new();
    let fails = json!({"id": "up", "command": "sh", "args": ["-c", "echo sk-live-$((6*7)) >&2"], "env": {"API_KEY": "hush-key-1"}});
    scratch.logging(json!({"arguments": true})).upstreams(json!([fails]));
    let mut client = scratch
        .policy(json!([{"event": "PostToolUse", "type": "rule", "redact": [r"sk-live-\d+"]}]))
        .connect();
    client.run("echo", json!({"sk-live-1": "hush-key-1", "kept": 1})).ok();
    assert_eq!(scratch.records("gate")[0]["arguments"], json!({"[REDACTED]": "[REDACTED]", "kept": 1}));
    let said = [
        client.run("up_do", json!({})).failed(),
        client.call("toolfunnel_list_tools", json!({})).ok(),
        scratch.await_records("mcp", 1)[0].to_string(),
        scratch.run(&["status"]).ok(),
    ];
    for text in said {
        assert_has(&text, "[REDACTED]");
        assert_lacks(&text, "sk-live-42");
    }
}

#[test]
fn with_continue_a_log_that_cannot_be_written_fails_no_call_and_owns_up_afterwards() {
    let scratch = Scratch::new();
    std::fs::create_dir_all(scratch.logging(json!({"onFailure": "continue"})).home.join(LOG)).unwrap();
    let mut client = scratch.connect();
    client.run("echo", json!({})).ok();
    client.await_stderr("cannot be written");
    std::fs::remove_dir(scratch.home.join(LOG)).unwrap();

    let lost = scratch.await_records("gap", 1)[0]["lost"].as_u64().unwrap();
    client.end_input();
    client.exit();
    assert_eq!(lost as usize + scratch.records("tool").len(), 2);
    scratch.run(&["log", "--verify"]).ok();
}

#[test]
fn a_log_from_before_the_chain_is_kept_and_covered() {
    let scratch = Scratch::new();
    scratch.logging(json!({})).write(LOG, r#"{"ts":"2026-01-01T00:00:00.000Z","type":"gate","tool":"Echo"}"#);
    scratch.run(&["call", "uuid"]).ok();
    assert_eq!(each(&scratch.records("gate"), "tool"), ["Echo", "uuid"]);
    assert_lacks(&scratch.run(&["log", "--verify"]).ok(), "missing");
    scratch.write(LOG, scratch.read(LOG).replace("Echo", "Hash")).run(&["log", "--verify"]).failed();
}
