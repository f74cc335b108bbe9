//! `remove`, `enable`, `disable`, `hot` and `unhot`

use std::sync::Arc;

use crate::catalog::Catalog;
use crate::cli::args::{Args, Command, Flag};
use crate::cli::failure::{Done, Failure};
use crate::cli::output;
use crate::cli::shared::MCP_CONFIG;
use crate::manage::{ConfigEditor, Dial, Wait};

const KIND: Flag =
    Flag::value("kind", "KIND", "What NAME is, if two things have it: upstream, tool or policy");

const fn for_names(
    name: &'static str,
    summary: &'static str,
    details: &'static str,
    run: fn(&Args) -> Done,
) -> Command {
    Command {
        name,
        operands: "NAME...",
        operand_count: 1..=usize::MAX,
        summary,
        details,
        flags: &[&KIND, &MCP_CONFIG],
        run,
    }
}

pub const REMOVE: Command = for_names(
    "remove",
    "Remove upstreams, local tools or policy entries",
    "Scripts stay where they are.\n\nExample:\n  toolfunnel remove github",
    remove,
);

pub const ENABLE: Command = for_names(
    "enable",
    "Switch upstreams, tools or policy entries on",
    "Example:\n  toolfunnel enable github ask-before-upstreams",
    |args| switch(args, true),
);

pub const DISABLE: Command = for_names(
    "disable",
    "Switch upstreams, tools or policy entries off",
    "A disabled tool cannot be listed, described or run by any route.\n\nExample:\n  toolfunnel disable fs_write_file fs_move_file",
    |args| switch(args, false),
);

pub const HOT: Command = Command {
    flags: &[&MCP_CONFIG],
    ..for_names(
        "hot",
        "Put tools in the client's own list, beside the meta-tools",
        "The agent can then call them without a search, at the cost of their schemas.\n\nExample:\n  toolfunnel hot fs_read_text_file",
        |args| heat(args, true),
    )
};

pub const UNHOT: Command = Command {
    flags: &[&MCP_CONFIG],
    ..for_names(
        "unhot",
        "Take tools out of the client's own list",
        "They can still be found and run through the meta-tools.\n\nExample:\n  toolfunnel unhot fs_read_text_file",
        |args| heat(args, false),
    )
};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Upstream,
    Tool,
    Policy,
}

impl Kind {
    const NAMES: [(Kind, &str, &str); 3] = [
        (Kind::Upstream, "upstream", "upstream"),
        (Kind::Tool, "tool", "tool"),
        (Kind::Policy, "policy", "policy entry"),
    ];
}

/// A name on the command line, and what it stands for.
struct Target<'a> {
    name: &'a String,
    kind: Kind,
    noun: &'static str,
}

/// Looks every name up before anything is changed.
fn targets<'a>(args: &'a Args, editor: &ConfigEditor<'_>) -> Result<Vec<Target<'a>>, Failure> {
    let chosen: Option<String> = args.value(&KIND)?;
    let kinds =
        || Kind::NAMES.into_iter().filter(|(_, flag, _)| chosen.as_ref().is_none_or(|chosen| chosen == flag));
    if kinds().next().is_none() {
        return Err(args.misuse("--kind is upstream, tool or policy").into());
    }
    // An entry that is not valid can still be removed.
    let written: Vec<String> = editor.upstreams()?.iter().filter_map(|entry| entry.read("id")).collect();
    let meanings = |catalog: &Arc<Catalog>, name: &'a String| {
        let is_meant = |(kind, ..): &(Kind, _, _)| match kind {
            Kind::Upstream => written.contains(name) || catalog.config.upstream(name).is_some(),
            Kind::Tool => catalog.find(name).is_some() || crate::catalog::meta::Meta::named(name).is_some(),
            Kind::Policy => catalog.config.manifest.entries.iter().any(|entry| entry.id == *name),
        };
        kinds().filter(is_meant).map(|(kind, _, noun)| Target { name, kind, noun }).collect::<Vec<_>>()
    };
    let mut catalog = editor.gateway.snapshot(Wait::Nothing)?.catalog;
    if args.operands.iter().any(|name| meanings(&catalog, name).is_empty()) {
        catalog = editor.gateway.snapshot(Wait::Listed)?.catalog;
    }
    let target = |name| match <[Target<'_>; 1]>::try_from(meanings(&catalog, name)) {
        Ok([target]) if target.kind == Kind::Upstream => refuse_if_in_place(&catalog, name).map(|()| target),
        Ok([target]) => Ok(target),
        Err(none) if none.is_empty() => {
            let entries = catalog.config.manifest.entries.iter().map(|entry| entry.id.as_str());
            let known = written
                .iter()
                .map(String::as_str)
                .chain(catalog.tools.iter().map(|tool| tool.id()))
                .chain(entries);
            Err(crate::manage::unknown("upstream, tool or policy entry", name, known).into())
        }
        Err(_) => {
            Err(format!("{name:?} names more than one thing; say which with --kind upstream, tool or policy"))
        }
    };
    Ok(args.operands.iter().map(target).collect::<Result<_, _>>()?)
}

/// A `.mcp.json` belongs to its project or client, so it is read and never written.
pub fn refuse_if_in_place(catalog: &Catalog, id: &str) -> Result<(), String> {
    let origin = catalog.config.origins.get(id);
    origin.map_or(Ok(()), |path| {
        Err(format!("the upstream {id:?} is defined in {}; change it there", path.display()))
    })
}

fn remove(args: &Args) -> Done {
    args.with_editor(|editor| {
        change_each(&targets(args, editor)?, "Removed", |Target { name, kind, .. }| match kind {
            Kind::Upstream => editor.remove_upstream(name),
            Kind::Tool => editor.remove_tool(name).map(|()| false),
            Kind::Policy => editor.remove_policy_entry(name).map(|()| false),
        })
    })
}

fn switch(args: &Args, is_on: bool) -> Done {
    args.with_editor(|editor| {
        // The order is the operator's, who may put a rule ahead of its tool. Neighbouring tools share one edit.
        for run in targets(args, editor)?.chunk_by(|a, b| a.kind == b.kind) {
            if run[0].kind == Kind::Tool {
                editor.set_dial(
                    &Vec::from_iter(run.iter().map(|tool| tool.name.clone())),
                    Dial::Enabled,
                    is_on,
                )?;
            }
            change_each(run, if is_on { "Enabled" } else { "Disabled" }, |Target { name, kind, .. }| {
                match kind {
                    Kind::Upstream => editor.set_upstream_enabled(name, is_on),
                    Kind::Tool => Ok(false),
                    Kind::Policy => editor.set_policy_entry_enabled(name, is_on).map(|()| false),
                }
            })?;
        }
        Ok(())
    })
}

/// `change` says whether it ended a wrap.
fn change_each(
    targets: &[Target<'_>],
    done: &str,
    change: impl Fn(&Target<'_>) -> crate::manage::Result<bool>,
) -> Done {
    targets.iter().try_for_each(|target| {
        let wrap = if change(target)? { " That ended its wrap." } else { "" };
        output::lines(&[format!("{done} the {} {}.{wrap}", target.noun, target.name)])
    })
}

fn heat(args: &Args, is_hot: bool) -> Done {
    args.with_editor(|editor| Ok(editor.set_dial(&args.operands, Dial::Hot, is_hot)?))?;
    output::lines(&[format!(
        "{}: {}.",
        if is_hot { "Hot" } else { "No longer hot" },
        args.operands.join(", ")
    )])
}
