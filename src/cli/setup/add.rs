//! `toolfunnel add`

use super::entries::refuse_if_in_place;
use super::sandbox::{self, NO_SANDBOX};
use super::status;
use crate::catalog::State;
use crate::cli::args::{Args, Command, Flag};
use crate::cli::failure::{Done, Failure, Usage};
use crate::cli::output;
use crate::cli::shared::await_snapshot;
use crate::manage::{self, Snapshot, Wait};
use crate::wire::{Json, Object};

const ENV: Flag =
    Flag::value("env", "NAME=VALUE", "Set a variable for the server; NAME alone passes on the gateway's");
const HEADER: Flag = Flag::value("header", "'NAME: VALUE'", "Send this header to a remote server");
const CWD: Flag = Flag::value("cwd", "DIR", "Where the server runs [default: the client's project]");
const SSE: Flag = Flag::switch("sse", "The URL speaks the HTTP+SSE transport of 2024-11-05");
const LAZY: Flag = Flag::switch("lazy", "Start it at its first call, and stop it when idle");

pub const ADD: Command = Command {
    name: "add",
    operands: "NAME (URL | -- PROGRAM ARGS...)",
    operand_count: 2..=usize::MAX,
    summary: "Add an upstream server, and try it",
    details: "Quote a reference such as '${TOKEN}', and the secret stays out of the config. A program is
confined; see `toolfunnel sandbox`.

Examples:
  toolfunnel add fs -- npx -y @modelcontextprotocol/server-filesystem /srv/docs
  toolfunnel add github --env GITHUB_TOKEN -- github-mcp-server stdio
  toolfunnel add tracker https://mcp.example.com/mcp --header 'Authorization: Bearer ${TRACKER_TOKEN}'",
    flags: &[&ENV, &HEADER, &CWD, &SSE, &LAZY, &NO_SANDBOX],
    run: add,
};

fn add(args: &Args) -> Done {
    let (id, entry) = (&args.operands[0], new_entry(args)?);
    args.with_editor(|editor| {
        refuse_if_in_place(&editor.gateway.snapshot(Wait::Nothing)?.catalog, id)?;
        let obstacle = editor.add_upstream(entry, &[])?;
        let warning = obstacle.map(|obstacle| format!(" It is NOT confined, since {obstacle}."));
        output::lines(&[format!("Added the upstream {id}.{}", warning.unwrap_or_default())])
    })?;
    let Snapshot { mut upstreams, catalog, .. } =
        await_snapshot(args.gateway()?.handle(), Wait::Started(Some(id.clone())))?;
    upstreams.retain(|upstream| upstream.id == *id);
    status::print_upstreams(&upstreams)?;
    let Ok(Some(reach)) = manage::sandbox::reach(&catalog.config, id) else { return Ok(()) };
    sandbox::print_reach(id, &reach)?;
    // It is never tried unconfined unasked, or a hostile server would only have to fail in the sandbox.
    if upstreams.iter().any(|upstream| upstream.state == State::Down) {
        output::lines(&[format!(
            "If it cannot work confined, and you trust it: toolfunnel sandbox {id} --off"
        )])?;
    }
    Ok(())
}

fn new_entry(args: &Args) -> Result<Object, Failure> {
    let [id, target, rest @ ..] = &args.operands[..] else { unreachable!("there are two operands or more") };
    let is_remote = target.starts_with("http://") || target.starts_with("https://");
    let misfits =
        if is_remote { [(&ENV, "--env"), (&CWD, "--cwd")] } else { [(&HEADER, "--header"), (&SSE, "--sse")] };
    if let Some((_, name)) = misfits.into_iter().find(|(flag, _)| args.has(flag)) {
        return Err(args
            .misuse(format!("{name} does not go with a {}", if is_remote { "URL" } else { "program" }))
            .into());
    }
    let filled = |table: Object| Some(table).filter(|table| !table.is_empty());
    let entry = Object::new().with("id", id);
    let entry = if is_remote {
        if !rest.is_empty() {
            return Err(args.misuse("a URL takes no arguments").into());
        }
        let header = |header: &std::ffi::OsStr| -> Result<_, Usage> {
            let header = header.to_string_lossy();
            let (name, value) =
                header.split_once(':').ok_or_else(|| args.misuse("a --header is 'NAME: VALUE'"))?;
            Ok((name.trim().to_owned(), value.trim().into()))
        };
        let headers = args.values(&HEADER).map(header).collect::<Result<Object, _>>()?;
        entry
            .with("transport", if args.has(&SSE) { "sse" } else { "http" })
            .with("url", target)
            .with_some("headers", filled(headers))
    } else {
        let variable = |pair: &std::ffi::OsStr| {
            let pair = pair.to_string_lossy();
            let (name, value) = pair
                .split_once('=')
                .map_or((&*pair, format!("${{{pair}}}")), |(name, value)| (name, value.to_owned()));
            (name.to_owned(), value.into())
        };
        // The client may be in any project, and must still find the program and folder that were meant here.
        let anchored = |path: &str| {
            Ok::<_, String>(if path.starts_with('$') {
                path.to_owned()
            } else {
                args.absolute(path)?.to_string_lossy().into_owned()
            })
        };
        entry
            .with("command", if target.contains('/') { anchored(target)? } else { target.clone() })
            .with("args", Json::of(rest))
            .with_some("sandbox", args.has(&NO_SANDBOX).then_some(false))
            .with_some("env", filled(args.values(&ENV).map(variable).collect()))
            .with_some("cwd", args.value::<String>(&CWD)?.as_deref().map(anchored).transpose()?)
    };
    Ok(entry.with_some("lazy", args.has(&LAZY).then_some(true)))
}
