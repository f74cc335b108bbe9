//! What `toolfunnel protect` costs each server.

use serde_json::json;

use super::{Figure, Sample};
use crate::footprint::{peak_memory, private_memory};
use crate::gateways::{Front, Gateway};
use crate::process::{Process, in_scratch_home};
use crate::rows::Unit;
use crate::timing::median_time;
use crate::{Result, upstream};

/// The command line that `protect` writes.
const PROTECTED: &str = "protected={toolfunnel} --config-dir {home} --upstream bench -- {bench} upstream";

pub fn start() -> Sample {
    let (direct, _) = launch(&Gateway::direct())?;
    let mut figures = vec![Figure::time("the server alone, from launch to its tools", direct)];
    for (label, is_confined) in [("confined", true), ("not confined", false)] {
        let mut entry = upstream::entry("bench", &[])?;
        (entry["inPlace"], entry["sandbox"]) = ("bench".into(), is_confined.into());
        let gateway = Gateway::given(Front::Stdio, PROTECTED)?
            .with_upstreams([entry])
            .with("logs/log.config.json", json!({"enabled": true}));
        let (time, [memory, private]) = launch(&gateway)?;
        figures.push(Figure::time(format!("added, {label}"), time - direct).at_most(5e-3));
        figures.push(Figure::new(format!("memory, {label}"), Unit::Bytes, memory as f64).at_most(10e6));
        figures.push(Figure::new("of that, not shared with other gateways", Unit::Bytes, private as f64));
    }
    Ok(figures)
}

/// The median time from launch to the list of tools, and the peak and private memory of the last gateway.
fn launch(gateway: &Gateway) -> Result<(f64, [u64; 2])> {
    in_scratch_home(|home| {
        let mut memory = [0; 2];
        let time = median_time(|| {
            let mut process = Process::start(gateway, home)?;
            let (mut client, time) = (process.connect()?, process.started.elapsed());
            client.echo()?;
            memory = [peak_memory(process.id())?, private_memory(process.id())?];
            Ok(time)
        })?;
        Ok((time, memory))
    })
}
