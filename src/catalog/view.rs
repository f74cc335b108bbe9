//! The part of the catalog that one caller may see and use.

use std::fmt;

use super::meta::Meta;
use super::{Catalog, Identity, Tool, search};
use crate::common::text;
use crate::home::settings::Profile;
use crate::wire::Object;

/// Every route to a tool goes through a view, so what is not in it cannot be listed, described or run.
pub struct View<'a> {
    pub catalog: &'a Catalog,
    profiles: Vec<&'a Profile>,
}

/// The name of a profile that the settings lack.
#[derive(Clone, Debug)]
pub struct UnknownProfile(String);

impl fmt::Display for UnknownProfile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "there is no profile {:?} in toolfunnel.json, so nothing is served", self.0)
    }
}

impl std::error::Error for UnknownProfile {}

impl<'a> View<'a> {
    /// What lies within all of `profiles`.
    pub fn new(catalog: &'a Catalog, profiles: &[String]) -> Result<View<'a>, UnknownProfile> {
        let known = &catalog.config.settings.profiles;
        let profiles =
            profiles.iter().map(|name| known.get(name).ok_or_else(|| UnknownProfile(name.clone())));
        Ok(View { catalog, profiles: profiles.collect::<Result<_, _>>()? })
    }

    pub fn whole(catalog: &'a Catalog) -> View<'a> {
        View { catalog, profiles: Vec::new() }
    }

    pub fn is_narrowed(&self) -> bool {
        !self.profiles.is_empty()
    }

    pub fn admits(&self, identity: &Identity) -> bool {
        self.profiles.iter().all(|profile| {
            identity.owns_name_matching(&profile.tools)
                && profile.except.as_ref().is_none_or(|except| identity.name_matching(except).is_none())
        })
    }

    pub fn has(&self, tool: &Tool) -> bool {
        tool.is_enabled && tool.held.is_none() && self.admits(&tool.identity)
    }

    pub fn tools(&self) -> impl Iterator<Item = &'a Tool> {
        self.catalog.tools.iter().filter(|tool| self.has(tool))
    }

    /// Whether the tool may be called by its own name, without `toolfunnel_run_tool`.
    pub fn is_hot(&self, tool: &Tool) -> bool {
        let mut promoted = self.profiles.iter().filter_map(|profile| profile.hot.as_ref());
        tool.is_hot || promoted.any(|hot| tool.identity.name_matching(hot).is_some())
    }

    pub fn has_meta(&self, meta: Meta) -> bool {
        let dials = self.catalog.config.tool_state.dials.get(meta.name()).copied().unwrap_or_default();
        self.catalog.config.has_meta_tools && dials.enabled != Some(false) && dials.hot != Some(false)
    }

    /// The definitions for `tools/list`.
    pub fn listed_tools(&self) -> Vec<Object> {
        let meta_tools = Meta::ALL.into_iter().filter(|meta| self.has_meta(*meta));
        let mut definitions = Vec::from_iter(meta_tools.map(|meta| self.meta_definition(meta)));
        for tool in self.tools().filter(|tool| self.is_hot(tool) && tool.definition.flaw().is_none()) {
            // The funnel offers no tasks.
            definitions
                .push_mut(tool.definition.json.clone().with("name", &tool.listed_name))
                .remove("execution");
        }
        definitions
    }

    /// Claude Code cuts a result at the size that the called tool names, so `toolfunnel_run_tool` names the largest.
    fn meta_definition(&self, meta: Meta) -> Object {
        const KEY: &str = "anthropic/maxResultSizeChars";
        let mut definition = meta.definition();
        let sizes = self.tools().filter_map(|tool| tool.definition.json.object("_meta").read::<u64>(KEY));
        if let Some(largest) = (meta == Meta::Run).then(|| sizes.max()).flatten() {
            definition.edit("_meta", |fields| fields.set(KEY, largest));
        }
        definition
    }

    /// Why `name` cannot be used, where `found` is the tool of that name if there is one.
    pub fn explain_absence(&self, name: &str, found: Option<&Tool>) -> String {
        match found.filter(|tool| self.admits(&tool.identity)) {
            Some(tool) if !tool.is_enabled => format!("the tool {name:?} is disabled"),
            Some(Tool { held: Some(why), .. }) => format!(
                "the tool {name:?} is held back: {why}. The operator can review it with `toolfunnel pin`"
            ),
            _ => format!("there is no tool named {:?}.{}", text::shorten(name, 100), self.suggest(name)),
        }
    }

    /// A sentence with the names nearest to `name`, if any is near.
    pub(super) fn suggest(&self, name: &str) -> String {
        let near = search::nearest(name, self.tools().map(Tool::id));
        if near.is_empty() { String::new() } else { format!(" The nearest names are: {}.", near.join(", ")) }
    }
}
