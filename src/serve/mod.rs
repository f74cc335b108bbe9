//! The fronts, by which clients come in.

pub mod http;
pub mod listener;
pub mod stdio;
