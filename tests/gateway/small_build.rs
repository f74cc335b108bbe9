//! What the build without the feature `http` says and does when it is asked for what it leaves out.

use std::net::TcpListener;

use crate::support::*;

const CAUSE: &str = "needs the full build";

/// A port that nothing may connect to, and its URL.
fn unused_port() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    (listener, url)
}

#[test]
fn each_command_that_is_left_out_says_so() {
    let scratch = Scratch::new();
    for args in [&["--http", "--port", "0"][..], &["--ui", "--port", "0"], &["login", "a"], &["logout", "a"]]
    {
        assert_has(&scratch.run(args).failed(), CAUSE);
    }
}

#[test]
fn a_remote_upstream_is_reported_and_the_others_are_served() {
    let (scratch, (port, url)) = (Scratch::new(), unused_port());
    scratch.upstreams(json!([{"id": "far", "url": url}, scratch.mock("near", json!({}))]));
    let mut client = scratch.connect();
    client.run("near_do", json!({})).ok();
    assert_has(&client.run("far_do", json!({})).failed(), CAUSE);
    let checked = scratch.run(&["check"]);
    assert_has(&format!("{}{}", checked.stdout, checked.stderr), CAUSE);
    assert!(port.accept().is_err());
}

#[test]
fn an_http_hook_that_is_on_refuses_every_call() {
    let (scratch, (port, url)) = (Scratch::new(), unused_port());
    let hook =
        |event| json!([{"id": "web", "event": event, "onFailure": "continue", "type": "http", "url": url}]);
    let mut client = scratch.connect();
    for event in ["PreToolUse", "PostToolUse"] {
        scratch.policy(hook(event));
        assert_has(&client.run("danger", json!({})).failed(), CAUSE);
        let checked = scratch.run(&["check"]);
        assert_has(&format!("{}{}", checked.stdout, checked.stderr), CAUSE);
    }
    assert_eq!(scratch.dangers(), "");
    assert!(port.accept().is_err());
    scratch.run(&["disable", "web"]).ok();
    client.run("danger", json!({})).ok();
}
