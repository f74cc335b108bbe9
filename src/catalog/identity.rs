//! The names by which policy knows a tool.

use serde::{Deserialize, Serialize};

use crate::home::Matcher;
use crate::home::expose::UpstreamEntry;
use crate::home::manifest::Hints;
use crate::wire::{List, Object};

/// Any name can bring a restriction on a tool. Only its own names can win it anything, or renaming a tool
/// would be a way round the gate.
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
    /// A gated method of an upstream other than `tools/call`.
    pub fn of_method(upstream: &UpstreamEntry, method: &str) -> Identity {
        let id = Identity::claude_name(upstream, method);
        let identity = Identity {
            own_names: vec![id.clone()],
            id,
            labels: Identity::labels_of(upstream),
            upstream: Some((upstream.id.clone(), method.to_owned())),
            ..Identity::default()
        };
        let is_reading = [List::Resources, List::Prompts].iter().any(|list| list.use_method() == method);
        let annotations = Object::new().with_some("readOnlyHint", is_reading.then_some(true));
        let corrections = upstream.overrides.get(method).map(|own| own.annotations.clone());
        identity.annotated(annotations.with_all(&corrections.unwrap_or_default()))
    }

    pub(super) fn annotated(self, annotations: Object) -> Identity {
        Identity { hints: Hints::of(&annotations), annotations, ..self }
    }

    /// For what only hands out the operator's own text.
    pub(super) fn harmless() -> Object {
        Object::new().with("readOnlyHint", true).with("openWorldHint", false)
    }

    /// The reading or getting of what the register offers in `list`.
    pub fn of_local_offers(list: List) -> Identity {
        let id = format!("mcp__toolfunnel__{}", list.use_method());
        Identity { own_names: vec![id.clone()], id, ..Identity::default() }.annotated(Identity::harmless())
    }

    /// The name that Claude Code would give an upstream's tool.
    pub(super) fn claude_name(upstream: &UpstreamEntry, tool: &str) -> String {
        format!("mcp__{}__{tool}", upstream.id)
    }

    /// [`Identity::claude_name`] as that client spells it.
    pub fn fitted_name(upstream: &str, tool: &str) -> String {
        Identity::fit(&format!("mcp__{upstream}__{tool}"))
    }

    /// `name` in the characters that every client takes.
    pub fn fit(name: &str) -> String {
        name.chars()
            .map(|letter| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' })
            .collect()
    }

    pub(super) fn labels_of(upstream: &UpstreamEntry) -> Vec<String> {
        let mut labels = upstream.permissions.clone().unwrap_or_else(|| vec![format!("mcp:{}", upstream.id)]);
        labels.push("mcp".to_owned());
        labels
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
