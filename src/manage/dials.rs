//! The `enabled`, `hot` and `hidden` dials.

use std::collections::{HashMap, HashSet};

use super::{ConfigEditor, Wait};
use crate::catalog::meta::Meta;
use crate::catalog::{Catalog, Tool, View};
use crate::home::state::{Dials, ToolState};
use crate::home::{edit, file};
use crate::wire::{Json, Object};

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dial {
    Enabled,
    Hot,
    Hidden,
}

impl Dial {
    pub fn key(self) -> &'static str {
        match self {
            Dial::Enabled => "enabled",
            Dial::Hot => "hot",
            Dial::Hidden => "hidden",
        }
    }

    fn of(self, dials: &Dials) -> Option<bool> {
        match self {
            Dial::Enabled => dials.enabled,
            Dial::Hot => dials.hot,
            Dial::Hidden => dials.hidden,
        }
    }
}

impl ConfigEditor<'_> {
    /// Sets one dial of all these tools, or of none. A tool may be given by any of its names, and may be a meta-tool.
    pub fn set_dial(&self, names: &[String], dial: Dial, value: bool) -> Result<(), String> {
        let known = self.gateway.snapshot(Wait::Nothing)?.catalog;
        if names.iter().any(|name| Meta::named(name).is_none() && known.find(name).is_none()) {
            self.gateway.snapshot(Wait::Listed)?;
        }
        let (editor, catalog) = self.begin()?;
        let view = View::new(&catalog, &self.caller.profiles)?;
        let is_in_profile = |tool: &&Tool| view.admits(&tool.identity);
        let keys =
            names.iter().map(|name| match (Meta::named(name), catalog.find(name).filter(is_in_profile)) {
                (Some(meta), _) => Ok(vec![meta.name()]),
                (None, Some(tool)) => keys_of(&catalog, tool, dial, value, names),
                (None, None) => Err(super::unknown(
                    "tool",
                    name,
                    catalog.tools.iter().filter(is_in_profile).map(Tool::id),
                )),
            });
        let keys = keys.collect::<Result<Vec<_>, String>>()?;
        editor.change::<ToolState, _>(file::TOOL_STATE, |root| {
            // Looking each key up in the document would read all the others.
            let written = root.properties().into_iter().filter_map(|tool| Some((tool.decoded_name()?, tool)));
            let written: HashMap<_, _> = written.collect();
            let mut seen = HashSet::new();
            for key in keys.into_iter().flatten().filter(|key| seen.insert(*key)) {
                match written.get(key) {
                    Some(tool) => edit::set(&tool.object_value_or_set(), dial.key(), value),
                    None => {
                        drop(root.append(key, edit::input(&Object::new().with(dial.key(), value).into())))
                    }
                }
            }
            Ok(())
        })?;
        self.record("tool_state", Object::new().with("tools", Json::of(names)).with(dial.key(), value));
        Ok(())
    }
}

/// The keys under which to set the dial: the tool's own name, and each other name that has the opposite value.
/// `set_together` names all the tools of this edit.
fn keys_of<'a>(
    catalog: &Catalog,
    tool: &'a Tool,
    dial: Dial,
    value: bool,
    set_together: &[String],
) -> Result<Vec<&'a str>, String> {
    let config = &catalog.config;
    let is_promoted = tool.upstream().is_some_and(|upstream| {
        let mut promotions = config.promotions.iter().filter(|promotion| promotion.enabled);
        promotions.any(|promotion| {
            promotion.upstream == upstream.entry.id && promotion.tool == tool.definition.name
        })
    });
    if is_promoted && (dial, value) == (Dial::Hot, false) {
        return Err(format!(
            "{:?} is hot by its entry in {}; switch that entry off",
            tool.id(),
            file::EXPOSE
        ));
    }
    let mut keys = vec![tool.identity.own_names[0].as_str()];
    let has_opposite =
        |name: &&str| config.tool_state.dials.get(*name).and_then(|dials| dial.of(dials)) == Some(!value);
    for name in tool.identity.names().filter(has_opposite) {
        let is_its_own =
            Meta::named(name).is_none() && catalog.find(name).is_none_or(|holder| holder.id() == tool.id());
        if is_its_own || set_together.iter().any(|other| other == name) {
            keys.push(name);
        } else if (dial, value) == (Dial::Enabled, true) {
            return Err(format!(
                "{:?} also goes by {name:?}, the name of a disabled tool; rename it",
                tool.id()
            ));
        }
    }
    Ok(keys)
}
