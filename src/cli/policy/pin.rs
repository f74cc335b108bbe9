//! `toolfunnel pin`

use crate::catalog::State;
use crate::cli::args::{Args, Command, Flag};
use crate::cli::failure::{Done, Failure};
use crate::cli::output;
use crate::cli::output::count;
use crate::cli::shared::JSON;
use crate::common::text;
use crate::manage::{ConfigEditor, PinReview, Wait};
use crate::wire::Json;

const CHECK: Flag =
    Flag::switch("check", "Show the difference and record nothing; exit with 1 if there is one");
const OFF: Flag = Flag::switch("off", "Unpin UPSTREAM, so that all its tools are served as they come");

pub const PIN: Command = Command {
    name: "pin",
    operands: "[UPSTREAM]",
    operand_count: 0..=1,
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
        (Some(id), true) if !args.has(&CHECK) => args.with_editor(|editor| {
            editor.unpin(id)?;
            output::print(&format!("{id} is no longer pinned."))
        }),
        (_, true) => Err(args.misuse("--off takes an upstream, and no --check").into()),
        (Some(id), false) => args.with_editor(|editor| pin(editor, args, id)),
        (None, false) => args.with_editor(|editor| pin_all(editor, args)),
    }
}

/// One that is down does not keep the others from being pinned.
fn pin_all(editor: &ConfigEditor<'_>, args: &Args) -> Done {
    let mut upstreams = editor.gateway.snapshot(Wait::Started(None))?.upstreams;
    upstreams.retain(|status| status.state != State::Disabled);
    if upstreams.is_empty() {
        return Err("there is no upstream to pin".to_owned().into());
    }
    let mut outcome = Ok(());
    for status in upstreams {
        if let Err(failure) = pin(editor, args, &status.id) {
            if let Failure::Error(cause) = failure {
                output::complain(&cause);
            }
            outcome = Err(Failure::Reported);
        }
    }
    outcome
}

fn pin(editor: &ConfigEditor<'_>, args: &Args, id: &str) -> Done {
    let (review, is_check) = (editor.review_pins(id)?, args.has(&CHECK));
    let is_same = review.is_pinned && review.changes.is_empty();
    output::print(&if args.has(&JSON) { Json::of(&review).to_string() } else { difference(&review) })?;
    if !is_check {
        editor.pin(&review)?;
    }
    let tools = count(review.tools, "tool");
    if !args.has(&JSON) {
        output::print(&match (is_same, is_check) {
            (true, _) => format!("{id}: {tools}, as pinned."),
            (false, false) => format!("{id}: {tools} pinned."),
            (false, true) if review.is_pinned => format!("{id}: differs from its pins."),
            (false, true) => format!("{id}: not pinned."),
        })?;
    }
    if is_check && !is_same { Err(Failure::Reported) } else { Ok(()) }
}

fn difference(review: &PinReview) -> String {
    let lines = review.changes.iter().flat_map(|change| {
        let details = change.lines.iter().map(|line| format!("  {line}"));
        [format!("{} ({})", change.tool, change.kind)].into_iter().chain(details)
    });
    lines.map(|line| text::visible(&line) + "\n").collect()
}
