//! What real models add to their calls, and what real stdio servers print and need.

use crate::support::*;

#[test]
fn what_a_client_adds_is_ignored_and_a_misplaced_argument_is_not() {
    let scratch = Scratch::new();
    let mut client = scratch.dials(json!({"tf_list": {"hot": true}})).connect();
    for (tool, arguments) in [
        ("toolfunnel_run_tool", json!({"name": "uuid"})),
        ("toolfunnel_list_tools", json!({})),
        ("toolfunnel_tool_instructions", json!({"name": "uuid"})),
        ("toolfunnel_howto", json!({"topic": "wrap"})),
        ("tf_list", json!({"kind": "tools"})),
    ] {
        client.call(tool, merged(arguments, json!({"wait_for_previous": true}))).ok();
    }
    let misplaced = json!({"name": "danger", "wait_for_previous": true, "dry_run": true});
    assert_has(&client.call("toolfunnel_run_tool", misplaced).failed(), "dry_run");
    assert_eq!(scratch.dangers(), "");
}

#[test]
fn a_limit_may_be_written_as_models_write_it() {
    let scratch = Scratch::new();
    let mut client = scratch.connect();
    let mut list = |limit| client.call("toolfunnel_list_tools", json!({"limit": limit}));
    let count =
        |reply: Reply| reply.result()["content"][0]["text"].as_str().unwrap().matches(r#""id":"#).count();
    assert_eq!([json!(2), json!("2"), json!(2.0), json!(" 2 ")].map(|limit| count(list(limit))), [2; 4]);
    assert!([json!(null), json!("")].into_iter().all(|limit| count(list(limit)) > 2));
    for limit in [json!("two"), json!(0), json!(2.5), json!(-2)] {
        assert_has(&list(limit).failed(), "whole number");
    }
}

#[test]
fn a_desktop_server_finds_the_display() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([scratch.mock("up", json!({}))]));
    let names = ["DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS"];
    let mut command = scratch.command(&[]);
    let mut client =
        Client::launch(command.envs(names.map(|name| (name, "set")))).greeting("2025-11-25", json!({}));
    let facts = client.run("up_do", json!({})).parsed();
    assert_eq!(names.map(|name| facts["env"][name].as_str()), [Some("set"); 4]);
}

#[test]
fn terminal_escapes_around_an_answer_are_skipped_and_other_text_is_not() {
    let scratch = Scratch::new();
    let mut client = scratch.upstreams(json!([scratch.mock("up", json!({}))])).connect();
    let answer = r#"{"jsonrpc":"2.0","id":$ID,"result":{"content":[{"type":"text","text":"raw"}]}}"#;
    let mut run =
        |line: String| client.run("up_do", json!({"steps": [{"raw": line + "\n"}, {"silent": true}]}));
    for (before, after) in
        [("\x1b[?25h\x1b[2K\r", ""), ("\x1b]0;a {title}\x07", ""), ("\x1b(B\x1b[m", "\x1b[0m"), ("\x07", "")]
    {
        assert_eq!(run(format!("{before}{answer}{after}")).ok(), "raw");
    }
    assert_has(&run(format!("\x1b[32msending {answer}")).failed(), "cannot be read");
}

#[test]
fn an_error_with_no_id_fails_the_one_call_that_waits_and_not_one_of_two() {
    let scratch = Scratch::new();
    let error = json!({"raw": "{\"jsonrpc\":\"2.0\",\"id\":null,\"error\":{\"code\":-32700,\"message\":\"too odd\"}}\n"});
    let mut client = scratch.upstreams(json!([scratch.mock("up", json!({}))])).connect();
    assert_has(&client.run("up_do", json!({"steps": [error, {"silent": true}]})).failed(), "too odd");

    let first = client.begin_run("up_do", json!({"steps": [{"wait": "go"}]}));
    let second = client.begin_run("up_do", json!({"steps": [error, {"signal": "go"}]}));
    [first, second].into_iter().for_each(|call| drop(client.reply(call).ok()));
}
