//! ToolFunnel and its peers side by side, in front of one fast upstream: `cargo bench --bench peers`.
//!
//! Every sample starts a fresh process in a scratch home and checks every answer. Rounds visit the
//! gateways in turn, so that a busy moment of the machine costs all of them alike.
//! The rows of [`wide`] then measure ToolFunnel alone, against targets.

mod client;
mod footprint;
mod gateways;
mod http;
mod process;
mod report;
mod rows;
mod stdio;
mod timing;
mod upstream;
mod wide;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;

use gateways::{DIRECT, Front, Gateway, OURS};
use lexopt::prelude::*;
use rows::{ROWS, Row, Unit};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

const USAGE: &str = "\
Usage: cargo bench --bench peers -- [OPTIONS] [ROW]...

A ROW selects every row whose name contains it, such as `http` or `latency`.

  --only NAME            Measure only the gateways so named (repeatable)
  --rounds N             Rounds to take the median of; long rows run once [default: 5]
  --catalog DIR          The catalog.json and queries.jsonl of the row `context`
  --stdio NAME=COMMAND   Add a gateway that serves stdio
  --http NAME=COMMAND    Add a gateway that serves http://127.0.0.1:{port}/mcp

A COMMAND is split at spaces and must start the gateway itself, not a launcher. Its upstream is
`{bench} upstream`, which the folder {home} also names in mcp.json and mcp/expose.json.
TOOLFUNNEL_BIN names a build of ToolFunnel to measure in place of this one.

Rows:";

struct Plan {
    rows: Vec<&'static Row>,
    wide_rows: Vec<&'static wide::Row>,
    catalog: Option<PathBuf>,
    gateways: Vec<Gateway>,
    rounds: usize,
}

fn main() -> ExitCode {
    let outcome = match std::env::args().nth(1).as_deref() {
        Some("upstream") => upstream::serve(),
        _ if cfg!(debug_assertions) && std::env::var_os(gateways::BINARY).is_none() => {
            println!("An unoptimised build is not worth measuring: run `cargo bench`.");
            Ok(())
        }
        _ => plan().and_then(|plan| run(&plan)),
    };
    if let Err(error) = outcome {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn plan() -> Result<Plan> {
    let (mut gateways, mut rounds, mut catalog) = (gateways::known(), 5, None);
    let titles = ROWS.iter().map(|row| (row.name, row.title));
    let titles: Vec<_> = titles.chain(wide::ROWS.iter().map(|row| (row.name, row.title))).collect();
    let (mut words, mut only) = (Vec::new(), Vec::new());
    let mut arguments = lexopt::Parser::from_env();
    while let Some(argument) = arguments.next()? {
        match argument {
            Value(word) => words.push(word.string()?),
            Long("only") => only.push(arguments.value()?.string()?),
            Long("rounds") => rounds = arguments.value()?.parse::<NonZeroUsize>()?.get(),
            Long("catalog") => catalog = Some(arguments.value()?.into()),
            Long("stdio") => gateways.push(Gateway::given(Front::Stdio, &arguments.value()?.string()?)?),
            Long("http") => gateways.push(Gateway::given(Front::Http, &arguments.value()?.string()?)?),
            Long("bench") => {} // Cargo adds it.
            Short('h') | Long("help") => {
                println!("{USAGE}");
                titles.iter().for_each(|(name, title)| println!("  {name:<22} {title}"));
                std::process::exit(0);
            }
            _ => return Err(argument.unexpected().into()),
        }
    }

    if let Some(word) = words.iter().find(|word| !titles.iter().any(|(name, _)| name.contains(*word))) {
        return Err(format!("no row matches `{word}`; --help lists them").into());
    }
    if let Some(name) = only.iter().find(|name| !gateways.iter().any(|gateway| gateway.name == **name)) {
        return Err(format!("no gateway is named `{name}`").into());
    }
    let is_chosen = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word));
    gateways.retain(|gateway| only.is_empty() || only.contains(&gateway.name) || gateway.name == DIRECT);
    let has_ours = gateways.iter().any(|gateway| gateway.name == OURS);
    let rows = ROWS.iter().filter(|row| is_chosen(row.name)).collect();
    let wide_rows = wide::ROWS.iter().filter(|row| has_ours && is_chosen(row.name)).collect();
    Ok(Plan { rows, wide_rows, catalog, gateways: gateways::installed(gateways), rounds })
}

fn run(plan: &Plan) -> Result<()> {
    let cores = std::thread::available_parallelism()?;
    println!("Medians of {} rounds (least to most) on {cores} cores.", plan.rounds);
    let mut failures = 0;
    for row in &plan.rows {
        let results = measure(row, plan);
        failures += results.iter().filter(|(_, samples)| samples.is_err()).count();
        report::print(row, &results);
    }
    for row in &plan.wide_rows {
        if let Err(error) = row.run(plan.rounds, plan.catalog.as_deref()) {
            println!("  FAILED: {error}");
            failures += 1;
        }
    }
    if failures > 0 { Err(format!("{failures} of the measurements failed").into()) } else { Ok(()) }
}

/// One sample a round from each gateway that the row applies to, or the gateway's first failure.
fn measure<'a>(row: &Row, plan: &'a Plan) -> Vec<(&'a str, Result<Vec<f64>>)> {
    // Time added is counted from a direct call over stdio, on whichever front the gateway serves.
    let takes_part = |gateway: &&Gateway| match gateway.name.as_str() {
        DIRECT => row.unit == Unit::TimeAdded || (row.front == Front::Stdio && row.unit != Unit::Bytes),
        _ => gateway.front == row.front,
    };
    let gateways: Vec<_> = plan.gateways.iter().filter(takes_part).collect();
    let mut results: Vec<_> = gateways.iter().map(|gateway| (&*gateway.name, Ok(Vec::new()))).collect();
    for round in 0..plan.rounds {
        for turn in (0..gateways.len()).map(|turn| (turn + round) % gateways.len()) {
            let (_, result) = &mut results[turn];
            let Ok(samples) = result else { continue };
            match process::in_scratch_home(|home| (row.sample)(gateways[turn], home)) {
                Ok(sample) => samples.push(sample),
                Err(error) => *result = Err(error),
            }
        }
    }
    results
}

fn median(samples: &[f64]) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}
