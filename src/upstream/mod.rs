//! The MCP client: transports, finding a common revision, and listing what a server has.

mod connection;
mod error;
mod handshake;
mod raw_listing;
#[cfg(feature = "http")]
mod remote;
mod router;
mod stdio;

pub use connection::Connection;
pub use error::StartError;
pub use handshake::{Hello, Server, connect};
pub use raw_listing::RawListing;
pub use router::{Listener, UpstreamEvent};
