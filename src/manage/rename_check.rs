//! A tool that loses a name must not lose a restriction with it.

use super::{Result, refuse};
use crate::catalog::Identity;
use crate::gate::Selected;
use crate::home::Config;
use crate::home::manifest::{Decision, Kind};

/// Fails if `tool` would lose a restriction when its name `old` becomes `new`, or is removed.
pub fn check_rename(config: &Config, tool: &Identity, old: &str, new: Option<&str>) -> Result<()> {
    if new == Some(old) {
        return Ok(());
    }
    let mut renamed = Identity { id: tool.own_names[0].clone(), ..tool.clone() };
    renamed.borrowed_names.retain(|name| name != old);
    renamed.borrowed_names.extend(new.map(str::to_owned));
    let kept = restrictions(config, &renamed);
    match restrictions(config, tool).into_iter().find(|restriction| !kept.contains(restriction)) {
        None => Ok(()),
        Some((lost, _)) => refuse(format!(
            "without the name {old:?}, {:?} would shed {lost}; first make that apply to {0:?} itself",
            renamed.id
        )),
    }
}

/// What restricts a tool, in words, with the key that selects it. An entry can select it by two.
fn restrictions(config: &Config, tool: &Identity) -> Vec<(String, &'static str)> {
    let mut found = Vec::new();
    for entry in config.manifest.entries.iter().filter(|entry| config.is_on(entry)) {
        let is_allow = matches!(&entry.kind, Kind::Rule(rule) if rule.decision == Decision::Allow);
        let after = entry.after.iter().map(|after| ("after", &after.tools));
        for (key, tools) in after.chain([("matcher", &entry.tools)]) {
            if !is_allow && Selected::take(tools, tool).is_some() {
                found.push((format!("the policy entry {:?}", entry.id), key));
            }
        }
    }
    if tool
        .names()
        .filter_map(|name| config.tool_state.dials.get(name))
        .any(|dials| dials.enabled == Some(false))
    {
        found.push(("the dial that disables it".to_owned(), "enabled"));
    }
    for (name, profile) in &config.settings.profiles {
        if profile.except.as_ref().is_some_and(|except| tool.name_matching(except).is_some()) {
            found.push((format!("the exception in the profile {name:?}"), "except"));
        }
    }
    found
}
