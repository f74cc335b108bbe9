//! Brings a client's servers into `mcp/expose.json`, and its restrictions on them into the policy.

pub mod hooks;

use std::collections::BTreeSet;

use serde::Serialize;

use super::clients::{ClientConfig, ConfigFile, Server, entry};
use super::{FileReport, Setup, by_id, moving, rules};
use crate::manage::{Result, policy, upstreams};
use crate::wire::Object;

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Added,
    /// It is among the upstreams already.
    Present,
    Skipped,
    #[default]
    Failed,
}

/// What became of one server.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Imported {
    pub id: String,
    pub outcome: Outcome,
    /// The ids of the rules that were added for it.
    pub rules: Vec<String>,
    pub notes: Vec<String>,
    /// It is a program that had the client's whole environment, and now has the baseline.
    pub loses_environment: bool,
}

impl Setup<'_> {
    /// Imports the servers of one file. All new rules go in one edit, and all new upstreams in another.
    pub fn import_file(&mut self, file: &ConfigFile) -> Result<FileReport<Imported>> {
        let ClientConfig { servers, elsewhere, mut notes, .. } = ClientConfig::open(self.editor.home, file)?;
        for project in BTreeSet::from_iter(elsewhere.iter().flat_map(|server| &server.project)) {
            let project = project.display();
            notes.push(format!(
                "The project {project} has servers of its own; run this there to include them."
            ));
        }
        let (old_rules, old_upstreams) = (self.policy.len(), self.upstreams.clone());
        let mut reports = Vec::new();
        for server in &servers {
            let report = reports.push_mut(Imported { id: server.place.name.clone(), ..Imported::default() });
            match self.plan(server, report) {
                Ok(outcome) => report.outcome = outcome,
                Err(error) => report.notes.push(error.to_string()),
            }
        }
        if !self.is_dry_run
            && let Err(error) = self.write_plan(old_rules, &old_upstreams)
        {
            let planned = std::mem::replace(&mut self.upstreams, old_upstreams);
            for report in reports.iter_mut().filter(|report| report.outcome != Outcome::Skipped) {
                let is_unwritten = by_id(&planned, &report.id) != by_id(&self.upstreams, &report.id);
                if is_unwritten || !report.rules.is_empty() {
                    report.rules.retain(|id| by_id(&self.policy, id).is_some());
                    (report.outcome, report.loses_environment) = (Outcome::Failed, false);
                    report.notes = vec![error.to_string()];
                }
            }
        }
        Ok(FileReport { servers: reports, notes })
    }

    /// Writes what the home has gained since it had `old_rules` policy entries and `old_upstreams`.
    fn write_plan(&mut self, old_rules: usize, old_upstreams: &[(String, Object)]) -> Result<()> {
        // Rules go first, so that a running gateway never serves an upstream without them.
        let rules = self.policy.split_off(old_rules);
        if !rules.is_empty() {
            self.editor.add_rules(&rules)?;
            self.policy.extend(rules);
        }
        for ((_, entry), _) in self.upstreams.iter().zip(old_upstreams).filter(|(now, old)| now != old) {
            self.editor.replace_upstream(entry)?;
        }
        let added =
            Vec::from_iter(self.upstreams[old_upstreams.len()..].iter().map(|(_, entry)| entry.clone()));
        if added.is_empty() { Ok(()) } else { self.editor.add_upstreams(added, &[]) }
    }

    /// Remembers the upstream and the rules that `server` needs, and writes nothing.
    fn plan(&mut self, server: &Server, report: &mut Imported) -> Result<Outcome> {
        let Imported { id, notes, .. } = report;
        if server.is_gateway {
            notes.push("it is ToolFunnel itself".to_owned());
            return Ok(Outcome::Skipped);
        } else if let Some(fault) = &server.fault {
            return Err(fault.clone().into());
        }
        let (found, known) = self.funnel_upstream(server);
        if known.is_none() && found != *id {
            notes.push(format!("another upstream is called {id:?}"));
        }
        *id = found;
        let (known, mut entry) = (known.cloned(), server.upstream.clone().with("id", &*id));
        for (rule_id, rule) in rules::of(server, id) {
            if by_id(&self.policy, &rule_id).is_none() {
                policy::checked_new(&rule)?;
                report.rules.push(rule_id.clone());
                self.policy.push((rule_id, rule));
            }
        }
        let gaps = self.gaps(server, id);
        match known {
            Some(known) if known.has("inPlace") && gaps.is_empty() && !server.is_off() => {
                notes.push("it was protected in place, and is now in the funnel too".to_owned());
                entry = entry::without(&known.with_all(&entry), &["inPlace"]);
                upstreams::checked(&entry)?;
            }
            Some(known) => {
                let other = moving::difference(&entry, &known).filter(|_| !known.has("inPlace"));
                notes.extend(other.map(|key| format!("the upstream there has another {key:?}, and is kept")));
                notes.extend(gaps);
                return Ok(Outcome::Present);
            }
            None => {
                if !gaps.is_empty() {
                    entry.set("enabled", false);
                    notes.extend(gaps.iter().map(|gap| format!("disabled, since {gap}")));
                } else if server.is_off() {
                    notes.push("disabled, as it was".to_owned());
                }
                let inputs = BTreeSet::from_iter(server.inputs.iter().map(|(name, _)| name));
                for name in &inputs {
                    notes.push(format!("set {name} to the value that the client asked you for"));
                }
                let launch =
                    upstreams::checked(&entry)?.launch(self.editor.home, &self.config.settings.secrets);
                notes.extend(launch.err().filter(|_| inputs.is_empty()).map(|cause| cause.to_string()));
                report.loses_environment = server.client.passes_its_environment() && entry.has("command");
            }
        }
        self.remember_upstream(id, entry);
        Ok(Outcome::Added)
    }
}
