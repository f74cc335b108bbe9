//! `toolfunnel approve` and `toolfunnel deny`

use crate::cli::args::{Args, Command};
use crate::cli::failure::Done;
use crate::cli::output::{self, Terminal};
use crate::cli::shared::JSON;
use crate::common::text;
use crate::gate::Remember;
use crate::home::tickets::{Ticket, Tickets};
use crate::wire::Json;

pub const APPROVE: Command = Command {
    name: "approve",
    operands: "[TICKET]",
    operand_count: 0..=1,
    summary: "List the calls that wait for a person, or approve one",
    details: "It shows the call and asks on the terminal. Without a terminal it refuses, since an agent with a shell
could otherwise approve its own calls. Answer y, and the agent's repeat of that very call runs once. Answer hour or
always, and that tool runs for that caller with any arguments; `toolfunnel grants` lists and revokes those.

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
    let ticket = tickets.find(id).map_err(|error| error.to_string())?;
    let terminal = Terminal::open().ok_or_else(|| {
        "approving needs a terminal, so that an agent cannot do it; the operator must run this in their own".to_owned()
    })?;
    let answer =
        terminal.approve(&format!("{}\nApprove this call?", describe(&ticket)), !ticket.grants.is_empty())?;
    let remember =
        answer.ok_or_else(|| format!("not approved; `toolfunnel deny {id}` refuses it for good"))?;
    args.with_editor(|editor| {
        editor.decide_ticket(id, Some(remember))?;
        output::print(match remember {
            Remember::Once => "Approved. The agent's repeat of the call will run, once.",
            Remember::Hour => "Approved for an hour. `toolfunnel grants` lists and revokes that.",
            Remember::Always => "Approved for always. `toolfunnel grants` lists and revokes that.",
        })
    })
}

fn deny(args: &Args) -> Done {
    args.with_editor(|editor| {
        let ticket = editor.decide_ticket(&args.operands[0], None)?;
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
fn describe(Ticket { id, tool, arguments, reason, principal, server, .. }: &Ticket) -> String {
    let rows = [
        ("Ticket", id.as_str()),
        ("Tool", tool),
        ("Server", server.as_deref().unwrap_or("this gateway")),
        ("Arguments", arguments.text()),
        ("Caller", principal),
        ("Reason", reason),
    ];
    rows.map(|(label, value)| format!("{label:9}  {}\n", text::visible(value))).concat()
}
