//! Every change to the configuration, as one function each, and the `tf_*` tools that offer them to the agent.
//!
//! A change is a method of [`ConfigEditor`]. It holds the home's edit lock, checks its input against the configuration as it
//! then is, leaves the rest of each file as it was, and adds a `config` record, with no values in it, to the log.

pub mod approvals;
mod dials;
mod edit;
pub mod entry_list;
mod explain;
mod listing;
mod local_tools;
mod marks;
pub mod mask;
mod pins;
pub mod policy;
mod policy_warnings;
mod presets;
mod rename_check;
pub mod running;
pub mod sandbox;
mod script;
mod settings;
mod snapshot;
#[cfg(test)]
mod tests;
mod ticket_outlook;
mod tools;
pub mod upstreams;

use std::sync::Arc;

pub use dials::Dial;
pub use edit::{Conflict, Edit, Source};
pub use explain::{Explanation, gated_methods};
pub use listing::tool_row;
pub use marks::marks;
pub use pins::PinReview;
pub use policy_warnings::PolicyWarnings;
pub use presets::Preset;
pub use snapshot::{Counter, Gateway, Snapshot, StderrTail, Wait};
pub use ticket_outlook::denial_of;
pub use tools::{loosens, run, tools};

use crate::catalog::{Catalog, nearest};
use crate::gate::Caller;
use crate::home::Home;
use crate::home::edit::Editor;
use crate::journal::Journal;
use crate::wire::Object;

/// What a change is made with, and by whom.
#[derive(Clone, Copy)]
pub struct ConfigEditor<'a> {
    pub home: &'a Home,
    pub caller: &'a Arc<Caller>,
    pub journal: &'a Journal,
    pub gateway: &'a dyn Gateway,
}

impl ConfigEditor<'_> {
    /// Takes the edit lock, and reads the configuration, which no other editor can change until it is let go.
    pub fn begin(&self) -> Result<(Editor<'_>, Arc<Catalog>), String> {
        let editor = Editor::lock(self.home)
            .map_err(|error| format!("{} cannot be edited: {error}", self.home.root().display()))?;
        Ok((editor, self.gateway.snapshot(Wait::Nothing)?.catalog))
    }

    pub fn record(&self, event: &str, fields: Object) {
        self.journal
            .record("config", Some(self.caller), || Object::new().with("event", event).with_all(&fields));
    }
}

/// The start of a record about one entry.
pub fn about(id: &str) -> Object {
    Object::new().with("id", id)
}

/// The error for an id that is not among `known`.
pub fn unknown<'a>(noun: &str, id: &str, known: impl Iterator<Item = &'a str>) -> String {
    let hint = nearest(id, known).first().map(|near| format!("; did you mean {near:?}?"));
    format!("there is no {noun} {id:?}{}", hint.unwrap_or_default())
}

/// Refuses a value of `key` that no variable could make a URL of.
fn check_url(entry: &Object, key: &str) -> Result<(), String> {
    let can_be_url = |text: &str| {
        let host =
            text.split_once("://").filter(|(scheme, _)| ["http", "https"].contains(&&*scheme.to_lowercase()));
        text.is_empty()
            || text.contains("${")
            || host.is_some_and(|(_, rest)| !rest.is_empty() && !rest.contains(' '))
    };
    match entry.str(key) {
        Some(text) if !can_be_url(text.trim()) => {
            Err(format!("{key:?} is not a URL, such as https://example.com/mcp"))
        }
        _ => Ok(()),
    }
}
