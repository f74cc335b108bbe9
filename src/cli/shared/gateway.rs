//! A command's home, and a gateway of its own, which starts when the command first needs it and ends with it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::{Args, CONFIG_DIR, Failure, Flag, MCP_CONFIG, PROFILE, Progress};
use crate::catalog::{Catalog, State};
use crate::common::Cancel;
use crate::dispatch::{Gateway, Handle, Options, Start};
use crate::gate::{Caller, Front};
use crate::home::expose::Selection;
use crate::home::{ConfigError, Home, Overrides};
use crate::manage::{ConfigEditor, Gateway as _, Snapshot, Wait, running};

const PROGRESS_TICK: Duration = Duration::from_millis(100);

pub struct OwnGateway {
    home: Home,
    operator: Arc<Caller>,
    gateway: Gateway,
}

impl Args {
    pub fn home(&self) -> Result<Home, ConfigError> {
        Home::locate(self.paths(&CONFIG_DIR).pop())
    }

    /// A path from the command line, as it is from anywhere.
    pub fn absolute(&self, path: impl AsRef<Path>) -> Result<PathBuf, ConfigError> {
        Ok(self.home()?.launch_dir().join(path).components().collect())
    }

    pub fn absolutes(&self, flag: &Flag) -> Result<Vec<PathBuf>, ConfigError> {
        self.paths(flag).iter().map(|path| self.absolute(path)).collect()
    }

    /// The files of `--mcp-config`. One that goes missing later is only reported.
    pub fn mcp_configs(&self) -> Result<Vec<PathBuf>, Failure> {
        let paths = self.absolutes(&MCP_CONFIG)?;
        match paths.iter().find(|path| !path.exists()) {
            Some(path) => Err(format!("--mcp-config: there is no file {}", path.display()).into()),
            None => Ok(paths),
        }
    }

    /// A gateway that starts only the upstreams that the command turns out to need.
    pub fn start_gateway(&self) -> Result<Gateway, Failure> {
        let (home, name, mcp_configs) = (self.home()?, self.command.name(), self.mcp_configs()?);
        let only_looks = ["status", "check", "list", "show"].contains(&name);
        let options = Options {
            overrides: Overrides { mcp_configs, selection: Selection::All, ..Overrides::default() },
            start: Start::OnDemand,
            only_looks,
            is_quiet: name == "check",
            others: if only_looks { running::gateways(&home) } else { Vec::new() },
            ..Options::default()
        };
        Ok(Gateway::start(home, options)?)
    }

    fn own(&self) -> Result<&OwnGateway, Failure> {
        if let Some(own) = self.gateway.get() {
            return Ok(own);
        }
        let (home, gateway) = (self.home()?, self.start_gateway()?);
        let operator = Arc::new(Caller::local(Front::Cli, self.texts(&PROFILE)));
        Ok(self.gateway.get_or_init(|| OwnGateway { home, operator, gateway }))
    }

    pub fn gateway(&self) -> Result<&Handle, Failure> {
        Ok(self.own()?.gateway.handle())
    }

    /// Makes changes as the operator.
    pub fn editor(&self) -> Result<ConfigEditor<'_>, Failure> {
        let OwnGateway { home, operator, gateway } = self.own()?;
        Ok(ConfigEditor::new(home, operator, gateway.handle().journal(), gateway.handle()))
    }

    pub fn catalog(&self) -> Result<Arc<Catalog>, Failure> {
        Ok(self.gateway()?.catalog()?)
    }

    pub fn snapshot(&self, wait: Wait) -> Result<Snapshot, Failure> {
        await_snapshot(self.gateway()?, wait)
    }
}

/// Takes a snapshot, and meanwhile shows a person which upstreams it is waiting for.
pub fn await_snapshot(gateway: &Handle, wait: Wait) -> Result<Snapshot, Failure> {
    let (waiting, done) = Cancel::new();
    let show_progress = move |mut progress: Progress| {
        while done.signal().recv_timeout(PROGRESS_TICK).is_err_and(|error| error.is_timeout())
            && let Ok(now) = gateway.snapshot(Wait::Nothing)
        {
            let starting = now.upstreams.iter().filter(|upstream| upstream.state == State::Starting);
            let ids = Vec::from_iter(starting.map(|upstream| upstream.id.as_str()));
            if !ids.is_empty() {
                progress.show(&format!("Starting {}", ids.join(", ")));
            }
        }
    };
    std::thread::scope(|scope| {
        let _waiting = waiting;
        if let Some(progress) = Progress::on_terminal() {
            scope.spawn(|| show_progress(progress));
        }
        Ok(gateway.snapshot(wait)?)
    })
}
