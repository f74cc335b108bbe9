//! The policy gate: it decides whether a call may run, and what of its result may be seen.
//!
//! Nothing here does I/O. What a decision needs from outside comes through a [`GateIo`].
//!
//! To audit the gate, read in this order: `tool_policy` (which entries select a tool), `judge` (the decision),
//! `finding`, `condition`, `rule` and `verdict` (what each entry says), `consent` and `grant` (asking a person), and
//! `review` and `redact` (the result). `paths`, `resolve`, `glob` and `own_files` read the paths in a call,
//! `destinations` its addresses, and `history` the ledger.
#![forbid(unsafe_code)]

mod arguments;
mod caller;
mod claude_code;
mod condition;
mod consent;
mod destinations;
mod finding;
mod folders;
mod glob;
mod grant;
mod history;
mod hook;
mod judge;
mod own_files;
mod paths;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod provider;
mod redact;
mod resolve;
mod review;
mod rule;
mod tool_policy;
mod verdict;

pub use caller::{Caller, Front};
pub use consent::{ApprovalRequest, Consent, Reply};
pub use grant::Remember;
pub use history::{Grant, History, LedgerError, LedgerFault};
pub use hook::{HookCall, HookFault, HookOutput};
pub use judge::{Judgement, Permit, Ruling, Uncounted};
pub use redact::Redactor;
pub use resolve::Node;
pub use review::Ran;
pub use tool_policy::{Selected, ToolPolicy};

use crate::wire::Json;

/// The I/O that the gate needs, done for it. Each default does none, and fails closed.
pub trait GateIo {
    /// Runs hooks side by side. A hook that gets no result has failed.
    fn run_hooks(&self, _hooks: Vec<HookCall<'_>>) -> Vec<Result<HookOutput, HookFault>> {
        Vec::new()
    }

    /// What is at an absolute path.
    fn look(&self, _path: &str) -> Node {
        Node::Unknown
    }

    fn names_in(&self, _folder: &str) -> Vec<String> {
        Vec::new()
    }

    /// The folders that clients have given the tool's server as their roots.
    fn roots(&self) -> Vec<String> {
        Vec::new()
    }

    /// See [`Config::guarded_files`](crate::home::Config::guarded_files).
    fn own_files(&self) -> Vec<String> {
        vec!["/".to_owned()]
    }

    /// The caller's part of the ledger.
    fn history(&self) -> Result<History, LedgerError> {
        Err(LedgerError { path: "".into(), cause: LedgerFault::System("it was not read".into()) })
    }

    /// Changes that part, while no one else can.
    fn update_history(&self, _change: &mut dyn FnMut(&mut History)) -> Result<(), LedgerError> {
        self.history().map(drop)
    }

    /// For a management call that could loosen policy, what a person should know before approving it.
    fn loosens(&self, _arguments: &Json) -> Option<String> {
        Some("It may change the gateway's configuration.".to_owned())
    }
}

/// For a decision that needs no I/O.
pub struct NoIo;

impl GateIo for NoIo {}
