//! What defines a command, and the help that is written from that.

use super::{Args, Done, output};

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

    pub fn usage(&self) -> String {
        format!("--{} {}", self.name, self.value.unwrap_or_default())
    }
}

/// Every command takes it.
pub const CONFIG_DIR: Flag = Flag::value(
    "config-dir",
    "DIR",
    "The config home [default: $TOOLFUNNEL_HOME, else ~/.config/toolfunnel]",
);

pub struct Command {
    /// Its name and its operands. The last may be `[OPTIONAL]`, `REPEATED...` or `(ONE | OTHER)`.
    pub usage: &'static str,
    pub summary: &'static str,
    /// What `--help` adds to `-h`: details and examples.
    pub details: &'static str,
    pub flags: &'static [&'static Flag],
    pub run: fn(&Args) -> Done,
}

impl Command {
    /// Empty for the command that runs when none is named.
    pub fn name(&self) -> &'static str {
        self.usage.split([' ', '[']).next().unwrap_or_default()
    }

    fn operands(&self) -> &'static str {
        self.usage[self.name().len()..].trim_start()
    }

    pub(super) fn takes(&self, count: usize) -> bool {
        let operands = self.operands();
        let plain = operands.split(['[', '(']).next().unwrap_or_default().split_whitespace();
        let least = plain.count() + usize::from(operands.contains('('));
        let most =
            if operands.contains("...") { usize::MAX } else { least + usize::from(operands.contains('[')) };
        (least..=most).contains(&count)
    }

    pub fn all_flags(&self) -> impl Iterator<Item = &'static Flag> {
        self.flags.iter().copied().chain([&CONFIG_DIR])
    }

    pub(super) fn invocation(&self) -> String {
        format!("toolfunnel {}", self.name()).trim_end().to_owned()
    }

    pub fn synopsis(&self) -> String {
        format!("{} [FLAGS] {}", self.invocation(), self.operands()).trim_end().to_owned()
    }
}

pub(super) fn short_help(Args { command, commands, .. }: &Args) -> Done {
    output::print(format!("{}\n\nUsage: {}", command.summary, command.synopsis()))?;
    if command.name().is_empty() {
        output::print("\nCommands:")?;
        output::table(commands[1..].iter().map(|named| ["", named.name(), named.summary]))?;
    }
    output::print("\nFlags:")?;
    let flags = command.all_flags().map(|flag| (flag.usage(), flag.help)).chain([
        ("-h, --help".to_owned(), "Print short help, or long help with examples"),
        ("-V, --version".to_owned(), "Print the version"),
    ]);
    output::table(flags.map(|(usage, help)| [String::new(), usage, help.to_owned()]))
}

pub(super) fn long_help(args: &Args) -> Done {
    short_help(args)?;
    output::print(format!("\n{}", args.command.details))
}

pub(super) fn version(_: &Args) -> Done {
    output::print(concat!("toolfunnel ", env!("CARGO_PKG_VERSION")))
}
