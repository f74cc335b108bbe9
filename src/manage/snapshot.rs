//! How a running gateway stands, as data.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use super::{Result, find};
use crate::catalog::{Catalog, UpstreamStatus};

pub trait Gateway {
    /// Reads the files again, so that the answer follows every edit made before it.
    fn snapshot(&self, wait: Wait) -> Result<Snapshot>;

    fn catalog(&self) -> Result<Arc<Catalog>> {
        Ok(self.snapshot(Wait::Nothing)?.catalog)
    }
}

/// What must have come about, or failed, before a snapshot is taken. `None` stands for every upstream.
#[derive(Clone, Debug)]
pub enum Wait {
    Nothing,
    /// Every upstream has a catalog, if only a cached one.
    Listed,
    /// It is connected, even if it is lazy.
    Started(Option<String>),
    /// It has been listed anew, and started again if it was down.
    Refreshed(Option<String>),
    /// It has a new connection, even if it had a good one.
    Reconnected(String),
}

impl Wait {
    pub fn covers(&self, upstream: &str) -> bool {
        match self {
            Wait::Nothing => false,
            Wait::Listed => true,
            Wait::Started(which) | Wait::Refreshed(which) => which.as_ref().is_none_or(|id| id == upstream),
            Wait::Reconnected(id) => id == upstream,
        }
    }
}

/// The runs of one tool since the gateway started.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Counter {
    pub calls: u64,
    pub errors: u64,
}

pub struct Snapshot {
    /// With the configuration that it was built from.
    pub catalog: Arc<Catalog>,
    /// Disabled ones too.
    pub upstreams: Vec<UpstreamStatus>,
    /// The names of the clients that it has served.
    pub clients: Vec<String>,
    pub counters: BTreeMap<String, Counter>,
    pub stderr_tail: StderrTail,
}

impl Snapshot {
    pub fn status_of(&self, upstream: &str) -> Result<&UpstreamStatus> {
        find("upstream", upstream, &self.upstreams, |status| &status.id)
    }
}

/// Gives the last lines that a connected upstream printed, by its id, secrets masked.
pub type StderrTail = Box<dyn Fn(&str) -> Vec<String> + Send>;
