//! The `enabled`, `hot` and `hidden` dials.

use std::collections::HashMap;

use super::{ConfigEditor, Result, refuse, unknown};
use crate::catalog::meta::Meta;
use crate::catalog::{Catalog, Tool};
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
    pub fn set_dial(&self, names: &[String], dial: Dial, value: bool) -> Result<()> {
        let tools = || names.iter().filter(|name| Meta::named(name).is_none());
        self.catalog_with(|catalog| tools().all(|name| catalog.find(name).is_some()))?;
        let (editor, catalog) = self.begin()?;
        let view = self.view(&catalog)?;
        let is_in_profile = |tool: &&Tool| view.admits(&tool.identity);
        let mut keys = Vec::new();
        for name in names {
            let known = catalog.tools.iter().filter(is_in_profile).map(Tool::id);
            match catalog.find(name).filter(is_in_profile) {
                Some(tool) => keys.extend(keys_of(&catalog, tool, dial, value, names)?),
                None if Meta::named(name).is_some() => keys.push(name),
                None => return Err(unknown("tool", name, known)),
            }
        }
        let file = editor.open::<ToolState>(file::TOOL_STATE)?;
        // Looking each key up in the document would read all the others.
        let written =
            file.root().properties().into_iter().filter_map(|tool| Some((tool.decoded_name()?, tool)));
        let mut written: HashMap<_, _> = written.collect();
        for key in keys {
            let append = || file.root().append(key, edit::input(&Object::of(dial.key(), value).into()));
            let dials = written.entry(key.to_owned()).or_insert_with(append).object_value_or_set();
            edit::set(&dials, dial.key(), value);
        }
        file.save()?;
        self.record("tool_state", Object::of("tools", Json::of(names)).with(dial.key(), value));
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
) -> Result<Vec<&'a str>> {
    let (config, id) = (&catalog.config, tool.id());
    let is_promoted = |(upstream, name): &(String, String)| {
        config.promotions.iter().any(|own| own.enabled && (&own.upstream, &own.tool) == (upstream, name))
    };
    if (dial, value) == (Dial::Hot, false) && tool.identity.upstream.as_ref().is_some_and(is_promoted) {
        return refuse(format!("{id:?} is hot by its entry in {}; switch that entry off", file::EXPOSE));
    }
    let mut keys = vec![tool.identity.own_names[0].as_str()];
    let has_opposite =
        |name: &&str| config.tool_state.dials.get(*name).and_then(|dials| dial.of(dials)) == Some(!value);
    for name in tool.identity.names().filter(has_opposite) {
        let is_its_own =
            Meta::named(name).is_none() && catalog.find(name).is_none_or(|holder| holder.id() == id);
        if is_its_own || set_together.iter().any(|other| other == name) {
            keys.push(name);
        } else if (dial, value) == (Dial::Enabled, true) {
            return refuse(format!("{id:?} also goes by {name:?}, the name of a disabled tool; rename it"));
        }
    }
    Ok(keys)
}
