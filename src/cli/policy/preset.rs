//! `toolfunnel preset`

use crate::cli::shared::{Args, Command, Done, JSON, output};
use crate::home::file;
use crate::home::manifest::{Decision, DefaultDecision, Kind};
use crate::manage::{self, Preset};

pub const PRESET: Command = Command {
    usage: "preset [NAME...]",
    summary: "List the ready-made policies, or add some",
    details: "A preset is ordinary entries in hooks/hooks.manifest.json, with comments. Edit them there, or switch one off
with `toolfunnel disable ID`. Adding a preset again leaves the entries that you have as they are.

Examples:
  toolfunnel preset
  toolfunnel preset project secrets injection",
    flags: &[&JSON],
    run,
};

fn run(args: &Args) -> Done {
    let all = Preset::all();
    let names = all.each_ref().map(|preset| preset.name);
    let named = |name: &String| {
        let unknown = manage::unknown("preset", name, names.into_iter());
        let found = all.iter().find(|preset| preset.name.eq_ignore_ascii_case(name));
        found.ok_or(format!("{unknown} (the presets are {})", names.join(", ")))
    };
    for preset in args.operands.iter().map(named).collect::<Result<Vec<_>, _>>()? {
        add(args, preset)?;
    }
    let config = &args.catalog()?.config;
    if args.has(&JSON) {
        return output::json(&all.each_ref().map(|preset| preset.row(config)));
    }
    let rows = all.iter().map(|preset| [preset.name, preset.state(config), &preset.description]);
    if args.operands.is_empty() { output::table(rows) } else { Ok(()) }
}

fn add(args: &Args, preset: &Preset) -> Done {
    let (name, added) = (preset.name, args.editor()?.add_preset(preset)?);
    let config = &args.catalog()?.config;
    let mut new = config.manifest.entries.iter().filter(|entry| added.contains(&&*entry.id));
    let asks = new.any(|entry| matches!(&entry.kind, Kind::Rule(rule) if rule.decision == Decision::Ask));
    if asks && config.manifest.default == DefaultDecision::Deny {
        let advice = r#"give its entries a "matcher" to narrow them"#;
        output::complain(format!("{name} also asks about calls that your default refused; {advice}"));
    }
    let (path, state) = (config.home.path(file::MANIFEST), preset.state(config));
    match &added[..] {
        _ if args.has(&JSON) => Ok(()),
        [] => output::line(format!("{name}: its entries are in {} already, and {state}.", path.display())),
        ids => output::line(format!("{name}: added {} to {}.", ids.join(" and "), path.display())),
    }
}
