//! Whether the funnel can take a server's place, with nothing loosened.

use std::collections::BTreeSet;

use super::{Importer, rules};
use crate::home::Variables;
use crate::home::manifest::{Decision, DefaultDecision};
use crate::home::mcp_json::{self, PROJECT_DIR};
use crate::setup::clients::{Client, Server};
use crate::setup::matching::agree;
use crate::wire::{Json, Object};

impl Importer<'_> {
    /// The id of the upstream that is the same server, if there is one.
    pub fn upstream_of(&self, client: Client, server: &Server) -> Option<String> {
        let (id, known) = self.upstream_for(client, server, server.carried.as_ref().ok()?);
        known.map(|_| id)
    }

    /// Why `server` has to stay in its client's config, unless the funnel can take its place.
    pub fn reason_to_stay(&self, client: Client, server: &Server) -> Option<String> {
        let carried = match &server.carried {
            Ok(carried) => carried,
            Err(cause) => return Some(cause.clone()),
        };
        let (id, known) = self.upstream_for(client, server, carried);
        if let Some(reason) = self.gaps(client, &id, carried).iter().chain(&carried.doubts).next() {
            return Some(reason.clone());
        }
        let Some(known) = known.filter(|known| known.get("inPlace").is_none()) else {
            return Some("it has not been imported".to_owned());
        };
        let mut rules = rules::of(client, &id, carried).into_iter().map(|(rule, _)| rule);
        let mut inputs = carried.translated.inputs.iter().map(|(name, _)| name);
        if !carried.hooks.iter().all(|hook| self.has_hook(hook)) {
            Some("a hook of the client may see its tools (see `toolfunnel import --hooks`)".to_owned())
        } else if !carried.hooks.is_empty() && (id != server.place.name || server.project.is_some()) {
            Some("a hook of the client may know it by its name or its project".to_owned())
        } else if carried
            .hooks
            .iter()
            .any(|hook| hook.handler.str("if").is_some_and(|rule| rule.contains('(')))
        {
            Some(r#"a hook of the client has a condition in its "if""#.to_owned())
        } else if let Some(key) = difference(&carried.translated.entry, known) {
            Some(format!("the upstream {id:?} has another {key:?}"))
        } else if carried.is_off() != (known.read("enabled") == Some(false)) {
            Some(format!("only one of it and the upstream {id:?} is disabled"))
        } else if let Some(rule) = rules.find(|rule| self.in_force(rule).is_none()) {
            Some(format!("the policy lacks its rule {rule:?}, or has it switched off"))
        } else {
            inputs
                .find(|name| std::env::var_os(name).is_none())
                .map(|name| format!("the variable {name} is not set"))
        }
    }

    /// Adds the rules that keep the client's prompts for `servers`, in place of any older ones. Returns their ids.
    pub fn keep_prompts(&self, client: Client, servers: &[&Server]) -> Result<BTreeSet<String>, String> {
        let mut wanted = Vec::new();
        for server in servers {
            let Ok(carried) = &server.carried else { continue };
            wanted.extend(rules::prompts_of(client, &self.upstream_for(client, server, carried).0, carried));
        }
        // An allow is there to answer the default `auto`. It must not lift a stricter one.
        if self.config.manifest.default != DefaultDecision::Auto {
            wanted.retain(|(_, rule)| rule.read("decision") != Some(Decision::Allow));
        }
        let ids = wanted.iter().map(|(id, _)| id.clone()).collect();
        if self.is_dry_run {
            return Ok(ids);
        }
        let upstreams = servers.iter().filter_map(|server| self.upstream_of(client, server));
        let possible = BTreeSet::from_iter(upstreams.flat_map(|id| rules::prompt_ids(client, &id)));
        for (id, known) in self.policy.iter().filter(|(id, _)| possible.contains(id)) {
            match wanted.iter().position(|(own, rule)| own == id && rules::are_alike(known, rule)) {
                Some(at) if self.in_force(id).is_some() => drop(wanted.remove(at)),
                _ => self.editor.remove_policy_entry(id)?,
            }
        }
        if !wanted.is_empty() {
            self.editor.add_rules(&wanted)?;
        }
        Ok(ids)
    }

    /// The variables that the funnel's upstreams read from the gateway's environment.
    pub fn variables(&self) -> BTreeSet<String> {
        let entries = self.config.upstreams.iter().map(|upstream| &upstream.entry);
        let served = entries.filter(|entry| entry.is_enabled() && entry.in_place.is_none());
        served.flat_map(mcp_json::variables_of).collect()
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
    let checks = [
        ("command", agree(&["command", "args", "url"], entry, known)),
        ("env", covers("env")),
        ("headers", covers("headers")),
        (
            "toolFilter",
            filter(entry).is_none_or(|wanted| filter(known).is_some_and(|had| had.is_subset(&wanted))),
        ),
        ("cwd", agree(&["cwd"], entry, known) || known.str("cwd").as_deref() == Some(PROJECT_DIR)),
        ("projects", agree(&["projects"], entry, known)),
        ("roots", known.flag("roots") || !entry.flag("roots")),
        ("timeoutMs", known.read::<u64>("timeoutMs") >= entry.read("timeoutMs")),
    ];
    checks.into_iter().find(|(_, holds)| !holds).map(|(key, _)| key)
}
