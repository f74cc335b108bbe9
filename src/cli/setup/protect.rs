//! `toolfunnel protect`

use super::file_results::FileResults;
use crate::cli::shared::{
    Args, Colour, Command, DRY_RUN, Done, Failure, Flag, JSON, NO_SANDBOX, Progress, count, output,
};
use crate::setup::Setup;
use crate::setup::clients::{ClientConfig, ConfigFile};
use crate::setup::protect::{Outcome, Report};
use crate::wire::Object;

pub const FILE: Flag =
    Flag::value("file", "FILE", "A client's config, such as a project's [default: the user's]");

pub const PROTECT: Command = Command {
    usage: "protect [CLIENT]",
    summary: "Put the gateway in front of each server of your MCP clients",
    details:
        "Each server keeps its name and its tools, so the client's own prompts, hooks and lists go on working.
An entry is changed only after its server has answered through the gateway. With no CLIENT it takes all
that it finds: claude-code, claude-desktop, codex, cursor, vscode, gemini, windsurf and opencode. It exits
with 1 if a server is left outside the gate. `toolfunnel disconnect` undoes it.

Examples:
  toolfunnel protect --dry-run
  toolfunnel protect claude-code
  toolfunnel protect --file .mcp.json",
    flags: &[&FILE, &NO_SANDBOX, &DRY_RUN, &JSON],
    run,
};

/// The files of `--file`; else the user's file of the client that is named, or of each client that has one.
pub fn config_files(args: &Args) -> Result<Vec<ConfigFile>, Failure> {
    let client = args.operands.first().map(|name| name.parse()).transpose();
    let (client, named) = (client.map_err(|cause| args.misuse(cause))?, args.absolutes(&FILE)?);
    Ok(match client {
        _ if !named.is_empty() => named.into_iter().map(|path| ConfigFile::at(path, client)).collect(),
        Some(client) => vec![ConfigFile::of_user(client)],
        None => ConfigFile::of_users(None)?,
    })
}

pub fn setup(args: &Args) -> Result<Setup<'_>, Failure> {
    Ok(Setup::for_clients(args.editor()?, args.has(&DRY_RUN), !args.has(&NO_SANDBOX))?)
}

fn run(args: &Args) -> Done {
    let (files, home, is_dry_run) = (config_files(args)?, args.home()?, args.has(&DRY_RUN));
    let mut setup = setup(args)?;
    let protect = |file: &ConfigFile| {
        let mut progress = Progress::on_terminal();
        if let Some(progress) = &mut progress {
            progress.show(&format!("Trying the servers of {}", file.client.name()));
        }
        let mut report = setup.protect_file(file)?;
        report.notes.extend(report.servers.is_empty().then(|| "no servers".to_owned()));
        // A project's file may come from a stranger, so its programs are started only when it is named.
        for other in file.siblings(&home.project_dir()).iter().filter(|other| !other.is_of_user()) {
            if ClientConfig::open(&home, other).is_ok_and(|config| config.has_unprotected()) {
                let command = format!("toolfunnel protect --file {:?}", other.path);
                report.notes.push(format!("This project has servers too: {command}"));
            }
        }
        Ok(report)
    };
    let results = FileResults::of(args, &files, protect, |servers| print_reports(servers, is_dry_run))?;
    if !args.has(&JSON) && results.servers.iter().any(|(_, server)| server.outcome == Outcome::Protected) {
        output::print(if is_dry_run {
            "\nThis was a dry run; nothing is changed."
        } else {
            "\nRestart your clients. `toolfunnel log` shows every call, `toolfunnel pin` holds back tools that \
             change,\nand `toolfunnel disconnect` undoes all this."
        })?;
    }
    results.finish(args, Object::new(), |server| server.outcome == Outcome::Failed)
}

/// A row for each server, with what guards it or why nothing does.
pub fn print_reports(reports: &[Report], is_dry_run: bool) -> Done {
    let row = |Report { name, project, outcome, upstream, trial, is_logged, notes }: &Report| {
        let (colour, mark, state) = match outcome {
            Outcome::Protected if is_dry_run => (Colour::Green, '●', "would protect"),
            Outcome::Protected => (Colour::Green, '●', "protected"),
            Outcome::Present => (Colour::Green, '●', "already protected"),
            Outcome::Skipped => (Colour::Dim, '○', "skipped"),
            Outcome::Failed => (Colour::Red, '○', "outside the gate"),
        };
        let gate = format!("gate ({})", count(trial.policy_entries, "rule"));
        let guards =
            [(&*gate, true), ("sandbox", trial.is_confined), ("pins", trial.is_pinned), ("log", *is_logged)];
        let guards = output::list_if(&guards);
        let mut said =
            Vec::from_iter(trial.tools.map(|tools| format!("{} behind {guards}", count(tools, "tool"))));
        said.extend(upstream.iter().filter(|id| *id != name).map(|id| format!("its upstream is {id}")));
        said.extend(project.iter().map(|project| format!("for {project}")).chain(notes.clone()));
        (colour, [format!("  {mark} {name}"), state.to_owned(), said.join("; ").replace('\n', " | ")])
    };
    output::coloured_table(reports.iter().map(row))
}
