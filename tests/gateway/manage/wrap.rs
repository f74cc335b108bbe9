//! `toolfunnel wrap`

use crate::support::{Scratch, assert_has, json, merged};

#[test]
fn a_wrap_is_stored_reported_served_and_ended() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([scratch.mock("up", json!({}))]));
    scratch
        .write("tools/tools.state.json", "{\n  // Not on Fridays.\n  \"danger\": {\"enabled\": false}\n}\n");
    let before = scratch.read("tools/tools.state.json");

    assert_has(&scratch.run(&["wrap", "up", "--as", "files"]).ok(), "has 1 tool.");
    assert_has(&scratch.run(&["wrap"]).ok(), r#"Wrapping up as "files""#);
    let mut client = scratch.connect();
    assert_eq!(client.greeting["serverInfo"]["name"], "files");
    assert_eq!(client.listed(), ["do"]);

    assert_has(&scratch.run(&["wrap", "--off"]).ok(), "up is no longer wrapped");
    assert_eq!(scratch.read("tools/tools.state.json"), before);
    assert_has(&scratch.run(&["wrap"]).ok(), "Nothing is wrapped");
}

#[test]
fn only_a_known_and_enabled_upstream_is_wrapped_even_if_it_is_down() {
    let scratch = Scratch::new();
    let off = merged(scratch.mock("off", json!({})), json!({"enabled": false}));
    scratch.upstreams(json!([off, {"id": "broken", "command": "no-such-program"}]));

    assert_has(&scratch.run(&["wrap", "brokem"]).failed(), r#"did you mean "broken""#);
    assert_has(&scratch.run(&["wrap", "off", "--as", "x"]).failed(), "disabled");
    assert_eq!(scratch.read("tools/tools.state.json") + &scratch.read("toolfunnel.json"), "");

    let ran = scratch.run(&["wrap", "broken"]);
    assert_has(&ran.stderr, "no-such-program");
    assert_has(&ran.ok(), "Wrapping broken");
}
