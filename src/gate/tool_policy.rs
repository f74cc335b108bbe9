//! The policy entries that apply to one tool. They are picked once per tool, not once per call.

use std::sync::{Arc, OnceLock};

use super::folders::Folders;
use super::provider::Provider;
use super::{Caller, Front, GateIo, paths};
use crate::catalog::Identity;
use crate::home::Config;
use crate::home::manifest::{
    Decision, DefaultDecision, Entry, Event, Hook, Kind, Selector, Test, ToolSelector,
};
use crate::home::register::LocalTool;
use crate::wire::Json;

/// Judging takes almost no time while the bytes of the arguments times the number of entries stay below this.
const QUICK_WORK: usize = 64 << 10;

/// An entry that selects the tool.
#[derive(Clone, Debug)]
pub struct Selected {
    pub entry: Arc<Entry>,
    /// The name by which it selects the tool, which a hook gets as `tool_name`.
    pub name: String,
    /// False if the entry would not select the tool by its own names alone.
    pub may_allow: bool,
}

impl Selected {
    /// `None` unless `entry` selects `tool`. It does not matter whether the entry is switched on.
    pub fn of(entry: &Arc<Entry>, tool: &Identity) -> Option<Selected> {
        let (name, may_allow) = Selected::take(&entry.tools, tool)?;
        Some(Selected { entry: Arc::clone(entry), name: name.to_owned(), may_allow })
    }

    /// The `name` and `may_allow` with which `selector` selects the tool, if it does.
    pub fn take<'a>(selector: &ToolSelector, tool: &'a Identity) -> Option<(&'a str, bool)> {
        let ToolSelector { matcher, except, permission, hints } = selector;
        let name = tool.name_matching(matcher)?;
        let is_labelled = permission.is_empty() || permission.iter().any(|label| tool.labels.contains(label));
        let except = except.as_ref();
        if !is_labelled
            || !hints.select(&tool.hints)
            || except.is_some_and(|except| tool.owns_name_matching(except))
        {
            return None;
        }
        let may_allow = tool.owns_name_matching(matcher)
            && except.is_none_or(|except| tool.name_matching(except).is_none());
        Some((name, may_allow))
    }

    /// `decision`, unless it is an `allow` that the entry may not give this tool.
    pub(super) fn effective(&self, decision: Option<Decision>) -> Option<Decision> {
        decision.filter(|decision| *decision != Decision::Allow || self.may_allow)
    }

    pub(super) fn hook(&self) -> Option<&Hook> {
        if let Kind::Hook(hook) = &self.entry.kind { Some(hook) } else { None }
    }

    /// Whether it may take the arguments as a `Tree`, which is many times the size of their text.
    pub(super) fn decodes_arguments(&self) -> bool {
        self.hook().is_some() || self.has_condition(|selector, _| selects_values(selector))
    }

    /// Whether it may need I/O even for a call with no `@paths`.
    fn needs_io(&self) -> bool {
        let is_for_paths = |test: &Test| matches!(test.innermost().0, Test::Under(_) | Test::Glob(_));
        let uses_ledger = self.entry.after.is_some() || self.entry.limit.is_some();
        self.hook().is_some()
            || uses_ledger
            || self.has_condition(|selector, test| selects_values(selector) && is_for_paths(test))
    }

    fn has_condition(&self, fits: impl Fn(&Selector, &Test) -> bool) -> bool {
        matches!(&self.entry.kind, Kind::Rule(rule) if rule.when.iter().any(|(selector, test)| fits(selector, test)))
    }
}

fn selects_values(selector: &Selector) -> bool {
    matches!(selector, Selector::AnyString | Selector::Pointer(_))
}

fn is_for(Entry { subject, scope, client, .. }: &Entry, caller: &Caller) -> bool {
    (subject.is_empty() || caller.subject.as_ref().is_some_and(|own| subject.contains(own)))
        && (client.is_empty() || caller.client.as_ref().is_some_and(|own| client.contains(own)))
        && (scope.is_empty() || caller.scopes.iter().any(|own| scope.contains(own)))
}

#[derive(Debug)]
pub struct ToolPolicy {
    pub identity: Arc<Identity>,
    pub(super) provider: Provider,
    pub(super) default: DefaultDecision,
    /// What becomes of a call that could loosen policy.
    pub(super) management: Decision,
    pub(super) is_management_tool: bool,
    pub(super) folders: Folders,
    /// The words of the tool's name at its server, in lower case.
    pub(super) words: Vec<String>,
    /// The most JSON values in arguments that the gate decodes.
    pub(super) most_values: usize,
    own_files: OnceLock<Vec<String>>,
    admin_scope: Option<String>,
    before: Vec<Selected>,
    after: Vec<Selected>,
    /// The entries whose `after` selects this tool, whichever tools they are for.
    marking: Vec<Arc<Entry>>,
    needs_io: bool,
    reads_paths: bool,
}

impl ToolPolicy {
    pub fn new(config: &Config, tool: &Identity) -> ToolPolicy {
        let entries = config.manifest.entries.iter().filter(|entry| config.is_on(entry));
        let is_marking = |entry: &&Arc<Entry>| {
            entry.after.as_ref().is_some_and(|after| Selected::take(&after.tools, tool).is_some())
        };
        let marking = entries.clone().filter(is_marking).cloned().collect();
        let (before, mut after): (Vec<_>, Vec<_>) = entries
            .filter_map(|entry| Selected::of(entry, tool))
            .partition(|selected| selected.entry.event == Event::PreToolUse);
        after.retain(|selected| {
            matches!(selected.entry.event, Event::PostToolUse | Event::PostToolUseFailure)
        });
        let is_management_tool = LocalTool::is_management(&tool.id) && tool.upstream.is_none();
        let management = config.settings.management;
        let is_managed = management != Decision::Allow;
        let tests_paths =
            |selected: &Selected| selected.has_condition(|selector, _| *selector == Selector::Paths);
        let provider = Provider::of(config, tool);
        ToolPolicy {
            identity: Arc::new(tool.clone()),
            default: config.manifest.default,
            management,
            is_management_tool,
            folders: Folders::new(config, &provider),
            provider,
            words: words_of(tool.upstream.as_ref().map_or(&tool.id, |(_, name)| name)),
            most_values: config.settings.limits.argument_values.get(),
            own_files: OnceLock::new(),
            admin_scope: config.auth.admin_scope.clone(),
            needs_io: (is_managed && is_management_tool) || before.iter().any(Selected::needs_io),
            reads_paths: (is_managed && tool.upstream.is_some()) || before.iter().any(tests_paths),
            before,
            after,
            marking,
        }
    }

    pub fn tool(&self) -> &str {
        &self.identity.id
    }

    /// Whether these arguments can be judged without I/O, and in almost no time.
    pub(super) fn is_quick(&self, arguments: &Json) -> bool {
        let is_small = (1 + self.before.len()) * arguments.text().len() <= QUICK_WORK;
        is_small && !self.needs_io && (!self.reads_paths || paths::named_in(arguments).next().is_none())
    }

    /// The gateway's own files, listed once for each configuration. Where each leads is looked up at every call.
    pub(super) fn own_files(&self, io: &dyn GateIo) -> &[String] {
        self.own_files.get_or_init(|| io.own_files())
    }

    /// The entries that must learn of it when `caller` is shown a result of this tool.
    pub(super) fn marking<'a>(&'a self, caller: &Caller) -> impl Iterator<Item = &'a Arc<Entry>> {
        self.marking.iter().filter(move |entry| is_for(entry, caller))
    }

    /// The PreToolUse entries, in manifest order.
    pub fn before<'a>(&'a self, caller: &Caller) -> impl Iterator<Item = &'a Selected> {
        self.before.iter().filter(move |selected| is_for(&selected.entry, caller))
    }

    /// The entries that see the result, in manifest order.
    pub fn after<'a>(&'a self, caller: &Caller) -> impl Iterator<Item = &'a Selected> {
        self.after.iter().filter(move |selected| is_for(&selected.entry, caller))
    }

    /// Over HTTP any local process could answer its own form, so there a form does not lift `management`.
    pub(super) fn trusts_form_for_management(&self, caller: &Caller) -> bool {
        caller.front != Front::Http
            || self.admin_scope.as_ref().is_some_and(|scope| caller.scopes.contains(scope))
    }
}

/// Splits `move_file`, `move-file` and `moveFile` alike.
fn words_of(name: &str) -> Vec<String> {
    let letters: Vec<char> = name.chars().take(200).collect();
    let is_one_word = |a: &char, b: &char| {
        a.is_alphabetic() && b.is_alphabetic() && !(a.is_lowercase() && b.is_uppercase())
    };
    letters.chunk_by(is_one_word).map(|word| String::from_iter(word).to_lowercase()).collect()
}
