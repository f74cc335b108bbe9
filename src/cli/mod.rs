//! The command line.

mod args;
mod call;
mod list;
mod login;
mod output;
mod policy;
mod serve;
mod setup;

use std::process::ExitCode;

use self::args::{Args, Command, Flag, Usage};
use crate::dispatch::{Gateway, Options, Start};
use crate::home::{Home, Overrides};

/// Every command is defined once, in its own file: its flags, its help and what it does.
const COMMANDS: &[&[&Command]] = &[
    &[&serve::SERVE, &list::LIST, &call::CALL, &login::LOGIN, &login::LOGOUT],
    setup::COMMANDS,
    policy::COMMANDS,
];

/// Why a command ends with a code other than 0.
enum Failure {
    /// The command line is at fault: code 2.
    Usage(Usage),
    /// Code 1, with this message.
    Error(String),
    /// Code 1; the command has said all there is to say.
    Reported,
}

impl From<String> for Failure {
    fn from(message: String) -> Failure {
        Failure::Error(message)
    }
}

impl From<Usage> for Failure {
    fn from(usage: Usage) -> Failure {
        Failure::Usage(usage)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Failure {
        Failure::Error(error.to_string())
    }
}

type Done = Result<(), Failure>;

const CONFIG_DIR: Flag = Flag::value(
    "config-dir",
    "DIR",
    "The config home [default: $TOOLFUNNEL_HOME, else ~/.config/toolfunnel]",
);
const PROFILE: Flag = Flag::value("profile", "NAME", "Use only the tools of this profile");
const JSON: Flag = Flag::switch("json", "Print JSON");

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

impl Args {
    fn home(&self) -> Result<Home, String> {
        Home::locate(self.path(&CONFIG_DIR))
    }

    fn profiles(&self) -> Vec<String> {
        self.values(&PROFILE).map(|name| name.to_string_lossy().into_owned()).collect()
    }

    /// A gateway for this command alone, which starts only the upstreams that the command turns out to need.
    fn gateway(&self) -> Result<Gateway, Failure> {
        let overrides = Overrides { mcp_configs: self.mcp_configs()?, ..Overrides::default() };
        Ok(Gateway::start(self.home()?, Options { overrides, start: Start::OnDemand, ..Options::default() })?)
    }
}
