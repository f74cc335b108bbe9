//! `after` and `limit`, and the ledger that they share.

use super::rule;
use crate::support::*;

fn after_echo() -> Value {
    rule("deny", json!({"id": "tainted", "matcher": "danger", "after": {"matcher": "echo"}}))
}

fn at_most(calls: u32, seconds: u32, decision: &str) -> Value {
    rule(decision, json!({"id": "few", "matcher": "danger", "limit": {"calls": calls, "seconds": seconds}}))
}

fn runs(client: &mut Client) -> bool {
    client.run("danger", json!({})).result()["isError"] != true
}

#[test]
fn after_holds_across_gateways_restarts_and_edits_for_one_caller() {
    let scratch = Scratch::new();
    scratch.policy(json!([
        after_echo(),
        rule("deny", json!({"matcher": "echo", "when": {"/no": {"equals": 1}}}))
    ]));
    let (mut reader, mut sender) = (scratch.connect(), scratch.connect());
    reader.run("echo", json!({"no": 1})).failed();
    reader.run("uuid", json!({})).ok();
    assert!(runs(&mut sender));

    reader.run("echo", json!({})).ok();
    let refusal = sender.run("danger", json!({})).failed();
    assert_has(&refusal, "was shown a result of echo, which counts for another 12 h");
    drop((reader, sender));
    scratch.policy(json!([merged(after_echo(), json!({"id": "renamed", "after": {"matcher": "e.*"}}))]));
    assert!(!runs(&mut scratch.connect()));
    assert_eq!(scratch.dangers().lines().count(), 1);

    let mut elsewhere = scratch.command(&[]);
    assert!(runs(
        &mut Client::launch(elsewhere.current_dir(&scratch.root)).greeting(Era::Legacy.revision(), json!({}))
    ));
}

#[test]
fn after_holds_when_the_link_to_the_project_is_removed() {
    let scratch = Scratch::new();
    let link = scratch.policy(json!([after_echo()])).root.join("link");
    std::os::unix::fs::symlink(&scratch.project, &link).unwrap();
    let mut client = Client::launch(scratch.command(&[]).env("CLAUDE_PROJECT_DIR", &link))
        .greeting(Era::Legacy.revision(), json!({}));
    client.run("echo", json!({})).ok();
    std::fs::remove_file(&link).unwrap();
    assert!(!runs(&mut client));
    assert_eq!(scratch.dangers(), "");

    scratch.run(&["forget"]).ok();
    assert!(runs(&mut client));
}

#[test]
#[cfg(feature = "http")]
fn after_holds_over_stateless_http() {
    let scratch = Scratch::new();
    scratch.policy(json!([after_echo()]));
    let host = crate::http::Host::start(&scratch, &[]);
    assert!(runs(&mut host.connect_as(Era::Modern, json!({}))));
    host.connect_as(Era::Modern, json!({})).run("echo", json!({})).ok();
    assert!(!runs(&mut host.connect_as(Era::Modern, json!({}))));
    assert_eq!(scratch.dangers().lines().count(), 1);
}

#[test]
fn a_limit_of_seven_lets_exactly_seven_through_racing_gateways() {
    let scratch = Scratch::new();
    scratch.policy(json!([at_most(7, 3600, "deny")]));
    let mut clients = [(); 3].map(|()| scratch.connect());
    let ids: Vec<(usize, u64)> =
        (0..60).map(|turn| (turn % 3, clients[turn % 3].begin_run("danger", json!({})))).collect();
    let replies = ids.into_iter().map(|(client, id)| clients[client].reply(id));
    let refused =
        replies.filter(|reply| reply.line.contains("has made 7 of the 7 calls that it may make in 60 min"));
    assert_eq!((refused.count(), scratch.dangers().lines().count()), (53, 7));
}

#[test]
fn only_calls_that_run_are_counted() {
    let scratch = Scratch::new();
    let asks = rule("ask", json!({"when": {"/ask": {"equals": true}}}));
    scratch.policy(json!([at_most(2, 3600, "deny"), asks]));
    let mut client = scratch.connect_as(Era::Legacy, json!({"elicitation": {}}));
    let mut ask = |approve: bool| {
        let call = Client::running("danger", json!({"ask": true}));
        client.converse(call, |_| json!({"action": "accept", "content": {"approve": approve}}));
        scratch.dangers().lines().count()
    };
    assert_eq!([ask(false), ask(false), ask(true), ask(true), ask(true)], [0, 0, 1, 2, 2]);
    scratch.policy(json!([at_most(2, 3600, "ask")]));
    assert_eq!([ask(false), ask(true)], [2, 3]);
}

#[test]
fn a_mark_and_a_count_run_out() {
    let scratch = Scratch::new();
    let mut client = scratch.connect();
    let for_a_second = merged(after_echo(), json!({"after": {"matcher": "echo", "seconds": 1}}));
    for (long, short) in [(after_echo(), for_a_second), (at_most(1, 3600, "deny"), at_most(1, 1, "deny"))] {
        scratch.policy(json!([long]));
        client.run("echo", json!({})).ok();
        runs(&mut client);
        assert!(!runs(&mut client));
        scratch.policy(json!([short]));
        eventually("the entry to let go", || runs(&mut client).then_some(()));
    }
}

#[test]
fn a_gateway_that_is_killed_while_it_counts_leaves_no_call_uncounted() {
    let scratch = Scratch::new();
    scratch.policy(json!([at_most(60, 3600, "deny")]));
    for replies in 1..6 {
        let mut client = scratch.connect();
        let ids: Vec<u64> = (0..10).map(|_| client.begin_run("danger", json!({}))).collect();
        client.reply(ids[replies]).ok();
        signal(client.pid(), "KILL");
    }
    let mut client = scratch.connect();
    while runs(&mut client) {}
    assert_has(&client.run("danger", json!({})).failed(), "has made 60 of the 60 calls");
    assert!((15..=60).contains(&scratch.dangers().lines().count()));
}

/// The ledger's files, with their contents.
fn pages(scratch: &Scratch) -> Vec<(std::path::PathBuf, String)> {
    let paths = std::fs::read_dir(scratch.home.join("state/ledger"))
        .into_iter()
        .flatten()
        .map(|own| own.unwrap().path());
    paths.filter(|path| path.extension().is_some()).map(|path| (path.clone(), scratch.read(path))).collect()
}

#[test]
fn explain_reads_the_ledger_and_changes_nothing() {
    let scratch = Scratch::new();
    scratch.policy(json!([after_echo(), at_most(2, 3600, "deny")]));
    scratch.run(&["explain", "echo"]).ok();
    assert_has(&scratch.run(&["explain", "danger"]).ok(), "has made 0 of the 2 calls");
    assert!(pages(&scratch).is_empty());
    scratch.run(&["call", "danger"]).ok();
    scratch.connect().run("echo", json!({})).ok();
    let (before, own) = (pages(&scratch), scratch.run(&["explain", "danger"]).ok());
    assert!(own.contains("has made 1 of the 2 calls") && own.contains("Outcome: allow"), "{own}");
    let client = own.split("may differ for ").nth(1).unwrap().split('"').nth(1).unwrap();
    assert_has(&scratch.run(&["explain", "danger", "--client", client]).ok(), "was shown a result of echo");
    assert_eq!(pages(&scratch), before);
}

#[test]
fn forget_clears_this_projects_marks_and_no_count_and_is_not_for_the_agent() {
    let scratch = Scratch::new();
    scratch.policy(json!([after_echo(), at_most(1, 3600, "deny")]));
    let mut client = scratch.connect();
    client.run("echo", json!({})).ok();
    let forgetting = json!({"id": "shell", "command": env!("CARGO_BIN_EXE_toolfunnel"), "args": ["forget", "--all"], "inheritEnv": true});
    assert_has(&scratch.upstreams(json!([forgetting])).run(&["status"]).ok(), "the operator's command");
    scratch.upstreams(json!([]));
    assert_has(&Ran::of(scratch.command(&["forget"]).current_dir(&scratch.root)).ok(), "nothing to forget");
    assert!(!runs(&mut client));
    assert_has(&scratch.run(&["forget"]).ok(), "1 caller");
    assert!(runs(&mut client));
    scratch.run(&["forget", "--all"]).ok();
    assert!(!runs(&mut client));
}

#[test]
fn a_ledger_that_cannot_be_read_or_written_counts_against_the_call() {
    let scratch = Scratch::new();
    let (mut client, folder) = (scratch.connect(), scratch.home.join("state/ledger"));
    scratch.policy(json!([after_echo()]));
    client.run("echo", json!({})).ok();
    let [(page, _)] = &pages(&scratch)[..] else { panic!("one caller has one file") };
    for (text, cause) in
        [(r#"{"version": 2, "new": 1}"#, "has version 2"), (r#"{"version": 1, "hi"#, "is damaged")]
    {
        scratch.write(page, text);
        assert_has(&client.run("danger", json!({})).failed(), cause);
        let withheld = client.run("echo", json!({"page": "outside text"})).failed();
        assert!(withheld.contains(cause) && !withheld.contains("outside text"), "{withheld}");
    }
    client.run("uuid", json!({})).ok();
    scratch.run(&["forget"]).ok();
    assert!(runs(&mut client));

    std::fs::remove_dir_all(&folder).unwrap();
    assert_has(&client.run("danger", json!({})).failed(), "is missing");
    scratch.run(&["forget"]).ok();
    assert!(runs(&mut client));

    std::fs::remove_file(folder.join("lock")).unwrap();
    std::fs::create_dir(folder.join("lock")).unwrap();
    scratch.policy(json!([at_most(5, 3600, "deny")]));
    assert_has(&client.run("danger", json!({})).failed(), "cannot be used");
    assert_eq!(scratch.dangers().lines().count(), 2);
}
