//! The decision on a call. Only this file and `consent` make a [`Permit`].

use std::sync::Arc;

use super::condition::{CallFacts, Cause};
use super::verdict::Verdict;
use super::{
    ApprovalRequest, Caller, GateIo, History, HookCall, NoIo, Selected, ToolPolicy, claude_code, grant,
};
use crate::catalog::Identity;
use crate::home::manifest::{Decision, DefaultDecision, Entry, Input, Kind, OnFailure, Selector};
use crate::wire::scan::{self, Tree};
use crate::wire::{Json, Object};

const DEFAULT: &str = "default";

/// Permission to run one tool with exactly these arguments. Nothing runs without one.
#[derive(Clone, Debug)]
pub struct Permit {
    tool: Arc<Identity>,
    pub(super) arguments: Json,
    /// What hooks want the agent to be told with the result.
    pub(super) notes: Vec<String>,
    lifts_management: bool,
    /// The entries whose `limit` the call counts towards, and whether it had been reached.
    limits: Vec<(Arc<Entry>, bool)>,
}

impl Permit {
    pub fn tool(&self) -> &Identity {
        &self.tool
    }

    /// The arguments as they were judged, after any rewrite.
    pub fn arguments(&self) -> &Json {
        &self.arguments
    }

    /// Whether a person was asked on account of the `management` setting.
    pub fn lifts_management(&self) -> bool {
        self.lifts_management
    }

    /// Whether it must pass [`ToolPolicy::count`] before the call runs.
    pub fn is_uncounted(&self) -> bool {
        !self.limits.is_empty()
    }

    /// Completes the params of a request with what was judged: a tool's name and arguments, or another method's params.
    pub fn apply_to(&self, method: &str, params: Object) -> Object {
        if method != "tools/call" {
            // This way round, since `params` has few keys and each is looked up among the others.
            return self.arguments.to_object().unwrap_or_default().with_all(&params);
        }
        let params = params.with_some("name", self.tool.upstream.as_ref().map(|(_, name)| name));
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
    Ask(Box<ApprovalRequest>),
    Deny(Refusal),
}

/// What one entry said of the final arguments.
#[derive(Clone, Debug, Default)]
pub struct Finding {
    /// The entry's id, or the name of what else decided, such as `default` or `management`.
    pub entry: String,
    /// The entry as it is written, which a grant is bound to. No grant answers a finding without one.
    pub(super) definition: Option<Json>,
    pub decision: Option<Decision>,
    pub reason: Option<String>,
    pub cause: Cause,
    /// The entry would have allowed the call, had it applied.
    pub is_missed_allow: bool,
    /// The decision comes of a fault, such as a hook that failed.
    pub is_fault: bool,
}

#[derive(Debug)]
pub struct Judgement {
    pub ruling: Ruling,
    /// Of the entries that applied, and of those that can say why they did not, in manifest order.
    pub findings: Vec<Finding>,
    /// The finding that decided, unless the default did.
    pub decisive: Option<usize>,
}

/// Why a call that was permitted could not be counted.
pub enum Uncounted {
    /// Other calls have reached a limit since it was judged, so it must be judged again.
    Outdated,
    Refused(Refusal),
}

impl ToolPolicy {
    /// The judgement, if it takes no I/O and no time to speak of.
    pub fn judge_quickly(&self, caller: &Caller, arguments: &Json, is_direct: bool) -> Option<Judgement> {
        let judgement =
            self.is_quick(arguments).then(|| self.judge(caller, arguments.clone(), is_direct, &NoIo));
        // A grant in the ledger may answer it.
        judgement.filter(|judgement| !matches!(judgement.ruling, Ruling::Ask(_)))
    }

    /// `is_direct` says that the client called the tool by its own name, and so could ask about it.
    pub fn judge(&self, caller: &Caller, arguments: Json, is_direct: bool, io: &dyn GateIo) -> Judgement {
        if scan::has_half_surrogate(arguments.text()) {
            return self.unreadable(r"They hold half of a surrogate pair (\uD800 to \uDFFF), which programs read in different ways.");
        }
        let is_too_large = scan::has_more_values(arguments.text(), self.most_values);
        let too_large = || {
            self.unreadable(&format!(
                "They hold more than {} values (limits.argumentValues).",
                self.most_values
            ))
        };
        if is_too_large && self.before(caller).any(|selected| decodes_arguments(&selected.entry)) {
            return too_large();
        }
        let (permit, mut findings) = self.consult(caller, arguments, io);
        let governed = findings.pop_if(|_| permit.lifts_management);
        let strictest = |findings: &[Finding]| findings.iter().filter_map(|finding| finding.decision).max();
        let fallback = strictest(&findings).is_none().then(|| self.default_decision(is_direct));
        if fallback == Some(Decision::Ask) {
            findings.push(self.default_finding(&findings));
        }
        // These come on top of the policy: no `allow` lifts them, and they allow nothing that the policy would not.
        findings.extend(self.person_finding(caller, is_direct, &findings).into_iter().chain(governed));
        let floor = if fallback == Some(Decision::Deny) { Decision::Deny } else { Decision::Allow };
        let mut grants = Default::default();
        if strictest(&findings).max(Some(floor)) == Some(Decision::Ask) {
            grants = grant::apply(&mut findings, &CallFacts::new(self, &permit.arguments, io));
        }
        let decision = strictest(&findings).map_or(floor, |strictest| strictest.max(floor));

        let deciding = |finding: &&Finding| finding.decision == Some(decision);
        let decisive = findings.iter().position(|finding| deciding(&finding));
        let ruling = match decision {
            Decision::Allow => Ruling::Allow(permit),
            Decision::Deny => Ruling::Deny(self.refusal(decisive.map(|at| &findings[at]), &findings)),
            // Consent is bound to the decoded arguments.
            Decision::Ask if is_too_large => return too_large(),
            Decision::Ask => {
                let reasons: Vec<String> = findings.iter().filter(deciding).map(Finding::describe).collect();
                Ruling::Ask(Box::new(ApprovalRequest::new(self, caller, permit, reasons.join(" "), grants)))
            }
        };
        Judgement { ruling, findings, decisive }
    }

    /// Enters a permitted call in the ledger. Of calls that race for the last place under a limit, one gets it.
    pub fn count(&self, mut permit: Permit, io: &dyn GateIo) -> Result<Permit, Uncounted> {
        let (limits, mut is_outdated) = (std::mem::take(&mut permit.limits), false);
        let limits = limits.iter().filter_map(|(entry, was_over)| Some((&entry.id, entry.limit?, *was_over)));
        let counted = io.update_history(&mut |history: &mut History| {
            is_outdated = limits
                .clone()
                .any(|(id, limit, was_over)| !was_over && history.counted(id, limit).1.is_some());
            limits.clone().filter(|_| !is_outdated).for_each(|(id, limit, _)| history.count(id, limit));
        });
        match counted {
            Err(error) => Err(Uncounted::Refused(
                self.refusal(Some(&Finding::fault("ledger", format!("{error}."))), &[]),
            )),
            Ok(()) if is_outdated => Err(Uncounted::Outdated),
            Ok(()) => Ok(permit),
        }
    }

    fn unreadable(&self, why: &str) -> Judgement {
        let findings = vec![Finding::fault("arguments", format!("its arguments cannot be judged. {why}"))];
        Judgement { ruling: Ruling::Deny(self.refusal(findings.first(), &[])), findings, decisive: Some(0) }
    }

    /// Consults every entry until all have seen the same arguments, or one denies. If the call falls under
    /// `management`, that finding comes last.
    fn consult(&self, caller: &Caller, mut arguments: Json, io: &dyn GateIo) -> (Permit, Vec<Finding>) {
        // The hook whose rewrite is being judged keeps its verdict, and is not asked about its own work.
        let mut author: Option<(&Selected, Verdict)> = None;
        let mut past_authors = Vec::new();
        loop {
            let call = CallFacts::new(self, &arguments, io);
            let mut verdicts = self.verdicts(caller, &call, author.take());
            let is_denied = verdicts.iter().any(|(_, verdict)| verdict.decision == Some(Decision::Deny));
            let is_too_large = |new: &Json| scan::has_more_values(new.text(), self.most_values);
            let is_change = |new: &Json| is_too_large(new) || Tree::of(new) != *call.tree();
            let rewriting = verdicts
                .iter_mut()
                .find(|(_, verdict)| !is_denied && verdict.rewrite.as_ref().is_some_and(is_change));
            match rewriting {
                Some((selected, verdict)) if past_authors.contains(&selected.entry.id) => {
                    *verdict = Verdict::fault(
                        "rewrote the arguments a second time, so the hooks do not agree on them",
                    );
                }
                Some((_, verdict)) if verdict.rewrite.as_ref().is_some_and(is_too_large) => {
                    *verdict =
                        Verdict::fault("gave an updatedInput with more values than limits.argumentValues");
                }
                Some((selected, verdict)) => {
                    drop(call);
                    arguments = verdict.rewrite.take().unwrap_or(arguments);
                    past_authors.push(selected.entry.id.clone());
                    author = Some((selected, verdict.clone()));
                    continue;
                }
                None => {}
            }
            let governed = self.management_finding(&call);
            let limit = |(selected, verdict): &(&Selected, Verdict)| {
                Some((Arc::clone(&selected.entry), verdict.cause.is_over_limit?))
            };
            let permit = Permit {
                tool: Arc::clone(&self.identity),
                arguments: arguments.clone(),
                notes: verdicts.iter_mut().filter_map(|(_, verdict)| verdict.context.take()).collect(),
                lifts_management: governed.is_some(),
                limits: verdicts.iter().filter_map(limit).collect(),
            };
            return (permit, verdicts.into_iter().map(Finding::new).chain(governed).collect());
        }
    }

    /// Under `auto` the gateway asks where it has hidden a tool's name from the client's own prompt.
    fn default_decision(&self, is_direct: bool) -> Decision {
        let Identity { upstream, hints, .. } = &*self.identity;
        let is_harmless = hints.read_only == Some(true) && hints.open_world != Some(true);
        match self.default {
            DefaultDecision::Auto if is_direct || upstream.is_none() || is_harmless => Decision::Allow,
            DefaultDecision::Allow => Decision::Allow,
            DefaultDecision::Auto | DefaultDecision::Ask => Decision::Ask,
            DefaultDecision::Deny => Decision::Deny,
        }
    }

    fn default_finding(&self, findings: &[Finding]) -> Finding {
        let why = match (self.default, self.identity.hints.read_only) {
            (DefaultDecision::Auto, Some(true)) => {
                "The tool can reach the outside world, and no entry allows it."
            }
            (DefaultDecision::Auto, _) => "The tool is not marked as read-only, and no entry allows it.",
            _ => "The policy's default is to ask.",
        };
        Finding {
            entry: DEFAULT.to_owned(),
            definition: Some(Json::of(&self.default)),
            decision: Some(Decision::Ask),
            cause: Cause::of(format!("{why}{}", missed_allows(findings))),
            ..Finding::default()
        }
    }

    /// Claude Code asks about each call of a tool that is marked so, whatever it allows, and cannot see the mark
    /// through `toolfunnel_run_tool`. Other clients ignore the mark, so an `allow` that names one of them holds.
    fn person_finding(&self, caller: &Caller, is_direct: bool, findings: &[Finding]) -> Option<Finding> {
        let allows_client = |selected: &Selected| {
            let is_its_allow =
                |found: &Finding| found.entry == selected.entry.id && found.decision == Some(Decision::Allow);
            !selected.entry.client.is_empty() && findings.iter().any(is_its_allow)
        };
        let is_exempt =
            || caller.client.as_deref() != Some("claude-code") && self.before(caller).any(allows_client);
        (self.identity.needs_person && !is_direct && !is_exempt()).then(|| Finding {
            entry: "requiresUserInteraction".to_owned(),
            decision: Some(Decision::Ask),
            reason: Some("Its server wants a person to approve each call.".to_owned()),
            ..Finding::default()
        })
    }

    fn management_finding(&self, call: &CallFacts<'_>) -> Option<Finding> {
        let (reason, cause) = match self.identity.upstream {
            _ if self.management == Decision::Allow => return None,
            None if self.is_management_tool => (call.io.loosens(call.arguments)?, Cause::plain()),
            None => return None,
            Some(_) => {
                let cause = call.reach_of_own_files()?;
                ("It could reach the gateway's own files, which hold its policy and keys.".to_owned(), cause)
            }
        };
        let (entry, decision) = ("management".to_owned(), Some(self.management));
        Some(Finding { entry, decision, reason: Some(reason), cause, ..Finding::default() })
    }

    fn verdicts<'a>(
        &'a self,
        caller: &Caller,
        call: &CallFacts<'_>,
        author: Option<(&Selected, Verdict)>,
    ) -> Vec<(&'a Selected, Verdict)> {
        let mut verdicts = Vec::new();
        // Each hook to run, and its place in `verdicts`.
        let (mut hook_calls, mut places) = (Vec::new(), Vec::new());
        for selected in self.before(caller) {
            let kept = author.as_ref().filter(|(author, _)| std::ptr::eq(*author, selected));
            let verdict = match (call.weigh(&selected.entry), &selected.entry.kind) {
                _ if let Some((_, verdict)) = kept => verdict.clone(),
                (Err(error), _) => {
                    Verdict { reason: None, cause: Cause::of(format!("{error}.")), ..Verdict::fault("") }
                }
                (Ok(cause), _) if !cause.applies && cause.facts.is_empty() => continue,
                (Ok(cause), Kind::Rule(rule)) if cause.applies => Verdict {
                    decision: Some(rule.decision),
                    reason: rule.reason.clone(),
                    cause,
                    ..Verdict::default()
                },
                (Ok(cause), Kind::Hook(hook)) if cause.applies => {
                    hook_calls.extend(selected.hook_call(&self.identity, &Object::new(), call.arguments));
                    places.push((verdicts.len(), hook.on_failure));
                    Verdict { cause, ..Verdict::default() }
                }
                (Ok(cause), _) => Verdict { cause, ..Verdict::default() },
            };
            verdicts.push((selected, verdict));
        }
        let mut outputs = call.io.run_hooks(hook_calls).into_iter();
        for (place, on_failure) in places {
            let said = match Verdict::before(outputs.next().unwrap_or(Err("was not run".into()))) {
                Err(fault) if on_failure == OnFailure::Continue => {
                    Verdict { decision: None, ..Verdict::fault(&fault) }
                }
                said => said.unwrap_or_else(|fault| Verdict::fault(&fault)),
            };
            let verdict = &mut verdicts[place].1;
            *verdict = Verdict { cause: std::mem::take(&mut verdict.cause), ..said };
        }
        verdicts
    }

    fn refusal(&self, decisive: Option<&Finding>, findings: &[Finding]) -> Refusal {
        let message = match decisive {
            None => format!(
                "is refused: no policy entry allows it, and the default is to deny.{}",
                missed_allows(findings)
            ),
            Some(finding) if finding.is_fault => {
                let advice =
                    if finding.reason.is_some() { " The operator should check that hook." } else { "" };
                format!("is refused because the gate could not decide: {}{advice}", finding.describe())
            }
            Some(finding) => format!("is refused by policy. {}", finding.describe()),
        };
        Refusal { message: format!("{} {message}", self.tool()) }
    }
}

/// Whether judging by `entry` may take a [`Tree`], which is many times the size of the text.
fn decodes_arguments(entry: &Entry) -> bool {
    let Kind::Rule(rule) = &entry.kind else { return true };
    rule.when.iter().any(|(selector, _)| matches!(selector, Selector::AnyString | Selector::Pointer(_)))
}

/// Why the first few entries that could have allowed the call did not.
fn missed_allows(findings: &[Finding]) -> String {
    let missed = findings.iter().filter(|finding| finding.is_missed_allow).take(3);
    missed
        .map(|finding| format!(" The entry {:?} does not allow it. {}", finding.entry, finding.cause))
        .collect()
}

impl Selected {
    /// `None` unless the entry is a hook. `more` is what the event adds to the input.
    pub(super) fn hook_call(&self, tool: &Identity, more: &Object, arguments: &Json) -> Option<HookCall<'_>> {
        let Kind::Hook(hook) = &self.entry.kind else { return None };
        let input = more.clone().with("hook_event_name", Json::of(&self.entry.event));
        let input = input.with("tool_name", &self.name).with("tool_annotations", &tool.annotations);
        let input =
            if hook.input == Input::ClaudeCode { input.with_all(&claude_code::names(tool)) } else { input };
        Some(HookCall { hook, input: input.with("tool_input", arguments) })
    }
}

impl Finding {
    fn new((selected, verdict): (&Selected, Verdict)) -> Finding {
        let decision = verdict.decision.filter(|decision| *decision != Decision::Allow || selected.may_allow);
        let is_allow = matches!(&selected.entry.kind, Kind::Rule(rule) if rule.decision == Decision::Allow);
        Finding {
            entry: selected.entry.id.clone(),
            definition: selected.entry.written.clone(),
            decision,
            reason: verdict.reason,
            is_missed_allow: is_allow && selected.may_allow && !verdict.cause.applies,
            cause: verdict.cause,
            is_fault: verdict.is_fault,
        }
    }

    fn fault(entry: &str, fact: String) -> Finding {
        let (entry, decision) = (entry.to_owned(), Some(Decision::Deny));
        Finding { entry, decision, cause: Cause::of(fact), is_fault: true, ..Finding::default() }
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
