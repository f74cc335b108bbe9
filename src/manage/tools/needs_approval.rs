//! Which management calls the `management` setting governs: all but those that can only read or tighten.

use std::collections::BTreeSet;

use super::call::{Call, EntryAction, LogAction, ToolAction, UpstreamAction};
use crate::catalog::meta::Meta;
use crate::gate::Permit;
use crate::home::expose::Inherit;
use crate::home::manifest::{Decision, DefaultDecision, Kind};
use crate::home::register::LocalTool;
use crate::home::{Config, Variables};
use crate::manage::policy::checked_new;
use crate::manage::sandbox::reach_in_words;
use crate::manage::{Result, refuse};
use crate::wire::scan::{self, Token};
use crate::wire::{Json, Object};

/// If this call of a management tool could loosen policy, what a person should know before approving it.
pub fn loosens(tool: &str, arguments: &Json, config: &Config) -> Option<String> {
    let effect = match Call::read(tool, arguments) {
        Ok((call, entry)) => effect(&call, &entry, config)?,
        Err(cause) => format!("has arguments that are not valid: {cause}"),
    };
    let variables = Vec::from_iter(variables(arguments));
    Some(match &variables[..] {
        [] => format!("It {effect}."),
        names => format!("It {effect}. It would read these environment variables: {}.", names.join(", ")),
    })
}

/// Fails if a permit is no longer enough under `config`. It runs under the edit lock, so nothing can come between
/// this check and the change.
pub fn check_permit(permit: &Permit, config: &Config) -> Result<()> {
    let is_covered = match config.settings.management {
        Decision::Allow => true,
        Decision::Ask if permit.lifts_management() => true,
        Decision::Ask | Decision::Deny => loosens(&permit.tool().id, permit.arguments(), config).is_none(),
    };
    if is_covered && config.policy_fault().is_none() {
        return Ok(());
    }
    refuse("the configuration changed after this call was judged, so nothing was done; repeat it")
}

/// Completes "it …", or is `None` for a call that is exempt.
fn effect(call: &Call, entry: &Object, config: &Config) -> Option<String> {
    let is_local = |id: &str| LocalTool::is_management(id) || config.tools.iter().any(|tool| tool.id == id);
    let is_wrapped = |id: &String| config.wraps(id) || config.tool_state.passthrough.as_ref() == Some(id);
    let is_log = |path: &str| config.home.path(path) == config.home.path(&config.log.path);
    Some(match call {
        Call::McpStatus { .. } | Call::TfList { .. } => return None,
        Call::TfToolAdd { id, replace, .. } => format!(
            "{} the tool {id:?}, which can run commands with the gateway's whole environment. The tool {}",
            if *replace == Some(true) { "replaces" } else { "adds" },
            reach_in_words(config, entry)
        ),
        Call::TfToolSet { id, action } => match action {
            ToolAction::Enable => format!("enables the tool {id:?}"),
            ToolAction::Remove => format!("removes the tool {id:?}"),
            // No alias can have a meta-tool's name, so the name alone tells.
            _ if Meta::named(id).is_some() => format!("changes a dial of the meta-tool {id:?}"),
            ToolAction::Hot if config.manifest.default == DefaultDecision::Auto && !is_local(id) => {
                format!("puts {id:?} in the client's own list, where the default no longer asks about it")
            }
            ToolAction::Disable | ToolAction::Hot | ToolAction::Unhot => return None,
            ToolAction::Hide | ToolAction::Unhide => return None,
        },
        Call::TfMcpAdd { id, .. } if entry.has("url") => format!("attaches {id:?}, a server on the network"),
        Call::TfMcpAdd { id, .. } => {
            let reach = reach_in_words(config, entry);
            format!("attaches {id:?}, a program that will run on this machine. The program {reach}")
        }
        Call::TfMcpSet { id, action } => match action {
            UpstreamAction::Enable => format!("enables the upstream {id:?}"),
            UpstreamAction::Remove => format!("removes the upstream {id:?}"),
            UpstreamAction::Disable if is_wrapped(id) => {
                format!("disables the upstream {id:?}, and so ends its wrap")
            }
            UpstreamAction::Disable | UpstreamAction::Refresh => return None,
        },
        Call::TfHookAdd { id, script_text } => effect_of_entry(id, entry, script_text.is_some(), config)?,
        Call::TfHookSet { id, action } => match action {
            EntryAction::Enable => format!("switches the policy entry {id:?} on"),
            EntryAction::Disable => format!("switches the policy entry {id:?} off"),
            EntryAction::Remove => format!("removes the policy entry {id:?}"),
        },
        Call::TfLog { action, path, arguments } => match (action, path) {
            (LogAction::Disable, _) => "stops the audit log".to_owned(),
            (LogAction::Enable, Some(path)) if !is_log(path) => format!("moves the audit log to {path:?}"),
            (LogAction::Enable, _) if *arguments == Some(!config.log.arguments) => {
                "changes whether the audit log records arguments".to_owned()
            }
            (LogAction::Enable | LogAction::Status, _) => return None,
        },
        Call::TfWrap { upstream: Some(id), .. } => format!("makes {id:?} stand in for the whole gateway"),
        Call::TfWrap { off: Some(true), .. } => "ends the wrap, and so serves every tool again".to_owned(),
        Call::TfWrap { .. } => return None,
        Call::TfPack(_) => {
            "writes a copy of the tools, upstreams and policy under dist/ in the home".to_owned()
        }
    })
}

fn effect_of_entry(id: &str, entry: &Object, has_script: bool, config: &Config) -> Option<String> {
    let is_known =
        config.manifest.entries.iter().any(|entry| entry.id == id) || config.hook_state.0.contains_key(id);
    Some(match checked_new(entry).map(|entry| entry.kind) {
        Err(cause) => format!("will fail: {cause}"),
        Ok(Kind::Hook(_)) => format!(
            "adds the hook {id:?}, which is shown the calls that it matches and may allow or change them"
        ),
        Ok(Kind::Redact(_)) => format!("adds the rule {id:?}, which changes results"),
        Ok(Kind::Rule(rule)) if rule.decision != Decision::Deny => {
            format!("adds the rule {id:?}, which could let calls through that the default would not")
        }
        Ok(Kind::Rule(_)) if has_script || entry.has("script") => {
            format!("adds the rule {id:?} with a script")
        }
        Ok(Kind::Rule(_)) if is_known => {
            format!("adds a rule under {id:?}, an id that the policy already has an entry or a switch for")
        }
        Ok(Kind::Rule(_)) => return None,
    })
}

/// The variables that the arguments refer to or ask for, however their strings are escaped.
fn variables(arguments: &Json) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    for (_, token) in scan::tokens(arguments.text()) {
        if let Token::Text(literal) = token {
            names.extend(Variables::named_in(&scan::unquote(literal)).map(str::to_owned));
        }
    }
    for key in ["inheritEnv", "allowedEnvVars"] {
        match arguments.fields().read(key) {
            Some(Inherit::Named(named)) => names.extend(named),
            Some(Inherit::All(true)) => names.extend(["every one that the gateway has".to_owned()]),
            Some(Inherit::All(false)) | None => {}
        }
    }
    names
}
