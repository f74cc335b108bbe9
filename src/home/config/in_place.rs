//! Which files in the format of `.mcp.json` are read where they lie, and whose entry wins.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use super::Loader;
use crate::common::crypto;
use crate::home::expose::UpstreamEntry;
use crate::home::mcp_json::McpJson;
use crate::home::required::is_limited;
use crate::home::{ConfigError, Home, file, jsonc};

/// The files in the format of `.mcp.json` that are read in place, in order: a later one wins a name.
pub(super) type McpFiles = Vec<(PathBuf, Arc<McpJson>)>;

/// `state/trusted.json`: the digest that each project's file had when the operator trusted it.
#[derive(Debug, Default, Deserialize)]
pub struct Trusted(HashMap<PathBuf, String>);

impl Trusted {
    pub const FILE: &str = "state/trusted.json";

    /// Links in the folder's path are resolved, so that it is the same by every route.
    pub fn project_file(home: &Home) -> PathBuf {
        let folder = home.project_dir();
        folder.canonicalize().unwrap_or(folder).join(".mcp.json")
    }

    pub fn digest(text: &str) -> String {
        crypto::sha256(text)
    }

    pub fn digest_of(&self, path: &Path) -> Option<&str> {
        self.0.get(path).map(String::as_str)
    }
}

impl Loader<'_> {
    pub(super) fn mcp_files(&mut self, named: &[PathBuf], last: &[(PathBuf, Arc<McpJson>)]) -> McpFiles {
        let read = |loader: &mut Self, path: PathBuf| {
            let last = last.iter().find(|(known, _)| *known == path).map(|(_, servers)| servers);
            loader.other(&path, last).map(|servers| (path, servers))
        };
        let mut files = Vec::from_iter(read(self, self.home.path(file::MCP_JSON)));
        let project = Trusted::project_file(self.home);
        match self.trusted(&project) {
            Ok(servers) => files.extend(servers.map(|servers| (project, Arc::new(servers)))),
            Err(cause) => self.report(&project, cause, self.required.has(&project)),
        }
        for path in named {
            match read(self, path.clone()) {
                Some(file) => files.push(file),
                None => self.report(path, "there is no such file".to_owned(), false),
            }
        }
        files
    }

    /// The project's file is not even opened before it is trusted, and what is parsed is the text that was compared.
    fn trusted(&mut self, path: &Path) -> Result<Option<McpJson>, String> {
        let trusted: Arc<Trusted> = self.other(Trusted::FILE, None).unwrap_or_default();
        let Some(digest) = trusted.digest_of(path) else { return Ok(None) };
        match self.sources.read(path)? {
            Some(text) if Trusted::digest(&text) == digest => Ok(Some(jsonc::parse(&text)?)),
            Some(_) => Err(
                "it has changed since it was trusted; review it, and run `toolfunnel trust` in its folder"
                    .to_owned(),
            ),
            None if self.required.has(path) => {
                Err(ConfigError::Lost { fresh_start: "run `toolfunnel trust --revoke` in its folder" }
                    .to_string())
            }
            None => Ok(None),
        }
    }

    /// Adds the servers of `files` to those of `expose.json`. Each file wins a name from it, except the home's `mcp.json`.
    pub(super) fn merge(
        &mut self,
        upstreams: &mut Vec<UpstreamEntry>,
        files: &McpFiles,
    ) -> HashMap<String, PathBuf> {
        let mut origins = HashMap::new();
        for (path, servers) in files {
            // A project's file comes and goes with its branches, so it is required only if it overrides a server and limits it.
            if *path == Trusted::project_file(self.home) {
                let is_known = |entry: UpstreamEntry| upstreams.iter().any(|known| known.id == entry.id);
                self.required.set(path, servers.upstreams().flatten().filter(is_limited).any(is_known));
            }
            for entry in servers.upstreams() {
                let Ok(entry) = entry.map_err(|cause| self.report(path, cause.to_string(), false)) else {
                    continue;
                };
                let id = entry.id.clone();
                match upstreams.iter_mut().find(|known| known.id == id) {
                    Some(_) if *path == self.home.path(file::MCP_JSON) => {
                        self.report(
                            path,
                            format!("entry {id:?} is left out: {} has that id", file::EXPOSE),
                            false,
                        );
                        continue;
                    }
                    Some(known) => *known = entry,
                    None => upstreams.push(entry),
                }
                origins.insert(id, path.clone());
            }
        }
        origins
    }
}
