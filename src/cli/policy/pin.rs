//! `toolfunnel pin`

use crate::catalog::State;
use crate::cli::shared::{Args, Command, Done, Flag, JSON, count, fail_if, output, try_all};
use crate::manage::Wait;

const CHECK: Flag =
    Flag::switch("check", "Show the difference and record nothing; exit with 1 if there is one");
const OFF: Flag = Flag::switch("off", "Unpin UPSTREAM, so that all its tools are served as they come");

pub const PIN: Command = Command {
    usage: "pin [UPSTREAM]",
    summary: "Show how an upstream's tools have changed, and accept them as they are now",
    details: "From then on a tool that is new, or whose description or schemas change, is held back until you pin again.
With no UPSTREAM it takes every enabled one.

Examples:
  toolfunnel pin fs --check
  toolfunnel pin fs
  toolfunnel pin fs --off",
    flags: &[&CHECK, &OFF, &JSON],
    run,
};

fn run(args: &Args) -> Done {
    match (args.operands.first(), args.has(&OFF)) {
        (Some(id), true) if !args.has(&CHECK) => {
            args.editor()?.unpin(id)?;
            output::print(format!("{id} is no longer pinned."))
        }
        (_, true) => Err(args.misuse("--off takes an upstream, and no --check")),
        (Some(id), false) => pin(args, id),
        (None, false) => {
            let mut upstreams = args.snapshot(Wait::Started(None))?.upstreams;
            upstreams.retain(|status| status.state != State::Disabled);
            if upstreams.is_empty() {
                return Err("there is no upstream to pin".into());
            }
            try_all(&upstreams, |status| pin(args, &status.id))
        }
    }
}

fn pin(args: &Args, id: &str) -> Done {
    let (review, is_check) = (args.editor()?.review_pins(id)?, args.has(&CHECK));
    if args.has(&JSON) {
        output::json(&review)?;
    } else {
        for change in &review.changes {
            output::line(format!("{} ({})", change.tool, change.kind))?;
            output::lines(change.lines.iter().map(|line| format!("  {line}")))?;
        }
    }
    if !is_check {
        args.editor()?.pin(&review)?;
    }
    let (is_same, tools) = (review.is_pinned && review.changes.is_empty(), count(review.tools, "tool"));
    if !args.has(&JSON) {
        output::print(match (is_same, is_check) {
            (true, _) => format!("{id}: {tools}, as pinned."),
            (false, false) => format!("{id}: {tools} pinned."),
            (false, true) if review.is_pinned => format!("{id}: differs from its pins."),
            (false, true) => format!("{id}: not pinned."),
        })?;
    }
    fail_if(is_check && !is_same)
}
