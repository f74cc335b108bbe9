//! A client's permissions and prompts as policy entries.

use std::collections::BTreeMap;

use serde_json::json;

use super::agree;
use super::clients::{Client, Prompts, Restriction, Server};
use crate::home::manifest::Decision;
use crate::wire::{Json, Object};

/// The rules for `server` as `upstream`, by their ids. An id says what its rule does, so a second import finds it.
pub fn of(server: &Server, upstream: &str) -> BTreeMap<String, Object> {
    let rule = |Restriction { decision, tools, except, spares_reading }: &Restriction| {
        let (verb, done) =
            if *decision == Decision::Deny { ("deny", "denied") } else { ("ask", "set to ask") };
        let spared = except.iter().map(String::as_str).chain(spares_reading.then_some("reading"));
        let id = spared.fold(format!("{verb}-{upstream}/{tools}"), |id, tool| id + "-but-" + tool);
        let reason = format!("It was {done} in {}.", server.client.name());
        let rule = new_rule(&id, *decision, &matcher(server.client, upstream, &[tools]), reason)
            .with_some("except", (!except.is_empty()).then(|| matcher(server.client, upstream, except)))
            .with_some("hints", spares_reading.then(|| json!({"readOnly": false})));
        (id, rule)
    };
    server.restrictions.iter().map(rule).collect()
}

/// Whether two rules decide the same for the same calls, while they are switched on.
pub fn are_alike(a: &Object, b: &Object) -> bool {
    let mut keys = a.iter().chain(b.iter()).map(|(key, _)| key);
    keys.all(|key| ["reason", "description", "enabled"].contains(&key) || agree(&[key], a, b))
}

/// The ids that [`prompts_of`] gives its two ask rules and its allow rule.
pub fn prompt_ids(client: Client, upstream: &str) -> [String; 3] {
    ["ask", "ask-open", "allow"].map(|kind| format!("{kind}-{upstream}/for-{}", client.name()))
}

/// The rules by which the funnel asks about the tools of `upstream` as the server's client did, and no more. They
/// hold for that client alone.
pub fn prompts_of(server: &Server, upstream: &str) -> Vec<(String, Object)> {
    let (client, unasked) = (server.client, Vec::from_iter(server.unasked.iter().map(String::as_str)));
    let [ask_id, ask_open_id, allow_id] = prompt_ids(client, upstream);
    let rule = |id: &str, decision, tools: &[&str], done: &str| {
        let rule =
            new_rule(id, decision, &matcher(client, upstream, tools), format!("{} {done}.", client.name()));
        rule.with("client", vec![client.own_name()])
    };
    let allow =
        |tools| (allow_id.clone(), rule(&allow_id, Decision::Allow, tools, "ran it without a prompt"));
    let ask = |id: String, hints: Option<serde_json::Value>| {
        let except = matcher(client, upstream, &[&unasked[..], &["resources/read", "prompts/get"]].concat());
        let rule = rule(&id, Decision::Ask, &["*"], "asked about it");
        (id, rule.with("except", except).with_some("hints", hints))
    };
    match server.prompts {
        Prompts::All if unasked.is_empty() => vec![ask(ask_id, None)],
        Prompts::All if !unasked.contains(&"*") => vec![ask(ask_id, None), allow(&unasked)],
        Prompts::All | Prompts::Restricted => vec![allow(&["*"])],
        Prompts::Risky => vec![
            ask(ask_id, Some(json!({"destructive": true}))),
            ask(ask_open_id, Some(json!({"readOnly": false, "destructive": false, "openWorld": true}))),
            allow(&["*"]),
        ],
    }
}

fn new_rule(id: &str, decision: Decision, matcher: &str, reason: String) -> Object {
    let rule = Object::of("id", id).with("event", "PreToolUse").with("type", "rule");
    rule.with("matcher", matcher).with("decision", Json::of(&decision)).with("reason", reason)
}

/// A matcher for any of `tools`, in which `*` stands for any text.
fn matcher(client: Client, upstream: &str, tools: &[impl AsRef<str>]) -> String {
    // In Claude Code's names, `_` also stands for a dot or a slash.
    let underscore = if client == Client::ClaudeCode { "[_./]" } else { "_" };
    let upstream = regex_lite::escape(upstream);
    let one = |tool: &str| format!("mcp__{upstream}__{}", wildcard_regex(tool).replace('_', underscore));
    Vec::from_iter(tools.iter().map(|tool| one(tool.as_ref()))).join("|")
}

/// A regex for `text`, in which `*` stands for any text.
pub fn wildcard_regex(text: &str) -> String {
    Vec::from_iter(text.split('*').map(regex_lite::escape)).join(".*")
}
