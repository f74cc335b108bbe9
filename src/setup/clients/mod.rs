//! The configs of MCP clients: where they are, the servers in them, and putting the gateway into them.

mod claude;
mod codex;
mod config;
mod document;
pub mod entry;
mod file;
mod gemini;
mod hook;
mod opencode;
mod receipt;
mod server;
mod settings;
mod toml;

use std::path::{Path, PathBuf};
use std::str::FromStr;

pub use claude::without_condition;
pub use config::{Changes, ClientConfig, Edited, FUNNEL};
pub use document::in_file;
pub use file::ConfigFile;
pub use hook::Hook;
pub use receipt::Uses;
pub use server::{Prompts, Restriction, Server};

use crate::home::ConfigError;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Client {
    /// A file of unknown origin is read as its `.mcp.json`.
    #[default]
    ClaudeCode,
    ClaudeDesktop,
    Codex,
    Cursor,
    VsCode,
    Gemini,
    Windsurf,
    OpenCode,
}

impl Client {
    pub const ALL: [Client; 8] = [
        Client::ClaudeCode,
        Client::ClaudeDesktop,
        Client::Codex,
        Client::Cursor,
        Client::VsCode,
        Client::Gemini,
        Client::Windsurf,
        Client::OpenCode,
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
            Client::OpenCode => "opencode",
        }
    }

    /// Whether the servers that it starts get its environment, and not just a few variables of it.
    pub fn passes_its_environment(self) -> bool {
        !matches!(self, Client::ClaudeDesktop | Client::Codex)
    }

    /// What rules and the log call it: the name that it gives itself, where we have seen that.
    pub fn own_name(self) -> &'static str {
        match self {
            Client::Codex => "codex-mcp-client",
            Client::Gemini => "gemini-cli-mcp-client",
            _ => self.name(),
        }
    }

    /// Whether it tells its servers which folders it works in.
    fn sends_roots(self) -> bool {
        !matches!(self, Client::ClaudeDesktop | Client::Codex)
    }

    /// How long it waits for a call by default. Where that is not known, the client is left to cancel.
    pub fn call_timeout_ms(self) -> u64 {
        match self {
            Client::Codex => 300_000,
            Client::Gemini => 600_000,
            _ => 100_000_000,
        }
    }

    /// The folder of the user's settings.
    fn user_folder(self) -> PathBuf {
        let chosen = |variable, usual| folder_in(variable).unwrap_or_else(|| user_dir().join(usual));
        let applications = match std::env::consts::OS {
            "macos" => user_dir().join("Library/Application Support"),
            _ => chosen("XDG_CONFIG_HOME", ".config"),
        };
        match self {
            Client::ClaudeCode => chosen("CLAUDE_CONFIG_DIR", ".claude"),
            Client::ClaudeDesktop => applications.join("Claude"),
            Client::Codex => chosen("CODEX_HOME", ".codex"),
            Client::Cursor => user_dir().join(".cursor"),
            Client::VsCode => applications.join("Code/User"),
            Client::Gemini => folder_in("GEMINI_CLI_HOME").unwrap_or_else(user_dir).join(".gemini"),
            Client::Windsurf => user_dir().join(".codeium/windsurf"),
            Client::OpenCode => chosen("XDG_CONFIG_HOME", ".config").join("opencode"),
        }
    }

    fn user_file(self) -> PathBuf {
        let name = match self {
            Client::ClaudeCode => {
                return folder_in("CLAUDE_CONFIG_DIR").unwrap_or_else(user_dir).join(".claude.json");
            }
            Client::ClaudeDesktop => "claude_desktop_config.json",
            Client::Codex => "config.toml",
            Client::Cursor | Client::VsCode => "mcp.json",
            Client::Gemini => "settings.json",
            Client::Windsurf => "mcp_config.json",
            Client::OpenCode if self.user_folder().join("opencode.jsonc").exists() => "opencode.jsonc",
            Client::OpenCode => "opencode.json",
        };
        self.user_folder().join(name)
    }

    /// Where its files of servers may be in a project.
    fn project_files(self) -> impl Iterator<Item = &'static Path> {
        let names: &[&str] = match self {
            Client::ClaudeCode => &[".mcp.json"],
            Client::Codex => &[".codex/config.toml"],
            Client::Cursor => &[".cursor/mcp.json"],
            Client::VsCode => &[".vscode/mcp.json"],
            Client::Gemini => &[".gemini/settings.json"],
            Client::OpenCode => &["opencode.json", "opencode.jsonc"],
            Client::ClaudeDesktop | Client::Windsurf => &[],
        };
        names.iter().map(Path::new)
    }

    /// The key of its table of servers.
    fn table(self) -> &'static str {
        match self {
            Client::Codex => "mcp_servers",
            Client::VsCode => "servers",
            Client::OpenCode => "mcp",
            _ => "mcpServers",
        }
    }
}

impl FromStr for Client {
    type Err = ConfigError;

    fn from_str(name: &str) -> Result<Client, ConfigError> {
        let known = Client::ALL.into_iter().find(|client| client.name().eq_ignore_ascii_case(name));
        let names = Client::ALL.map(Client::name).join(", ");
        known.ok_or_else(|| format!("unknown client {name:?}; choose one of {names}").into())
    }
}

fn user_dir() -> PathBuf {
    std::env::home_dir().unwrap_or_default()
}

fn folder_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|folder| !folder.is_empty()).map(PathBuf::from)
}
