//! The phases that policy has a say in: the gate before a call, the run itself, and the review of its result.

use std::sync::Arc;

use super::call::CallId;
use super::event::{Event, Work};
use super::record::{Grounds, has_room_for};
use super::route::{Action, Target};
use super::{Dispatcher, Handle};
use crate::catalog::Identity;
use crate::common::{Cancel, Slots};
use crate::gate::{Caller, GateIo, Judgement, NoIo, Permit, Ran, Ruling, ToolPolicy};
use crate::home::Config;
use crate::home::register::LocalTool;
use crate::manage::{self, ConfigEditor};
use crate::run::{self, Produced, Runner, SystemIo};
use crate::wire::{Json, Object, Outcome, RpcError, content};

/// What a job needs to run things for one call.
struct Setting {
    id: CallId,
    config: Arc<Config>,
    processes: Slots,
    caller: Arc<Caller>,
    policy: Arc<ToolPolicy>,
}

impl Setting {
    fn runner<'a>(&'a self, cancel: &'a Cancel) -> Runner<'a> {
        Runner { config: &self.config, processes: &self.processes, cancel }
    }

    fn with_io<T>(&self, cancel: &Cancel, errand: impl FnOnce(&dyn GateIo) -> T) -> T {
        let loosens = |arguments: &Json| manage::loosens(self.policy.tool(), arguments, &self.config);
        errand(&SystemIo {
            runner: self.runner(cancel),
            caller: &self.caller,
            call_number: self.id.0,
            loosens: &loosens,
        })
    }

    /// Runs what is not at an upstream.
    fn run(&self, target: &Target, permit: &Permit, handle: &Handle, cancel: &Cancel) -> Produced {
        let ask = |method: &str, params| {
            let (answer, answered) = crossbeam_channel::bounded(1);
            handle.tell(Event::Call(self.id, Work::Asks { method: method.to_owned(), params, answer }));
            answered.recv().unwrap_or_else(|_| Err(RpcError::internal("the call was cancelled")))
        };
        match target {
            Target::Local(tool) if LocalTool::is_management(&tool.id) => {
                let editor = ConfigEditor {
                    home: &self.config.home,
                    caller: &self.caller,
                    journal: handle.journal(),
                    gateway: handle,
                };
                run::report(manage::run(&tool.id, permit, &editor)).into()
            }
            Target::Local(tool) => self.runner(cancel).tool(tool, permit, &ask),
            Target::Offer(offer) => self.runner(cancel).offer(offer, permit, &ask).into(),
            Target::Upstream { .. } => unreachable!("such a call is forwarded"),
        }
    }
}

impl Dispatcher {
    pub(super) fn policy(&self, tool: &Identity) -> Arc<ToolPolicy> {
        let mut policies = self.policies.borrow_mut();
        let key = &tool.id;
        // A tool that a wrapped upstream did not list may have the id of one that it did.
        if let Some(policy) = policies.get(key).filter(|policy| policy.identity == *tool) {
            return Arc::clone(policy);
        }
        let policy = Arc::new(ToolPolicy::new(&self.config, tool));
        if has_room_for(key, policies.len()) {
            policies.insert(key.clone(), Arc::clone(&policy));
        }
        policy
    }

    fn setting(&self, id: CallId) -> Option<Setting> {
        let call = self.calls.get(&id)?;
        let (config, caller) = (Arc::clone(&self.config), Arc::clone(&call.caller));
        Some(Setting {
            id,
            config,
            processes: self.processes.clone(),
            caller,
            policy: Arc::clone(&call.action.as_ref()?.policy),
        })
    }

    pub(super) fn judge(&mut self, id: CallId, action: Action) {
        if let Err(error) = self.check_state(id, &action) {
            return self.finish(id, Err(error));
        }
        let Some(call) = self.calls.get_mut(&id) else { return };
        call.waiting_since = None;
        let Action { policy, input, .. } = call.action.insert(action);
        let input = input.clone();
        if policy.is_quick(&input) {
            let judgement = policy.judge(&call.caller, input, &NoIo);
            return self.on_judged(id, judgement);
        }
        let Some(setting) = self.setting(id) else { return };
        self.work(id, move |_, cancel| {
            Work::Judged(Box::new(
                setting.with_io(cancel, |io| setting.policy.judge(&setting.caller, input, io)),
            ))
        });
    }

    pub(super) fn on_judged(&mut self, id: CallId, Judgement { ruling, findings, decisive }: Judgement) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        let finding = decisive.map(|at| &findings[at]);
        let grounds = Grounds {
            entry: finding.map_or("default", |finding| &finding.entry).to_owned(),
            reason: finding.and_then(|finding| finding.reason.clone()),
        };
        match (ruling, call.consent.take()) {
            (Ruling::Allow(permit), _) => self.permit(id, permit, &grounds),
            (Ruling::Deny(refusal), _) => self.deny(id, &refusal.message, &grounds),
            (Ruling::Ask(request), None) => self.seek_approval(id, request, grounds),
            (Ruling::Ask(request), Some(consent)) => match request.grant(&consent) {
                Ok(permit) => self.permit(id, permit, &grounds),
                Err(changed) => {
                    let message = format!(
                        "{} is refused: its arguments changed after they were approved.",
                        changed.tool
                    );
                    self.deny(id, &message, &grounds);
                }
            },
        }
    }

    pub(super) fn deny(&mut self, id: CallId, message: &str, grounds: &Grounds) {
        self.record_decision(id, "deny", grounds, None);
        self.refuse(id, message);
    }

    pub(super) fn permit(&mut self, id: CallId, permit: Permit, grounds: &Grounds) {
        self.record_decision(id, "allow", grounds, Some(permit.arguments()));
        let Some(call) = self.calls.get_mut(&id) else { return };
        call.permit = Some((permit.clone(), self.now));
        let local = call
            .action
            .as_ref()
            .map(|action| &action.target)
            .filter(|target| !matches!(target, Target::Upstream { .. }));
        let Some(target) = local.cloned() else { return self.forward(id, Object::new()) };
        let Some(setting) = self.setting(id) else { return };
        self.work(id, move |handle, cancel| Work::Ran(setting.run(&target, &permit, handle, cancel)));
    }

    /// Takes a call that has run to its reply.
    pub(super) fn review(&mut self, id: CallId, outcome: Outcome, details: Object) {
        let has_failed = content::has_failed(&outcome);
        let run = self.record_run(id, if has_failed { "failed" } else { "ok" });
        let Some(call) = self.calls.get(&id) else { return };
        let (Some(action), Some((permit, duration_ms))) = (&call.action, run) else {
            return self.finish(id, outcome);
        };
        if !action.policy.reviews(&call.caller, &permit) {
            return self.finish(id, outcome);
        }
        let is_quick = action.policy.reviews_quickly(&call.caller, &outcome);
        let ran = Ran {
            outcome,
            method: call.method.clone(),
            details,
            duration_ms,
            is_schema_bound: action.is_direct,
        };
        if is_quick {
            let reviewed = action.policy.review(&call.caller, &permit, ran, &NoIo);
            return self.finish(id, reviewed);
        }
        let Some(setting) = self.setting(id) else { return };
        self.withdraw_questions(id);
        self.work(id, move |_, cancel| {
            Work::Done(setting.with_io(cancel, |io| setting.policy.review(&setting.caller, &permit, ran, io)))
        });
    }
}
