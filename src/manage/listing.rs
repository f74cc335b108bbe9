//! The configuration as it may be shown: as it is written, with literal secrets masked, beside how it stands.

use super::entry_list::{EXPOSED, POLICY, UPSTREAMS};
use super::{ConfigEditor, Wait, mask};
use crate::catalog::{Tool, View};
use crate::wire::{Json, Object};

impl ConfigEditor<'_> {
    /// The brief and the dials of every tool in the caller's profiles, disabled and held ones too.
    pub fn tools(&self, with_hidden: bool) -> Result<Vec<Object>, String> {
        let catalog = self.gateway.snapshot(Wait::Nothing)?.catalog;
        let view = View::new(&catalog, &self.caller.profiles)?;
        let tools = catalog.tools.iter().filter(|tool| view.admits(&tool.identity));
        Ok(tools.filter(|tool| with_hidden || !tool.is_hidden).map(tool_row).collect())
    }

    /// Each upstream's entry, with its `exposed` entries and its `status`. One that is not valid has no status.
    pub fn upstreams(&self) -> Result<Vec<Object>, String> {
        let (snapshot, exposed) = (self.gateway.snapshot(Wait::Nothing)?, EXPOSED.read(self.home)?);
        let config = &snapshot.catalog.config;
        let rows = UPSTREAMS.read(self.home)?.into_iter().map(|(id, entry)| {
            let own = exposed
                .iter()
                .map(|(_, entry)| entry)
                .filter(|entry| entry.str("upstream").as_deref() == Some(&id));
            let named = own.map(|entry| {
                let usual = config
                    .upstream(&id)
                    .zip(entry.str("tool"))
                    .map(|(upstream, tool)| upstream.entry.qualify(&tool));
                entry
                    .clone()
                    .with_some("name", entry.read("as").filter(|alias: &String| !alias.is_empty()).or(usual))
            });
            mask::masked(&entry, config)
                .with("enabled", entry.read("enabled").unwrap_or(true))
                .with_some(
                    "reach",
                    super::sandbox::reach(config, &id).ok().flatten().map(|reach| reach.to_string()),
                )
                .with("exposed", named.collect::<Json>())
                .with_some("status", snapshot.upstreams.iter().find(|status| status.id == id).map(Json::of))
        });
        Ok(rows.collect())
    }

    /// One of [`ConfigEditor::upstreams`], without its status. It is empty if `mcp/expose.json` has no such entry.
    pub fn upstream(&self, id: &str) -> Result<Object, String> {
        let found = self.upstreams()?.into_iter().find(|entry| entry.str("id").as_deref() == Some(id));
        let mut entry = found.unwrap_or_default();
        entry.remove("status");
        Ok(entry)
    }

    /// Each hook and rule in manifest order, with `enabled` as it is in effect.
    pub fn policy_entries(&self) -> Result<Vec<Object>, String> {
        let config = &self.gateway.snapshot(Wait::Nothing)?.catalog.config;
        let rows = POLICY.read(self.home)?.into_iter().map(|(id, entry)| {
            let is_on = config.hook_state.0.get(&id).copied().or(entry.read("enabled")).unwrap_or(true);
            mask::masked(&entry, config).with("id", id).with("enabled", is_on)
        });
        Ok(rows.collect())
    }
}

/// A tool's brief and its dials.
pub fn tool_row(tool: &Tool) -> Object {
    let dials = Object::new()
        .with("enabled", tool.is_enabled)
        .with("hot", tool.is_hot)
        .with("hidden", tool.is_hidden);
    let brief = tool.brief().with_all(&dials);
    // What a pin holds back may be a description written to mislead the agent.
    if let Some(why) = tool.held { brief.with("summary", "").with("held", why) } else { brief }
}
