//! An MCP gateway.

mod common;
mod os;
mod pipe;
mod wire;
