//! `toolfunnel man`: the manual page, made from the table of commands.

use super::shared::{Args, CONFIG_DIR, Command, Done, Flag, output};

pub const MAN: Command = Command {
    usage: "man",
    summary: "Print the manual page, in roff",
    details: "Example:
  mkdir -p ~/.local/share/man/man1
  toolfunnel man > ~/.local/share/man/man1/toolfunnel.1",
    flags: &[],
    run,
};

fn run(args: &Args) -> Done {
    let (serve, commands) = (args.commands[0], &args.commands[1..]);
    let mut page = format!(".TH TOOLFUNNEL 1 \"\" \"toolfunnel {}\"\n", env!("CARGO_PKG_VERSION"));
    page += ".SH NAME\ntoolfunnel \\- a gateway for MCP servers\n";
    page += &format!(".SH SYNOPSIS\n{}", roff(&serve.synopsis()));
    page += &format!(".SH DESCRIPTION\n{}{}.SH COMMANDS\n", section(serve), flag(&CONFIG_DIR));
    for command in commands {
        page += &format!(".SS\n{}{}", roff(&command.synopsis()), section(command));
    }
    output::print(page)
}

fn section(command: &Command) -> String {
    // Examples and tables keep their lines, and other paragraphs are filled.
    let paragraph = |text: &str| match roff(text) {
        lines if text.contains("\n  ") => format!(".PP\n.nf\n{lines}.fi\n"),
        lines => format!(".PP\n{lines}"),
    };
    let details = String::from_iter(command.details.split("\n\n").map(paragraph));
    roff(command.summary) + &details + &String::from_iter(command.flags.iter().copied().map(flag))
}

fn flag(flag: &Flag) -> String {
    format!(".TP\n.B\n{}{}", roff(flag.usage().trim_end()), roff(flag.help))
}

/// Lines that roff takes as text, whatever they start with.
fn roff(text: &str) -> String {
    let escaped = |letter: char| match letter {
        '-' => r"\-".to_owned(),
        '\\' | '\'' | '`' | '~' | '^' | '\u{80}'.. => format!(r"\[u{:04X}]", u32::from(letter)),
        _ => letter.to_string(),
    };
    text.lines().map(|line| format!("\\&{}\n", String::from_iter(line.chars().map(escaped)))).collect()
}
