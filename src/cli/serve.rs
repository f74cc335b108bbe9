//! `toolfunnel` with no command: be a gateway.

use super::args::{Args, Command, Flag, Usage};
use super::{Done, PROFILE};
use crate::dispatch::{Gateway, Options};
use crate::home::Overrides;
use crate::home::expose::{Inherit, Scalar, UpstreamEntry};
use crate::{os, serve};

const URL: Flag = Flag::value("url", "URL", "Gate this one remote server, with no set-up");

pub const SERVE: Command = Command {
    name: "",
    operands: "[COMMAND | -- PROGRAM ARGS...]",
    operand_count: 0..=0,
    summary: "An MCP gateway: local tools and other MCP servers behind four meta-tools and a policy gate.",
    details: "With no command, it serves one MCP client on stdin and stdout.

Examples:
  toolfunnel                            Serve; this is what goes into a client's config
  toolfunnel list read a file           Search the tools
  toolfunnel call hash '{\"text\":\"hi\"}'  Run one, through the gate
  toolfunnel -- npx some-mcp-server     Gate one server, which the client sees as it is",
    flags: &[&PROFILE, &URL],
    run,
};

fn run(args: &Args) -> Done {
    let options = Options {
        overrides: Overrides { wrapped: wrapped(args)? },
        has_one_client: true,
        ..Options::default()
    };
    let mut gateway = Gateway::start(args.home()?, options)?;
    let handle = gateway.handle().clone();
    let serving = serve::stdio::start(&handle, args.profiles())?;
    os::signals::on_termination(move || handle.stop())?;
    gateway.watch()?;
    gateway.wait();
    drop(serving);
    Ok(())
}

fn wrapped(args: &Args) -> Result<Option<UpstreamEntry>, Usage> {
    let entry = UpstreamEntry { id: "wrapped".to_owned(), ..UpstreamEntry::default() };
    match (args.program.as_deref(), args.value(&URL)?) {
        (None, None) => Ok(None),
        (None, Some(url)) => Ok(Some(UpstreamEntry { url, ..entry })),
        (Some([command, rest @ ..]), None) => Ok(Some(UpstreamEntry {
            command: command.clone(),
            args: rest.iter().cloned().map(Scalar).collect(),
            has_literal_args: true,
            // The client meant its environment and folder for this server.
            inherit_env: Some(Inherit::All(true)),
            cwd: "${PROJECT_DIR}".to_owned(),
            ..entry
        })),
        (Some([]), None) => Err(args.misuse("-- must be followed by the server's command")),
        (Some(_), Some(_)) => Err(args.misuse("give --url or a command after --, not both")),
    }
}
