//! `toolfunnel status` and `toolfunnel refresh`

use std::collections::BTreeMap;

use super::context::Context;
use super::{sandbox, trust};
use crate::catalog::{State, UpstreamStatus, View};
use crate::cli::shared::{
    Args, Colour, Command, Done, Failure, JSON, MCP_CONFIG, PROFILE, await_snapshot, count, fail_if, output,
};
use crate::home::UpstreamRequests;
use crate::home::edit::Editor;
use crate::manage::running::{self, RunningGateway, RunningUpstream};
use crate::manage::{self, Snapshot, Wait};
use crate::wire::{Json, Object};

pub const STATUS: Command = Command {
    usage: "status",
    summary: "Show how each upstream is doing, and the gateways that are running",
    details: "It starts a copy of each upstream that no gateway is running.
● is connected; ○ is down or disabled. The last lines say what the tools add to each
client's requests, at four bytes a token. For an exit code that scripts can use, see `check`.

Example:
  toolfunnel status --json",
    flags: &[&PROFILE, &MCP_CONFIG, &JSON],
    run: status,
};

pub const REFRESH: Command = Command {
    usage: "refresh [UPSTREAM]",
    summary: "List the upstreams' tools again, here and in every running gateway",
    details: "An upstream that is down is started again. It exits with 1 if one stays down.

Examples:
  toolfunnel refresh
  toolfunnel refresh github",
    flags: &[&MCP_CONFIG, &JSON],
    run: refresh,
};

/// How one upstream is doing, or all: in the running gateways, or else in a copy that this starts.
pub fn with_running(args: &Args, which: Option<String>) -> Result<(Snapshot, Vec<RunningGateway>), Failure> {
    let (mut snapshot, running) = (args.snapshot(Wait::Started(which))?, running::settled(&args.home()?));
    running::merge(&mut snapshot, &running);
    Ok((snapshot, running))
}

fn status(args: &Args) -> Done {
    let (Snapshot { catalog, upstreams, .. }, running) = with_running(args, None)?;
    let (config, view) = (&catalog.config, View::new(&catalog, &args.texts(&PROFILE))?);
    let context = config.wrapped.is_none().then(|| Context::of(&view));
    let reach = |id| Some((id, manage::sandbox::reach(config, id).ok()??));
    let confined = BTreeMap::from_iter(upstreams.iter().filter_map(|upstream| reach(&*upstream.id)));
    if args.has(&JSON) {
        let report = Object::of("home", config.home.root())
            .with("upstreams", Json::of(&upstreams))
            .with("gateways", Json::of(&running))
            .with("sandbox", Object::of("system", sandbox::system()).with("confined", Json::of(&confined)))
            .with_some("wrapped", config.wrapped.as_ref())
            .with_some("context", context.as_ref().map(Json::of))
            .with("problems", Json::from_iter(config.problems.iter().map(ToString::to_string)));
        output::json(&report)?;
    } else {
        output::heading(config.home.root().to_string_lossy())?;
        print_upstreams(&upstreams)?;
        if upstreams.is_empty() {
            output::line("No upstreams yet; see `toolfunnel import` and `toolfunnel add`.")?;
        } else if config.upstreams.iter().any(|upstream| upstream.entry.url.is_empty()) {
            let ids = Vec::from_iter(confined.keys().copied()).join(", ");
            let ids = if ids.is_empty() { "none" } else { &ids };
            output::line(format!("Confined: {ids} ({})", sandbox::system()))?;
        }
        for (id, reach) in &confined {
            output::lines(reach.refused.iter().map(|refusal| format!("{id} was refused {refusal}")))?;
        }
        if let Some(id) = &config.wrapped {
            output::line(format!(
                "Clients see the upstream {id:?} alone; `toolfunnel wrap --off` ends that."
            ))?;
        }
        context.iter().try_for_each(Context::print)?;
        running.iter().try_for_each(print_gateway)?;
        trust::hint(config).iter().for_each(output::complain);
    }
    match config.policy_fault() {
        Some(_) => Err("every call is refused until that policy file is mended".into()),
        None => Ok(()),
    }
}

fn refresh(args: &Args) -> Done {
    let (gateway, which) = (args.start_gateway()?, args.operands.first());
    let config = gateway.handle().config();
    which.map(|id| manage::find_upstream(&config, id)).transpose()?;
    let wait = Wait::Refreshed(which.cloned());
    let mut upstreams = await_snapshot(gateway.handle(), wait.clone())?.upstreams;
    upstreams.retain(|upstream| wait.covers(&upstream.id));
    // A server may allow only one copy of itself, so ours end before the other gateways start theirs.
    drop(gateway);
    let ids = upstreams.iter().map(|upstream| &upstream.id);
    UpstreamRequests::add(&Editor::lock(&config.home)?, UpstreamRequests::REFRESH, ids)?;
    if args.has(&JSON) { output::json(&upstreams) } else { print_upstreams(&upstreams) }?;
    fail_if(upstreams.iter().any(|upstream| upstream.state == State::Down))
}

fn print_gateway(RunningGateway { pid, project, url, clients, upstreams, .. }: &RunningGateway) -> Done {
    let clients = if clients.is_empty() { "no client yet".to_owned() } else { clients.join(", ") };
    let place = url.as_ref().map(|url| format!(", at {url}")).unwrap_or_default();
    output::line("")?;
    output::heading(format!("Gateway {pid}: {clients}, in {project}{place}"))?;
    print_upstreams(upstreams.iter().map(|upstream| &upstream.status))?;
    for RunningUpstream { status: UpstreamStatus { id, .. }, held, reach_in_words, .. } in upstreams {
        if !held.is_empty() {
            output::line(format!("{id} has tools that its pin holds back: {}", held.join(", ")))?;
        }
        output::lines(reach_in_words.iter().map(|reach| format!("{id} is confined, and {reach}")))?;
    }
    Ok(())
}

pub fn print_upstreams<'a>(upstreams: impl IntoIterator<Item = &'a UpstreamStatus>) -> Done {
    output::coloured_table(upstreams.into_iter().map(|upstream| {
        let (mark, colour, state) = match upstream.state {
            State::Connected => ('●', Colour::Green, count(upstream.tools, "tool")),
            State::Disabled => ('○', Colour::Dim, "disabled".to_owned()),
            State::Idle => ('○', Colour::Dim, "idle".to_owned()),
            State::Starting => ('○', Colour::Yellow, "starting".to_owned()),
            State::Down => ('○', Colour::Red, "down".to_owned()),
        };
        let revision = upstream.revision.map_or("", |revision| revision.as_str()).to_owned();
        let version = upstream.version.as_ref().map(|version| format!("v{version:.40}")).unwrap_or_default();
        let error = Vec::from_iter(upstream.last_error.iter().flat_map(|error| error.lines())).join(" | ");
        (colour, [format!("{mark} {}", upstream.id), state, revision, version, error])
    }))
}
