//! Black-box tests: each drives the real binary in a scratch home.

mod http;
mod manage;
mod remote;
mod setup;
mod stdio;
mod support;
