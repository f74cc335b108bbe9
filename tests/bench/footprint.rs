//! What a process holds and uses, as Linux reports it.

use std::collections::HashMap;
use std::path::PathBuf;
use std::{env, fs};

use crate::Result;

/// What one process holds now.
pub struct Footprint {
    /// Resident bytes.
    pub memory: f64,
    pub threads: f64,
    pub descriptors: f64,
}

impl Footprint {
    pub fn of(id: u32) -> Result<Footprint> {
        let field = |name| status(id, name).ok_or("the process has ended");
        Ok(Footprint {
            memory: 1024.0 * field("VmRSS:")? as f64,
            threads: field("Threads:")? as f64,
            descriptors: fs::read_dir(format!("/proc/{id}/fd"))?.count() as f64,
        })
    }
}

/// The seconds that each thread of process `id` has spent on a processor.
pub fn processor_times(id: u32) -> Result<HashMap<PathBuf, f64>> {
    let time = |thread: PathBuf| -> Result<_> {
        let figures = fs::read_to_string(thread.join("schedstat"))?;
        Ok((thread, figures.split(' ').next().unwrap_or_default().parse::<f64>()? / 1e9))
    };
    fs::read_dir(format!("/proc/{id}/task"))?.map(|thread| time(thread?.path())).collect()
}

/// The sum of the peaks of process `id` and its descendants in bytes, leaving out the upstream.
pub fn peak_memory(id: u32) -> Result<u64> {
    sum_of(id, "VmHWM:")
}

/// As [`peak_memory`], but what they hold now and share with no other gateway: all but the pages of programs.
pub fn private_memory(id: u32) -> Result<u64> {
    sum_of(id, "RssAnon:")
}

fn sum_of(id: u32, field: &str) -> Result<u64> {
    if fs::read_link(format!("/proc/{id}/exe"))? == env::current_exe()? {
        return Ok(0);
    }
    let mut total = 1024 * status(id, field).ok_or("/proc gives no memory")?;
    for entry in fs::read_dir("/proc")? {
        if let Ok(other) = entry?.file_name().to_string_lossy().parse()
            && status(other, "PPid:") == Some(id.into())
            && status(other, field).is_some()
        {
            total += sum_of(other, field)?;
        }
    }
    Ok(total)
}

fn status(id: u32, field: &str) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?.parse().ok()
}
