//! An MCP gateway: local tools and other MCP servers behind four meta-tools and a policy gate that fails closed.
//!
//! `docs/architecture.md` is the map of this crate.

mod catalog;
#[doc(hidden)]
pub mod cli;
mod clients;
mod common;
mod dispatch;
mod gate;
mod home;
mod journal;
mod manage;
mod oauth;
mod os;
mod pipe;
mod run;
mod serve;
mod upstream;
mod wire;
