//! The command line. A command's file uses `shared`, which knows no command.

mod call;
mod completions;
mod console;
mod list;
mod login;
mod man;
mod policy;
mod requires;
mod serve;
mod setup;
mod shared;

use std::process::ExitCode;

use self::shared::{Args, Command, Failure};

/// Every command is defined once, in its own file: its flags, its help and what it does.
const COMMANDS: &[&[&Command]] = &[
    &[&serve::SERVE, &list::LIST, &call::CALL, &console::CONSOLE, &login::LOGIN, &login::LOGOUT],
    setup::COMMANDS,
    policy::COMMANDS,
    &[&completions::COMPLETIONS, &man::MAN],
];

/// Runs the `toolfunnel` program with this process's arguments.
pub fn main() -> ExitCode {
    let done = Args::run(COMMANDS.concat(), lexopt::Parser::from_env());
    done.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
