//! The HTTP host.

#[cfg(feature = "http")]
mod callers;
#[cfg(feature = "http")]
mod issuer;
#[cfg(feature = "http")]
mod limits;
#[cfg(feature = "http")]
mod protocol;
#[cfg(feature = "http")]
mod sharing;
#[cfg(feature = "http")]
mod streams;
#[cfg(feature = "http")]
mod tokens;
mod transport;
mod wire;

pub use transport::Host;
