//! The decision on a call. Only this file and `consent` make a [`Permit`].

use std::collections::BTreeMap;
use std::sync::Arc;

use super::condition::{CallFacts, Cause, LimitState};
use super::finding::{DEFAULT, Finding};
use super::{ApprovalRequest, Caller, GateIo, NoIo, Selected, ToolPolicy, grant};
use crate::catalog::Identity;
use crate::home::manifest::{Decision, DefaultDecision, OnFailure};
use crate::wire::scan::{self, Tree};
use crate::wire::{Json, Object};

const HALF_SURROGATE: &str =
    r"They hold half of a surrogate pair (\uD800 to \uDFFF), which programs read in different ways.";

/// Permission to run one tool with exactly these arguments. Nothing runs without one.
#[derive(Clone, Debug)]
pub struct Permit {
    tool: Arc<Identity>,
    arguments: Json,
    /// What hooks want the agent to be told with the result.
    pub(super) notes: Vec<String>,
    lifts_management: bool,
    /// Those that the call has yet to be counted towards.
    limits: Vec<LimitState>,
}

impl Permit {
    pub fn tool(&self) -> &Identity {
        &self.tool
    }

    /// The arguments as they were judged, after any rewrite.
    pub fn arguments(&self) -> &Json {
        &self.arguments
    }

    /// Whether the call falls under the `management` setting, so that a person had to approve it.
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
            // In this order, since `params` has few keys and each is looked up among the others.
            return self.arguments.fields().with_all(&params);
        }
        let params = params.with_some("name", self.tool.upstream.as_ref().map(|(_, name)| name));
        let stays_absent = !params.has("arguments") && self.arguments.text() == "{}";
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
    /// The judgement, if it needs no I/O and almost no time.
    pub fn judge_quickly(&self, caller: &Caller, arguments: &Json, is_direct: bool) -> Option<Judgement> {
        let judgement =
            self.is_quick(arguments).then(|| self.judge(caller, arguments.clone(), is_direct, &NoIo));
        // A grant in the ledger may answer it.
        judgement.filter(|judgement| !matches!(judgement.ruling, Ruling::Ask(_)))
    }

    /// `is_direct` says that the client called the tool by its own name, and so could ask about it.
    pub fn judge(&self, caller: &Caller, arguments: Json, is_direct: bool, io: &dyn GateIo) -> Judgement {
        if scan::has_half_surrogate(arguments.text()) {
            return self.refuse_arguments(HALF_SURROGATE);
        }
        let is_too_large = self.is_too_large(&arguments);
        let too_large =
            || format!("They hold more than {} values (limits.argumentValues).", self.most_values);
        if is_too_large && self.before(caller).any(Selected::decodes_arguments) {
            return self.refuse_arguments(&too_large());
        }
        let (permit, mut findings, management) = self.consult(caller, arguments, io);
        let is_undecided = findings.iter().all(|finding| finding.decision.is_none());
        let mut floor = if is_undecided { self.default_decision(is_direct) } else { Decision::Allow };
        if floor == Decision::Ask {
            // As a finding, the default can be answered by a grant.
            findings.push(self.default_finding(&findings));
            floor = Decision::Allow;
        }
        // These come on top of the policy: no `allow` lifts them, and they allow nothing that the policy would not.
        findings.extend(self.person_finding(caller, is_direct, &findings));
        findings.extend(management);

        let strictest = |all: &[Finding]| all.iter().filter_map(|one| one.decision).fold(floor, Ord::max);
        let is_asked = strictest(&findings) == Decision::Ask;
        let grants = if is_asked { grant::apply(self, &mut findings, io) } else { BTreeMap::new() };
        let decision = strictest(&findings);
        let decisive = findings.iter().position(|finding| finding.decision == Some(decision));
        let ruling = match decision {
            Decision::Allow => Ruling::Allow(permit),
            Decision::Deny => Ruling::Deny(self.refusal(decisive.map(|at| &findings[at]), &findings)),
            // Consent is bound to the decoded arguments.
            Decision::Ask if is_too_large => return self.refuse_arguments(&too_large()),
            Decision::Ask => {
                let asking = findings.iter().filter(|finding| finding.decision == Some(Decision::Ask));
                let reason = Vec::from_iter(asking.map(Finding::describe)).join(" ");
                Ruling::Ask(Box::new(ApprovalRequest::new(self, caller, permit, reason, grants)))
            }
        };
        Judgement { ruling, findings, decisive }
    }

    /// Enters a permitted call in the ledger. Of calls that race for the last place under a limit, one gets it.
    pub fn count(&self, mut permit: Permit, io: &dyn GateIo) -> Result<Permit, Uncounted> {
        let (limits, mut is_outdated) = (std::mem::take(&mut permit.limits), false);
        let counted = io.update_history(&mut |history| {
            let is_reached = |state: &LimitState| history.counted(&state.entry, state.limit).1.is_some();
            is_outdated = limits.iter().any(|state| !state.is_reached && is_reached(state));
            if !is_outdated {
                limits.iter().for_each(|state| history.count(&state.entry, state.limit));
            }
        });
        let fault = |error| self.refusal(Some(&Finding::fault("ledger", format!("{error}."))), &[]);
        counted.map_err(|error| Uncounted::Refused(fault(error)))?;
        if is_outdated { Err(Uncounted::Outdated) } else { Ok(permit) }
    }

    /// Consults the entries until all have seen the same arguments, or one denies. Returns the permit that the
    /// call would get, the entries' findings, and that of the `management` setting.
    fn consult(
        &self,
        caller: &Caller,
        mut arguments: Json,
        io: &dyn GateIo,
    ) -> (Permit, Vec<Finding>, Option<Finding>) {
        // The findings of the hooks that have rewritten the arguments, the latest last.
        let mut authors: Vec<Finding> = Vec::new();
        loop {
            let call = CallFacts::new(self, &arguments, io);
            let mut findings = call.findings(caller, authors.last());
            if let Some((author, rewritten)) = self.first_rewrite(&call, &mut findings) {
                if authors.iter().any(|earlier| earlier.entry == author.entry) {
                    let fault = "rewrote the arguments a second time, so the hooks do not agree on them";
                    author.take_fault(fault.into(), OnFailure::Block);
                } else if self.is_too_large(&rewritten) {
                    let fault = "gave an updatedInput with more values than limits.argumentValues";
                    author.take_fault(fault.into(), OnFailure::Block);
                } else {
                    authors.push(author.clone());
                    arguments = rewritten;
                    continue;
                }
            }
            let management = self.management_finding(&call);
            let permit = Permit {
                tool: Arc::clone(&self.identity),
                arguments: arguments.clone(),
                notes: findings.iter().filter_map(|finding| finding.note.clone()).collect(),
                lifts_management: management.is_some(),
                limits: findings.iter().filter_map(|finding| finding.cause.limit.clone()).collect(),
            };
            return (permit, findings, management);
        }
    }

    /// Takes out the first rewrite that changes the arguments, unless some entry denies the call.
    fn first_rewrite<'f>(
        &self,
        call: &CallFacts<'_>,
        findings: &'f mut [Finding],
    ) -> Option<(&'f mut Finding, Json)> {
        if findings.iter().any(|finding| finding.decision == Some(Decision::Deny)) {
            return None;
        }
        let is_change = |new: &Json| self.is_too_large(new) || Tree::of(new) != *call.tree();
        findings
            .iter_mut()
            .find_map(|finding| finding.rewrite.take().filter(is_change).map(|new| (finding, new)))
    }

    fn is_too_large(&self, arguments: &Json) -> bool {
        scan::has_more_values(arguments.text(), self.most_values)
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
        let cause = Cause::of(format!("{why}{}", missed_allows(findings)));
        Finding {
            definition: Some(Json::of(&self.default)),
            ..Finding::new(DEFAULT, Decision::Ask, None, cause)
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
        (self.identity.needs_person && !is_direct && !is_exempt()).then(|| {
            let reason = "Its server wants a person to approve each call.".to_owned();
            Finding::new("requiresUserInteraction", Decision::Ask, Some(reason), Cause::default())
        })
    }

    fn management_finding(&self, call: &CallFacts<'_>) -> Option<Finding> {
        const OWN_FILES: &str = "It could reach the gateway's own files, which hold its policy and keys.";
        let (reason, cause) = match self.identity.upstream {
            _ if self.management == Decision::Allow => return None,
            Some(_) => (OWN_FILES.to_owned(), call.reach_of_own_files()?),
            None if self.is_management_tool => (call.io.loosens(call.arguments)?, Cause::bare(true)),
            None => return None,
        };
        Some(Finding::new("management", self.management, Some(reason), cause))
    }

    fn refuse_arguments(&self, why: &str) -> Judgement {
        let findings = vec![Finding::fault("arguments", format!("its arguments cannot be judged. {why}"))];
        Judgement { ruling: Ruling::Deny(self.refusal(findings.first(), &[])), findings, decisive: Some(0) }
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

/// Why the first few entries that could have allowed the call did not.
fn missed_allows(findings: &[Finding]) -> String {
    let missed = findings.iter().filter(|finding| finding.is_missed_allow).take(3);
    missed
        .map(|finding| format!(" The entry {:?} does not allow it. {}", finding.entry, finding.cause))
        .collect()
}
