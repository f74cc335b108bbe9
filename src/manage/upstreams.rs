//! Changes to the upstreams, and to the entries that promote and rename their tools.

use std::collections::HashSet;

use super::entry_list::{self, EXPOSED, UPSTREAMS};
use super::{ConfigEditor, Edit, Source, about, mask, rename_check};
use crate::catalog::meta::Meta;
use crate::catalog::{Catalog, Definition};
use crate::home::edit::{self, Editor};
use crate::home::expose::{Expose, Promotion, Transport, UpstreamEntry};
use crate::home::mcp_json::PROJECT_DIR;
use crate::home::{file, jsonc};
use crate::sandbox::Obstacle;
use crate::wire::{Json, Object};

impl ConfigEditor<'_> {
    /// Adds an upstream together with its expose entries, which need not name it. It is confined by default; if it
    /// cannot be, the reason is returned.
    pub fn add_upstream(&self, mut entry: Object, exposed: &[Object]) -> Result<Option<Obstacle>, String> {
        let (id, obstacle) = (checked(&entry)?.id, super::sandbox::confine_by_default(&mut entry));
        let named =
            |entry: &Object| Object::new().with("upstream", &id).with_all(entry).with("upstream", &id);
        self.add_upstreams(vec![entry], &Vec::from_iter(exposed.iter().map(named))).map(|()| obstacle)
    }

    /// Adds all of these upstreams and expose entries, or none.
    pub fn add_upstreams(&self, mut entries: Vec<Object>, exposed: &[Object]) -> Result<(), String> {
        let mut ids = Vec::new();
        for entry in &mut entries {
            let upstream = checked(entry)?;
            if upstream.transport() == Transport::Stdio && upstream.cwd.is_empty() {
                entry.set("cwd", PROJECT_DIR);
            }
            ids.push(upstream.id);
        }
        let (editor, catalog) = self.begin()?;
        UPSTREAMS.without(self.home, &Vec::from_iter(&ids))?;
        let (mut tools, mut aliases) = (HashSet::new(), HashSet::new());
        for entry in exposed {
            let Promotion { tool, alias, .. } = checked_promotion(entry, &catalog)?;
            if !tools.insert(tool.clone()) || !(alias.is_empty() || aliases.insert(alias)) {
                return Err(format!("the expose entry for {tool:?} repeats a tool or a name"));
            }
        }
        editor.change::<Expose, _>(file::EXPOSE, |root| {
            let rows = UPSTREAMS.within(root)?;
            entries.iter().for_each(|entry| rows.append(entry));
            let rows = EXPOSED.within(root)?;
            for entry in exposed {
                put_promotion(&rows, entry)?;
            }
            Ok(())
        })?;
        ids.iter().for_each(|id| self.record("mcp_add", about(id)));
        Ok(())
    }

    /// Gives the upstream with the entry's id this entry. A value that is still masked keeps what it stood for.
    pub fn replace_upstream(&self, entry: &Object) -> Result<(), String> {
        self.edit_upstream(&Edit::whole(entry, None))
    }

    pub fn edit_upstream(&self, edit: &Edit) -> Result<(), String> {
        let (editor, catalog) = self.begin()?;
        let (old, _) = UPSTREAMS.pick(self.home, &edit.entry.str("id").unwrap_or_default())?;
        let shown = Source { entry: mask::masked(&old, &catalog.config), script: None };
        let mut entry = mask::restored(&edit.onto(shown)?.entry, &old, &catalog.config)?;
        let new = checked(&entry)?;
        for added_by_listing in ["exposed", "status", "reach"] {
            entry.remove(added_by_listing);
        }
        for tool in &catalog.tools {
            if let Some(old) = tool.upstream().filter(|old| old.entry.id == new.id) {
                let [old, new] = [&old.entry, &new].map(|entry| entry.qualify(&tool.definition.name));
                rename_check::check_rename(&catalog.config, &tool.identity, &old, Some(&new))?;
            }
        }
        UPSTREAMS.change(&editor, |rows| entry_list::overwrite(&rows.get(&new.id)?, &entry))?;
        self.record("mcp_update", about(&new.id));
        self.end_wrap_of(&editor, &catalog, Some(&*new.id).filter(|_| !new.is_enabled())).map(drop)
    }

    /// Returns whether that ended a wrap.
    pub fn set_upstream_enabled(&self, id: &str, is_enabled: bool) -> Result<bool, String> {
        let (editor, catalog) = self.begin()?;
        UPSTREAMS.change(&editor, |rows| rows.get(id).map(|row| edit::set(&row, "enabled", is_enabled)))?;
        self.record("mcp_state", about(id).with("enabled", is_enabled));
        self.end_wrap_of(&editor, &catalog, Some(id).filter(|_| !is_enabled))
    }

    /// Its expose entries go with it. Its pins stay, so that adding it again is no way round them. Returns whether
    /// that ended a wrap.
    pub fn remove_upstream(&self, id: &str) -> Result<bool, String> {
        let (editor, catalog) = self.begin()?;
        editor.change::<Expose, _>(file::EXPOSE, |root| {
            UPSTREAMS.within(root)?.get(id)?.remove();
            EXPOSED.within(root)?.having(&[("upstream", id)]).into_iter().for_each(|row| row.remove());
            Ok(())
        })?;
        self.record("mcp_remove", about(id));
        self.end_wrap_of(&editor, &catalog, Some(id))
    }

    /// Adds the expose entry `{upstream, tool, as?, enabled?}`, or replaces the one for that tool.
    pub fn set_exposed(&self, entry: &Object) -> Result<(), String> {
        let (editor, catalog) = self.begin()?;
        let Promotion { upstream, tool, alias, enabled } = checked_promotion(entry, &catalog)?;
        UPSTREAMS.pick(self.home, &upstream)?;
        if let Some(parsed) =
            catalog.parsed(&upstream).filter(|parsed| parsed.tools.iter().all(|own| own.name != tool))
        {
            let noun = format!("tool of {upstream:?} named");
            return Err(super::unknown(&noun, &tool, parsed.tools.iter().map(|own| own.name.as_str())));
        }
        check_alias_change(&catalog, &upstream, &tool, Some(&*alias).filter(|alias| !alias.is_empty()))?;
        EXPOSED.change(&editor, |rows| put_promotion(rows, entry))?;
        self.record(
            "expose_set",
            about(&upstream).with("tool", tool).with("as", alias).with("enabled", enabled),
        );
        Ok(())
    }

    pub fn remove_exposed(&self, upstream: &str, tool: &str) -> Result<(), String> {
        let (editor, catalog) = self.begin()?;
        check_alias_change(&catalog, upstream, tool, None)?;
        EXPOSED.change(&editor, |rows| {
            let found = rows.having(&[("upstream", upstream), ("tool", tool)]);
            if found.is_empty() {
                return Err(format!("there is no expose entry for the tool {tool:?} of {upstream:?}"));
            }
            found.into_iter().for_each(|row| row.remove());
            Ok(())
        })?;
        self.record("expose_remove", about(upstream).with("tool", tool));
        Ok(())
    }

    /// A wrap of an upstream that is gone would serve nothing at all.
    fn end_wrap_of(
        &self,
        editor: &Editor<'_>,
        catalog: &Catalog,
        gone: Option<&str>,
    ) -> Result<bool, String> {
        let is_wrapped = gone.is_some() && catalog.config.tool_state.passthrough.as_deref() == gone;
        if is_wrapped {
            self.store_wrap(editor, None)?;
        }
        Ok(is_wrapped)
    }
}

pub fn checked(entry: &Object) -> Result<UpstreamEntry, String> {
    super::check_url(entry, "url")
        .and_then(|()| Ok(jsonc::parse_entry(&entry.into())?))
        .and_then(|upstream: UpstreamEntry| Ok(upstream.check().map(|()| upstream)?))
        .map_err(|cause| format!("the upstream is not valid: {cause}"))
}

fn checked_promotion(entry: &Object, catalog: &Catalog) -> Result<Promotion, String> {
    let promotion: Promotion = jsonc::parse_entry(&Json::from(entry))
        .map_err(|cause| format!("the expose entry is not valid: {cause}"))?;
    let Promotion { upstream, tool, alias, .. } = &promotion;
    let is_another = catalog.find(alias).is_some_and(|holder| {
        holder.definition.name != *tool || holder.upstream().is_none_or(|owner| owner.entry.id != *upstream)
    });
    let is_promised = catalog.config.promotions.iter().any(|other| {
        !alias.is_empty() && other.alias == *alias && (&other.upstream, &other.tool) != (upstream, tool)
    });
    if is_another || is_promised || Meta::named(alias).is_some() {
        return Err(format!("the name {alias:?} is taken by another tool"));
    }
    Ok(promotion)
}

fn put_promotion(rows: &entry_list::Rows, entry: &Object) -> Result<(), String> {
    let [upstream, tool] = ["upstream", "tool"].map(|key| entry.str(key).unwrap_or_default());
    match rows.having(&[("upstream", &upstream), ("tool", &tool)]).first() {
        Some(row) => entry_list::overwrite(row, entry)?,
        None => rows.append(entry),
    }
    Ok(())
}

fn check_alias_change(
    catalog: &Catalog,
    upstream: &str,
    tool: &str,
    alias: Option<&str>,
) -> Result<(), String> {
    let config = &catalog.config;
    let old = config.promotions.iter().find(|old| old.upstream == upstream && old.tool == tool);
    let Some((old, upstream)) = old.zip(config.upstream(upstream)) else { return Ok(()) };
    rename_check::check_rename(
        config,
        &catalog.describe(upstream, Definition::named(tool)).identity,
        &old.alias,
        alias,
    )
}
