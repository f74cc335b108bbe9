//! `toolfunnel forget`

use crate::cli::args::{Args, Command, Flag};
use crate::cli::failure::Done;
use crate::cli::output::{self, count};
use crate::home;

const ALL: Flag = Flag::switch("all", "In every project");

pub const FORGET: Command = Command {
    name: "forget",
    operands: "",
    operand_count: 0..=0,
    summary: "Forget which results were shown in this project, so that \"after\" entries let go",
    details: "Run it in the project's folder, once you have begun a new conversation: the old one still holds what it read.
Counts and grants stay. A ledger that is damaged or lost is started afresh.

Example:
  toolfunnel forget",
    flags: &[&ALL],
    run,
};

fn run(args: &Args) -> Done {
    if home::is_own_descendant(&args.home()?) {
        return Err("this is the operator's command, and an upstream has started it".to_owned().into());
    }
    args.with_editor(|editor| {
        let (callers, project) =
            (editor.forget(args.has(&ALL)).map_err(|error| error.to_string())?, editor.home.project_dir());
        let place = if args.has(&ALL) { "any project".into() } else { project.to_string_lossy() };
        output::lines(&[match callers {
            0 => format!("There is nothing to forget in {place}."),
            _ => format!("Forgot what was shown to {} in {place}.", count(callers, "caller")),
        }])
    })
}
