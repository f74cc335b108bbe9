//! The HTTP host.

mod callers;
mod issuer;
mod limits;
mod protocol;
mod sharing;
mod streams;
mod tokens;
mod transport;
mod wire;

pub use transport::Host;
