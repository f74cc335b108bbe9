//! Stdio clients that stall or vanish. `http::streams` has those of HTTP.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};

use super::rig::*;
use crate::support::*;

/// A gateway whose outputs no one reads unless the test does.
struct Unread(Child);

impl Unread {
    fn start(scratch: &Scratch) -> Unread {
        let mut command = scratch.command(&[]);
        Unread(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap())
    }

    fn run(&mut self, id: u64, tool: &str, args: Value) {
        let terms = json!({
            "io.modelcontextprotocol/protocolVersion": Era::Modern.revision(),
            "io.modelcontextprotocol/clientCapabilities": {},
        });
        let params = merged(Client::running(tool, args), json!({"_meta": terms}));
        let line =
            format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params}));
        self.0.stdin.as_mut().unwrap().write_all(line.as_bytes()).unwrap();
    }

    fn await_exit(&mut self) {
        eventually("the gateway's exit", || self.0.try_wait().unwrap());
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn with_large_results() -> Scratch {
    let scratch = Scratch::new();
    let command = "echo >>runs; head -c 1000000 /dev/zero | tr '\\0' x";
    scratch.tools(json!([{"id": "large", "invoke": {"type": "shell", "command": command}}]));
    scratch.settings(json!({"limits": {"callsInFlight": 2}}));
    scratch
}

#[test]
fn a_client_that_stalls_holds_back_its_calls_and_then_gets_each_reply_once() {
    let scratch = with_large_results();
    let mut gateway = Unread::start(&scratch);
    (0..60).for_each(|id| gateway.run(id, "large", json!({})));
    eventually("a backlog", || (scratch.read("runs").len() >= 16).then_some(()));
    gateway.0.stdin = None;
    let mut ids = HashSet::new();
    for line in BufReader::new(gateway.0.stdout.take().unwrap()).lines() {
        assert!(ids.insert(line.unwrap().split(',').nth(1).unwrap().to_owned()));
        if ids.len() == 1 {
            assert!(scratch.read("runs").len() < 30);
        }
    }
    assert_eq!((ids.len(), scratch.read("runs").len()), (60, 60));
}

#[test]
fn a_signal_ends_a_gateway_whose_client_has_stalled() {
    let scratch = with_large_results();
    let mut gateway = Unread::start(&scratch);
    (0..30).for_each(|id| gateway.run(id, "large", json!({})));
    eventually("a backlog", || (scratch.read("runs").len() >= 18).then_some(()));
    signal(gateway.0.id().into(), "TERM");
    gateway.await_exit();
}

#[test]
fn a_client_that_vanishes_in_the_middle_of_calls_leaves_nothing_behind() {
    let scratch = Scratch::new();
    scratch.rogue("on_call() { echo >called; exec sleep 600; }");
    let mut gateway = Unread::start(&scratch);
    gateway.run(1, "up_do", json!({}));
    eventually("the call", || scratch.home.join("called").exists().then_some(()));
    (gateway.0.stdin, gateway.0.stdout, gateway.0.stderr) = (None, None, None);
    gateway.await_exit();
    assert_all_end(&scratch.pids());
}

#[test]
fn a_client_that_never_drains_stderr_is_served() {
    let scratch = Scratch::new();
    scratch.tools((0..2000).map(|n| json!({"id": format!("bad{n}"), "invoke": 1})).collect());
    let mut gateway = Unread::start(&scratch);
    gateway.run(1, "tf_list", json!({"kind": "hooks"}));
    gateway.0.stdin = None;
    gateway.await_exit();
    assert_has(&std::io::read_to_string(gateway.0.stdout.take().unwrap()).unwrap(), r#""id":1,"result""#);
    assert!(std::io::read_to_string(gateway.0.stderr.take().unwrap()).unwrap().len() > 50_000);
}
