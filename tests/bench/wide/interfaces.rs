//! The other ways in and out: a remote upstream, the other era, the command line and the library.

use std::env;
use std::net::TcpStream;
use std::time::Instant;

use serde_json::json;
use toolfunnel::Server;

use super::loopback::Loopback;
use super::{Figure, Sample, ensure, round_trip};
use crate::Result;
use crate::client::{Client, Era};
use crate::gateways::{Front, Gateway};
use crate::http::Http;
use crate::process::in_scratch_home;
use crate::timing::{lone_call, median_time};
use crate::upstream::{self, Upstream};

pub fn remote() -> Sample {
    let mut upstream = Upstream::default();
    let server = Loopback::start(tiny_http::Method::Post, move |body, reply| upstream.answer(body, reply))?;
    let mut client =
        Client::open(Box::new(Http::new(TcpStream::connect(server.address)?, "/", None)?), Era::Legacy)?;
    let direct = lone_call(|| client.echo())?;
    let gateway = Gateway::ours(Front::Stdio).with_upstreams([json!({"id": "bench", "url": server.url()})]);
    Ok(vec![
        Figure::time("a direct call over HTTP", direct),
        Figure::time("added, for a client on stdio", round_trip(&gateway)? - direct),
    ])
}

pub fn bridging() -> Sample {
    let between = |client, upstream_flags: &[&str]| -> Result<f64> {
        let mut gateway =
            Gateway::ours(Front::Stdio).with_upstreams([upstream::entry("bench", upstream_flags)?]);
        gateway.era = client;
        round_trip(&gateway)
    };
    let legacy = between(Era::Legacy, &[])?;
    Ok(vec![
        Figure::time("legacy client, legacy upstream", legacy),
        Figure::time("added, legacy client, modern upstream", between(Era::Legacy, &["--modern"])? - legacy),
        Figure::time("added, modern client, legacy upstream", between(Era::Modern, &[])? - legacy),
        Figure::time("added, modern client, modern upstream", between(Era::Modern, &["--modern"])? - legacy),
    ])
}

pub fn commands() -> Sample {
    in_scratch_home(|home| {
        let time = |arguments: &[&str], expected: &str| {
            let mut command = Gateway::ours(Front::Stdio).prepare(home, 0)?;
            command.args(arguments);
            median_time(|| {
                let start = Instant::now();
                let (output, time) = (command.output()?, start.elapsed());
                let is_right = output.status.success() && str::from_utf8(&output.stdout)?.contains(expected);
                ensure(is_right, &format!("a wrong answer: {output:?}")).map(|()| time)
            })
        };
        Ok(vec![
            Figure::time(
                "toolfunnel call, of an upstream's tool",
                time(&["call", "bench_echo", r#"{"text":"hello"}"#], "hello")?,
            ),
            Figure::time("toolfunnel list", time(&["list"], "bench_echo")?),
        ])
    })
}

/// This measures the library that the benchmark was built with, whatever `TOOLFUNNEL_BIN` says.
pub fn library() -> Sample {
    let (direct, program) = (round_trip(&Gateway::direct())?, env::current_exe()?);
    let start = Instant::now();
    let client =
        toolfunnel::Client::connect(Server::command("bench", &program.to_string_lossy(), ["upstream"]))?;
    let (connected, mut calls) = (start.elapsed(), 0);
    let through = lone_call(|| {
        calls += 1;
        let (arguments, start) = (json!({"text": format!("hello {calls}")}), Instant::now());
        let (result, time) = (client.call("echo", &arguments)?, start.elapsed());
        ensure(!result.is_error() && arguments["text"] == result.text(), "a wrong answer").map(|()| time)
    })?;
    Ok(vec![
        Figure::time("connecting", connected.as_secs_f64()),
        Figure::time("a direct call", direct),
        Figure::time("added", through - direct),
    ])
}
