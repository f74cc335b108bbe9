//! `toolfunnel explain`

use std::sync::Arc;

use crate::cli::args::{Args, Command, Flag};
use crate::cli::failure::Done;
use crate::cli::shared::{JSON, PROFILE};
use crate::cli::{call, output};
use crate::common::text;
use crate::home::manifest::Decision;
use crate::manage::{ConfigEditor, Explanation, Wait};
use crate::wire::Json;

const CLIENT: Flag =
    Flag::value("client", "NAME", "Judge it as a call from this client, with its marks, counts and grants");

pub const EXPLAIN: Command = Command {
    name: "explain",
    operands: "NAME [JSON]",
    operand_count: 1..=2,
    summary: "Show what the gate would make of a call, without running the tool",
    details: "It lists each policy entry that takes the tool, its verdict, and the outcome.
PreToolUse hooks do run, since only they know their verdict. The ledger is read, and never changed.
Give - in place of JSON to read stdin.

Examples:
  toolfunnel explain fs_write_file '{\"path\": \"/etc/passwd\", \"content\": \"\"}'
  toolfunnel explain mcp__fs__resources/read '{\"uri\": \"file:///notes\"}' --json",
    flags: &[&PROFILE, &CLIENT, &JSON],
    run,
};

fn run(args: &Args) -> Done {
    let arguments = call::arguments(args, args.operands.get(1))?;
    let client: Option<String> = args.value(&CLIENT)?;
    args.with_editor(|editor| {
        // By default it is the caller that `toolfunnel call` is.
        let own = editor.gateway.snapshot(Wait::Nothing)?.catalog.config.settings.client_info();
        let client = client.or_else(|| own.to_object()?.read("name"));
        let caller = Arc::new(editor.caller.through(client.as_deref(), &editor.home.project_dir()));
        let explanation =
            ConfigEditor { caller: &caller, ..*editor }.explain(&args.operands[0], &arguments)?;
        if args.has(&JSON) { output::print(Json::of(&explanation).text()) } else { show(&explanation) }
    })
}

fn show(
    Explanation { names, entries, decision, decided_by, message, rewritten, other_callers, .. }: &Explanation,
) -> Done {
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
    output::print(message.as_deref().unwrap_or_default())?;
    let other = |caller: &String| format!("The outcome may differ for {caller}; try --client.");
    output::lines(&other_callers.iter().map(other).collect::<Vec<_>>())
}

fn word(decision: Decision) -> &'static str {
    match decision {
        Decision::Allow => "allow",
        Decision::Ask => "ask",
        Decision::Deny => "deny",
    }
}
