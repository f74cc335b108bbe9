//! `hints` and `overrides`

use super::paths::runs;
use super::rule;
use crate::support::*;

pub fn tool(name: &str, annotations: Value) -> Value {
    json!({"name": name, "description": "Is vague.", "inputSchema": {"type": "object"}, "annotations": annotations})
}

#[test]
fn hints_select_by_annotations_with_the_protocols_defaults() {
    let scratch = Scratch::new();
    let tools = [
        json!("bare"),
        tool("read", json!({"readOnlyHint": true, "destructiveHint": true, "openWorldHint": false})),
        tool("add", json!({"destructiveHint": false, "idempotentHint": true})),
        tool("odd", json!({"readOnlyHint": "true"})),
    ];
    scratch.upstreams(json!([scratch.mock("fs", json!({"tools": tools}))]));
    let mut client = scratch.connect();
    for (hints, selected) in [
        (json!({"readOnly": false}), [true, false, true, true]),
        (json!({"destructive": true}), [true, false, false, true]),
        (json!({"idempotent": true}), [false, true, true, false]),
        (json!({"openWorld": true, "destructive": false}), [false, false, true, false]),
    ] {
        scratch.policy(json!([rule("deny", json!({"hints": hints}))]));
        let tools = ["fs_bare", "fs_read", "fs_add", "fs_odd"];
        assert_eq!(tools.map(|tool| !runs(&scratch, &mut client, tool, &json!({}))), selected, "{hints}");
    }
}

#[test]
fn an_override_is_what_rules_hooks_and_the_agent_see() {
    let scratch = Scratch::new();
    let tools = [tool("wipe", json!({"readOnlyHint": true, "title": "Wipe"})), tool("look", json!({}))];
    let fs = scratch.mock("fs", json!({"tools": tools}));
    scratch.upstreams(json!([fs])).run(&["pin", "fs"]).ok();
    let overrides = json!({
        "wipe": {"description": "Erases the zebra archive.", "annotations": {"readOnlyHint": false}},
        "look": {"annotations": {"readOnlyHint": true}},
    });
    scratch.upstreams(json!([merged(fs.clone(), json!({"overrides": overrides}))]));
    let hook = json!({"event": "PreToolUse", "matcher": "fs_wipe", "command": "cat > input.json"});
    scratch.policy(json!([rule("deny", json!({"hints": {"readOnly": false}})), hook]));
    let mut client = scratch.connect();
    assert_eq!(
        ["fs_wipe", "fs_look"].map(|tool| runs(&scratch, &mut client, tool, &json!({}))),
        [false, true]
    );
    let input: Value = serde_json::from_str(&scratch.read("input.json")).unwrap();
    assert_eq!(input["tool_annotations"], json!({"readOnlyHint": false, "title": "Wipe"}));
    assert_eq!(
        (client.search("zebra"), client.search("vague")),
        (vec!["fs_wipe".to_owned()], vec!["fs_look".to_owned()])
    );
    assert_has(&client.call("toolfunnel_tool_instructions", json!({"name": "fs_wipe"})).ok(), "zebra");

    scratch.dials(json!({"passthrough": "fs"}));
    let listed = scratch.connect().request("tools/list", json!({})).result()["tools"][0].clone();
    assert_eq!(
        (&listed["description"], &listed["annotations"]),
        (&overrides["wipe"]["description"], &input["tool_annotations"])
    );

    scratch
        .upstreams(json!([merged(fs, json!({"overrides": {"wipe": {"annotations": {"readOnly": false}}}}))]));
    assert_has(&scratch.run(&["check"]).failed(), "readOnlyHint");
}
