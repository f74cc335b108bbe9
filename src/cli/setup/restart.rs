//! `toolfunnel restart`

use crate::cli::shared::{Args, Command, Done, MCP_CONFIG, output};
use crate::home::UpstreamRequests;
use crate::manage::{about, find_upstream};

pub const RESTART: Command = Command {
    usage: "restart UPSTREAM",
    summary: "Restart an upstream in every running gateway, as after a key has changed",
    details: "Each gateway lets the upstream's calls in flight finish, and holds new ones until it is back. Its secrets
and its envFile are fetched again. This command does not wait for that.

Example:
  toolfunnel restart github",
    flags: &[&MCP_CONFIG],
    run,
};

fn run(args: &Args) -> Done {
    let (id, (editor, catalog)) = (&args.operands[0], args.editor()?.begin()?);
    find_upstream(&catalog.config, id)?;
    UpstreamRequests::add(&editor, UpstreamRequests::RESTART, [id])?;
    args.editor()?.record("mcp_restart", about(id));
    output::line(format!("Every running gateway restarts {id} once its calls in flight are answered."))
}
