//! The loads that rows put on a gateway, and how they are timed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use crate::client::Client;
use crate::gateways::Front;
use crate::process::Process;
use crate::{Result, median};

const WARM_UP: Duration = Duration::from_millis(200);
const SPAN: Duration = Duration::from_millis(600);
/// A lone caller's pause, in which the gateway's threads fall asleep as they do in real use.
const PAUSE: Duration = Duration::from_millis(1);
const IN_FLIGHT: usize = 32;
const HTTP_CLIENTS: usize = 16;

/// The median time of `call` for a lone caller.
pub fn lone_call(mut call: impl FnMut() -> Result<Duration>) -> Result<f64> {
    median_time(|| {
        thread::sleep(PAUSE);
        call()
    })
}

/// The median, in seconds, of what `action` reports once it is warm.
pub fn median_time(mut action: impl FnMut() -> Result<Duration>) -> Result<f64> {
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

/// The clients that keep a gateway busy, starting with `first`, and the calls that each has in flight.
pub fn full_load(first: Client, process: &mut Process) -> Result<(Vec<Client>, usize)> {
    let (count, in_flight) =
        if process.gateway.front == Front::Http { (HTTP_CLIENTS, 1) } else { (1, IN_FLIGHT) };
    let others = (1..count).map(|_| process.connect());
    Ok(([Ok(first)].into_iter().chain(others).collect::<Result<_>>()?, in_flight))
}

/// The rate of `clients` together once they are warm.
pub fn calls_a_second(clients: &mut [Client], in_flight: usize) -> Result<f64> {
    let mut load = |span| -> Result<f64> {
        let start = Instant::now();
        let calls = keep_all_busy(clients, in_flight, |now, _| now < start + span)?;
        Ok(calls as f64 / start.elapsed().as_secs_f64())
    };
    load(WARM_UP)?;
    load(SPAN)
}

/// [`keep_busy`] for each of `clients`, on a thread of its own.
pub fn keep_all_busy(
    clients: &mut [Client],
    in_flight: usize,
    goes_on: impl Fn(Instant, usize) -> bool + Copy + Send,
) -> Result<usize> {
    thread::scope(|scope| {
        let spawn = |client| scope.spawn(move || keep_busy(client, in_flight, goes_on));
        let callers: Vec<_> = clients.iter_mut().map(spawn).collect();
        callers.into_iter().map(|caller| caller.join().unwrap()).sum()
    })
}

/// Keeps `in_flight` echoes going while `goes_on` holds for the time and the calls so far, waits for the last of
/// them, and counts them all.
fn keep_busy(
    client: &mut Client,
    in_flight: usize,
    goes_on: impl Fn(Instant, usize) -> bool,
) -> Result<usize> {
    (0..in_flight).try_for_each(|_| client.start_echo())?;
    let mut calls = in_flight;
    while goes_on(client.finish_echo()?, calls) {
        client.start_echo()?;
        calls += 1;
    }
    (1..in_flight).try_for_each(|_| client.finish_echo().map(drop))?;
    Ok(calls)
}

/// The round trips, in seconds, of a lone caller's echoes while `action` runs.
pub fn calls_during(client: &mut Client, action: impl FnOnce() -> Result<()> + Send) -> Result<Vec<f64>> {
    thread::scope(|scope| {
        let (acting, mut times) = (scope.spawn(action), Vec::new());
        while times.is_empty() || !acting.is_finished() {
            times.push(client.echo()?.as_secs_f64());
            thread::sleep(PAUSE);
        }
        acting.join().unwrap().map(|()| times)
    })
}

/// Runs `sample` beside two threads a core that never rest, as during a build.
pub fn while_busy(sample: impl FnOnce() -> Result<f64> + Send) -> Result<f64> {
    let threads = 2 * thread::available_parallelism()?.get();
    let is_over = AtomicBool::new(false);
    thread::scope(|scope| {
        for _ in 0..threads {
            scope.spawn(|| {
                while !is_over.load(Ordering::Relaxed) {
                    std::hint::spin_loop()
                }
            });
        }
        let sampled = scope.spawn(sample).join();
        is_over.store(true, Ordering::Relaxed);
        sampled.unwrap()
    })
}

pub fn slowest(times: &[f64]) -> f64 {
    times.iter().copied().fold(0.0, f64::max)
}

/// Asks until the answer is yes, for `patience` at most, and gives the last answer.
pub fn comes_true(patience: Duration, mut holds: impl FnMut() -> Result<bool>) -> Result<bool> {
    let start = Instant::now();
    while !holds()? {
        if start.elapsed() > patience {
            return Ok(false);
        }
        thread::sleep(Duration::from_millis(20));
    }
    Ok(true)
}
