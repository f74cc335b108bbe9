//! The MCP client: transports, finding a common revision, and listing what a server has.

mod connection;
mod handshake;
mod raw_listing;
#[cfg(feature = "http")]
mod remote;
mod stdio;
mod transport;

pub use connection::{Connection, Listener, UpstreamEvent};
pub use handshake::{Hello, Server, StartError, connect};
pub use raw_listing::RawListing;
