//! What guards each server of each client, and putting more in place.

use std::path::Path;

use super::Console;
use crate::home::Config;
use crate::home::expose::UpstreamEntry;
use crate::home::sandbox::SandboxSetting;
use crate::manage::entry_list::UPSTREAMS;
use crate::manage::{Result, refuse, running, sandbox, upstreams};
use crate::sandbox::Obstacle;
use crate::setup::Setup;
use crate::setup::clients::{Client, ClientConfig, ConfigFile, Server};
use crate::setup::protect::Report;
use crate::wire::{Json, Object};

impl Console {
    pub(super) fn protection(&self, config: &Config) -> Object {
        let (unserved, mut running) = (unserved(config), running::gateways(&self.home));
        running.retain(|gateway| {
            gateway.url.is_some() || gateway.pid != std::process::id() || !gateway.clients.is_empty()
        });
        let entries = config.upstreams.iter().map(|upstream| &upstream.entry).chain(&unserved);
        let guards =
            entries.map(|entry| guards(entry, config).with("isPinned", self.editor().is_pinned(&entry.id)));
        let files = self.client_files().into_iter().map(|file| self.servers_in(&file, config));
        let shown = Object::of("files", files.collect::<Json>()).with("upstreams", guards.collect::<Json>());
        shown.with("running", Json::of(&running))
    }

    /// Does what `toolfunnel protect --file` does, for one of the files that the page shows.
    pub(super) fn protect(&self, path: &Path) -> Result<Vec<Report>> {
        let Some(file) = self.client_files().into_iter().find(|file| file.path == path) else {
            return refuse("no client has that file");
        };
        let (is_dry_run, confines) = (false, true);
        Ok(Setup::for_clients(self.editor(), is_dry_run, confines)?.protect_file(&file)?.servers)
    }

    /// The user's files, and those of the project that the console was started in.
    fn client_files(&self) -> Vec<ConfigFile> {
        let of_users = Client::ALL.into_iter().map(ConfigFile::of_user);
        let all =
            of_users.flat_map(|file| [vec![file.clone()], file.siblings(&self.home.project_dir())].concat());
        all.filter(|file| file.path.exists()).collect()
    }

    /// No command or variable is shown, since they may hold secrets.
    fn servers_in(&self, file: &ConfigFile, config: &Config) -> Object {
        let shown = Object::of("client", file.client.name()).with("path", &*file.path);
        let client_config = match ClientConfig::open(&self.home, file) {
            Ok(client_config) => client_config,
            Err(error) => {
                let fault = config.mask(&error.to_string());
                return shown.with("servers", Vec::<Json>::new()).with("fault", fault);
            }
        };
        let describe = |server: &Server| {
            Object::of("name", &server.place.name)
                .with_some("upstream", server.protected_as.as_ref())
                .with_some("project", server.project.as_deref())
                .with("isGateway", server.is_gateway)
                .with("isFunnel", client_config.funnel() == Some(&server.original))
                .with("isOff", server.is_off())
        };
        shown.with("servers", client_config.all().map(describe).collect::<Json>())
    }
}

/// The home's upstreams that a gateway with clients of its own leaves out, such as those protected in place.
pub fn unserved(config: &Config) -> Vec<UpstreamEntry> {
    let written = UPSTREAMS.read(&config.home).unwrap_or_default().into_iter();
    let others = written.filter(|(id, _)| config.upstream(id).is_none());
    let mut entries = Vec::from_iter(others.filter_map(|(_, entry)| upstreams::checked(&entry).ok()));
    for entry in entries.iter_mut().filter(|entry| config.settings.sandbox && entry.url.is_empty()) {
        entry.sandbox.get_or_insert_default();
    }
    entries
}

fn guards(entry: &UpstreamEntry, config: &Config) -> Object {
    let lists_hosts =
        matches!(&entry.sandbox, Some(SandboxSetting(Some(rules))) if rules.allowed_domains.is_some());
    let reach = lists_hosts.then(|| sandbox::reach_of_upstream(config, entry).ok()?).flatten();
    Object::of("id", &entry.id)
        .with("isEnabled", entry.is_enabled())
        .with("isLocal", entry.url.is_empty())
        .with("isConfined", entry.is_confined())
        .with_some("obstacle", Obstacle::of(&entry.command).map(|obstacle| obstacle.to_string()))
        .with("refused", Json::of(&reach.map(|reach| reach.refused).unwrap_or_default()))
}

/// The sandbox of an upstream or a local tool.
pub fn sandbox_of(config: &Config, id: &str) -> Object {
    let served = config.upstream(id).map(|upstream| upstream.entry.clone());
    let entry = served.or_else(|| unserved(config).into_iter().find(|entry| entry.id == id));
    let obstacle = Obstacle::of(entry.as_ref().map_or("", |entry| &entry.command));
    let shown = Object::new().with_some("obstacle", obstacle.map(|obstacle| obstacle.to_string()));
    match entry.map_or_else(|| sandbox::reach(config, id), |own| sandbox::reach_of_upstream(config, &own)) {
        Ok(Some(reach)) => shown.with("reach", Json::of(&reach.rows())).with("refused", reach.refused),
        Ok(None) => shown,
        Err(cause) => shown.with("fault", config.mask(&cause.to_string())),
    }
}
