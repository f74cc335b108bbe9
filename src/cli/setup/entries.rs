//! `remove`, `enable`, `disable`, `hot` and `unhot`

use crate::catalog::Catalog;
use crate::catalog::meta::Meta;
use crate::cli::shared::{Args, Command, Done, Failure, Flag, MCP_CONFIG, output};
use crate::manage::{self, Dial};

const KIND: Flag =
    Flag::value("kind", "KIND", "What NAME is, if two things have it: upstream, tool or policy");
const KINDS: &str = "upstream, tool or policy";

pub const REMOVE: Command = Command {
    usage: "remove NAME...",
    summary: "Remove upstreams, local tools or policy entries",
    details: "Scripts stay where they are.\n\nExample:\n  toolfunnel remove github",
    flags: &[&KIND, &MCP_CONFIG],
    run: remove,
};

pub const ENABLE: Command = Command {
    usage: "enable NAME...",
    summary: "Switch upstreams, tools or policy entries on",
    details: "Example:\n  toolfunnel enable github ask-before-upstreams",
    flags: &[&KIND, &MCP_CONFIG],
    run: |args| switch(args, true, "Enabled"),
};

pub const DISABLE: Command = Command {
    usage: "disable NAME...",
    summary: "Switch upstreams, tools or policy entries off",
    details: "A disabled tool cannot be listed, described or run by any route.\n\nExample:\n  toolfunnel disable fs_write_file fs_move_file",
    flags: &[&KIND, &MCP_CONFIG],
    run: |args| switch(args, false, "Disabled"),
};

pub const HOT: Command = Command {
    usage: "hot NAME...",
    summary: "Put tools in the client's own list, beside the meta-tools",
    details: "The agent can then call them without a search, at the cost of their schemas.\n\nExample:\n  toolfunnel hot fs_read_text_file",
    flags: &[&MCP_CONFIG],
    run: |args| set_hot(args, true, "Hot"),
};

pub const UNHOT: Command = Command {
    usage: "unhot NAME...",
    summary: "Take tools out of the client's own list",
    details: "They can still be found and run through the meta-tools.\n\nExample:\n  toolfunnel unhot fs_read_text_file",
    flags: &[&MCP_CONFIG],
    run: |args| set_hot(args, false, "No longer hot"),
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Upstream,
    Tool,
    Policy,
}

/// What each operand names. All are looked up before anything is changed.
fn targets(args: &Args) -> Result<Vec<(Kind, &String)>, Failure> {
    let kinds: &[Kind] = match args.text(&KIND).as_deref() {
        None => &[Kind::Upstream, Kind::Tool, Kind::Policy],
        Some("upstream") => &[Kind::Upstream],
        Some("tool") => &[Kind::Tool],
        Some("policy") => &[Kind::Policy],
        Some(_) => return Err(args.misuse(format!("--kind is {KINDS}"))),
    };
    // An entry that is not valid can still be removed.
    let written: Vec<String> =
        args.editor()?.upstreams()?.iter().filter_map(|entry| entry.read("id")).collect();
    let meanings = |catalog: &Catalog, name: &String| {
        Vec::from_iter(kinds.iter().copied().filter(|kind| match kind {
            Kind::Upstream => written.contains(name) || catalog.config.upstream(name).is_some(),
            Kind::Tool => catalog.find(name).is_some() || Meta::named(name).is_some(),
            Kind::Policy => catalog.config.manifest.entries.iter().any(|entry| entry.id == *name),
        }))
    };
    let has_all = |catalog: &Catalog| args.operands.iter().all(|name| !meanings(catalog, name).is_empty());
    let catalog = args.editor()?.catalog_with(has_all)?;
    let target = |name| match meanings(&catalog, name)[..] {
        [Kind::Upstream] => refuse_if_in_mcp_json(&catalog, name).map(|()| (Kind::Upstream, name)),
        [kind] => Ok((kind, name)),
        [] => {
            let known = written.iter().map(String::as_str).chain(catalog.tools.iter().map(|tool| tool.id()));
            let known = known.chain(catalog.config.manifest.entries.iter().map(|entry| &*entry.id));
            Err(manage::unknown("upstream, tool or policy entry", name, known).into())
        }
        _ => Err(format!("{name:?} names more than one thing; say which with --kind {KINDS}").into()),
    };
    args.operands.iter().map(target).collect()
}

/// A `.mcp.json` belongs to its project or client, so it is read and never written.
pub fn refuse_if_in_mcp_json(catalog: &Catalog, id: &str) -> Done {
    let Some(path) = catalog.config.origins.get(id) else { return Ok(()) };
    Err(format!("the upstream {id:?} is defined in {}; change it there", path.display()).into())
}

fn remove(args: &Args) -> Done {
    for (kind, name) in targets(args)? {
        let has_ended_wrap = match kind {
            Kind::Upstream => args.editor()?.remove_upstream(name),
            Kind::Tool => args.editor()?.remove_tool(name).map(|()| false),
            Kind::Policy => args.editor()?.remove_policy_entry(name).map(|()| false),
        };
        report("Removed", kind, name, has_ended_wrap?)?;
    }
    Ok(())
}

fn switch(args: &Args, is_on: bool, done: &str) -> Done {
    // The order is the operator's, who may put a rule ahead of its tool. Neighbouring tools share one edit.
    for run in targets(args)?.chunk_by(|a, b| a.0 == b.0) {
        let (kind, names) = (run[0].0, Vec::from_iter(run.iter().map(|(_, name)| name.to_string())));
        if kind == Kind::Tool {
            args.editor()?.set_dial(&names, Dial::Enabled, is_on)?;
        }
        for name in &names {
            let has_ended_wrap = match kind {
                Kind::Upstream => args.editor()?.set_upstream_enabled(name, is_on),
                Kind::Tool => Ok(false),
                Kind::Policy => args.editor()?.set_policy_entry_enabled(name, is_on).map(|()| false),
            };
            report(done, kind, name, has_ended_wrap?)?;
        }
    }
    Ok(())
}

fn report(done: &str, kind: Kind, name: &str, has_ended_wrap: bool) -> Done {
    let noun = match kind {
        Kind::Upstream => "upstream",
        Kind::Tool => "tool",
        Kind::Policy => "policy entry",
    };
    let wrap = if has_ended_wrap { " That ended its wrap." } else { "" };
    output::line(format!("{done} the {noun} {name}.{wrap}"))
}

fn set_hot(args: &Args, is_hot: bool, done: &str) -> Done {
    args.editor()?.set_dial(&args.operands, Dial::Hot, is_hot)?;
    output::line(format!("{done}: {}.", args.operands.join(", ")))
}
