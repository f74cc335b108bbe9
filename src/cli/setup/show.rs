//! `toolfunnel show`

use super::status;
use crate::catalog::{Tool, View};
use crate::cli::args::{Args, Command};
use crate::cli::failure::Done;
use crate::cli::output;
use crate::cli::shared::{JSON, MCP_CONFIG, await_snapshot};
use crate::manage::{self, ConfigEditor, Gateway, Wait, running};
use crate::wire::{Json, Object};

pub const SHOW: Command = Command {
    name: "show",
    operands: "NAME",
    operand_count: 1..=1,
    summary: "Show a tool's instructions and schema, or an upstream's entry, last output and tools",
    details: "Literal secrets are masked. If a tool has an upstream's name, the upstream is mcp:NAME.

Examples:
  toolfunnel show fs_read_text_file
  toolfunnel show fs --json",
    flags: &[&MCP_CONFIG, &JSON],
    run,
};

fn run(args: &Args) -> Done {
    let (gateway, name) = (args.gateway()?, &args.operands[0]);
    let mut catalog = gateway.handle().snapshot(Wait::Nothing)?.catalog;
    if catalog.find(name).is_none() {
        let id = name.strip_prefix("mcp:").unwrap_or(name);
        if catalog.config.upstream(id).is_some() {
            drop(gateway);
            return args.with_editor(|editor| upstream(args, editor, id));
        }
        catalog = await_snapshot(gateway.handle(), Wait::Listed)?.catalog;
    }
    let upstreams = catalog.config.upstreams.iter().map(|upstream| upstream.entry.id.as_str());
    let known = catalog.tools.iter().map(Tool::id).chain(upstreams);
    let tool = catalog.find(name).ok_or_else(|| manage::unknown("tool or upstream", name, known))?;
    let (instructions, marks) = (View::whole(&catalog).instructions(tool), marks(tool));
    if args.has(&JSON) {
        let shown = manage::tool_row(tool)
            .with("instructions", instructions)
            .with("definition", &tool.definition.json);
        return output::print(Json::from(shown).text());
    }
    output::heading(format!("{}  {}  {marks}", tool.id(), tool.category).trim_end())?;
    output::print(&instructions)
}

fn marks(tool: &Tool) -> String {
    let marks = [
        (!tool.is_enabled, "disabled"),
        (tool.is_hot, "hot"),
        (tool.is_hidden, "hidden"),
        (tool.held.is_some(), "held"),
    ];
    marks.into_iter().filter_map(|(is_set, mark)| is_set.then_some(mark)).collect::<Vec<_>>().join(", ")
}

fn upstream(args: &Args, editor: &ConfigEditor<'_>, id: &str) -> Done {
    let mut snapshot = editor.gateway.snapshot(Wait::Started(Some(id.to_owned())))?;
    let running = running::settled(editor.home);
    running::merge(&mut snapshot, &running);
    snapshot.upstreams.retain(|status| status.id == id);
    let catalog = &snapshot.catalog;
    let entry = match catalog.config.origins.get(id) {
        Some(path) => Object::new().with("id", id).with("definedIn", &*path.to_string_lossy()),
        None => editor.upstream(id)?,
    };
    let tools =
        catalog.tools.iter().filter(|tool| tool.upstream().is_some_and(|upstream| upstream.entry.id == id));
    let copy = running::best_copy(&running, id, &catalog.config);
    let stderr = copy.map_or_else(|| (snapshot.stderr_tail)(id), |copy| copy.stderr.clone());
    if args.has(&JSON) {
        let shown = entry
            .with_some("status", snapshot.upstreams.first().map(Json::of))
            .with("stderr", Json::of(&stderr));
        return output::print(
            Json::from(shown.with("tools", tools.map(Tool::brief).collect::<Json>())).text(),
        );
    }
    status::print_upstreams(&snapshot.upstreams)?;
    output::print(&Json::from(entry).indented(2))?;
    if !stderr.is_empty() {
        output::heading("Its last output:")?;
        output::lines(&stderr)?;
        output::heading("Its tools:")?;
    }
    output::table(
        &tools.map(|tool| vec![tool.id().to_owned(), marks(tool), tool.summary()]).collect::<Vec<_>>(),
    )
}
