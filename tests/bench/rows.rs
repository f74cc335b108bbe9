//! What is measured. Each function takes one sample from one gateway.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use crate::client::Client;
use crate::gateways::Front::{self, Http, Stdio};
use crate::gateways::Gateway;
use crate::process::Process;
use crate::{Result, median, memory, upstream};

const WARM_UP: Duration = Duration::from_millis(200);
const SPAN: Duration = Duration::from_millis(600);
/// A lone caller's pause, in which the gateway's threads fall asleep as they do in real use.
const PAUSE: Duration = Duration::from_millis(1);
const IN_FLIGHT: usize = 32;
const HTTP_CLIENTS: usize = 16;
const LARGE_RESULT: usize = 1_000_000;
const CALLS_BEFORE_WEIGHING: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Time,
    /// A time, reported less that of a direct call.
    TimeAdded,
    CallsASecond,
    Bytes,
}

pub struct Row {
    pub name: &'static str,
    pub title: &'static str,
    pub front: Front,
    pub unit: Unit,
    pub sample: Sampler,
}

type Sampler = fn(&Gateway, &Path) -> Result<f64>;

pub static ROWS: [Row; 8] = [
    row("stdio-latency", "time added to a call", Stdio, Unit::TimeAdded, small_call),
    row("stdio-throughput", "calls a second, 32 in flight", Stdio, Unit::CallsASecond, pipelined_calls),
    row("stdio-large", "time added to a 1 MB result", Stdio, Unit::TimeAdded, large_call),
    row("launch", "launch to first tools/list", Stdio, Unit::Time, launch),
    row("memory", "peak memory, one upstream", Stdio, Unit::Bytes, peak_memory),
    row("http-latency", "time added to a call", Http, Unit::TimeAdded, small_call),
    row("http-throughput", "calls a second, 16 clients", Http, Unit::CallsASecond, parallel_calls),
    row("http-large", "time added to a 1 MB result", Http, Unit::TimeAdded, large_call),
];

const fn row(name: &'static str, title: &'static str, front: Front, unit: Unit, sample: Sampler) -> Row {
    Row { name, title, front, unit, sample }
}

fn small_call(gateway: &Gateway, home: &Path) -> Result<f64> {
    lone_caller(gateway, home, Client::echo)
}

fn large_call(gateway: &Gateway, home: &Path) -> Result<f64> {
    let expected = upstream::filler(LARGE_RESULT);
    lone_caller(gateway, home, |client| client.fill(&expected))
}

fn lone_caller(
    gateway: &Gateway,
    home: &Path,
    call: impl Fn(&mut Client) -> Result<Duration>,
) -> Result<f64> {
    let mut process = Process::start(gateway, home)?;
    let mut client = process.connect()?;
    client.echo()?; // The upstream may still be starting.
    median_time(|| {
        thread::sleep(PAUSE);
        call(&mut client)
    })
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
    Ok(memory::peak(process.id())? as f64)
}

fn pipelined_calls(gateway: &Gateway, home: &Path) -> Result<f64> {
    let mut process = Process::start(gateway, home)?;
    calls_a_second(&mut [process.connect()?], IN_FLIGHT)
}

fn parallel_calls(gateway: &Gateway, home: &Path) -> Result<f64> {
    let mut process = Process::start(gateway, home)?;
    let mut clients = (0..HTTP_CLIENTS).map(|_| process.connect()).collect::<Result<Vec<_>>>()?;
    calls_a_second(&mut clients, 1)
}

/// The median, in seconds, of what `action` reports once it is warm.
fn median_time(mut action: impl FnMut() -> Result<Duration>) -> Result<f64> {
    let mut repeat = |span| -> Result<f64> {
        let (start, mut times) = (Instant::now(), Vec::new());
        while times.is_empty() || start.elapsed() < span {
            times.push(action()?.as_secs_f64());
        }
        Ok(median(&times))
    };
    repeat(WARM_UP)?;
    repeat(SPAN)
}

/// The rate of `clients` together once they are warm, each on its own thread.
fn calls_a_second(clients: &mut [Client], in_flight: usize) -> Result<f64> {
    let mut load = |span| -> Result<f64> {
        let start = Instant::now();
        let calls: usize = thread::scope(|scope| {
            let spawn = |client| scope.spawn(move || keep_busy(client, in_flight, start + span));
            let callers: Vec<_> = clients.iter_mut().map(spawn).collect();
            callers.into_iter().map(|caller| caller.join().unwrap()).sum::<Result<_>>()
        })?;
        Ok(calls as f64 / start.elapsed().as_secs_f64())
    };
    load(WARM_UP)?;
    load(SPAN)
}

/// Keeps `in_flight` echoes going until `end`, waits for the last of them, and counts them all.
fn keep_busy(client: &mut Client, in_flight: usize, end: Instant) -> Result<usize> {
    (0..in_flight).try_for_each(|_| client.start_echo())?;
    let mut calls = in_flight;
    while client.finish_echo()? < end {
        client.start_echo()?;
        calls += 1;
    }
    (1..in_flight).try_for_each(|_| client.finish_echo().map(drop))?;
    Ok(calls)
}
