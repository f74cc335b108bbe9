//! What a worker does for one call: the hooks before it, the run of a local tool, and the hooks after it.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Call, CallId};
use crate::common::{Cancel, Slots};
use crate::dispatch::Handle;
use crate::dispatch::context::Context;
use crate::dispatch::event::Event;
use crate::dispatch::questions::{Asker, Question};
use crate::dispatch::route::{Action, Local};
use crate::gate::{Caller, GateIo, Judgement, Permit, Ran, Remember, ToolPolicy, Uncounted};
use crate::home::Config;
use crate::home::register::LocalTool;
use crate::manage::{self, ConfigEditor};
use crate::os;
use crate::run::{self, Ledger, Produced, Runner, SystemIo};
use crate::wire::{Json, Outcome, RpcError};

pub struct CallWorker {
    id: CallId,
    config: Arc<Config>,
    processes: Slots,
    caller: Arc<Caller>,
    policy: Arc<ToolPolicy>,
    roots: Arc<Vec<String>>,
}

impl CallWorker {
    pub fn new(call: &Call, action: &Action, processes: &Slots, cx: &Context) -> CallWorker {
        CallWorker {
            id: call.id,
            config: Arc::clone(&cx.config),
            processes: processes.clone(),
            caller: Arc::clone(&call.caller),
            policy: Arc::clone(&action.policy),
            roots: Arc::clone(&cx.roots),
        }
    }

    /// If the grants cannot be saved, the yes still holds for this call, and the next one asks again.
    pub fn remember(&self, grants: &BTreeMap<String, Json>, remember: Remember) {
        let ledger = Ledger { home: &self.config.home };
        if let Err(error) =
            ledger.update(&self.caller.principal(), |history| history.remember(grants, remember))
        {
            os::note(format_args!("an approval is not remembered: {error}"));
        }
    }

    pub fn judge(&self, input: Json, is_direct: bool, cancel: &Cancel) -> Judgement {
        self.with_io(cancel, |io| self.policy.judge(&self.caller, input, is_direct, io))
    }

    pub fn count(&self, permit: Permit, cancel: &Cancel) -> Result<Permit, Uncounted> {
        self.with_io(cancel, |io| self.policy.count(permit, io))
    }

    pub fn run(&self, target: &Local, permit: &Permit, handle: &Handle, cancel: &Cancel) -> Produced {
        let ask = |method: &str, params| {
            let (answer, answered) = crossbeam_channel::bounded(1);
            let question = Question { method: method.to_owned(), params, asker: Asker::Worker(answer) };
            handle.tell(Event::Question(self.id, question));
            answered.recv().unwrap_or_else(|_| Err(RpcError::internal("the call was cancelled")))
        };
        match target {
            Local::Tool(tool) if tool.id != permit.tool().id => {
                Err(RpcError::internal("the permit is for another tool")).into()
            }
            Local::Tool(tool) if LocalTool::is_management(&tool.id) => {
                let editor = ConfigEditor::new(&self.config.home, &self.caller, handle.journal(), handle);
                run::report(manage::run(permit, editor)).into()
            }
            Local::Tool(tool) => self.runner(cancel).tool(tool, permit, handle.journal(), &ask),
            Local::Offer(offer) => self.runner(cancel).offer(offer, permit, &ask).into(),
        }
    }

    pub fn review(&self, permit: &Permit, ran: Ran, cancel: &Cancel) -> Outcome {
        self.with_io(cancel, |io| self.policy.review(&self.caller, permit, ran, io))
    }

    fn runner<'a>(&'a self, cancel: &'a Cancel) -> Runner<'a> {
        Runner { config: &self.config, processes: &self.processes, cancel }
    }

    fn with_io<T>(&self, cancel: &Cancel, work: impl FnOnce(&dyn GateIo) -> T) -> T {
        let loosens = |arguments: &Json| manage::loosens(self.policy.tool(), arguments, &self.config);
        work(&SystemIo {
            runner: self.runner(cancel),
            caller: &self.caller,
            call_number: self.id.0,
            roots: &self.roots,
            loosens: &loosens,
        })
    }
}
