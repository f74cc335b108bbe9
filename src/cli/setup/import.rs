//! `toolfunnel import`

use std::collections::BTreeSet;

use crate::cli::args::{Args, Command, Flag};
use crate::cli::failure::{Done, Failure};
use crate::cli::output;
use crate::cli::shared::{DRY_RUN, JSON};
use crate::manage::ConfigEditor;
use crate::setup::clients::connection::Connection;
use crate::setup::clients::{Client, ConfigFile};
use crate::setup::import::{Imported, ImportedHooks, Importer, Outcome};
use crate::wire::{Json, Object};

const FROM: Flag =
    Flag::value("from", "CLIENT", "Read only this client's config, or take FILE to be this client's");
const HOOKS: Flag =
    Flag::value("hooks", "FILE", "Import the hooks of this Claude Code settings file; may be repeated");

pub const IMPORT: Command = Command {
    name: "import",
    operands: "[FILE]",
    operand_count: 0..=1,
    summary: "Add the servers of your MCP clients as upstreams",
    details:
        "With no FILE it reads the user's config of each client: claude-code, claude-desktop, codex, cursor,
vscode, gemini, windsurf and opencode. A project's file is read only when it is named. The clients'
files are not changed, and a second run adds nothing.

Examples:
  toolfunnel import --dry-run
  toolfunnel import .mcp.json
  toolfunnel import --hooks ~/.claude/settings.json",
    flags: &[&FROM, &HOOKS, &DRY_RUN, &JSON],
    run,
};

/// What came of one file.
struct Report {
    file: ConfigFile,
    servers: Vec<Imported>,
    notes: Vec<String>,
}

fn run(args: &Args) -> Done {
    let files = files(args)?;
    args.with_editor(|editor| {
        // Hooks come first, since a server that one of them watches is enabled only once it is here too.
        let hooks = import_hooks(args, editor)?;
        let mut importer = Importer::new(editor, args.has(&DRY_RUN))?;
        importer.hooks_to_come.extend(hooks.iter().flat_map(|imported| imported.added.clone()));
        let (mut reports, mut errors) = (Vec::new(), Vec::new());
        for file in files {
            match Connection::open(editor.home, &file).map(|connection| connection.contents) {
                Ok(mut contents) => {
                    let others =
                        BTreeSet::from_iter(contents.elsewhere.iter().flat_map(|server| &server.project));
                    contents.notes.extend(others.iter().map(|project| {
                        format!(
                            "The project {} has servers of its own; run this there to include them.",
                            project.display()
                        )
                    }));
                    let servers = importer.import(file.client, &contents.servers);
                    reports.push(Report { file, servers, notes: contents.notes });
                }
                Err(cause) => errors.push(cause.to_string()),
            }
        }
        if args.has(&JSON) {
            let report = Object::new().with("files", reports.iter().map(Report::to_json).collect::<Json>());
            output::print(
                Json::from(report.with("hooks", Json::of(&hooks)).with("errors", Json::of(&errors))).text(),
            )?;
        } else {
            reports.iter().try_for_each(|report| report.print(args.has(&DRY_RUN)))?;
            advise(args, &reports)?;
        }
        errors.iter().for_each(|cause| output::complain(cause));
        let has_failed =
            reports.iter().flat_map(|report| &report.servers).any(|server| server.outcome == Outcome::Failed);
        if has_failed || !errors.is_empty() { Err(Failure::Reported) } else { Ok(()) }
    })
}

fn files(args: &Args) -> Result<Vec<ConfigFile>, Failure> {
    let client: Option<Client> = args.value(&FROM)?;
    if let Some(named) = args.operands.first() {
        let file = ConfigFile::at(args.absolute(named)?, client);
        if !file.path.exists() {
            return Err(format!("there is no file {}", file.path.display()).into());
        }
        if Connection::open(&args.home()?, &file)?.contents.servers.is_empty() {
            let tables = r#""mcpServers", "servers" or [mcp_servers]"#;
            return Err(format!("{} has no servers under {tables}", file.path.display()).into());
        }
        return Ok(vec![file]);
    }
    if args.has(&HOOKS) && client.is_none() {
        return Ok(Vec::new());
    }
    Ok(ConfigFile::of_users(client)?)
}

fn import_hooks(args: &Args, editor: &ConfigEditor<'_>) -> Result<Vec<ImportedHooks>, Failure> {
    let import = |path: &std::path::PathBuf| {
        let imported = crate::setup::import::import_hooks(editor, path, args.has(&DRY_RUN))?;
        if !args.has(&JSON) {
            output::heading(&format!("hooks  {}", path.display()))?;
            let added = imported.added.iter().map(|id| format!("  {}  {id}", added_verb(args.has(&DRY_RUN))));
            let lines: Vec<String> =
                added.chain(imported.notes.iter().map(|note| format!("  {note}"))).collect();
            output::lines(&if lines.is_empty() { vec!["  nothing new".to_owned()] } else { lines })?;
        }
        Ok(imported)
    };
    args.absolutes(&HOOKS)?.iter().map(import).collect()
}

fn added_verb(is_dry_run: bool) -> &'static str {
    if is_dry_run { "would add" } else { "added" }
}

impl Report {
    fn to_json(&self) -> Object {
        Object::new()
            .with("client", self.file.client.name())
            .with("path", &*self.file.path.to_string_lossy())
            .with("servers", Json::of(&self.servers))
            .with("notes", Json::of(&self.notes))
    }

    fn print(&self, is_dry_run: bool) -> Done {
        output::heading(&format!("{}  {}", self.file.client.name(), self.file.path.display()))?;
        let row = |server: &Imported| {
            let verb = match server.outcome {
                Outcome::Added => added_verb(is_dry_run),
                Outcome::Present => "already here",
                Outcome::Skipped => "skipped",
                Outcome::Failed => "left out",
            };
            let rules =
                (!server.rules.is_empty()).then(|| format!("with the rules {}", server.rules.join(", ")));
            let notes: Vec<String> = server.notes.iter().cloned().chain(rules).collect();
            vec![format!("  {verb}"), server.id.clone(), notes.join("; ")]
        };
        output::table(&self.servers.iter().map(row).collect::<Vec<_>>())?;
        let none = self.servers.is_empty().then_some("no servers");
        output::lines(
            &none
                .into_iter()
                .chain(self.notes.iter().map(String::as_str))
                .map(|note| format!("  {note}"))
                .collect::<Vec<_>>(),
        )
    }
}

fn advise(args: &Args, reports: &[Report]) -> Done {
    let mut advice = Vec::new();
    let narrowed =
        reports.iter().flat_map(|report| &report.servers).filter(|server| server.loses_environment);
    let narrowed: Vec<&str> = narrowed.map(|server| server.id.as_str()).collect();
    if !narrowed.is_empty() {
        advice.push(String::new());
        advice
            .push(format!("These used to inherit the client's whole environment: {}.", narrowed.join(", ")));
        advice.push("They now get the basics (PATH, HOME, locale, proxies) and their own \"env\". To pass one a variable,".to_owned());
        advice.push(format!(
            r#"add "inheritEnv": ["NAME"] to its entry in {}."#,
            args.home()?.path(crate::home::file::EXPOSE).display()
        ));
    }
    let has_added = |report: &&Report| report.servers.iter().any(|server| server.outcome == Outcome::Added);
    if let Some(report) = reports.iter().find(has_added).filter(|_| !args.has(&DRY_RUN)) {
        advice.push(String::new());
        let file = &report.file;
        let place = if file.is_of_user() { String::new() } else { format!(" --file {:?}", file.path) };
        advice.push(format!(
            "Next: `toolfunnel status`, then `toolfunnel connect {}{place} --move`.",
            file.client.name()
        ));
    }
    output::lines(&advice)
}
