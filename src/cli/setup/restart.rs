//! `toolfunnel restart`

use crate::cli::args::{Args, Command};
use crate::cli::failure::Done;
use crate::cli::output;
use crate::cli::shared::MCP_CONFIG;
use crate::home::UpstreamRequests;
use crate::manage::about;

pub const RESTART: Command = Command {
    name: "restart",
    operands: "UPSTREAM",
    operand_count: 1..=1,
    summary: "Restart an upstream in every running gateway, as after a key has changed",
    details: "Each gateway lets the upstream's calls in flight finish, and holds new ones until it is back. Its secrets
and its envFile are fetched again. This command does not wait for that.

Example:
  toolfunnel restart github",
    flags: &[&MCP_CONFIG],
    run,
};

fn run(args: &Args) -> Done {
    let id = &args.operands[0];
    args.with_editor(|config_editor| {
        let (editor, catalog) = config_editor.begin()?;
        if catalog.config.upstream(id).is_none() {
            let known = catalog.config.upstreams.iter().map(|upstream| upstream.entry.id.as_str());
            return Err(crate::manage::unknown("upstream", id, known).into());
        }
        UpstreamRequests::add(&editor, UpstreamRequests::RESTART, [id])?;
        config_editor.record("mcp_restart", about(id));
        output::lines(&[format!(
            "Every running gateway restarts {id} once its calls in flight are answered."
        )])
    })
}
