//! Profiles narrow what a client can list and call.

use crate::offers::{keys, offering};
use crate::rules::rule;
use crate::support::*;

#[test]
fn a_profile_narrows_everything_and_loosens_nothing() {
    let scratch = Scratch::new();
    let expose = json!([{"upstream": "b", "tool": "do", "as": "a_disguised"}]);
    scratch.write(
        "mcp/expose.json",
        json!({"upstreams": [offering(&scratch, "a"), offering(&scratch, "b")], "expose": expose}),
    );
    let profile = json!({"tools": "a_.*|mcp__a__.*|echo|danger|uuid", "except": "uuid", "hot": "echo|hash"});
    scratch
        .settings(json!({"profiles": {"narrow": profile}}))
        .policy(json!([rule("deny", json!({"matcher": "danger"}))]));
    let mut client =
        Client::launch(&mut scratch.command(&["--profile", "narrow"])).greeting("2025-11-25", json!({}));

    assert_eq!(client.search(""), ["echo", "danger", "a_do"]);
    assert_eq!(client.listed()[4..], ["echo"]);
    client.call("echo", json!({})).ok();
    for name in ["b_do", "a_disguised", "uuid", "tf_list", "danger"] {
        client.run(name, json!({})).failed();
        client.call(name, json!({})).failed();
    }
    assert_eq!(keys(&mut client, "prompts/list", "prompts", "name"), ["a_review"]);
    client.request("resources/read", json!({"uri": "a://own"})).result();
    for (method, params) in [
        ("resources/read", json!({"uri": "b://own"})),
        ("resources/subscribe", json!({"uri": "b://own"})),
        ("prompts/get", json!({"name": "b_review"})),
    ] {
        client.request(method, params).code();
        assert_eq!(scratch.heard_of("b", method), [0; 0]);
    }
    assert_eq!((scratch.heard_of("b", "tools/call").len(), scratch.dangers()), (0, String::new()));
}

#[test]
fn an_unknown_or_removed_profile_refuses_everything() {
    let scratch = Scratch::new();
    assert_has(&scratch.run(&["call", "danger", "--profile", "all"]).failed(), "no profile \"all\"");
    scratch.settings(json!({"profiles": {"all": {"tools": "*"}}}));
    let mut client =
        Client::launch(&mut scratch.command(&["--profile", "all"])).greeting("2025-11-25", json!({}));
    client.run("echo", json!({})).ok();
    scratch.settings(json!({}));
    client.next("notifications/prompts/list_changed");
    assert_has(&client.run("danger", json!({})).failed(), "no profile");
    client.request("tools/list", json!({})).code();
    assert_eq!(scratch.dangers(), "");
}
