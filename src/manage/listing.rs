//! The configuration as it may be shown: as it is written, with literal secrets masked, and with its live state.

use super::entry_list::{EXPOSED, POLICY, UPSTREAMS};
use super::{ConfigEditor, Result, Wait, mask, sandbox};
use crate::catalog::Tool;
use crate::home::state::LogConfig;
use crate::wire::{Json, Object};

impl ConfigEditor<'_> {
    /// The brief and the dials of every tool in the caller's profiles, disabled and held ones too.
    pub fn tools(&self, with_hidden: bool) -> Result<Vec<Object>> {
        let catalog = self.catalog()?;
        let view = self.view(&catalog)?;
        let tools = catalog.tools.iter().filter(|tool| view.admits(&tool.identity));
        Ok(tools.filter(|tool| with_hidden || !tool.is_hidden).map(tool_row).collect())
    }

    /// Each upstream's entry, with its `exposed` entries and its `status`. One that is not valid has no status.
    pub fn upstreams(&self) -> Result<Vec<Object>> {
        let (snapshot, exposed) = (self.gateway.snapshot(Wait::Nothing)?, EXPOSED.read(self.home)?);
        let config = &snapshot.catalog.config;
        let rows = UPSTREAMS.read(self.home)?.into_iter().map(|(id, entry)| {
            let exposed = exposed.iter().filter(|(_, entry)| entry.is("upstream", &id)).map(|(_, entry)| {
                let alias = entry.read("as").filter(|alias: &String| !alias.is_empty());
                let usual = || Some(config.upstream(&id)?.entry.qualify(&entry.str("tool")?));
                entry.clone().with_some("name", alias.or_else(usual))
            });
            mask::masked(&entry, config)
                .with("enabled", entry.read("enabled").unwrap_or(true))
                .with_some("reach", sandbox::reach(config, &id).ok().flatten().map(|reach| reach.to_string()))
                .with("exposed", exposed.collect::<Json>())
                .with_some("status", snapshot.status_of(&id).ok().map(Json::of))
        });
        Ok(rows.collect())
    }

    /// One of [`ConfigEditor::upstreams`], without its status. It is empty if `mcp/expose.json` has no such entry.
    pub fn upstream(&self, id: &str) -> Result<Object> {
        let mut entry = self.upstreams()?.into_iter().find(|entry| entry.is("id", id)).unwrap_or_default();
        entry.remove("status");
        Ok(entry)
    }

    /// Each hook and rule in manifest order, with `enabled` as it is in effect.
    pub fn policy_entries(&self) -> Result<Vec<Object>> {
        let config = &self.catalog()?.config;
        let rows = POLICY.read(self.home)?.into_iter().map(|(id, entry)| {
            let is_on = config.hook_state.0.get(&id).copied().or(entry.read("enabled")).unwrap_or(true);
            mask::masked(&entry, config).with("id", id).with("enabled", is_on)
        });
        Ok(rows.collect())
    }
}

/// A tool's brief and its dials.
pub fn tool_row(tool: &Tool) -> Object {
    let row =
        tool.brief().with("enabled", tool.is_enabled).with("hot", tool.is_hot).with("hidden", tool.is_hidden);
    // What a pin holds back may be a description written to mislead the agent.
    if let Some(why) = tool.held { row.with("summary", "").with("held", why) } else { row }
}

pub fn log_row(log: &LogConfig) -> Object {
    Object::of("enabled", log.enabled).with("path", &*log.path).with("arguments", log.arguments)
}
