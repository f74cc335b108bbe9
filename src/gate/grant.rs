//! A grant is a remembered yes. It answers the `ask` of one entry, or of the default, for one tool of one server.
//! It is kept in its caller's part of the ledger, so it answers no other caller.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::finding::Finding;
use super::{GateIo, Grant, History, ToolPolicy};
use crate::common::crypto;
use crate::home::manifest::Decision;
use crate::wire::scan::Tree;
use crate::wire::{Json, Object};

const HOUR_MS: u64 = 60 * 60 * 1000;
/// A grant covers only destinations that the person was shown, and a question names this many.
const MOST_DESTINATIONS: usize = super::rule::MOST_NAMED;

/// For how long a yes holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Remember {
    #[default]
    Once,
    Hour,
    Always,
}

impl History {
    pub fn remember(&mut self, grants: &BTreeMap<String, Json>, remember: Remember) {
        let until = match remember {
            Remember::Once => return,
            Remember::Hour => Some(self.now + HOUR_MS),
            Remember::Always => None,
        };
        self.grants
            .extend(grants.iter().map(|(key, about)| (key.clone(), Grant { until, about: about.clone() })));
    }
}

/// Turns each `ask` that a grant answers into an `allow`. Returns the grants that would answer the others. If any of
/// them must be asked at each call, it returns none.
pub fn apply(policy: &ToolPolicy, findings: &mut [Finding], io: &dyn GateIo) -> BTreeMap<String, Json> {
    // A ledger that cannot be read holds no grants.
    let granted = io.history().unwrap_or_default().grants;
    let (mut lacking, mut is_grantable) = (BTreeMap::new(), true);
    for finding in findings.iter_mut().filter(|finding| finding.decision == Some(Decision::Ask)) {
        let Some(definition) = &finding.definition else {
            is_grantable = false;
            continue;
        };
        // An entry that tests destinations needs one grant for each. Any other needs one in all.
        let bound = Json::of(&(policy.tool(), policy.provider.digest(), Tree::of(definition).canonical()));
        let destinations = &finding.cause.destinations;
        let needed = destinations.iter().map(Some).chain(destinations.is_empty().then_some(None));
        let keyed = needed.map(|place| (crypto::sha256(Json::of(&(&bound, place)).text()), place));
        let open =
            Vec::from_iter(keyed.filter(|(key, _)| !granted.contains_key(key)).take(MOST_DESTINATIONS));
        if open.is_empty() {
            finding.decision = Some(Decision::Allow);
            finding.reason = Some("A grant answers it.".to_owned());
        } else if open.len() < destinations.len() {
            let names: Vec<&str> = open.iter().filter_map(|(_, name)| name.map(String::as_str)).collect();
            finding.cause.facts.push(format!("A remembered yes would cover {}.", names.join(", ")));
        }
        for (key, destination) in open {
            let about = Object::of("tool", policy.tool()).with_some("server", policy.provider.describe());
            lacking.insert(
                key,
                about.with("entry", &finding.entry).with_some("destination", destination).into(),
            );
        }
    }
    if is_grantable { lacking } else { BTreeMap::new() }
}
