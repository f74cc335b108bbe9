//! Whether an entry applies to a call, by its `when`, `after` and `limit`, and why.

use std::cell::OnceCell;
use std::fmt;

use super::destinations::Destinations;
use super::history::{History, LedgerError};
use super::paths::PathReader;
use super::{GateIo, ToolPolicy};
use crate::common::text;
use crate::home::manifest::{Decision, Entry, Kind, Limit};
use crate::wire::Json;
use crate::wire::scan::Tree;

/// One call's arguments, and what is found out about them. Each is found when the first entry needs it.
pub struct CallFacts<'a> {
    pub policy: &'a ToolPolicy,
    pub paths: PathReader<'a>,
    pub io: &'a dyn GateIo,
    pub arguments: &'a Json,
    tree: OnceCell<Tree<'a>>,
    destinations: OnceCell<Destinations>,
    history: OnceCell<Result<History, LedgerError>>,
}

/// Why an entry applies, or does not.
#[derive(Clone, Debug, Default)]
pub struct Cause {
    pub applies: bool,
    /// Whole sentences, which name the paths, destinations, earlier call or count that decided.
    pub facts: Vec<String>,
    /// Those that met a condition on `@destinations`.
    pub destinations: Vec<String>,
    /// The entry's `limit`, if the call counts towards it.
    pub limit: Option<LimitState>,
}

#[derive(Clone, Debug)]
pub struct LimitState {
    pub entry: String,
    pub limit: Limit,
    pub is_reached: bool,
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.facts.join(" "))
    }
}

impl Cause {
    /// One with no facts to tell.
    pub fn bare(applies: bool) -> Cause {
        Cause { applies, ..Cause::default() }
    }

    pub fn of(fact: String) -> Cause {
        Cause { applies: true, facts: vec![fact], ..Cause::default() }
    }
}

impl<'a> CallFacts<'a> {
    pub fn new(policy: &'a ToolPolicy, arguments: &'a Json, io: &'a dyn GateIo) -> CallFacts<'a> {
        CallFacts {
            policy,
            paths: PathReader::new(&policy.folders, arguments, io),
            io,
            arguments,
            tree: OnceCell::new(),
            destinations: OnceCell::new(),
            history: OnceCell::new(),
        }
    }

    pub fn tree(&self) -> &Tree<'a> {
        self.tree.get_or_init(|| Tree::of(self.arguments))
    }

    pub fn destinations(&self) -> &Destinations {
        self.destinations.get_or_init(|| Destinations::of(self.arguments))
    }

    fn history(&self) -> Result<&History, LedgerError> {
        self.history.get_or_init(|| self.io.history()).as_ref().map_err(LedgerError::clone)
    }

    pub fn weigh(&self, entry: &Entry) -> Result<Cause, LedgerError> {
        let (mut cause, is_allow) = match &entry.kind {
            Kind::Rule(rule) => (self.try_rule(rule), rule.decision == Decision::Allow),
            Kind::Hook(_) | Kind::Redact(_) => (Cause::bare(true), false),
        };
        if let Some(after) = entry.after.as_ref().filter(|_| cause.applies) {
            let Some((tool, left)) = self.history()?.shown(after, is_allow) else {
                let fact = r#"This caller has been shown no result of a tool that its "after" selects."#;
                return Ok(Cause { facts: vec![fact.to_owned()], ..Cause::default() });
            };
            cause.facts.push(format!(
                "This caller was shown a result of {}, which counts for another {} or until the operator runs \
                 `toolfunnel forget`.",
                text::shorten(&tool.id, 100),
                duration(left)
            ));
        }
        if let Some(limit) = entry.limit.filter(|_| cause.applies) {
            let (calls, wait) = self.history()?.counted(&entry.id, limit);
            let window = duration(u64::from(limit.seconds.get()) * 1000);
            let next = wait.map(|wait| format!(" The next would pass in {}.", duration(wait)));
            let made = format!("This caller has made {calls} of the {} calls that it may make", limit.calls);
            cause.facts.push(format!("{made} in {window}.{}", next.unwrap_or_default()));
            cause.applies = wait.is_some();
            cause.limit = Some(LimitState { entry: entry.id.clone(), limit, is_reached: cause.applies });
        }
        Ok(cause)
    }
}

fn duration(millis: u64) -> String {
    match millis.div_ceil(1000) {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds.div_ceil(60)),
        seconds => format!("{} h", (seconds + 1800) / 3600),
    }
}
