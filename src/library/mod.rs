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
