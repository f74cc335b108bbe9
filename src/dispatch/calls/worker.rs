//! What a worker does for one call: the hooks before it, the run of a local tool, and the hooks after it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Target;
use crate::common::{Cancel, Slots};
use crate::dispatch::{Action, Asker, CallId, Event, Handle, Question, Run};
use crate::gate::{Caller, GateIo, Judgement, Permit, Ran, Remember, Uncounted};
use crate::home::Config;
use crate::home::register::LocalTool;
use crate::manage::{self, ConfigEditor};
use crate::os;
use crate::run::{self, Ledger, Produced, Runner, SystemIo};
use crate::wire::{Json, Outcome, RpcError};

pub struct Worker<'a> {
    pub id: CallId,
    pub caller: Arc<Caller>,
    pub config: Arc<Config>,
    pub processes: Slots,
    pub roots: Arc<Vec<String>>,
    pub handle: &'a Handle,
    pub cancel: Cancel,
}

impl Worker<'_> {
    /// If the grants cannot be saved, the yes still holds for this call, and the next one asks again.
    pub fn remember(&self, grants: &BTreeMap<String, Json>, remember: Remember) {
        let (ledger, principal) = (Ledger { home: &self.config.home }, self.caller.principal());
        if let Err(error) = ledger.update(&principal, |history| history.remember(grants, remember)) {
            os::note(format_args!("an approval is not remembered: {error}"));
        }
    }

    pub fn judge(&self, action: &Action) -> Judgement {
        self.with_io(action, |io| {
            action.policy.judge(&self.caller, action.input.clone(), action.is_direct, io)
        })
    }

    pub fn count(&self, action: &Action, permit: Permit) -> Result<Permit, Uncounted> {
        self.with_io(action, |io| action.policy.count(permit, io))
    }

    pub fn run(&self, Run { action, permit, .. }: &Run) -> Produced {
        let ask = |method: &str, params| {
            let (answer, answered) = crossbeam_channel::bounded(1);
            let question = Question { method: method.to_owned(), params, asker: Asker::Worker(answer) };
            self.handle.tell(Event::Question(self.id, question));
            answered.recv().unwrap_or_else(|_| Err(RpcError::internal("the call was cancelled")))
        };
        match &action.target {
            Target::Offer(offer) => self.runner().offer(offer, permit, &ask).into(),
            Target::Tool(tool) if tool.id == permit.tool().id => {
                let (home, journal) = (&self.config.home, self.handle.journal());
                if !LocalTool::is_management(&tool.id) {
                    return self.runner().tool(tool, permit, journal, &ask);
                }
                let editor = ConfigEditor::new(home, &self.caller, journal, self.handle);
                run::report(manage::run(permit, editor)).into()
            }
            _ => Err(RpcError::internal("the permit is for another tool")).into(),
        }
    }

    pub fn review(&self, Run { action, permit, .. }: &Run, ran: Ran) -> Outcome {
        self.with_io(action, |io| action.policy.review(&self.caller, permit, ran, io))
    }

    fn runner(&self) -> Runner<'_> {
        Runner { config: &self.config, processes: &self.processes, cancel: &self.cancel }
    }

    fn with_io<T>(&self, action: &Action, work: impl FnOnce(&dyn GateIo) -> T) -> T {
        work(&SystemIo {
            runner: self.runner(),
            caller: &self.caller,
            call_number: self.id.0,
            roots: &self.roots,
            loosens: &|arguments: &Json| manage::loosens(action.tool(), arguments, &self.config),
        })
    }
}
