//! `toolfunnel connect` and `toolfunnel disconnect`

use super::protect::{FILE, config_files, print_reports, setup};
use crate::catalog::View;
use crate::cli::shared::{Args, Command, DRY_RUN, Done, Flag, JSON, NO_SANDBOX, PROFILE, output, try_all};
use crate::setup::clients::{ClientConfig, ConfigFile, Edited, FUNNEL};
use crate::setup::protect::Report;
use crate::setup::{FileReport, connect, shared_gateway};
use crate::wire::{Json, Object};

const MOVE: Flag =
    Flag::switch("move", "Also move the imported servers into the funnel, and protect the others");
const URL: Flag = Flag::value("url", "URL", "Use the gateway that serves HTTP there, and start none");
const TOKEN_FILE: Flag =
    Flag::value("token-file", "FILE", "With --url: give the client the bearer token in this file");

pub const CONNECT: Command = Command {
    usage: "connect CLIENT",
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
    usage: "disconnect [CLIENT]",
    summary: "Undo `protect` and `connect` in a client's config",
    details:
        "Whatever else has changed in the file since then is kept. With no CLIENT it takes the user's file of
every client.

Examples:
  toolfunnel disconnect claude-code
  toolfunnel disconnect --file .mcp.json",
    flags: &[&FILE, &DRY_RUN, &JSON],
    run: |args| try_all(&config_files(args)?, |file| disconnect(args, file)),
};

fn connect(args: &Args) -> Done {
    let (files, profiles, is_dry_run) = (config_files(args)?, args.texts(&PROFILE), args.has(&DRY_RUN));
    if args.has(&URL) && (args.has(&MOVE) || args.has(&PROFILE)) {
        return Err(args.misuse("--move and --profile are for a gateway of the client's own, not for --url"));
    } else if args.has(&TOKEN_FILE) && !args.has(&URL) {
        return Err(args.misuse("--token-file needs --url"));
    }
    let (catalog, token) = (args.catalog()?, args.paths(&TOKEN_FILE).pop());
    View::new(&catalog, &profiles)?;
    files.iter().try_for_each(|file| {
        if let Some(url) = args.text(&URL) {
            let edited = shared_gateway::connect(&catalog.config, file, &url, token.as_deref(), is_dry_run)?;
            return show(args, file, edited, FileReport::default());
        }
        let (edited, in_place) = setup(args)?.connect(file, &profiles, args.has(&MOVE))?;
        show(args, file, edited, in_place)
    })
}

fn disconnect(args: &Args, file: &ConfigFile) -> Done {
    let home = args.home()?;
    let config = ClientConfig::open(&home, file)?;
    let uses = config.sole_uses()?;
    show(args, file, config.disconnect(args.has(&DRY_RUN))?, FileReport::default())?;
    if args.has(&DRY_RUN) || (uses.upstreams.is_empty() && uses.rules.is_empty()) {
        return Ok(());
    }
    match connect::release(&args.editor()?, &uses)? {
        removed if removed.is_empty() || args.has(&JSON) => Ok(()),
        removed => output::line(format!("Removed from the home: {}.", removed.join(", "))),
    }
}

fn show(args: &Args, file: &ConfigFile, edited: Edited, in_place: FileReport<Report>) -> Done {
    let Edited { is_change, entry, removed, restored, backup } = edited;
    if args.has(&JSON) {
        let report = Object::of("path", &*file.path)
            .with("changed", is_change && !args.has(&DRY_RUN))
            .with("entry", entry)
            .with("removed", removed)
            .with("restored", restored)
            .with("inPlace", Json::of(&in_place.servers));
        return output::json(&report.with_some("backup", backup.as_deref()).with("notes", in_place.notes));
    }
    output::heading(file.path.to_string_lossy())?;
    output::lines((!entry.is_empty()).then(|| format!("  + {FUNNEL} {}", Json::from(entry))))?;
    output::lines(restored.iter().map(|name| format!("  + {name}")))?;
    output::lines(removed.iter().map(|name| format!("  - {name}")))?;
    print_reports(&in_place.servers, args.has(&DRY_RUN))?;
    output::lines(in_place.notes)?;
    output::lines(backup.map(|path| format!("The file as it was: {}", path.display())))?;
    match (is_change, args.has(&DRY_RUN)) {
        (false, _) => output::line("There is nothing to change."),
        (true, true) => output::line("This was a dry run; nothing is changed."),
        (true, false) => output::line(format!("Restart {} for this to take effect.", file.client.name())),
    }
}
