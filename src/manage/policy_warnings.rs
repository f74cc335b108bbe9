//! What in the policy cannot have the effect that its author must have meant.

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::HashSet;

use super::explain::gated_methods;
use crate::catalog::{Catalog, Definition, Identity};
use crate::gate::Selected;
use crate::home::Matcher;
use crate::home::manifest::{
    Decision, DefaultDecision, Entry, Event, Kind, Rule, Selector, Test, ToolSelector,
};
use crate::wire::Object;

const METHOD_PARAMS: [&str; 3] = ["uri", "name", "arguments"];

/// A tool, or a gated method, which has no definition.
type Subject<'a> = (&'a Identity, Option<&'a Definition>);

pub struct PolicyWarnings<'a> {
    catalog: &'a Catalog,
    methods: Vec<Identity>,
    /// Each name with its place among the tools and then the methods. Sorted, so that a matcher need not try them all.
    names: Vec<(Cow<'a, str>, usize)>,
    /// The top-level arguments of all tools.
    arguments: OnceCell<HashSet<String>>,
}

impl<'a> PolicyWarnings<'a> {
    pub fn new(catalog: &'a Catalog) -> PolicyWarnings<'a> {
        let methods: Vec<Identity> = gated_methods(&catalog.config).collect();
        let of_tools = catalog
            .tools
            .iter()
            .zip(0..)
            .flat_map(|(tool, at)| tool.identity.names().map(move |name| (name.into(), at)));
        let of_methods =
            methods.iter().zip(catalog.tools.len()..).map(|(method, at)| (method.id.clone().into(), at));
        let mut names: Vec<_> = of_tools.chain(of_methods).collect();
        names.sort_unstable();
        PolicyWarnings { catalog, methods, names, arguments: OnceCell::new() }
    }

    /// Each completes "the entry …". It need not be in the manifest.
    pub fn of(&self, entry: &Entry) -> Vec<String> {
        if !matches!(entry.event, Event::PreToolUse | Event::PostToolUse | Event::PostToolUseFailure) {
            return vec![format!("never runs: a gateway does not see {:?}", entry.event)];
        }
        let of_after = || {
            Some(format!(r#"never applies: its "after" {}"#, self.idleness(&entry.after.as_ref()?.tools)?))
        };
        match (self.idleness(&entry.tools).or_else(of_after), &entry.kind) {
            (Some(idleness), _) => vec![idleness],
            (None, Kind::Rule(rule)) => self.of_rule(rule, entry),
            (None, Kind::Redact(patterns)) => patterns
                .iter()
                .map(|pattern| pattern.source())
                .filter(|source| *source != source.trim())
                .map(stray_spaces)
                .collect(),
            (None, Kind::Hook(_)) => Vec::new(),
        }
    }

    fn of_rule(&self, rule: &Rule, entry: &Entry) -> Vec<String> {
        let (tools, mut warnings) = (&entry.tools, Vec::new());
        let allows_anyway = match self.catalog.config.manifest.default {
            DefaultDecision::Auto => self.selected_by(tools).all(|(tool, _)| tool.upstream.is_none()),
            default => default == DefaultDecision::Allow,
        };
        // With a `client`, an `allow` lifts a server's wish that a person approve each call.
        if rule.decision == Decision::Allow && allows_anyway && entry.client.is_empty() {
            warnings.push(
                r#"has no effect: "default" allows anyway, and an "allow" lifts no "ask" or "deny""#
                    .to_owned(),
            );
        }
        for (selector, test) in &rule.when {
            if let Selector::Pointer(steps) = selector
                && !self.may_have_argument(tools, steps)
            {
                warnings.push(format!(
                    "tests \"/{}\", which is in the schema of no tool that it selects",
                    steps.join("/")
                ));
            }
            if let (Test::Under(globs) | Test::Glob(globs), _) = test.innermost() {
                let is_spaced =
                    |glob: &&str| glob.trim_start_matches('!').split('/').any(|name| name != name.trim());
                warnings.extend(globs.iter().map(|glob| &*glob.written).filter(is_spaced).map(stray_spaces));
                let has_port =
                    |glob: &str| glob.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
                let is_link = |glob: &&str| {
                    *selector == Selector::Destinations && (glob.contains('/') || has_port(glob))
                };
                let links = globs.iter().map(|glob| &*glob.written).filter(is_link);
                warnings.extend(links.map(|link| {
                    format!("has {link:?}, but a destination is a host alone, with no scheme, port or path")
                }));
            }
        }
        warnings
    }

    fn may_have_argument(&self, tools: &ToolSelector, steps: &[String]) -> bool {
        let all = || {
            let schemas = self
                .catalog
                .tools
                .iter()
                .map(|tool| tool.definition.json.object("inputSchema").object("properties"));
            let names =
                schemas.flat_map(|schema| Vec::from_iter(schema.iter().map(|(name, _)| name.to_owned())));
            names.chain(METHOD_PARAMS.map(str::to_owned)).collect()
        };
        let mut verdicts = self.selected_by(tools).filter_map(|(_, tool)| has_argument(tool, steps));
        // If no tool at all has the argument, the first that lists its arguments settles it.
        verdicts.next().is_none_or(|has| {
            has || self.arguments.get_or_init(all).contains(&steps[0]) && verdicts.any(|has| has)
        })
    }

    fn named(&self, matcher: &Matcher) -> impl Iterator<Item = Subject<'_>> {
        let starting_with = |prefix: &str| {
            let rest = &self.names[self.names.partition_point(|(name, _)| **name < *prefix)..];
            &rest[..rest.partition_point(|(name, _)| name.starts_with(prefix))]
        };
        let candidates = matcher.prefixes().into_iter().flat_map(starting_with);
        candidates.filter(|(name, _)| matcher.matches(name)).map(|(_, at)| {
            match self.catalog.tools.get(*at) {
                Some(tool) => (&tool.identity, Some(&*tool.definition)),
                None => (&self.methods[at - self.catalog.tools.len()], None),
            }
        })
    }

    fn selected_by(&self, selector: &ToolSelector) -> impl Iterator<Item = Subject<'_>> {
        self.named(&selector.matcher).filter(|(tool, _)| Selected::take(selector, tool).is_some())
    }

    fn idleness(&self, selector: &ToolSelector) -> Option<String> {
        let why = match &selector.matcher {
            _ if self.selected_by(selector).next().is_some() => return None,
            matcher if self.named(matcher).next().is_some() => {
                r#"see its "except", "permission" and "hints""#
            }
            matcher if matcher.looks_like_a_glob() => {
                r#"a matcher is a regex, in which any text is ".*", not "*""#
            }
            _ => "a matcher must match a tool's whole name",
        };
        Some(format!("selects nothing; {why}"))
    }

    /// For the entries that are on, the profiles, and the tools that upstreams' entries name.
    pub fn all(&self) -> Vec<String> {
        let (catalog, config, mut warnings) = (self.catalog, &self.catalog.config, Vec::new());
        for entry in config.manifest.entries.iter().filter(|entry| config.is_on(entry)) {
            warnings.extend(
                self.of(entry)
                    .into_iter()
                    .map(|warning| format!("the policy entry {:?} {warning}", entry.id)),
            );
        }
        for (name, profile) in &config.settings.profiles {
            let matchers = [
                ("tools", Some(&profile.tools)),
                ("except", profile.except.as_ref()),
                ("hot", profile.hot.as_ref()),
            ];
            let idle = matchers
                .into_iter()
                .filter(|(_, matcher)| matcher.is_some_and(|matcher| self.named(matcher).next().is_none()));
            warnings.extend(idle.map(|(key, _)| format!("{key:?} of the profile {name:?} selects nothing")));
        }
        for entry in
            config.upstreams.iter().map(|upstream| &upstream.entry).filter(|entry| entry.is_enabled())
        {
            let Some(parsed) = catalog.parsed(&entry.id) else { continue };
            let known: HashSet<&str> = parsed
                .tools
                .iter()
                .map(|tool| &*tool.name)
                .chain(["resources/read", "prompts/get"])
                .collect();
            let filtered = entry.tool_filter.iter().flatten().map(|name| (name, "toolFilter"));
            let named = filtered.chain(entry.overrides.keys().map(|name| (name, "overrides")));
            let unknown = named.filter(|(name, _)| !known.contains(name.as_str()));
            warnings.extend(unknown.map(|(name, key)| {
                format!("the upstream {:?} has no tool {name:?} for its {key:?}", entry.id)
            }));
        }
        warnings
    }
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
