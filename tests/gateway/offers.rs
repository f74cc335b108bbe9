//! Resources, prompts and completions in the funnel.

use crate::rules::rule;
use crate::support::*;

pub fn offering(scratch: &Scratch, id: &str) -> Value {
    scratch.mock(id, json!({
        "capabilities": {"tools": {}, "resources": {}, "prompts": {}, "completions": {}},
        "prompts": [{"name": "review"}],
        "resources": [{"uri": format!("{id}://own"), "name": "own"}, {"uri": "file:///both", "name": "both"}],
        "resourceTemplates": [{"uriTemplate": format!("db://{id}/{{row}}"), "name": "row"}],
    }))
}

pub fn keys(client: &mut Client, method: &str, field: &str, key: &str) -> Vec<Value> {
    client.request(method, json!({})).result()[field]
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item[key].clone())
        .collect()
}

fn with_two() -> (Scratch, Client) {
    let scratch = Scratch::new();
    scratch.upstreams(json!([offering(&scratch, "a"), offering(&scratch, "b")]));
    let mut client = scratch.connect();
    client.search("wait for both");
    (scratch, client)
}

#[test]
fn lists_are_merged_and_each_item_leads_back_to_its_upstream() {
    let (scratch, mut client) = with_two();
    assert_eq!(keys(&mut client, "prompts/list", "prompts", "name"), ["a_review", "b_review"]);
    assert_eq!(
        keys(&mut client, "resources/templates/list", "resourceTemplates", "uriTemplate"),
        ["db://a/{row}", "db://b/{row}"]
    );
    assert_eq!(
        keys(&mut client, "resources/list", "resources", "uri"),
        ["a://own", "file:///both", "b://own", "toolfunnel://b/file:///both"]
    );

    for uri in ["b://own", "toolfunnel://b/file:///both", "db://b/7", "b://linked"] {
        client.request("resources/read", json!({"uri": uri})).result();
    }
    let read: Vec<Value> =
        scratch.heard_of("b", "resources/read").iter().map(|read| read["params"]["uri"].clone()).collect();
    assert_eq!(read, ["b://own", "file:///both", "db://b/7", "b://linked"]);
    client.request("prompts/get", json!({"name": "b_review", "arguments": {"x": "1"}})).result();
    assert_eq!(
        scratch.heard_of("b", "prompts/get")[0]["params"],
        json!({"name": "review", "arguments": {"x": "1"}})
    );
    for reference in [
        json!({"type": "ref/prompt", "name": "b_review"}),
        json!({"type": "ref/resource", "uri": "db://b/{row}"}),
    ] {
        client.request("completion/complete", json!({"ref": reference})).result();
    }
    assert_eq!(scratch.heard_of("b", "completion/complete").len(), 2);

    assert_eq!(client.request("resources/read", json!({"uri": "other://x"})).code(), -32002);
    assert_eq!(client.request("prompts/get", json!({"name": "review"})).code(), -32602);
    assert_eq!(scratch.heard_of("a", "resources/read"), [0; 0]);
}

#[test]
fn a_list_is_fresh_even_if_its_upstream_announces_nothing() {
    let (_scratch, mut client) = with_two();
    client.run("a_do", json!({"steps": [{"set": {"prompts": [{"name": "new"}]}}]})).ok();
    assert_eq!(keys(&mut client, "prompts/list", "prompts", "name"), ["a_new", "b_review"]);
}

#[test]
fn reading_and_getting_pass_the_gate() {
    let (scratch, mut client) = with_two();
    let when = json!({"/uri": {"matches": "own"}});
    scratch.policy(json!([
        rule("deny", json!({"matcher": "mcp__a__resources/read", "when": when})),
        rule("deny", json!({"matcher": "mcp__.*__prompts/get"}))
    ]));
    assert_has(&client.request("resources/read", json!({"uri": "a://own"})).failed(), "refused by policy");
    assert_has(&client.request("prompts/get", json!({"name": "a_review"})).failed(), "refused by policy");
    client.request("resources/read", json!({"uri": "db://a/1"})).result();
    scratch.write("hooks/hooks.manifest.json", "");
    assert_has(&client.request("resources/read", json!({"uri": "db://a/1"})).failed(), "mended");
    assert_eq!(
        (scratch.heard_of("a", "resources/read").len(), scratch.heard_of("a", "prompts/get").len()),
        (1, 0)
    );
}

#[test]
fn an_upstream_is_asked_only_for_what_it_declares_and_may_refuse_that() {
    let scratch = Scratch::new();
    let refusing = json!({"capabilities": {"tools": {}, "prompts": {}}, "on": {"prompts/list": [{"error": {"code": -32601, "message": "no"}}]}});
    scratch.upstreams(json!([scratch.mock("up", refusing)]));
    let mut client = scratch.connect();
    client.run("up_do", json!({})).ok();
    assert_eq!(keys(&mut client, "prompts/list", "prompts", "name"), [0; 0]);
    assert_eq!(keys(&mut client, "resources/list", "resources", "uri"), [0; 0]);
    assert_eq!((scratch.heard_of("up", "resources/list").len(), client.stderr()), (0, String::new()));
}

#[test]
fn the_register_has_resources_and_prompts_of_its_own() {
    let scratch = Scratch::new();
    scratch.write("tools/style.md", "Be brief.").write("tools/tools.register.json", json!({
        "resources": [{"uri": "team://style", "file": "style.md"}, {"uri": "team://policy", "file": "../hooks/hooks.manifest.json"}],
        "prompts": [{"name": "review", "arguments": [{"name": "path", "required": true}], "text": "Review {path} {as is}."}],
    }));
    let mut client = scratch.connect();
    assert_eq!(
        client.request("resources/list", json!({})).result()["resources"],
        json!([{"uri": "team://style", "name": "team://style"}])
    );
    assert_eq!(
        client.request("resources/read", json!({"uri": "team://style"})).result()["contents"][0]["text"],
        "Be brief."
    );
    let prompt = client.request("prompts/get", json!({"name": "review", "arguments": {"path": "{path}"}}));
    assert_eq!(prompt.result()["messages"][0]["content"]["text"], "Review {path} {as is}.");
    assert_has(&client.request("prompts/get", json!({"name": "review"})).failed(), "\"path\"");

    scratch.policy(json!([rule("deny", json!({"matcher": "mcp__toolfunnel__.*"}))]));
    assert_lacks(&client.request("resources/read", json!({"uri": "team://style"})).failed(), "brief");
}
