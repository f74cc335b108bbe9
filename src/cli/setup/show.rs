//! `toolfunnel show`

use super::status;
use crate::catalog::{Tool, View};
use crate::cli::shared::{Args, Command, Done, JSON, MCP_CONFIG, output};
use crate::manage::{self, Wait, running};
use crate::wire::{Json, Object};

pub const SHOW: Command = Command {
    usage: "show NAME",
    summary: "Show a tool's instructions and schema, or an upstream's entry, last output and tools",
    details: "Literal secrets are masked. If a tool has an upstream's name, the upstream is mcp:NAME.

Examples:
  toolfunnel show fs_read_text_file
  toolfunnel show fs --json",
    flags: &[&MCP_CONFIG, &JSON],
    run,
};

fn run(args: &Args) -> Done {
    let (mut catalog, name) = (args.catalog()?, &args.operands[0]);
    if catalog.find(name).is_none() {
        let id = name.strip_prefix("mcp:").unwrap_or(name);
        if catalog.config.upstream(id).is_some() {
            return upstream(args, id);
        }
        catalog = args.snapshot(Wait::Listed)?.catalog;
    }
    let upstreams = catalog.config.upstreams.iter().map(|upstream| upstream.entry.id.as_str());
    let known = catalog.tools.iter().map(Tool::id).chain(upstreams);
    let tool = catalog.find(name).ok_or_else(|| manage::unknown("tool or upstream", name, known))?;
    let instructions = View::whole(&catalog).instructions(tool);
    if args.has(&JSON) {
        let shown = manage::tool_row(tool).with("instructions", instructions);
        return output::json(&shown.with("definition", &tool.definition.json));
    }
    output::heading(format!("{}  {}  {}", tool.id(), tool.category, marks(tool)).trim_end())?;
    output::print(instructions)
}

fn marks(Tool { is_enabled, is_hot, is_hidden, held, .. }: &Tool) -> String {
    let marks =
        [("disabled", !is_enabled), ("hot", *is_hot), ("hidden", *is_hidden), ("held", held.is_some())];
    output::list_if(&marks)
}

fn upstream(args: &Args, id: &str) -> Done {
    let (snapshot, running) = status::with_running(args, Some(id.to_owned()))?;
    let (status, stderr) = (snapshot.status_of(id).ok(), running::stderr_of(&snapshot, &running, id));
    let entry = match snapshot.catalog.config.origins.get(id) {
        Some(path) => Object::of("id", id).with("definedIn", path.as_path()),
        None => args.editor()?.upstream(id)?,
    };
    let tools = snapshot.catalog.tools.iter().filter(|tool| tool.is_from(id));
    if args.has(&JSON) {
        let shown = entry.with_some("status", status.map(Json::of)).with("stderr", stderr);
        return output::json(&shown.with("tools", Json::from_iter(tools.map(Tool::brief))));
    }
    status::print_upstreams(status)?;
    output::print(Json::from(entry).indented(2))?;
    if !stderr.is_empty() {
        output::heading("Its last output:")?;
        output::lines(stderr)?;
        output::heading("Its tools:")?;
    }
    output::table(tools.map(|tool| [tool.id().to_owned(), marks(tool), tool.summary()]))
}
