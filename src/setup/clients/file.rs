//! One config file of one client, and reading the servers in it.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use super::document::{self, FileError, Format, Place};
use super::entry::Protection;
use super::settings::Settings;
use super::{Client, Server};
use crate::home::{Home, mcp_json};
use crate::wire::{Json, Object};

#[derive(Clone, Debug)]
pub struct ConfigFile {
    pub client: Client,
    pub path: PathBuf,
    /// The project that it belongs to, unless it is the user's.
    pub(super) project: Option<PathBuf>,
}

/// The servers of a config file.
#[derive(Debug, Default)]
pub struct Contents {
    /// Those that the client would start in the project that we are in.
    pub servers: Vec<Server>,
    /// Those that Claude Code keeps for other projects.
    pub elsewhere: Vec<Server>,
    /// What the operator should know about the file as a whole.
    pub notes: Vec<String>,
    /// Where the gateway's own entry goes.
    pub(super) main_table: Vec<String>,
}

impl Contents {
    pub fn all(&self) -> impl Iterator<Item = &Server> {
        self.servers.iter().chain(&self.elsewhere)
    }

    /// Whether the client reaches a server here without the gate.
    pub fn has_unprotected(&self) -> bool {
        self.servers.iter().any(|server| !server.is_gateway && server.protected_as.is_none())
    }
}

impl ConfigFile {
    pub fn of_user(client: Client) -> ConfigFile {
        ConfigFile { client, path: client.user_file(), project: None }
    }

    /// The user's files that exist: of one client, or of all.
    pub fn of_users(client: Option<Client>) -> Result<Vec<ConfigFile>, String> {
        let wanted = Client::ALL.into_iter().filter(|known| client.is_none_or(|client| client == *known));
        let (found, absent): (Vec<_>, Vec<_>) =
            wanted.map(ConfigFile::of_user).partition(|file| file.path.exists());
        if found.is_empty() {
            let places: String = absent.iter().map(|file| format!("\n  {}", file.path.display())).collect();
            return Err(format!("found no client's config; name a file. Looked for:{places}"));
        }
        Ok(found)
    }

    /// The file at the absolute `path`. Unless `client` says whose it is, its place or name does.
    pub fn at(path: PathBuf, client: Option<Client>) -> ConfigFile {
        let mut candidates =
            Client::ALL.into_iter().filter(|known| client.is_none_or(|client| client == *known));
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        if let Some(client) = candidates.clone().find(|client| real(&client.user_file()) == real(&path)) {
            return ConfigFile::of_user(client);
        }
        let in_project = candidates.find_map(|client| {
            let own = client.project_files().find(|own| path.ends_with(own))?;
            Some((client, real(path.ancestors().nth(own.iter().count())?)))
        });
        if let Some((client, project)) = in_project {
            return ConfigFile { client, path, project: Some(project) };
        }
        let by_name = match path.file_name().and_then(OsStr::to_str).unwrap_or_default() {
            name if name.to_lowercase().ends_with(".toml") => Client::Codex,
            "claude_desktop_config.json" => Client::ClaudeDesktop,
            "mcp_config.json" => Client::Windsurf,
            "settings.json" => Client::Gemini,
            _ => Client::ClaudeCode,
        };
        ConfigFile { client: client.unwrap_or(by_name), path, project: None }
    }

    pub fn is_of_project(&self) -> bool {
        self.project.is_some()
    }

    pub fn is_of_user(&self) -> bool {
        self.path == self.client.user_file()
    }

    /// The other files from which the same client takes servers in the project `here`.
    pub fn siblings(&self, here: &Path) -> Vec<ConfigFile> {
        let project = self.project.as_deref().unwrap_or(here);
        let paths = self.client.project_files().map(|own| project.join(own)).chain([self.client.user_file()]);
        let others = paths.filter(|path| path.is_file() && !document::is_same_file(path, &self.path));
        others.map(|path| ConfigFile::at(path, Some(self.client))).collect()
    }

    pub(super) fn format(&self) -> Format {
        if self.client == Client::Codex { Format::Toml } else { Format::Json }
    }

    /// Reads `text` as this file. `remote` has what protecting took out of the entries of remote servers.
    pub(super) fn contents(
        &self,
        text: &str,
        home: &Home,
        remote: &[(Place, Object)],
    ) -> Result<Contents, FileError> {
        let in_file = |cause| FileError::new(&self.path, cause);
        let root = self.format().parse(text).map_err(in_file)?;
        let settings = Settings::around(self, &root, &home.project_dir())?;
        let tables = self.tables(&root);
        let is_bare = tables.last().is_some_and(|(keys, _)| keys.is_empty());
        let main_table = Vec::from_iter((!is_bare).then(|| self.client.table().to_owned()));
        let mut contents = Contents { notes: settings.notes(), main_table, ..Contents::default() };
        for (table, project) in tables {
            let is_here = project.as_ref().is_none_or(|project| *project == settings.project);
            for (name, written) in document::table_at(&root, &table).map_err(in_file)?.iter() {
                let place = Place { table: table.clone(), name: name.to_owned() };
                let taken_out = remote.iter().find(|(own, _)| *own == place).map(|(_, fields)| fields);
                let protection = Protection::of(self.client, written, home, taken_out);
                let effective = mcp_json::sandbox::with_file_denials(written, &root.object("sandbox"));
                let server = Server::new(self.client, place, &effective, protection, project.clone());
                let mut server = Server { written: written.clone(), ..server };
                settings.apply_to(&mut server);
                if is_here { &mut contents.servers } else { &mut contents.elsewhere }.push(server);
            }
        }
        Ok(contents)
    }

    /// The keys that lead to each table of servers, and the project that it is for. The client prefers the first.
    fn tables(&self, root: &Object) -> Vec<(Vec<String>, Option<PathBuf>)> {
        let mut tables = Vec::new();
        if self.client == Client::ClaudeCode {
            // Most projects have no servers, and looking each up would read all the others again.
            let has_servers = |(_, project): &(&str, &Json)| {
                project.to_object().is_some_and(|project| {
                    project.get("mcpServers").is_some_and(|table| table.text() != "{}")
                })
            };
            tables.extend(root.object("projects").iter().filter(has_servers).map(|(path, _)| {
                (["projects", path, "mcpServers"].map(str::to_owned).to_vec(), Some(path.into()))
            }));
        }
        // A file of unknown origin may be VS Code's.
        let key =
            [self.client.table(), "mcpServers", "servers"].into_iter().find(|key| root.get(key).is_some());
        let is_server = |entry: &Json| {
            entry.to_object().is_some_and(|entry| entry.str("command").or(entry.str("url")).is_some())
        };
        // A `.mcp.json` may hold its servers with no key around them.
        let is_bare = key.is_none()
            && self.path.ends_with(".mcp.json")
            && root.iter().any(|(_, entry)| is_server(entry));
        let keys = (!is_bare).then(|| key.unwrap_or(self.client.table()).to_owned());
        tables.push((Vec::from_iter(keys), self.project.clone()));
        tables
    }
}
