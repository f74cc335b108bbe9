//! The commands by which an operator steers policy.

mod explain;
mod forget;
mod grants;
mod log;
mod pin;
mod preset;
mod tickets;
mod wrap;

use super::shared::Command;

pub const COMMANDS: &[&Command] = &[
    &preset::PRESET,
    &explain::EXPLAIN,
    &tickets::APPROVE,
    &tickets::DENY,
    &grants::GRANTS,
    &forget::FORGET,
    &pin::PIN,
    &log::LOG,
    &wrap::WRAP,
];
