//! `toolfunnel wrap`

use crate::catalog::State;
use crate::cli::args::{Args, Command, Flag};
use crate::cli::failure::Done;
use crate::cli::output;
use crate::manage::{ConfigEditor, Wait};

const AS: Flag = Flag::value("as", "NAME", "Give clients this server name in place of the upstream's own");
const OFF: Flag = Flag::switch("off", "End the wrap, and bring the funnel back");

pub const WRAP: Command = Command {
    name: "wrap",
    operands: "[UPSTREAM]",
    operand_count: 0..=1,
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
    match (args.operands.first(), args.value::<String>(&AS)?, args.has(&OFF)) {
        (Some(id), name, false) => args.with_editor(|editor| start(editor, id, name.as_deref())),
        (None, None, true) => args.with_editor(end),
        (None, None, false) => args.with_editor(report),
        (_, _, true) => Err(args.misuse("--off takes no upstream and no name").into()),
        (None, Some(_), false) => Err(args.misuse("--as needs an upstream to wrap").into()),
    }
}

/// The wrap stands even if the upstream cannot start now: it may need a variable that only the client sets.
fn start(editor: &ConfigEditor<'_>, id: &str, name: Option<&str>) -> Done {
    editor.wrap(id, name)?;
    output::print(&format!("Wrapping {id}. Clients see it alone; `toolfunnel wrap --off` ends that."))?;
    let snapshot = editor.gateway.snapshot(Wait::Started(Some(id.to_owned())))?;
    let Some(status) = snapshot.upstreams.iter().find(|status| status.id == id) else { return Ok(()) };
    if status.state == State::Connected {
        return output::print(&format!("It connects, and has {}.", output::count(status.tools, "tool")));
    }
    status.trouble().inspect(|trouble| output::complain(trouble));
    Ok(())
}

fn end(editor: &ConfigEditor<'_>) -> Done {
    let Some(id) = editor.end_wrap()? else { return output::print("Nothing is wrapped.") };
    output::print(&format!("{id} is no longer wrapped."))?;
    match editor.settings().ok().and_then(|settings| settings.read::<String>("serverName")) {
        Some(name) => {
            output::print(&format!("The server is still called {name:?}, by serverName in toolfunnel.json."))
        }
        None => Ok(()),
    }
}

fn report(editor: &ConfigEditor<'_>) -> Done {
    let config = &editor.gateway.snapshot(Wait::Nothing)?.catalog.config;
    if config.policy_fault().is_some() {
        return Err("nothing is served until that policy file is mended".to_owned().into());
    }
    output::print(&match (&config.wrapped, &config.settings.server_name) {
        (Some(id), Some(name)) => format!("Wrapping {id} as {name:?}."),
        (Some(id), None) => format!("Wrapping {id}."),
        (None, _) => "Nothing is wrapped.".to_owned(),
    })
}
