//! Upstreams that are killed, stopped, flooding or deaf.

use std::collections::HashSet;

use super::rig::*;
use crate::support::*;

#[test]
fn a_stopped_upstream_costs_only_its_own_calls_and_is_ended() {
    let scratch = Scratch::new();
    scratch.rogue("on_call() { kill -STOP $$; }").settings(json!({"limits": {"timeoutMs": 200}}));
    let mut client = scratch.connect();
    for call in [(); 3].map(|()| client.begin_run("up_do", json!({}))) {
        client.run("echo", json!({})).ok();
        assert_has(&client.reply(call).failed(), "timed out");
    }
    assert_clean_end(client);
    assert_all_end(&scratch.pids());
}

#[test]
fn an_upstream_that_never_reads_is_sent_only_so_much() {
    let scratch = Scratch::new();
    scratch.rogue("on_call() { answer '{\"content\":[]}'; exec sleep 600; }");
    let mut client = scratch.settings(json!({"limits": {"timeoutMs": 1}})).connect();
    client.run("up_do", json!({}));
    let arguments = json!({"pad": "x".repeat(1 << 20)});
    let refusal = (0..70).map(|_| client.run("up_do", arguments.clone()).failed()).last().unwrap();
    assert_has(&refusal, "reading");
    assert_peak_below(client.pid(), 200);
    assert_clean_end(client);
}

#[test]
fn a_flooding_upstream_neither_fills_memory_nor_starves_others() {
    let message = |fields: &str| format!(r#"yes "{{\"jsonrpc\":\"2.0\",{}}}""#, fields.replace('"', "\\\""));
    for (flood, lines) in [
        ("yes $pad".to_owned(), "head -n 4000"),
        ("yes $pad".to_owned(), "head -n 4000 >&2"),
        (message(r#""id":"$pad","result":{}"#), "head -n 4000"),
        (message(r#""method":"notifications/$pad""#), "head -n 4000"),
        // It reads none of the answers to these.
        (message(r#""id":"$pad","method":"ping""#), "head -n 12000"),
        (message(r#""id":"$pad","method":"no/such""#), "head -n 12000"),
        (message(r#""id":"$pad","method":"roots/list""#), "head -n 12000"),
    ] {
        let scratch = Scratch::new();
        let pad = "x".repeat(20_000);
        scratch.rogue(&format!(
            "pad={pad}; on_call() {{ {flood} | {lines}; answer '{{\"content\":[]}}'; exec sleep 600; }}"
        ));
        let mut client = scratch.connect();
        let call = client.begin_run("up_do", json!({}));
        client.run("echo", json!({})).ok();
        client.reply(call).ok();
        assert_peak_below(client.pid(), 200);
        let pids = scratch.pids();
        drop(client);
        assert_all_end(&pids);
    }
}

#[test]
fn an_answer_that_comes_twice_or_in_half_gives_one_reply() {
    for (on_call, is_answered) in [
        (r#"answer '{"content":[]}'; answer '{"content":[]}'; kill -9 $$"#, true),
        (r#"printf '{"jsonrpc":"2.0","id":%s,"result":{"content":[' $id; kill -9 $$"#, false),
        ("exec sleep 600 >&-", false),
    ] {
        let scratch = Scratch::new();
        let mut client = scratch.rogue(&format!("on_call() {{ {on_call}; }}")).connect();
        assert_eq!(client.run("up_do", json!({})).result()["isError"] != true, is_answered);
        assert_all_end(&scratch.pids()[..1]);
        assert_clean_end(client);
    }
}

#[test]
fn under_repeated_kills_no_call_is_lost_doubled_or_let_past_the_gate() {
    let scratch = Scratch::new();
    let guard = r#"case $(cat) in *forbidden*) exit 2 ;; *fatal*) kill -9 $$ ;; esac"#;
    scratch.policy(json!([{"event": "PreToolUse", "command": guard}]));
    let mut client = scratch.upstreams(json!([scratch.mock("up", json!({}))])).connect();
    let mut answered = Vec::new();
    for round in 0..3 {
        let is_up = |client: &mut Client| client.run("up_do", json!({})).result()["isError"] != true;
        eventually("the restart", || is_up(&mut client).then_some(()));
        let calls: Vec<_> = (round * 30..round * 30 + 30)
            .map(|n| {
                let kind = ["fine", "forbidden", "fatal"][n % 3];
                (n, client.begin_run("up_do", json!({"n": n, "kind": kind})))
            })
            .collect();
        for (n, call) in calls {
            answered.extend((client.reply(call).result()["isError"] != true).then_some(n as u64));
            if n % 30 == round * 3 {
                signal(*scratch.starts("up").last().unwrap(), "KILL");
            }
        }
    }
    let heard = scratch.heard_of("up", "tools/call");
    let ran: Vec<u64> = heard.iter().filter_map(|call| call["params"]["arguments"]["n"].as_u64()).collect();
    assert!(ran.iter().all(|n| n % 3 == 0), "{ran:?}");
    assert_eq!(HashSet::<&u64>::from_iter(&ran).len(), ran.len());
    assert!(!answered.is_empty() && answered.iter().all(|n| ran.contains(n)));
    assert_clean_end(client);
    assert_all_end(&scratch.starts("up"));
}

#[test]
fn a_killed_reaper_is_replaced_by_one_that_knows_the_same_children() {
    let scratch = Scratch::new();
    let mut client = scratch.rogue(r#"on_call() { answer '{"content":[]}'; exec sleep 600; }"#).connect();
    client.run("up_do", json!({})).ok();
    let upstream = scratch.pids()[0];
    let reaper_but = |old| children(client.pid()).into_iter().find(|pid| ![upstream, old].contains(pid));
    let first = reaper_but(0).unwrap();
    signal(first, "KILL");
    let second = eventually("another reaper", || reaper_but(first));
    signal(client.pid(), "KILL");
    assert_all_end(&[upstream, second]);
}
