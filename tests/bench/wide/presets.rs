//! What the four presets cost together. After the timing, each sample shows that they were in force.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};

use super::{Figure, MANIFEST, Sample, ensure};
use crate::client::Client;
use crate::gateways::{Front, Gateway};
use crate::process::on_fresh;
use crate::timing::{lone_call, median_time};
use crate::{Result, upstream};

const MEGABYTE: usize = 1 << 20;

/// The tools only read. If they are open-world, each call has its destinations read and its result entered in the ledger.
fn gateway(is_open_world: bool) -> Result<Gateway> {
    let annotated = json!({"annotations": {"readOnlyHint": true, "openWorldHint": is_open_world}});
    let mut entry = upstream::entry("bench", &[])?;
    entry["overrides"] = json!({"echo": annotated, "fill": annotated});
    Ok(Gateway::ours(Front::Stdio).with_upstreams([entry]).with(MANIFEST, json!({"default": "allow"})))
}

/// `measure` before and after the presets are added.
fn added(is_open_world: bool, measure: impl Fn(&mut Client, &Path) -> Result<f64>) -> Result<[f64; 2]> {
    on_fresh(&gateway(is_open_world)?, |mut client, _, home| {
        let project = std::env::current_dir()?;
        let plain = measure(&mut client, &project)?;
        let mut adding = Command::new(env!("CARGO_BIN_EXE_toolfunnel"));
        adding
            .args(["preset", "project", "secrets", "writes", "injection", "--config-dir"])
            .arg(home)
            .env("HOME", home);
        ensure(adding.output()?.status.success(), "the presets were not added")?;
        let guarded = measure(&mut client, &project)?;
        ensure(
            client.is_refused("bench_echo", json!({"text": "a", "path": "/a/.env"}))?,
            "a key file was let through",
        )?;
        let link = client.run("bench_echo", json!({"text": "https://example.com"}));
        let asks = link.is_err_and(|error| error.to_string().contains("injection-destinations"));
        ensure(asks == is_open_world, "the ledger was not in force")?;
        Ok([plain, guarded - plain])
    })
}

fn echo(client: &mut Client, args: &Value) -> Result<Duration> {
    let (text, time) = client.use_tool("toolfunnel_run_tool", json!({"name": "bench_echo", "args": args}))?;
    ensure(text == args["text"], "the text came back changed").map(|()| time)
}

pub fn small() -> Sample {
    let naming_a_path = |client: &mut Client, project: &Path| {
        let args = json!({"text": "hello", "path": project.join("src/main.rs")});
        lone_call(|| echo(client, &args))
    };
    let [plain, no_path] = added(false, |client, _| lone_call(|| echo(client, &json!({"text": "hello"}))))?;
    let ([plain_with_path, path], [_, both]) = (added(false, naming_a_path)?, added(true, naming_a_path)?);
    Ok(vec![
        Figure::time("a call with no rules", plain),
        Figure::time("  added by the presets", no_path).at_most(30e-6),
        Figure::time("a call with no rules that names a path", plain_with_path),
        Figure::time("  added by the presets", path).at_most(100e-6),
        Figure::time("  added with the ledger too", both).at_most(100e-6),
    ])
}

pub fn large() -> Sample {
    let mut figures = Vec::new();
    for (bytes, most) in [(MEGABYTE, 5e-3), (10 * MEGABYTE, 50e-3)] {
        let text = upstream::filler(bytes);
        let args = json!({"text": "hello", "content": text});
        let [_, argument] = added(true, |client, _| median_time(|| echo(client, &args)))?;
        let [_, result] = added(true, |client, _| median_time(|| client.fill(&text)))?;
        let label = |what| format!("added to {} MB as {what}", bytes / MEGABYTE);
        figures.extend(
            [(label("an argument"), argument), (label("a result"), result)]
                .map(|(label, time)| Figure::time(label, time).at_most(most)),
        );
    }
    Ok(figures)
}
