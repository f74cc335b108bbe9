//! Whether the funnel can take a server's place, with nothing loosened.

use std::collections::BTreeSet;

use super::clients::{Hook, Server};
use super::import::hooks::entry_for;
use super::{Setup, TARGET, agree, by_id, rules};
use crate::home::Variables;
use crate::home::manifest::{Decision, DefaultDecision, Input, Kind};
use crate::home::mcp_json::PROJECT_DIR;
use crate::manage::Result;
use crate::wire::{Json, Object};

impl Setup<'_> {
    /// What the client holds `server` to, or does for it, and the upstream `id` would not.
    pub(super) fn gaps(&self, server: &Server, id: &str) -> Vec<String> {
        let mut gaps = server.gaps.clone();
        // An id proves nothing: the agent may add a `deny` rule under any that is free.
        for (id, rule) in rules::of(server, id) {
            if self.policy.iter().any(|(own, known)| *own == id && !rules::are_alike(known, &rule)) {
                gaps.push(format!(
                    "the policy entry {id:?} is not the client's rule; remove it and import again"
                ));
            }
        }
        let by_name = || server.hooks.iter().filter(|hook| hook.matcher.contains("mcp_"));
        if !by_name().all(|hook| self.has_hook(hook)) {
            let advice =
                format!("`toolfunnel import --hooks FILE` brings that over; then `toolfunnel enable {id}`");
            gaps.push(format!("a hook of the client watches its tools ({advice})"));
        } else if by_name().next().is_some() && server.place.name != id {
            gaps.push("a hook of the client watches its tools under their old name".to_owned());
        }
        gaps
    }

    fn has_hook(&self, hook: &Hook) -> bool {
        let Ok((id, _)) = entry_for(hook) else { return false };
        let kind = self.in_force(&id).map(|entry| &entry.kind);
        matches!(kind, Some(Kind::Hook(hook)) if hook.input == Input::ClaudeCode)
            || self.new_hooks.contains(&id)
    }

    /// Why `server` has to stay in its client's config, unless the funnel can take its place.
    pub(super) fn reason_to_stay(&self, server: &Server) -> Option<String> {
        let (id, known) = self.funnel_upstream(server);
        let fault = server.fault.as_ref().map(ToString::to_string);
        if let Some(reason) = fault.iter().chain(&self.gaps(server, &id)).chain(&server.doubts).next() {
            return Some(reason.clone());
        }
        let Some(known) = known.filter(|known| !known.has("inPlace")) else {
            return Some("it has not been imported".to_owned());
        };
        if !server.hooks.iter().all(|hook| self.has_hook(hook)) {
            Some("a hook of the client may see its tools (see `toolfunnel import --hooks`)".to_owned())
        } else if !server.hooks.is_empty() && (id != server.place.name || server.project.is_some()) {
            Some("a hook of the client may know it by its name or its project".to_owned())
        } else if server.hooks.iter().any(Hook::has_condition) {
            Some(r#"a hook of the client has a condition in its "if""#.to_owned())
        } else if let Some(key) = difference(&server.upstream, known) {
            Some(format!("the upstream {id:?} has another {key:?}"))
        } else if server.is_off() != (known.read("enabled") == Some(false)) {
            Some(format!("only one of it and the upstream {id:?} is disabled"))
        } else if let Some(rule) = rules::of(server, &id).keys().find(|rule| self.in_force(rule).is_none()) {
            Some(format!("the policy lacks its rule {rule:?}, or has it switched off"))
        } else {
            server.unset_inputs().first().map(|name| format!("the variable {name} is not set"))
        }
    }

    /// Adds the rules that keep the client's prompts for `servers`, in place of any older ones. Returns their ids.
    pub(super) fn keep_prompts(&self, servers: &[&Server]) -> Result<BTreeSet<String>> {
        let (mut wanted, mut possible) = (Vec::new(), BTreeSet::new());
        for server in servers {
            let (id, _) = self.funnel_upstream(server);
            wanted.extend(rules::prompts_of(server, &id));
            possible.extend(rules::prompt_ids(server.client, &id));
        }
        // An `allow` only keeps the default `auto` from asking. It must not overrule a stricter default.
        if self.config.manifest.default != DefaultDecision::Auto {
            wanted.retain(|(_, rule)| rule.read("decision") != Some(Decision::Allow));
        }
        let ids = wanted.iter().map(|(id, _)| id.clone()).collect();
        if self.is_dry_run {
            return Ok(ids);
        }
        for (id, known) in self.policy.iter().filter(|(id, _)| possible.contains(id)) {
            let is_wanted = by_id(&wanted, id).is_some_and(|rule| rules::are_alike(known, rule));
            if is_wanted && self.in_force(id).is_some() {
                wanted.retain(|(own, _)| own != id);
            } else {
                self.editor.remove_policy_entry(id)?;
            }
        }
        if !wanted.is_empty() {
            self.editor.add_rules(&wanted)?;
        }
        Ok(ids)
    }
}

/// A key in which the upstream `known` does not stand in for `entry`.
pub fn difference(entry: &Object, known: &Object) -> Option<&'static str> {
    // An upstream may have more variables and headers, and a reference in place of a secret.
    let covers = |key| {
        let (wanted, had) = (entry.object(key), known.object(key));
        let is_reference = |value: &Json| Variables::named_in(value.text()).next().is_some();
        wanted.iter().all(|(name, value)| {
            agree(&[name], &wanted, &had) || (!is_reference(value) && had.get(name).is_some_and(is_reference))
        })
    };
    let filter = |entry: &Object| entry.read::<BTreeSet<String>>("toolFilter");
    let is_narrow = |wanted| filter(known).is_some_and(|had| had.is_subset(&wanted));
    let checks = [
        ("command", agree(&TARGET, entry, known)),
        ("env", covers("env")),
        ("headers", covers("headers")),
        ("toolFilter", filter(entry).is_none_or(is_narrow)),
        ("cwd", agree(&["cwd"], entry, known) || known.is("cwd", PROJECT_DIR)),
        ("projects", agree(&["projects"], entry, known)),
        ("roots", known.flag("roots") || !entry.flag("roots")),
        ("timeoutMs", known.read::<u64>("timeoutMs") >= entry.read("timeoutMs")),
    ];
    checks.into_iter().find(|(_, holds)| !holds).map(|(key, _)| key)
}
