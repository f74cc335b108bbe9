//! Every change to the configuration, as one function each, and the `tf_*` tools that offer them to the agent.
//!
//! A change is a method of [`ConfigEditor`]. It takes the home's edit lock, checks its input against the current
//! configuration, leaves the rest of each file as it was, and adds a `config` record, with no values in it, to the log.

pub mod approvals;
mod dials;
mod edit;
pub mod entry_list;
mod error;
mod explain;
mod listing;
mod local_tools;
mod mask;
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
mod tools;
pub mod upstreams;

use std::sync::Arc;

pub use dials::Dial;
pub use edit::{Conflict, Edit, Source};
pub use error::{Error, Result, find, refuse, unknown};
pub use explain::{Explanation, denial_of};
pub use listing::{log_row, tool_row};
pub use pins::PinReview;
pub use policy_warnings::PolicyWarnings;
pub use presets::Preset;
pub use snapshot::{Counter, Gateway, Snapshot, StderrTail, Wait};
pub use tools::{loosens, run, tools};

use crate::catalog::{Catalog, View};
use crate::gate::{Caller, Permit};
use crate::home::edit::Editor;
use crate::home::expose::Upstream;
use crate::home::{Config, ConfigError, Home};
use crate::journal::Journal;
use crate::wire::Object;

/// What a change is made with, and by whom.
#[derive(Clone, Copy)]
pub struct ConfigEditor<'a> {
    pub home: &'a Home,
    pub caller: &'a Arc<Caller>,
    pub journal: &'a Journal,
    pub gateway: &'a dyn Gateway,
    /// That of the agent's call, if a management tool makes the change.
    pub permit: Option<&'a Permit>,
}

impl<'a> ConfigEditor<'a> {
    pub fn new(
        home: &'a Home,
        caller: &'a Arc<Caller>,
        journal: &'a Journal,
        gateway: &'a dyn Gateway,
    ) -> Self {
        ConfigEditor { home, caller, journal, gateway, permit: None }
    }

    pub fn catalog(&self) -> Result<Arc<Catalog>> {
        self.gateway.catalog()
    }

    /// The catalog, after a wait for the upstreams' listings only if it is not enough without them.
    pub fn catalog_with(&self, is_enough: impl Fn(&Catalog) -> bool) -> Result<Arc<Catalog>> {
        let catalog = self.catalog()?;
        Ok(if is_enough(&catalog) { catalog } else { self.gateway.snapshot(Wait::Listed)?.catalog })
    }

    /// What the caller's profiles let it see.
    fn view<'c>(&self, catalog: &'c Catalog) -> Result<View<'c>> {
        View::new(catalog, &self.caller.profiles).or_else(refuse)
    }

    /// Takes the edit lock, and reads the configuration, which no other editor can change until the lock is dropped.
    pub fn begin(&self) -> Result<(Editor<'a>, Arc<Catalog>)> {
        let editor = Editor::lock(self.home)
            .map_err(|error| format!("{} cannot be edited: {error}", self.home.root().display()))?;
        let catalog = self.catalog()?;
        self.permit.map_or(Ok(()), |permit| tools::check_permit(permit, &catalog.config))?;
        Ok((editor, catalog))
    }

    pub fn record(&self, event: &str, fields: Object) {
        self.journal.record("config", Some(self.caller), || Object::of("event", event).with_all(&fields));
    }
}

/// The start of a record about one entry.
pub fn about(id: &str) -> Object {
    Object::of("id", id)
}

pub fn find_upstream<'a>(config: &'a Config, id: &str) -> Result<&'a Arc<Upstream>> {
    find("upstream", id, &config.upstreams, |upstream| &upstream.entry.id)
}

/// Refuses a value of `key` that no variable could make a URL of.
fn check_url(entry: &Object, key: &str) -> Result<(), ConfigError> {
    let text = entry.str(key).unwrap_or_default().trim().to_lowercase();
    let host = text.strip_prefix("http://").or(text.strip_prefix("https://"));
    let has_host = host.is_some_and(|host| !host.is_empty() && !host.contains(' '));
    if has_host || text.is_empty() || text.contains("${") {
        return Ok(());
    }
    Err(ConfigError::Invalid(format!("{key:?} is not a URL, such as https://example.com/mcp")))
}
