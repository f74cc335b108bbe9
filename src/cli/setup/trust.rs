//! `toolfunnel trust`

use crate::cli::shared::{Args, Command, Done, Flag, output};
use crate::home::edit::{self, Editor};
use crate::home::mcp_json::McpJson;
use crate::home::{Config, Trusted, jsonc};
use crate::manage::entry_list;

const REVOKE: Flag = Flag::switch("revoke", "Stop using this folder's .mcp.json");

pub const TRUST: Command = Command {
    usage: "trust",
    summary: "Use the servers in this folder's .mcp.json, until that file changes",
    details: "A gateway launched here will start the programs that the file names, so read it first.

Examples:
  toolfunnel trust
  toolfunnel trust --revoke",
    flags: &[&REVOKE],
    run,
};

fn run(args: &Args) -> Done {
    let home = args.home()?;
    let path = Trusted::project_file(&home);
    let key = path.to_str().ok_or_else(|| format!("the path {} is not UTF-8", path.display()))?;
    let editor = Editor::lock(&home)?;
    let trusted = editor.open::<Trusted>(Trusted::FILE)?;
    if args.has(&REVOKE) {
        entry_list::remove(&trusted.root(), key);
        trusted.save()?;
        return output::line(format!("{key} is not trusted."));
    }
    let text = std::fs::read_to_string(&path).map_err(|error| format!("{key}: {error}"))?;
    let servers: McpJson = jsonc::parse(&text).map_err(|cause| cause.within(key))?;
    edit::set(&trusted.root(), key, Trusted::digest(&text));
    trusted.save()?;
    output::heading(format!("Trusted until it changes: {key}"))?;
    output::table(servers.upstreams().map(|server| match server {
        Ok(entry) if entry.url.is_empty() => {
            let args: String = entry.args.iter().map(|arg| format!(" {}", arg.0)).collect();
            [format!("  {}", entry.id), format!("runs {}{args}", entry.command)]
        }
        Ok(entry) => [format!("  {}", entry.id), format!("connects to {}", host_of(&entry.url))],
        Err(cause) => ["  -".to_owned(), cause.to_string()],
    }))
}

fn host_of(url: &str) -> &str {
    url.split(['/', '?']).nth(2).and_then(|authority| authority.rsplit('@').next()).unwrap_or(url)
}

/// A hint for a project whose servers are neither trusted nor imported.
pub fn hint(config: &Config) -> Option<String> {
    let path = Trusted::project_file(&config.home);
    if !path.is_file() || config.problems.iter().any(|problem| problem.path == path) {
        return None;
    }
    let servers: McpJson = jsonc::parse(&std::fs::read_to_string(&path).ok()?).ok()?;
    let is_unused = servers.upstreams().flatten().any(|entry| config.upstream(&entry.id).is_none());
    is_unused.then(|| format!("{} is not used until you run `toolfunnel trust` here", path.display()))
}
