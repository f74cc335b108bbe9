//! Nothing that the gateway starts outlives it, and nothing runs on for a call that is over.

use crate::support::*;

/// Notes its pid in the file `pid`, and ignores everything short of SIGKILL.
const STUBBORN: &str =
    r#"sh -c 'trap "" TERM HUP; echo $$ >pid.new; mv pid.new pid; while :; do sleep 1; done'"#;

fn stubborn_pid(scratch: &Scratch) -> u64 {
    eventually("the grandchild", || scratch.read("pid").trim().parse().ok())
}

fn assert_ends(pid: u64) {
    eventually("the end of the grandchild", || (!is_running(pid)).then_some(()));
}

#[test]
fn an_upstreams_grandchild_ends_with_the_gateway_however_that_ends() {
    for ending in ["EOF", "TERM", "KILL"] {
        let scratch = Scratch::new();
        scratch.upstreams(
            json!([{"id": "launcher", "command": "sh", "args": ["-c", format!("{STUBBORN} & wait")]}]),
        );
        let mut client = scratch.connect();
        let pid = stubborn_pid(&scratch);
        if ending == "EOF" {
            client.end_input();
        } else {
            signal(client.pid(), ending);
        }
        assert_eq!(client.exit().success(), ending != "KILL");
        assert_ends(pid);
    }
}

#[test]
fn a_script_may_leave_something_running_for_as_long_as_the_gateway_does() {
    let scratch = Scratch::new();
    scratch.tools(json!([{"id": "spawn", "invoke": {"type": "shell", "command": format!("{STUBBORN} & echo started")}}]));
    let mut client = scratch.connect();
    assert_eq!(client.run("spawn", json!({})).ok(), "started\n");
    let pid = stubborn_pid(&scratch);
    assert!(is_running(pid));
    client.end_input();
    assert_ends(pid);
}

#[test]
fn cancelling_a_call_kills_its_script_or_its_hook() {
    for is_hook in [false, true] {
        let scratch = Scratch::new();
        if is_hook {
            scratch.policy(json!([{"event": "PreToolUse", "command": STUBBORN}]));
        } else {
            scratch.tools(json!([{"id": "danger", "invoke": {"type": "shell", "command": format!("{STUBBORN}; true")}}]));
        }
        let mut client = scratch.connect();
        let call = client.begin_run("danger", json!({}));
        let pid = stubborn_pid(&scratch);
        client.notify("notifications/cancelled", json!({"requestId": call}));
        assert_ends(pid);
        client.request("ping", json!({})).result();
        assert_eq!((client.unread().len(), scratch.dangers()), (0, String::new()));
    }
}

#[test]
fn scripts_past_the_process_limit_wait_their_turn() {
    let scratch = Scratch::new();
    let exclusive = "mkdir busy && sleep 0.02 && rmdir busy";
    scratch
        .settings(json!({"limits": {"processes": 1}}))
        .tools(json!([{"id": "alone", "invoke": {"type": "shell", "command": exclusive}}]));
    let mut client = scratch.connect();
    for call in [(); 6].map(|()| client.begin_run("alone", json!({}))) {
        client.reply(call).ok();
    }
}
