//! Whether memory, threads and descriptors come back after heavy use, and whether rest is free.

use std::thread;
use std::time::Duration;

use serde_json::json;

use super::{DIALS, Figure, Sample, ensure};
use crate::footprint::{self, Footprint};
use crate::gateways::{Front, Gateway, save};
use crate::process::{Process, on_fresh};
use crate::rows::Unit;
use crate::timing::{calls_during, full_load, keep_all_busy, lone_call, slowest};
use crate::{Result, median, upstream};

const HUGE_RESULT: usize = 50_000_000;
const HUGE_RESULTS: usize = 3;
const STREAMS: usize = 1000;
const CALLS: usize = 1_000_000;
/// Longer than the gateway keeps a spare thread.
const REST: Duration = Duration::from_secs(7);
const IDLE: Duration = Duration::from_secs(5);
/// The growth that still counts as flat, since an allocator keeps some of what is freed.
const SLACK: f64 = 4e6;

fn long_lived(front: Front) -> Gateway {
    let mut gateway = Gateway::ours(front);
    gateway.lifetime = Duration::from_secs(300);
    gateway
}

fn at_rest(process: &Process) -> Result<Footprint> {
    thread::sleep(REST);
    Footprint::of(process.id())
}

/// The figures of a footprint, which should be no larger than that of `limit`.
fn figures(when: &str, now: &Footprint, limit: Option<&Footprint>) -> [Figure; 3] {
    let figure = |what, unit, read: fn(&Footprint) -> f64, slack| {
        let figure = Figure::new(format!("{what} {when}"), unit, read(now));
        limit.into_iter().fold(figure, |figure, limit| figure.at_most(read(limit) + slack))
    };
    [
        figure("memory", Unit::Bytes, |it| it.memory, SLACK),
        figure("threads", Unit::Count, |it| it.threads, 0.0),
        figure("descriptors", Unit::Count, |it| it.descriptors, 0.0),
    ]
}

/// Small calls are timed over HTTP alone, and go to another upstream: in one pipe they would have to queue.
pub fn huge_results(front: Front) -> Sample {
    let gateway =
        long_lived(front).with_upstreams([upstream::entry("bench", &[])?, upstream::entry("huge", &[])?]);
    let expected = upstream::filler(HUGE_RESULT);
    on_fresh(&gateway, |mut client, process, _| {
        let (id, usual) = (process.id(), lone_call(|| client.echo())?);
        let (before, mut figures) = (Footprint::of(id)?.memory, Vec::new());
        let mut fetch = || {
            (0..HUGE_RESULTS).try_for_each(|_| {
                ensure(
                    client.run("huge_fill", json!({"bytes": HUGE_RESULT}))? == expected,
                    "a result changed",
                )
            })
        };
        if front == Front::Http {
            let meanwhile = calls_during(&mut process.connect()?, fetch)?;
            figures.extend([
                Figure::time("a small call, before", usual),
                Figure::time("a small call meanwhile, median", median(&meanwhile)).at_most(2.0 * usual),
                Figure::time("a small call meanwhile, slowest", slowest(&meanwhile)),
            ]);
        } else {
            fetch()?;
        }
        figures.extend([
            Figure::new("memory before", Unit::Bytes, before),
            Figure::new("peak memory", Unit::Bytes, footprint::peak_memory(id)? as f64)
                .at_most(3.0 * HUGE_RESULT as f64),
            Figure::new("memory afterwards", Unit::Bytes, at_rest(process)?.memory).at_most(before + SLACK),
        ]);
        Ok(figures)
    })
}

/// Each stream must hear of a change. Threads and descriptors must come back; the allocator may keep memory.
pub fn streams() -> Sample {
    on_fresh(&long_lived(Front::Http), |mut client, process, home| {
        client.echo()?;
        let before = at_rest(process)?;
        let mut clients = (0..STREAMS).map(|_| process.connect()).collect::<Result<Vec<_>>>()?;
        clients.iter_mut().try_for_each(|client| client.listen())?;
        save(&home.join(DIALS), &json!({"bench_fill": {"hot": true}}))?;
        clients.iter_mut().try_for_each(|client| client.await_notification(upstream::TOOLS_CHANGED))?;
        let during = Footprint::of(process.id())?;
        drop(clients);
        let limit = Footprint { memory: during.memory, ..before };
        let after = figures("afterwards", &at_rest(process)?, Some(&limit));
        Ok([figures("before", &before, None), figures("with 1,000", &during, None), after]
            .into_iter()
            .flatten()
            .collect())
    })
}

pub fn million_calls(front: Front) -> Sample {
    on_fresh(&long_lived(front), |client, process, _| {
        let (mut clients, in_flight) = full_load(client, process)?;
        let mut after = |calls: usize| {
            let each = calls / clients.len();
            keep_all_busy(&mut clients, in_flight, |_, made| made < each)?;
            at_rest(process)
        };
        let (before, after) = (after(CALLS / 100)?, after(CALLS)?);
        Ok([figures("after 10,000", &before, None), figures("after a million more", &after, Some(&before))]
            .into_iter()
            .flatten()
            .collect())
    })
}

pub fn idle() -> Sample {
    let measure = |(label, front)| {
        on_fresh(&long_lived(front), |mut client, process, _| {
            client.echo()?;
            thread::sleep(REST);
            let before = footprint::processor_times(process.id())?;
            thread::sleep(IDLE);
            let after = footprint::processor_times(process.id())?;
            client.echo()?;
            let used = after.iter().map(|(thread, time)| time - before.get(thread).unwrap_or(&0.0));
            Ok(Figure::time(label, used.sum()).at_most(0.0))
        })
    };
    [("stdio", Front::Stdio), ("HTTP", Front::Http)].into_iter().map(measure).collect()
}
