//! Adding the funnel to a client's config, moving its servers there, and undoing whatever the gateway did to it.

use std::collections::BTreeSet;

use super::clients::{Changes, Client, ClientConfig, ConfigFile, Edited, Server, Uses, entry};
use super::protect::Report;
use super::{FileReport, Setup};
use crate::home::mcp_json;
use crate::manage::entry_list::{POLICY, UPSTREAMS};
use crate::manage::{ConfigEditor, Result};
use crate::wire::Object;

/// What changed in the client's file, and a report on each server that could not move.
pub type Connected = (Edited, FileReport<Report>);

impl Setup<'_> {
    /// With `moves`, the servers that the funnel can stand in for leave the client, and the others are protected.
    pub fn connect(&mut self, file: &ConfigFile, profiles: &[String], moves: bool) -> Result<Connected> {
        let (client, config) = (file.client, ClientConfig::open(self.editor.home, file)?);
        let (mut movable, mut staying, mut notes) = (Vec::new(), Vec::new(), config.notes.clone());
        for server in config.servers.iter().filter(|server| !server.is_gateway) {
            let is_kept = !moves && server.protected_as.is_some();
            match self.reason_to_stay(server).or(is_kept.then(|| "it is protected in place".to_owned())) {
                Some(reason) => staying.push((server, reason)),
                None => movable.push(server),
            }
        }
        let elsewhere = config.elsewhere.iter().filter(|server| !server.is_gateway);
        staying.extend(elsewhere.map(|server| (server, "it is another project's".to_owned())));

        // What the client restricts in ways that the funnel does not, it must not reach through the funnel.
        let old = config.old_funnel(false)?;
        let mut without = BTreeSet::from_iter(entry::values_of(&old, "--without"));
        for sibling in file.siblings(&self.editor.home.project_dir()) {
            let (other, path) = (ClientConfig::open(self.editor.home, &sibling)?, sibling.path.display());
            without.extend(other.servers.iter().filter_map(|server| self.upstream_of(server)));
            if other.has_unprotected() {
                notes.push(format!(
                    "The client also starts the servers of {path}, outside the gate; see --file."
                ));
            }
        }
        let served = Vec::from_iter(movable.iter().filter_map(|server| self.upstream_of(server)));
        without.retain(|id| !served.contains(id));
        without.extend(staying.iter().filter_map(|(server, _)| self.upstream_of(server)));

        let (variables, args) = (self.variables(), funnel_args(client, &old, profiles, without));
        let funnel = with_time_for(client, self.launcher.gateway(client, old, &args, &variables), &movable);
        let mut changes = Changes { funnel: Some(funnel), ..Changes::default() };
        changes.uses.rules = self.keep_prompts(&movable)?;
        let mut in_place = Vec::new();
        if moves {
            for id in &served {
                notes.extend(self.confine(id)?);
            }
            changes.servers.extend(movable.into_iter().map(|server| (server, None)));
            in_place = self.protect(&Vec::from_iter(staying.iter().map(|(server, _)| *server)), &mut changes);
            for (report, (_, reason)) in in_place.iter_mut().zip(staying) {
                report.notes.insert(0, format!("not moved, since {reason}"));
            }
        } else {
            let names = Vec::from_iter(movable.iter().map(|server| &*server.place.name)).join(", ");
            let ungated =
                format!("The client still reaches {names} without the gate; --move takes them out.");
            notes.extend((!movable.is_empty()).then_some(ungated));
            for (server, reason) in staying.iter().filter(|(server, _)| self.upstream_of(server).is_some()) {
                notes.push(format!("{} is not in this client's funnel: {reason}.", server.place.name));
            }
        }
        if client == Client::ClaudeDesktop && !variables.is_empty() {
            let advice = format!(r#"set {} in the "env" of its entry"#, Vec::from_iter(variables).join(", "));
            notes.push(format!("This client does not pass on your shell's variables; {advice}."));
        }
        Ok((config.apply(changes, self.is_dry_run)?, FileReport { servers: in_place, notes }))
    }

    /// The id of the upstream that is the same server, if there is one.
    fn upstream_of(&self, server: &Server) -> Option<String> {
        let (id, known) = self.funnel_upstream(server);
        (known.is_some() && server.fault.is_none()).then_some(id)
    }

    /// The variables that the funnel's upstreams read from the gateway's environment.
    fn variables(&self) -> BTreeSet<String> {
        let entries = self.config.upstreams.iter().map(|upstream| &upstream.entry);
        let served = entries.filter(|entry| entry.is_enabled() && entry.in_place.is_none());
        served.flat_map(mcp_json::variables_of).collect()
    }
}

/// The flags of the funnel's entry, which takes the place of `old`.
fn funnel_args(client: Client, old: &Object, profiles: &[String], without: BTreeSet<String>) -> Vec<String> {
    let kept = |flag| entry::values_of(old, flag);
    let flags = [
        // The rules that keep a client's prompts go by this name.
        ("--client", vec![client.own_name().to_owned()]),
        // Dropping a profile would widen what the client may call.
        ("--profile", if profiles.is_empty() { kept("--profile") } else { profiles.to_vec() }),
        ("--without", Vec::from_iter(without)),
        ("--mcp-config", kept("--mcp-config")),
    ];
    let pairs = flags.iter().flat_map(|(flag, values)| values.iter().map(|value| [*flag, value]));
    pairs.flatten().map(str::to_owned).collect()
}

/// The funnel's entry with the longest time limit of `servers`, if that is longer than it has.
fn with_time_for(client: Client, funnel: Object, servers: &[&Server]) -> Object {
    let (key, unit) = if client == Client::Codex { ("tool_timeout_sec", 1000) } else { ("timeout", 1) };
    let own = funnel.read::<f64>(key).map_or(client.call_timeout_ms(), |limit| limit as u64 * unit);
    let longest = servers.iter().filter_map(|server| server.upstream.read::<u64>("timeoutMs")).max();
    funnel.with_some(key, longest.filter(|longest| *longest > own).map(|longest| longest.div_ceil(unit)))
}

/// Removes what the home had only for a client's file, and returns the ids. An imported upstream stays.
pub fn release(editor: &ConfigEditor<'_>, uses: &Uses) -> Result<Vec<String>> {
    let mut removed = Vec::new();
    for (id, entry) in UPSTREAMS.read(editor.home)? {
        if uses.upstreams.contains(&id) && entry.has("inPlace") {
            editor.remove_upstream(&id)?;
            removed.push(id);
        }
    }
    for (id, _) in POLICY.read(editor.home)?.into_iter().filter(|(id, _)| uses.rules.contains(id)) {
        editor.remove_policy_entry(&id)?;
        removed.push(id);
    }
    Ok(removed)
}
