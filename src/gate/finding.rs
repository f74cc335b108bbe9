//! What each entry of the policy says about a call.

use super::condition::{CallFacts, Cause};
use super::verdict::Verdict;
use super::{Caller, HookFault, Selected};
use crate::home::manifest::{Decision, Kind, OnFailure};
use crate::wire::{Json, Object};

/// Stands in place of an entry's id where the policy's default decides.
pub const DEFAULT: &str = "default";

#[derive(Clone, Debug, Default)]
pub struct Finding {
    /// The entry's id, or the name of what else decided, such as `default` or `management`.
    pub entry: String,
    pub decision: Option<Decision>,
    pub reason: Option<String>,
    pub cause: Cause,
    /// The decision comes from a fault, such as a hook that failed.
    pub is_fault: bool,
    /// The entry would have allowed the call if it had applied.
    pub(super) is_missed_allow: bool,
    /// The entry as it is written. A grant is bound to this, so no grant answers a finding that has none.
    pub(super) definition: Option<Json>,
    /// The arguments that a hook wants in place of those that it saw.
    pub(super) rewrite: Option<Json>,
    /// What a hook wants the agent to be told with the result.
    pub(super) note: Option<String>,
}

impl CallFacts<'_> {
    /// Of the entries that apply, and of those that can say why they do not, in manifest order. `author` is the
    /// finding of the hook that wrote these arguments. That hook is not run again.
    pub fn findings(&self, caller: &Caller, author: Option<&Finding>) -> Vec<Finding> {
        // `places` says which of `findings` belongs to each of `hooks`.
        let (mut findings, mut hooks, mut places) = (Vec::new(), Vec::new(), Vec::new());
        for selected in self.policy.before(caller) {
            let entry = &selected.entry;
            match self.weigh(entry) {
                _ if let Some(kept) = author.filter(|author| author.entry == entry.id) => {
                    findings.push(kept.clone())
                }
                Err(error) => findings.push(Finding::fault(&entry.id, format!("{error}."))),
                Ok(cause) if !cause.applies && cause.facts.is_empty() => {}
                Ok(cause) => {
                    if let (true, Kind::Hook(hook)) = (cause.applies, &entry.kind) {
                        hooks.push((selected, hook));
                        places.push(findings.len());
                    }
                    findings.push(Finding::of_entry(selected, cause));
                }
            }
        }
        let outputs = self.policy.run_hooks(&hooks, self.arguments, |_, _| Object::new(), self.io);
        for ((place, (selected, hook)), output) in places.into_iter().zip(hooks).zip(outputs) {
            match output.and_then(Verdict::before) {
                Ok(verdict) => findings[place].take_verdict(selected, verdict),
                Err(fault) => findings[place].take_fault(fault, hook.on_failure),
            }
        }
        findings
    }
}

impl Finding {
    pub(super) fn new(entry: &str, decision: Decision, reason: Option<String>, cause: Cause) -> Finding {
        Finding { entry: entry.to_owned(), decision: Some(decision), reason, cause, ..Finding::default() }
    }

    /// A denial because the gate cannot decide.
    pub(super) fn fault(entry: &str, fact: String) -> Finding {
        Finding { is_fault: true, ..Finding::new(entry, Decision::Deny, None, Cause::of(fact)) }
    }

    /// A rule's finding is complete. A hook's still lacks its verdict.
    fn of_entry(selected: &Selected, cause: Cause) -> Finding {
        let (entry, definition) = (selected.entry.id.clone(), selected.entry.written.clone());
        let mut finding = Finding { entry, definition, cause, ..Finding::default() };
        if let Kind::Rule(rule) = &selected.entry.kind {
            let decision = selected.effective(Some(rule.decision));
            if finding.cause.applies {
                (finding.decision, finding.reason) = (decision, rule.reason.clone());
            } else {
                finding.is_missed_allow = decision == Some(Decision::Allow);
            }
        }
        finding
    }

    fn take_verdict(&mut self, selected: &Selected, verdict: Verdict) {
        (self.decision, self.reason) = (selected.effective(verdict.decision), verdict.reason);
        (self.rewrite, self.note) = (verdict.updated_input, verdict.context);
    }

    pub(super) fn take_fault(&mut self, fault: HookFault, on_failure: OnFailure) {
        self.decision = (on_failure == OnFailure::Block).then_some(Decision::Deny);
        (self.reason, self.is_fault) = (Some(fault.to_string()), true);
    }

    /// Its reason and its cause.
    pub fn grounds(&self) -> String {
        Vec::from_iter(self.reason.iter().chain(&self.cause.facts).map(String::as_str)).join(" ")
    }

    pub fn describe(&self) -> String {
        let (entry, facts) = (&self.entry, self.cause.to_string());
        match &self.reason {
            Some(fault) if self.is_fault => format!("the hook {entry:?} {}.", fault.trim_end_matches('.')),
            None if self.is_fault || entry == DEFAULT => facts,
            Some(reason) if facts.is_empty() => format!("{reason} (entry {entry:?})"),
            Some(reason) => format!("{reason} (entry {entry:?}) {facts}"),
            None if facts.is_empty() => format!("The entry {entry:?} gives no reason."),
            None => format!("{facts} (entry {entry:?})"),
        }
    }
}
