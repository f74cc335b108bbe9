//! `toolfunnel wrap`

use crate::catalog::State;
use crate::cli::shared::{Args, Command, Done, Flag, count, output};
use crate::manage::Wait;

const AS: Flag = Flag::value("as", "NAME", "Give clients this server name in place of the upstream's own");
const OFF: Flag = Flag::switch("off", "End the wrap, and bring the funnel back");

pub const WRAP: Command = Command {
    usage: "wrap [UPSTREAM]",
    summary: "Make one upstream stand in for the gateway, behind the gate",
    details: "Clients then see that server's own identity, tools and results, and no meta-tools.
With no UPSTREAM it says what is wrapped.

Examples:
  toolfunnel wrap fs
  toolfunnel wrap fs --as files
  toolfunnel wrap --off",
    flags: &[&AS, &OFF],
    run,
};

fn run(args: &Args) -> Done {
    match (args.operands.first(), args.has(&AS), args.has(&OFF)) {
        (Some(id), _, false) => start(args, id),
        (None, false, true) => end(args),
        (None, false, false) => report(args),
        (_, _, true) => Err(args.misuse("--off takes no upstream and no name")),
        (None, true, false) => Err(args.misuse("--as needs an upstream to wrap")),
    }
}

/// The wrap stands even if the upstream cannot start now: it may need a variable that only the client sets.
fn start(args: &Args, id: &str) -> Done {
    args.editor()?.wrap(id, args.text(&AS).as_deref())?;
    output::print(format!("Wrapping {id}. Clients see it alone; `toolfunnel wrap --off` ends that."))?;
    let snapshot = args.snapshot(Wait::Started(Some(id.to_owned())))?;
    let Ok(status) = snapshot.status_of(id) else { return Ok(()) };
    status.trouble().into_iter().for_each(output::complain);
    let is_connected = status.state == State::Connected;
    output::lines(is_connected.then(|| format!("It connects, and has {}.", count(status.tools, "tool"))))
}

fn end(args: &Args) -> Done {
    let Some(id) = args.editor()?.end_wrap()? else { return output::print("Nothing is wrapped.") };
    output::print(format!("{id} is no longer wrapped."))?;
    let settings = args.editor()?.settings().unwrap_or_default();
    let Some(name) = settings.str("serverName") else { return Ok(()) };
    output::print(format!("The server is still called {name:?}, by serverName in toolfunnel.json."))
}

fn report(args: &Args) -> Done {
    let config = &args.catalog()?.config;
    if config.policy_fault().is_some() {
        return Err("nothing is served until that policy file is mended".into());
    }
    output::print(match (&config.wrapped, &config.settings.server_name) {
        (Some(id), Some(name)) => format!("Wrapping {id} as {name:?}."),
        (Some(id), None) => format!("Wrapping {id}."),
        (None, _) => "Nothing is wrapped.".to_owned(),
    })
}
