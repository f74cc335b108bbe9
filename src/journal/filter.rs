//! Selects records by what they say, and sums them up.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::time::Moment;
use crate::home::Matcher;

/// A client can make up names without end, and a summary must fit in memory.
const MOST_ROWS: usize = 10_000;

/// The fields of a record that filters and summaries read.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields<'a> {
    #[serde(borrow)]
    ts: Cow<'a, str>,
    #[serde(borrow, rename = "type")]
    kind: Cow<'a, str>,
    tool: Option<String>,
    decision: Option<String>,
    outcome: Option<String>,
    lost: u64,
    caller: CallerFields,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct CallerFields {
    front: String,
    client: Option<String>,
}

impl<'a> Fields<'a> {
    pub fn of(line: &'a str) -> Option<Fields<'a>> {
        serde_json::from_str(line).ok()
    }

    /// A command or the console has no name, and goes by its front.
    fn client(&self) -> &str {
        self.caller.client.as_ref().unwrap_or(&self.caller.front)
    }
}

/// A record must meet each condition that is given.
#[derive(Default)]
pub struct Filter {
    pub tool: Option<Matcher>,
    pub client: Option<Matcher>,
    pub decision: Option<String>,
    pub since: Option<Moment>,
    pub until: Option<Moment>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        matches!(self, Filter { tool: None, client: None, decision: None, since: None, until: None })
    }

    pub fn takes(&self, record: &Fields<'_>) -> bool {
        self.since.as_ref().is_none_or(|since| since.compare(&record.ts).is_le())
            && self.until.as_ref().is_none_or(|until| until.compare(&record.ts).is_ge())
            && (self.decision.is_none() || self.decision == record.decision)
            && self.tool.as_ref().is_none_or(|tool| record.tool.as_ref().is_some_and(|own| tool.matches(own)))
            && self.client.as_ref().is_none_or(|client| client.matches(record.client()))
    }
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct Counts {
    pub allow: u64,
    pub ask: u64,
    pub deny: u64,
    /// Of those that were allowed.
    pub failed: u64,
}

#[derive(Default, Serialize)]
pub struct Summary {
    pub total: Counts,
    pub tools: BTreeMap<String, Counts>,
    pub clients: BTreeMap<String, Counts>,
    /// Records that could not be written.
    pub lost: u64,
}

impl Summary {
    pub fn add(&mut self, record: &Fields<'_>) {
        self.lost += record.lost;
        let counter: fn(&mut Counts) -> &mut u64 =
            match (&*record.kind, record.decision.as_deref(), record.outcome.as_deref()) {
                ("gate", Some("allow"), _) => |counts| &mut counts.allow,
                ("gate", Some("ask"), _) => |counts| &mut counts.ask,
                ("gate", Some("deny"), _) => |counts| &mut counts.deny,
                ("tool", _, Some("failed")) => |counts| &mut counts.failed,
                _ => return,
            };
        *counter(&mut self.total) += 1;
        let tool = record.tool.as_deref().unwrap_or_default();
        for (rows, name) in [(&mut self.tools, tool), (&mut self.clients, record.client())] {
            let name = if rows.len() < MOST_ROWS || rows.contains_key(name) { name } else { "(others)" };
            *counter(rows.entry(name.to_owned()).or_default()) += 1;
        }
    }
}
