//! Peak resident memory, as Linux reports it.

use std::{env, fs};

use crate::Result;

/// The sum of the peaks of process `id` and its descendants in bytes, leaving out the upstream.
pub fn peak(id: u32) -> Result<u64> {
    if fs::read_link(format!("/proc/{id}/exe"))? == env::current_exe()? {
        return Ok(0);
    }
    let mut total = 1024 * status(id, "VmHWM:").ok_or("/proc gives no peak memory")?;
    for entry in fs::read_dir("/proc")? {
        if let Ok(other) = entry?.file_name().to_string_lossy().parse()
            && status(other, "PPid:") == Some(id.into())
            && status(other, "VmHWM:").is_some()
        {
            total += peak(other)?;
        }
    }
    Ok(total)
}

fn status(id: u32, field: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?.parse().ok()
}
