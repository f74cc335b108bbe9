//! `toolfunnel approve` and `toolfunnel deny`

use crate::cli::args::{Args, Command};
use crate::cli::failure::Done;
use crate::cli::output::{self, Terminal};
use crate::cli::shared::JSON;
use crate::common::text;
use crate::manage::tickets::{Ticket, Tickets};
use crate::wire::Json;

pub const APPROVE: Command = Command {
    name: "approve",
    operands: "[TICKET]",
    operand_count: 0..=1,
    summary: "List the calls that wait for a person, or approve one",
    details: "It shows the call and asks on the terminal. Without a terminal it refuses, since an agent with a shell
could otherwise approve its own calls. The agent's next repeat of that very call then runs, once.

Examples:
  toolfunnel approve
  toolfunnel approve 3f9a1c0b77d2",
    flags: &[&JSON],
    run: approve,
};

pub const DENY: Command = Command {
    name: "deny",
    operands: "TICKET",
    operand_count: 1..=1,
    summary: "Refuse a call that waits for a person",
    details: "It also takes back an approval that the agent has not used yet.

Example:
  toolfunnel deny 3f9a1c0b77d2",
    flags: &[],
    run: deny,
};

fn approve(args: &Args) -> Done {
    let tickets = Tickets::new(&args.home()?);
    let Some(id) = args.operands.first() else { return list(&tickets.waiting(), args.has(&JSON)) };
    let ticket = tickets.find(id)?;
    let terminal = Terminal::open().ok_or_else(|| {
        "approving needs a terminal, so that an agent cannot do it; the operator must run this in their own".to_owned()
    })?;
    if !terminal.confirm(&format!("{}\nApprove this call?", describe(&ticket)))? {
        return Err(format!("not approved; `toolfunnel deny {id}` refuses it for good").into());
    }
    args.with_editor(|editor| {
        editor.decide_ticket(id, true)?;
        output::print("Approved. The agent's repeat of the call will run, once.")
    })
}

fn deny(args: &Args) -> Done {
    args.with_editor(|editor| {
        let ticket = editor.decide_ticket(&args.operands[0], false)?;
        output::print(&format!("Denied: {} will not run.", text::visible(&ticket.tool)))
    })
}

fn list(waiting: &[Ticket], as_json: bool) -> Done {
    output::print(&match waiting {
        _ if as_json => Json::of(waiting).to_string(),
        [] => "No call is waiting.".to_owned(),
        _ => waiting.iter().map(describe).collect::<Vec<_>>().join("\n"),
    })
}

/// Each value keeps to its one line, so that none can pass for another.
fn describe(Ticket { id, tool, arguments, reason, principal, .. }: &Ticket) -> String {
    let rows = [
        ("Ticket", id.as_str()),
        ("Tool", tool),
        ("Arguments", arguments.text()),
        ("Caller", principal),
        ("Reason", reason),
    ];
    rows.map(|(label, value)| format!("{label:9}  {}\n", text::visible(value))).concat()
}
