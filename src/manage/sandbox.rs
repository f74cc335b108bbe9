//! Confining new upstreams, and showing and changing the sandbox of an upstream or a local tool.

use super::entry_list::{TOOLS, UPSTREAMS};
use super::{ConfigEditor, Result, about, local_tools, refuse, unknown, upstreams};
use crate::home::expose::{Endpoint, UpstreamEntry};
use crate::home::mcp_json::PROJECT_DIR;
use crate::home::register::LocalTool;
use crate::home::{Config, Variables, edit, jsonc};
use crate::run;
use crate::sandbox::{Obstacle, Report, Sandbox};
use crate::wire::{Json, Object};

/// Turns the sandbox on for a new local upstream that has no such setting. Returns why not, if it cannot be.
pub fn confine_by_default(entry: &mut Object) -> Option<Obstacle> {
    let obstacle = Obstacle::of(&entry.str("command").filter(|_| !entry.has("sandbox"))?);
    if obstacle.is_none() {
        entry.set("sandbox", true);
    }
    obstacle
}

/// The reach of the upstream or local tool `id`. `None` if it is not confined.
pub fn reach(config: &Config, id: &str) -> Result<Option<Report>> {
    match (config.upstream(id), config.tools.iter().find(|tool| tool.id == id)) {
        (Some(upstream), _) => reach_of_upstream(config, &upstream.entry),
        (None, Some(tool)) => reach_of_tool(config, tool),
        (None, None) => {
            let upstreams = config.upstreams.iter().map(|upstream| &*upstream.entry.id);
            let known = upstreams.chain(config.tools.iter().map(|tool| &*tool.id));
            Err(unknown("upstream or local tool", id, known))
        }
    }
}

pub fn reach_of_upstream(config: &Config, entry: &UpstreamEntry) -> Result<Option<Report>> {
    if !entry.is_confined() {
        return Ok(None);
    }
    // Often only the client has a server's keys, and they change nothing here.
    let mut entry = entry.clone();
    entry.env.retain(|_, value| Variables::new(&config.home).expand(&value.0).is_ok());
    let launch = entry.launch(&config.home, &config.settings.secrets)?;
    let Endpoint::Process(mut process) = launch.endpoint else { return Ok(None) };
    process.sandbox.iter_mut().for_each(|confinement| confinement.hidden = config.own_files());
    Ok(Sandbox::of(&config.home, &process).map(|sandbox| sandbox.report()))
}

fn reach_of_tool(config: &Config, tool: &LocalTool) -> Result<Option<Report>> {
    let process = run::confined_process(config, tool).or_else(refuse)?;
    Ok(process.and_then(|process| Some(Sandbox::of(&config.home, &process)?.report())))
}

fn reach_of_new(config: &Config, entry: &Object) -> Result<Option<Report>> {
    if !entry.has("command") {
        return reach_of_tool(config, &jsonc::parse_entry(&entry.into())?);
    }
    let folder = entry.str("cwd").is_none_or(|folder| folder.is_empty()).then_some(PROJECT_DIR);
    reach_of_upstream(config, &jsonc::parse_entry(&entry.clone().with_some("cwd", folder).into())?)
}

/// For a person who is asked about a new upstream or local tool: what it could reach. Completes "it …".
pub fn reach_in_words(config: &Config, entry: &Object) -> String {
    let mut entry = entry.clone();
    match (confine_by_default(&mut entry), reach_of_new(config, &entry)) {
        (_, Ok(Some(reach))) => format!("is confined, and {reach}"),
        (Some(obstacle), Ok(None)) => format!("is NOT confined, since {obstacle}"),
        (None, Ok(None)) => "is NOT confined, and can reach all that you can".to_owned(),
        (_, Err(cause)) => format!("has a reach that cannot be told: {cause}"),
    }
}

/// A change to a sandbox.
pub enum SandboxChange {
    Off,
    /// Turns it on, and adds to the lists under these keys.
    Allow(Vec<(&'static str, Vec<String>)>),
}

impl SandboxChange {
    fn applied_to(&self, mut rules: Object) -> Json {
        let SandboxChange::Allow(lists) = self else { return false.into() };
        for (key, added) in lists.iter().filter(|(_, added)| !added.is_empty()) {
            let mut list: Vec<String> = rules.read(key).unwrap_or_default();
            list.retain(|old| !added.contains(old));
            rules.set(*key, [list, added.clone()].concat());
        }
        if rules.is_empty() { true.into() } else { rules.into() }
    }
}

impl ConfigEditor<'_> {
    /// Returns the setting as it was.
    pub fn change_sandbox(&self, id: &str, change: &SandboxChange) -> Result<Option<Json>> {
        let (editor, catalog) = self.begin()?;
        let is_tool =
            catalog.config.upstream(id).is_none() && catalog.config.tools.iter().any(|tool| tool.id == id);
        let entry = if is_tool { TOOLS.get(self.home, id) } else { UPSTREAMS.get(self.home, id) }?;
        let setting = change.applied_to(entry.object("sandbox"));
        let changed = entry.clone().with("sandbox", &setting);
        let store = |row| edit::set(&row, "sandbox", &setting);
        if is_tool {
            local_tools::checked(&changed).and_then(|_| TOOLS.change_entry(&editor, id, store))?;
        } else {
            upstreams::checked(&changed).and_then(|_| UPSTREAMS.change_entry(&editor, id, store))?;
        }
        self.record("sandbox", about(id).with("confined", !matches!(change, SandboxChange::Off)));
        Ok(entry.get("sandbox").cloned())
    }
}
