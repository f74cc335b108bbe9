//! Changes to the upstreams, and to the entries that promote and rename their tools.

use std::collections::HashSet;

use super::entry_list::{self, EXPOSED, UPSTREAMS};
use super::rename_check::check_rename;
use super::{ConfigEditor, Edit, Error, Result, about, check_url, find, mask, refuse};
use crate::catalog::meta::Meta;
use crate::catalog::{Catalog, Definition, Tool};
use crate::home::edit::{self, Editor};
use crate::home::expose::{Expose, Promotion, Transport, UpstreamEntry};
use crate::home::mcp_json::PROJECT_DIR;
use crate::home::{file, jsonc};
use crate::sandbox::Obstacle;
use crate::wire::Object;

/// No two expose entries have the same values for these.
const PROMOTION_KEYS: &[&str] = &["upstream", "tool"];

impl ConfigEditor<'_> {
    /// Adds an upstream together with its expose entries, which need not name it. It is confined by default; if it
    /// cannot be, the reason is returned.
    pub fn add_upstream(&self, mut entry: Object, exposed: &[Object]) -> Result<Option<Obstacle>> {
        let (id, obstacle) = (checked(&entry)?.id, super::sandbox::confine_by_default(&mut entry));
        let named = |entry: &Object| Object::of("upstream", &id).with_all(entry).with("upstream", &id);
        self.add_upstreams(vec![entry], &Vec::from_iter(exposed.iter().map(named))).map(|()| obstacle)
    }

    /// Adds all of these upstreams and expose entries, or none.
    pub fn add_upstreams(&self, entries: Vec<Object>, exposed: &[Object]) -> Result<()> {
        let upstreams = entries.iter().map(checked).collect::<Result<Vec<_>>>()?;
        let (editor, catalog) = self.begin()?;
        UPSTREAMS.check_unused(self.home, &Vec::from_iter(upstreams.iter().map(|upstream| &*upstream.id)))?;
        let file = editor.open::<Expose>(file::EXPOSE)?;
        let (rows, promotions) = (UPSTREAMS.within(&file.root())?, EXPOSED.within(&file.root())?);
        for (entry, upstream) in entries.into_iter().zip(&upstreams) {
            let needs_folder = upstream.transport() == Transport::Stdio && upstream.cwd.is_empty();
            rows.append(&entry.with_some("cwd", needs_folder.then_some(PROJECT_DIR)));
        }
        let (mut tools, mut aliases) = (HashSet::new(), HashSet::new());
        for entry in exposed {
            let Promotion { tool, alias, .. } = checked_promotion(entry, &catalog)?;
            if !tools.insert(tool.clone()) || !(alias.is_empty() || aliases.insert(alias)) {
                return refuse(format!("the expose entry for {tool:?} repeats a tool or a name"));
            }
            promotions.put(entry, PROMOTION_KEYS);
        }
        file.save()?;
        upstreams.iter().for_each(|upstream| self.record("mcp_add", about(&upstream.id)));
        Ok(())
    }

    /// Gives the upstream with the entry's id this entry.
    pub fn replace_upstream(&self, entry: &Object) -> Result<()> {
        self.edit_upstream(&Edit::whole(entry, None))
    }

    /// A value that is still masked keeps what it stood for.
    pub fn edit_upstream(&self, edit: &Edit) -> Result<()> {
        let (editor, catalog) = self.begin()?;
        let (old, config) = (UPSTREAMS.get(self.home, &edit.id())?, &catalog.config);
        let mut entry = mask::restored(&edit.onto(mask::masked(&old, config), None)?.entry, &old, config)?;
        let new = checked(&entry)?;
        for added_by_listing in ["exposed", "status", "reach"] {
            entry.remove(added_by_listing);
        }
        for tool in &catalog.tools {
            if let Some(old) = tool.upstream().filter(|old| old.entry.id == new.id) {
                let [old, new] = [&old.entry, &new].map(|entry| entry.qualify(&tool.definition.name));
                check_rename(config, &tool.identity, &old, Some(&new))?;
            }
        }
        UPSTREAMS.change_entry(&editor, &new.id, |row| entry_list::overwrite(&row, &entry))?;
        self.record("mcp_update", about(&new.id));
        if new.is_enabled() { Ok(()) } else { self.end_wrap_of(&editor, &catalog, &new.id).map(drop) }
    }

    /// Returns whether that ended a wrap.
    pub fn set_upstream_enabled(&self, id: &str, is_enabled: bool) -> Result<bool> {
        let (editor, catalog) = self.begin()?;
        UPSTREAMS.change_entry(&editor, id, |row| edit::set(&row, "enabled", is_enabled))?;
        self.record("mcp_state", about(id).with("enabled", is_enabled));
        Ok(!is_enabled && self.end_wrap_of(&editor, &catalog, id)?)
    }

    /// Its expose entries go with it. Its pins stay, so that adding it again is no way round them. Returns whether
    /// that ended a wrap.
    pub fn remove_upstream(&self, id: &str) -> Result<bool> {
        let (editor, catalog) = self.begin()?;
        let file = editor.open::<Expose>(file::EXPOSE)?;
        UPSTREAMS.within(&file.root())?.get(id)?.remove();
        EXPOSED.within(&file.root())?.remove_having(&[("upstream", id)]);
        file.save()?;
        self.record("mcp_remove", about(id));
        self.end_wrap_of(&editor, &catalog, id)
    }

    /// Adds the expose entry `{upstream, tool, as?, enabled?}`, or replaces the one for that tool.
    pub fn set_exposed(&self, entry: &Object) -> Result<()> {
        let (editor, catalog) = self.begin()?;
        let Promotion { upstream, tool, alias, enabled } = checked_promotion(entry, &catalog)?;
        UPSTREAMS.get(self.home, &upstream)?;
        if let Some(listing) = catalog.parsed(&upstream) {
            find(&format!("tool of {upstream:?} named"), &tool, &listing.tools, |tool| &tool.name)?;
        }
        check_alias_change(&catalog, &upstream, &tool, &alias)?;
        EXPOSED.put(&editor, entry, PROMOTION_KEYS)?;
        let fields = about(&upstream).with("tool", tool).with("as", alias).with("enabled", enabled);
        self.record("expose_set", fields);
        Ok(())
    }

    pub fn remove_exposed(&self, upstream: &str, tool: &str) -> Result<()> {
        let (editor, catalog) = self.begin()?;
        check_alias_change(&catalog, upstream, tool, "")?;
        EXPOSED.change(&editor, |rows| {
            match rows.remove_having(&[("upstream", upstream), ("tool", tool)]) {
                0 => refuse(format!("there is no expose entry for the tool {tool:?} of {upstream:?}")),
                _ => Ok(()),
            }
        })?;
        self.record("expose_remove", about(upstream).with("tool", tool));
        Ok(())
    }

    /// A wrap of an upstream that is gone would serve nothing at all.
    fn end_wrap_of(&self, editor: &Editor<'_>, catalog: &Catalog, gone: &str) -> Result<bool> {
        let is_wrapped = catalog.config.tool_state.passthrough.as_deref() == Some(gone);
        if is_wrapped {
            self.store_wrap(editor, None)?;
        }
        Ok(is_wrapped)
    }
}

pub fn checked(entry: &Object) -> Result<UpstreamEntry> {
    check_url(entry, "url")
        .and_then(|()| jsonc::parse_entry(&entry.into()))
        .and_then(|upstream: UpstreamEntry| upstream.check().map(|()| upstream))
        .map_err(|cause| Error::Invalid { noun: "upstream", cause })
}

fn checked_promotion(entry: &Object, catalog: &Catalog) -> Result<Promotion> {
    let promotion: Promotion =
        jsonc::parse_entry(&entry.into()).map_err(|cause| Error::Invalid { noun: "expose entry", cause })?;
    let (alias, own) = (&promotion.alias, (promotion.upstream.clone(), promotion.tool.clone()));
    let is_another = |holder: &Tool| holder.identity.upstream.as_ref() != Some(&own);
    let is_promised =
        |other: &Promotion| other.alias == *alias && (&other.upstream, &other.tool) != (&own.0, &own.1);
    let is_taken =
        catalog.find(alias).is_some_and(is_another) || catalog.config.promotions.iter().any(is_promised);
    if !alias.is_empty() && (is_taken || Meta::named(alias).is_some()) {
        return refuse(format!("the name {alias:?} is taken by another tool"));
    }
    Ok(promotion)
}

/// `alias` is empty if the tool is to have none.
fn check_alias_change(catalog: &Catalog, upstream: &str, tool: &str, alias: &str) -> Result<()> {
    let config = &catalog.config;
    let old = config.promotions.iter().find(|old| old.upstream == upstream && old.tool == tool);
    let Some((old, upstream)) = old.zip(config.upstream(upstream)) else { return Ok(()) };
    let identity = catalog.describe(upstream, Definition::named(tool)).identity;
    check_rename(config, &identity, &old.alias, Some(alias).filter(|alias| !alias.is_empty()))
}
