//! The hooks that a client runs around tool calls, and which servers they may see.

use super::{Client, Server, claude};
use crate::catalog::Identity;
use crate::wire::Object;

#[derive(Clone, Default)]
pub struct Hook {
    pub event: String,
    pub matcher: String,
    pub handler: Object,
}

impl Hook {
    /// The hooks of `settings` for events that have to do with tools, in the layout that all clients share.
    pub(super) fn all_in(settings: &Object) -> Vec<Hook> {
        // A plugin may name another file for its hooks, and that could hold any.
        let is_elsewhere = settings.get("hooks").is_some_and(|hooks| !hooks.is_object());
        let mut hooks = Vec::from_iter(is_elsewhere.then(Hook::default));
        for (event, groups) in settings.object("hooks").iter() {
            if ["tool", "mcp", "permission"].iter().any(|word| event.to_lowercase().contains(word)) {
                for group in groups.decode().unwrap_or_else(|_| vec![Object::new()]) {
                    let matcher: String = group.read("matcher").unwrap_or_default();
                    let handlers = group.read("hooks").unwrap_or_else(|| vec![group.clone()]);
                    hooks.extend(Hook::group(event, &matcher, handlers));
                }
            }
        }
        hooks
    }

    pub fn group(event: &str, matcher: &str, handlers: Vec<Object>) -> impl Iterator<Item = Hook> {
        handlers.into_iter().map(|handler| Hook { event: event.into(), matcher: matcher.into(), handler })
    }

    /// Whether its `if` looks at a call's arguments too.
    pub fn has_condition(&self) -> bool {
        self.handler.str("if").is_some_and(|rule| rule.contains('('))
    }

    /// Whether it may run for some tool of `server`, whose tools are not known yet.
    pub(super) fn may_see(&self, Server { client, place, .. }: &Server) -> bool {
        let prefix = match client {
            Client::ClaudeCode | Client::Codex => format!("mcp__{}__", Identity::fit(&place.name)),
            Client::Gemini => format!("mcp_{}_", place.name),
            _ => return true,
        };
        let covers = |rule: String| claude::tools_of(claude::without_condition(&rule), &prefix).is_some();
        may_match(&self.matcher, &prefix, *client != Client::Gemini)
            && self.handler.read("if").is_none_or(covers)
    }
}

/// Whether `matcher` may take a name that begins with `prefix`. It is a regex that may match anywhere in the name,
/// except that with `has_lists` plain words are whole names.
fn may_match(matcher: &str, prefix: &str, has_lists: bool) -> bool {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "_-".contains(letter);
    let is_list = |words: &&str| words.chars().all(|letter| is_plain(letter) || " ,|".contains(letter));
    let anchored = matcher.strip_prefix("^(").and_then(|rest| rest.strip_suffix(")$"));
    if let Some(words) = anchored.or((has_lists && !matcher.is_empty()).then_some(matcher)).filter(is_list) {
        return words.split([',', '|']).any(|name| name.trim().starts_with(prefix));
    }
    let may_take = |branch: &str| {
        let start = branch.strip_prefix('^').or(branch.starts_with("mcp_").then_some(branch));
        let Some(start) = start else { return true };
        let (mut literal, rest) =
            start.split_at(start.find(|letter| !is_plain(letter)).unwrap_or(start.len()));
        // The last letter may be optional.
        if rest.starts_with(['?', '*', '{']) {
            literal = &literal[..literal.len().saturating_sub(1)];
        }
        literal.starts_with(prefix) || prefix.starts_with(literal)
    };
    matcher.contains('(') || matcher.split('|').any(may_take)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_matcher_is_ruled_out_only_if_no_name_of_the_server_can_match() {
        let may = [
            "",
            "*",
            ".*",
            ".*__drop",
            "drop$",
            "mcp__git__push",
            "Bash|mcp__git__.*",
            "mcp__.*",
            "mcp__(git|db)__.*",
            "mcp__gitx?__.*",
        ];
        for matcher in may {
            assert!(may_match(matcher, "mcp__git__", true), "{matcher}");
        }
        for matcher in ["Bash", "Edit|Write", "^(Edit|Write)$", "^Bash$", "mcp__github__.*", "mcp__db__query"]
        {
            assert!(!may_match(matcher, "mcp__git__", true), "{matcher}");
        }
        assert!(may_match("drop", "mcp_git_", false));
    }
}
