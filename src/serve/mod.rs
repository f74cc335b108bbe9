//! The fronts, by which clients come in.

#[cfg(feature = "http")]
pub mod http;
pub mod in_process;
#[cfg(feature = "http")]
pub mod listener;
pub mod stdio;
