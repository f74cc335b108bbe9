//! A client's permissions and prompts as policy entries.

use std::collections::BTreeMap;

use serde_json::json;

use crate::home::manifest::Decision;
use crate::setup::clients::{Carried, Client, Prompts, Restriction};
use crate::setup::matching::agree;
use crate::wire::{Json, Object};

/// The rules for the upstream `id`, by their ids. An id says what its rule does, so a second import finds it.
pub fn of(client: Client, id: &str, carried: &Carried) -> Vec<(String, Object)> {
    let rules = carried.restrictions.iter().map(|restriction| rule(client, id, restriction));
    rules.collect::<BTreeMap<_, _>>().into_iter().collect()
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

/// The rules by which the funnel asks `client` about the tools of `upstream` as the client itself did, and no more.
/// They hold for that client alone.
pub fn prompts_of(client: Client, upstream: &str, carried: &Carried) -> Vec<(String, Object)> {
    let all = matcher(client, upstream, "*");
    let unasked = Vec::from_iter(carried.unasked.iter().map(|tools| matcher(client, upstream, tools)));
    let [ask_id, ask_open_id, allow_id] = prompt_ids(client, upstream);
    let rule = |id: String, decision: Decision, tools: &str| {
        let done = if decision == Decision::Ask { "asked about it" } else { "ran it without a prompt" };
        let rule = new_rule(&id, decision, tools, format!("{} {done}.", client.name()));
        (id, rule.with("client", Json::from_iter([client.own_name()])))
    };
    let ask = |id: String, hints: Option<serde_json::Value>| {
        let methods = ["resources/read", "prompts/get"].map(|method| matcher(client, upstream, method));
        let (id, rule) = rule(id, Decision::Ask, &all);
        (id, rule.with("except", [&unasked[..], &methods].concat().join("|")).with_some("hints", hints))
    };
    match carried.prompts {
        Prompts::All if unasked.is_empty() => vec![ask(ask_id, None)],
        Prompts::All if !unasked.contains(&all) => {
            vec![ask(ask_id, None), rule(allow_id, Decision::Allow, &unasked.join("|"))]
        }
        Prompts::All | Prompts::Restricted => vec![rule(allow_id, Decision::Allow, &all)],
        Prompts::Risky => vec![
            ask(ask_id, Some(json!({"destructive": true}))),
            ask(ask_open_id, Some(json!({"readOnly": false, "destructive": false, "openWorld": true}))),
            rule(allow_id, Decision::Allow, &all),
        ],
    }
}

fn rule(client: Client, upstream: &str, restriction: &Restriction) -> (String, Object) {
    let Restriction { decision, tools, except, spares_reading } = restriction;
    let (verb, done) = if *decision == Decision::Deny { ("deny", "denied") } else { ("ask", "set to ask") };
    let spared = except.iter().map(String::as_str).chain(spares_reading.then_some("reading"));
    let id =
        format!("{verb}-{upstream}/{tools}{}", String::from_iter(spared.map(|tool| format!("-but-{tool}"))));
    let spared = Vec::from_iter(except.iter().map(|tool| matcher(client, upstream, tool)));
    let rule = new_rule(
        &id,
        *decision,
        &matcher(client, upstream, tools),
        format!("It was {done} in {}.", client.name()),
    )
    .with_some("except", (!spared.is_empty()).then(|| spared.join("|")))
    .with_some("hints", spares_reading.then(|| json!({"readOnly": false})));
    (id, rule)
}

fn new_rule(id: &str, decision: Decision, matcher: &str, reason: String) -> Object {
    Object::new()
        .with("id", id)
        .with("event", "PreToolUse")
        .with("type", "rule")
        .with("matcher", matcher)
        .with("decision", Json::of(&decision))
        .with("reason", reason)
}

/// A matcher for `tools`, in which `*` stands for any text.
fn matcher(client: Client, upstream: &str, tools: &str) -> String {
    // In Claude Code's names, `_` also stands for a dot or a slash.
    let underscore = if client == Client::ClaudeCode { "[_./]" } else { "_" };
    let parts =
        Vec::from_iter(tools.split('*').map(|part| regex_lite::escape(part).replace('_', underscore)));
    format!("mcp__{}__{}", regex_lite::escape(upstream), parts.join(".*"))
}
