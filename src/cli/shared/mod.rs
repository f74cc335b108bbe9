//! What commands are made of, and the flags that several of them have.

mod args;
mod command;
mod failure;
mod gateway;
pub mod output;
mod terminal;

pub use args::Args;
pub use command::{CONFIG_DIR, Command, Flag};
pub use failure::{Done, Failure, fail_if, try_all};
pub use gateway::await_snapshot;
pub use output::{Colour, count};
pub use terminal::{Progress, Terminal};

pub const PROFILE: Flag = Flag::value("profile", "NAME", "Use only the tools of this profile");
pub const JSON: Flag = Flag::switch("json", "Print JSON");
pub const MCP_CONFIG: Flag =
    Flag::value("mcp-config", "FILE", "Also use the servers of this .mcp.json; may be repeated");
pub const DRY_RUN: Flag = Flag::switch("dry-run", "Show what would change, and change nothing");
pub const NO_SANDBOX: Flag = Flag::switch("no-sandbox", "Do not confine local servers");
