//! `toolfunnel connect` and `toolfunnel disconnect`

use super::protect::{FILE, config_files, print_reports};
use super::sandbox::NO_SANDBOX;
use crate::catalog::View;
use crate::cli::args::{Args, Command, Flag};
use crate::cli::failure::{Done, Failure};
use crate::cli::output;
use crate::cli::shared::{DRY_RUN, JSON, PROFILE};
use crate::manage::{ConfigEditor, Wait};
use crate::setup::clients::connection::{Connection, NAME, Plan};
use crate::setup::clients::{Client, ConfigFile};
use crate::setup::connect::{self, Connected, Options};
use crate::setup::import::Importer;
use crate::setup::protect::Report;
use crate::setup::shared_gateway;
use crate::wire::{Json, Object};

const MOVE: Flag =
    Flag::switch("move", "Also move the imported servers into the funnel, and protect the others");

const URL: Flag = Flag::value("url", "URL", "Use the gateway that serves HTTP there, and start none");
const TOKEN_FILE: Flag =
    Flag::value("token-file", "FILE", "With --url: give the client the bearer token in this file");

pub const CONNECT: Command = Command {
    name: "connect",
    operands: "CLIENT",
    operand_count: 1..=1,
    summary: "Add the funnel to a client's config",
    details: "CLIENT is claude-code, claude-desktop, codex, cursor, vscode, gemini, windsurf or opencode. A server moves
only if all that the client holds it to is in force in the funnel; any other is protected in place. The rest of
the file stays as it is, comments too, and a copy of it is kept. `toolfunnel disconnect` undoes the change.

Examples:
  toolfunnel connect claude-code --move
  toolfunnel connect codex --profile read --dry-run
  toolfunnel connect cursor --file .cursor/mcp.json
  toolfunnel connect gemini --url http://127.0.0.1:9998/mcp --token-file token",
    flags: &[&MOVE, &NO_SANDBOX, &FILE, &URL, &TOKEN_FILE, &PROFILE, &DRY_RUN, &JSON],
    run: connect,
};

pub const DISCONNECT: Command = Command {
    name: "disconnect",
    operands: "[CLIENT]",
    operand_count: 0..=1,
    summary: "Undo `protect` and `connect` in a client's config",
    details:
        "Whatever else has changed in the file since then is kept. With no CLIENT it takes the user's file of
every client.

Examples:
  toolfunnel disconnect claude-code
  toolfunnel disconnect --file .mcp.json",
    flags: &[&FILE, &DRY_RUN, &JSON],
    run: disconnect,
};

/// What is shown of a change to one file.
#[derive(Default)]
struct Summary {
    /// The fields that the funnel's entry gains.
    entry: Object,
    in_place: Vec<Report>,
    notes: Vec<String>,
}

fn connect(args: &Args) -> Done {
    let files = config_files(args)?;
    if args.has(&URL) && (args.has(&MOVE) || args.has(&PROFILE)) {
        return Err(args
            .misuse("--move and --profile are for a gateway of the client's own, not for --url")
            .into());
    } else if args.has(&TOKEN_FILE) && !args.has(&URL) {
        return Err(args.misuse("--token-file needs --url").into());
    }
    args.with_editor(|editor| files.iter().try_for_each(|file| connect_file(args, editor, file)))
}

fn connect_file(args: &Args, editor: &ConfigEditor<'_>, file: &ConfigFile) -> Done {
    let profiles = args.profiles();
    let catalog = editor.gateway.snapshot(Wait::Nothing)?.catalog;
    View::new(&catalog, &profiles)?;
    let connection = Connection::open(editor.home, file)?;
    let options = Options {
        profiles: &profiles,
        moves: args.has(&MOVE),
        confines: !args.has(&NO_SANDBOX),
        is_dry_run: args.has(&DRY_RUN),
    };
    let Connected { changes, in_place, mut notes } = match args.value::<String>(&URL)? {
        None => connect::connect(editor, &connection, options)?,
        Some(url) => {
            let changes = shared_gateway::connect(
                &catalog.config,
                &connection,
                &url,
                args.path(&TOKEN_FILE).as_deref(),
            )?;
            Connected { changes, in_place: Vec::new(), notes: Vec::new() }
        }
    };
    let variables = Vec::from_iter(Importer::new(editor, true)?.variables()).join(", ");
    if file.client == Client::ClaudeDesktop && !variables.is_empty() {
        notes.push(format!(r#"This client does not pass on your shell's variables; set {variables} in the "env" of its entry."#));
    }
    let old = connection.funnel().cloned().unwrap_or_default();
    let fields = changes.funnel.iter().flat_map(Object::iter);
    let new =
        fields.filter(|(key, value)| old.get(key).map(|old| old.indented(0)) != Some(value.indented(0)));
    let entry = new.map(|(key, value)| (key, value.clone())).collect();
    let now = connection.reopened()?;
    finish(args, &now, now.plan(&changes)?, Summary { entry, in_place, notes })
}

fn disconnect(args: &Args) -> Done {
    let (files, mut outcome) = (config_files(args)?, Ok(()));
    for file in &files {
        // One broken file does not keep the others connected.
        if let Err(failure) = disconnect_file(args, file) {
            if let Failure::Error(cause) = failure {
                output::complain(&cause);
            }
            outcome = Err(Failure::Reported);
        }
    }
    outcome
}

fn disconnect_file(args: &Args, file: &ConfigFile) -> Done {
    let home = args.home()?;
    let connection = Connection::open(&home, file)?;
    let uses = connection.sole_uses()?;
    finish(args, &connection, connection.disconnect()?, Summary::default())?;
    if args.has(&DRY_RUN) || (uses.upstreams.is_empty() && uses.rules.is_empty()) {
        return Ok(());
    }
    args.with_editor(|editor| match connect::release(editor, &uses)? {
        removed if removed.is_empty() || args.has(&JSON) => Ok(()),
        removed => output::lines(&[format!("Removed from the home: {}.", removed.join(", "))]),
    })
}

/// Makes the change and shows it. Of the servers that go or come back it shows the names alone: they may hold secrets.
fn finish(args: &Args, connection: &Connection<'_>, plan: Plan, summary: Summary) -> Done {
    let (Summary { mut entry, in_place, mut notes }, file) = (summary, connection.file);
    let is_change = connection.is_changed_by(&plan);
    for key in ["env", "headers", "http_headers"] {
        if let Some(table) = entry.read::<Object>(key) {
            entry.set(key, table.iter().map(|(name, _)| name).collect::<Json>());
        }
    }
    let added = (!entry.is_empty()).then(|| format!("  + {NAME} {}", Json::from(&entry)));
    let changes: Vec<String> = (added.into_iter())
        .chain(plan.restored.iter().map(|name| format!("  + {name}")))
        .chain(plan.removed.iter().map(|name| format!("  - {name}")))
        .collect();
    let report = Object::new()
        .with("path", &*file.path.to_string_lossy())
        .with("changed", is_change && !args.has(&DRY_RUN))
        .with("entry", entry)
        .with("removed", Json::of(&plan.removed))
        .with("restored", Json::of(&plan.restored))
        .with("inPlace", Json::of(&in_place));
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
    output::lines(&changes)?;
    print_reports(&in_place, args.has(&DRY_RUN))?;
    output::lines(&notes)
}
