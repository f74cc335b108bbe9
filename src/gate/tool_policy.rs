//! The policy entries that apply to one tool. They are picked once per tool, not once per call.

use std::sync::Arc;

use super::{Caller, Front};
use crate::catalog::Identity;
use crate::home::Config;
use crate::home::manifest::{Decision, Entry, Event, Kind, Test};
use crate::home::register::LocalTool;
use crate::wire::Json;

/// The most bytes times rules that count as no time to speak of.
const QUICK_WORK: usize = 64 << 10;

/// An entry whose matcher takes the tool.
#[derive(Clone, Debug)]
pub struct Selected {
    pub entry: Arc<Entry>,
    /// The name that it took, which a hook gets as `tool_name`.
    pub name: String,
    /// False if the entry would not have taken the tool by its own names alone.
    pub may_allow: bool,
}

impl Selected {
    /// Whether or not the entry is switched on.
    pub fn of(entry: &Arc<Entry>, tool: &Identity) -> Option<Selected> {
        let name = tool.name_matching(&entry.matcher)?;
        let is_labelled =
            entry.permission.is_empty() || entry.permission.iter().any(|label| tool.labels.contains(label));
        let except = entry.except.as_ref();
        if !is_labelled || except.is_some_and(|except| tool.owns_name_matching(except)) {
            return None;
        }
        let may_allow = tool.owns_name_matching(&entry.matcher)
            && except.is_none_or(|except| tool.name_matching(except).is_none());
        Some(Selected { entry: Arc::clone(entry), name: name.to_owned(), may_allow })
    }

    fn concerns(&self, caller: &Caller) -> bool {
        let Entry { subject, scope, .. } = &*self.entry;
        (subject.is_empty() || caller.subject.as_ref().is_some_and(|own| subject.contains(own)))
            && (scope.is_empty() || caller.scopes.iter().any(|own| scope.contains(own)))
    }
}

#[derive(Debug)]
pub struct ToolPolicy {
    pub identity: Identity,
    pub(super) default: Decision,
    /// For a management tool, what becomes of a call that could loosen policy.
    pub(super) management: Option<Decision>,
    admin_scope: Option<String>,
    before: Vec<Selected>,
    after: Vec<Selected>,
    is_quick: bool,
}

impl ToolPolicy {
    pub fn new(config: &Config, tool: &Identity) -> ToolPolicy {
        let entries = config.manifest.entries.iter().filter(|entry| config.is_on(entry));
        let (before, mut after): (Vec<_>, Vec<_>) = entries
            .filter_map(|entry| Selected::of(entry, tool))
            .partition(|selected| selected.entry.event == Event::PreToolUse);
        after.retain(|selected| {
            matches!(selected.entry.event, Event::PostToolUse | Event::PostToolUseFailure)
        });
        let is_management =
            LocalTool::is_management(&tool.id) && tool.labels.iter().all(|label| label != "mcp");
        let needs_io = |selected: &Selected| match &selected.entry.kind {
            Kind::Rule(rule) => rule.when.iter().any(|(_, test)| looks_at_files(test)),
            Kind::Hook(_) | Kind::Redact(_) => true,
        };
        ToolPolicy {
            identity: tool.clone(),
            default: config.manifest.default,
            management: is_management.then_some(config.settings.management),
            admin_scope: config.auth.admin_scope.clone(),
            is_quick: !is_management && !before.iter().any(needs_io),
            before,
            after,
        }
    }

    pub fn tool(&self) -> &str {
        &self.identity.id
    }

    /// Whether these arguments can be judged without I/O, and in no time to speak of.
    pub fn is_quick(&self, arguments: &Json) -> bool {
        self.is_quick && self.before.len() * arguments.text().len() <= QUICK_WORK
    }

    /// The PreToolUse entries, in manifest order.
    pub fn before<'a>(&'a self, caller: &Caller) -> impl Iterator<Item = &'a Selected> {
        self.before.iter().filter(move |selected| selected.concerns(caller))
    }

    /// The entries that see the result, in manifest order.
    pub fn after<'a>(&'a self, caller: &Caller) -> impl Iterator<Item = &'a Selected> {
        self.after.iter().filter(move |selected| selected.concerns(caller))
    }

    /// Over HTTP any local process could answer its own form, so there a form does not lift `management`.
    pub(super) fn trusts_form_for_management(&self, caller: &Caller) -> bool {
        caller.front != Front::Http
            || self.admin_scope.as_ref().is_some_and(|scope| caller.scopes.contains(scope))
    }
}

fn looks_at_files(test: &Test) -> bool {
    match test {
        Test::Under(_) => true,
        Test::Not(inner) => looks_at_files(inner),
        Test::Equals(_) | Test::OneOf(_) | Test::Matches(_) => false,
    }
}
