//! What people are told about a sandbox.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::Sandbox;
use super::reach::{Reach, Reason};
use crate::home::sandbox::HostPattern;
use crate::os::{self, sandbox::Unavailable};

const CONTAINER_ENGINES: [&str; 4] = ["docker", "podman", "nerdctl", "container"];
const BROWSER_SERVERS: [&str; 4] =
    ["@playwright/mcp", "playwright-mcp", "server-puppeteer", "chrome-devtools-mcp"];
const BROWSER_WARNING: &str =
    "start an ordinary browser; the manual's page on the sandbox says what Playwright needs";

/// Why a program cannot work confined, as far as that is known without starting it.
#[derive(Debug)]
pub enum Obstacle {
    System(Unavailable),
    Container(&'static str),
}

impl Obstacle {
    pub fn of(command: &str) -> Option<Obstacle> {
        let engine = CONTAINER_ENGINES.into_iter().find(|name| Path::new(command).ends_with(name));
        os::sandbox::describe().err().map(Obstacle::System).or(engine.map(Obstacle::Container))
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Obstacle::System(cause) => cause.fmt(f),
            Obstacle::Container(engine) => {
                write!(
                    f,
                    "{engine} starts the server outside any sandbox of ours; its own options set the limits"
                )
            }
        }
    }
}

/// A program's reach. The system's folders, which every program reads, are left out.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub write: Vec<String>,
    pub read: Vec<String>,
    pub runtimes: Vec<String>,
    pub own_folder: String,
    /// What is hidden or denied inside the folders of `write` and `read`.
    pub except: Vec<String>,
    /// `None` if the network is open.
    pub hosts: Option<Vec<HostPattern>>,
    pub denied_hosts: Vec<HostPattern>,
    pub refused: Vec<String>,
    /// What it is known to need and not to get. Completes "it cannot …".
    pub warning: Option<String>,
}

impl Sandbox<'_> {
    pub fn report(&self) -> Report {
        let reach = Reach::of(self);
        let granted = |reasons: &[Reason], is_writable: bool| {
            let grants = reach.grants.iter().filter(|grant| reasons.contains(&grant.reason));
            Vec::from_iter(grants.filter(|grant| grant.is_writable == is_writable).map(|grant| &*grant.path))
        };
        let [write, mut read] =
            [true, false].map(|is_writable| granted(&[Reason::Named, Reason::Implied], is_writable));
        read.retain(|path| !write.iter().any(|folder| path.starts_with(folder)));
        let except = (write.iter().flat_map(|folder| reach.write.exceptions_in(folder)))
            .chain(read.iter().flat_map(|folder| reach.read.exceptions_in(folder)));
        let except = except.filter(|path| path.exists()).map(PathBuf::as_path).collect();
        let rules = &self.confinement.rules;
        let database = reach.unusable_database.as_ref().map(|path| {
            format!("make the files that {} needs beside it; give it a folder of its own", path.display())
        });
        Report {
            except: outermost(except, &[]),
            runtimes: outermost(granted(&[Reason::Runtime], false), &[]),
            write: outermost(write, &reach.write.except),
            read: outermost(read, &reach.read.except),
            own_folder: self.own.data().display().to_string(),
            hosts: rules.allowed_domains.clone(),
            denied_hosts: rules.denied_domains.clone(),
            refused: self.own.refusals(),
            warning: database.or_else(|| self.starts_ordinary_browser().then(|| BROWSER_WARNING.to_owned())),
        }
    }

    /// A browser starts only at the first call, so no trial would show that it cannot.
    fn starts_ordinary_browser(&self) -> bool {
        let words = || [&self.process.command].into_iter().chain(&self.process.args);
        let is_adapted = ["--headless", "--no-sandbox"].iter().all(|flag| words().any(|word| word == flag));
        words().any(|word| BROWSER_SERVERS.iter().any(|name| word.contains(name)))
            && !(is_adapted && os::sandbox::allows_own_sockets())
    }
}

/// Leaves out the paths that another of them holds, unless an exception lies between the two.
fn outermost(mut paths: Vec<&Path>, except: &[PathBuf]) -> Vec<String> {
    paths.sort();
    paths.dedup_by(|path, outer| {
        path == outer || (path.starts_with(&outer) && !except.iter().any(|hidden| path.starts_with(hidden)))
    });
    paths.iter().map(|path| path.display().to_string()).collect()
}

impl Report {
    /// A label and a text for each part of the reach.
    pub fn rows(&self) -> Vec<(&'static str, String)> {
        let hosts =
            |hosts: &[HostPattern]| Vec::from_iter(hosts.iter().cloned().map(String::from)).join(", ");
        let with = |always: &str, paths: &[String]| [paths, &[always.to_owned()]].concat().join(", ");
        let network = match self.hosts.as_deref() {
            None => "any host".to_owned(),
            Some([]) => "no host".to_owned(),
            Some(allowed) => hosts(allowed),
        };
        let mut rows = vec![
            ("writes", with("its own temporary folder and caches", &self.write)),
            ("reads", with("the system and installed runtimes", &self.read)),
            ("except", self.except.join(", ")),
            ("reaches", network),
            ("never reaches", hosts(&self.denied_hosts)),
            ("cannot", self.warning.clone().unwrap_or_default()),
        ];
        rows.retain(|(_, text)| !text.is_empty());
        rows
    }
}

/// Completes "it …".
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.rows().into_iter().map(|(label, text)| format!("{label} {text}"));
        f.write_str(&Vec::from_iter(parts).join("; "))
    }
}
