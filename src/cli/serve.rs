//! `toolfunnel` with no command: be a gateway.

use super::requires;
use super::shared::{Args, Command, Done, Failure, Flag, MCP_CONFIG, PROFILE};
use crate::common::workers;
use crate::dispatch::{Gateway, Handle, Options};
use crate::home::expose::{Inherit, Scalar, Selection, UpstreamEntry};
use crate::home::{Home, Overrides, is_own_descendant};
use crate::manage::running::{self, Presence};
use crate::{os, serve};

const URL: Flag = Flag::value("url", "URL", "Gate this one remote server, with no set-up");
const UPSTREAM: Flag =
    Flag::value("upstream", "ID", "Serve this upstream alone, as it is; `toolfunnel protect` writes this");
const WITHOUT: Flag = Flag::value("without", "ID", "Leave this upstream out; may be repeated");
const CLIENT: Flag =
    Flag::value("client", "NAME", "What rules and the log call the client [default: its own name]");
const HTTP: Flag = Flag::switch("http", "Serve any number of clients over HTTP");
const UI: Flag =
    Flag::switch("ui", "Serve the console, a page to see and steer the gateway, on this machine");
const HOST: Flag = Flag::value("host", "HOST", "With --http: the address to listen on [default: 127.0.0.1]");
const PORT: Flag =
    Flag::value("port", "PORT", "The port of --http, else of --ui; 0 for a free one [default: 9998, 9777]");
const TOKEN_FILE: Flag =
    Flag::value("token-file", "FILE", "With --http: require the bearer token in this file");
const STDIO: Flag =
    Flag::switch("stdio", "With --http or --ui: serve stdin and stdout too, and stop when stdin ends");

/// Stands before the URL of the HTTP host.
const LISTENING: &str = "listening on ";

pub const SERVE: Command = Command {
    usage: "[COMMAND | -- PROGRAM ARGS...]",
    summary: "An MCP gateway: local tools and other MCP servers behind four meta-tools and a policy gate.",
    details: "With no command, it serves one MCP client on stdin and stdout.

Examples:
  toolfunnel                            Serve; this is what goes into a client's config
  toolfunnel --http                     Serve at http://127.0.0.1:9998/mcp
  toolfunnel --ui                       Open the console at the link that this prints
  toolfunnel list read a file           Search the tools
  toolfunnel call hash '{\"text\":\"hi\"}'  Run one, through the gate
  toolfunnel -- npx some-mcp-server     Gate one server, which the client sees as it is",
    flags: &[
        &PROFILE,
        &MCP_CONFIG,
        &URL,
        &UPSTREAM,
        &WITHOUT,
        &CLIENT,
        &HTTP,
        &UI,
        &HOST,
        &PORT,
        &TOKEN_FILE,
        &STDIO,
    ],
    run,
};

fn run(args: &Args) -> Done {
    check_port_flags(args)?;
    let (home, has_port) = (args.home()?, args.has(&HTTP) || args.has(&UI));
    let serves_stdio = !has_port || args.has(&STDIO);
    let serves_clients = serves_stdio || args.has(&HTTP);
    let wrapped = wrapped(args, &home)?;
    let selection = match args.text(&UPSTREAM) {
        Some(_) if args.has(&URL) => return Err(args.misuse("give --url or --upstream, not both")),
        Some(id) => Selection::One(id),
        None if serves_clients => Selection::Funnel { without: args.texts(&WITHOUT).into_iter().collect() },
        None => Selection::All,
    };
    // A gateway below itself would start another, without end.
    if wrapped.is_none() && is_own_descendant(&home) {
        let cause = format!("the gateway of {} is among its own upstreams", home.root().display());
        return Err(format!("refusing a loop: {cause}; remove that entry").into());
    }
    let (mcp_configs, token_file) = (args.mcp_configs()?, args.absolutes(&TOKEN_FILE)?.pop());
    let options = Options {
        others: if serves_clients { Vec::new() } else { running::gateways(&home) },
        overrides: Overrides { wrapped, selection, mcp_configs, token_file, given: None },
        has_one_client: !has_port,
        client_name: args.text(&CLIENT),
        ..Options::default()
    };
    let mut gateway = Gateway::start(home.clone(), options)?;
    let (handle, config) = (gateway.handle().clone(), gateway.handle().last_config());
    if !config.settings.requires.is_empty() {
        // On another thread, so that no client waits for it.
        let _ = workers::run(move || requires::unmet(&config).for_each(os::note));
    }
    let ports = if has_port { open_ports(args, &handle)? } else { Vec::new() };
    let serving = serves_stdio.then(|| serve::stdio::start(&handle, args.texts(&PROFILE))).transpose()?;
    os::signals::on_termination(move || handle.stop())?;
    gateway.watch()?;
    let url = ports.iter().find_map(|(_, line)| line.strip_prefix(LISTENING)).map(str::to_owned);
    // In a home that cannot be written to, the gateway serves unseen.
    let presence = serves_clients
        .then(|| Presence::start(&home, url, gateway.handle().clone(), gateway.handle().changes()));
    ports.iter().for_each(|(_, announcement)| os::note(announcement));
    gateway.wait();
    drop((serving, ports, presence));
    Ok(())
}

fn check_port_flags(args: &Args) -> Done {
    match (args.text(&HOST).as_deref(), args.value::<u16>(&PORT)?, args.has(&TOKEN_FILE)) {
        _ if args.has(&HTTP) => Ok(()),
        (None, None, false) => Ok(()),
        (None | Some("127.0.0.1" | "localhost"), _, false) if args.has(&UI) => Ok(()),
        (_, _, false) if args.has(&UI) => {
            Err(args.misuse("the console can run commands, so it listens on 127.0.0.1 only"))
        }
        _ => Err(args.misuse("--host, --port and --token-file need --http")),
    }
}

/// Starts the HTTP host and the console, as asked. Each comes with the line that says where it listens.
#[cfg(feature = "http")]
fn open_ports(args: &Args, handle: &Handle) -> Result<Vec<(serve::listener::Listener, String)>, Failure> {
    let (mut port, mut opened) = (args.value(&PORT)?, Vec::new());
    if args.has(&HTTP) {
        let options = serve::http::Options {
            host: args.text(&HOST).unwrap_or_else(|| "127.0.0.1".to_owned()),
            port: port.take(),
            profiles: args.texts(&PROFILE),
            token_file: args.paths(&TOKEN_FILE).pop(),
        };
        let listener = serve::http::start(handle, options)?;
        let announcement = format!("{LISTENING}http://{}/mcp", listener.address());
        opened.push((listener, announcement));
    }
    if args.has(&UI) {
        let (listener, url) = crate::console::start(handle, port)?;
        // Beside a client, stderr is its log, which an agent may read.
        let hint = || format!("http://{}/; `toolfunnel console` prints a link to it", listener.address());
        let place = if args.has(&STDIO) { hint() } else { url };
        opened.push((listener, format!("the console is listening on {place}")));
    }
    Ok(opened)
}

#[cfg(not(feature = "http"))]
fn open_ports(args: &Args, _: &Handle) -> Result<Vec<((), String)>, Failure> {
    Err(crate::common::NeedsHttp(if args.has(&HTTP) { "--http" } else { "--ui" }).into())
}

fn wrapped(args: &Args, home: &Home) -> Result<Option<UpstreamEntry>, Failure> {
    let timeout_ms = Some(UpstreamEntry::LEFT_TO_THE_CLIENT);
    let entry = UpstreamEntry { id: "wrapped".to_owned(), timeout_ms, ..UpstreamEntry::default() };
    match (args.program.as_deref(), args.text(&URL)) {
        (None, None) => Ok(None),
        (None, Some(url)) => Ok(Some(UpstreamEntry { url, ..entry })),
        (Some([command, rest @ ..]), None) => Ok(Some(UpstreamEntry {
            command: command.clone(),
            args: rest.iter().cloned().map(Scalar).collect(),
            has_literal_args: true,
            // The client meant its environment and folder for this server.
            inherit_env: Some(Inherit::All(true)),
            cwd: home.launch_dir().to_string_lossy().replace("${", "$${"),
            ..entry
        })),
        (Some([]), None) => Err(args.misuse("-- must be followed by the server's command")),
        (Some(_), Some(_)) => Err(args.misuse("give --url or a command after --, not both")),
    }
}
