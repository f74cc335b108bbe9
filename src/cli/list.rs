//! `toolfunnel list`

use super::args::{Args, Command, Flag};
use super::failure::Done;
use super::output;
use super::shared::{JSON, MCP_CONFIG, PROFILE, await_snapshot};
use crate::catalog::{Query, Tool, View};
use crate::manage::Wait;
use crate::wire::Json;

const CATEGORY: Flag = Flag::value("category", "NAME", "Only tools of this category, such as mcp:fs");
const LIMIT: Flag = Flag::value("limit", "N", "At most this many [default: 10 with WORDS, else all]");

pub const LIST: Command = Command {
    name: "list",
    operands: "[WORDS...]",
    operand_count: 0..=usize::MAX,
    summary: "List the tools, or search them as the agent does",
    details: "Examples:
  toolfunnel list
  toolfunnel list read a text file
  toolfunnel list --category mcp:fs --json",
    flags: &[&CATEGORY, &LIMIT, &PROFILE, &MCP_CONFIG, &JSON],
    run,
};

fn run(args: &Args) -> Done {
    let filter = Some(args.operands.join(" ")).filter(|words| !words.trim().is_empty());
    let limit = args.value(&LIMIT)?.or(filter.is_none().then_some(std::num::NonZeroUsize::MAX));
    let query = Query { filter, category: args.value(&CATEGORY)?, limit };
    let gateway = args.gateway()?;
    let snapshot = await_snapshot(gateway.handle(), Wait::Listed)?;
    if snapshot.catalog.config.policy_fault().is_some() {
        return Err("nothing is served until that policy file is mended".to_owned().into());
    }
    let (tools, _) = View::new(&snapshot.catalog, &args.profiles())?.select(&query);
    snapshot
        .upstreams
        .iter()
        .filter_map(|upstream| upstream.trouble())
        .for_each(|trouble| output::complain(&trouble));
    if args.has(&JSON) {
        return output::print(tools.into_iter().map(Tool::brief).collect::<Json>().text());
    }
    if tools.is_empty() {
        output::complain("no tool matches");
    }
    output::table(&tools.iter().map(|tool| vec![tool.id().to_owned(), tool.summary()]).collect::<Vec<_>>())
}
