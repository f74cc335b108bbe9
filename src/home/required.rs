//! Remembers which files restrict something, so that calls are refused if one of them is lost.
//!
//! Each such file has a marker, in two folders: either may be deleted with the file, or be read-only.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::auth::AuthConfig;
use super::expose::{Expose, Promotion, UpstreamEntry};
use super::manifest::{Decision, Manifest};
use super::mcp_json::McpJson;
use super::register::Register;
use super::settings::{Limits, Settings};
use super::state::{HookState, LogConfig, Pins, ToolState};
use super::{ConfigError, Home, Trusted, UpstreamRequests};
use crate::common::crypto;
use crate::os::files;
use crate::wire::Json;

/// The contents of a file of the home.
pub trait ConfigFile: DeserializeOwned + Send + Sync + 'static {
    /// What to do to go on without a file that was lost.
    const FRESH_START: &str = "write {} to it";

    fn parse(text: &str) -> Result<Self, ConfigError> {
        super::jsonc::parse(text)
    }

    /// Whether a gateway without this file could allow more, or record less.
    fn restricts(&self) -> bool {
        false
    }
}

#[derive(Clone, Debug)]
pub struct RequiredFiles {
    home: Home,
    /// The markers that were found or made.
    saved: HashSet<OsString>,
    /// Also the markers that this process saw earlier, in case they were deleted.
    known: HashSet<OsString>,
}

impl RequiredFiles {
    pub fn folders(home: &Home) -> [PathBuf; 2] {
        [home.path(".required"), home.state("required")]
    }

    /// Call this before reading the files, or an old reading could remove the marker of a newer one.
    pub fn read(home: &Home, earlier: Option<&RequiredFiles>) -> RequiredFiles {
        let [first, second] = RequiredFiles::folders(home).map(|folder| {
            HashSet::from_iter(
                fs::read_dir(folder).into_iter().flatten().flatten().map(|own| own.file_name()),
            )
        });
        let mut known = &first | &second;
        known.extend(earlier.iter().flat_map(|earlier| earlier.known.iter().cloned()));
        RequiredFiles { home: home.clone(), saved: &first & &second, known }
    }

    pub fn has(&self, path: &Path) -> bool {
        self.known.contains(&self.marker(path))
    }

    /// Where no marker can be written, only this process remembers.
    pub fn set(&mut self, path: &Path, is_required: bool) {
        let (marker, folders) = (self.marker(path), RequiredFiles::folders(&self.home));
        if is_required && self.saved.insert(marker.clone()) {
            for folder in folders {
                // A clone of the home lacks some of its files, and must not get their markers.
                let _ = files::make_private_dir(&folder)
                    .and_then(|()| files::private().create(true).append(true).open(folder.join(&marker)))
                    .and_then(|_| fs::write(folder.join(".gitignore"), "*\n"));
            }
            self.known.insert(marker);
        } else if !is_required && self.known.remove(&marker) {
            folders.iter().for_each(|folder| drop(fs::remove_file(folder.join(&marker))));
            self.saved.remove(&marker);
        }
    }

    /// The name of the marker for `path`. It stays the same if the home is moved.
    fn marker(&self, path: &Path) -> OsString {
        let relative = path.strip_prefix(self.home.root()).unwrap_or(path);
        crypto::sha256(relative.as_os_str().as_encoded_bytes()).into()
    }
}

impl ConfigFile for Register {}
impl ConfigFile for UpstreamRequests {}
impl ConfigFile for Trusted {}

impl ConfigFile for Settings {
    fn restricts(&self) -> bool {
        self.management == Decision::Deny
            || self.sandbox
            || !self.serve_legacy
            || !self.profiles.is_empty()
            || self.limits != Limits::default()
    }
}

impl ConfigFile for ToolState {
    fn restricts(&self) -> bool {
        self.passthrough.is_some() || self.dials.values().any(|dials| dials.enabled == Some(false))
    }
}

impl ConfigFile for Manifest {
    const FRESH_START: &str = r#"write {"version": 1, "hooks": []} to it"#;

    fn parse(text: &str) -> Result<Manifest, ConfigError> {
        Manifest::with_written_entries(text)
    }

    fn restricts(&self) -> bool {
        true
    }
}

impl ConfigFile for HookState {
    /// A switch may turn a `deny` on, or an `allow` off.
    fn restricts(&self) -> bool {
        !self.0.is_empty()
    }
}

impl ConfigFile for AuthConfig {
    fn restricts(&self) -> bool {
        self.enabled
    }
}

impl ConfigFile for LogConfig {
    fn restricts(&self) -> bool {
        self.enabled
    }
}

impl ConfigFile for Pins {
    const FRESH_START: &str = "run `toolfunnel pin` for this upstream, with --off to unpin it";

    fn restricts(&self) -> bool {
        !self.unpinned
    }
}

impl ConfigFile for Expose {
    /// A rule may name a tool by its alias.
    fn restricts(&self) -> bool {
        let is_alias = |entry: &Json| entry.decode().is_ok_and(|own: Promotion| !own.alias.is_empty());
        self.upstreams.iter().any(|entry| entry.decode().is_ok_and(|entry| is_limited(&entry)))
            || self.expose.iter().any(is_alias)
    }
}

impl ConfigFile for McpJson {
    const FRESH_START: &str = r#"write {"mcpServers": {}} to it"#;

    fn restricts(&self) -> bool {
        self.upstreams().flatten().any(|entry| is_limited(&entry))
    }
}

/// An entry with the same id in another file would take this one's place, without its limits.
pub(super) fn is_limited(entry: &UpstreamEntry) -> bool {
    entry.is_confined()
        || !entry.is_enabled()
        || entry.tool_filter.is_some()
        || entry.permissions.is_some()
        || !entry.overrides.is_empty()
}
