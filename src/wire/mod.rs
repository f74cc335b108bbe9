//! MCP as it is written: JSON-RPC, framing, and what differs between revisions. Nothing here opens anything.

pub mod adapt;
pub mod content;
mod frame;
mod json;
mod level;
mod list;
mod message;
pub mod mirror;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod revision;
pub mod scan;
pub mod sse;

pub use frame::{Frame, Frames};
pub use json::{Json, Object};
pub use level::Level;
pub use list::List;
pub use message::{Bounds, Id, Malformed, Message, Outcome, Packet, RpcError, code};
pub use revision::{Peer, Revision, meta};
