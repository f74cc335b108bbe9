//! The commands by which an operator steers policy.

mod explain;
mod log;
mod pin;
mod tickets;
mod wrap;

use std::sync::Arc;

use super::Done;
use super::args::{Args, Command};
use crate::gate::{Caller, Front};
use crate::manage::ConfigEditor;

pub const COMMANDS: &[&Command] =
    &[&explain::EXPLAIN, &tickets::APPROVE, &tickets::DENY, &pin::PIN, &log::LOG, &wrap::WRAP];

impl Args {
    /// Does `work` as the operator, with a gateway of this command's own.
    pub(super) fn with_editor(&self, work: impl FnOnce(&ConfigEditor<'_>) -> Done) -> Done {
        let (home, gateway) = (self.home()?, self.gateway()?);
        let (caller, handle) = (Arc::new(Caller::local(Front::Cli, self.profiles())), gateway.handle());
        work(&ConfigEditor { home: &home, caller: &caller, journal: handle.journal(), gateway: handle })
    }
}

/// `1 tool`, `2 tools`
pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
