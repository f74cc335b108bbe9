//! The default `auto`, and the grants that a remembered yes leaves.

use crate::rules::rule;
use crate::support::*;

fn tools() -> Value {
    let tool =
        |name: &str, more: Value| merged(json!({"name": name, "inputSchema": {"type": "object"}}), more);
    let reads = json!({"readOnlyHint": true});
    json!([
        "write",
        "drop",
        tool("read", json!({"annotations": reads})),
        tool("fetch", json!({"annotations": {"readOnlyHint": true, "openWorldHint": true}})),
        tool("sign", json!({"annotations": reads, "_meta": {"anthropic/requiresUserInteraction": true}})),
    ])
}

/// A home with the upstream `up`, and a manifest that has `entries` and no default.
fn home(entries: Value) -> Scratch {
    let scratch = Scratch::new();
    scratch.upstreams(json!([scratch.mock("up", json!({"tools": tools()}))]));
    scratch.write("hooks/hooks.manifest.json", json!({"hooks": entries}));
    scratch
}

fn able_to_ask(scratch: &Scratch) -> Client {
    scratch.connect_as(Era::Legacy, json!({"elicitation": {}}))
}

/// Answers yes with `remember` if the call asks. Returns the form, if there was one.
fn agree(client: &mut Client, tool: &str, arguments: Value, remember: &str) -> Option<Value> {
    let mut form = None;
    let reply = client.converse(Client::running(tool, arguments), |question| {
        form = Some(question["params"].clone());
        json!({"action": "accept", "content": {"approve": true, "remember": remember}})
    });
    reply.ok();
    form
}

#[track_caller]
fn assert_asks(scratch: &Scratch, client: &mut Client, tool: &str, arguments: Value) {
    let calls = scratch.heard_of("up", "tools/call").len();
    let reply = client.converse(Client::running(tool, arguments), |_| json!({"action": "cancel"}));
    assert_has(&reply.failed(), "toolfunnel approve");
    assert_eq!(scratch.heard_of("up", "tools/call").len(), calls);
}

#[test]
fn by_default_the_gateway_asks_where_it_has_hidden_a_tools_name() {
    let scratch = home(json!([]));
    let mut client = scratch.connect();
    for tool in ["up_write", "up_fetch", "up_sign"] {
        assert_asks(&scratch, &mut client, tool, json!({}));
        assert_has(&scratch.run(&["explain", tool]).stdout, "ask");
    }
    client.run("up_read", json!({})).ok();
    client.run("danger", json!({})).ok();
    scratch.run(&["call", "up_write"]).ok();
    scratch.dials(json!({"up_write": {"hot": true}}));
    client.call("up_write", json!({})).ok();
    assert_asks(&scratch, &mut client, "up_write", json!({}));
    scratch.write("hooks/hooks.manifest.json", json!({"default": "allow"}));
    client.run("up_write", json!({})).ok();
}

#[test]
fn an_entry_for_one_client_leaves_the_others_as_they_were() {
    let scratch = home(json!([rule("allow", json!({"matcher": "up_write", "client": "other"}))]));
    let mut client = scratch.connect();
    assert_asks(&scratch, &mut client, "up_write", json!({}));
    scratch
        .write("hooks/hooks.manifest.json", json!({"hooks": [rule("allow", json!({"client": ["tests"]}))]}));
    client.run("up_write", json!({})).ok();
}

#[test]
fn a_grant_answers_one_tool_of_one_server_for_one_caller_until_it_is_revoked() {
    let scratch = home(json!([]));
    let mut client = able_to_ask(&scratch);
    assert!(agree(&mut client, "up_write", json!({}), "once").is_some());
    assert!(agree(&mut client, "up_write", json!({}), "no such word").is_some());
    let form = agree(&mut client, "up_write", json!({}), "always").unwrap();
    assert_eq!(form["requestedSchema"]["properties"]["remember"]["enum"], json!(["once", "hour", "always"]));
    assert_eq!(form["requestedSchema"]["required"], json!(["approve"]));

    let mut client = scratch.connect_as(Era::Modern, json!({}));
    client.run("up_write", json!({"other": "arguments"})).ok();
    assert_asks(&scratch, &mut client, "up_drop", json!({}));
    let mut elsewhere =
        Client::launch(scratch.command(&[]).current_dir(&scratch.root)).greeting("2025-11-25", json!({}));
    assert_asks(&scratch, &mut elsewhere, "up_write", json!({}));

    let mock = scratch.mock("up", json!({"tools": tools()}));
    scratch.upstreams(json!([merged(mock.clone(), json!({"cwd": scratch.project}))]));
    assert_asks(&scratch, &mut client, "up_write", json!({}));
    scratch.upstreams(json!([mock]));
    client.run("up_write", json!({})).ok();

    let grants: Value = serde_json::from_str(&scratch.run(&["grants", "--json"]).ok()).unwrap();
    assert_eq!(
        (&grants[0]["tool"], &grants[0]["entry"], &grants[1]),
        (&json!("up_write"), &json!("default"), &Value::Null)
    );
    assert_has(&scratch.run(&["grants", "--revoke", "none"]).failed(), "no grant");
    scratch.run(&["grants", "--revoke", grants[0]["id"].as_str().unwrap()]).ok();
    assert_asks(&scratch, &mut client, "up_write", json!({}));
}

#[test]
fn a_grant_answers_no_deny_no_other_entry_and_no_changed_one() {
    let entry = |id: &str, decision: &str, reason: &str| rule(decision, json!({"id": id, "reason": reason}));
    let scratch = home(json!([entry("a", "ask", "Mind.")]));
    let mut client = able_to_ask(&scratch);
    agree(&mut client, "up_write", json!({}), "hour").unwrap();
    scratch.write(
        "hooks/hooks.manifest.json",
        format!("// Saved again.\n{:#}", json!({"hooks": [entry("a", "ask", "Mind.")]})),
    );
    assert_eq!(agree(&mut client, "up_write", json!({}), "once"), None);
    for entries in [
        json!([entry("a", "ask", "Changed.")]),
        json!([entry("a", "ask", "Mind."), entry("b", "ask", "Mind.")]),
        json!([]),
    ] {
        scratch.write("hooks/hooks.manifest.json", json!({"hooks": entries}));
        assert_asks(&scratch, &mut client, "up_write", json!({}));
    }
    scratch.policy(json!([entry("a", "ask", "Mind."), entry("b", "deny", "No.")]));
    assert_has(&client.run("up_write", json!({})).failed(), "refused by policy");
    assert_eq!(scratch.heard_of("up", "tools/call").len(), 2);
}

#[test]
fn no_grant_answers_management_or_a_tool_that_wants_a_person_each_time() {
    let scratch = home(json!([rule("allow", json!({}))]));
    let mut client = able_to_ask(&scratch);
    let own_file = json!({"path": scratch.home.join("toolfunnel.json")});
    for (tool, arguments) in [("up_sign", json!({})), ("up_write", own_file)] {
        let form = agree(&mut client, tool, arguments.clone(), "always").unwrap();
        assert_eq!(form["requestedSchema"]["properties"].get("remember"), None);
        assert_asks(&scratch, &mut client, tool, arguments);
    }
    assert_has(&scratch.run(&["grants"]).ok(), "no grants");
}

#[test]
fn a_grant_about_destinations_covers_those_that_were_shown() {
    let scratch = home(json!([rule("ask", json!({"when": {"@destinations": {"glob": "*"}}}))]));
    let mut client = able_to_ask(&scratch);
    let to = |names: &[&str]| json!({"to": Vec::from_iter(names.iter().map(|name| format!("{name}@example.com")))});
    agree(&mut client, "up_write", to(&["a", "b"]), "always").unwrap();
    assert_eq!(agree(&mut client, "up_write", to(&["b"]), "once"), None);
    assert_asks(&scratch, &mut client, "up_write", to(&["a", "c"]));

    let many = ["c", "d", "e", "f", "g", "h", "i"];
    let form = agree(&mut client, "up_write", to(&many), "always").unwrap();
    let (_, covered) = form["message"].as_str().unwrap().split_once("would cover").unwrap();
    for name in many {
        let is_asked = agree(&mut client, "up_write", to(&[name]), "once").is_some();
        assert_eq!(is_asked, !covered.contains(&format!(" {name}@")), "{name}");
    }
}
