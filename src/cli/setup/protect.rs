//! `toolfunnel protect`

use super::sandbox::NO_SANDBOX;
use crate::cli::args::{Args, Command, Flag};
use crate::cli::failure::{Done, Failure};
use crate::cli::output::{self, Colour, Progress};
use crate::cli::shared::{DRY_RUN, JSON};
use crate::home::Home;
use crate::setup::clients::connection::Connection;
use crate::setup::clients::{Client, ConfigFile, FileError};
use crate::setup::protect::{Outcome, Protector, Report};
use crate::wire::{Json, Object};

pub const FILE: Flag =
    Flag::value("file", "FILE", "A client's config, such as a project's [default: the user's]");

pub const PROTECT: Command = Command {
    name: "protect",
    operands: "[CLIENT]",
    operand_count: 0..=1,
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
    let client = args.operands.first().map(|name| name.parse::<Client>());
    let client = client.transpose().map_err(|cause| args.misuse(cause))?;
    Ok(match (args.absolutes(&FILE)?, client) {
        (named, _) if !named.is_empty() => {
            named.into_iter().map(|path| ConfigFile::at(path, client)).collect()
        }
        (_, Some(client)) => vec![ConfigFile::of_user(client)],
        (_, None) => ConfigFile::of_users(None)?,
    })
}

fn run(args: &Args) -> Done {
    let files = config_files(args)?;
    args.with_editor(|editor| {
        let mut protector = Protector::new(editor, args.has(&DRY_RUN))?;
        protector.confines = !args.has(&NO_SANDBOX);
        let (mut results, mut outcomes, mut errors) = (Vec::new(), Vec::new(), Vec::new());
        for file in &files {
            match protect_file(editor.home, &mut protector, file) {
                Ok((reports, notes)) => {
                    if !args.has(&JSON) {
                        output::heading(&format!("{}  {}", file.client.name(), file.path.display()))?;
                        print_reports(&reports, args.has(&DRY_RUN))?;
                        output::lines(&Vec::from_iter(notes.iter().map(|note| format!("  {note}"))))?;
                    }
                    outcomes.extend(reports.iter().map(|report| report.outcome));
                    let result = Object::new().with("client", file.client.name()).with("path", &*file.path.to_string_lossy());
                    results.push(result.with("servers", Json::of(&reports)).with("notes", Json::of(&notes)));
                }
                Err(error) => errors.push(error.to_string()),
            }
        }
        let is_changed = outcomes.contains(&Outcome::Protected);
        if args.has(&JSON) {
            let report = Object::new().with("files", Json::from_iter(results)).with("errors", Json::of(&errors));
            output::print(Json::from(report).text())?;
        } else if is_changed && args.has(&DRY_RUN) {
            output::print("\nThis was a dry run; nothing is changed.")?;
        } else if is_changed {
            output::print(
                "\nRestart your clients. `toolfunnel log` shows every call, `toolfunnel pin` holds back tools that \
                 change,\nand `toolfunnel disconnect` undoes all this.",
            )?;
        }
        errors.iter().for_each(|cause| output::complain(cause));
        if outcomes.contains(&Outcome::Failed) || !errors.is_empty() { Err(Failure::Reported) } else { Ok(()) }
    })
}

fn protect_file(
    home: &Home,
    protector: &mut Protector<'_>,
    file: &ConfigFile,
) -> Result<(Vec<Report>, Vec<String>), FileError> {
    let mut progress = Progress::on_terminal();
    progress.iter_mut().for_each(|line| line.show(&format!("Trying the servers of {}", file.client.name())));
    let (reports, mut notes) = protector.protect_file(file)?;
    notes.extend(reports.is_empty().then(|| "no servers".to_owned()));
    // A project's file may come from a stranger, so its programs are started only when it is named.
    for sibling in file.siblings(&home.project_dir()).iter().filter(|sibling| !sibling.is_of_user()) {
        if Connection::open(home, sibling).is_ok_and(|other| other.contents.has_unprotected()) {
            notes.push(format!("This project has servers too: toolfunnel protect --file {:?}", sibling.path));
        }
    }
    Ok((reports, notes))
}

/// A row for each server, with what guards it or why nothing does.
pub fn print_reports(reports: &[Report], is_dry_run: bool) -> Done {
    let row = |report: &Report| {
        let (colour, mark, state) = match report.outcome {
            Outcome::Protected if is_dry_run => (Colour::Green, '●', "would protect"),
            Outcome::Protected => (Colour::Green, '●', "protected"),
            Outcome::Present => (Colour::Green, '●', "already protected"),
            Outcome::Skipped => (Colour::Dim, '○', "skipped"),
            Outcome::Failed => (Colour::Red, '○', "outside the gate"),
        };
        let guards = report.tools.map(|tools| {
            let guards = [
                Some(format!("gate ({})", output::count(report.policy_entries, "rule"))),
                report.is_confined.then(|| "sandbox".to_owned()),
                report.is_pinned.then(|| "pins".to_owned()),
                Some("log".to_owned()).filter(|_| report.is_logged),
            ];
            format!(
                "{} behind {}",
                output::count(tools, "tool"),
                Vec::from_iter(guards.into_iter().flatten()).join(", ")
            )
        });
        let renamed =
            report.upstream.iter().filter(|id| **id != report.name).map(|id| format!("its upstream is {id}"));
        let project = report.project.iter().map(|project| format!("for {}", project.display()));
        let said = Vec::from_iter(
            guards.into_iter().chain(renamed).chain(project).chain(report.notes.iter().cloned()),
        );
        (
            colour,
            vec![format!("  {mark} {}", report.name), state.to_owned(), said.join("; ").replace('\n', " | ")],
        )
    };
    output::coloured_table(&Vec::from_iter(reports.iter().map(row)))
}
