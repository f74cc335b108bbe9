//! A portable copy of a home: its tools, upstreams, policy and identity, without secrets, logs, state or auth.

mod secrets;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use self::secrets::Scrubber;
use crate::home::{Config, draft, file};
use crate::manage::entry_list::read_file;
use crate::manage::{ConfigEditor, about};
use crate::os;
use crate::wire::{Json, Object};

/// Lists a pack's variables, and is what makes a folder ours to replace.
const LABEL: &str = "PACK.md";
const BINARY: &str = "bin/toolfunnel";
/// Installed again from a lock file, or not meant to travel.
const LEFT_OUT_NAMES: [&str; 5] = ["node_modules", "__pycache__", "venv", "credentials.json", "token.json"];
const LEFT_OUT_ENDINGS: [&str; 9] = [".env", ".pem", ".key", ".p12", ".log", ".jsonl", ".bak", ".orig", "~"];

#[derive(Debug)]
pub struct PackOptions {
    /// The folder to write, which must not exist unless it is an earlier pack and `force` is set.
    pub out: PathBuf,
    pub name: Option<String>,
    pub version: Option<String>,
    pub description: Option<String>,
    pub with_binary: bool,
    pub force: bool,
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

/// The arguments of `tf_pack`, which writes under `dist/` alone.
#[derive(Deserialize)]
pub struct PackArguments {
    name: Option<String>,
    version: Option<String>,
    description: Option<String>,
    out: Option<String>,
    format: Option<String>,
    binary: Option<bool>,
    force: Option<bool>,
}

impl PackArguments {
    pub fn run(self, editor: &ConfigEditor<'_>) -> Result<Object, String> {
        let PackArguments { name, version, description, out, format, binary, force } = self;
        if let Some(other) = format.filter(|format| format != "home") {
            return Err(format!(
                r#"there is no format {other:?}; "binary": true makes a pack that needs nothing installed"#
            ));
        }
        let out = editor.pack_folder(out.as_deref().or(name.as_deref()))?;
        let options = PackOptions {
            out,
            name,
            version,
            description,
            with_binary: binary == Some(true),
            force: force == Some(true),
        };
        Ok(Json::of(&editor.pack(&options)?).to_object().unwrap_or_default().with("format", "home"))
    }
}

struct File {
    contents: Vec<u8>,
    is_executable: bool,
}

impl From<String> for File {
    fn from(text: String) -> File {
        File { contents: text.into_bytes(), is_executable: false }
    }
}

/// The files of a pack, by their paths in it.
struct Contents<'a> {
    config: &'a Config,
    files: BTreeMap<PathBuf, File>,
    left_out: BTreeSet<PathBuf>,
}

impl ConfigEditor<'_> {
    /// The place under `dist/` for a pack called `name`, by default after the server.
    pub fn pack_folder(&self, name: Option<&str>) -> Result<PathBuf, String> {
        let own = self.settings()?.read::<String>("serverName");
        let name = name.or(own.as_deref()).unwrap_or("my-mcp");
        if name.is_empty() || name.starts_with('.') || name.contains('/') {
            return Err(format!("{name:?} cannot be the name of a folder under dist/"));
        }
        Ok(self.home.path("dist").join(name))
    }

    /// Writes the whole pack, or nothing.
    pub fn pack(&self, options: &PackOptions) -> Result<Packed, String> {
        let (_editor, catalog) = self.begin()?;
        let config = &catalog.config;
        if let Some(problem) = config
            .problems
            .iter()
            .find(|problem| problem.path.starts_with(self.home.root()))
            .or(config.policy_fault())
        {
            return Err(format!("nothing was packed: {problem}"));
        }
        check_destination(options)?;
        let mut contents = Contents { config, files: BTreeMap::new(), left_out: BTreeSet::new() };
        for (name, folder) in [
            ("tools", self.home.path("tools")),
            ("mcp", self.home.path("mcp")),
            ("hooks", self.home.path("hooks")),
            ("hooks", config.hooks_dir()),
        ] {
            contents
                .gather(&folder, Path::new(name))
                .map_err(|error| format!("{}: {error}", folder.display()))?;
        }
        let mut scrubber = Scrubber::new(config);
        contents.rewrite_configuration(options, &mut scrubber)?;
        contents.files.iter().try_for_each(|(path, file)| scrubber.check(path, &file.contents))?;

        let variables = scrubber.variables();
        contents.files.insert(LABEL.into(), label(options, &variables).into());
        if options.with_binary {
            let binary = std::env::current_exe()
                .and_then(fs::read)
                .map_err(|error| format!("this program cannot be copied: {error}"))?;
            contents.files.insert(BINARY.into(), File { contents: binary, is_executable: true });
        }
        write(&contents.files, &options.out)
            .map_err(|error| format!("{}: {error}", options.out.display()))?;
        self.record("pack", about(&options.out.to_string_lossy()));
        let left_out = contents.left_out.iter().filter(|path| !contents.files.contains_key(*path));
        let left_out = left_out.map(|path| path.display().to_string()).collect();
        Ok(Packed {
            out: options.out.display().to_string(),
            files: contents.files.len(),
            variables,
            left_out,
        })
    }
}

fn check_destination(PackOptions { out, force, .. }: &PackOptions) -> Result<(), String> {
    let refuse = |fault: String| Err(format!("{} {fault}", out.display()));
    let names: Vec<_> = match out.read_dir() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        Err(error) => return refuse(format!("cannot take a pack: {error}")),
        Ok(entries) => entries.flatten().map(|entry| entry.file_name()).collect(),
    };
    let ours = [LABEL, "bin", "tools", "mcp", "hooks", file::SETTINGS, file::MCP_JSON];
    match names.iter().find(|name| ours.iter().all(|own| *name != own)) {
        _ if names.is_empty() => Ok(()),
        _ if !out.join(LABEL).is_file() => refuse("exists and is no pack; choose another place".to_owned()),
        Some(name) => refuse(format!("has gained {name:?} since it was packed; choose another place")),
        None if *force => Ok(()),
        None => refuse("holds an earlier pack; force replaces it".to_owned()),
    }
}

impl Contents<'_> {
    /// A link may lead to anything on this machine, so only one to a file of the home is followed.
    fn gather(&mut self, folder: &Path, packed: &Path) -> io::Result<()> {
        if !folder.exists() {
            return Ok(());
        }
        let (home, log) =
            (self.config.home.root().canonicalize()?, self.config.home.path(&self.config.log.path));
        let secrets = self.config.secret_files().chain(self.config.env_files());
        let secrets = Vec::from_iter(secrets.flat_map(|path| path.canonicalize()));
        for entry in folder.read_dir()? {
            let entry = entry?;
            let (path, packed, name) = (entry.path(), packed.join(entry.file_name()), entry.file_name());
            let name = name.to_string_lossy();
            let is_private = name.starts_with('.')
                || path.canonicalize().is_ok_and(|real| secrets.contains(&real))
                || LEFT_OUT_NAMES.contains(&&*name)
                || LEFT_OUT_ENDINGS.iter().any(|ending| name.ends_with(ending))
                || path.to_string_lossy().starts_with(&*log.to_string_lossy());
            let leads_out = path.is_symlink()
                && !path.canonicalize().is_ok_and(|real| {
                    ["tools", "hooks", "mcp"].iter().any(|own| real.starts_with(home.join(own)))
                });
            if !is_private && entry.file_type()?.is_dir() {
                self.gather(&path, &packed)?;
            } else if is_private || leads_out || !path.is_file() {
                self.left_out.insert(packed);
            } else {
                let is_executable = os::files::is_executable(&path);
                self.files.insert(packed, File { contents: fs::read(&path)?, is_executable });
            }
        }
        Ok(())
    }

    /// Writes the config files anew, wherever they link to. Their comments go, since an old secret may be in one.
    fn rewrite_configuration(
        &mut self,
        options: &PackOptions,
        scrubber: &mut Scrubber,
    ) -> Result<(), String> {
        let home = &self.config.home;
        let switches = self.config.hooks_dir().join("hooks.state.json");
        for name in [
            file::SETTINGS,
            file::EXPOSE,
            file::MCP_JSON,
            file::REGISTER,
            file::TOOL_STATE,
            file::MANIFEST,
            file::HOOK_STATE,
        ] {
            let source = if name == file::HOOK_STATE { switches.to_string_lossy() } else { name.into() };
            self.files.remove(Path::new(name));
            if name != file::SETTINGS && !home.path(&*source).exists() {
                continue;
            }
            let mut root = read_file(home, &source)?;
            match name {
                file::SETTINGS => {
                    each_entry(&mut root, "secrets", |name, source| {
                        secrets::check_command(name, &source).map(|()| source)
                    })?;
                    root = root
                        .with_some("serverName", options.name.as_ref())
                        .with_some("serverVersion", options.version.as_ref())
                }
                file::EXPOSE => {
                    each_entry(&mut root, "upstreams", |id, entry| Ok(scrubber.upstream(id, entry)))?
                }
                file::MCP_JSON => ["mcpServers", "servers"].into_iter().try_for_each(|key| {
                    each_entry(&mut root, key, |id, entry| Ok(scrubber.upstream(id, entry)))
                })?,
                file::REGISTER => each_entry(&mut root, "tools", |id, entry| {
                    secrets::check_command(id, &entry.object("invoke")).map(|()| entry)
                })?,
                file::MANIFEST => {
                    root.remove("hooksDir");
                    each_entry(&mut root, "hooks", |id, entry| scrubber.hook(id, entry))?;
                }
                _ => {}
            }
            self.files.insert(name.into(), format!("{}\n", Json::from(root).indented(2)).into());
        }
        Ok(())
    }
}

/// Changes each entry of the list, or of the table by name, under `key`.
fn each_entry(
    root: &mut Object,
    key: &'static str,
    mut change: impl FnMut(&str, Object) -> Result<Object, String>,
) -> Result<(), String> {
    if let Some(entries) = root.read::<Vec<Object>>(key) {
        let changed =
            entries.into_iter().map(|entry| change(&entry.read::<String>("id").unwrap_or_default(), entry));
        root.set(key, changed.collect::<Result<Json, _>>()?);
    } else if let Some(table) = root.read::<Object>(key) {
        let changed = table.iter().map(|(name, _)| Ok((name, change(name, table.object(name))?.into())));
        root.set(key, changed.collect::<Result<Object, String>>()?);
    }
    Ok(())
}

fn label(options: &PackOptions, variables: &[String]) -> String {
    let program = if options.with_binary { BINARY } else { "toolfunnel" };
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

fn write(files: &BTreeMap<PathBuf, File>, out: &Path) -> io::Result<()> {
    let draft = draft::beside(out);
    let fill = || {
        fs::create_dir_all(&draft)?;
        let in_use = fs::File::open(&draft)?;
        let _ = in_use.lock();
        for (path, file) in files {
            let path = draft.join(path);
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(&path, &file.contents)?;
            if file.is_executable {
                os::files::make_executable(&path)?;
            }
        }
        if out.exists() {
            fs::remove_dir_all(out)?;
        }
        fs::rename(&draft, out)
    };
    fill().inspect_err(|_| drop(fs::remove_dir_all(&draft)))
}
