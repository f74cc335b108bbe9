//! The commands by which an operator steers policy.

mod explain;
mod grants;
mod log;
mod pin;
mod tickets;
mod wrap;

use super::args::Command;

pub const COMMANDS: &[&Command] = &[
    &explain::EXPLAIN,
    &tickets::APPROVE,
    &tickets::DENY,
    &grants::GRANTS,
    &pin::PIN,
    &log::LOG,
    &wrap::WRAP,
];
