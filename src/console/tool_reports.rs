//! The catalog as the operator sees it: every tool, the policy that covers it, and what it costs the agent.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex, Weak};

use crate::catalog::meta::Meta;
use crate::catalog::{Catalog, Source, Tool, View};
use crate::common::{crypto, lock, text};
use crate::gate::Selected;
use crate::home::jsonc;
use crate::home::manifest::Entry;
use crate::home::register::LocalTool;
use crate::manage::{self, PolicyWarnings, Preset, Result};
use crate::wire::{Json, Object};

/// Gives each new catalog a unique name, its edition, so that the page fetches the tools only when that changes.
#[derive(Default)]
pub struct Editions(Mutex<(Weak<Catalog>, String)>);

impl Editions {
    pub fn of(&self, catalog: &Arc<Catalog>) -> String {
        let (last, name) = &mut *lock(&self.0);
        if last.as_ptr() != Arc::as_ptr(catalog) {
            (*last, *name) = (Arc::downgrade(catalog), crypto::unique_name());
        }
        name.clone()
    }
}

pub fn listing(catalog: &Catalog) -> Object {
    let view = View::whole(catalog);
    let meta_tools = Meta::ALL.map(|meta| Object::of("id", meta.name()).with("isOn", view.has_meta(meta)));
    let is_wrapped = |tool: &&Tool| tool.upstream().is_some_and(|own| catalog.config.wraps(&own.entry.id));
    let surface = match catalog.config.wrapped {
        None => view.listed_tools(),
        Some(_) => view.tools().filter(is_wrapped).map(|tool| tool.definition.json.clone()).collect(),
    };
    let (config, warnings) = (&catalog.config, PolicyWarnings::new(catalog));
    let flaws = config.manifest.entries.iter().map(|entry| (&*entry.id, Json::of(&warnings.of(entry))));
    // By each tool's key, the entries that select it, and those that are switched off too.
    let mut covering: HashMap<&str, Vec<&String>> = HashMap::new();
    for entry in &config.manifest.entries {
        for (tool, _) in warnings.selected_by(&entry.tools) {
            let ids = covering.entry(&tool.own_names[0]).or_default();
            ids.extend((ids.last() != Some(&&entry.id)).then_some(&entry.id));
        }
    }
    let rows = catalog.tools.iter().map(|tool| {
        let key = &*tool.identity.own_names[0];
        row(tool).with("key", key).with("policy", covering.get(key).cloned().unwrap_or_default())
    });
    Object::of("flaws", flaws.collect::<Object>())
        .with("presets", Preset::all().iter().map(|preset| preset.row(config)).collect::<Json>())
        .with("tools", rows.collect::<Json>())
        .with("metaTools", Json::from_iter(meta_tools))
        .with("surfaceTools", surface.len())
        .with("surfaceBytes", surface.iter().map(Object::size).sum::<usize>())
        .with("allBytes", view.tools().map(|tool| tool.definition.json.size()).sum::<usize>())
}

fn row(tool: &Tool) -> Object {
    let row = manage::tool_row(tool);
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

/// For an entry that is being written: what `check` would warn of, and the types of its tools' arguments.
pub fn preview(catalog: &Catalog, draft: &Object) -> Object {
    let flaws = jsonc::parse_entry(&draft.into()).map(|entry: Entry| PolicyWarnings::new(catalog).of(&entry));
    // The rest of the draft may not be valid yet.
    let bare = Object::of("event", "PreToolUse").with("type", "rule").with("decision", "ask");
    let selection = ["matcher", "except", "permission", "hints"]
        .into_iter()
        .fold(bare, |rule, key| rule.with_some(key, draft.get(key)));
    let selector = jsonc::parse_entry(&selection.into()).map(|entry: Entry| entry.tools);
    let is_selected =
        |tool: &&Tool| selector.as_ref().is_ok_and(|tools| Selected::take(tools, &tool.identity).is_some());
    let mut types = BTreeMap::new();
    for tool in catalog.tools.iter().filter(is_selected) {
        add_types(&tool.definition.json.object("inputSchema"), "", &mut types);
    }
    Object::of("flaws", Json::of(&flaws.unwrap_or_default())).with("types", Json::of(&types))
}

/// A rule tests each item of a list, so the items' types go under the list's own pointer.
fn add_types(schema: &Object, pointer: &str, types: &mut BTreeMap<String, BTreeSet<String>>) {
    let named = schema.read("type").or_else(|| schema.read("type").map(|one| vec![one])).unwrap_or_default();
    if !pointer.is_empty() {
        let compared = Vec::into_iter(named).filter(|name: &String| name != "null" && name != "array");
        types.entry(pointer.to_owned()).or_default().extend(compared);
    }
    let choices = schema.objects("anyOf");
    choices.into_iter().chain(schema.read("items")).for_each(|inner| add_types(&inner, pointer, types));
    for (name, inner) in schema.object("properties").iter() {
        let step = name.replace('~', "~0").replace('/', "~1");
        add_types(&inner.fields(), &format!("{pointer}/{step}"), types);
    }
}

/// The name that each of an upstream's tools has or would have in the funnel, by its own. `None` until it has listed.
pub fn qualified_names(catalog: &Catalog, id: &str) -> Option<Object> {
    let (upstream, parsed) = catalog.config.upstream(id).zip(catalog.parsed(id))?;
    Some(parsed.tools.iter().map(|tool| (&*tool.name, upstream.entry.qualify(&tool.name).into())).collect())
}

pub fn detail(catalog: &Catalog, name: &str) -> Result<Object> {
    let tool = find(catalog, name)?;
    let description = match &tool.source {
        Source::Local(local) => format!("{}\n\n{}", local.summary, local.instructions),
        Source::Upstream(_) => tool.definition.description.clone(),
    };
    Ok(Object::of("description", text::visible_lines(description.trim()))
        .with("names", Json::of(&tool.identity.own_names))
        .with("inputSchema", tool.definition.json.object("inputSchema")))
}

pub fn find<'a>(catalog: &'a Catalog, name: &str) -> Result<&'a Tool> {
    catalog.find(name).ok_or_else(|| manage::unknown("tool", name, catalog.tools.iter().map(Tool::id)))
}
