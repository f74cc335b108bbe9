//! Brings a client's servers into `mcp/expose.json`, and its restrictions on them into the policy.

mod hooks;
mod rules;

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;

use self::hooks::entry_for;
pub use self::hooks::{ImportedHooks, import_hooks};
use crate::home::expose::{Inherit, UpstreamEntry};
use crate::home::manifest::{Entry, Kind};
use crate::home::mcp_json::{self, PROJECT_DIR};
use crate::home::{Config, Variables};
use crate::manage::entry_list::{POLICY, UPSTREAMS};
use crate::manage::{ConfigEditor, Wait, policy, upstreams};
use crate::setup::clients::{Carried, Client, Hook, Server};
use crate::wire::scan::Tree;
use crate::wire::{Json, Object};

/// With the same values for these, two entries reach the same server in the same way.
const TARGET: [&str; 3] = ["command", "args", "url"];
/// An upstream may have more of these than its source had.
const TABLES: [&str; 2] = ["env", "headers"];
/// A client that reached a remote server through these may withhold them from the gateway, as Codex does.
const PROXIES: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];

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
    /// The ids of the hooks that the same run adds, or would.
    pub hooks_to_come: Vec<String>,
}

/// Where a server stands among the upstreams.
enum Standing<'a> {
    Absent { free_id: String },
    Present(&'a (String, Object)),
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
        // Rules go first, so that a running gateway never serves an upstream without them.
        if !self.is_dry_run && self.policy.len() > rules {
            self.editor.add_rules(&self.policy[rules..]).inspect_err(|_| self.policy.truncate(rules))?;
        }
        let entries: Vec<Object> =
            self.upstreams[upstreams..].iter().map(|(_, entry)| entry.clone()).collect();
        if self.is_dry_run || entries.is_empty() { Ok(()) } else { self.editor.add_upstreams(entries, &[]) }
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
        if mcp_json::is_gateway(&server.written) {
            report.notes.push("it is ToolFunnel itself".to_owned());
        } else if let Err(cause) = server
            .carried
            .as_ref()
            .map_err(String::clone)
            .and_then(|carried| self.add(client, carried, &mut report))
        {
            report.outcome = Outcome::Failed;
            report.notes.push(cause);
        }
        report
    }

    fn add(&mut self, client: Client, carried: &Carried, report: &mut Imported) -> Result<(), String> {
        let mut entry = carried.translated.entry.clone();
        let is_new = match self.standing(client, &entry) {
            Standing::Absent { free_id } => {
                report.notes.extend(
                    (free_id != report.id).then(|| format!("another upstream is called {:?}", report.id)),
                );
                report.id = free_id;
                true
            }
            Standing::Present((id, known)) => {
                report.notes.extend(
                    difference(&entry, known)
                        .map(|key| format!("the upstream there has another {key:?}, and is kept")),
                );
                report.id.clone_from(id);
                false
            }
        };
        for (id, rule) in self.missing_rules(client, &report.id, carried) {
            policy::checked_new(&rule)?;
            report.rules.push(id.clone());
            self.policy.push((id, rule));
        }
        let gaps = self.gaps(client, &report.id, carried);
        if !is_new {
            report.outcome = Outcome::Present;
            report.notes.extend(gaps);
            return Ok(());
        }
        entry.set("id", &report.id);
        if !gaps.is_empty() {
            entry.set("enabled", false);
            report.notes.extend(gaps.into_iter().map(|gap| format!("disabled, since {gap}")));
        } else if entry.read("enabled") == Some(false) {
            report.notes.push("disabled, as it was".to_owned());
        }
        let inputs: BTreeSet<&String> = carried.translated.inputs.iter().collect();
        report.notes.extend(
            inputs.iter().map(|name| format!("set {name} to the value that the client asked you for")),
        );
        if inputs.is_empty() {
            report
                .notes
                .extend(mcp_json::read_fields::<UpstreamEntry>(&entry)?.launch(self.editor.home).err());
        }
        upstreams::checked(&entry)?;
        report.outcome = Outcome::Added;
        report.loses_environment = client.passes_its_environment() && entry.get("command").is_some();
        self.upstreams.push((report.id.clone(), entry));
        Ok(())
    }

    /// Why `server` has to stay in its client's config, unless the gateway can take its place.
    pub fn reason_to_stay(&self, client: Client, server: &Server) -> Option<String> {
        let carried = match &server.carried {
            Ok(carried) => carried,
            Err(cause) => return Some(cause.clone()),
        };
        let Standing::Present((id, known)) = self.standing(client, &carried.translated.entry) else {
            return Some("it has not been imported".to_owned());
        };
        let mut inputs = carried.translated.inputs.iter();

        let is_widened =
            carried.translated.entry.read("enabled") == Some(false) && known.read("enabled") != Some(false);
        (self.gaps(client, id, carried).into_iter().next())
            .or_else(|| {
                difference(&carried.translated.entry, known)
                    .map(|key| format!("the upstream {id:?} has another {key:?}"))
            })
            .or_else(|| is_widened.then(|| format!("it is disabled here, and the upstream {id:?} is not")))
            .or_else(|| {
                let lacking = rules::of(client, id, carried)
                    .into_iter()
                    .find(|(rule, _)| self.in_force(rule).is_none());
                lacking.map(|(rule, _)| format!("the policy lacks its rule {rule:?}, or has it switched off"))
            })
            .or_else(|| {
                inputs
                    .find(|name| std::env::var_os(name).is_none())
                    .map(|name| format!("the variable {name} is not set"))
            })
    }

    /// The variables that the enabled upstreams read from the gateway's environment.
    pub fn variables(&self) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        for upstream in self.config.upstreams.iter().filter(|upstream| upstream.entry.is_enabled()) {
            let entry = &upstream.entry;
            let values = entry
                .args
                .iter()
                .chain(entry.env.values())
                .chain(entry.headers.values())
                .map(|value| &value.0);
            let oauth = entry.oauth.client_id.iter().chain(&entry.oauth.client_secret);
            let texts = values.chain(oauth).chain([&entry.command, &entry.cwd, &entry.url]);
            names.extend(texts.flat_map(|text| Variables::named_in(text)).map(str::to_owned));
            if !entry.url.is_empty() {
                let proxies = PROXIES.into_iter().flat_map(|name| [name.to_owned(), name.to_lowercase()]);
                names.extend(proxies.filter(|name| std::env::var_os(name).is_some()));
            }
            if let Some(Inherit::Named(inherited)) = &entry.inherit_env {
                names.extend(inherited.iter().cloned());
            }
        }
        names.remove("PROJECT_DIR");
        names
    }

    /// A server whose name another upstream has is called `<name>-<client>`, and then numbered.
    fn standing(&self, client: Client, entry: &Object) -> Standing<'_> {
        let name = entry.str("id").unwrap_or_default().into_owned();
        let qualified = format!("{name}-{}", client.name());
        let numbered = (2..).map(|number| format!("{qualified}-{number}"));
        let standing = |id: String| match self.upstreams.iter().find(|(known, _)| *known == id) {
            None => Some(Standing::Absent { free_id: id }),
            Some(found) => {
                TARGET.iter().all(|key| is_same(key, entry, &found.1)).then_some(Standing::Present(found))
            }
        };
        [name, qualified.clone()].into_iter().chain(numbered).find_map(standing).expect("the ids never end")
    }

    fn missing_rules(&self, client: Client, id: &str, carried: &Carried) -> Vec<(String, Object)> {
        let mut rules = rules::of(client, id, carried);
        rules.retain(|(id, _)| self.policy.iter().all(|(known, _)| known != id));
        rules
    }

    /// What the client holds the server to, or does for it, and the gateway would not.
    fn gaps(&self, client: Client, id: &str, carried: &Carried) -> Vec<String> {
        let is_here = |hook: &Hook| {
            entry_for(hook.event, &hook.matcher, &hook.handler).is_ok_and(|(id, _)| {
                self.in_force(&id).is_some_and(|entry| matches!(entry.kind, Kind::Hook(_)))
                    || self.hooks_to_come.contains(&id)
            })
        };
        let mut gaps = carried.translated.gaps.clone();
        // An id proves nothing: the agent may add a `deny` rule under any that is free.
        for (id, rule) in rules::of(client, id, carried) {
            if self.policy.iter().any(|(own, known)| *own == id && !rules::are_alike(known, &rule)) {
                gaps.push(format!(
                    "the policy entry {id:?} is not the client's rule; remove it and import again"
                ));
            }
        }
        if !carried.hooks.iter().all(is_here) {
            gaps.push(format!("a hook of the client watches its tools (`toolfunnel import --hooks FILE` brings that over; then `toolfunnel enable {id}`)"));
        } else if !carried.hooks.is_empty() && carried.translated.entry.str("id").as_deref() != Some(id) {
            gaps.push("a hook of the client watches its tools under their old name".to_owned());
        }
        gaps
    }

    fn in_force(&self, id: &str) -> Option<&Arc<Entry>> {
        self.config.manifest.entries.iter().find(|entry| entry.id == id && self.config.is_on(entry))
    }
}

fn is_same(key: &str, a: &Object, b: &Object) -> bool {
    let value = |entry: &Object| {
        entry
            .get(key)
            .map(|value| Tree::of(value).canonical())
            .filter(|value| key != "args" || value.text() != "[]")
    };
    value(a) == value(b)
}

/// A key in which the upstream `known` does not stand in for `entry`.
fn difference(entry: &Object, known: &Object) -> Option<&'static str> {
    let covers = |key: &&str| {
        let (wanted, had) = (entry.object(key), known.object(key));
        // The operator may have put a reference in place of a secret.
        let is_reference = |value: &Json| Variables::named_in(value.text()).next().is_some();
        wanted.iter().all(|(name, value)| {
            is_same(name, &wanted, &had) || (!is_reference(value) && had.get(name).is_some_and(is_reference))
        })
    };
    let filter = |entry: &Object| entry.read::<BTreeSet<String>>("toolFilter");
    let is_narrow_enough =
        filter(entry).is_none_or(|wanted| filter(known).is_some_and(|had| had.is_subset(&wanted)));
    let runs_there = is_same("cwd", entry, known) || known.str("cwd").as_deref() == Some(PROJECT_DIR);
    (TABLES.into_iter().find(|key| !covers(key)))
        .or((!is_narrow_enough).then_some("toolFilter"))
        .or((!runs_there).then_some("cwd"))
}
