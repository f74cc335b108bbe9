//! Brings a client's servers into `mcp/expose.json`, and its restrictions on them into the policy.

mod hooks;
mod moving;
mod rules;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;

use self::hooks::entry_for;
pub use self::hooks::{ImportedHooks, import_hooks, script_of};
use super::matching::{self, TARGET};
use crate::home::Config;
use crate::home::expose::UpstreamEntry;
use crate::home::manifest::{Entry, Input, Kind};
use crate::home::mcp_json;
use crate::manage::entry_list::{POLICY, UPSTREAMS};
use crate::manage::{ConfigEditor, Wait, policy, upstreams};
use crate::setup::clients::{Carried, Client, Hook, Server};
use crate::wire::Object;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Added,
    /// It is among the upstreams already.
    Present,
    Skipped,
    Failed,
}

/// What became of one server.
#[derive(Debug, Serialize)]
pub struct Imported {
    pub id: String,
    pub outcome: Outcome,
    /// The ids of the rules that were added for it.
    pub rules: Vec<String>,
    pub notes: Vec<String>,
    /// It is a program that had the client's whole environment, and now has the baseline.
    #[serde(rename = "losesEnvironment")]
    pub loses_environment: bool,
}

/// Imports files one after another. A dry run reports what a real one would, as it remembers what it would add.
pub struct Importer<'a> {
    editor: &'a ConfigEditor<'a>,
    is_dry_run: bool,
    config: Arc<Config>,
    upstreams: Vec<(String, Object)>,
    policy: Vec<(String, Object)>,
    /// Changed upstreams that are yet to be written.
    opened: Vec<Object>,
    /// The ids of the hooks that the same run adds, or would.
    pub hooks_to_come: Vec<String>,
}

impl<'a> Importer<'a> {
    pub fn new(editor: &'a ConfigEditor<'a>, is_dry_run: bool) -> Result<Importer<'a>, String> {
        let config = editor.gateway.snapshot(Wait::Nothing)?.catalog.config.clone();
        Ok(Importer {
            editor,
            is_dry_run,
            config,
            upstreams: UPSTREAMS.read(editor.home)?,
            policy: POLICY.read(editor.home)?,
            opened: Vec::new(),
            hooks_to_come: Vec::new(),
        })
    }

    /// Imports the servers of one file, with one edit of the policy and one of the upstreams.
    pub fn import(&mut self, client: Client, servers: &[Server]) -> Vec<Imported> {
        let (rules, upstreams) = (self.policy.len(), self.upstreams.len());
        let mut reports: Vec<Imported> = servers.iter().map(|server| self.plan(client, server)).collect();
        if let Err(cause) = self.write_from(rules, upstreams) {
            let unwritten = self.upstreams.split_off(upstreams);
            let is_hit = |report: &&mut Imported| {
                !report.rules.is_empty()
                    || report.outcome == Outcome::Added
                    || (report.outcome != Outcome::Skipped
                        && unwritten.iter().any(|(id, _)| *id == report.id))
            };
            for report in reports.iter_mut().filter(is_hit) {
                report.rules.retain(|_| self.policy.len() > rules);
                (report.outcome, report.notes, report.loses_environment) =
                    (Outcome::Failed, vec![cause.clone()], false);
            }
        }
        reports
    }

    /// Writes what has been planned from these places on.
    fn write_from(&mut self, rules: usize, upstreams: usize) -> Result<(), String> {
        let opened = std::mem::take(&mut self.opened);
        // Rules go first, so that a running gateway never serves an upstream without them.
        if !self.is_dry_run && self.policy.len() > rules {
            self.editor.add_rules(&self.policy[rules..]).inspect_err(|_| self.policy.truncate(rules))?;
        }
        let entries: Vec<Object> =
            self.upstreams[upstreams..].iter().map(|(_, entry)| entry.clone()).collect();
        if self.is_dry_run {
            return Ok(());
        }
        opened.iter().try_for_each(|entry| self.editor.replace_upstream(entry))?;
        if entries.is_empty() { Ok(()) } else { Ok(self.editor.add_upstreams(entries, &[])?) }
    }

    fn plan(&mut self, client: Client, server: &Server) -> Imported {
        let id = server.place.name.clone();
        let mut report = Imported {
            id,
            outcome: Outcome::Skipped,
            rules: Vec::new(),
            notes: Vec::new(),
            loses_environment: false,
        };
        if server.is_gateway {
            report.notes.push("it is ToolFunnel itself".to_owned());
        } else if let Err(cause) = self.add(client, server, &mut report) {
            report.outcome = Outcome::Failed;
            report.notes.push(cause);
        }
        report
    }

    fn add(&mut self, client: Client, server: &Server, report: &mut Imported) -> Result<(), String> {
        let carried = server.carried.as_ref()?;
        let mut entry = carried.translated.entry.clone();
        let (id, known) = self.upstream_for(client, server, carried);
        let known = known.cloned();
        if known.is_none() && id != report.id {
            report.notes.push(format!("another upstream is called {:?}", report.id));
        }
        report.id = id;
        for (id, rule) in self.missing_rules(client, &report.id, carried) {
            policy::checked_new(&rule)?;
            report.rules.push(id.clone());
            self.policy.push((id, rule));
        }
        let gaps = self.gaps(client, &report.id, carried);
        entry.set("id", &report.id);
        match known {
            Some(known) if known.get("inPlace").is_some() && gaps.is_empty() && !carried.is_off() => {
                report.outcome = Outcome::Added;
                report.notes.push("it was protected in place, and is now in the funnel too".to_owned());
                return self.open_to_funnel(&report.id, known.with_all(&entry));
            }
            Some(known) => {
                report.outcome = Outcome::Present;
                let other = moving::difference(&entry, &known).filter(|_| known.get("inPlace").is_none());
                report
                    .notes
                    .extend(other.map(|key| format!("the upstream there has another {key:?}, and is kept")));
                report.notes.extend(gaps);
                return Ok(());
            }
            None => {}
        }
        if !gaps.is_empty() {
            entry.set("enabled", false);
            report.notes.extend(gaps.into_iter().map(|gap| format!("disabled, since {gap}")));
        } else if entry.read("enabled") == Some(false) {
            report.notes.push("disabled, as it was".to_owned());
        }
        let inputs: BTreeSet<&String> = carried.translated.inputs.iter().map(|(name, _)| name).collect();
        report.notes.extend(
            inputs.iter().map(|name| format!("set {name} to the value that the client asked you for")),
        );
        if inputs.is_empty() {
            report.notes.extend(
                mcp_json::read_fields::<UpstreamEntry>(&entry)?
                    .launch(self.editor.home, &self.config.settings.secrets)
                    .err()
                    .map(|cause| cause.to_string()),
            );
        }
        upstreams::checked(&entry)?;
        report.outcome = Outcome::Added;
        report.loses_environment = client.passes_its_environment() && entry.get("command").is_some();
        self.upstreams.push((report.id.clone(), entry));
        Ok(())
    }

    fn upstream_for(&self, client: Client, server: &Server, carried: &Carried) -> (String, Option<&Object>) {
        let fits = |known: &Object| matching::agree(&TARGET, &carried.translated.entry, known);
        matching::upstream_for(&self.upstreams, client, server, fits)
    }

    /// Notes that an upstream which was only served in place is to become `entry`, once its rules are written.
    fn open_to_funnel(&mut self, id: &str, mut entry: Object) -> Result<(), String> {
        entry.remove("inPlace");
        upstreams::checked(&entry)?;
        self.upstreams
            .iter_mut()
            .filter(|(known, _)| known == id)
            .for_each(|(_, known)| *known = entry.clone());
        self.opened.push(entry);
        Ok(())
    }

    fn missing_rules(&self, client: Client, id: &str, carried: &Carried) -> Vec<(String, Object)> {
        let mut rules = rules::of(client, id, carried);
        rules.retain(|(id, _)| self.policy.iter().all(|(known, _)| known != id));
        rules
    }

    /// What the client holds the server to, or does for it, and the gateway would not.
    fn gaps(&self, client: Client, id: &str, carried: &Carried) -> Vec<String> {
        let mut gaps = carried.translated.gaps.clone();
        // An id proves nothing: the agent may add a `deny` rule under any that is free.
        for (id, rule) in rules::of(client, id, carried) {
            if self.policy.iter().any(|(own, known)| *own == id && !rules::are_alike(known, &rule)) {
                gaps.push(format!(
                    "the policy entry {id:?} is not the client's rule; remove it and import again"
                ));
            }
        }
        let by_name = || carried.hooks.iter().filter(|hook| hook.matcher.contains("mcp_"));
        if !by_name().all(|hook| self.has_hook(hook)) {
            gaps.push(format!("a hook of the client watches its tools (`toolfunnel import --hooks FILE` brings that over; then `toolfunnel enable {id}`)"));
        } else if by_name().next().is_some() && carried.translated.entry.str("id").as_deref() != Some(id) {
            gaps.push("a hook of the client watches its tools under their old name".to_owned());
        }
        gaps
    }

    fn has_hook(&self, hook: &Hook) -> bool {
        entry_for(hook).is_ok_and(|(id, _)| {
            self.in_force(&id).is_some_and(
                |entry| matches!(&entry.kind, Kind::Hook(hook) if hook.input == Input::ClaudeCode),
            ) || self.hooks_to_come.contains(&id)
        })
    }

    fn in_force(&self, id: &str) -> Option<&Arc<Entry>> {
        self.config.manifest.entries.iter().find(|entry| entry.id == id && self.config.is_on(entry))
    }
}
