//! `toolfunnel completions`: a script for the shell, made from the table of commands.

use super::shared::{Args, Command, Done, Flag, output};

pub const COMPLETIONS: Command = Command {
    usage: "completions bash|zsh|fish",
    summary: "Print the script that completes commands and flags in a shell",
    details: "Make the folder first if it is missing.

Examples:
  toolfunnel completions bash > ~/.local/share/bash-completion/completions/toolfunnel
  toolfunnel completions zsh > ~/.zfunc/_toolfunnel
  toolfunnel completions fish > ~/.config/fish/completions/toolfunnel.fish",
    flags: &[],
    run,
};

fn run(args: &Args) -> Done {
    output::print(match args.operands[0].as_str() {
        "bash" => bash(&args.commands),
        "zsh" => zsh(&args.commands),
        "fish" => fish(&args.commands),
        other => return Err(args.misuse(format!("{other:?} is not bash, zsh or fish"))),
    })
}

/// In single quotes, in a way that all three shells read alike.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn names(commands: &[&Command], separator: &str) -> String {
    Vec::from_iter(commands[1..].iter().map(|command| command.name())).join(separator)
}

/// Shell code that sets `$command` to the first of `words` that names one, and then runs that command's arm.
fn choose(commands: &[&Command], words: &str, arm: impl Fn(&Command) -> String) -> String {
    let case = |command: &&Command| format!("    '{}') {} ;;\n", command.name(), arm(command));
    let (arms, names) = (String::from_iter(commands.iter().map(case)), names(commands, "|"));
    format!(
        "  local word command=\n  for word in {words}; do\n    case $word in {names}) command=$word; break ;; esac\n  done\n  \
         case $command in\n{arms}  esac\n"
    )
}

fn bash(commands: &[&Command]) -> String {
    let arm = |command: &Command| {
        let flags = String::from_iter(command.all_flags().map(|flag| format!("--{} ", flag.name)));
        let subcommands = if command.name().is_empty() { names(commands, " ") } else { String::new() };
        format!("flags='{flags}--help' commands='{subcommands}'")
    };
    format!(
        "_toolfunnel() {{\n  local flags commands typed=${{COMP_WORDS[COMP_CWORD]}}\n{}  \
         [[ $typed == -* ]] && commands=$flags\n  COMPREPLY=($(compgen -W \"$commands\" -- \"$typed\"))\n}}\n\
         complete -o default -F _toolfunnel toolfunnel",
        choose(commands, r#""${COMP_WORDS[@]:1:COMP_CWORD-1}""#, arm)
    )
}

fn zsh(commands: &[&Command]) -> String {
    let flag = |Flag { name, value, help }: &Flag| {
        let help = help.replace('[', r"\[").replace(']', r"\]");
        let value = value.map(|value| format!(":{}:_files", value.replace(':', r"\:")));
        quoted(&format!("*--{name}[{help}]{}", value.unwrap_or_default()))
    };
    let subcommands = format!("'1:command:({})'", names(commands, " "));
    let arm = |command: &Command| {
        let operands = if command.name().is_empty() { &subcommands } else { "'*:operand:_files'" };
        format!("_arguments {} --help {operands}", Vec::from_iter(command.all_flags().map(flag)).join(" "))
    };
    format!("#compdef toolfunnel\n{}", choose(commands, "${words[2,CURRENT-1]}", arm))
}

fn fish(commands: &[&Command]) -> String {
    let unnamed = format!("not __fish_seen_subcommand_from {}", names(commands, " "));
    let mut script = String::new();
    for command in commands {
        let (name, summary, mut condition) = (command.name(), quoted(command.summary), unnamed.clone());
        if !name.is_empty() {
            script += &format!("complete -c toolfunnel -f -n '{unnamed}' -a {name} -d {summary}\n");
            condition = format!("__fish_seen_subcommand_from {name}");
        }
        for Flag { name, value, help } in command.all_flags() {
            let (takes_value, help) = (if value.is_some() { " -r" } else { "" }, quoted(help));
            script += &format!("complete -c toolfunnel -n '{condition}' -l {name}{takes_value} -d {help}\n");
        }
    }
    script
}
