//! The contestants: how each is started and how it is told of the upstream.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use serde_json::{Value, json};

use crate::client::Era;
use crate::{Result, upstream};

/// The upstream with nothing in front of it.
pub const DIRECT: &str = "direct";
pub const OURS: &str = "toolfunnel";
/// The variable that names another build of ours to measure.
pub const BINARY: &str = "TOOLFUNNEL_BIN";
const EXPOSE: &str = "mcp/expose.json";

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
    /// The era of its clients.
    pub era: Era,
    /// The bearer token of its clients.
    pub token: Option<String>,
    /// It is killed after this long, so that one that hangs fails its sample and no more.
    pub lifetime: Duration,
    command: String,
    /// Files of its home, which take the place of the usual ones.
    files: Vec<(String, Value)>,
}

pub fn known() -> Vec<Gateway> {
    use Front::{Http, Stdio};
    let compressor = "{peers}/python/bin/mcp-compressor --server-name bench";
    let fastmcp = "{peers}/python/bin/fastmcp run {home}/mcp.json --no-banner --log-level WARNING";
    vec![
        Gateway::direct(),
        Gateway::ours(Stdio),
        Gateway::ours(Http),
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

pub fn peers() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).with_file_name("peers")
}

impl Gateway {
    fn new(name: &str, front: Front, command: impl Into<String>) -> Gateway {
        Gateway {
            name: name.to_owned(),
            front,
            endpoint: "/mcp",
            era: Era::Legacy,
            token: None,
            lifetime: Duration::from_secs(30),
            command: command.into(),
            files: Vec::new(),
        }
    }

    pub fn direct() -> Gateway {
        Gateway::new(DIRECT, Front::Stdio, "{bench} upstream")
    }

    pub fn ours(front: Front) -> Gateway {
        let flags = if front == Front::Http { "--http --port {port}" } else { "" };
        Gateway::new(OURS, front, format!("{{toolfunnel}} --config-dir {{home}} {flags}"))
    }

    pub fn with(mut self, path: &str, contents: Value) -> Gateway {
        self.files.push((path.to_owned(), contents));
        self
    }

    /// These upstreams, and no others.
    pub fn with_upstreams(self, entries: impl IntoIterator<Item = Value>) -> Gateway {
        self.with(EXPOSE, json!({"upstreams": Value::from_iter(entries)}))
            .with("mcp.json", json!({"mcpServers": {}}))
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
        let ours =
            env::var(BINARY).map_or(Ok(env!("CARGO_BIN_EXE_toolfunnel").into()), std::path::absolute)?;
        self.files.iter().try_for_each(|(path, contents)| write_once(&home.join(path), contents))?;
        configure(home, &bench, port)?;
        let mut words = self.command.split_whitespace().map(|word| {
            word.replace("{toolfunnel}", &ours.to_string_lossy())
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
    let expose = json!({"upstreams": [upstream::entry("bench", &[])?]});
    let servers = json!({"mcpServers": {"bench": {"command": bench, "args": ["upstream"]}}});
    let proxy = format!(
        r#"proxy = {{ name = "proxy", listen = {{ host = "127.0.0.1", port = {port} }} }}
        observability = {{ log_level = "warn" }}
        backends = [{{ name = "bench", transport = "stdio", command = {bench}, args = ["upstream"] }}]"#
    );
    write_once(&home.join(EXPOSE), &expose)?;
    write_once(&home.join("mcp.json"), &servers)?;
    Ok(fs::write(home.join("proxy.toml"), proxy)?)
}

fn write_once(path: &Path, contents: &Value) -> Result<()> {
    if path.exists() { Ok(()) } else { save(path, contents) }
}

/// Replaces a file in one step, so that a running gateway never reads half of it.
pub fn save(path: &Path, contents: &Value) -> Result<()> {
    let draft = path.with_extension("draft");
    fs::create_dir_all(path.parent().ok_or("a file needs a folder")?)?;
    fs::write(&draft, contents.to_string())?;
    Ok(fs::rename(draft, path)?)
}
