//! Seeing the running gateways from outside.

use crate::support::*;

fn status(scratch: &Scratch) -> Value {
    serde_json::from_str(&scratch.run(&["status", "--json"]).ok()).unwrap()
}

#[track_caller]
fn await_report(scratch: &Scratch, part: &str) {
    let files = || std::fs::read_dir(scratch.home.join("state/running")).into_iter().flatten().flatten();
    eventually(part, || files().any(|file| scratch.read(file.path()).contains(part)).then_some(()));
}

#[test]
fn status_and_show_tell_of_the_running_copy_and_start_no_other() {
    let scratch = Scratch::new();
    let up = |script: Value| {
        let mut entry = scratch.mock("up", script);
        entry["env"]["API_KEY"] = json!("hunter2-hunter2");
        entry
    };
    scratch.upstreams(json!([up(json!({})), merged(scratch.mock("lazy", json!({})), json!({"lazy": true}))]));
    scratch.run(&["pin", "up"]).ok();
    scratch.run(&["list"]).ok();
    up(json!({"tools": ["do", "added"]}));
    let mut client = scratch.connect();
    client.run("up_do", json!({"steps": [{"stderr": "using hunter2-hunter2 happily"}]})).ok();
    await_report(&scratch, "happily");
    // A new copy would fail to start.
    up(json!({"on": {"start": [{"exit": 1}]}}));
    let starts = ["up", "lazy"].map(|id| scratch.starts(id).len());

    let status = status(&scratch);
    assert_eq!(
        (&status["upstreams"][0]["state"], &status["upstreams"][0]["version"]),
        (&json!("connected"), &json!("7"))
    );
    let gateway = &status["gateways"][0];
    assert_eq!(
        (&gateway["pid"], &gateway["clients"], &gateway["project"]),
        (&json!(client.pid()), &json!(["tests"]), &json!(scratch.project))
    );
    assert_eq!(gateway["upstreams"][0]["held"], json!(["up_added"]));
    assert_eq!(scratch.starts("lazy").len(), starts[1] + 1);
    assert_has(&scratch.run(&["status"]).ok(), "holds back: up_added");

    let shown = scratch.run(&["show", "up"]).ok();
    for part in ["happily", "up_do"] {
        assert_has(&shown, part);
    }
    assert_lacks(&(shown + &status.to_string()), "hunter2");
    assert_eq!(scratch.starts("up").len(), starts[0]);
}

#[test]
fn a_suspended_gateway_is_still_seen_and_a_dead_one_leaves_nothing() {
    let scratch = Scratch::new();
    let left = || std::fs::read_dir(scratch.home.join("state/running")).unwrap().count();
    let mut client = scratch.connect();
    await_report(&scratch, "tests");
    client.end_input();
    client.exit();
    assert_eq!(left(), 0);

    let mut client = scratch.connect();
    await_report(&scratch, "tests");
    assert!(signal(client.pid(), "STOP"));
    assert_eq!(status(&scratch)["gateways"][0]["pid"], client.pid());
    assert!(signal(client.pid(), "KILL"));
    client.exit();
    assert_eq!((status(&scratch)["gateways"].take(), left()), (json!([]), 0));
}
