//! The commands by which an operator steers policy.

use super::args::Command;

pub const COMMANDS: &[&Command] = &[];
