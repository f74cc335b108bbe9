//! What confinement costs, beside bubblewrap and Anthropic's `srt`. Each wraps the upstream of the same gateway.

use std::io::{BufRead, BufReader, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::time::Instant;
use std::{env, thread};

use serde_json::{Value, json};

use super::{Figure, Sample, ensure, round_trip};
use crate::gateways::{Front, Gateway, peers};
use crate::process::{Process, in_scratch_home, on_fresh};
use crate::rows::Unit;
use crate::timing::median_time;
use crate::{Result, upstream};

const DOWNLOAD_MIB: usize = 512;

/// A gateway with a project of its own, and the sandboxes' programs on its `PATH`.
fn gateway() -> Result<Gateway> {
    let variables = "CLAUDE_PROJECT_DIR={home}/project PATH={peers}/sandbox/bin:/usr/bin:/bin";
    let line = format!("confining=/usr/bin/env {variables} {{toolfunnel}} --config-dir {{home}}");
    let nothing = json!({
        "network": {"allowedDomains": [], "deniedDomains": []},
        "filesystem": {"denyRead": [], "allowWrite": [], "denyWrite": []},
    });
    Ok(Gateway::given(Front::Stdio, &line)?.with("project/srt.json", nothing))
}

fn confined(sandbox: Value) -> Result<Gateway> {
    let mut entry = upstream::entry("bench", &[])?;
    entry["sandbox"] = sandbox;
    Ok(gateway()?.with_upstreams([entry]))
}

fn wrapped(line: &str) -> Result<Gateway> {
    let mut words = Vec::from_iter(line.split(' ').map(Value::from));
    words.extend([json!(env::current_exe()?), json!("upstream")]);
    Ok(gateway()?.with_upstreams([json!({"id": "bench", "command": words[0], "args": words[1..]})]))
}

fn first_answer(gateway: &Gateway) -> Result<f64> {
    in_scratch_home(|home| {
        median_time(|| {
            let mut process = Process::start(gateway, home)?;
            let mut client = process.connect()?;
            client.echo()?;
            let answered = process.started.elapsed();
            // Killed, it would leave the sandbox's temporary folder behind.
            drop(client);
            process.await_exit().map(|()| answered)
        })
    })
}

pub fn launch_and_call() -> Sample {
    let free = confined(json!(false))?;
    let (launch, call) = (first_answer(&free)?, round_trip(&free)?);
    let mut figures = vec![Figure::time("launch to first answer, unconfined", launch)];
    for (titles, sandbox) in [
        (["added to a launch", "added to a call"], json!(true)),
        (["added to a launch, with hosts", "added to a call, with hosts"], json!({"allowedDomains": []})),
    ] {
        let ours = confined(sandbox)?;
        figures.push(Figure::time(titles[0], first_answer(&ours)? - launch).at_most(1.5e-3));
        figures.push(Figure::time(titles[1], round_trip(&ours)? - call));
    }
    if peers().join("sandbox").exists() {
        let bubblewrap =
            wrapped("bwrap --unshare-all --die-with-parent --ro-bind / / --dev /dev --proc /proc")?;
        let srt = wrapped("srt --settings project/srt.json")?;
        figures.push(Figure::time("added to a launch by bubblewrap", first_answer(&bubblewrap)? - launch));
        figures.push(Figure::time("added to a launch by srt", first_answer(&srt)? - launch));
    }
    Ok(figures)
}

pub fn download() -> Sample {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let (address, bytes) = (listener.local_addr()?, DOWNLOAD_MIB << 20);
    let serve = move |mut socket: TcpStream| {
        BufReader::new(&socket).lines().map_while(std::io::Result::ok).find(String::is_empty);
        write!(socket, "HTTP/1.1 200 OK\r\nContent-Length: {bytes}\r\n\r\n")?;
        let chunk = vec![0; 1 << 20];
        (0..DOWNLOAD_MIB).try_for_each(|_| socket.write_all(&chunk))
    };
    thread::spawn(move || listener.incoming().flatten().take(2).try_for_each(serve));

    let line =
        format!("curl --silent --proxytunnel --output /dev/null --write-out '%{{size_download}}' {address}");
    let tool =
        |id, sandbox| json!({"id": id, "invoke": {"type": "shell", "command": line}, "sandbox": sandbox});
    let tools = [tool("direct", json!(false)), tool("proxied", json!({"allowedDomains": [address]}))];
    on_fresh(&gateway()?.with("tools/tools.register.json", json!({"tools": tools})), |mut client, _, _| {
        let mut time = |id| -> Result<f64> {
            let start = Instant::now();
            ensure(client.run(id, json!({}))? == bytes.to_string(), "the download was cut short")?;
            Ok(start.elapsed().as_secs_f64())
        };
        let (direct, proxied) = (time("direct")?, time("proxied")?);
        Ok(vec![
            Figure::time("directly", direct),
            Figure::time("through the proxy", proxied),
            Figure::new("the proxy's rate, of the direct one", Unit::Share, direct / proxied).at_least(0.5),
        ])
    })
}
