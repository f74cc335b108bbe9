//! The command line. A command's file uses `args`, `failure`, `output` and `shared`, which know no command.

mod args;
mod call;
mod completions;
mod console;
mod failure;
mod list;
mod login;
mod man;
mod output;
mod policy;
mod requires;
mod serve;
mod setup;
mod shared;

use std::process::ExitCode;

use self::args::{Args, Command};
use self::failure::Failure;

/// Every command is defined once, in its own file: its flags, its help and what it does.
const COMMANDS: &[&[&Command]] = &[
    &[&serve::SERVE, &list::LIST, &call::CALL, &console::CONSOLE, &login::LOGIN, &login::LOGOUT],
    setup::COMMANDS,
    policy::COMMANDS,
    &[&completions::COMPLETIONS, &man::MAN],
];

/// Runs the `toolfunnel` program with this process's arguments.
pub fn main() -> ExitCode {
    let done =
        Args::parse(COMMANDS.concat(), lexopt::Parser::from_env()).map_err(Failure::from).and_then(|args| {
            match args.help() {
                Some(help) => output::print(&help),
                None => (args.command.run)(&args),
            }
        });
    match done {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Usage(usage)) => {
            output::complain(&usage.to_string());
            return ExitCode::from(2);
        }
        Err(Failure::Error(message)) => output::complain(&message),
        Err(Failure::Reported) => {}
    }
    ExitCode::FAILURE
}
