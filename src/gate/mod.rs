//! The policy gate: it decides whether a call may run, and what of its result may be seen.
//!
//! Nothing here does I/O. What a decision needs from outside comes through a [`GateIo`]. To audit the gate, read
//! `tool_policy` (which entries apply), `judge` (the decision), `rule` and `verdict` (what each entry says),
//! `consent`, and then `review` and `redact` (the result).
#![forbid(unsafe_code)]

mod caller;
mod consent;
mod judge;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod redact;
mod review;
mod rule;
mod tool_policy;
mod verdict;

use std::path::{Path, PathBuf};

pub use caller::{Caller, Front};
pub use consent::{ApprovalRequest, Consent, Reply};
pub use judge::{Judgement, Permit, Ruling};
pub use redact::Redactor;
pub use review::Ran;
pub use tool_policy::{Selected, ToolPolicy};
pub use verdict::HookOutput;

use crate::home::manifest::Hook;
use crate::wire::{Json, Object};

/// A hook to run, with the part of its input that the gate knows.
pub struct HookCall<'a> {
    pub hook: &'a Hook,
    pub input: Object,
}

/// The I/O that the gate needs, done for it.
pub trait GateIo {
    /// Runs hooks side by side. An error says why a hook has no output, completing "the hook …".
    fn hear(&self, hooks: Vec<HookCall<'_>>) -> Vec<Result<HookOutput, String>>;

    /// Where an absolute path leads once links are followed, or `None` if that cannot be told.
    fn resolve(&self, path: &Path) -> Option<PathBuf>;

    /// For a management call that could loosen policy, what a person should know before approving it.
    fn loosens(&self, arguments: &Json) -> Option<String>;
}

/// For a decision that needs no I/O. Should it be asked after all, the call fails closed.
pub struct NoIo;

impl GateIo for NoIo {
    fn hear(&self, hooks: Vec<HookCall<'_>>) -> Vec<Result<HookOutput, String>> {
        hooks.iter().map(|_| Err("could not be run".to_owned())).collect()
    }

    fn resolve(&self, _path: &Path) -> Option<PathBuf> {
        None
    }

    fn loosens(&self, _arguments: &Json) -> Option<String> {
        Some("It may change the gateway's configuration.".to_owned())
    }
}
