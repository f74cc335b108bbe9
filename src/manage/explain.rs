//! What the gate would make of a call, and why. Its PreToolUse hooks run; the tool does not.

use serde::Serialize;

use super::{ConfigEditor, Wait};
use crate::catalog::{Catalog, Identity, Tool, View};
use crate::common::{Cancel, Slots};
use crate::gate::{Judgement, Ruling, Selected, ToolPolicy};
use crate::home::Config;
use crate::home::manifest::{Decision, Event, Kind};
use crate::run::{Ledger, Runner, SystemIo};
use crate::wire::{Json, scan};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    pub tool: String,
    /// Every name that matchers are tried against.
    pub names: Vec<String>,
    pub entries: Vec<Opinion>,
    pub decision: Decision,
    /// An entry's id, `default`, `management`, or `catalog` for a tool that is not served.
    pub decided_by: String,
    /// What the agent or the person would be told.
    pub message: Option<String>,
    /// The arguments that would run, if a hook changed them.
    pub rewritten: Option<Json>,
    /// If the ledger could change the outcome, the others that it has records of in this project.
    pub other_callers: Vec<String>,
}

/// What one entry that takes the tool has to say.
#[derive(Debug, Serialize)]
pub struct Opinion {
    pub id: String,
    /// `rule`, `hook`, `redaction` or `setting`.
    pub kind: &'static str,
    pub decision: Option<Decision>,
    /// Its reason, or why it gives no decision.
    pub note: String,
}

impl ConfigEditor<'_> {
    /// Judges a call of `name` by the editor's caller.
    pub fn explain(&self, name: &str, arguments: &Json) -> Result<Explanation, String> {
        let mut catalog = self.gateway.snapshot(Wait::Nothing)?.catalog;
        if subject(&catalog, name).is_none() {
            catalog = self.gateway.snapshot(Wait::Listed)?.catalog;
        }
        let config = &catalog.config;
        if let Some(fault) = config.policy_fault() {
            return Err(format!("every call is refused until this is mended: {fault}"));
        }
        if scan::nests_deeper(arguments.text(), config.settings.limits.nesting) {
            return Err("the call would be refused: its arguments nest too deep".to_owned());
        }
        if let Some((key, _)) = scan::repeated_key(arguments.text()) {
            return Err(format!("the call would be refused: its arguments repeat the key {key:?}"));
        }
        let view = View::new(&catalog, &self.caller.profiles)?;
        let (identity, tool) = subject(&catalog, name)
            .ok_or_else(|| super::unknown("tool", name, catalog.tools.iter().map(Tool::id)))?;
        let mut names: Vec<String> = identity.names().map(str::to_owned).collect();
        let mut seen = std::collections::HashSet::new();
        names.retain(|name| seen.insert(name.clone()));
        let mut explanation = Explanation {
            tool: identity.id.clone(),
            names,
            entries: Vec::new(),
            decision: Decision::Deny,
            decided_by: "catalog".to_owned(),
            message: None,
            rewritten: None,
            other_callers: Vec::new(),
        };
        if !view.admits(&identity) {
            return Ok(Explanation { message: Some("it is outside the profile".to_owned()), ..explanation });
        }
        // As an agent would call it.
        let is_own_gateway =
            |tool: &Tool| tool.upstream().is_some_and(|upstream| upstream.entry.in_place.is_some());
        let is_direct = config.wrapped.is_some()
            || tool.as_ref().is_none_or(|tool| view.is_hot(tool) || is_own_gateway(tool));
        if let Some(tool) = tool.filter(|tool| !view.has(tool)) {
            return Ok(Explanation { message: Some(view.explain_absence(name, Some(&tool))), ..explanation });
        }

        let (policy, (_guard, cancel)) = (ToolPolicy::new(config, &identity), Cancel::new());
        let io = SystemIo {
            runner: Runner {
                config,
                processes: &Slots::new(config.settings.limits.processes.get()),
                cancel: &cancel,
            },
            caller: self.caller,
            call_number: 0,
            roots: &[],
            loosens: &|arguments| super::loosens(&identity.id, arguments, config),
        };
        let judgement = policy.judge(self.caller, arguments.clone(), is_direct, &io);
        explanation.entries = self.opinions(&catalog, &policy, &judgement);
        let remembers =
            |selected: &Selected| selected.entry.after.is_some() || selected.entry.limit.is_some();
        if matches!(judgement.ruling, Ruling::Ask(_)) || policy.before(self.caller).any(remembers) {
            explanation.other_callers = Ledger { home: self.home }.others_than(self.caller);
        }
        explanation.decided_by =
            judgement.decisive.map_or("default", |at| &judgement.findings[at].entry).to_owned();
        let (decision, message, judged) = match &judgement.ruling {
            Ruling::Allow(permit) => (Decision::Allow, None, permit.arguments()),
            Ruling::Ask(request) => (Decision::Ask, Some(&request.ticket.reason), &request.ticket.arguments),
            Ruling::Deny(refusal) => (Decision::Deny, Some(&refusal.message), arguments),
        };
        let (message, rewritten) =
            (message.map(|text| config.mask(text)), (judged != arguments).then(|| judged.clone()));
        Ok(Explanation { decision, message, rewritten, ..explanation })
    }

    fn opinions(&self, catalog: &Catalog, policy: &ToolPolicy, judgement: &Judgement) -> Vec<Opinion> {
        let config = &catalog.config;
        let consulted = policy.before(self.caller).chain(policy.after(self.caller));
        let consulted: std::collections::HashSet<&str> =
            consulted.map(|selected| &*selected.entry.id).collect();
        let finding = |id: &str| judgement.findings.iter().find(|finding| finding.entry == id);
        let selected =
            config.manifest.entries.iter().filter_map(|entry| Selected::of(entry, &policy.identity));
        let opinions = selected.map(|Selected { entry, name, may_allow }| {
            let (found, is_before) = (finding(&entry.id), entry.event == Event::PreToolUse);
            let decision = found.and_then(|found| found.decision);
            let note = match (found, &entry.kind) {
                _ if !config.is_on(&entry) => "it is switched off".to_owned(),
                _ if !consulted.contains(&*entry.id) => "it is for other callers or events".to_owned(),
                _ if !is_before => "it sees the result".to_owned(),
                (None, _) => r#"its "when" does not hold"#.to_owned(),
                (Some(found), _) if found.is_fault => found.describe(),
                (Some(found), _) if !found.cause.applies => format!("it does not apply. {}", found.cause),
                (Some(_), Kind::Rule(_)) if decision.is_none() && !may_allow => {
                    format!("the name {name:?} cannot win the tool an allow")
                }
                (Some(found), _) if decision.is_some() => found.grounds(),
                (Some(_), _) => "it gives no verdict".to_owned(),
            };
            let kind = match entry.kind {
                Kind::Rule(_) => "rule",
                Kind::Redact(_) => "redaction",
                Kind::Hook(_) => "hook",
            };
            Opinion { id: entry.id.clone(), kind, decision, note: config.mask(&note) }
        });
        let settings = ["management", "arguments", "requiresUserInteraction"]
            .into_iter()
            .filter(|id| !consulted.contains(id));
        let needs_approval = settings.filter_map(finding).map(|found| Opinion {
            id: found.entry.clone(),
            kind: "setting",
            decision: found.decision,
            note: config.mask(&found.grounds()),
        });
        opinions.chain(needs_approval).collect()
    }
}

/// What the gate knows by `name`: a tool, or a gated method such as `mcp__fs__resources/read`.
fn subject(catalog: &Catalog, name: &str) -> Option<(Identity, Option<Tool>)> {
    if let Some(tool) = catalog.find_wrapped(name).or_else(|| catalog.find(name)) {
        return Some((tool.identity.clone(), Some(tool.clone())));
    }
    gated_methods(&catalog.config).find(|method| method.id == name).map(|method| (method, None))
}

/// What the gate judges of the enabled upstreams besides their tools.
pub fn gated_methods(config: &Config) -> impl Iterator<Item = Identity> {
    let enabled = config.upstreams.iter().filter(|upstream| upstream.entry.is_enabled());
    enabled.flat_map(|upstream| {
        ["resources/read", "prompts/get"].map(|method| Identity::of_method(&upstream.entry, method))
    })
}
