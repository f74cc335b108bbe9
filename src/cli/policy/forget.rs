//! `toolfunnel forget`

use crate::cli::shared::{Args, Command, Done, Flag, count, output};
use crate::home;

const ALL: Flag = Flag::switch("all", "In every project");

pub const FORGET: Command = Command {
    usage: "forget",
    summary: "Forget which results were shown in this project, so that \"after\" entries let go",
    details: "Run it in the project's folder, once you have begun a new conversation: the old one still holds what it read.
Counts and grants stay. A ledger that is damaged or lost is started afresh.

Example:
  toolfunnel forget",
    flags: &[&ALL],
    run,
};

fn run(args: &Args) -> Done {
    let home = args.home()?;
    if home::is_own_descendant(&home) {
        return Err("this is the operator's command, and an upstream has started it".into());
    }
    let place = if args.has(&ALL) { "any project".into() } else { home.project_dir().display().to_string() };
    output::line(match args.editor()?.forget(args.has(&ALL))? {
        0 => format!("There is nothing to forget in {place}."),
        callers => format!("Forgot what was shown to {} in {place}.", count(callers, "caller")),
    })
}
