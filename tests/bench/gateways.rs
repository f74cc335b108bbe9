//! The contestants: how each is started and how it is told of the upstream.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use serde_json::json;

use crate::Result;

/// The upstream with nothing in front of it.
pub const DIRECT: &str = "direct";
pub const OURS: &str = "toolfunnel";

#[derive(Clone, Copy, PartialEq)]
pub enum Front {
    Stdio,
    Http,
}

pub struct Gateway {
    pub name: String,
    pub front: Front,
    /// The path of its HTTP endpoint.
    pub endpoint: &'static str,
    command: String,
}

pub fn known() -> Vec<Gateway> {
    use Front::{Http, Stdio};
    let ours = "{toolfunnel} --config-dir {home}";
    let compressor = "{peers}/python/bin/mcp-compressor --server-name bench";
    let fastmcp = "{peers}/python/bin/fastmcp run {home}/mcp.json --no-banner --log-level WARNING";
    vec![
        Gateway::new(DIRECT, Stdio, "{bench} upstream"),
        Gateway::new(OURS, Stdio, ours),
        Gateway::new(OURS, Http, format!("{ours} --http --port {{port}}")),
        Gateway::new("mcp-compressor", Stdio, format!("{compressor} -- {{bench}} upstream")),
        Gateway::new(
            "mcp-compressor",
            Http,
            format!("{compressor} --transport streamable-http --port {{port}} -- {{bench}} upstream"),
        ),
        Gateway::new("fastmcp", Stdio, fastmcp),
        Gateway::new("fastmcp", Http, format!("{fastmcp} --transport http --port {{port}}")),
        Gateway {
            endpoint: "/",
            ..Gateway::new("mcp-proxy", Http, "{peers}/bin/mcp-proxy --config {home}/proxy.toml")
        },
    ]
}

/// Leaves out the peers that are missing, and says how to get them.
pub fn installed(gateways: Vec<Gateway>) -> Vec<Gateway> {
    let (mut missing, present): (Vec<_>, _) = gateways.into_iter().partition(|gateway| {
        let program = gateway.command.split(' ').next().and_then(|word| word.strip_prefix("{peers}/"));
        program.is_some_and(|program| !peers().join(program).exists())
    });
    missing.dedup_by(|a, b| a.name == b.name);
    for Gateway { name, .. } in missing {
        println!("Skipping {name}, which is not installed: run tests/bench/install-peers");
    }
    present
}

fn peers() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("peers")
}

impl Gateway {
    fn new(name: &str, front: Front, command: impl Into<String>) -> Gateway {
        Gateway { name: name.to_owned(), front, endpoint: "/mcp", command: command.into() }
    }

    /// A gateway from the command line's `NAME=COMMAND`.
    pub fn given(front: Front, definition: &str) -> Result<Gateway> {
        let (name, command) = definition.split_once('=').ok_or("expected NAME=COMMAND")?;
        if [DIRECT, OURS].contains(&name) {
            return Err(format!("the name `{name}` is taken").into());
        }
        Ok(Gateway::new(name, front, command))
    }

    /// Writes the configuration into `home`, and gives the command that runs the gateway there.
    pub fn prepare(&self, home: &Path, port: u16) -> Result<Command> {
        let bench = env::current_exe()?;
        configure(home, &bench, port)?;
        let mut words = self.command.split_whitespace().map(|word| {
            word.replace("{toolfunnel}", env!("CARGO_BIN_EXE_toolfunnel"))
                .replace("{bench}", &bench.to_string_lossy())
                .replace("{peers}", &peers().to_string_lossy())
                .replace("{home}", &home.to_string_lossy())
                .replace("{port}", &port.to_string())
        });
        let mut command = Command::new(words.next().ok_or("the command is empty")?);
        command.args(words).env_clear().env("HOME", home).env("PATH", env::var("PATH")?);
        Ok(command)
    }
}

/// Names the upstream in each gateway's format. All else is left at its default, except that no
/// peer is made to pay for chatty logs.
fn configure(home: &Path, bench: &Path, port: u16) -> Result<()> {
    let bench = serde_json::to_value(bench)?;
    let expose = json!({"upstreams": [{"id": "bench", "command": bench, "args": ["upstream"]}]});
    let servers = json!({"mcpServers": {"bench": {"command": bench, "args": ["upstream"]}}});
    let proxy = format!(
        r#"proxy = {{ name = "proxy", listen = {{ host = "127.0.0.1", port = {port} }} }}
        observability = {{ log_level = "warn" }}
        backends = [{{ name = "bench", transport = "stdio", command = {bench}, args = ["upstream"] }}]"#
    );
    fs::create_dir_all(home.join("mcp"))?;
    fs::write(home.join("mcp/expose.json"), expose.to_string())?;
    fs::write(home.join("mcp.json"), servers.to_string())?;
    Ok(fs::write(home.join("proxy.toml"), proxy)?)
}
