//! Faults with real processes. Whatever goes wrong, nothing runs that policy refused, each request gets one reply,
//! no config is damaged and no process is left.
#![cfg(target_os = "linux")]

mod clients;
mod hooks;
mod machine;
pub mod rig;
mod stalls;
mod upstreams;
