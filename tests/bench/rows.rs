//! What is measured beside the peers. Each function takes one sample from one gateway.

use std::path::Path;

use crate::client::Client;
use crate::gateways::Front::{self, Http, Stdio};
use crate::gateways::Gateway;
use crate::process::Process;
use crate::timing::{calls_a_second, full_load, lone_call, median_time, while_busy};
use crate::{Result, footprint, upstream};

const LARGE_RESULT: usize = 1_000_000;
const CALLS_BEFORE_WEIGHING: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Time,
    /// A time, reported less that of a direct call.
    TimeAdded,
    CallsASecond,
    Bytes,
    Count,
    Share,
}

pub struct Row {
    pub name: &'static str,
    pub title: &'static str,
    pub front: Front,
    pub unit: Unit,
    pub sample: Sampler,
}

type Sampler = fn(&Gateway, &Path) -> Result<f64>;

pub static ROWS: [Row; 12] = [
    row("stdio-latency", "time added to a call", Stdio, Unit::TimeAdded, small_call),
    row("stdio-busy", "time added to a call while every core is busy", Stdio, Unit::TimeAdded, busy_call),
    row("stdio-throughput", "calls a second, 32 in flight", Stdio, Unit::CallsASecond, throughput),
    row("stdio-large", "time added to a 1 MB result", Stdio, Unit::TimeAdded, large_call),
    row("stdio-upload", "time added to a 1 MB argument, echoed", Stdio, Unit::TimeAdded, upload),
    row("launch", "launch to first tools/list", Stdio, Unit::Time, launch),
    row("memory", "peak memory, one upstream", Stdio, Unit::Bytes, peak_memory),
    row("http-latency", "time added to a call", Http, Unit::TimeAdded, small_call),
    row("http-busy", "time added to a call while every core is busy", Http, Unit::TimeAdded, busy_call),
    row("http-throughput", "calls a second, 16 clients", Http, Unit::CallsASecond, throughput),
    row("http-large", "time added to a 1 MB result", Http, Unit::TimeAdded, large_call),
    row("http-upload", "time added to a 1 MB argument, echoed", Http, Unit::TimeAdded, upload),
];

const fn row(name: &'static str, title: &'static str, front: Front, unit: Unit, sample: Sampler) -> Row {
    Row { name, title, front, unit, sample }
}

fn small_call(gateway: &Gateway, home: &Path) -> Result<f64> {
    on_started(gateway, home, |client| lone_call(|| client.echo()))
}

fn busy_call(gateway: &Gateway, home: &Path) -> Result<f64> {
    on_started(gateway, home, |client| while_busy(|| lone_call(|| client.echo())))
}

fn large_call(gateway: &Gateway, home: &Path) -> Result<f64> {
    let expected = upstream::filler(LARGE_RESULT);
    on_started(gateway, home, |client| lone_call(|| client.fill(&expected)))
}

fn upload(gateway: &Gateway, home: &Path) -> Result<f64> {
    let text = upstream::filler(LARGE_RESULT);
    on_started(gateway, home, |client| lone_call(|| client.echo_text(&text)))
}

fn on_started(
    gateway: &Gateway,
    home: &Path,
    sample: impl FnOnce(&mut Client) -> Result<f64>,
) -> Result<f64> {
    let mut process = Process::start(gateway, home)?;
    let mut client = process.connect()?;
    client.echo()?; // The upstream may still be starting.
    sample(&mut client)
}

/// The warm-up's launches leave the home as a user's is on every day but the first.
fn launch(gateway: &Gateway, home: &Path) -> Result<f64> {
    median_time(|| {
        let mut process = Process::start(gateway, home)?;
        let mut client = process.connect()?;
        let listed = process.started.elapsed();
        client.echo()?;
        Ok(listed)
    })
}

fn peak_memory(gateway: &Gateway, home: &Path) -> Result<f64> {
    let mut process = Process::start(gateway, home)?;
    let mut client = process.connect()?;
    for _ in 0..CALLS_BEFORE_WEIGHING {
        client.echo()?;
    }
    Ok(footprint::peak_memory(process.id())? as f64)
}

pub fn throughput(gateway: &Gateway, home: &Path) -> Result<f64> {
    let mut process = Process::start(gateway, home)?;
    let (mut clients, in_flight) = full_load(process.connect()?, &mut process)?;
    calls_a_second(&mut clients, in_flight)
}
