//! The gateways that are running on a home. Each keeps a report under `state/running/`, and holds the lock beside
//! it for as long as it lives. So a reader never waits for a gateway, and can tell a dead one's report.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use std::{fs, io};

use crossbeam_channel::Receiver;
use serde::{Deserialize, Serialize};

use super::{Gateway, Snapshot, Wait, sandbox};
use crate::catalog::{State, UpstreamStatus};
use crate::common::{crypto, since_1970, workers};
use crate::home::{Config, Home, edit};
use crate::os::files;
use crate::sandbox::Report;
use crate::wire::Json;

const FOLDER: &str = "running";
/// After each report, so that an upstream that prints all the time costs little.
const PAUSE: Duration = Duration::from_millis(20);
const START_WAIT: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunningGateway {
    pub pid: u32,
    pub version: String,
    /// In seconds since 1970.
    pub started_at: u64,
    pub project: String,
    /// The address of its HTTP host.
    pub url: Option<String>,
    /// The names of the clients that it has served.
    pub clients: Vec<String>,
    pub upstreams: Vec<RunningUpstream>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RunningUpstream {
    pub status: UpstreamStatus,
    /// The ids of the tools that a pin holds back.
    pub held: Vec<String>,
    /// The reach of its sandbox, if it is confined.
    pub reach: Option<Json>,
    /// The same in words, which complete "it …".
    pub reach_in_words: Option<String>,
    /// The last lines that it printed, secrets masked.
    pub stderr: Vec<String>,
    /// The file that it is read from, unless that is `mcp/expose.json`.
    defined_in: Option<String>,
    /// Names its cached listing.
    pub fingerprint: Option<String>,
}

fn origin(id: &str, config: &Config) -> Option<String> {
    config.origins.get(id).map(|path| path.to_string_lossy().into_owned())
}

/// The live gateways, oldest first. The files of dead ones are removed.
pub fn gateways(home: &Home) -> Vec<RunningGateway> {
    let paths = fs::read_dir(home.state(FOLDER)).into_iter().flatten().flatten().map(|entry| entry.path());
    let locks = paths.filter(|path| path.extension().is_some_and(|extension| extension == "lock"));
    let mut running = Vec::<RunningGateway>::from_iter(locks.filter_map(|lock| {
        let file = File::open(&lock).ok()?;
        if file.try_lock_shared().is_ok() {
            remove(&lock);
        }
        serde_json::from_slice(&fs::read(lock.with_extension("json")).ok()?).ok()
    }));
    running.sort_by_key(|gateway| (gateway.started_at, gateway.pid));
    running
}

/// As [`gateways`], after a short wait for the upstreams that are starting.
pub fn settled(home: &Home) -> Vec<RunningGateway> {
    let deadline = Instant::now() + START_WAIT;
    loop {
        let running = gateways(home);
        let mut copies = running.iter().flat_map(|gateway| &gateway.upstreams);
        if Instant::now() > deadline || copies.all(|copy| copy.status.state != State::Starting) {
            return running;
        }
        std::thread::sleep(PAUSE);
    }
}

/// The upstream `id` of `config` as one of these gateways runs it, connected if possible.
pub fn best_copy<'a>(
    running: &'a [RunningGateway],
    id: &str,
    config: &Config,
) -> Option<&'a RunningUpstream> {
    let all = running.iter().flat_map(|gateway| &gateway.upstreams);
    let same = all.filter(|copy| copy.status.id == id && copy.defined_in == origin(id, config));
    let copies = same.filter(|copy| !matches!(copy.status.state, State::Idle | State::Disabled));
    copies.min_by_key(|copy| copy.status.state != State::Connected)
}

/// The last lines that an upstream printed, in `snapshot`'s own gateway or else in another.
pub fn stderr_of(snapshot: &Snapshot, running: &[RunningGateway], id: &str) -> Vec<String> {
    let own = (snapshot.stderr_tail)(id);
    let copy = best_copy(running, id, &snapshot.catalog.config).filter(|_| own.is_empty());
    copy.map_or(own, |copy| copy.stderr.clone())
}

/// Gives each upstream that `snapshot`'s own gateway is not running the state that it has in another.
pub fn merge(snapshot: &mut Snapshot, running: &[RunningGateway]) {
    for status in &mut snapshot.upstreams {
        let is_settled = matches!(status.state, State::Connected | State::Disabled);
        if !is_settled && let Some(copy) = best_copy(running, &status.id, &snapshot.catalog.config) {
            *status = copy.status.clone();
        }
    }
}

fn remove(lock: &Path) {
    let _ = (fs::remove_file(lock.with_extension("json")), fs::remove_file(lock));
}

/// Keeps this gateway among the running ones, until it is dropped.
pub struct Presence {
    lock: PathBuf,
    _locked: File,
}

impl Presence {
    /// Writes a report each time that `changes` has a message.
    pub fn start(
        home: &Home,
        url: Option<String>,
        gateway: impl Gateway + Send + 'static,
        changes: Receiver<()>,
    ) -> io::Result<Arc<Presence>> {
        let lock = home.state(FOLDER).join(crypto::unique_name() + ".lock");
        files::make_private_dir(&home.state(FOLDER))?;
        let locked = loop {
            let file = files::private().create(true).append(true).open(&lock)?;
            file.lock()?;
            // A reader may have taken it for a dead gateway's before it was locked.
            if lock.exists() {
                break file;
            }
        };
        let (home, presence) = (home.clone(), Arc::new(Presence { lock, _locked: locked }));
        let (own, mut last) = (Arc::downgrade(&presence), Vec::new());
        let mut report = RunningGateway {
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            started_at: since_1970().as_secs(),
            project: home.project_dir().to_string_lossy().into_owned(),
            url,
            clients: Vec::new(),
            upstreams: Vec::new(),
        };
        workers::thread("presence", move || {
            let (mut config, mut reaches) = (Weak::new(), BTreeMap::new());
            while let Ok(snapshot) = gateway.snapshot(Wait::Nothing) {
                if !config.ptr_eq(&Arc::downgrade(&snapshot.catalog.config)) {
                    (config, reaches) = (Arc::downgrade(&snapshot.catalog.config), BTreeMap::new());
                }
                report.upstreams = upstreams_of(&snapshot, &mut reaches);
                report.clients = snapshot.clients;
                let text = Json::of(&report).text().as_bytes().to_vec();
                if let Some(presence) = own.upgrade().filter(|_| text != last) {
                    let _ = edit::replace_unsynced(&presence.lock.with_extension("json"), &text);
                }
                // After the first report, the files of dead gateways are cleared away.
                if std::mem::replace(&mut last, text).is_empty() {
                    gateways(&home);
                }
                std::thread::sleep(PAUSE);
                let _ = changes.recv();
            }
        })?;
        Ok(presence)
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        remove(&self.lock);
    }
}

/// `reaches` keeps those of the snapshot's configuration, since working one out looks at many files.
fn upstreams_of(snapshot: &Snapshot, reaches: &mut BTreeMap<String, Option<Report>>) -> Vec<RunningUpstream> {
    let config = &snapshot.catalog.config;
    let held = Vec::from_iter(snapshot.catalog.tools.iter().filter(|tool| tool.held.is_some()));
    let describe = |status @ UpstreamStatus { id, .. }: &UpstreamStatus| {
        let reach = reaches.entry(id.clone()).or_insert_with(|| sandbox::reach(config, id).ok().flatten());
        let held = held.iter().filter(|tool| tool.is_from(id));
        let launch = config.upstream(id).and_then(|upstream| upstream.launch.as_ref().ok());
        RunningUpstream {
            status: status.clone(),
            held: held.map(|tool| tool.id().to_owned()).collect(),
            reach: reach.as_ref().map(Json::of),
            reach_in_words: reach.as_ref().map(ToString::to_string),
            stderr: (snapshot.stderr_tail)(id),
            defined_in: origin(id, config),
            fingerprint: launch.map(|launch| launch.fingerprint.clone()),
        }
    };
    snapshot.upstreams.iter().map(describe).collect()
}
