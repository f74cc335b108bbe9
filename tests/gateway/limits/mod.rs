//! The limits at their defaults, with the gateway's memory and threads watched from outside. Each front's own
//! tests show, at lowered limits, that a refusal names its setting.
#![cfg(target_os = "linux")]

#[cfg(feature = "http")]
mod connections;
mod messages;

use std::io::Write;

/// Writes `start` and then `filler` over and over: 256 MiB of it, or until the other side has had enough.
fn pour(mut output: impl Write, start: &str, filler: &str) {
    let block = filler.repeat((1 << 20) / filler.len());
    let _ = [start].into_iter().chain([&*block; 256]).try_for_each(|text| output.write_all(text.as_bytes()));
}
