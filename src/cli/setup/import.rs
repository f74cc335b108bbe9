//! `toolfunnel import`

use super::file_results::FileResults;
use crate::cli::shared::{Args, Command, DRY_RUN, Done, Failure, Flag, JSON, output};
use crate::home::file;
use crate::setup::Setup;
use crate::setup::clients::{ClientConfig, ConfigFile};
use crate::setup::import::hooks::import_hooks;
use crate::setup::import::{Imported, Outcome};
use crate::wire::{Json, Object};

const FROM: Flag =
    Flag::value("from", "CLIENT", "Read only this client's config, or take FILE to be this client's");
const HOOKS: Flag =
    Flag::value("hooks", "FILE", "Import the hooks of this Claude Code settings file; may be repeated");

pub const IMPORT: Command = Command {
    usage: "import [FILE]",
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

fn run(args: &Args) -> Done {
    let (files, editor, is_dry_run) = (files(args)?, args.editor()?, args.has(&DRY_RUN));
    let added = if is_dry_run { "would add" } else { "added" };
    // Hooks come first, since a server that one of them watches is enabled only once it is here too.
    let mut hooks = Vec::new();
    for path in args.absolutes(&HOOKS)? {
        let imported = hooks.push_mut(import_hooks(&editor, &path, is_dry_run)?);
        if !args.has(&JSON) {
            output::heading(format!("hooks  {}", path.display()))?;
            output::lines(imported.added.iter().map(|id| format!("  {added}  {id}")))?;
            output::lines(imported.notes.iter().map(|note| format!("  {note}")))?;
            if imported.added.is_empty() && imported.notes.is_empty() {
                output::line("  nothing new")?;
            }
        }
    }
    let mut setup = Setup::new(editor, is_dry_run)?;
    setup.new_hooks.extend(hooks.iter().flat_map(|imported| imported.added.clone()));
    let row = |server: &Imported| {
        let verb = match server.outcome {
            Outcome::Added => added,
            Outcome::Present => "already here",
            Outcome::Skipped => "skipped",
            Outcome::Failed => "left out",
        };
        let rules = (!server.rules.is_empty()).then(|| format!("with the rules {}", server.rules.join(", ")));
        let notes = Vec::from_iter(server.notes.iter().cloned().chain(rules));
        [format!("  {verb}"), server.id.clone(), notes.join("; ")]
    };
    let print = |servers: &[Imported]| match servers {
        [] => output::line("  no servers"),
        _ => output::table(servers.iter().map(row)),
    };
    let results = FileResults::of(args, &files, |file| setup.import_file(file), print)?;
    if !args.has(&JSON) {
        advise(args, &results.servers)?;
    }
    results.finish(args, Object::of("hooks", Json::of(&hooks)), |server| server.outcome == Outcome::Failed)
}

fn files(args: &Args) -> Result<Vec<ConfigFile>, Failure> {
    let client = args.value(&FROM)?;
    let Some(named) = args.operands.first() else {
        let is_for_hooks_alone = args.has(&HOOKS) && client.is_none();
        return Ok(if is_for_hooks_alone { Vec::new() } else { ConfigFile::of_users(client)? });
    };
    let file = ConfigFile::at(args.absolute(named)?, client);
    let path = file.path.display();
    if !file.path.exists() {
        Err(format!("there is no file {path}").into())
    } else if ClientConfig::open(&args.home()?, &file)?.servers.is_empty() {
        Err(format!(r#"{path} has no servers under "mcpServers", "servers" or [mcp_servers]"#).into())
    } else {
        Ok(vec![file])
    }
}

fn advise(args: &Args, servers: &[(&ConfigFile, Imported)]) -> Done {
    let narrowed = servers.iter().filter(|(_, server)| server.loses_environment);
    let narrowed = Vec::from_iter(narrowed.map(|(_, server)| server.id.as_str())).join(", ");
    if !narrowed.is_empty() {
        let expose = args.home()?.path(file::EXPOSE);
        output::lines([
            "",
            &format!("These used to inherit the client's whole environment: {narrowed}."),
            r#"They now get the basics (PATH, HOME, locale, proxies) and their own "env". To pass one a variable,"#,
            &format!(r#"add "inheritEnv": ["NAME"] to its entry in {}."#, expose.display()),
        ])?;
    }
    let added = servers.iter().find(|(_, server)| server.outcome == Outcome::Added);
    let Some((file, _)) = added.filter(|_| !args.has(&DRY_RUN)) else { return Ok(()) };
    let place = if file.is_of_user() { String::new() } else { format!(" --file {:?}", file.path) };
    let connect = format!("toolfunnel connect {}{place} --move", file.client.name());
    output::lines(["", &format!("Next: `toolfunnel status`, then `{connect}`.")])
}
