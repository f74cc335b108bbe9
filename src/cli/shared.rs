//! What several commands share: their common flags, the home, and a gateway of their own.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use super::args::{Args, CONFIG_DIR, Flag};
use super::failure::{Done, Failure};
use super::output::Progress;
use crate::catalog::State;
use crate::common::Cancel;
use crate::dispatch::{Gateway, Handle, Options, Start};
use crate::gate::{Caller, Front};
use crate::home::expose::Selection;
use crate::home::{Home, Overrides};
use crate::manage::{self, ConfigEditor, Gateway as _, Snapshot, Wait, running};

pub const PROFILE: Flag = Flag::value("profile", "NAME", "Use only the tools of this profile");
pub const JSON: Flag = Flag::switch("json", "Print JSON");
pub const MCP_CONFIG: Flag =
    Flag::value("mcp-config", "FILE", "Also use the servers of this .mcp.json; may be repeated");
pub const DRY_RUN: Flag = Flag::switch("dry-run", "Show what would change, and change nothing");

const PROGRESS_TICK: Duration = Duration::from_millis(100);

impl Args {
    pub fn home(&self) -> Result<Home, String> {
        Ok(Home::locate(self.path(&CONFIG_DIR))?)
    }

    pub fn profiles(&self) -> Vec<String> {
        self.values(&PROFILE).map(|name| name.to_string_lossy().into_owned()).collect()
    }

    /// A gateway for this command alone, which starts only the upstreams that the command turns out to need.
    pub fn gateway(&self) -> Result<Gateway, Failure> {
        let is_quiet = self.command.name == "check";
        let only_looks = ["status", "check", "list", "show"].contains(&self.command.name);
        let overrides =
            Overrides { mcp_configs: self.mcp_configs()?, selection: Selection::All, ..Overrides::default() };
        let home = self.home()?;
        let others = if only_looks { running::gateways(&home) } else { Vec::new() };
        Ok(Gateway::start(
            home,
            Options { overrides, start: Start::OnDemand, only_looks, is_quiet, others, ..Options::default() },
        )?)
    }

    /// Does `work` as the operator, with a gateway of this command's own.
    pub fn with_editor(&self, work: impl FnOnce(&ConfigEditor<'_>) -> Done) -> Done {
        let (home, gateway) = (self.home()?, self.gateway()?);
        let (caller, handle) = (Arc::new(Caller::local(Front::Cli, self.profiles())), gateway.handle());
        work(&ConfigEditor::new(&home, &caller, handle.journal(), handle))
    }

    /// The files of `--mcp-config`. One that goes missing later is only reported.
    pub fn mcp_configs(&self) -> Result<Vec<PathBuf>, String> {
        let paths = self.absolutes(&MCP_CONFIG)?;
        match paths.iter().find(|path| !path.exists()) {
            Some(path) => Err(format!("--mcp-config: there is no file {}", path.display())),
            None => Ok(paths),
        }
    }

    /// A path from the command line, as it is from anywhere.
    pub fn absolute(&self, path: impl AsRef<std::path::Path>) -> Result<PathBuf, String> {
        Ok(self.home()?.launch_dir().join(path).components().collect())
    }

    pub fn absolutes(&self, flag: &Flag) -> Result<Vec<PathBuf>, String> {
        self.values(flag).map(|path| self.absolute(path)).collect()
    }
}

/// Takes a snapshot, and meanwhile shows a person which upstreams it is waiting for.
pub fn await_snapshot(gateway: &Handle, wait: Wait) -> manage::Result<Snapshot> {
    let (waiting, done) = Cancel::new();
    std::thread::scope(|scope| {
        if let Some(mut progress) = Progress::on_terminal() {
            scope.spawn(move || {
                while done.signal().recv_timeout(PROGRESS_TICK).is_err_and(|error| error.is_timeout())
                    && let Ok(now) = gateway.snapshot(Wait::Nothing)
                {
                    let starting = now.upstreams.iter().filter(|upstream| upstream.state == State::Starting);
                    let ids: Vec<&str> = starting.map(|upstream| upstream.id.as_str()).collect();
                    if !ids.is_empty() {
                        progress.show(&format!("Starting {}", ids.join(", ")));
                    }
                }
            });
        }
        let snapshot = gateway.snapshot(wait);
        drop(waiting);
        snapshot
    })
}
