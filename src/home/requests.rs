//! What a command asks of every running gateway. They all watch these files, and act on each value that is new.

use std::collections::HashMap;

use super::ConfigError;
use super::edit::{self, Editor};
use crate::common::crypto;

/// A unique value for each upstream's latest request.
#[derive(Debug, Default, serde::Deserialize)]
pub struct UpstreamRequests(HashMap<String, String>);

impl UpstreamRequests {
    /// To list its tools again.
    pub const REFRESH: &str = "state/refresh.json";
    pub const RESTART: &str = "state/restart.json";

    pub fn add<'a>(
        editor: &Editor<'_>,
        file: &str,
        upstreams: impl IntoIterator<Item = &'a String>,
    ) -> Result<(), ConfigError> {
        let file = editor.open::<UpstreamRequests>(file)?;
        upstreams.into_iter().for_each(|id| edit::set(&file.root(), id, crypto::unique_name()));
        file.save()
    }

    /// The upstreams that were asked for after `earlier`.
    pub fn since<'a>(&'a self, earlier: &'a UpstreamRequests) -> impl Iterator<Item = &'a String> {
        self.0.keys().filter(|id| self.0.get(*id) != earlier.0.get(*id))
    }
}
