//! One caller's part of the ledger, as a value: what it has been shown, how often it has called, and its grants.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::Selected;
use crate::catalog::Identity;
use crate::home::manifest::{After, Limit};
use crate::wire::Json;

/// An entry's `seconds` are cut into this many steps, and times are rounded up to a step. So its record stays small,
/// and is seldom written.
const STEPS: u64 = 200;

/// Times are in milliseconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct History {
    #[serde(skip)]
    pub now: u64,
    /// By the id of the entry whose `after` selects the tool.
    pub marks: BTreeMap<String, Mark>,
    /// By the id of the entry that has the `limit`.
    counts: BTreeMap<String, Count>,
    /// By a digest of what each is for.
    pub grants: BTreeMap<String, Grant>,
}

/// A result that the caller was shown. It names its tool, so it still counts after its entry is edited or renamed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub tool: Identity,
    at: u64,
    until: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Count {
    /// How many calls there were at each time.
    calls: BTreeMap<u64, u32>,
    until: u64,
}

/// A remembered yes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    /// With `None` it never runs out.
    pub until: Option<u64>,
    /// What a person sees of it in a list.
    pub about: Json,
}

fn millis(seconds: u32) -> u64 {
    u64::from(seconds) * 1000
}

impl History {
    /// Drops what has run out by `now`.
    pub fn at_time(mut self, now: u64) -> History {
        self.marks.retain(|_, mark| mark.until > now);
        self.counts.retain(|_, count| count.until > now);
        self.grants.retain(|_, grant| grant.until.is_none_or(|until| until > now));
        History { now, ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.marks.is_empty() && self.counts.is_empty() && self.grants.is_empty()
    }

    pub(super) fn mark(&mut self, entry: &str, after: &After, tool: &Identity) {
        let at = self.now.next_multiple_of((millis(after.seconds) / STEPS).min(1000));
        let is_known = |mark: &Mark| mark.at == at && Selected::take(&after.tools, &mark.tool).is_some();
        if !self.marks.get(entry).is_some_and(is_known) {
            self.marks
                .insert(entry.to_owned(), Mark { tool: tool.clone(), at, until: at + millis(after.seconds) });
        }
    }

    /// The latest tool that meets `after`, and the milliseconds for which it still does.
    pub(super) fn shown(&self, after: &After, is_allow: bool) -> Option<(&Identity, u64)> {
        let is_selected = |mark: &&Mark| {
            Selected::take(&after.tools, &mark.tool).is_some_and(|(_, may_allow)| may_allow || !is_allow)
        };
        let end = |mark: &Mark| mark.until.min(mark.at + millis(after.seconds));
        let mark = self.marks.values().filter(is_selected).max_by_key(|mark| end(mark))?;
        (end(mark) > self.now).then(|| (&mark.tool, end(mark) - self.now))
    }

    pub(super) fn count(&mut self, entry: &str, limit: Limit) {
        let (window, count) = (millis(limit.seconds.get()), self.counts.entry(entry.to_owned()).or_default());
        let at = self.now.next_multiple_of(window / STEPS);
        count.calls.retain(|at, _| at + window > self.now);
        let calls = count.calls.entry(at).or_default();
        *calls = calls.saturating_add(1);
        count.until = count.until.max(at + window);
    }

    /// How many of the entry's calls still count and, if that reaches `limit`, the milliseconds until it does not.
    pub(super) fn counted(&self, entry: &str, limit: Limit) -> (u64, Option<u64>) {
        let window = millis(limit.seconds.get());
        let recent = self.counts.get(entry).into_iter().flat_map(|count| count.calls.iter().rev());
        let (mut calls, mut wait) = (0, None);
        for (at, more) in recent.take_while(|(at, _)| *at + window > self.now) {
            calls += u64::from(*more);
            wait = wait.or((calls >= u64::from(limit.calls.get())).then(|| at + window - self.now));
        }
        (calls, wait)
    }
}

#[derive(Clone, Debug)]
pub struct LedgerError {
    pub path: PathBuf,
    pub cause: LedgerFault,
}

#[derive(Clone, Debug)]
pub enum LedgerFault {
    System(String),
    Damaged,
    Lost,
    OtherVersion(u64),
    Full,
}

impl fmt::Display for LedgerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the ledger {} ", self.path.display())?;
        match &self.cause {
            LedgerFault::System(cause) => write!(f, "cannot be used: {cause}"),
            LedgerFault::Damaged => write!(f, "is damaged; `toolfunnel forget` starts it afresh"),
            LedgerFault::Lost => {
                write!(f, "is missing; restore it, or start afresh with `toolfunnel forget`")
            }
            LedgerFault::OtherVersion(version) => {
                write!(f, "has version {version}, which this release cannot read")
            }
            LedgerFault::Full => write!(f, "is full"),
        }
    }
}

impl std::error::Error for LedgerError {}
