//! A client's "deny" and "ask" settings as policy entries.

use std::collections::BTreeMap;

use crate::home::manifest::Decision;
use crate::setup::clients::{Carried, Client, Restriction};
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

fn rule(
    client: Client,
    upstream: &str,
    Restriction { decision, tools, except }: &Restriction,
) -> (String, Object) {
    let (verb, done) = if *decision == Decision::Deny { ("deny", "denied") } else { ("ask", "set to ask") };
    let spared: String = except.iter().map(|tool| format!("-but-{tool}")).collect();
    let id = format!("{verb}-{upstream}/{tools}{spared}");
    let name = |tool: &str| format!("mcp__{}__{tool}", regex_lite::escape(upstream));
    // In Claude Code's names, `_` also stands for a dot or a slash.
    let underscore = if client == Client::ClaudeCode { "[_./]" } else { "_" };
    let parts: Vec<String> =
        tools.split('*').map(|part| regex_lite::escape(part).replace('_', underscore)).collect();
    let spared: Vec<String> = except.iter().map(|tool| name(&regex_lite::escape(tool))).collect();
    let rule = Object::new()
        .with("id", &id)
        .with("event", "PreToolUse")
        .with("type", "rule")
        .with("matcher", name(&parts.join(".*")))
        .with_some("except", (!spared.is_empty()).then(|| spared.join("|")))
        .with("decision", Json::of(decision))
        .with("reason", format!("It was {done} in {}.", client.name()));
    (id, rule)
}
