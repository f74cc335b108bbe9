//! Black-box tests: each drives the real binary in a scratch home.
#![cfg_attr(not(feature = "http"), allow(unused))]

mod approvals;
mod bridging;
mod cli;
#[cfg(feature = "http")]
mod console;
mod faults;
mod funnel;
mod grants;
mod home;
mod hooks;
mod http;
mod library;
mod limits;
mod local_tools;
mod manage;
mod manual;
#[cfg(feature = "http")]
mod model;
mod offers;
mod processes;
mod profiles;
mod quirks;
mod remote;
mod results;
mod rules;
mod running;
#[cfg(target_os = "linux")]
mod sandbox;
mod secrets;
mod setup;
#[cfg(not(feature = "http"))]
mod small_build;
mod stdio;
mod support;
mod upstreams;
mod wrap;
