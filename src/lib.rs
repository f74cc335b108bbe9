//! An MCP gateway: local tools and other MCP servers behind four meta-tools and a policy gate that fails closed.
//!
//! The library offers the program's parts, all blocking and with no async runtime:
//!
//! - [`Client`] talks to one server, which a [`Server`] describes.
//! - [`Host`] serves Rust closures as a server.
//! - [`Gateway`] turns several servers into one set of callable, gated tools.
//!
//! `docs/architecture.md` is the map of the code.

// The small build leaves some shared code unused. The full build still reports what neither uses.
#![cfg_attr(not(feature = "http"), allow(unused))]

#[cfg(feature = "http")]
mod auth;
mod catalog;
#[doc(hidden)]
pub mod cli;
mod common;
#[cfg(feature = "http")]
mod console;
mod dispatch;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod gate;
mod home;
mod journal;
mod library;
mod manage;
#[cfg(feature = "http")]
mod oauth;
mod os;
mod run;
mod sandbox;
mod serve;
mod setup;
mod upstream;
mod wire;

pub use library::{
    CallOptions, Canceller, Client, ClientOptions, Connection, Context, Diagnostic, Error, Gateway, Host,
    Request, Server, Tool, ToolInfo, ToolResult,
};
