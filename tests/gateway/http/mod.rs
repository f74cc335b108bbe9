//! The HTTP host.

mod limits;
mod protocol;
mod sharing;
mod streams;
mod transport;
mod wire;

pub use transport::Host;
