//! `toolfunnel approve` and `toolfunnel deny`

use crate::cli::shared::{Args, Command, Done, JSON, Terminal, output};
use crate::common::text;
use crate::gate::Remember;
use crate::home::tickets::{Ticket, Tickets};

pub const APPROVE: Command = Command {
    usage: "approve [TICKET]",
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
    usage: "deny TICKET",
    summary: "Refuse a call that waits for a person",
    details: "It also takes back an approval that the agent has not used yet.

Example:
  toolfunnel deny 3f9a1c0b77d2",
    flags: &[],
    run: deny,
};

fn approve(args: &Args) -> Done {
    let tickets = Tickets::new(&args.home()?);
    let Some(id) = args.operands.first() else {
        return match tickets.waiting() {
            waiting if args.has(&JSON) => output::json(&waiting),
            waiting if waiting.is_empty() => output::print("No call is waiting."),
            waiting => output::print(Vec::from_iter(waiting.iter().map(describe)).join("\n")),
        };
    };
    let ticket = tickets.find(id)?;
    let terminal = Terminal::open().ok_or(
        "approving needs a terminal, so that an agent cannot do it; the operator must run this in their own",
    )?;
    let question = format!("{}\nApprove this call?", describe(&ticket));
    let answer = terminal.approve(&question, !ticket.grants.is_empty())?;
    let remember = answer.ok_or(format!("not approved; `toolfunnel deny {id}` refuses it for good"))?;
    args.editor()?.decide_ticket(id, answer)?;
    output::print(match remember {
        Remember::Once => "Approved. The agent's repeat of the call will run, once.",
        Remember::Hour => "Approved for an hour. `toolfunnel grants` lists and revokes that.",
        Remember::Always => "Approved for always. `toolfunnel grants` lists and revokes that.",
    })
}

fn deny(args: &Args) -> Done {
    let ticket = args.editor()?.decide_ticket(&args.operands[0], None)?;
    output::line(format!("Denied: {} will not run.", ticket.tool))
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
