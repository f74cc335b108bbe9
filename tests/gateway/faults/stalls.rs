//! A gateway that is suspended, or busy with one upstream.

use std::time::{Duration, Instant};

use super::rig::*;
use crate::support::*;

const TIME_LIMIT: Duration = Duration::from_secs(3);
/// Shell lines that go on once the gateway is suspended.
const AWAIT_SUSPENSION: &str = "touch asked; until [ -e suspended ]; do sleep 0.01; done";

/// Keeps the gateway suspended from the moment that it has asked until its time limit has passed.
fn suspend_past_the_limit(scratch: &Scratch, client: &Client) {
    eventually("the request", || scratch.home.join("asked").exists().then_some(()));
    let late = Instant::now() + TIME_LIMIT + Duration::from_millis(200);
    assert!(signal(client.pid(), "STOP"));
    scratch.write("suspended", "");
    eventually("the end of the time limit", || (Instant::now() > late).then_some(()));
    assert!(signal(client.pid(), "CONT"));
}

#[test]
fn an_answer_that_came_while_the_gateway_was_suspended_is_in_time() {
    let scratch = Scratch::new();
    // Long enough to read that the timer would always win.
    let answer = r#"answer "{\"content\":[],\"pad\":\"$(printf %060000d 0)\"}""#;
    scratch.rogue(&format!("on_call() {{ {AWAIT_SUSPENSION}; {answer}; }}"));
    let mut client =
        scratch.settings(json!({"limits": {"timeoutMs": TIME_LIMIT.as_millis() as u64}})).connect();
    let call = client.begin_run("up_do", json!({}));
    suspend_past_the_limit(&scratch, &client);
    client.reply(call).ok();
}

#[test]
fn a_large_notice_that_is_being_redacted_holds_up_no_other_call() {
    let scratch = Scratch::new();
    let notice = r#"printf '{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"error","data":"%01000000d 555-0100"}}\n' 0"#;
    scratch.rogue(&format!("on_call() {{ {notice}; touch sent; answer '{{\"content\":[]}}'; }}"));
    let patterns = [r"\d{3}-\d{4}", r"\d{16}x", r"\w+@\w+"];
    scratch.policy(json!([{"id": "hide", "event": "PostToolUse", "type": "rule", "redact": patterns}]));
    let mut client = scratch.connect();
    let call = client.begin_run("up_do", json!({}));
    eventually("the notice", || scratch.home.join("sent").exists().then_some(()));
    for _ in 0..5 {
        client.run("echo", json!({})).ok();
    }
    assert_eq!(client.unread().iter().filter(|line| line.contains("notifications/message")).count(), 0);
    assert!(
        client.next("notifications/message")["params"]["data"].as_str().unwrap().ends_with("0 [REDACTED]")
    );
    client.reply(call).ok();
    assert_clean_end(client);
}
