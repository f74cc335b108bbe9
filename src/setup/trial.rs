//! Trying a server before a client's entry is changed: first directly, then through a gateway.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use crate::catalog::State;
use crate::common::Cancel;
use crate::dispatch::{Gateway, Options, Start};
use crate::gate::Selected;
use crate::home::expose::{Era, Selection, UpstreamEntry};
use crate::home::sandbox::SandboxSetting;
use crate::home::{Config, Overrides};
use crate::journal::Journal;
use crate::manage::{Gateway as _, Snapshot, Wait, sandbox, upstreams};
use crate::sandbox::Obstacle;
use crate::upstream::{self, Hello, Listener, RawListing};
use crate::wire::{List, Object, Peer, Revision};

/// `npx` may be downloading the server.
const TIMEOUT: Duration = Duration::from_secs(120);

/// What was seen of a server that works through the gateway.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Trial {
    /// `None` if it was not seen to work.
    pub tools: Option<usize>,
    /// How many policy entries apply to some of its tools.
    pub policy_entries: usize,
    pub is_pinned: bool,
    pub is_confined: bool,
    #[serde(skip)]
    why_unconfined: Option<String>,
}

#[derive(Debug)]
pub enum TrialError {
    /// It does not work even without the gate. The text completes "it …", as does the next.
    Directly(String),
    ThroughGateway(String),
}

impl fmt::Display for TrialError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            TrialError::Directly(cause) => write!(f, "it {cause}"),
            TrialError::ThroughGateway(cause) => write!(f, "through the gateway it {cause}"),
        }
    }
}

impl std::error::Error for TrialError {}

impl TrialError {
    fn cannot_start(cause: impl fmt::Display) -> TrialError {
        TrialError::Directly(format!("cannot start: {cause}"))
    }

    pub fn needs_sign_in(&self) -> bool {
        self.to_string().contains("toolfunnel login")
    }
}

impl Trial {
    pub fn warning(&self) -> Option<String> {
        self.why_unconfined.as_ref().map(|cause| format!("NOT confined, since {cause}"))
    }
}

/// A local program that has no `sandbox` gets one if it works in one, and `"sandbox": false` unless we `confine`.
pub fn run(config: &Config, upstream: &mut Object, confine: bool) -> Result<Trial, TrialError> {
    let is_undecided = upstream.has("command") && !upstream.has("sandbox");
    if is_undecided && !confine {
        upstream.set("sandbox", false);
    }
    let entry = upstreams::checked(upstream).map_err(TrialError::cannot_start)?;
    let own = own_tools(config, &entry)?;
    let through_gateway = |entry| through_gateway(config, entry, &own).map_err(TrialError::ThroughGateway);
    if !is_undecided || !confine {
        return through_gateway(&entry);
    }
    let confined = UpstreamEntry { sandbox: Some(SandboxSetting::default()), ..entry.clone() };
    let warning = || sandbox::reach_of_upstream(config, &confined).ok()??.warning;
    let in_sandbox = match Obstacle::of(&entry.command) {
        Some(obstacle) => Err(obstacle.to_string()),
        None if let Some(warning) = warning() => Err(format!("in a sandbox it cannot {warning}")),
        None => through_gateway(&confined).map_err(|error| format!("it fails in a sandbox: {error}")),
    };
    let trial = match in_sandbox {
        Ok(trial) => trial,
        Err(cause) => Trial { why_unconfined: Some(cause), ..through_gateway(&entry)? },
    };
    if trial.is_confined {
        upstream.set("sandbox", true);
    }
    Ok(trial)
}

/// The names of the tools that the server lists when nothing stands before it.
fn own_tools(config: &Config, entry: &UpstreamEntry) -> Result<BTreeSet<String>, TrialError> {
    let (settings, (_guard, cancel)) = (&config.settings, Cancel::new());
    let hello = Hello {
        home: config.home.clone(),
        journal: Journal::new(&config.home),
        launch: entry.launch(&config.home, &settings.secrets).map_err(TrialError::cannot_start)?,
        terms: Peer {
            revision: Revision::LAST_LEGACY,
            capabilities: Object::new().into(),
            info: Some(settings.client_info()),
            log_level: None,
        },
        likely: Era::Legacy,
        timeout: TIMEOUT,
        bounds: settings.limits.bounds(),
    };
    let (listener, most): (Listener, _) = (Arc::new(drop), settings.limits.tools_per_upstream.get());
    let failure = |error: &dyn std::error::Error| TrialError::Directly(error.to_string());
    let connection = upstream::connect(&hello, &listener, &cancel).map_err(|error| failure(&error))?;
    let mut listing = RawListing::empty(connection.server.clone());
    listing.refresh(List::Tools, &connection, TIMEOUT, most, &cancel).map_err(|error| failure(&error))?;
    Ok(listing.items(List::Tools).iter().filter_map(|tool| tool.read("name")).collect())
}

/// Fails unless a gateway lists all of `own`.
fn through_gateway(config: &Config, entry: &UpstreamEntry, own: &BTreeSet<String>) -> Result<Trial, String> {
    let overrides =
        Overrides { wrapped: Some(entry.clone()), selection: Selection::All, ..Overrides::default() };
    let options = Options { overrides, start: Start::OnDemand, ..Options::default() };
    let gateway =
        Gateway::start(config.home.clone(), options).map_err(|error| format!("cannot start: {error}"))?;
    let Snapshot { catalog, upstreams, .. } =
        gateway.handle().snapshot(Wait::Started(None)).map_err(|error| error.to_string())?;
    if let Some(status) = upstreams.into_iter().find(|status| status.state != State::Connected) {
        return Err(status.last_error.unwrap_or("did not start".to_owned()));
    }
    // A tool that the operator has filtered out, disabled or not yet pinned is among these, and is not lost.
    let definitions = catalog.parsed(&entry.id).into_iter().flat_map(|parsed| &parsed.tools);
    let listed = BTreeSet::from_iter(definitions.map(|tool| tool.name.clone()));
    if !own.is_subset(&listed) {
        return Err(format!("lacks the tools {}", Vec::from_iter(own - &listed).join(", ")));
    }
    let tools = || catalog.tools.iter().filter(|tool| tool.upstream().is_some());
    let in_force = config.manifest.entries.iter().filter(|entry| config.is_on(entry));
    let applying = in_force.filter(|entry| tools().any(|tool| Selected::of(entry, &tool.identity).is_some()));
    Ok(Trial {
        tools: Some(listed.len()),
        policy_entries: applying.count(),
        is_pinned: catalog.config.pins.contains_key(&entry.id),
        is_confined: matches!(sandbox::reach(&catalog.config, &entry.id), Ok(Some(_))),
        why_unconfined: None,
    })
}
