//! An MCP gateway.

mod common;
mod home;
mod os;
mod pipe;
mod wire;
