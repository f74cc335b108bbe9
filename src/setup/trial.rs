//! Trying a server before a client's entry is changed: first directly, then through a gateway.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use crate::catalog::State;
use crate::common::Cancel;
use crate::dispatch::{Gateway, Options, Start};
use crate::gate::Selected;
use crate::home::expose::{Era, Selection, UpstreamEntry};
use crate::home::sandbox::SandboxSetting;
use crate::home::{Config, Overrides};
use crate::journal::Journal;
use crate::manage::{Gateway as _, Snapshot, Wait, sandbox};
use crate::sandbox::Obstacle;
use crate::upstream::{self, Hello, Listener, RawListing, StartError};
use crate::wire::{List, Object, Peer, Revision};

/// `npx` may be downloading the server.
const PATIENCE: Duration = Duration::from_secs(120);

/// What was seen of a server that works through the gateway.
pub struct Trial {
    pub tools: usize,
    /// How many policy entries apply to some of its tools.
    pub policy_entries: usize,
    pub is_pinned: bool,
    pub is_confined: bool,
    why_unconfined: Option<String>,
}

#[derive(Debug)]
pub enum TrialError {
    /// It does not work even without the gate. The text completes "it …", as does the next.
    Directly(String),
    ThroughGateway(String),
    /// The gateway does not list these tools.
    Lost(Vec<String>),
}

impl fmt::Display for TrialError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            TrialError::Directly(cause) => write!(f, "it {cause}"),
            TrialError::ThroughGateway(cause) => write!(f, "through the gateway it {cause}"),
            TrialError::Lost(tools) => {
                write!(f, "through the gateway it lacks the tools {}", tools.join(", "))
            }
        }
    }
}

impl TrialError {
    pub fn needs_sign_in(&self) -> bool {
        self.to_string().contains("toolfunnel login")
    }
}

impl Trial {
    pub fn warning(&self) -> Option<String> {
        self.why_unconfined.as_ref().map(|cause| format!("NOT confined, since {cause}"))
    }
}

/// A local program that has no `sandbox` is tried in one first. It falls back on running as it did before.
pub fn run(config: &Config, entry: &UpstreamEntry) -> Result<Trial, TrialError> {
    let own = own_tools(config, entry).map_err(TrialError::Directly)?;
    if entry.command.is_empty() || entry.sandbox.is_some() {
        return through_gateway(config, entry, &own);
    }
    let confined = UpstreamEntry { sandbox: Some(SandboxSetting::default()), ..entry.clone() };
    let warning = || sandbox::reach_of_upstream(config, &confined).ok()??.warning;
    let cause = match Obstacle::of(&entry.command) {
        Some(obstacle) => obstacle.to_string(),
        None if let Some(warning) = warning() => format!("in a sandbox it cannot {warning}"),
        None => match through_gateway(config, &confined, &own) {
            Ok(trial) => return Ok(trial),
            Err(error) => format!("it fails in a sandbox: {error}"),
        },
    };
    Ok(Trial { why_unconfined: Some(cause), ..through_gateway(config, entry, &own)? })
}

/// The names of the tools that the server lists when nothing stands before it.
fn own_tools(config: &Config, entry: &UpstreamEntry) -> Result<BTreeSet<String>, String> {
    let (settings, (_guard, cancel)) = (&config.settings, Cancel::new());
    let hello = Hello {
        home: config.home.clone(),
        journal: Journal::new(&config.home),
        launch: entry
            .launch(&config.home, &config.settings.secrets)
            .map_err(|cause| format!("cannot start: {cause}"))?,
        terms: Peer {
            revision: Revision::LAST_LEGACY,
            capabilities: Object::new().into(),
            info: Some(settings.client_info()),
            log_level: None,
        },
        likely: Era::Legacy,
        timeout: PATIENCE,
        bounds: settings.limits.bounds(),
    };
    let listener: Listener = Arc::new(drop);
    let connection = upstream::connect(&hello, &listener, &cancel)
        .map_err(|(StartError::Failed(cause) | StartError::Incompatible(cause))| cause)?;
    let mut listing = RawListing::empty(connection.server.clone());
    listing.refresh(List::Tools, &connection, PATIENCE, settings.limits.tools_per_upstream.get(), &cancel)?;
    Ok(listing.items(List::Tools).iter().filter_map(|tool| tool.read("name")).collect())
}

fn through_gateway(
    config: &Config,
    entry: &UpstreamEntry,
    own: &BTreeSet<String>,
) -> Result<Trial, TrialError> {
    let overrides =
        Overrides { wrapped: Some(entry.clone()), selection: Selection::All, ..Overrides::default() };
    let gateway = Gateway::start(
        config.home.clone(),
        Options { overrides, start: Start::OnDemand, ..Options::default() },
    );
    let gateway = gateway.map_err(|error| TrialError::ThroughGateway(format!("cannot start: {error}")))?;
    let Snapshot { catalog, upstreams, .. } = gateway
        .handle()
        .snapshot(Wait::Started(None))
        .map_err(|error| TrialError::ThroughGateway(error.to_string()))?;
    if let Some(status) = upstreams.into_iter().find(|status| status.state != State::Connected) {
        return Err(TrialError::ThroughGateway(status.last_error.unwrap_or("did not start".to_owned())));
    }
    // A tool that the operator has filtered out, disabled or not yet pinned is among these, and is not lost.
    let listed: BTreeSet<String> = catalog
        .parsed(&entry.id)
        .iter()
        .flat_map(|parsed| &parsed.tools)
        .map(|tool| tool.name.clone())
        .collect();
    if !own.is_subset(&listed) {
        return Err(TrialError::Lost(own.difference(&listed).cloned().collect()));
    }
    let tools = Vec::from_iter(catalog.tools.iter().filter(|tool| tool.upstream().is_some()));
    let in_force = config.manifest.entries.iter().filter(|entry| config.is_on(entry));
    let applying =
        in_force.filter(|entry| tools.iter().any(|tool| Selected::of(entry, &tool.identity).is_some()));
    Ok(Trial {
        tools: listed.len(),
        policy_entries: applying.count(),
        is_confined: matches!(sandbox::reach(&catalog.config, &entry.id), Ok(Some(_))),
        why_unconfined: None,
        is_pinned: catalog.config.pins.contains_key(&entry.id),
    })
}
