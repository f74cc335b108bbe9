//! `toolfunnel explain`

use std::sync::Arc;

use crate::cli::call;
use crate::cli::shared::{Args, Command, Done, Flag, JSON, PROFILE, output};
use crate::home::manifest::Decision;
use crate::manage::{ConfigEditor, Explanation};
use crate::wire::Json;

const CLIENT: Flag =
    Flag::value("client", "NAME", "Judge it as a call from this client, with its marks, counts and grants");

pub const EXPLAIN: Command = Command {
    usage: "explain NAME [JSON]",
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
    let (arguments, editor) = (call::arguments(args)?, args.editor()?);
    // By default it is the caller that `toolfunnel call` is.
    let client = args.text(&CLIENT).or(args.catalog()?.config.settings.client_info().fields().read("name"));
    let caller = Arc::new(editor.caller.through(client.as_deref(), &editor.home.project_dir()));
    let explanation = ConfigEditor { caller: &caller, ..editor }.explain(&args.operands[0], &arguments)?;
    if args.has(&JSON) {
        return output::json(&explanation);
    }
    let Explanation { names, entries, decision, decided_by, .. } = &explanation;
    let word = |decision: &Decision| Json::of(decision).to_plain_text();
    output::lines([&format!("Names: {}", names.join(", ")), ""])?;
    if !entries.is_empty() {
        output::table(entries.iter().map(|entry| {
            let verdict = entry.decision.as_ref().map_or("-".into(), word);
            [entry.id.clone(), entry.kind.to_owned(), verdict, entry.note.clone()]
        }))?;
        output::line("")?;
    }
    output::lines(explanation.rewritten.iter().map(|arguments| format!("Rewritten to: {arguments}")))?;
    output::line(format!("Outcome: {} ({decided_by})", word(decision)))?;
    output::print(explanation.message.as_deref().unwrap_or_default())?;
    let others = explanation.other_callers.iter();
    output::lines(others.map(|other| format!("The outcome may differ for {other}; try --client.")))
}
