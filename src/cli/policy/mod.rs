//! The commands by which an operator steers policy.

mod explain;
mod log;
mod pin;
mod tickets;
mod wrap;

use super::args::Command;

pub const COMMANDS: &[&Command] =
    &[&explain::EXPLAIN, &tickets::APPROVE, &tickets::DENY, &pin::PIN, &log::LOG, &wrap::WRAP];
