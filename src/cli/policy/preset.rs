//! `toolfunnel preset`

use crate::cli::args::{Args, Command};
use crate::cli::failure::Done;
use crate::cli::output;
use crate::cli::shared::JSON;
use crate::home::file;
use crate::home::manifest::{Decision, DefaultDecision, Kind};
use crate::manage::{self, ConfigEditor, Preset, Wait};
use crate::wire::{Json, Object};

pub const PRESET: Command = Command {
    name: "preset",
    operands: "[NAME...]",
    operand_count: 0..=usize::MAX,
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
    let named = |name: &String| {
        let names = all.each_ref().map(|preset| preset.name);
        let unknown = || {
            format!(
                "{} (the presets are {})",
                manage::unknown("preset", name, names.into_iter()),
                names.join(", ")
            )
        };
        all.iter().find(|preset| preset.name.eq_ignore_ascii_case(name)).ok_or_else(unknown)
    };
    let chosen = args.operands.iter().map(named).collect::<Result<Vec<_>, _>>()?;
    args.with_editor(|editor| {
        chosen.iter().try_for_each(|preset| add(editor, preset, !args.has(&JSON)))?;
        let config = &editor.gateway.snapshot(Wait::Nothing)?.catalog.config;
        let rows = all.iter().map(|preset| [preset.name, preset.state(config), &preset.description]);
        if args.has(&JSON) {
            let row = |[name, state, does]: [&str; 3]| {
                Object::new().with("name", name).with("state", state).with("description", does)
            };
            output::print(rows.map(row).collect::<Json>().text())
        } else if chosen.is_empty() {
            output::table(&rows.map(|row| row.map(str::to_owned).to_vec()).collect::<Vec<_>>())
        } else {
            Ok(())
        }
    })
}

fn add(editor: &ConfigEditor<'_>, preset: &Preset, is_told: bool) -> Done {
    let (added, name, path) = (editor.add_preset(preset)?, preset.name, editor.home.path(file::MANIFEST));
    let config = &editor.gateway.snapshot(Wait::Nothing)?.catalog.config;
    let mut new = config.manifest.entries.iter().filter(|entry| added.contains(&&*entry.id));
    let asks = new.any(|entry| matches!(&entry.kind, Kind::Rule(rule) if rule.decision == Decision::Ask));
    if asks && config.manifest.default == DefaultDecision::Deny {
        output::complain(&format!(
            "{name} also asks about calls that your default refused; give its entries a \"matcher\" to narrow them"
        ));
    }
    match (is_told, &added[..]) {
        (false, _) => Ok(()),
        (true, []) => output::lines(&[format!(
            "{name}: its entries are in {} already, and {}.",
            path.display(),
            preset.state(config)
        )]),
        (true, ids) => {
            output::lines(&[format!("{name}: added {} to {}.", ids.join(" and "), path.display())])
        }
    }
}
