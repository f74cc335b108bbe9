//! `toolfunnel status` and `toolfunnel refresh`

use std::collections::BTreeMap;

use super::context::Context;
use super::trust;
use crate::catalog::{State, UpstreamStatus, View};
use crate::cli::args::{Args, Command};
use crate::cli::failure::{Done, Failure};
use crate::cli::output::{self, Colour};
use crate::cli::shared::{JSON, MCP_CONFIG, PROFILE, await_snapshot};
use crate::home::UpstreamRequests;
use crate::home::edit::Editor;
use crate::manage::running::{self, RunningGateway};
use crate::manage::{self, Snapshot, Wait};
use crate::wire::{Json, Object};

pub const STATUS: Command = Command {
    name: "status",
    operands: "",
    operand_count: 0..=0,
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
    name: "refresh",
    operands: "[UPSTREAM]",
    operand_count: 0..=1,
    summary: "List the upstreams' tools again, here and in every running gateway",
    details: "An upstream that is down is started again. It exits with 1 if one stays down.

Examples:
  toolfunnel refresh
  toolfunnel refresh github",
    flags: &[&MCP_CONFIG, &JSON],
    run: refresh,
};

fn status(args: &Args) -> Done {
    let gateway = args.gateway()?;
    let mut snapshot = await_snapshot(gateway.handle(), Wait::Started(None))?;
    let running = running::settled(&args.home()?);
    running::merge(&mut snapshot, &running);
    let Snapshot { catalog, upstreams, .. } = snapshot;
    let config = &catalog.config;
    let context =
        Some(Context::of(&View::new(&catalog, &args.profiles())?)).filter(|_| config.wrapped.is_none());
    let reach = |upstream: &UpstreamStatus| {
        Some((upstream.id.clone(), manage::sandbox::reach(config, &upstream.id).ok()??))
    };
    let confined = BTreeMap::from_iter(upstreams.iter().filter_map(reach));
    if args.has(&JSON) {
        let sandbox =
            Object::new().with("system", super::sandbox::system()).with("confined", Json::of(&confined));
        let report = Object::new()
            .with("home", &*config.home.root().to_string_lossy())
            .with("upstreams", Json::of(&upstreams))
            .with("gateways", Json::of(&running))
            .with("sandbox", sandbox)
            .with_some("wrapped", config.wrapped.as_ref())
            .with_some("context", context.as_ref().map(Json::of))
            .with("problems", config.problems.iter().map(ToString::to_string).collect::<Json>());
        output::print(Json::from(report).text())?;
    } else {
        output::heading(&config.home.root().to_string_lossy())?;
        print_upstreams(&upstreams)?;
        let mut lines = Vec::from_iter(
            upstreams
                .is_empty()
                .then(|| "No upstreams yet; see `toolfunnel import` and `toolfunnel add`.".to_owned()),
        );
        if upstreams
            .iter()
            .filter_map(|status| config.upstream(&status.id))
            .any(|upstream| upstream.entry.url.is_empty())
        {
            let ids = Vec::from_iter(confined.keys().map(String::as_str)).join(", ");
            lines.push(format!(
                "Confined: {} ({})",
                if ids.is_empty() { "none" } else { &ids },
                super::sandbox::system()
            ));
        }
        for (id, reach) in &confined {
            lines.extend(reach.refused.iter().map(|refusal| format!("{id} was refused {refusal}")));
        }
        lines.extend(
            config.wrapped.iter().map(|id| {
                format!("Clients see the upstream {id:?} alone; `toolfunnel wrap --off` ends that.")
            }),
        );
        output::lines(&lines)?;
        context.iter().try_for_each(Context::print)?;
        running.iter().try_for_each(print_gateway)?;
        trust::hint(config).iter().for_each(|hint| output::complain(hint));
    }
    match config.policy_fault() {
        Some(_) => Err("every call is refused until that policy file is mended".to_owned().into()),
        None => Ok(()),
    }
}

fn refresh(args: &Args) -> Done {
    let (gateway, which) = (args.gateway()?, args.operands.first().cloned());
    let config = gateway.handle().config();
    let ids = || config.upstreams.iter().map(|upstream| upstream.entry.id.as_str());
    if let Some(id) = which.as_ref().filter(|id| config.upstream(id).is_none()) {
        return Err(manage::unknown("upstream", id, ids()).into());
    }
    let wait = Wait::Refreshed(which);
    let mut upstreams = await_snapshot(gateway.handle(), wait.clone())?.upstreams;
    upstreams.retain(|upstream| wait.covers(&upstream.id));
    // A server may allow only one copy of itself, so ours end before the other gateways start theirs.
    drop(gateway);
    let ids = upstreams.iter().map(|upstream| &upstream.id);
    UpstreamRequests::add(&Editor::lock(&config.home)?, UpstreamRequests::REFRESH, ids)?;
    if args.has(&JSON) { output::print(Json::of(&upstreams).text()) } else { print_upstreams(&upstreams) }?;
    if upstreams.iter().any(|upstream| upstream.state == State::Down) {
        Err(Failure::Reported)
    } else {
        Ok(())
    }
}

fn print_gateway(RunningGateway { pid, project, url, clients, upstreams, .. }: &RunningGateway) -> Done {
    let clients = if clients.is_empty() { "no client yet".to_owned() } else { clients.join(", ") };
    let place = url.as_ref().map(|url| format!(", at {url}")).unwrap_or_default();
    output::lines(&[String::new()])?;
    output::heading(&format!("Gateway {pid}: {clients}, in {project}{place}"))?;
    print_upstreams(&Vec::from_iter(upstreams.iter().map(|upstream| upstream.status.clone())))?;
    let notes = upstreams.iter().flat_map(|upstream| {
        let (id, held) = (&upstream.status.id, upstream.held.join(", "));
        let pinned = (!held.is_empty()).then(|| format!("{id} has tools that its pin holds back: {held}"));
        pinned
            .into_iter()
            .chain(upstream.reach_in_words.iter().map(move |reach| format!("{id} is confined, and {reach}")))
    });
    output::lines(&Vec::from_iter(notes))
}

pub fn print_upstreams(upstreams: &[UpstreamStatus]) -> Done {
    let row = |upstream: &UpstreamStatus| {
        let (mark, colour, state) = match upstream.state {
            State::Connected => ('●', Colour::Green, output::count(upstream.tools, "tool")),
            State::Disabled => ('○', Colour::Dim, "disabled".to_owned()),
            State::Idle => ('○', Colour::Dim, "idle".to_owned()),
            State::Starting => ('○', Colour::Yellow, "starting".to_owned()),
            State::Down => ('○', Colour::Red, "down".to_owned()),
        };
        let revision = upstream.revision.map_or("", |revision| revision.as_str()).to_owned();
        let version = upstream.version.as_ref().map(|version| format!("v{version:.40}")).unwrap_or_default();
        let error =
            upstream.last_error.iter().flat_map(|error| error.lines()).collect::<Vec<_>>().join(" | ");
        (colour, vec![format!("{mark} {}", upstream.id), state, revision, version, error])
    };
    output::coloured_table(&upstreams.iter().map(row).collect::<Vec<_>>())
}
