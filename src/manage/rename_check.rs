//! A tool that loses a name must not lose a restriction with it.

use crate::catalog::Identity;
use crate::gate::Selected;
use crate::home::Config;
use crate::home::manifest::{Decision, Kind};

/// Fails if `tool` would lose a restriction when its name `old` becomes `new`, or is removed.
pub fn check_rename(config: &Config, tool: &Identity, old: &str, new: Option<&str>) -> Result<(), String> {
    if new == Some(old) {
        return Ok(());
    }
    let mut renamed = Identity { id: tool.own_names[0].clone(), ..tool.clone() };
    renamed.borrowed_names.retain(|name| name != old);
    renamed.borrowed_names.extend(new.map(str::to_owned));

    let mut restrictions = config.manifest.entries.iter().filter(|entry| {
        config.is_on(entry) && !matches!(&entry.kind, Kind::Rule(rule) if rule.decision == Decision::Allow)
    });
    let stops_applying =
        |tools| Selected::take(tools, tool).is_some() && Selected::take(tools, &renamed).is_none();
    let entry = restrictions
        .find(|entry| {
            stops_applying(&entry.tools)
                || entry.after.as_ref().is_some_and(|after| stops_applying(&after.tools))
        })
        .map(|entry| format!("the policy entry {:?}", entry.id));
    let is_disabled = |tool: &Identity| {
        tool.names()
            .filter_map(|name| config.tool_state.dials.get(name))
            .any(|dials| dials.enabled == Some(false))
    };
    let dial =
        || (is_disabled(tool) && !is_disabled(&renamed)).then(|| "the dial that disables it".to_owned());
    let profile = || {
        let mut exceptions = config
            .settings
            .profiles
            .iter()
            .filter_map(|(name, profile)| Some((name, profile.except.as_ref()?)));
        exceptions
            .find(|(_, except)| {
                tool.name_matching(except).is_some() && renamed.name_matching(except).is_none()
            })
            .map(|(name, _)| format!("the exception in the profile {name:?}"))
    };
    match entry.or_else(dial).or_else(profile) {
        None => Ok(()),
        Some(lost) => Err(format!(
            "without the name {old:?}, {:?} would shed {lost}; first make that apply to {0:?} itself",
            renamed.id
        )),
    }
}
