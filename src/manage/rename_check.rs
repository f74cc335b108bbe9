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
    let is_lost = |applies: &dyn Fn(&Identity) -> bool| applies(tool) && !applies(&renamed);
    let would_shed = |lost: &str| {
        let id = &renamed.id;
        refuse(format!(
            "without the name {old:?}, {id:?} would shed {lost}; first make that apply to {id:?} itself"
        ))
    };

    for entry in config.manifest.entries.iter().filter(|entry| config.is_on(entry)) {
        let is_allow = matches!(&entry.kind, Kind::Rule(rule) if rule.decision == Decision::Allow);
        let mut selectors = entry.after.iter().map(|after| &after.tools).chain([&entry.tools]);
        if !is_allow && selectors.any(|tools| is_lost(&|tool| Selected::take(tools, tool).is_some())) {
            return would_shed(&format!("the policy entry {:?}", entry.id));
        }
    }
    let is_disabled = |name| config.tool_state.dials.get(name).is_some_and(|own| own.enabled == Some(false));
    if tool.names().any(is_disabled) && !renamed.names().any(is_disabled) {
        return would_shed("the dial that disables it");
    }
    for (name, profile) in &config.settings.profiles {
        if profile.except.iter().any(|except| is_lost(&|tool| tool.name_matching(except).is_some())) {
            return would_shed(&format!("the exception in the profile {name:?}"));
        }
    }
    Ok(())
}
