//! Finds the parts of the policy that cannot do what their author must have meant.

use std::cell::OnceCell;
use std::collections::HashSet;

use super::explain::{GATED_METHODS, gated_methods};
use crate::catalog::{Catalog, Definition, Identity, Tool};
use crate::gate::Selected;
use crate::home::Matcher;
use crate::home::manifest::{
    Decision, DefaultDecision, Entry, Event, Kind, Rule, Selector, Test, ToolSelector,
};
use crate::home::settings::Profile;
use crate::wire::Object;

const METHOD_PARAMS: [&str; 3] = ["uri", "name", "arguments"];

/// A tool, or a gated method, which has no definition.
type Subject<'a> = (&'a Identity, Option<&'a Definition>);

pub struct PolicyWarnings<'a> {
    catalog: &'a Catalog,
    methods: Vec<Identity>,
    /// Every name of every tool. They are sorted, so that a matcher need not try them all.
    names: Vec<(&'a str, &'a Tool)>,
    /// The top-level arguments of all tools.
    arguments: OnceCell<HashSet<String>>,
}

impl<'a> PolicyWarnings<'a> {
    pub fn new(catalog: &'a Catalog) -> PolicyWarnings<'a> {
        let names_of = |tool: &'a Tool| tool.identity.names().map(move |name| (name, tool));
        let mut names = Vec::from_iter(catalog.tools.iter().flat_map(names_of));
        names.sort_by_key(|(name, _)| *name);
        let methods = gated_methods(&catalog.config).collect();
        PolicyWarnings { catalog, methods, names, arguments: OnceCell::new() }
    }

    /// For the entries that are on, the profiles, and the tools that upstreams' entries name.
    pub fn all(&self) -> Vec<String> {
        let (config, mut warnings) = (&self.catalog.config, Vec::new());
        for entry in config.manifest.entries.iter().filter(|entry| config.is_on(entry)) {
            warnings
                .extend(self.of(entry).iter().map(|text| format!("the policy entry {:?} {text}", entry.id)));
        }
        for (name, Profile { tools, except, hot, .. }) in &config.settings.profiles {
            for (key, matcher) in [("tools", Some(tools)), ("except", except.as_ref()), ("hot", hot.as_ref())]
            {
                if matcher.is_some_and(|matcher| self.named(matcher).next().is_none()) {
                    warnings.push(format!("{key:?} of the profile {name:?} selects nothing"));
                }
            }
        }
        for entry in config.upstreams.iter().map(|own| &own.entry).filter(|entry| entry.is_enabled()) {
            let Some(listing) = self.catalog.parsed(&entry.id) else { continue };
            let known: HashSet<&str> =
                listing.tools.iter().map(|tool| &*tool.name).chain(GATED_METHODS).collect();
            let filtered = entry.tool_filter.iter().flatten().map(|name| (name, "toolFilter"));
            let named = filtered.chain(entry.overrides.keys().map(|name| (name, "overrides")));
            for (name, key) in named.filter(|(name, _)| !known.contains(name.as_str())) {
                warnings.push(format!("the upstream {:?} has no tool {name:?} for its {key:?}", entry.id));
            }
        }
        warnings
    }

    /// Each completes "the entry …". It need not be in the manifest.
    pub fn of(&self, entry: &Entry) -> Vec<String> {
        if !matches!(entry.event, Event::PreToolUse | Event::PostToolUse | Event::PostToolUseFailure) {
            return vec![format!("never runs: a gateway does not see {:?}", entry.event)];
        }
        if let Some(hint) = self.why_empty(&entry.tools) {
            return vec![format!("selects nothing; {hint}")];
        }
        if let Some(hint) = entry.after.as_ref().and_then(|after| self.why_empty(&after.tools)) {
            return vec![format!(r#"never applies: its "after" selects nothing; {hint}"#)];
        }
        match &entry.kind {
            Kind::Rule(rule) => self.of_rule(rule, entry),
            Kind::Redact(patterns) => {
                let sources = patterns.iter().map(|pattern| pattern.source());
                sources.filter(|source| *source != source.trim()).map(stray_spaces).collect()
            }
            Kind::Hook(_) => Vec::new(),
        }
    }

    fn of_rule(&self, rule: &Rule, entry: &Entry) -> Vec<String> {
        let mut warnings = Vec::new();
        let allows_anyway = match self.catalog.config.manifest.default {
            DefaultDecision::Auto => self.selected_by(&entry.tools).all(|(tool, _)| tool.upstream.is_none()),
            default => default == DefaultDecision::Allow,
        };
        // With a `client`, an `allow` lifts a server's wish that a person approve each call.
        if rule.decision == Decision::Allow && allows_anyway && entry.client.is_empty() {
            let text = r#"has no effect: "default" allows anyway, and an "allow" lifts no "ask" or "deny""#;
            warnings.push(text.to_owned());
        }
        for (selector, test) in &rule.when {
            if let Selector::Pointer(steps) = selector
                && !self.may_have_argument(&entry.tools, steps)
            {
                let pointer = steps.join("/");
                warnings.push(format!(
                    r#"tests "/{pointer}", which is in the schema of no tool that it selects"#
                ));
            }
            if let (Test::Under(globs) | Test::Glob(globs), _) = test.innermost() {
                warnings.extend(globs.iter().filter_map(|glob| flaw_of_glob(selector, &glob.written)));
            }
        }
        warnings
    }

    fn may_have_argument(&self, tools: &ToolSelector, steps: &[String]) -> bool {
        let all = || {
            let mut names = HashSet::from(METHOD_PARAMS.map(str::to_owned));
            for tool in &self.catalog.tools {
                let properties = tool.definition.json.object("inputSchema").object("properties");
                names.extend(properties.iter().map(|(name, _)| name.to_owned()));
            }
            names
        };
        let mut verdicts = self.selected_by(tools).filter_map(|(_, tool)| has_argument(tool, steps));
        // If no tool at all has the argument, the first that lists its arguments settles it.
        verdicts.next().is_none_or(|has| {
            has || self.arguments.get_or_init(all).contains(&steps[0]) && verdicts.any(|has| has)
        })
    }

    fn named(&self, matcher: &Matcher) -> impl Iterator<Item = Subject<'_>> {
        let starting_with = |prefix: &str| {
            let rest = &self.names[self.names.partition_point(|(name, _)| *name < prefix)..];
            &rest[..rest.partition_point(|(name, _)| name.starts_with(prefix))]
        };
        let tools =
            matcher.prefixes().into_iter().flat_map(starting_with).filter(|(name, _)| matcher.matches(name));
        let methods =
            self.methods.iter().filter(|method| matcher.matches(&method.id)).map(|method| (method, None));
        tools.map(|(_, tool)| (&tool.identity, Some(&*tool.definition))).chain(methods)
    }

    /// A tool comes once for each of its names that the matcher takes.
    pub fn selected_by(&self, selector: &ToolSelector) -> impl Iterator<Item = Subject<'_>> {
        self.named(&selector.matcher).filter(|(tool, _)| Selected::take(selector, tool).is_some())
    }

    /// If `selector` selects nothing, the likely reason.
    fn why_empty(&self, selector: &ToolSelector) -> Option<&str> {
        Some(match &selector.matcher {
            _ if self.selected_by(selector).next().is_some() => return None,
            matcher if self.named(matcher).next().is_some() => {
                r#"see its "except", "permission" and "hints""#
            }
            matcher if matcher.looks_like_a_glob() => {
                r#"a matcher is a regex, in which any text is ".*", not "*""#
            }
            _ => "a matcher must match a tool's whole name",
        })
    }
}

fn flaw_of_glob(selector: &Selector, glob: &str) -> Option<String> {
    let has_port = glob.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
    if *selector == Selector::Destinations && (glob.contains('/') || has_port) {
        return Some(format!(
            "has {glob:?}, but a destination is a host alone, with no scheme, port or path"
        ));
    }
    glob.trim_start_matches('!').split('/').any(|name| name != name.trim()).then(|| stray_spaces(glob))
}

fn stray_spaces(written: &str) -> String {
    format!("has stray spaces in {written:?}, which must be there for it to match")
}

/// `None` if the tool does not list its arguments. Below the first step, what a schema leaves open may be there.
fn has_argument(tool: Option<&Definition>, steps: &[String]) -> Option<bool> {
    let Some(tool) = tool else { return Some(METHOD_PARAMS.contains(&&*steps[0])) };
    let mut schema: Object = tool.json.object("inputSchema");
    for (depth, step) in steps.iter().enumerate() {
        let properties = schema.object("properties");
        let is_open = schema.get("additionalProperties").is_some_and(|more| more.text() != "false");
        schema = match (properties.get(step), schema.get("items")) {
            (Some(_), _) => properties.object(step),
            (None, Some(_)) if step.parse::<usize>().is_ok() => schema.object("items"),
            (None, None) if properties.is_empty() || is_open => return (depth > 0).then_some(true),
            (None, _) => return Some(false),
        };
    }
    Some(true)
}
