//! The fronts, by which clients come in.

pub mod http;
pub mod in_process;
pub mod listener;
pub mod stdio;
