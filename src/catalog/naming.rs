//! Gives every tool names that no other tool has.

use std::collections::HashMap;

use super::meta::Meta;
use super::{Identity, Source, Tool};
use crate::common::crypto;

const LONGEST_LISTED_NAME: usize = 64;

/// Returns the place in `tools` of the tool that has each name.
///
/// Names are given out in rounds, so that a weaker claim never beats a stronger one: local ids, then
/// `<upstream>_<tool>`, then aliases and prefixes, then whatever else is still free.
pub fn assign(tools: &mut [Tool], warnings: &mut Vec<String>) -> HashMap<String, usize> {
    let mut table = Table(HashMap::with_capacity(tools.len() * 2));
    let fallbacks: Vec<String> =
        tools.iter_mut().enumerate().map(|(at, tool)| table.claim_own(at, &mut tool.identity)).collect();
    for ((at, tool), fallback) in tools.iter_mut().enumerate().zip(fallbacks) {
        if !table.claim(tool.id(), at) {
            warnings.push(format!("the name {:?} is taken, so that tool is called {fallback:?}", tool.id()));
            tool.identity.id = fallback;
        }
    }
    table.claim_listed_names(tools);
    for (at, tool) in tools.iter().enumerate() {
        if let Source::Local(local) = &tool.source {
            local.name.iter().for_each(|display_name| _ = table.claim(display_name, at));
        }
    }
    table.0
}

struct Table(HashMap<String, usize>);

impl Table {
    /// Whether `name` is now, or already was, the name of tool `at`.
    fn claim(&mut self, name: &str, at: usize) -> bool {
        Meta::named(name).is_none() && *self.0.entry(name.to_owned()).or_insert(at) == at
    }

    /// Claims a tool's own names, of which those that another tool holds become borrowed. Returns one that is its alone.
    fn claim_own(&mut self, at: usize, identity: &mut Identity) -> String {
        let (first, all) = (identity.own_names[0].clone(), identity.own_names.join("\n"));
        identity.borrowed_names.extend(identity.own_names.extract_if(.., |name| !self.claim(name, at)));
        if identity.own_names.first() == Some(&first) {
            return first;
        }
        let free = self.claim_with_suffix(&first, &(all + &identity.labels.join("\n")), at);
        identity.own_names.insert(0, free.clone());
        free
    }

    fn claim_listed_names(&mut self, tools: &mut [Tool]) {
        let mut claims: HashMap<String, usize> = HashMap::new();
        for tool in &mut *tools {
            tool.listed_name = format!("{:.LONGEST_LISTED_NAME$}", Identity::fit(tool.id()));
            if tool.listed_name != tool.id() {
                *claims.entry(tool.listed_name.clone()).or_default() += 1;
            }
        }
        for (at, tool) in tools.iter_mut().enumerate().filter(|(_, tool)| tool.listed_name != tool.id()) {
            // If two want one name, neither gets it, so that the order of a listing decides nothing.
            let is_fit = claims[&tool.listed_name] == 1 && tool.id().chars().count() <= LONGEST_LISTED_NAME;
            if !is_fit || !self.claim(&tool.listed_name, at) {
                tool.listed_name = self.claim_with_suffix(&tool.listed_name, tool.id(), at);
            }
            tool.identity.borrowed_names.push(tool.listed_name.clone());
        }
    }

    /// Claims `name` with a suffix that comes from `seed`, and so is the same at each start.
    fn claim_with_suffix(&mut self, name: &str, seed: &str, at: usize) -> String {
        let digests = (0..).map(|attempt| crypto::sha256(format!("{seed}{attempt}")));
        let mut candidates =
            digests.map(|digest| format!("{name:.room$}_{digest:.6}", room = LONGEST_LISTED_NAME - 7));
        candidates.find(|name| self.claim(name, at)).expect("the candidates never end")
    }
}
