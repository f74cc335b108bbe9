//! `toolfunnel console`

use super::shared::{Args, Command, Done};

pub const CONSOLE: Command = Command {
    usage: "console",
    summary: "Print a new link to the console that is running",
    details:
        "A gateway that a client starts with --ui --stdio prints no link, since an agent may read the client's
log. A link works until its console ends.

Example:
  toolfunnel console",
    flags: &[],
    run,
};

#[cfg(feature = "http")]
fn run(args: &Args) -> Done {
    let links =
        crate::console::new_links(&args.home()?).map_err(|error| format!("no link can be made: {error}"))?;
    if links.is_empty() {
        return Err("no console is running on this home; start one with `toolfunnel --ui`".into());
    }
    super::shared::output::lines(links)
}

#[cfg(not(feature = "http"))]
fn run(_: &Args) -> Done {
    Err(crate::common::NeedsHttp("the console").into())
}
