//! Black-box tests: each drives the real binary in a scratch home.

mod approvals;
mod bridging;
mod cli;
mod console;
mod faults;
mod funnel;
mod home;
mod hooks;
mod http;
mod library;
mod limits;
mod local_tools;
mod manage;
mod manual;
mod model;
mod offers;
mod processes;
mod profiles;
mod remote;
mod results;
mod rules;
mod setup;
mod stdio;
mod support;
mod upstreams;
mod wrap;
