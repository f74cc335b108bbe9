//! ToolFunnel alone: each feature and interface, at ordinary sizes and far beyond, against its target.

mod context;
mod endurance;
mod figure;
mod growth;
mod interfaces;
mod loopback;
mod policy;
mod presets;
mod protected;
mod sandbox;
mod scale;

use std::path::Path;

use self::Sampler::{Long, OnCatalog, Quick};
use self::figure::Figure;
use crate::Result;
use crate::gateways::Front::{Http, Stdio};
use crate::gateways::Gateway;
use crate::process::on_fresh;
use crate::timing::lone_call;

const MANIFEST: &str = "hooks/hooks.manifest.json";
const DIALS: &str = "tools/tools.state.json";

type Sample = Result<Vec<Figure>>;

pub struct Row {
    pub name: &'static str,
    pub title: &'static str,
    sampler: Sampler,
}

enum Sampler {
    /// Runs in every round.
    Quick(fn() -> Sample),
    /// Runs once.
    Long(fn() -> Sample),
    /// Runs once, if there is a `--catalog`.
    OnCatalog(fn(&Path) -> Sample),
}

pub static ROWS: [Row; 27] = [
    row("guarded-stdio", "1,000 rules, redaction and the audit log", Quick(|| policy::guarded(Stdio))),
    row("guarded-http", "1,000 rules, redaction, the audit log and OAuth", Quick(|| policy::guarded(Http))),
    row("rules", "time that 1,000 rules add to a call", Quick(policy::rules)),
    row("presets", "time that all four presets add to a call", Quick(presets::small)),
    row("presets-large", "the same, for a call that carries 1 MB", Long(presets::large)),
    row("token", "time that a valid token adds to a call", Quick(policy::token)),
    row("hook", "time that a command hook adds to a call", Quick(policy::hook)),
    row("sandbox", "time that confinement adds, beside bubblewrap and srt", Quick(sandbox::launch_and_call)),
    row("sandbox-proxy", "a download of 512 MiB on loopback", Quick(sandbox::download)),
    row("search", "a search among 10,000 tools", Quick(scale::search)),
    row("cached-catalogs", "launch to first search, 70 cached upstreams", Long(scale::upstreams)),
    row("huge-stdio", "50 MB results", Long(|| endurance::huge_results(Stdio))),
    row("huge-http", "50 MB results", Long(|| endurance::huge_results(Http))),
    row("streams", "1,000 HTTP clients holding streams", Long(endurance::streams)),
    row("million-stdio", "a million calls, 32 in flight", Long(|| endurance::million_calls(Stdio))),
    row("million-http", "a million calls, 16 clients", Long(|| endurance::million_calls(Http))),
    row("idle", "processor time in five idle seconds", Long(endurance::idle)),
    row("protected", "what a protected server's start and memory gain", Quick(protected::start)),
    row("remote", "an upstream over HTTP", Quick(interfaces::remote)),
    row("bridging", "a call between eras", Quick(interfaces::bridging)),
    row("cli", "a command, from launch to exit", Quick(interfaces::commands)),
    row("library", "the library's Client", Quick(interfaces::library)),
    row("growth-cli", "commands, at 1,000 tools and 100 rules", Quick(growth::commands)),
    row("growth-console", "the console's API, at 1,000 tools and 100 rules", Quick(growth::console)),
    row("growth-stdio", "a call that carries 1 MB", Long(|| growth::payloads(Stdio))),
    row("growth-http", "a call that carries 1 MB", Long(|| growth::payloads(Http))),
    row("context", "what an agent finds and reads in a catalog", OnCatalog(context::measure)),
];

const fn row(name: &'static str, title: &'static str, sampler: Sampler) -> Row {
    Row { name, title, sampler }
}

impl Row {
    /// Measures and prints. A missed target is printed as such; only a wrong answer is an error.
    pub fn run(&self, rounds: usize, catalog: Option<&Path>) -> Result<()> {
        println!("\n{}: {}", self.name, self.title);
        match (&self.sampler, catalog) {
            (Quick(sample), _) => figure::print(&(0..rounds).map(|_| sample()).collect::<Result<Vec<_>>>()?),
            (Long(sample), _) => figure::print(&[sample()?]),
            (OnCatalog(sample), Some(catalog)) => figure::print(&[sample(catalog)?]),
            (OnCatalog(_), None) => println!("  skipped: it needs --catalog"),
        }
        Ok(())
    }
}

/// A lone caller's round trip through a fresh `gateway`.
fn round_trip(gateway: &Gateway) -> Result<f64> {
    on_fresh(gateway, |mut client, _, _| lone_call(|| client.echo()))
}

fn ensure(holds: bool, otherwise: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(otherwise.into()) }
}
