//! The names by which policy knows a tool.

use serde::{Deserialize, Serialize};

use crate::home::Matcher;
use crate::home::expose::UpstreamEntry;
use crate::home::manifest::Hints;
use crate::wire::{List, Object};

/// A restriction applies to a tool by any of its names. An `allow` or an exception applies only by one of its own
/// names. Otherwise, renaming a tool would be a way round the gate.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    pub id: String,
    pub own_names: Vec<String>,
    /// An alias, a display name, a bare name, or a name that another tool holds.
    pub borrowed_names: Vec<String>,
    /// For a rule's `permission`.
    pub labels: Vec<String>,
    /// Its upstream's id, and its name there.
    #[serde(skip)]
    pub upstream: Option<(String, String)>,
    /// After the operator's `overrides`.
    #[serde(skip)]
    pub annotations: Object,
    pub hints: Hints,
    /// Its `_meta` has `anthropic/requiresUserInteraction`.
    #[serde(skip)]
    pub needs_person: bool,
}

impl Identity {
    pub(super) fn new(id: String, annotations: Object) -> Identity {
        let hints = Hints::of(&annotations);
        Identity { own_names: vec![id.clone()], id, hints, annotations, ..Identity::default() }
    }

    /// What `upstream` calls `name`, under its [`Identity::claude_name`].
    pub(super) fn at_upstream(upstream: &UpstreamEntry, name: &str, annotations: Object) -> Identity {
        let mut labels = upstream.permissions.clone().unwrap_or_else(|| vec![format!("mcp:{}", upstream.id)]);
        labels.push("mcp".to_owned());
        let identity = Identity::new(Identity::claude_name(&upstream.id, name), annotations);
        Identity { labels, upstream: Some((upstream.id.clone(), name.to_owned())), ..identity }
    }

    /// A gated method of an upstream other than `tools/call`.
    pub fn of_method(upstream: &UpstreamEntry, method: &str) -> Identity {
        let is_reading = [List::Resources, List::Prompts].iter().any(|list| list.use_method() == method);
        let annotations = Object::new().with_some("readOnlyHint", is_reading.then_some(true));
        let corrections = upstream.overrides.get(method).map(|own| own.annotations.clone());
        Identity::at_upstream(upstream, method, annotations.with_all(&corrections.unwrap_or_default()))
    }

    /// The annotations of what only hands out the operator's own text.
    pub(super) fn harmless() -> Object {
        Object::of("readOnlyHint", true).with("openWorldHint", false)
    }

    /// The reading or getting of what the register offers in `list`.
    pub fn of_local_offers(list: List) -> Identity {
        Identity::new(Identity::claude_name("toolfunnel", list.use_method()), Identity::harmless())
    }

    /// The name that Claude Code would give an upstream's tool.
    pub(super) fn claude_name(upstream: &str, tool: &str) -> String {
        format!("mcp__{upstream}__{tool}")
    }

    /// [`Identity::claude_name`] as that client spells it.
    pub fn fitted_name(upstream: &str, tool: &str) -> String {
        Identity::fit(&Identity::claude_name(upstream, tool))
    }

    /// `name` in the characters that every client takes.
    pub fn fit(name: &str) -> String {
        name.replace(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-', "_")
    }

    /// Every name, the id first.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [&self.id].into_iter().chain(&self.own_names).chain(&self.borrowed_names).map(String::as_str)
    }

    /// The first of all the names that `matcher` takes.
    pub fn name_matching(&self, matcher: &Matcher) -> Option<&str> {
        self.names().find(|name| matcher.matches(name))
    }

    pub fn owns_name_matching(&self, matcher: &Matcher) -> bool {
        self.own_names.iter().any(|name| matcher.matches(name))
    }
}
