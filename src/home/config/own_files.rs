//! The files that hold the gateway's policy, keys, records and code.

use std::path::{Path, PathBuf};

use super::Config;
use crate::home::file::{AUTH, EXPOSE, LOG, MANIFEST, MCP_JSON, REGISTER, SETTINGS, TOOL_STATE};
use crate::home::manifest::{Handler, Kind};
use crate::home::required::RequiredFiles;
use crate::home::secret::SecretSource;
use crate::os;

/// The rest of the home is not ours: it may be a project, and it is an upstream's folder by default.
const FOLDERS: [&str; 6] = ["tools", "hooks", "mcp", "auth", "logs", "state"];
/// Deep enough for `tools/scripts/lib/x.py`, and short of the files in packages.
const DEPTH_OF_LINKS: usize = 3;

impl Config {
    /// Files and folders by absolute path, whether or not they exist. Any may be a link, or lie behind one.
    pub fn own_files(&self) -> Vec<PathBuf> {
        let mut folders = Vec::from(FOLDERS.map(|folder| self.home.path(folder)));
        folders.push(self.hooks_dir());
        folders.dedup();
        let mut own = Vec::new();
        folders.iter().for_each(|folder| add_links(folder, DEPTH_OF_LINKS, &mut own));
        own.extend(folders.into_iter().chain(RequiredFiles::folders(&self.home)));
        let files = [SETTINGS, MCP_JSON, MANIFEST, TOOL_STATE, EXPOSE, REGISTER, AUTH, LOG];
        own.extend(files.map(|path| self.home.path(path)));
        own.extend([self.home.path(&self.log.path), self.hook_state_file()]);
        own.extend(self.secret_files().chain(self.other_files.clone()));
        own.extend(self.hook_scripts().chain(std::env::current_exe()));
        own.sort();
        own.dedup();
        own
    }

    /// As [`Config::own_files`], with those that no call may reach unasked and a confined server may still need.
    pub fn guarded_files(&self) -> Vec<PathBuf> {
        let path = std::env::var_os("PATH");
        let is_name = |word: &String| !word.is_empty() && !word.contains('/');
        let find = |word: String| os::find_program(&word, path.as_deref(), self.home.root()).ok();
        let programs = self.command_words().filter(is_name).filter_map(find);
        self.own_files().into_iter().chain(self.env_files()).chain(programs).collect()
    }

    pub fn secret_files(&self) -> impl Iterator<Item = PathBuf> {
        self.settings.secrets.values().filter_map(|source| source.file(&self.home)?.ok())
    }

    pub fn env_files(&self) -> impl Iterator<Item = PathBuf> {
        self.upstreams.iter().filter_map(|upstream| upstream.launch.as_ref().ok()?.unfetched.env_file.clone())
    }

    /// Whatever could be a word in the command of a hook or of a secret.
    fn command_words(&self) -> impl Iterator<Item = String> {
        let of_secrets = self.settings.secrets.values().flat_map(|source| match source {
            SecretSource::Command(words) => words.clone(),
            SecretSource::File(_) => Vec::new(),
        });
        let of_hooks = self.manifest.entries.iter().flat_map(|entry| match &entry.kind {
            Kind::Hook(hook) if let Handler::Command { command, args } = &hook.handler => {
                let quoted = command.split(['"', '\'']).map(str::to_owned);
                // An escaped space is part of its word.
                let command = command.replace("\\ ", "\0");
                let words = command.split([' ', ';', '|', '&', '(', ')', '=', '<', '>']);
                let words = words.map(|word| word.replace(['"', '\''], "").replace('\0', " "));
                quoted.chain(words).chain(args.iter().flatten().cloned()).collect()
            }
            _ => Vec::new(),
        });
        of_hooks.chain(of_secrets)
    }

    /// The files that those commands name.
    fn hook_scripts(&self) -> impl Iterator<Item = PathBuf> {
        let folders = [
            ("HOOKS_DIR", self.hooks_dir()),
            ("TOOLS_DIR", self.home.path("tools")),
            ("CLAUDE_PROJECT_DIR", self.home.project_dir()),
            ("HOME", std::env::home_dir().unwrap_or_default()),
        ];
        let place = move |word: String| {
            let (first, below) = word.split_once('/').unwrap_or_default();
            let name = if first == "~" {
                "HOME"
            } else {
                first.strip_prefix('$').unwrap_or_default().trim_matches(['{', '}'])
            };
            let start = folders.iter().find(|(variable, _)| *variable == name);
            self.home.path(start.map_or(PathBuf::from(&word), |(_, folder)| folder.join(below)))
        };
        self.command_words().map(place).filter(|path| path.is_file())
    }
}

/// What a link in `folder` leads to is as much ours as the folder.
fn add_links(folder: &Path, depth: usize, links: &mut Vec<PathBuf>) {
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let Ok(kind) = entry.file_type() else { continue };
        if kind.is_symlink() {
            links.push(entry.path());
        }
        if depth > 1 && !kind.is_file() && entry.file_name() != "node_modules" {
            add_links(&entry.path(), depth - 1, links);
        }
    }
}
