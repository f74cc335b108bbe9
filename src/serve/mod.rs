//! The fronts, by which clients come in.

pub mod stdio;
