//! The commands that set a gateway up and look after it.

mod add;
mod check;
mod connect;
mod entries;
mod import;
mod pack;
mod requires;
mod show;
mod status;
mod trust;

use std::path::PathBuf;
use std::time::Duration;

pub(super) use self::requires::warn_of_unmet;
use super::args::{Args, Command, Flag};
use super::output::Progress;
use crate::catalog::State;
use crate::common::Cancel;
use crate::dispatch::Handle;
use crate::home::{Home, Overrides, is_own_descendant};
use crate::manage::{Gateway, Snapshot, Wait};

pub const COMMANDS: &[&Command] = &[
    &show::SHOW,
    &status::STATUS,
    &status::REFRESH,
    &check::CHECK,
    &import::IMPORT,
    &connect::CONNECT,
    &connect::DISCONNECT,
    &trust::TRUST,
    &add::ADD,
    &entries::REMOVE,
    &entries::ENABLE,
    &entries::DISABLE,
    &entries::HOT,
    &entries::UNHOT,
    &pack::PACK,
];

pub const MCP_CONFIG: Flag =
    Flag::value("mcp-config", "FILE", "Also use the servers of this .mcp.json; may be repeated");
const DRY_RUN: Flag = Flag::switch("dry-run", "Show what would change, and change nothing");

const PROGRESS_TICK: Duration = Duration::from_millis(100);

impl Args {
    /// The files of `--mcp-config`. One that goes missing later is only reported.
    pub(super) fn mcp_configs(&self) -> Result<Vec<PathBuf>, String> {
        let paths = self.absolutes(&MCP_CONFIG)?;
        match paths.iter().find(|path| !path.exists()) {
            Some(path) => Err(format!("--mcp-config: there is no file {}", path.display())),
            None => Ok(paths),
        }
    }

    /// A path from the command line, as it is from anywhere.
    fn absolute(&self, path: impl AsRef<std::path::Path>) -> Result<PathBuf, String> {
        Ok(self.home()?.launch_dir().join(path).components().collect())
    }

    fn absolutes(&self, flag: &Flag) -> Result<Vec<PathBuf>, String> {
        self.values(flag).map(|path| self.absolute(path)).collect()
    }
}

/// A gateway below itself would start another, without end.
pub(super) fn refuse_loop(home: &Home, overrides: &Overrides) -> Result<(), String> {
    if overrides.wrapped.is_none() && is_own_descendant(home) {
        let home = home.root().display();
        return Err(format!(
            "refusing a loop: the gateway of {home} is among its own upstreams; remove that entry"
        ));
    }
    Ok(())
}

/// Takes a snapshot, and meanwhile shows a person which upstreams it is waiting for.
pub(super) fn await_snapshot(gateway: &Handle, wait: Wait) -> Result<Snapshot, String> {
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
