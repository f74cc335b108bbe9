//! Reads a command line against the table of commands, and writes the help from the same table.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use lexopt::{Arg, Parser};

use super::failure::{Done, Usage};
use crate::catalog::nearest;

pub struct Flag {
    pub name: &'static str,
    /// What its value is called, if it takes one.
    pub value: Option<&'static str>,
    pub help: &'static str,
}

impl Flag {
    pub const fn switch(name: &'static str, help: &'static str) -> Flag {
        Flag { name, value: None, help }
    }

    pub const fn value(name: &'static str, value: &'static str, help: &'static str) -> Flag {
        Flag { name, value: Some(value), help }
    }
}

/// Every command takes it.
pub const CONFIG_DIR: Flag = Flag::value(
    "config-dir",
    "DIR",
    "The config home [default: $TOOLFUNNEL_HOME, else ~/.config/toolfunnel]",
);

pub struct Command {
    /// Empty for the command that runs when none is named.
    pub name: &'static str,
    /// As the usage line shows them.
    pub operands: &'static str,
    pub operand_count: RangeInclusive<usize>,
    pub summary: &'static str,
    /// What `--help` adds to `-h`: details and examples.
    pub details: &'static str,
    pub flags: &'static [&'static Flag],
    pub run: fn(&Args) -> Done,
}

impl Command {
    pub fn all_flags(&self) -> impl Iterator<Item = &'static Flag> {
        self.flags.iter().copied().chain([&CONFIG_DIR])
    }

    pub fn usage(&self) -> String {
        format!("{} [FLAGS] {}", self.invocation(), self.operands).trim_end().to_owned()
    }

    fn invocation(&self) -> String {
        format!("toolfunnel {}", self.name).trim_end().to_owned()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum HelpKind {
    ShortHelp,
    LongHelp,
    Version,
}

pub struct Args {
    pub command: &'static Command,
    pub operands: Vec<String>,
    /// What follows `--` when no command is named.
    pub program: Option<Vec<String>>,
    commands: Vec<&'static Command>,
    flags: Vec<(String, OsString)>,
    wanted_help: Option<HelpKind>,
}

impl Args {
    /// Flags may stand anywhere. The first of `commands` is the one without a name.
    pub fn parse(commands: Vec<&'static Command>, mut parser: Parser) -> Result<Args, Usage> {
        let mut args = Args {
            command: commands[0],
            operands: Vec::new(),
            program: None,
            commands,
            flags: Vec::new(),
            wanted_help: None,
        };
        args.read(&mut parser).map_err(|error| args.misuse(error.to_string()))?;
        let command = args.command;
        if let Some((name, _)) =
            args.flags.iter().find(|(name, _)| command.all_flags().all(|flag| flag.name != name))
        {
            let hint = did_you_mean(name, command.all_flags().map(|flag| flag.name), "--");
            return Err(args.misuse(format!("unknown flag --{name}{hint}")));
        }
        if args.wanted_help.is_none() && !command.operand_count.contains(&args.operands.len()) {
            return Err(args.misuse(format!("usage: {} {}", command.invocation(), command.operands)));
        }
        Ok(args)
    }

    fn read(&mut self, parser: &mut Parser) -> Result<(), lexopt::Error> {
        use lexopt::ValueExt;
        loop {
            if self.command.name.is_empty()
                && let Some(mut rest) = parser.try_raw_args()
                && rest.next_if(|word| word == "--").is_some()
            {
                self.program = Some(rest.map(|word| word.string()).collect::<Result<_, _>>()?);
            }
            match parser.next()? {
                None => return Ok(()),
                Some(Arg::Short('h')) => self.wanted_help = Some(HelpKind::ShortHelp),
                Some(Arg::Long("help")) => self.wanted_help = Some(HelpKind::LongHelp),
                Some(Arg::Short('V') | Arg::Long("version")) => self.wanted_help = Some(HelpKind::Version),
                Some(Arg::Short(letter)) => return Err(format!("unknown flag -{letter}").into()),
                Some(Arg::Long(name)) => {
                    let name = name.to_owned();
                    let mut known = [self.command]
                        .into_iter()
                        .chain(self.commands.iter().copied())
                        .flat_map(Command::all_flags);
                    let value = match known.find(|flag| flag.name == name) {
                        Some(Flag { value: Some(_), .. }) => parser.value()?,
                        Some(_) => OsString::new(),
                        None => {
                            let hint =
                                did_you_mean(&name, self.command.all_flags().map(|flag| flag.name), "--");
                            return Err(format!("unknown flag --{name}{hint}").into());
                        }
                    };
                    self.flags.push((name, value));
                }
                Some(Arg::Value(word)) if self.command.name.is_empty() => {
                    self.name_command(&word.string()?)?
                }
                Some(Arg::Value(word)) => self.operands.push(word.string()?),
            }
        }
    }

    fn name_command(&mut self, word: &str) -> Result<(), String> {
        let named = self.commands[1..].iter().copied();
        match named.clone().find(|command| command.name == word) {
            Some(command) => self.command = command,
            None if word == "help" => self.wanted_help = Some(HelpKind::LongHelp),
            None => {
                return Err(format!(
                    "unknown command {word:?}{}",
                    did_you_mean(word, named.map(|command| command.name), "")
                ));
            }
        }
        Ok(())
    }

    /// The whole table. The first is the one without a name.
    pub fn commands(&self) -> &[&'static Command] {
        &self.commands
    }

    pub fn misuse(&self, cause: impl Into<String>) -> Usage {
        Usage { cause: cause.into(), invocation: self.command.invocation() }
    }

    pub fn has(&self, flag: &Flag) -> bool {
        self.values(flag).next().is_some()
    }

    pub fn values(&self, flag: &Flag) -> impl Iterator<Item = &OsStr> {
        self.flags.iter().filter(|(name, _)| name == flag.name).map(|(_, value)| value.as_os_str())
    }

    pub fn path(&self, flag: &Flag) -> Option<PathBuf> {
        self.values(flag).last().map(PathBuf::from)
    }

    pub fn value<T: FromStr<Err: fmt::Display>>(&self, flag: &Flag) -> Result<Option<T>, Usage> {
        let parse = |value: &OsStr| {
            value
                .to_string_lossy()
                .parse()
                .map_err(|error| self.misuse(format!("--{} {value:?}: {error}", flag.name)))
        };
        self.values(flag).last().map(parse).transpose()
    }

    /// The text to print in place of running the command, if any was asked for.
    pub fn help(&self) -> Option<String> {
        let (wanted_help, command) = (self.wanted_help?, self.command);
        if wanted_help == HelpKind::Version {
            return Some(format!("toolfunnel {}", env!("CARGO_PKG_VERSION")));
        }
        let mut sections = vec![command.summary.to_owned(), format!("Usage: {}", command.usage())];
        if command.name.is_empty() {
            let rows = self.commands[1..].iter().map(|command| (command.name.to_owned(), command.summary));
            sections.push(format!("Commands:\n{}", columns(rows.collect())));
        }
        let flags = command
            .all_flags()
            .map(|flag| (format!("--{} {}", flag.name, flag.value.unwrap_or_default()), flag.help));
        let help_flags = [
            ("-h, --help", "Print short help, or long help with examples"),
            ("-V, --version", "Print the version"),
        ];
        sections.push(format!(
            "Flags:\n{}",
            columns(flags.chain(help_flags.map(|(names, help)| (names.to_owned(), help))).collect())
        ));
        sections.extend((wanted_help == HelpKind::LongHelp).then(|| command.details.to_owned()));
        Some(sections.join("\n\n"))
    }
}

fn did_you_mean<'a>(word: &str, known: impl Iterator<Item = &'a str>, prefix: &str) -> String {
    nearest(word, known).first().map(|near| format!("; did you mean {prefix}{near}?")).unwrap_or_default()
}

fn columns(rows: Vec<(String, &str)>) -> String {
    let width = rows.iter().map(|(left, _)| left.len()).max().unwrap_or(0);
    rows.iter().map(|(left, right)| format!("  {left:width$}  {right}")).collect::<Vec<_>>().join("\n")
}
