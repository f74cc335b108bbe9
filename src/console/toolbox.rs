//! The catalog as the operator sees it: every tool, the policy that covers it, and what it costs the agent.

use std::sync::{Arc, Mutex, Weak};

use crate::catalog::meta::Meta;
use crate::catalog::{Catalog, Source, Tool, View};
use crate::common::{lock, text};
use crate::gate::Selected;
use crate::home::manifest::Entry;
use crate::home::register::LocalTool;
use crate::manage;
use crate::wire::{Json, Object};

/// Numbers the catalogs, so that the page fetches the tools only when they may have changed.
#[derive(Default)]
pub struct Editions(Mutex<(Weak<Catalog>, u64)>);

impl Editions {
    pub fn of(&self, catalog: &Arc<Catalog>) -> u64 {
        let (last, number) = &mut *lock(&self.0);
        if last.as_ptr() != Arc::as_ptr(catalog) {
            (*last, *number) = (Arc::downgrade(catalog), *number + 1);
        }
        *number
    }
}

pub fn listing(catalog: &Catalog) -> Object {
    let view = View::whole(catalog);
    let meta_tools =
        Meta::ALL.map(|meta| Object::new().with("id", meta.name()).with("isOn", view.has_meta(meta)));
    let surface = match &catalog.config.wrapped {
        None => view.surface(),
        Some(id) => {
            let is_wrapped = |tool: &&Tool| tool.upstream().is_some_and(|upstream| upstream.entry.id == *id);
            view.tools().filter(is_wrapped).map(|tool| tool.definition.json.clone()).collect()
        }
    };
    Object::new()
        .with("tools", catalog.tools.iter().map(|tool| row(catalog, tool)).collect::<Json>())
        .with("metaTools", Json::from_iter(meta_tools))
        .with("surfaceTools", surface.len())
        .with("surfaceBytes", surface.iter().map(Object::size).sum::<usize>())
        .with("allBytes", view.tools().map(|tool| tool.definition.json.size()).sum::<usize>())
}

fn row(catalog: &Catalog, tool: &Tool) -> Object {
    let row = manage::tool_row(tool)
        .with("key", &tool.identity.own_names[0])
        .with("policy", covering(catalog, tool).map(|entry| &entry.id).collect::<Json>());
    match &tool.source {
        Source::Upstream(upstream) => {
            row.with("upstream", &upstream.entry.id).with("tool", &tool.definition.name)
        }
        Source::Local(local) if LocalTool::is_management(&local.id) => row.with("isManagement", true),
        Source::Local(local) => row
            .with("mode", if local.runs().is_some() { "gateway" } else { "reference" })
            .with("canRun", local.invoke.is_some()),
    }
}

/// Whether or not they are switched on.
fn covering<'a>(catalog: &'a Catalog, tool: &'a Tool) -> impl Iterator<Item = &'a Arc<Entry>> {
    catalog.config.manifest.entries.iter().filter(|entry| Selected::of(entry, &tool.identity).is_some())
}

pub fn detail(catalog: &Catalog, name: &str) -> Result<Object, String> {
    let tool = find(catalog, name)?;
    let description = match &tool.source {
        Source::Local(local) => format!("{}\n\n{}", local.summary, local.instructions),
        Source::Upstream(_) => tool.definition.description.clone(),
    };
    Ok(Object::new()
        .with("description", text::visible_lines(description.trim()))
        .with("names", Json::of(&tool.identity.own_names))
        .with("inputSchema", tool.definition.json.object("inputSchema")))
}

pub fn find<'a>(catalog: &'a Catalog, name: &str) -> Result<&'a Tool, String> {
    catalog.find(name).ok_or_else(|| manage::unknown("tool", name, catalog.tools.iter().map(Tool::id)))
}
