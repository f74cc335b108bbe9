//! `toolfunnel list`

use super::shared::{Args, Command, Done, Flag, JSON, MCP_CONFIG, PROFILE, output};
use crate::catalog::{Query, Tool, UpstreamStatus, View};
use crate::manage::{Snapshot, Wait};

const CATEGORY: Flag = Flag::value("category", "NAME", "Only tools of this category, such as mcp:fs");
const LIMIT: Flag = Flag::value("limit", "N", "At most this many [default: 10 with WORDS, else all]");

pub const LIST: Command = Command {
    usage: "list [WORDS...]",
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
    let query = Query { filter, category: args.text(&CATEGORY), limit };
    let Snapshot { catalog, upstreams, .. } = args.snapshot(Wait::Listed)?;
    if catalog.config.policy_fault().is_some() {
        return Err("nothing is served until that policy file is mended".into());
    }
    let (tools, _) = View::new(&catalog, &args.texts(&PROFILE))?.select(&query);
    upstreams.iter().filter_map(UpstreamStatus::trouble).for_each(output::complain);
    if args.has(&JSON) {
        return output::json(&Vec::from_iter(tools.into_iter().map(Tool::brief)));
    }
    if tools.is_empty() {
        output::complain("no tool matches");
    }
    output::table(tools.iter().map(|tool| [tool.id().to_owned(), tool.summary()]))
}
