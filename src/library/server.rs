//! How to reach an MCP server.

use std::path::Path;
use std::time::Duration;

use super::Error;
use crate::home::expose::{Scalar, Transport, UpstreamEntry};
use crate::home::mcp_json::{McpJson, PROJECT_DIR};
use crate::home::settings::Millis;
use crate::home::{ConfigError, jsonc};

/// How to reach one MCP server. `${VAR}` and `${VAR:-default}` expand in every text but the id.
///
/// ```
/// use toolfunnel::Server;
///
/// let files = Server::command("fs", "npx", ["-y", "@modelcontextprotocol/server-filesystem", "."]);
/// let tracker = Server::url("tracker", "https://mcp.example.com/mcp").header("Authorization", "Bearer ${TOKEN}");
/// assert_eq!((files.id(), tracker.id()), ("fs", "tracker"));
/// ```
#[derive(Clone)]
pub struct Server(pub(super) UpstreamEntry);

impl Server {
    /// A child process, spoken to over stdio. It runs in the current folder, with a baseline environment (path,
    /// home, locale, proxies) and what [`Server::env`] adds.
    pub fn command(id: &str, program: &str, args: impl IntoIterator<Item = impl Into<String>>) -> Server {
        let args = args.into_iter().map(|arg| Scalar(arg.into())).collect();
        Server(UpstreamEntry {
            id: id.into(),
            command: program.into(),
            args,
            cwd: PROJECT_DIR.into(),
            ..UpstreamEntry::default()
        })
    }

    /// A remote server: Streamable HTTP of either era, or failing that HTTP+SSE.
    pub fn url(id: &str, url: &str) -> Server {
        Server(UpstreamEntry {
            id: id.into(),
            url: url.into(),
            transport: Some(Transport::Http),
            ..UpstreamEntry::default()
        })
    }

    /// The enabled servers of a file in the format of `.mcp.json`. In a [`Gateway`](crate::Gateway), their tools
    /// are named `<server>__<tool>`.
    pub fn load(path: impl AsRef<Path>) -> Result<Vec<Server>, Error> {
        let path = path.as_ref();
        let text = std::fs::read_to_string(path).map_err(ConfigError::from);
        let entries =
            text.and_then(|text| jsonc::parse::<McpJson>(&text)?.upstreams().collect::<Result<Vec<_>, _>>());
        let entries = entries.map_err(|cause| Error::Invalid(format!("{}: {cause}", path.display())))?;
        Ok(entries.into_iter().filter(UpstreamEntry::is_enabled).map(Server).collect())
    }

    /// The name that it has in tool names, policy and errors.
    pub fn id(&self) -> &str {
        &self.0.id
    }

    /// Sets a variable of a child process.
    #[must_use]
    pub fn env(mut self, name: &str, value: &str) -> Server {
        self.0.env.insert(name.into(), Scalar(value.into()));
        self
    }

    /// Sets the folder of a child process.
    #[must_use]
    pub fn cwd(mut self, folder: &str) -> Server {
        let is_anchored = folder.starts_with(['/', '$']);
        self.0.cwd = if is_anchored { folder.into() } else { format!("{PROJECT_DIR}/{folder}") };
        self
    }

    /// Adds a header to each request to a remote server.
    #[must_use]
    pub fn header(mut self, name: &str, value: &str) -> Server {
        self.0.headers.insert(name.into(), Scalar(value.into()));
        self
    }

    /// Sets how long a call may go without an answer or progress: 120 s unless this is called.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Server {
        self.0.timeout_ms = Some(Millis::new(timeout.as_millis().clamp(1, u32::MAX.into()) as u32));
        self
    }

    pub(super) fn checked(self) -> Result<UpstreamEntry, Error> {
        self.0.check().map_err(|cause| Error::Invalid(format!("the server {:?}: {cause}", self.0.id)))?;
        Ok(self.0)
    }
}

/// Shows the id alone, since the rest may hold secrets.
impl std::fmt::Debug for Server {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Server").field(&self.0.id).finish()
    }
}
