//! What the gate would make of a call, and why. The tool never runs.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;

use super::{ConfigEditor, Result, refuse, unknown};
use crate::catalog::meta::Meta;
use crate::catalog::{Catalog, Identity, Tool, View};
use crate::common::{Cancel, Slots};
use crate::gate::{Caller, Judgement, Ruling, Selected, ToolPolicy};
use crate::home::manifest::{Decision, Event, Kind};
use crate::home::tickets::Ticket;
use crate::home::{Config, Home};
use crate::run::{Ledger, Runner, SystemIo};
use crate::wire::{Json, scan};

/// What the gate judges of an upstream besides its tools.
pub const GATED_METHODS: [&str; 2] = ["resources/read", "prompts/get"];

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
    /// Judges a call of `name` by the editor's caller. PreToolUse hooks run.
    pub fn explain(&self, name: &str, arguments: &Json) -> Result<Explanation> {
        let catalog = self.catalog_with(|catalog| subject(catalog, name).is_some())?;
        let config = &catalog.config;
        if let Some(fault) = config.policy_fault() {
            return refuse(format!("every call is refused until this is mended: {fault}"));
        }
        if scan::nests_deeper(arguments.text(), config.settings.limits.nesting) {
            return refuse("the call would be refused: its arguments nest too deep");
        }
        if let Some((key, _)) = scan::repeated_key(arguments.text()) {
            return refuse(format!("the call would be refused: its arguments repeat the key {key:?}"));
        }
        let view = self.view(&catalog)?;
        let (identity, tool) = subject(&catalog, name)
            .ok_or_else(|| unknown("tool", name, catalog.tools.iter().map(Tool::id)))?;
        let mut seen = HashSet::new();
        let mut explanation = Explanation {
            tool: identity.id.clone(),
            names: identity.names().filter(|name| seen.insert(*name)).map(str::to_owned).collect(),
            entries: Vec::new(),
            decision: Decision::Deny,
            decided_by: "catalog".to_owned(),
            message: None,
            rewritten: None,
            other_callers: Vec::new(),
        };
        let is_direct = match route(&view, name, &identity, tool) {
            Route::Closed(why) => return Ok(Explanation { message: Some(why), ..explanation }),
            open => open == Route::Direct,
        };
        let policy = ToolPolicy::new(config, &identity);
        let judgement = judge(config, &policy, self.caller, arguments, is_direct);
        explanation.entries = opinions(config, &policy, self.caller, &judgement);
        let remembers = |Selected { entry, .. }: &Selected| entry.after.is_some() || entry.limit.is_some();
        if matches!(judgement.ruling, Ruling::Ask(_)) || policy.before(self.caller).any(remembers) {
            explanation.other_callers = Ledger { home: self.home }.others_than(&self.caller.principal());
        }
        explanation.decided_by =
            judgement.decisive.map_or("default", |at| &judgement.findings[at].entry).to_owned();
        let (decision, message, judged) = match &judgement.ruling {
            Ruling::Allow(permit) => (Decision::Allow, None, permit.arguments()),
            Ruling::Ask(request) => (Decision::Ask, Some(&request.ticket.reason), &request.ticket.arguments),
            Ruling::Deny(refusal) => (Decision::Deny, Some(&refusal.message), arguments),
        };
        explanation.rewritten = (judged != arguments).then(|| judged.clone());
        Ok(Explanation { decision, message: message.map(|text| config.mask(text)), ..explanation })
    }
}

/// How an agent would make a call.
#[derive(PartialEq)]
enum Route {
    Direct,
    ThroughRunTool,
    /// It cannot, for this reason.
    Closed(String),
}

fn route(view: &View<'_>, name: &str, identity: &Identity, tool: Option<&Tool>) -> Route {
    let config = &view.catalog.config;
    let upstream = identity.upstream.as_ref().and_then(|(id, _)| config.upstream(id));
    let is_wrapped = upstream.is_some_and(|own| config.wraps(&own.entry.id) || own.entry.in_place.is_some());
    match (tool, &config.wrapped) {
        _ if !view.admits(identity) => Route::Closed("it is outside the profile".to_owned()),
        (Some(tool), _) if !view.has(tool) => Route::Closed(view.explain_absence(name, Some(tool))),
        _ if is_wrapped => Route::Direct,
        (_, Some(id)) => Route::Closed(format!("only the tools of {id:?} run while it is wrapped")),
        _ if tool.is_none_or(|tool| view.is_hot(tool)) => Route::Direct,
        _ if view.has_meta(Meta::Run) => Route::ThroughRunTool,
        _ => Route::Closed("it is not hot, and toolfunnel_run_tool is switched off".to_owned()),
    }
}

/// Why a call that waits for approval would now be refused, as far as rules can tell: no hook runs. `None` also for
/// a tool that only another gateway has.
pub fn denial_of(ticket: &Ticket, catalog: &Catalog) -> Option<String> {
    let (tool, caller): (_, Caller) = (catalog.find(&ticket.tool)?, ticket.caller.as_ref()?.decode().ok()?);
    if !tool.is_enabled || tool.held.is_some() {
        return Some("The tool is switched off or held back.".to_owned());
    }
    let mut config = Config::clone(&catalog.config);
    config.home = Home::launched_in(config.home.root(), caller.project.as_ref()?.as_ref());
    Arc::make_mut(&mut config.manifest).entries.retain(|entry| !matches!(entry.kind, Kind::Hook(_)));
    let policy = ToolPolicy::new(&config, &tool.identity);
    let judgement = judge(&config, &policy, &caller, &ticket.arguments, true);
    // The default is left out, since a hook may decide in its place.
    match judgement.ruling {
        Ruling::Deny(refusal) if judgement.decisive.is_some() => Some(config.mask(&refusal.message)),
        _ => None,
    }
}

fn judge(
    config: &Config,
    policy: &ToolPolicy,
    caller: &Caller,
    arguments: &Json,
    is_direct: bool,
) -> Judgement {
    let processes = &Slots::new(config.settings.limits.processes.get());
    let runner = Runner { config, processes, cancel: &Cancel::never() };
    let loosens = &|arguments: &Json| super::loosens(policy.tool(), arguments, config);
    let io = SystemIo { runner, caller, call_number: 0, roots: &[], loosens };
    policy.judge(caller, arguments.clone(), is_direct, &io)
}

fn opinions(config: &Config, policy: &ToolPolicy, caller: &Caller, judgement: &Judgement) -> Vec<Opinion> {
    let consulted = policy.before(caller).chain(policy.after(caller));
    let consulted: HashSet<&str> = consulted.map(|selected| &*selected.entry.id).collect();
    let finding = |id: &str| judgement.findings.iter().find(|finding| finding.entry == id);
    let selected = config.manifest.entries.iter().filter_map(|entry| Selected::of(entry, &policy.identity));
    let of_entries = selected.map(|Selected { entry, name, may_allow }| {
        let found = finding(&entry.id);
        let decision = found.and_then(|found| found.decision);
        let note = match (found, &entry.kind) {
            _ if !config.is_on(&entry) => "it is switched off".to_owned(),
            _ if !consulted.contains(&*entry.id) => "it is for other callers or events".to_owned(),
            _ if entry.event != Event::PreToolUse => "it sees the result".to_owned(),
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
    let settings = ["management", "arguments", "requiresUserInteraction"].into_iter();
    let of_settings =
        settings.filter(|id| !consulted.contains(id)).filter_map(finding).map(|found| Opinion {
            id: found.entry.clone(),
            kind: "setting",
            decision: found.decision,
            note: config.mask(&found.grounds()),
        });
    of_entries.chain(of_settings).collect()
}

/// What the gate knows by `name`: a tool, or a gated method such as `mcp__fs__resources/read`.
fn subject<'a>(catalog: &'a Catalog, name: &str) -> Option<(Identity, Option<&'a Tool>)> {
    match catalog.find_wrapped(name).or_else(|| catalog.find(name)) {
        Some(tool) => Some((tool.identity.clone(), Some(tool))),
        None => gated_methods(&catalog.config).find(|method| method.id == name).map(|method| (method, None)),
    }
}

pub fn gated_methods(config: &Config) -> impl Iterator<Item = Identity> {
    let enabled = config.upstreams.iter().map(|upstream| &upstream.entry).filter(|entry| entry.is_enabled());
    enabled.flat_map(|entry| GATED_METHODS.map(|method| Identity::of_method(entry, method)))
}
