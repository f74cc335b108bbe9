//! Gives every tool an id of its own, and reads its dials.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::meta::Meta;
use super::{Definition, Identity, ParsedListing, Source, Tool};
use crate::common::crypto;
use crate::home::Config;
use crate::home::expose::Upstream;
use crate::home::register::LocalTool;

const LONGEST_LISTED_NAME: usize = 64;

pub struct Named {
    pub tools: Vec<Tool>,
    pub by_name: HashMap<String, usize>,
    pub warnings: Vec<String>,
}

/// Names are handed out in rounds, so that a weaker claim never displaces a stronger one: local ids, then
/// `<upstream>_<tool>`, then aliases and prefixes, then whatever else is still free.
pub fn name_all(
    config: &Config,
    local: &[Arc<LocalTool>],
    listings: &[(Arc<Upstream>, Arc<ParsedListing>)],
) -> Named {
    let mut tools: Vec<Tool> = local.iter().map(local_tool).collect();
    for (upstream, parsed) in listings {
        let filter: Option<HashSet<&String>> = upstream.entry.tool_filter.as_ref().map(HashSet::from_iter);
        let served =
            parsed.tools.iter().filter(|tool| filter.as_ref().is_none_or(|names| names.contains(&tool.name)));
        tools.extend(served.map(|tool| describe_upstream_tool(config, upstream, Arc::clone(tool))));
    }
    let (mut table, mut warnings) = (Table(HashMap::with_capacity(tools.len() * 2)), Vec::new());
    let fallbacks: Vec<String> =
        tools.iter_mut().enumerate().map(|(at, tool)| table.claim_own(at, &mut tool.identity)).collect();
    for ((at, tool), fallback) in tools.iter_mut().enumerate().zip(fallbacks) {
        if !table.claim(tool.id(), at) {
            warnings.push(format!("the name {:?} is taken, so that tool is called {fallback:?}", tool.id()));
            tool.identity.id = fallback;
        }
    }
    table.claim_listed_names(&mut tools);
    for (at, tool) in tools.iter_mut().enumerate() {
        if let Source::Local(local) = &tool.source {
            local.name.iter().for_each(|display_name| _ = table.claim(display_name, at));
        }
        read_dials(config, tool);
        if let Some(flaw) = Some(&*tool).filter(|tool| tool.is_hot).and_then(|tool| tool.definition.flaw()) {
            warnings.push(format!("{} is kept out of tools/list: {flaw}", tool.id()));
        }
    }
    Named { tools, by_name: table.0, warnings }
}

struct Table(HashMap<String, usize>);

impl Table {
    /// Whether `name` is now, or already was, the name of tool `at`.
    fn claim(&mut self, name: &str, at: usize) -> bool {
        Meta::named(name).is_none() && *self.0.entry(name.to_owned()).or_insert(at) == at
    }

    /// Claims a tool's own names, of which those that another tool holds become borrowed. Returns one that is its alone.
    fn claim_own(&mut self, at: usize, identity: &mut Identity) -> String {
        let (first, all) = (identity.own_names[0].clone(), identity.own_names.join("\n"));
        identity.borrowed_names.extend(identity.own_names.extract_if(.., |name| !self.claim(name, at)));
        if identity.own_names.first() == Some(&first) {
            return first;
        }
        let source = identity.labels.join("\n");
        let mut candidates = (0..).map(|attempt| with_suffix(&first, &format!("{all}{source}{attempt}")));
        let free = candidates.find(|name| self.claim(name, at)).expect("the candidates never end");
        identity.own_names.insert(0, free.clone());
        free
    }

    fn claim_listed_names(&mut self, tools: &mut [Tool]) {
        let mut claims: HashMap<String, usize> = HashMap::new();
        for tool in &mut *tools {
            tool.listed_name = fit(tool.id());
            if tool.listed_name != tool.id() {
                *claims.entry(tool.listed_name.clone()).or_default() += 1;
            }
        }
        for (at, tool) in tools.iter_mut().enumerate().filter(|(_, tool)| tool.listed_name != tool.id()) {
            // If two want one name, neither gets it, so that the order of a listing decides nothing.
            let is_fit = claims[&tool.listed_name] == 1 && tool.id().chars().count() <= LONGEST_LISTED_NAME;
            let suffixed =
                (0..).map(|attempt| with_suffix(&tool.listed_name, &format!("{}{attempt}", tool.id())));
            let mut candidates = is_fit.then(|| tool.listed_name.clone()).into_iter().chain(suffixed);
            let free = candidates.find(|name| self.claim(name, at)).expect("the candidates never end");
            tool.identity.borrowed_names.push(free.clone());
            tool.listed_name = free;
        }
    }
}

fn fit(name: &str) -> String {
    format!("{:.LONGEST_LISTED_NAME$}", Identity::fit(name))
}

fn with_suffix(name: &str, seed: &str) -> String {
    format!("{name:.room$}_{:.6}", crypto::sha256(seed), room = LONGEST_LISTED_NAME - 7)
}

impl Tool {
    fn new(identity: Identity, category: String, definition: Arc<Definition>, source: Source) -> Tool {
        let listed_name = String::new();
        Tool {
            identity,
            listed_name,
            category,
            definition,
            source,
            is_enabled: true,
            is_hot: false,
            is_hidden: false,
            held: None,
        }
    }
}

fn local_tool(tool: &Arc<LocalTool>) -> Tool {
    let identity = Identity {
        id: tool.id.clone(),
        own_names: vec![tool.id.clone()],
        borrowed_names: tool.name.iter().cloned().collect(),
        labels: tool.permissions.clone(),
        ..Identity::default()
    };
    let definition = Definition::of_local(tool);
    let annotations =
        if tool.runs().is_none() { Identity::harmless() } else { definition.json.object("annotations") };
    let identity = identity.annotated(annotations);
    Tool::new(identity, tool.category.clone(), Arc::new(definition), Source::Local(Arc::clone(tool)))
}

/// One tool of an upstream, outside any table.
pub fn upstream_tool(config: &Config, upstream: &Arc<Upstream>, definition: Arc<Definition>) -> Tool {
    let mut tool = describe_upstream_tool(config, upstream, definition);
    read_dials(config, &mut tool);
    tool
}

fn describe_upstream_tool(config: &Config, upstream: &Arc<Upstream>, definition: Arc<Definition>) -> Tool {
    let (entry, name) = (&upstream.entry, &definition.name);
    let mut identity = Identity {
        id: entry.qualify(name),
        own_names: vec![format!("{}_{name}", entry.id), Identity::claude_name(entry, name)],
        labels: Identity::labels_of(entry),
        upstream: Some((entry.id.clone(), name.clone())),
        ..Identity::default()
    };
    if let Some(prefix) = &entry.tool_prefix {
        // A prefix that does not name the upstream makes what amounts to an alias.
        let is_own = prefix.strip_prefix(&entry.id).is_some_and(|separator| separator.starts_with('_'));
        if is_own { &mut identity.own_names } else { &mut identity.borrowed_names }.push(identity.id.clone());
    }
    let promotion =
        config.promotions.iter().find(|promotion| promotion.upstream == entry.id && promotion.tool == *name);
    if let Some(promotion) = promotion.filter(|promotion| !promotion.alias.is_empty()) {
        // Even while the entry is off, so that switching it sheds no rule.
        identity.borrowed_names.push(promotion.alias.clone());
        if promotion.enabled {
            identity.id.clone_from(&promotion.alias);
        }
    }
    let fitted = Identity::fitted_name(&entry.id, name);
    if !identity.own_names.contains(&fitted) {
        identity.borrowed_names.push(fitted);
    }
    if let Some(in_client) = entry.in_place.as_ref().filter(|in_client| **in_client != entry.id) {
        identity.borrowed_names.extend([format!("{in_client}_{name}"), format!("mcp__{in_client}__{name}")]);
    }
    // A server that is protected in place is called through a wrap of its own.
    if config.wraps(&entry.id) || entry.in_place.is_some() {
        identity.borrowed_names.push(name.clone());
    }
    let held =
        config.pins.get(&entry.id).and_then(|pins| match pins.as_ref().map(|pins| pins.tools.get(name)) {
            Err(_) => Some("its upstream's pins are missing or cannot be read (restore them, or start afresh with `toolfunnel pin`)"),
            Ok(None) => Some("it is new since its upstream was pinned"),
            Ok(Some(pin)) => {
                (pin.sha256 != definition.sha256()).then_some("it has changed since its upstream was pinned")
            }
        });
    // After the pin, which is of the server's own words.
    let definition =
        entry.overrides.get(name).map(|own| Arc::new(definition.corrected(own))).unwrap_or(definition);
    identity.needs_person = definition.json.object("_meta").flag("anthropic/requiresUserInteraction");
    let identity = identity.annotated(definition.json.object("annotations"));
    let tool =
        Tool::new(identity, format!("mcp:{}", entry.id), definition, Source::Upstream(Arc::clone(upstream)));
    Tool { is_hot: promotion.is_some_and(|promotion| promotion.enabled), held, ..tool }
}

fn read_dials(config: &Config, tool: &mut Tool) {
    let (dials, identity) = (&config.tool_state.dials, &tool.identity);
    let own = || [&identity.id].into_iter().chain(&identity.own_names).filter_map(|name| dials.get(name));
    tool.is_enabled =
        identity.names().filter_map(|name| dials.get(name)).all(|dials| dials.enabled != Some(false));
    tool.is_hot |= own().find_map(|dials| dials.hot).unwrap_or(false);
    tool.is_hidden = own().find_map(|dials| dials.hidden).unwrap_or(false);
}
