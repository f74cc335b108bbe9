//! The config home: the shapes of its files, loading them, editing them safely, and noticing edits.

pub mod auth;
mod config;
pub mod draft;
pub mod edit;
mod error;
mod expand;
pub mod expose;
pub mod given;
pub mod jsonc;
mod live;
pub mod lock;
pub mod manifest;
pub mod mcp_json;
pub mod offer;
mod pattern;
#[cfg(any(test, fuzzing))]
pub mod properties;
pub mod register;
mod requests;
pub mod required;
pub mod sandbox;
pub mod secret;
mod seed;
pub mod settings;
mod stamp;
pub mod state;
pub mod template;
pub mod tickets;
mod watch;

use std::path::{Path, PathBuf};

pub use config::{Config, Overrides, Problem, Trusted};
pub use error::ConfigError;
pub use expand::{Variables, is_own_descendant};
pub use live::Live;
pub use pattern::{Matcher, Pattern, regex};
pub use requests::UpstreamRequests;
pub use secret::Secrets;
pub use watch::Watch;

/// The files that people keep in a home, by their path in it.
pub mod file {
    pub const SETTINGS: &str = "toolfunnel.json";
    pub const REGISTER: &str = "tools/tools.register.json";
    pub const TOOL_STATE: &str = "tools/tools.state.json";
    pub const MANIFEST: &str = "hooks/hooks.manifest.json";
    pub const HOOK_STATE: &str = "hooks/hooks.state.json";
    pub const EXPOSE: &str = "mcp/expose.json";
    pub const MCP_JSON: &str = "mcp.json";
    pub const AUTH: &str = "auth/auth.config.json";
    pub const LOG: &str = "logs/log.config.json";
}

/// Where a gateway's files are, and where it was launched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home {
    root: PathBuf,
    launch_dir: PathBuf,
    project_dir: PathBuf,
    real_project_dir: PathBuf,
}

impl Home {
    /// The folder `given`, else `TOOLFUNNEL_HOME`, else `toolfunnel` in the user's config folder.
    pub fn locate(given: Option<PathBuf>) -> Result<Home, ConfigError> {
        let is_filled = |path: &PathBuf| !path.as_os_str().to_string_lossy().trim().is_empty();
        let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(is_filled);
        let root = given
            .filter(is_filled)
            .or_else(|| variable("TOOLFUNNEL_HOME"))
            .or_else(|| Some(variable("XDG_CONFIG_HOME")?.join("toolfunnel")))
            .or_else(|| Some(std::env::home_dir()?.join(".config/toolfunnel")))
            .ok_or("there is no user folder to keep the config in; pass --config-dir")?;
        let launch_dir = std::env::current_dir()
            .map_err(|error| ConfigError::from(error).within("the launch folder is gone"))?;
        let root: PathBuf = launch_dir.join(root).components().collect();
        if root.exists() && !root.is_dir() {
            return Err(ConfigError::Invalid(format!("the config home {} is not a folder", root.display())));
        }
        Ok(Home::new(root, launch_dir))
    }

    /// A home with no files, for a gateway that is set up in code. Nothing can be made below its root.
    pub fn none() -> Home {
        Home::new("/dev/null".into(), std::env::current_dir().unwrap_or_default())
    }

    fn new(root: PathBuf, launch_dir: PathBuf) -> Home {
        let named = std::env::var_os("CLAUDE_PROJECT_DIR").filter(|dir| !dir.is_empty());
        let project_dir = named.map_or_else(|| launch_dir.clone(), PathBuf::from);
        Home { launch_dir, ..Home::launched_in(&root, &project_dir) }
    }

    /// The home at `root`, as a gateway that was launched in `project` has it.
    pub fn launched_in(root: &Path, project: &Path) -> Home {
        let real_project_dir = project.canonicalize().unwrap_or_else(|_| project.into());
        Home { root: root.into(), launch_dir: project.into(), project_dir: project.into(), real_project_dir }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }

    /// A place for what the gateway learns, away from the files that people keep in git.
    pub fn state(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join("state").join(relative)
    }

    pub fn launch_dir(&self) -> &Path {
        &self.launch_dir
    }

    /// The project that the client works in.
    pub fn project_dir(&self) -> PathBuf {
        self.project_dir.clone()
    }

    /// The project with its links followed, as they were at the launch.
    pub fn real_project_dir(&self) -> &Path {
        &self.real_project_dir
    }
}

/// For `#[serde(default)]`.
fn yes() -> bool {
    true
}
