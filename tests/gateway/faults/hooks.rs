//! Hooks and scripts that are stopped, flooding or deaf.

use super::rig::*;
use crate::support::*;

/// What goes wrong, the seconds that it is given, and the cause that is named.
const FAULTS: [(&str, f64, &str); 5] = [
    ("kill -STOP $$", 0.5, "timed out"),
    ("exec sleep 600", 0.5, "timed out"),
    ("exec sleep 600 <&- >&- 2>&-", 0.5, "timed out"),
    ("yes >&2", 0.5, "timed out"),
    ("yes", 60.0, "limits.outputBytes"),
];

/// Far more than a pipe holds.
fn large() -> Value {
    json!({"pad": "x".repeat(1 << 20)})
}

/// A script that is slow to start may be killed before it can note its number.
fn assert_none_runs(scratch: &Scratch) {
    assert_all_end(&Vec::from_iter(scratch.read("pids").lines().map(|pid| pid.parse().unwrap())));
}

#[test]
fn a_hook_that_is_stopped_deaf_or_flooding_refuses_the_call_and_is_ended() {
    let scratch = Scratch::new();
    let mut client = scratch.connect();
    for (fault, timeout, cause) in FAULTS {
        let command = format!("echo $$ >>pids; {fault}");
        scratch.policy(json!([{"event": "PreToolUse", "command": command, "timeout": timeout}]));
        assert_has(&client.run("danger", large()).failed(), cause);
        assert_none_runs(&scratch);
    }
    assert_eq!(scratch.dangers(), "");
    assert_peak_below(client.pid(), 200);
    assert_clean_end(client);
}

#[test]
fn a_script_that_is_stopped_deaf_or_flooding_fails_its_call_and_is_ended() {
    let scratch = Scratch::new();
    let mut client = scratch.settings(json!({"limits": {"outputBytes": 100_000}})).connect();
    for (fault, timeout, cause) in FAULTS {
        let invoke = json!({"type": "shell", "command": format!("echo $$ >>pids; {fault}")});
        scratch.tools(json!([{"id": "bad", "invoke": invoke, "timeoutMs": (timeout * 1000.0) as u64}]));
        assert_has(&client.run("bad", large()).failed(), cause);
        assert_none_runs(&scratch);
    }
    assert_clean_end(client);
}

#[test]
fn a_hook_may_decide_without_reading_its_input() {
    let scratch = Scratch::new();
    let mut client =
        scratch.policy(json!([{"event": "PreToolUse", "command": "echo no >&2; exit 2"}])).connect();
    assert_has(&client.run("danger", large()).failed(), "refused by policy. no");
    assert_eq!(scratch.dangers(), "");
}

#[test]
fn a_gateway_that_is_killed_while_a_hook_decides_runs_nothing_and_leaves_nothing() {
    let scratch = Scratch::new();
    let hook = "trap '' TERM; cat >/dev/null; echo $$ >>pids; exec sleep 600";
    let mut client = scratch.policy(json!([{"event": "PreToolUse", "command": hook}])).connect();
    client.begin_run("danger", json!({}));
    let hooks = scratch.pids();
    signal(client.pid(), "KILL");
    assert_all_end(&hooks);
    assert_eq!(scratch.dangers(), "");
}
