//! Where a client's config file is, and whose a file is.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::Client;
use super::document::real;
use crate::home::ConfigError;

#[derive(Clone, Debug)]
pub struct ConfigFile {
    pub client: Client,
    pub path: PathBuf,
    /// The project that it belongs to, unless it is the user's.
    pub project: Option<PathBuf>,
}

impl ConfigFile {
    pub fn of_user(client: Client) -> ConfigFile {
        ConfigFile { client, path: client.user_file(), project: None }
    }

    /// The user's files that exist: of one client, or of all.
    pub fn of_users(client: Option<Client>) -> Result<Vec<ConfigFile>, ConfigError> {
        let files = one_or_all(client).map(ConfigFile::of_user);
        let (found, absent): (Vec<_>, Vec<_>) = files.partition(|file| file.path.exists());
        if found.is_empty() {
            let places: String = absent.iter().map(|file| format!("\n  {}", file.path.display())).collect();
            return Err(format!("found no client's config; name a file. Looked for:{places}").into());
        }
        Ok(found)
    }

    /// The file at the absolute `path`. Unless `client` says whose it is, its place or name does.
    pub fn at(path: PathBuf, client: Option<Client>) -> ConfigFile {
        if let Some(client) = one_or_all(client).find(|client| real(&client.user_file()) == real(&path)) {
            return ConfigFile::of_user(client);
        }
        for client in one_or_all(client) {
            if let Some(own) = client.project_files().find(|own| path.ends_with(own)) {
                let project = path.ancestors().nth(own.iter().count()).map(real);
                return ConfigFile { client, path, project };
            }
        }
        let by_name = match path.file_name().and_then(OsStr::to_str).unwrap_or_default() {
            name if name.to_lowercase().ends_with(".toml") => Client::Codex,
            "claude_desktop_config.json" => Client::ClaudeDesktop,
            "mcp_config.json" => Client::Windsurf,
            "settings.json" => Client::Gemini,
            _ => Client::default(),
        };
        ConfigFile { client: client.unwrap_or(by_name), path, project: None }
    }

    pub fn is_of_user(&self) -> bool {
        self.path == self.client.user_file()
    }

    /// The other files from which the same client takes servers in the project `here`.
    pub fn siblings(&self, here: &Path) -> Vec<ConfigFile> {
        let project = self.project.as_deref().unwrap_or(here);
        let paths = self.client.project_files().map(|own| project.join(own)).chain([self.client.user_file()]);
        let others = paths.filter(|path| path.is_file() && real(path) != real(&self.path));
        others.map(|path| ConfigFile::at(path, Some(self.client))).collect()
    }
}

fn one_or_all(client: Option<Client>) -> impl Iterator<Item = Client> {
    Client::ALL.into_iter().filter(move |known| client.is_none_or(|client| client == *known))
}
