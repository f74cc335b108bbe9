//! An MCP gateway.

mod catalog;
mod common;
mod gate;
mod home;
mod os;
mod pipe;
mod run;
mod upstream;
mod wire;
