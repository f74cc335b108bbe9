//! Adding the funnel to a client's config, moving its servers there, and undoing whatever the gateway did to it.

use std::collections::BTreeSet;

use super::clients::{Changes, Client, ClientConfig, ConfigFile, Edited, Server, Uses, entry};
use super::protect::Report;
use super::{Setup, agree};
use crate::home::mcp_json;
use crate::manage::entry_list::{POLICY, UPSTREAMS};
use crate::manage::{ConfigEditor, Result};
use crate::wire::{Json, Object};

/// What connecting a client came to.
#[derive(Default)]
pub struct Connected {
    pub edited: Edited,
    /// The fields that the funnel's entry gains. Of variables and headers it has only the names.
    pub entry: Object,
    /// For each server that cannot move.
    pub in_place: Vec<Report>,
    pub notes: Vec<String>,
}

impl Connected {
    pub(super) fn by(
        changes: &Changes<'_>,
        config: &ClientConfig<'_>,
        is_dry_run: bool,
    ) -> Result<Connected> {
        let (old, new) =
            (config.funnel().cloned().unwrap_or_default(), changes.funnel.clone().unwrap_or_default());
        let shown = |(key, value): (&str, &Json)| match key {
            "env" | "headers" | "http_headers" => {
                (key.to_owned(), value.fields().iter().map(|(name, _)| name).collect())
            }
            _ => (key.to_owned(), value.clone()),
        };
        let entry = new.iter().filter(|(key, _)| !agree(&[key], &old, &new)).map(shown).collect();
        Ok(Connected { edited: config.apply(changes, is_dry_run)?, entry, ..Connected::default() })
    }
}

impl Setup<'_> {
    /// With `moves`, the servers that the funnel can stand in for leave the client, and the others are protected.
    pub fn connect(&mut self, file: &ConfigFile, profiles: &[String], moves: bool) -> Result<Connected> {
        let config = ClientConfig::open(self.editor.home, file)?;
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
        let mut without = BTreeSet::from_iter(entry::values_of(&entry::command_line(&old), "--without"));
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

        let (variables, args) = (self.variables(), funnel_args(file.client, &old, profiles, without));
        let funnel =
            with_time_for(file.client, self.launcher.gateway(file.client, old, &args, &variables), &movable);
        let uses = Uses { rules: self.keep_prompts(&movable)?, ..Uses::default() };
        let (mut changes, mut in_place) =
            (Changes { funnel: Some(funnel), uses, ..Changes::default() }, Vec::new());
        if moves {
            for id in &served {
                notes.extend(self.confine(id)?);
            }
            changes.moved = movable;
            in_place = self.protect(&Vec::from_iter(staying.iter().map(|(server, _)| *server)), &mut changes);
            for (report, (_, reason)) in in_place.iter_mut().zip(staying) {
                report.notes.insert(0, format!("not moved, since {reason}"));
            }
        } else {
            if !movable.is_empty() {
                let names = Vec::from_iter(movable.iter().map(|server| &*server.place.name)).join(", ");
                notes.push(format!(
                    "The client still reaches {names} without the gate; --move takes them out."
                ));
            }
            for (server, reason) in staying.iter().filter(|(server, _)| self.upstream_of(server).is_some()) {
                notes.push(format!("{} is not in this client's funnel: {reason}.", server.place.name));
            }
        }
        if file.client == Client::ClaudeDesktop && !variables.is_empty() {
            let advice = format!(r#"set {} in the "env" of its entry"#, Vec::from_iter(variables).join(", "));
            notes.push(format!("This client does not pass on your shell's variables; {advice}."));
        }
        Ok(Connected { in_place, notes, ..Connected::by(&changes, &config, self.is_dry_run)? })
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
    let kept = |flag| entry::values_of(&entry::command_line(old), flag);
    let flags = [
        // The rules that keep a client's prompts go by this name.
        ("--client", vec![client.own_name().to_owned()]),
        // Dropping a profile would widen what the client may call.
        ("--profile", if profiles.is_empty() { kept("--profile") } else { profiles.to_vec() }),
        ("--without", Vec::from_iter(without)),
        ("--mcp-config", kept("--mcp-config")),
    ];
    let words = |(flag, values): (&'static str, Vec<String>)| {
        values.into_iter().flat_map(|value| [flag.to_owned(), value])
    };
    flags.into_iter().flat_map(words).collect()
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
