//! `toolfunnel add`

use super::entries::refuse_if_in_mcp_json;
use super::{sandbox, status};
use crate::catalog::State;
use crate::cli::shared::{Args, Command, Done, Failure, Flag, NO_SANDBOX, output};
use crate::home::ConfigError;
use crate::manage::{self, Snapshot, Wait};
use crate::wire::{Json, Object};

const ENV: Flag =
    Flag::value("env", "NAME=VALUE", "Set a variable for the server; NAME alone passes on the gateway's");
const HEADER: Flag = Flag::value("header", "'NAME: VALUE'", "Send this header to a remote server");
const CWD: Flag = Flag::value("cwd", "DIR", "Where the server runs [default: the client's project]");
const SSE: Flag = Flag::switch("sse", "The URL speaks the HTTP+SSE transport of 2024-11-05");
const LAZY: Flag = Flag::switch("lazy", "Start it at its first call, and stop it when idle");

pub const ADD: Command = Command {
    usage: "add NAME (URL | -- PROGRAM ARGS...)",
    summary: "Add an upstream server, and try it",
    details: "Quote a reference such as '${TOKEN}', and the secret stays out of the config. A program is
confined; see `toolfunnel sandbox`.

Examples:
  toolfunnel add fs -- npx -y @modelcontextprotocol/server-filesystem /srv/docs
  toolfunnel add github --env GITHUB_TOKEN -- github-mcp-server stdio
  toolfunnel add tracker https://mcp.example.com/mcp --header 'Authorization: Bearer ${TRACKER_TOKEN}'",
    flags: &[&ENV, &HEADER, &CWD, &SSE, &LAZY, &NO_SANDBOX],
    run,
};

fn run(args: &Args) -> Done {
    let [id, target, rest @ ..] = &args.operands[..] else { unreachable!("there are two operands or more") };
    let is_remote = target.starts_with("http://") || target.starts_with("https://");
    let (kind, misfits) = if is_remote { ("URL", [&ENV, &CWD]) } else { ("program", [&HEADER, &SSE]) };
    if let Some(flag) = misfits.into_iter().find(|flag| args.has(flag)) {
        return Err(args.misuse(format!("--{} does not go with a {kind}", flag.name)));
    }
    let fields = if is_remote { remote(args, target, rest)? } else { program(args, target, rest)? };
    let entry = Object::of("id", id).with_all(&fields).with_some("lazy", args.has(&LAZY).then_some(true));
    refuse_if_in_mcp_json(&*args.catalog()?, id)?;
    let obstacle = args.editor()?.add_upstream(entry, &[])?;
    let warning = obstacle.map(|obstacle| format!(" It is NOT confined, since {obstacle}."));
    output::line(format!("Added the upstream {id}.{}", warning.unwrap_or_default()))?;

    let Snapshot { catalog, upstreams, .. } = args.snapshot(Wait::Started(Some(id.clone())))?;
    let status = upstreams.iter().find(|upstream| upstream.id == *id);
    status::print_upstreams(status)?;
    let Ok(Some(reach)) = manage::sandbox::reach(&catalog.config, id) else { return Ok(()) };
    sandbox::print_reach(id, &reach)?;
    // It is never tried unconfined unasked, or a hostile server would only have to fail in the sandbox.
    let advice = format!("If it cannot work confined, and you trust it: toolfunnel sandbox {id} --off");
    output::lines(status.is_some_and(|status| status.state == State::Down).then_some(advice))
}

fn remote(args: &Args, url: &str, rest: &[String]) -> Result<Object, Failure> {
    if !rest.is_empty() {
        return Err(args.misuse("a URL takes no arguments"));
    }
    let mut headers = Object::new();
    for header in args.texts(&HEADER) {
        let (name, value) = header.split_once(':').ok_or(args.misuse("a --header is 'NAME: VALUE'"))?;
        headers.set(name.trim().to_owned(), value.trim());
    }
    let entry = Object::of("transport", if args.has(&SSE) { "sse" } else { "http" }).with("url", url);
    Ok(entry.with_some("headers", args.has(&HEADER).then_some(headers)))
}

fn program(args: &Args, command: &str, rest: &[String]) -> Result<Object, ConfigError> {
    let variable = |pair: String| match pair.split_once('=') {
        Some((name, value)) => (name.to_owned(), value.into()),
        None => (pair.clone(), format!("${{{pair}}}").into()),
    };
    let env = Object::from_iter(args.texts(&ENV).into_iter().map(variable));
    // The client may be in any project, and must still find the program and folder that were meant here.
    let absolute = |path: &str| match path {
        _ if path.starts_with('$') => Ok(Json::from(path)),
        _ => args.absolute(path).map(|path| Json::from(&*path)),
    };
    Ok(Object::of("command", if command.contains('/') { absolute(command)? } else { command.into() })
        .with("args", Json::of(rest))
        .with_some("sandbox", args.has(&NO_SANDBOX).then_some(false))
        .with_some("env", args.has(&ENV).then_some(env))
        .with_some("cwd", args.text(&CWD).as_deref().map(absolute).transpose()?))
}
