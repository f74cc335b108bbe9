//! Every change to the configuration, as one function each, and the `tf_*` tools that offer them to the agent.

mod snapshot;
pub mod tickets;
mod tools;

use std::sync::Arc;

pub use snapshot::{Counter, Gateway, Snapshot, Wait};
pub use tools::{loosens, run, tools};

use crate::gate::Caller;
use crate::home::Home;
use crate::journal::Journal;

/// What a change is made with, and by whom.
pub struct Desk<'a> {
    pub home: &'a Home,
    pub caller: &'a Arc<Caller>,
    pub journal: &'a Journal,
    pub gateway: &'a dyn Gateway,
}
