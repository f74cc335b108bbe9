//! Reads a command line against the table of commands.

use std::cell::OnceCell;
use std::error::Error;
use std::ffi::OsString;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use lexopt::{Arg, Parser, ValueExt};

use super::command::{self, Command, Flag};
use super::gateway::OwnGateway;
use super::{Done, Failure};
use crate::catalog::nearest;

pub struct Args {
    pub command: &'static Command,
    /// The whole table. The first is the one without a name.
    pub commands: Vec<&'static Command>,
    pub operands: Vec<String>,
    /// What follows `--` when no command is named.
    pub program: Option<Vec<String>>,
    flags: Vec<(&'static str, OsString)>,
    /// What prints the help or the version, if one was asked for.
    help: Option<fn(&Args) -> Done>,
    pub(super) gateway: OnceCell<OwnGateway>,
}

impl Args {
    /// Reads the command line, in which flags may stand anywhere, and does what it asks.
    pub fn run(commands: Vec<&'static Command>, parser: Parser) -> Done {
        let mut args = Args {
            command: commands[0],
            commands,
            operands: Vec::new(),
            program: None,
            flags: Vec::new(),
            help: None,
            gateway: OnceCell::new(),
        };
        args.read(parser).map_err(|error| args.misuse(error))?;
        let is_own = |name| args.command.all_flags().any(|flag| flag.name == name);
        match (args.flags.iter().find(|(name, _)| !is_own(*name)), args.help) {
            (Some((name, _)), _) => Err(args.misuse(args.unknown_flag(name))),
            (None, Some(help)) => help(&args),
            (None, None) if args.command.takes(args.operands.len()) => (args.command.run)(&args),
            (None, None) => Err(args.misuse(format!("usage: toolfunnel {}", args.command.usage))),
        }
    }

    fn read(&mut self, mut parser: Parser) -> Result<(), Box<dyn Error>> {
        loop {
            let is_named = !self.command.name().is_empty();
            if !is_named
                && let Some(mut rest) = parser.try_raw_args()
                && rest.next_if(|word| word == "--").is_some()
            {
                self.program = Some(rest.map(|word| word.string()).collect::<Result<_, _>>()?);
            }
            match parser.next()? {
                None => return Ok(()),
                Some(Arg::Short('h')) => self.help = Some(command::short_help),
                Some(Arg::Long("help")) => self.help = Some(command::long_help),
                Some(Arg::Short('V') | Arg::Long("version")) => self.help = Some(command::version),
                Some(Arg::Short(letter)) => return Err(format!("unknown flag -{letter}").into()),
                Some(Arg::Long(name)) => {
                    // The flag may belong to a command that is yet to be named.
                    let others = self.commands.iter().flat_map(|other| other.all_flags());
                    let mut known = self.command.all_flags().chain(others);
                    let flag = known.find(|flag| flag.name == name).ok_or_else(|| self.unknown_flag(name))?;
                    let value = if flag.value.is_some() { parser.value()? } else { OsString::new() };
                    self.flags.push((flag.name, value));
                }
                Some(Arg::Value(word)) if is_named => self.operands.push(word.string()?),
                Some(Arg::Value(word)) if word == "help" => self.help = Some(command::long_help),
                Some(Arg::Value(word)) => self.command = self.named(&word.string()?)?,
            }
        }
    }

    fn named(&self, word: &str) -> Result<&'static Command, String> {
        let named = || self.commands[1..].iter().copied();
        let unknown =
            || format!("unknown command {word:?}{}", did_you_mean(word, named().map(Command::name), ""));
        named().find(|command| command.name() == word).ok_or_else(unknown)
    }

    fn unknown_flag(&self, name: &str) -> String {
        let known = self.command.all_flags().map(|flag| flag.name);
        format!("unknown flag --{name}{}", did_you_mean(name, known, "--"))
    }

    pub fn misuse(&self, cause: impl ToString) -> Failure {
        Failure::Usage { cause: cause.to_string(), invocation: self.command.invocation() }
    }

    pub fn has(&self, flag: &Flag) -> bool {
        self.flags.iter().any(|(name, _)| *name == flag.name)
    }

    pub fn paths(&self, flag: &Flag) -> Vec<PathBuf> {
        self.flags.iter().filter(|(name, _)| *name == flag.name).map(|(_, value)| value.into()).collect()
    }

    pub fn texts(&self, flag: &Flag) -> Vec<String> {
        self.paths(flag).iter().map(|value| value.to_string_lossy().into_owned()).collect()
    }

    /// The last value of `flag`.
    pub fn text(&self, flag: &Flag) -> Option<String> {
        self.texts(flag).pop()
    }

    pub fn value<T: FromStr<Err: fmt::Display>>(&self, flag: &Flag) -> Result<Option<T>, Failure> {
        let Some(text) = self.text(flag) else { return Ok(None) };
        text.parse().map(Some).map_err(|error| self.misuse(format!("--{} {text:?}: {error}", flag.name)))
    }
}

fn did_you_mean<'a>(word: &str, known: impl Iterator<Item = &'a str>, prefix: &str) -> String {
    nearest(word, known).first().map(|near| format!("; did you mean {prefix}{near}?")).unwrap_or_default()
}
