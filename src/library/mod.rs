//! The public API. Each type is a gateway with other settings, so a program gets the code that the binary runs.

mod client;
mod gateway;
mod host;
mod server;
mod types;

pub use client::{Client, ClientOptions};
pub use gateway::{Diagnostic, Gateway, Tool};
pub use host::{Connection, Context, Host, Request};
pub use server::Server;
pub use types::{CallOptions, Canceller, Error, ToolInfo, ToolResult};

use crate::dispatch::{self, Options, Start};
use crate::gate::{Caller, Front};
use crate::home::{Home, Overrides};

/// A gateway that serves this program alone.
fn start(home: Home, overrides: Overrides) -> Result<dispatch::Gateway, Error> {
    let options = Options { overrides, start: Start::OnDemand, has_one_client: true, ..Options::default() };
    dispatch::Gateway::start(home, options).map_err(Error::invalid)
}

fn caller() -> Caller {
    Caller::local(Front::Library, Vec::new())
}
