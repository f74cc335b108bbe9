//! `toolfunnel explain`

use crate::cli::args::{Args, Command};
use crate::cli::failure::Done;
use crate::cli::shared::{JSON, PROFILE};
use crate::cli::{call, output};
use crate::common::text;
use crate::home::manifest::Decision;
use crate::manage::Explanation;
use crate::wire::Json;

pub const EXPLAIN: Command = Command {
    name: "explain",
    operands: "NAME [JSON]",
    operand_count: 1..=2,
    summary: "Show what the gate would make of a call, without running the tool",
    details: "It lists each policy entry that takes the tool, its verdict, and the outcome.
PreToolUse hooks do run, since only they know their verdict. Give - in place of JSON to read stdin.

Examples:
  toolfunnel explain fs_write_file '{\"path\": \"/etc/passwd\", \"content\": \"\"}'
  toolfunnel explain mcp__fs__resources/read '{\"uri\": \"file:///notes\"}' --json",
    flags: &[&PROFILE, &JSON],
    run,
};

fn run(args: &Args) -> Done {
    let arguments = call::arguments(args, args.operands.get(1))?;
    args.with_editor(|editor| {
        let explanation = editor.explain(&args.operands[0], &arguments)?;
        if args.has(&JSON) { output::print(Json::of(&explanation).text()) } else { show(&explanation) }
    })
}

fn show(Explanation { names, entries, decision, decided_by, message, rewritten, .. }: &Explanation) -> Done {
    output::print(&format!("Names: {}\n\n", text::visible(&names.join(", "))))?;
    let rows = entries.iter().map(|entry| {
        [&*entry.id, entry.kind, entry.decision.map_or("-", word), &entry.note].map(str::to_owned).to_vec()
    });
    let rows: Vec<_> = rows.collect();
    if !rows.is_empty() {
        output::table(&rows)?;
        output::print("\n")?;
    }
    if let Some(arguments) = rewritten {
        output::print(&format!("Rewritten to: {}", text::visible(arguments.text())))?;
    }
    output::print(&format!("Outcome: {} ({})", word(*decision), text::visible(decided_by)))?;
    output::print(message.as_deref().unwrap_or_default())
}

fn word(decision: Decision) -> &'static str {
    match decision {
        Decision::Allow => "allow",
        Decision::Ask => "ask",
        Decision::Deny => "deny",
    }
}
