//! Which files in the format of `.mcp.json` are read without being imported, and whose entry wins.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;

use super::loader::Loader;
use crate::common::crypto;
use crate::home::expose::UpstreamEntry;
use crate::home::mcp_json::McpJson;
use crate::home::required::is_limited;
use crate::home::{ConfigError, Home, file, jsonc};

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
}

impl Loader<'_> {
    /// Adds the servers of the home's `mcp.json`, the project's file and the `named` files to those of
    /// `expose.json`. A later file wins a name, except that `mcp.json` does not win one from `expose.json`.
    pub fn add_mcp_files(&mut self, upstreams: &mut Vec<UpstreamEntry>, named: &[PathBuf]) {
        if let Some(servers) = self.last_good(file::MCP_JSON) {
            self.add_servers(upstreams, &self.home.path(file::MCP_JSON), &servers);
        }
        let project = Trusted::project_file(self.home);
        match self.trusted(&project) {
            Ok(Some(servers)) => self.add_servers(upstreams, &project, &servers),
            Ok(None) => {}
            Err(cause) => self.report(&project, cause, self.memory.required.has(&project)),
        }
        for path in named {
            match self.last_good(path) {
                Some(servers) => self.add_servers(upstreams, path, &servers),
                None => self.report(path, "there is no such file", false),
            }
        }
    }

    /// The project's file is not even opened before it is trusted, and what is parsed is the text that was compared.
    fn trusted(&mut self, path: &Path) -> Result<Option<McpJson>, ConfigError> {
        let trusted: Arc<Trusted> = self.state(Trusted::FILE);
        let Some(digest) = trusted.0.get(path) else { return Ok(None) };
        match self.sources.read(path)? {
            Some(text) if Trusted::digest(&text) == *digest => jsonc::parse(&text).map(Some),
            Some(_) => Err(
                "it has changed since it was trusted; review it, and run `toolfunnel trust` in its folder"
                    .into(),
            ),
            None if self.memory.required.has(path) => {
                Err(ConfigError::Lost { fresh_start: "run `toolfunnel trust --revoke` in its folder" })
            }
            None => Ok(None),
        }
    }

    fn add_servers(&mut self, upstreams: &mut Vec<UpstreamEntry>, path: &Path, servers: &McpJson) {
        self.mcp_files.push(path.to_owned());
        // A project's file comes and goes with its branches, so it is required only if it overrides a server and limits it.
        if path == Trusted::project_file(self.home) {
            let is_known = |entry: UpstreamEntry| upstreams.iter().any(|known| known.id == entry.id);
            self.memory.required.set(path, servers.upstreams().flatten().filter(is_limited).any(is_known));
        }
        for entry in servers.upstreams() {
            let Ok(entry) = entry.map_err(|cause| self.report(path, cause, false)) else { continue };
            let id = entry.id.clone();
            match upstreams.iter_mut().find(|known| known.id == id) {
                Some(_) if path == self.home.path(file::MCP_JSON) => {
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
            self.origins.insert(id, path.to_owned());
        }
    }
}
