//! The commands that set a gateway up and look after it.

use super::args::Command;

pub const COMMANDS: &[&Command] = &[];
