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
    match &args.operands[..] {
        _ if args.has(&JSON) => output::json(&all.each_ref().map(|preset| preset.row(config))),
        [] => {
            output::table(all.iter().map(|preset| [preset.name, preset.state(config), &preset.description]))
        }
        _ => Ok(()),
    }
}

fn add(args: &Args, preset: &Preset) -> Done {
    let (added, name, path) =
        (args.editor()?.add_preset(preset)?, preset.name, args.home()?.path(file::MANIFEST));
    let (config, path) = (&args.catalog()?.config, path.display());
    let mut new = config.manifest.entries.iter().filter(|entry| added.contains(&&*entry.id));
    let asks = new.any(|entry| matches!(&entry.kind, Kind::Rule(rule) if rule.decision == Decision::Ask));
    if asks && config.manifest.default == DefaultDecision::Deny {
        let advice = r#"give its entries a "matcher" to narrow them"#;
        output::complain(format!("{name} also asks about calls that your default refused; {advice}"));
    }
    match &added[..] {
        _ if args.has(&JSON) => Ok(()),
        [] => {
            output::line(format!("{name}: its entries are in {path} already, and {}.", preset.state(config)))
        }
        ids => output::line(format!("{name}: added {} to {path}.", ids.join(" and "))),
    }
}
