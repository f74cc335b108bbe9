//! One tool as the configuration makes it: the names that it asks for, its dials and its pin.

use std::sync::Arc;

use super::{Definition, Identity};
use crate::home::Config;
use crate::home::expose::Upstream;
use crate::home::register::LocalTool;

#[derive(Clone, Debug)]
pub enum Source {
    Local(Arc<LocalTool>),
    Upstream(Arc<Upstream>),
}

#[derive(Clone, Debug)]
pub struct Tool {
    pub identity: Identity,
    /// Its name in `tools/list`: the id, made fit for every client.
    pub listed_name: String,
    pub category: String,
    pub definition: Arc<Definition>,
    pub source: Source,
    pub is_enabled: bool,
    pub is_hot: bool,
    pub is_hidden: bool,
    /// Why a pin holds it back.
    pub held: Option<&'static str>,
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

    pub(super) fn of_local(tool: &Arc<LocalTool>) -> Tool {
        let definition = Definition::of_local(tool);
        let annotations =
            if tool.runs().is_none() { Identity::harmless() } else { definition.json.object("annotations") };
        let mut identity = Identity::new(tool.id.clone(), annotations);
        identity.borrowed_names.extend(tool.name.clone());
        identity.labels.clone_from(&tool.permissions);
        Tool::new(identity, tool.category.clone(), Arc::new(definition), Source::Local(Arc::clone(tool)))
    }

    pub(super) fn of_upstream(config: &Config, upstream: &Arc<Upstream>, listed: &Arc<Definition>) -> Tool {
        let (entry, name) = (&upstream.entry, &listed.name);
        let corrected = entry.overrides.get(name).map(|own| Arc::new(listed.corrected(own)));
        let definition = corrected.unwrap_or_else(|| Arc::clone(listed));
        let mut identity = Identity::at_upstream(entry, name, definition.json.object("annotations"));
        identity.needs_person = definition.json.object("_meta").flag("anthropic/requiresUserInteraction");
        identity.own_names.insert(0, format!("{}_{name}", entry.id));
        identity.id = entry.qualify(name);
        if let Some(prefix) = &entry.tool_prefix {
            // A prefix that does not name the upstream makes what amounts to an alias.
            let is_own = prefix.strip_prefix(&entry.id).is_some_and(|separator| separator.starts_with('_'));
            if is_own { &mut identity.own_names } else { &mut identity.borrowed_names }
                .push(identity.id.clone());
        }
        let promotion = config.promotions.iter().find(|own| own.upstream == entry.id && own.tool == *name);
        if let Some(promotion) = promotion.filter(|promotion| !promotion.alias.is_empty()) {
            // Even while the promotion is off, so that switching it off escapes no rule.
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
            identity
                .borrowed_names
                .extend([format!("{in_client}_{name}"), format!("mcp__{in_client}__{name}")]);
        }
        // A server that is protected in place is called through a wrap of its own.
        if config.wraps(&entry.id) || entry.in_place.is_some() {
            identity.borrowed_names.push(name.clone());
        }
        Tool {
            is_hot: promotion.is_some_and(|promotion| promotion.enabled),
            // A pin covers the server's own words, and not the operator's corrections.
            held: why_held(config, &entry.id, listed),
            ..Tool::new(
                identity,
                format!("mcp:{}", entry.id),
                definition,
                Source::Upstream(Arc::clone(upstream)),
            )
        }
    }

    /// Any of its names can switch a tool off. Only its id and its own names can set the other dials.
    pub(super) fn read_dials(&mut self, config: &Config) {
        let (dials, identity) = (&config.tool_state.dials, &self.identity);
        let own = || [&identity.id].into_iter().chain(&identity.own_names).filter_map(|name| dials.get(name));
        self.is_enabled =
            identity.names().filter_map(|name| dials.get(name)).all(|dials| dials.enabled != Some(false));
        self.is_hot |= own().find_map(|dials| dials.hot).unwrap_or(false);
        self.is_hidden = own().find_map(|dials| dials.hidden).unwrap_or(false);
    }

    pub fn id(&self) -> &str {
        &self.identity.id
    }

    pub fn is_from(&self, upstream: &str) -> bool {
        self.upstream().is_some_and(|own| own.entry.id == upstream)
    }

    pub fn upstream(&self) -> Option<&Arc<Upstream>> {
        if let Source::Upstream(upstream) = &self.source { Some(upstream) } else { None }
    }
}

fn why_held(config: &Config, upstream: &str, tool: &Definition) -> Option<&'static str> {
    match config.pins.get(upstream)?.as_ref().map(|pins| pins.tools.get(&tool.name)) {
        Ok(Some(pin)) if pin.sha256 == tool.sha256() => None,
        Ok(Some(_)) => Some("it has changed since its upstream was pinned"),
        Ok(None) => Some("it is new since its upstream was pinned"),
        Err(_) => Some(
            "its upstream's pins are missing or cannot be read (restore them, or start afresh with `toolfunnel pin`)",
        ),
    }
}
