//! `toolfunnel connect` and `toolfunnel disconnect`

use std::path::Path;

use crate::catalog::View;
use crate::cli::args::{Args, Command, Flag};
use crate::cli::failure::{Done, Failure};
use crate::cli::output;
use crate::cli::shared::{DRY_RUN, JSON, PROFILE};
use crate::home::mcp_json;
use crate::manage::Wait;
use crate::setup::clients::connection::{Connection, NAME, Plan};
use crate::setup::clients::{Client, ConfigFile};
use crate::setup::import::Importer;
use crate::wire::{Json, Object};

const MOVE: Flag = Flag::switch("move", "Also take out the imported servers, which would bypass the gate");
const FILE: Flag = Flag::value("file", "FILE", "The client's config [default: the user's]");

pub const CONNECT: Command = Command {
    name: "connect",
    operands: "CLIENT",
    operand_count: 1..=1,
    summary: "Add the gateway to a client's config",
    details: "CLIENT is claude-code, claude-desktop, codex, cursor, vscode, gemini or windsurf. The rest of the file
stays as it is, comments too, and a copy of it is kept. `toolfunnel disconnect` undoes the change.

Examples:
  toolfunnel connect claude-code --move
  toolfunnel connect codex --profile read --dry-run
  toolfunnel connect cursor --file .cursor/mcp.json",
    flags: &[&MOVE, &FILE, &PROFILE, &DRY_RUN, &JSON],
    run: connect,
};

pub const DISCONNECT: Command = Command {
    name: "disconnect",
    operands: "CLIENT",
    operand_count: 1..=1,
    summary: "Take the gateway out of a client's config, and put its servers back",
    details: "Whatever else has changed in the file since `connect` is kept.

Example:
  toolfunnel disconnect claude-code",
    flags: &[&FILE, &DRY_RUN, &JSON],
    run: disconnect,
};

fn config_file(args: &Args) -> Result<ConfigFile, Failure> {
    let client: Client = args.operands[0].parse().map_err(|cause: String| args.misuse(cause))?;
    Ok(match args.absolutes(&FILE)?.pop() {
        Some(path) => ConfigFile::at(path, Some(client)),
        None => ConfigFile::of_user(client),
    })
}

fn connect(args: &Args) -> Done {
    let file = config_file(args)?;
    args.with_editor(|editor| {
        let catalog = editor.gateway.snapshot(Wait::Nothing)?.catalog;
        if let Some(fault) = catalog.config.policy_fault() {
            return Err(format!("the gateway would refuse every call: {fault}").into());
        }
        View::new(&catalog, &args.profiles())?;
        let (connection, importer) = (Connection::open(editor.home, &file)?, Importer::new(editor, true)?);
        let (mut movable, mut notes) = (Vec::new(), connection.notes.clone());
        for server in connection.servers.iter().filter(|server| !mcp_json::is_gateway(&server.written)) {
            match importer.reason_to_stay(file.client, server) {
                None => movable.push(server),
                Some(reason) if args.has(&MOVE) => notes.push(format!("{} stays, outside the gate: {reason}.", server.place.name)),
                Some(_) => {}
            }
        }
        if !args.has(&MOVE) && !movable.is_empty() {
            let names: Vec<&str> = movable.drain(..).map(|server| server.place.name.as_str()).collect();
            notes.push(format!("The client still reaches {} without the gate; --move takes them out.", names.join(", ")));
        }
        notes.extend(bypass_in_project(&file, &editor.home.project_dir()));
        let variables = importer.variables();
        if file.client == Client::ClaudeDesktop && !variables.is_empty() {
            let names = Vec::from_iter(variables.iter().map(String::as_str)).join(", ");
            notes.push(format!(r#"This client does not pass on your shell's variables; set {names} in the "env" of its entry."#));
        }
        finish(args, &file, &connection, connection.connect(&args.profiles(), &variables, &movable)?, notes)
    })
}

fn bypass_in_project(file: &ConfigFile, here: &Path) -> Option<String> {
    let sibling = file.sibling_in(here)?;
    let has_others =
        sibling.read(here).ok()?.servers.iter().any(|server| !mcp_json::is_gateway(&server.written));
    has_others.then(|| {
        format!(
            "The client also starts the servers of {}, outside the gate; see --file.",
            sibling.path.display()
        )
    })
}

fn disconnect(args: &Args) -> Done {
    let (home, file) = (args.home()?, config_file(args)?);
    let connection = Connection::open(&home, &file)?;
    finish(args, &file, &connection, connection.disconnect()?, Vec::new())
}

/// Makes the change and shows it. Of the servers that go or come back it shows the names alone: they may hold secrets.
fn finish(
    args: &Args,
    file: &ConfigFile,
    connection: &Connection<'_>,
    plan: Plan,
    mut notes: Vec<String>,
) -> Done {
    let is_change = connection.is_changed_by(&plan);
    let mut shown = plan.entry.clone();
    if let Some(env) = shown.read::<Object>("env") {
        shown.set("env", env.iter().map(|(name, _)| name).collect::<Json>());
    }
    let added = (!shown.is_empty()).then(|| format!("  + {NAME} {}", Json::from(&shown)));
    let changes: Vec<String> = (added.into_iter())
        .chain(plan.restored.iter().map(|name| format!("  + {name}")))
        .chain(plan.removed.iter().map(|name| format!("  - {name}")))
        .collect();
    let report = Object::new()
        .with("path", &*file.path.to_string_lossy())
        .with("changed", is_change && !args.has(&DRY_RUN))
        .with("entry", shown)
        .with("removed", Json::of(&plan.removed))
        .with("restored", Json::of(&plan.restored));
    let backup = if is_change && !args.has(&DRY_RUN) { connection.carry_out(plan)? } else { None };
    if args.has(&JSON) {
        let report =
            report.with_some("backup", backup.as_deref().map(|path| path.to_string_lossy().into_owned()));
        return output::print(Json::from(report.with("notes", Json::of(&notes))).text());
    }
    notes.extend(backup.map(|path| format!("The file as it was: {}", path.display())));
    notes.push(match (is_change, args.has(&DRY_RUN)) {
        (false, _) => "There is nothing to change.".to_owned(),
        (true, true) => "This was a dry run; nothing is changed.".to_owned(),
        (true, false) => format!("Restart {} for this to take effect.", file.client.name()),
    });
    output::heading(&file.path.to_string_lossy())?;
    output::lines(&[changes, notes].concat())
}
