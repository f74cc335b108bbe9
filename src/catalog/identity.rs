//! The names by which policy knows a tool.

use crate::home::Matcher;
use crate::home::expose::UpstreamEntry;
use crate::wire::List;

/// Any name can bring a restriction on a tool. Only its own names can win it anything, or renaming a tool
/// would be a way round the gate.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    pub id: String,
    pub own_names: Vec<String>,
    /// An alias, a display name, a bare name, or a name that another tool holds.
    pub borrowed_names: Vec<String>,
    /// For a rule's `permission`.
    pub labels: Vec<String>,
}

impl Identity {
    /// A gated method of an upstream other than `tools/call`.
    pub fn of_method(upstream: &UpstreamEntry, method: &str) -> Identity {
        let id = Identity::claude_name(upstream, method);
        Identity {
            own_names: vec![id.clone()],
            id,
            borrowed_names: Vec::new(),
            labels: Identity::labels_of(upstream),
        }
    }

    /// The reading or getting of what the register offers in `list`.
    pub fn of_local_offers(list: List) -> Identity {
        let id = format!("mcp__toolfunnel__{}", list.use_method());
        Identity { own_names: vec![id.clone()], id, ..Identity::default() }
    }

    /// The name that Claude Code would give an upstream's tool.
    pub(super) fn claude_name(upstream: &UpstreamEntry, tool: &str) -> String {
        format!("mcp__{}__{tool}", upstream.id)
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
