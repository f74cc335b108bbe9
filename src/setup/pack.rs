//! A portable copy of a home: its tools, upstreams, policy and identity, without secrets, logs, state or auth.

mod secrets;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use self::secrets::Scrubber;
use super::clients::{entry, in_file};
use crate::home::{Config, draft, file};
use crate::manage::entry_list::read_file;
use crate::manage::{ConfigEditor, Result, about, refuse};
use crate::os;
use crate::wire::Json;

/// Lists a pack's variables, and is what makes a folder ours to replace.
const README: &str = "PACK.md";
const BINARY: &str = "bin/toolfunnel";
const FOLDERS: [&str; 3] = ["tools", "mcp", "hooks"];
/// Installed again from a lock file, or not meant to travel.
const LEFT_OUT_NAMES: [&str; 5] = ["node_modules", "__pycache__", "venv", "credentials.json", "token.json"];
const LEFT_OUT_ENDINGS: [&str; 9] = [".env", ".pem", ".key", ".p12", ".log", ".jsonl", ".bak", ".orig", "~"];

/// Also the arguments of `tf_pack`, which alone has `out` and `format`.
#[derive(Default, Deserialize)]
pub struct PackOptions {
    pub name: Option<String>,
    pub version: Option<String>,
    pub description: Option<String>,
    pub binary: Option<bool>,
    /// Replace an earlier pack.
    pub force: Option<bool>,
    /// The name of a folder under `dist/`.
    pub out: Option<String>,
    pub format: Option<String>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Packed {
    pub out: String,
    pub files: usize,
    /// Those that stand in for literal values, and so must be set where the pack runs.
    pub variables: Vec<String>,
    pub left_out: Vec<String>,
}

/// The files of a pack, by their paths in it.
struct Contents<'a> {
    config: &'a Config,
    files: BTreeMap<PathBuf, Vec<u8>>,
    executables: BTreeSet<PathBuf>,
    left_out: BTreeSet<PathBuf>,
}

impl ConfigEditor<'_> {
    /// Writes the whole pack, or nothing. Only the operator may name a `folder`; otherwise it goes under `dist/`.
    pub fn pack(&self, options: &PackOptions, folder: Option<PathBuf>) -> Result<Packed> {
        if let Some(other) = options.format.as_ref().filter(|format| *format != "home") {
            let advice = r#""binary": true makes a pack that needs nothing installed"#;
            return refuse(format!("there is no format {other:?}; {advice}"));
        }
        let out = folder.map_or_else(|| self.folder_in_dist(options), Ok)?;
        let (_editor, catalog) = self.begin()?;
        let config = &catalog.config;
        let own_problem = config.problems.iter().find(|problem| problem.path.starts_with(self.home.root()));
        if let Some(problem) = own_problem.or(config.policy_fault()) {
            return refuse(format!("nothing was packed: {problem}"));
        }
        if let Some(fault) = fault_of_destination(&out, options.force == Some(true)) {
            return refuse(format!("{} {fault}", out.display()));
        }
        let mut contents = Contents { config, files: [].into(), executables: [].into(), left_out: [].into() };
        let folders = FOLDERS.map(|name| (name, self.home.path(name)));
        for (name, folder) in folders.into_iter().chain([("hooks", config.hooks_dir())]) {
            contents.gather(&folder, Path::new(name)).map_err(|error| in_file(&folder, error))?;
        }
        let mut scrubber = Scrubber::new(config);
        contents.rewrite_configuration(options, &mut scrubber)?;
        contents.files.iter().try_for_each(|(path, bytes)| scrubber.check(path, bytes))?;

        let variables = scrubber.variables();
        contents.files.insert(README.into(), readme(options, &variables).into());
        if options.binary == Some(true) {
            let binary = std::env::current_exe().and_then(fs::read);
            let binary = binary.map_err(|error| format!("this program cannot be copied: {error}"))?;
            contents.files.insert(BINARY.into(), binary);
            contents.executables.insert(BINARY.into());
        }
        contents.write(&out).map_err(|error| in_file(&out, error))?;
        let (out, Contents { files, left_out, .. }) = (out.display().to_string(), contents);
        self.record("pack", about(&out));
        let left_out = left_out.iter().filter(|path| !files.contains_key(*path));
        let left_out = left_out.map(|path| path.display().to_string()).collect();
        Ok(Packed { out, files: files.len(), variables, left_out })
    }

    /// By default it is named after the server.
    fn folder_in_dist(&self, PackOptions { out, name, .. }: &PackOptions) -> Result<PathBuf> {
        let own: Option<String> = self.settings()?.read("serverName");
        let name = out.as_deref().or(name.as_deref()).or(own.as_deref()).unwrap_or("my-mcp");
        if name.is_empty() || name.starts_with('.') || name.contains('/') {
            return refuse(format!("{name:?} cannot be the name of a folder under dist/"));
        }
        Ok(self.home.path("dist").join(name))
    }
}

/// Completes "the folder …", unless it is absent, empty, or an earlier pack that `force` may replace.
fn fault_of_destination(out: &Path, force: bool) -> Option<String> {
    let names: Vec<_> = match out.read_dir() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
        Err(error) => return Some(format!("cannot take a pack: {error}")),
        Ok(entries) => entries.flatten().map(|entry| entry.file_name()).collect(),
    };
    let ours = [&FOLDERS[..], &[README, "bin", file::SETTINGS, file::MCP_JSON]].concat();
    match names.iter().find(|name| ours.iter().all(|own| *name != own)) {
        _ if names.is_empty() => None,
        _ if !out.join(README).is_file() => Some("exists and is no pack; choose another place".to_owned()),
        Some(name) => Some(format!("has gained {name:?} since it was packed; choose another place")),
        None => (!force).then(|| "holds an earlier pack; force replaces it".to_owned()),
    }
}

impl Contents<'_> {
    /// A link may lead to anything on this machine, so only one to a file of the home is followed.
    fn gather(&mut self, folder: &Path, packed: &Path) -> io::Result<()> {
        if !folder.exists() {
            return Ok(());
        }
        let home = self.config.home.root().canonicalize()?;
        let is_in_home = |real: PathBuf| FOLDERS.iter().any(|own| real.starts_with(home.join(own)));
        let log = self.config.home.path(&self.config.log.path);
        let secrets = self.config.secret_files().chain(self.config.env_files());
        let secrets = Vec::from_iter(secrets.flat_map(|path| path.canonicalize()));
        for entry in folder.read_dir()? {
            let entry = entry?;
            let (path, packed) = (entry.path(), packed.join(entry.file_name()));
            let name = entry.file_name().to_string_lossy().into_owned();
            let is_private = name.starts_with('.')
                || path.canonicalize().is_ok_and(|real| secrets.contains(&real))
                || LEFT_OUT_NAMES.contains(&&*name)
                || LEFT_OUT_ENDINGS.iter().any(|ending| name.ends_with(ending))
                || path.to_string_lossy().starts_with(&*log.to_string_lossy());
            let leads_out = path.is_symlink() && !path.canonicalize().is_ok_and(is_in_home);
            if !is_private && entry.file_type()?.is_dir() {
                self.gather(&path, &packed)?;
            } else if is_private || leads_out || !path.is_file() {
                self.left_out.insert(packed);
            } else {
                self.executables.extend(os::files::is_executable(&path).then(|| packed.clone()));
                self.files.insert(packed, fs::read(&path)?);
            }
        }
        Ok(())
    }

    /// Writes the config files anew, wherever they link to. Their comments go, since an old secret may be in one.
    fn rewrite_configuration(&mut self, options: &PackOptions, scrubber: &mut Scrubber) -> Result<()> {
        use file::{EXPOSE, HOOK_STATE, MANIFEST, MCP_JSON, REGISTER, SETTINGS, TOOL_STATE};
        let (home, switches) = (&self.config.home, self.config.hook_state_file());
        for name in [SETTINGS, EXPOSE, MCP_JSON, REGISTER, TOOL_STATE, MANIFEST, HOOK_STATE] {
            let source = if name == HOOK_STATE { switches.to_string_lossy() } else { name.into() };
            self.files.remove(Path::new(name));
            self.executables.remove(Path::new(name));
            if name != SETTINGS && !home.path(&*source).exists() {
                continue;
            }
            let root = read_file(home, &source)?;
            let root = match name {
                SETTINGS => scrubber
                    .lists(root, &["secrets"])?
                    .with_some("serverName", options.name.as_ref())
                    .with_some("serverVersion", options.version.as_ref()),
                EXPOSE => scrubber.lists(root, &["upstreams"])?,
                MCP_JSON => scrubber.lists(root, &["mcpServers", "servers"])?,
                REGISTER => scrubber.lists(root, &["tools"])?,
                MANIFEST => scrubber.lists(entry::without(&root, &["hooksDir"]), &["hooks"])?,
                _ => root,
            };
            self.files.insert(name.into(), format!("{}\n", Json::from(root).indented(2)).into());
        }
        Ok(())
    }

    fn write(&self, out: &Path) -> io::Result<()> {
        let draft = draft::beside(out);
        let fill = || {
            fs::create_dir_all(&draft)?;
            let in_use = fs::File::open(&draft)?;
            let _ = in_use.lock();
            for (path, bytes) in &self.files {
                draft.join(path).parent().map_or(Ok(()), fs::create_dir_all)?;
                fs::write(draft.join(path), bytes)?;
            }
            self.executables.iter().try_for_each(|path| os::files::make_executable(&draft.join(path)))?;
            if out.exists() {
                fs::remove_dir_all(out)?;
            }
            fs::rename(&draft, out)
        };
        fill().inspect_err(|_| drop(fs::remove_dir_all(&draft)))
    }
}

fn readme(options: &PackOptions, variables: &[String]) -> String {
    let program = if options.binary == Some(true) { BINARY } else { "toolfunnel" };
    let mut sections = vec![format!("# {}", options.name.as_deref().unwrap_or("A ToolFunnel home"))];
    sections.extend(options.description.clone());
    sections.push(format!(
        "From this folder:\n\n    {program} --config-dir . check\n    {program} --config-dir . connect CLIENT"
    ));
    if !variables.is_empty() {
        sections.push(format!("Set these variables first:\n\n- {}", variables.join("\n- ")));
    }
    sections.join("\n\n") + "\n"
}
