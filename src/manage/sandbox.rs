//! Confining new upstreams, and showing and changing the sandbox of an upstream or a local tool.

use super::entry_list::{TOOLS, UPSTREAMS};
use super::{ConfigEditor, about};
use crate::home::expose::{Endpoint, Process, UpstreamEntry};
use crate::home::register::LocalTool;
use crate::home::sandbox::SandboxSetting;
use crate::home::{Config, edit, jsonc};
use crate::run;
use crate::sandbox::{Obstacle, Report, Sandbox};
use crate::wire::{Json, Object};

/// Turns the sandbox on for a new local upstream that has no such setting. Returns why not, if it cannot be.
pub fn confine_by_default(entry: &mut Object) -> Option<Obstacle> {
    let command = entry.str("command").filter(|_| entry.get("sandbox").is_none())?;
    let obstacle = Obstacle::of(&command);
    if obstacle.is_none() {
        entry.set("sandbox", true);
    }
    obstacle
}

/// The reach of the upstream or local tool `id`. `None` if it is not confined.
pub fn reach(config: &Config, id: &str) -> Result<Option<Report>, String> {
    match (config.upstream(id), config.tools.iter().find(|tool| tool.id == id)) {
        (Some(upstream), _) => reach_of_upstream(config, &upstream.entry),
        (None, Some(tool)) => reach_of_tool(config, tool),
        (None, None) => {
            let upstreams = config.upstreams.iter().map(|upstream| upstream.entry.id.as_str());
            Err(super::unknown(
                "upstream or local tool",
                id,
                upstreams.chain(config.tools.iter().map(|tool| &*tool.id)),
            ))
        }
    }
}

pub fn reach_of_upstream(config: &Config, entry: &UpstreamEntry) -> Result<Option<Report>, String> {
    if !matches!(entry.sandbox, Some(SandboxSetting(Some(_)))) {
        return Ok(None);
    }
    // Often only the client has a server's keys, and they change nothing here.
    let mut entry = entry.clone();
    entry.env.retain(|_, value| crate::home::Variables::new(&config.home).expand(&value.0).is_ok());
    let Endpoint::Process(mut process) = entry.launch(&config.home, &config.settings.secrets)?.endpoint
    else {
        return Ok(None);
    };
    process.sandbox.iter_mut().for_each(|confinement| confinement.hidden = config.own_files());
    Ok(report(config, &process))
}

fn reach_of_tool(config: &Config, tool: &LocalTool) -> Result<Option<Report>, String> {
    Ok(run::confined_process(config, tool)?.and_then(|process| report(config, &process)))
}

fn report(config: &Config, process: &Process) -> Option<Report> {
    Sandbox::of(&config.home, process).map(|sandbox| sandbox.report())
}

/// For a person who is asked about a new upstream or local tool: what it could reach. Completes "it …".
pub fn reach_in_words(config: &Config, entry: &Object) -> String {
    let mut entry = entry.clone();
    let obstacle = confine_by_default(&mut entry);
    let reach = if entry.get("command").is_some() {
        jsonc::parse_entry(&entry.into()).map_err(String::from).and_then(|mut entry: UpstreamEntry| {
            if entry.cwd.is_empty() {
                entry.cwd = crate::home::mcp_json::PROJECT_DIR.to_owned();
            }
            reach_of_upstream(config, &entry)
        })
    } else {
        jsonc::parse_entry(&entry.into()).map_err(String::from).and_then(|tool| reach_of_tool(config, &tool))
    };
    match (reach, obstacle) {
        (Ok(Some(reach)), _) => format!("is confined, and {reach}"),
        (Ok(None), Some(obstacle)) => format!("is NOT confined, since {obstacle}"),
        (Ok(None), None) => "is NOT confined, and can reach all that you can".to_owned(),
        (Err(cause), _) => format!("has a reach that cannot be told: {cause}"),
    }
}

/// A change to a sandbox.
pub enum SandboxChange {
    Off,
    /// Turns it on, and adds to the lists under these keys.
    Allow(Vec<(&'static str, Vec<String>)>),
}

impl ConfigEditor<'_> {
    /// Returns the setting as it was.
    pub fn change_sandbox(&self, id: &str, change: &SandboxChange) -> Result<Option<Json>, String> {
        let (editor, catalog) = self.begin()?;
        let is_tool =
            catalog.config.upstream(id).is_none() && catalog.config.tools.iter().any(|tool| tool.id == id);
        let (entry, _) = if is_tool { TOOLS.pick(self.home, id) } else { UPSTREAMS.pick(self.home, id) }?;
        let setting = match change {
            SandboxChange::Off => Json::from(false),
            SandboxChange::Allow(lists) => {
                let mut rules = entry.object("sandbox");
                for (key, added) in lists.iter().filter(|(_, added)| !added.is_empty()) {
                    let mut list: Vec<String> = rules.read(key).unwrap_or_default();
                    list.retain(|old| !added.contains(old));
                    rules.set(*key, Json::of(&[list, added.clone()].concat()));
                }
                if rules.is_empty() { true.into() } else { rules.into() }
            }
        };
        let changed = entry.clone().with("sandbox", &setting);
        let store =
            |rows: &super::entry_list::Rows| rows.get(id).map(|row| edit::set(&row, "sandbox", &setting));
        if is_tool {
            super::local_tools::checked(&changed).and_then(|_| TOOLS.change(&editor, store))?;
        } else {
            super::upstreams::checked(&changed).and_then(|_| UPSTREAMS.change(&editor, store))?;
        }
        self.record("sandbox", about(id).with("confined", !matches!(change, SandboxChange::Off)));
        Ok(entry.get("sandbox").cloned())
    }
}
