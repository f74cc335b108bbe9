//! The folders that decide what a path means to one tool.

use std::ffi::OsStr;
use std::path::Path;

use super::provider::Provider;
use super::resolve::folded;
use crate::home::Config;
use crate::home::expose::{Process, UpstreamEntry};
use crate::home::register::Invoke;

#[derive(Debug, Default)]
pub struct Folders {
    pub project: String,
    /// What `~` stands for.
    pub user: String,
    /// What a relative path could start from. Any that is not a folder is ignored.
    pub bases: Vec<String>,
    /// Whether the client's roots are among them.
    pub takes_roots: bool,
    /// For a server in a container: a folder's path inside it, and on this machine.
    pub mounts: Vec<(String, String)>,
}

fn text(path: impl AsRef<Path>) -> String {
    path.as_ref().to_string_lossy().into_owned()
}

impl Folders {
    pub fn new(config: &Config, provider: &Provider) -> Folders {
        let project = text(config.home.launch_dir().join(config.home.project_dir()));
        let user = text(std::env::home_dir().unwrap_or_default());
        let mut folders = Folders { bases: vec![project.clone()], project, user, ..Folders::default() };
        match provider {
            Provider::Upstream(upstream) => {
                folders.takes_roots = upstream.entry.roots || config.wraps(&upstream.entry.id);
                if let Some(process) = provider.process() {
                    folders.add_server(process, &upstream.entry);
                }
            }
            Provider::Local(tool) => match tool.runs() {
                Some(Invoke::Script { .. }) => folders.bases.push(text(config.home.launch_dir())),
                Some(Invoke::Shell { .. }) => folders.bases.push(text(config.home.root())),
                _ => {}
            },
            Provider::Gateway => {}
        }
        folders
    }

    /// A server may read a relative path from its own folder, or from any that it was given, as in `DIR` or `--root=DIR`.
    fn add_server(&mut self, process: &Process, entry: &UpstreamEntry) {
        let variable = |name: &str| process.env.get(OsStr::new(name)).map(text);
        self.user = variable("HOME").unwrap_or(self.user.clone());
        let place = |part: &str| match part.strip_prefix('~') {
            Some(below) => format!("{}{below}", self.user),
            None => text(process.cwd.join(part)),
        };
        let values: Vec<String> = entry.env.keys().filter_map(|name| variable(name)).collect();
        let parts =
            process.args.iter().chain(&values).flat_map(|word| word.split(['=', ':', ',']).chain([&**word]));
        let mut bases: Vec<String> = parts.filter(|part| !part.is_empty()).chain(["."]).map(place).collect();
        bases.extend(self.takes_roots.then(|| self.project.clone()));
        if ["docker", "podman"].iter().any(|name| Path::new(&process.command).ends_with(name)) {
            let mounts = process.args.iter().filter_map(|word| mount_in(word));
            self.mounts = mounts.map(|(inside, outside)| (folded(inside), place(outside))).collect();
        }
        self.bases = bases;
    }

    /// Where a path inside the server's container is on this machine.
    pub fn outside_container(&self, path: &str) -> Option<String> {
        let mounts = self.mounts.iter().filter_map(|(inside, outside)| {
            let below = folded(path).strip_prefix(inside)?.to_owned();
            (below.is_empty() || below.starts_with('/')).then_some((below, outside))
        });
        mounts.min_by_key(|(below, _)| below.len()).map(|(below, outside)| format!("{outside}{below}"))
    }
}

/// Reads `OUTSIDE:INSIDE` and `type=bind,src=OUTSIDE,dst=INSIDE`.
fn mount_in(word: &str) -> Option<(&str, &str)> {
    let word = word.trim_start_matches("--volume=").trim_start_matches("--mount=");
    let field = |keys: &[&str]| {
        word.split(',')
            .filter_map(|pair| pair.split_once('='))
            .find(|(key, _)| keys.contains(key))
            .map(|pair| pair.1)
    };
    let mut parts = word.split(':');
    let (outside, inside) = field(&["src", "source"])
        .zip(field(&["dst", "destination", "target"]))
        .or_else(|| parts.next().zip(parts.next()))?;
    (outside.starts_with(['/', '.', '~']) && inside.starts_with('/')).then_some((inside, outside))
}
