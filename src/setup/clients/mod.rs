//! The configs of MCP clients: where they are, the servers in them, and adding the gateway to them.

mod claude;
mod codex;
pub mod connection;
mod document;
mod toml;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use regex_lite::Regex;

pub use document::Place;

use crate::home::manifest::Decision;
use crate::home::mcp_json::{self, Translated};
use crate::wire::{Json, Object};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    ClaudeCode,
    ClaudeDesktop,
    Codex,
    Cursor,
    VsCode,
    Gemini,
    Windsurf,
}

impl Client {
    pub const ALL: [Client; 7] = [
        Client::ClaudeCode,
        Client::ClaudeDesktop,
        Client::Codex,
        Client::Cursor,
        Client::VsCode,
        Client::Gemini,
        Client::Windsurf,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Client::ClaudeCode => "claude-code",
            Client::ClaudeDesktop => "claude-desktop",
            Client::Codex => "codex",
            Client::Cursor => "cursor",
            Client::VsCode => "vscode",
            Client::Gemini => "gemini",
            Client::Windsurf => "windsurf",
        }
    }

    /// Whether the servers that it starts get its environment, and not just a few variables of it.
    pub fn passes_its_environment(self) -> bool {
        !matches!(self, Client::ClaudeDesktop | Client::Codex)
    }

    fn user_file(self) -> PathBuf {
        let applications = || match std::env::consts::OS {
            "macos" => user_dir().join("Library/Application Support"),
            _ => folder_in("XDG_CONFIG_HOME").unwrap_or_else(|| user_dir().join(".config")),
        };
        match self {
            Client::ClaudeCode => {
                folder_in("CLAUDE_CONFIG_DIR").unwrap_or_else(user_dir).join(".claude.json")
            }
            Client::ClaudeDesktop => applications().join("Claude/claude_desktop_config.json"),
            Client::Codex => {
                folder_in("CODEX_HOME").unwrap_or_else(|| user_dir().join(".codex")).join("config.toml")
            }
            Client::Cursor => user_dir().join(".cursor/mcp.json"),
            Client::VsCode => applications().join("Code/User/mcp.json"),
            Client::Gemini => user_dir().join(".gemini/settings.json"),
            Client::Windsurf => user_dir().join(".codeium/windsurf/mcp_config.json"),
        }
    }

    /// Where its file is in a project.
    fn project_file(self) -> Option<&'static Path> {
        Some(Path::new(match self {
            Client::ClaudeCode => ".mcp.json",
            Client::Codex => ".codex/config.toml",
            Client::Cursor => ".cursor/mcp.json",
            Client::VsCode => ".vscode/mcp.json",
            Client::Gemini => ".gemini/settings.json",
            Client::ClaudeDesktop | Client::Windsurf => return None,
        }))
    }

    /// The key of its table of servers.
    fn table(self) -> &'static str {
        match self {
            Client::Codex => "mcp_servers",
            Client::VsCode => "servers",
            _ => "mcpServers",
        }
    }
}

impl FromStr for Client {
    type Err = String;

    fn from_str(name: &str) -> Result<Client, String> {
        let known = Client::ALL.into_iter().find(|client| client.name().eq_ignore_ascii_case(name));
        known.ok_or_else(|| {
            format!("unknown client {name:?}; choose one of {}", Client::ALL.map(Client::name).join(", "))
        })
    }
}

fn user_dir() -> PathBuf {
    std::env::home_dir().unwrap_or_default()
}

fn folder_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|folder| !folder.is_empty()).map(PathBuf::from)
}

/// One config file of one client.
#[derive(Clone, Debug)]
pub struct ConfigFile {
    pub client: Client,
    pub path: PathBuf,
    /// The project that it belongs to, unless it is the user's.
    project: Option<PathBuf>,
}

/// A server in a client's config.
#[derive(Debug)]
pub struct Server {
    pub place: Place,
    /// As the client has it.
    pub written: Json,
    /// Or why there can be no such upstream.
    pub carried: Result<Carried, String>,
}

/// A server as an upstream, with all that its client holds it to.
#[derive(Debug)]
pub struct Carried {
    pub translated: Translated,
    pub restrictions: Vec<Restriction>,
    /// The client's hooks that single out its tools.
    pub hooks: Vec<Hook>,
}

/// A hook in Claude Code's settings.
#[derive(Debug)]
pub struct Hook {
    pub event: &'static str,
    pub matcher: String,
    pub handler: Object,
}

/// A client's "deny" or "ask" for some of one server's tools.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Restriction {
    pub decision: Decision,
    /// A tool's own name, in which `*` stands for any text.
    pub tools: String,
    pub except: Vec<String>,
}

impl Restriction {
    fn new(decision: Decision, tools: &str) -> Restriction {
        Restriction { decision, tools: tools.to_owned(), except: Vec::new() }
    }
}

impl Carried {
    fn new(name: &str, server: &Json, project: Option<&Path>) -> Result<Carried, String> {
        let project = project.map_or(mcp_json::PROJECT_DIR.into(), Path::to_string_lossy);
        let translated = mcp_json::translate(name, server, &project)?;
        let restrictions =
            translated.denied.iter().map(|tool| Restriction::new(Decision::Deny, tool)).collect();
        Ok(Carried { translated, restrictions, hooks: Vec::new() })
    }

    fn switch_off(&mut self) {
        self.translated.entry.set("enabled", false);
    }
}

/// What a config file holds.
#[derive(Debug, Default)]
pub struct Contents {
    pub servers: Vec<Server>,
    /// What the operator should know about the file as a whole.
    pub notes: Vec<String>,
}

impl ConfigFile {
    pub fn of_user(client: Client) -> ConfigFile {
        ConfigFile { client, path: client.user_file(), project: None }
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
            let own = client.project_file().filter(|own| path.ends_with(own))?;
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

    pub fn is_of_user(&self) -> bool {
        self.path == self.client.user_file()
    }

    /// The same client's file in the project `here`, if this is not that file and there is one.
    pub fn sibling_in(&self, here: &Path) -> Option<ConfigFile> {
        let sibling = ConfigFile::at(here.join(self.client.project_file()?), Some(self.client));
        (sibling.path != self.path && sibling.path.is_file()).then_some(sibling)
    }

    /// The servers that the client would start in the folder `here`.
    pub fn read(&self, here: &Path) -> Result<Contents, String> {
        self.contents(&document::read(&self.path)?.unwrap_or_default(), here)
    }

    fn contents(&self, text: &str, here: &Path) -> Result<Contents, String> {
        let in_file = |cause: String| format!("{}: {cause}", self.path.display());
        let root = self.format().parse(text).map_err(in_file)?;
        // A file of unknown origin may be VS Code's.
        let key =
            [self.client.table(), "mcpServers", "servers"].into_iter().find(|key| root.get(key).is_some());
        let table = vec![key.unwrap_or(self.client.table()).to_owned()];
        let carry = |name: &str, server: &Json| match self.client {
            Client::Codex => codex::carry(name, server, self.project.as_deref()),
            Client::Gemini => carry_from_gemini(name, server, self.project.as_deref(), &root.object("mcp")),
            _ => Carried::new(name, server, self.project.as_deref()),
        };
        let mut contents =
            Contents { servers: servers_in(&root, table, carry).map_err(in_file)?, notes: Vec::new() };
        if self.client == Client::ClaudeCode {
            claude::complete(&mut contents, self, &root, here)?;
        }
        Ok(contents)
    }

    fn format(&self) -> document::Format {
        if self.client == Client::Codex { document::Format::Toml } else { document::Format::Json }
    }
}

fn servers_in(
    root: &Object,
    table: Vec<String>,
    carry: impl Fn(&str, &Json) -> Result<Carried, String>,
) -> Result<Vec<Server>, String> {
    let server = |(name, written): (&str, &Json)| Server {
        place: Place { table: table.clone(), name: name.to_owned() },
        written: written.clone(),
        carried: carry(name, written),
    };
    Ok(document::table_at(root, &table)?.iter().map(server).collect())
}

/// Gemini CLI also expands a bare `$VAR`, and picks servers by the lists under `mcp`.
fn carry_from_gemini(
    name: &str,
    server: &Json,
    project: Option<&Path>,
    lists: &Object,
) -> Result<Carried, String> {
    let bare = Regex::new(r"\$([A-Za-z_]\w*)").expect("it is valid");
    let braced = mcp_json::map_strings(server, &mut |text| bare.replace_all(text, "$${$1}").into_owned());
    let mut carried = Carried::new(name, &braced, project)?;
    let is_in =
        |list: &str| lists.read::<Vec<String>>(list).map(|names| names.iter().any(|listed| listed == name));
    if is_in("allowed") == Some(false) || is_in("excluded") == Some(true) {
        carried.switch_off();
    }
    Ok(carried)
}
