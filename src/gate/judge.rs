//! The decision on a call. Only this file and `consent` make a [`Permit`].

use std::cell::LazyCell;

use super::verdict::Verdict;
use super::{ApprovalRequest, Caller, GateIo, HookCall, Selected, ToolPolicy, rule};
use crate::home::manifest::{Decision, Kind, OnFailure};
use crate::wire::scan::Tree;
use crate::wire::{Json, Object};

/// Leave to run one call with exactly these arguments. Nothing runs without one.
#[derive(Clone, Debug)]
pub struct Permit {
    pub(super) arguments: Json,
    /// What hooks want the agent to be told with the result.
    pub(super) notes: Vec<String>,
    lifts_management: bool,
}

impl Permit {
    /// The arguments as they were judged, after any rewrite.
    pub fn arguments(&self) -> &Json {
        &self.arguments
    }

    /// Whether a person was asked on account of the `management` setting.
    pub fn lifts_management(&self) -> bool {
        self.lifts_management
    }

    /// Completes the params of a request with what was judged: a tool's arguments, or another method's params.
    pub fn apply_to(&self, method: &str, params: Object) -> Object {
        if method != "tools/call" {
            // This way round, since `params` has few keys and each is looked up among the others.
            return self.arguments.to_object().unwrap_or_default().with_all(&params);
        }
        let stays_absent = params.get("arguments").is_none() && self.arguments.text() == "{}";
        if stays_absent { params } else { params.with("arguments", &self.arguments) }
    }
}

#[derive(Clone, Debug)]
pub struct Refusal {
    /// For the agent. It names the entry, and tells a decision from a fault.
    pub message: String,
}

#[derive(Debug)]
pub enum Ruling {
    Allow(Permit),
    Ask(ApprovalRequest),
    Deny(Refusal),
}

/// What one entry said of the final arguments.
#[derive(Clone, Debug)]
pub struct Finding {
    /// The entry's id, or `management`.
    pub entry: String,
    pub decision: Option<Decision>,
    pub reason: Option<String>,
    /// The decision is that of a hook that failed.
    pub is_fault: bool,
}

#[derive(Debug)]
pub struct Judgement {
    pub ruling: Ruling,
    /// Of the hooks, and of the rules that held, in manifest order.
    pub findings: Vec<Finding>,
    /// The finding that decided, unless the default did.
    pub decisive: Option<usize>,
}

impl ToolPolicy {
    pub fn judge(&self, caller: &Caller, arguments: Json, io: &dyn GateIo) -> Judgement {
        let (mut permit, mut findings) = self.consult(caller, arguments, io);
        let by_policy = findings.iter().filter_map(|finding| finding.decision).max().unwrap_or(self.default);

        // This comes on top of the policy: no `allow` lifts it, and it allows nothing that the policy would not.
        let setting = self.management.filter(|setting| *setting != Decision::Allow);
        let governed = setting.and_then(|setting| Some((setting, io.loosens(&permit.arguments)?)));
        permit.lifts_management = governed.is_some();
        let needs_ticket = governed.is_some() && !self.trusts_form_for_management(caller);
        let decision = governed.as_ref().map_or(by_policy, |(setting, _)| by_policy.max(*setting));
        findings.extend(governed.map(|(setting, reason)| Finding {
            entry: "management".to_owned(),
            decision: Some(setting),
            reason: Some(reason),
            is_fault: false,
        }));

        let deciding = |finding: &&Finding| finding.decision == Some(decision);
        let decisive = findings.iter().position(|finding| deciding(&finding));
        let ruling = match decision {
            Decision::Allow => Ruling::Allow(permit),
            Decision::Deny => Ruling::Deny(self.refusal(decisive.map(|at| &findings[at]))),
            Decision::Ask => {
                let reasons: Vec<String> = findings.iter().filter(deciding).map(Finding::describe).collect();
                let reason = if reasons.is_empty() {
                    "The policy's default is to ask.".to_owned()
                } else {
                    reasons.join(" ")
                };
                Ruling::Ask(ApprovalRequest::new(self.tool(), caller, permit, reason, needs_ticket))
            }
        };
        Judgement { ruling, findings, decisive }
    }

    /// Consults every entry until all have seen the same arguments, or one denies.
    fn consult(&self, caller: &Caller, mut arguments: Json, io: &dyn GateIo) -> (Permit, Vec<Finding>) {
        // The hook whose rewrite is being judged keeps its verdict, and is not asked about its own work.
        let mut author: Option<(&Selected, Verdict)> = None;
        let mut past_authors = Vec::new();
        loop {
            let mut verdicts = self.verdicts(caller, &arguments, author.take(), io);
            let is_denied = verdicts.iter().any(|(_, verdict)| verdict.decision == Some(Decision::Deny));
            let is_change = |new: &Json| Tree::of(new) != Tree::of(&arguments);
            let rewriting = verdicts
                .iter_mut()
                .find(|(_, verdict)| !is_denied && verdict.rewrite.as_ref().is_some_and(is_change));
            match rewriting {
                Some((selected, verdict)) if past_authors.contains(&selected.entry.id) => {
                    *verdict = Verdict::fault(
                        "rewrote the arguments a second time, so the hooks do not agree on them",
                    );
                }
                Some((selected, verdict)) => {
                    arguments = verdict.rewrite.take().unwrap_or(arguments);
                    past_authors.push(selected.entry.id.clone());
                    author = Some((selected, verdict.clone()));
                    continue;
                }
                None => {}
            }
            let notes = verdicts.iter_mut().filter_map(|(_, verdict)| verdict.context.take()).collect();
            let permit = Permit { arguments, notes, lifts_management: false };
            return (permit, verdicts.into_iter().map(Finding::new).collect());
        }
    }

    fn verdicts<'a>(
        &'a self,
        caller: &Caller,
        arguments: &Json,
        author: Option<(&Selected, Verdict)>,
        io: &dyn GateIo,
    ) -> Vec<(&'a Selected, Verdict)> {
        let kept =
            |selected: &Selected| author.as_ref().filter(|(author, _)| std::ptr::eq(*author, selected));
        let decoded = LazyCell::new(|| Tree::of(arguments));
        let hook_calls = self.before(caller).filter(|selected| kept(selected).is_none());
        let hook_calls = hook_calls.filter_map(|selected| selected.hook_call(&Object::new(), arguments));
        let mut outputs = io.hear(hook_calls.collect()).into_iter();
        let verdicts = self.before(caller).filter_map(|selected| {
            let verdict = match (&selected.entry.kind, kept(selected)) {
                (_, Some((_, verdict))) => verdict.clone(),
                (Kind::Rule(rule), _) if rule.when.is_empty() || rule::holds(rule, &decoded, io) => Verdict {
                    decision: Some(rule.decision),
                    reason: rule.reason.clone(),
                    ..Verdict::default()
                },
                (Kind::Rule(_) | Kind::Redact(_), _) => return None,
                (Kind::Hook(hook), _) => {
                    match Verdict::before(outputs.next().unwrap_or(Err("was not run".to_owned()))) {
                        Err(fault) if hook.on_failure == OnFailure::Continue => {
                            Verdict { decision: None, ..Verdict::fault(&fault) }
                        }
                        heard => heard.unwrap_or_else(|fault| Verdict::fault(&fault)),
                    }
                }
            };
            Some((selected, verdict))
        });
        verdicts.collect()
    }

    fn refusal(&self, decisive: Option<&Finding>) -> Refusal {
        let message = match decisive {
            None => "is refused: no policy entry allows it, and the default is to deny.".to_owned(),
            Some(finding) if finding.is_fault => {
                format!(
                    "is refused because the gate could not decide: {} The operator should check that hook.",
                    finding.describe()
                )
            }
            Some(finding) => format!("is refused by policy. {}", finding.describe()),
        };
        Refusal { message: format!("{} {message}", self.tool()) }
    }
}

impl Selected {
    /// `None` unless the entry is a hook. `more` is what the event adds to the input.
    pub(super) fn hook_call(&self, more: &Object, arguments: &Json) -> Option<HookCall<'_>> {
        let Kind::Hook(hook) = &self.entry.kind else { return None };
        let input = more.clone().with("hook_event_name", Json::of(&self.entry.event));
        Some(HookCall { hook, input: input.with("tool_name", &self.name).with("tool_input", arguments) })
    }
}

impl Finding {
    fn new((selected, verdict): (&Selected, Verdict)) -> Finding {
        let decision = verdict.decision.filter(|decision| *decision != Decision::Allow || selected.may_allow);
        Finding {
            entry: selected.entry.id.clone(),
            decision,
            reason: verdict.reason,
            is_fault: verdict.is_fault,
        }
    }

    pub fn describe(&self) -> String {
        match &self.reason {
            Some(fault) if self.is_fault => {
                format!("the hook {:?} {}.", self.entry, fault.trim_end_matches('.'))
            }
            Some(reason) => format!("{reason} (entry {:?})", self.entry),
            None => format!("The entry {:?} gives no reason.", self.entry),
        }
    }
}
