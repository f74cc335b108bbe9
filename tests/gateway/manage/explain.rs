//! `toolfunnel explain`

use super::rule;
use crate::support::{Scratch, Value, assert_has, assert_lacks, json, merged};

fn explain(scratch: &Scratch, tool: &str, arguments: Value) -> Value {
    serde_json::from_str(&scratch.run(&["explain", tool, &arguments.to_string(), "--json"]).ok()).unwrap()
}

#[test]
fn each_entry_that_takes_the_tool_has_its_say_and_the_tool_does_not_run() {
    let scratch = Scratch::new();
    scratch.policy(json!([
        rule("sure", "allow", json!({"matcher": "danger", "when": {"/confirm": {"equals": true}}})),
        rule("dormant", "deny", json!({"enabled": false})),
        rule("elsewhere", "deny", json!({"matcher": "echo"})),
        {"id": "guard", "event": "PreToolUse", "command": "grep -q confirm || { echo Say so. >&2; exit 2; }"},
        {"id": "no-keys", "event": "PostToolUse", "type": "rule", "redact": ["sk-\\w+"]},
    ]));

    let shown = scratch.run(&["explain", "danger"]).ok();
    let words = shown.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_has(&words, r#"sure rule - its "when" does not hold dormant rule - it is switched off"#);
    assert_has(
        &words,
        "guard hook deny Say so. no-keys redaction - it sees the result Outcome: deny (guard)",
    );
    assert_lacks(&shown, "elsewhere");

    let allowed = explain(&scratch, "danger", json!({"confirm": true}));
    assert_eq!((&allowed["decision"], &allowed["decidedBy"]), (&json!("allow"), &json!("sure")));
    assert_eq!(scratch.dangers(), "");
}

#[test]
fn upstream_tools_disabled_tools_and_unknown_names_are_explained() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([scratch.mock("up", json!({}))])).dials(json!({"echo": {"enabled": false}}));
    scratch.policy(json!([rule("careful", "ask", json!({"matcher": "mcp__up__.*"}))]));

    assert_eq!(explain(&scratch, "up_do", json!({}))["decision"], "ask");
    assert_eq!(explain(&scratch, "mcp__up__resources/read", json!({}))["decidedBy"], "careful");
    assert_eq!(explain(&scratch, "echo", json!({}))["message"], r#"the tool "echo" is disabled"#);
    assert_has(&scratch.run(&["explain", "up_dp"]).failed(), r#"did you mean "up_do""#);
    assert_eq!(scratch.heard_of("up", "tools/call"), [] as [Value; 0]);
    assert!(!scratch.home.join("state/tickets").exists());
}

#[test]
fn the_outcome_is_that_of_the_way_in_which_an_agent_would_call_the_tool() {
    let scratch = Scratch::new();
    let protected = merged(scratch.mock("own", json!({"tools": ["do", "wipe"]})), json!({"inPlace": "own"}));
    scratch.upstreams(json!([scratch.mock("up", json!({"tools": ["do", "hot"]})), protected]));
    let policy = json!({"default": "auto", "hooks": [rule("bare", "deny", json!({"matcher": "wipe"}))]});
    scratch.write("hooks/hooks.manifest.json", policy);
    let outcomes = || {
        ["up_do", "up_hot", "own_do", "own_wipe", "echo"].map(|tool| {
            let explained = explain(&scratch, tool, json!({}));
            format!("{} {}", explained["decision"], explained["decidedBy"]).replace('"', "")
        })
    };

    scratch.dials(json!({"up_hot": {"hot": true}}));
    assert_eq!(outcomes(), ["ask default", "allow default", "allow default", "deny bare", "allow default"]);
    assert_lacks(&scratch.run(&["check"]).ok(), "selects nothing");

    scratch.dials(json!({"up_hot": {"hot": true}, "toolfunnel_run_tool": {"enabled": false}}));
    assert_eq!(outcomes(), ["deny catalog", "allow default", "allow default", "deny bare", "deny catalog"]);

    scratch.dials(json!({"passthrough": "up"}));
    assert_eq!(outcomes(), ["allow default", "allow default", "allow default", "deny bare", "deny catalog"]);
}
