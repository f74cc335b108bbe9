//! The gateway, embedded: servers go in, and callable tools come out.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::{CallOptions, Error, Server, ToolInfo, ToolResult};
use crate::catalog::{State, View};
use crate::dispatch;
use crate::home::given::Given;
use crate::home::{Home, Overrides};
use crate::manage::{Gateway as _, Snapshot, Wait};
use crate::serve::in_process::InProcess;

type Filter = dyn Fn(&Tool) -> bool + Send + Sync;

/// Several servers as one set of tools. Nothing is started before its first use, and dropping the gateway waits for
/// the calls in flight and then stops every server.
///
/// ```
/// use toolfunnel::{Gateway, Server};
///
/// let servers = [Server::command("fs", "no-such-program", ["."])];
/// let gateway = Gateway::new(servers)?.filter(|tool| !tool.info.name.contains("write"));
/// for tool in gateway.tools()? {
///     println!("{}", tool.call(&())?.text());
/// }
/// // A server that fails takes only its own tools with it.
/// assert!(gateway.diagnostics()?[0].error.as_ref().is_some_and(|error| error.contains("not found")));
/// # Ok::<(), toolfunnel::Error>(())
/// ```
pub struct Gateway {
    session: Arc<InProcess>,
    filters: Vec<Box<Filter>>,
    inner: dispatch::Gateway,
}

/// A tool of a [`Gateway`]. Each call passes the gate.
#[derive(Clone)]
pub struct Tool {
    /// Its name is the qualified one, such as `fs_read_file`.
    pub info: ToolInfo,
    /// The id of its server.
    pub server: String,
    session: Arc<InProcess>,
}

/// How one server of a [`Gateway`] is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// The server's id.
    pub server: String,
    /// Whether it is running, and has listed its tools.
    pub is_connected: bool,
    /// How many tools it has listed.
    pub tools: usize,
    /// Its last failure, secrets masked.
    pub error: Option<String>,
}

impl Gateway {
    /// A gateway that reads and writes no file, and so has no policy.
    pub fn new(servers: impl IntoIterator<Item = Server>) -> Result<Gateway, Error> {
        Gateway::start(Home::none(), servers)
    }

    /// A gateway under the policy, dials, pins and audit log of a config home, which is seeded if it is new.
    /// The home's own tools and upstreams are not served. A call that needs approval is refused with a ticket.
    pub fn with_home(
        home: impl AsRef<Path>,
        servers: impl IntoIterator<Item = Server>,
    ) -> Result<Gateway, Error> {
        Gateway::start(Home::locate(Some(home.as_ref().to_owned())).map_err(Error::invalid)?, servers)
    }

    fn start(home: Home, servers: impl IntoIterator<Item = Server>) -> Result<Gateway, Error> {
        let upstreams = servers.into_iter().map(Server::checked).collect::<Result<Vec<_>, _>>()?;
        let mut ids = HashSet::new();
        if let Some(twin) = upstreams.iter().find(|entry| !ids.insert(&entry.id)) {
            return Err(Error::Invalid(format!("two servers have the id {:?}", twin.id)));
        }
        let given = Some(Given { upstreams, ..Given::default() });
        let inner = super::start(home, Overrides { given, ..Overrides::default() })?;
        let session = InProcess::open(inner.handle(), super::caller(), None)?;
        Ok(Gateway { session: Arc::new(session), filters: Vec::new(), inner })
    }

    /// Hands out only the tools that `is_wanted`, and any earlier filter, takes.
    #[must_use]
    pub fn filter(mut self, is_wanted: impl Fn(&Tool) -> bool + Send + Sync + 'static) -> Gateway {
        self.filters.push(Box::new(is_wanted));
        self
    }

    /// The tools, once every server has listed its own or has failed to.
    pub fn tools(&self) -> Result<Vec<Tool>, Error> {
        let catalog = self.snapshot(Wait::Listed)?.catalog;
        if let Some(fault) = catalog.config.policy_fault() {
            return Err(Error::invalid(fault));
        }
        let view = View::whole(&catalog);
        let tools = view.tools().filter_map(|tool| {
            let info = ToolInfo::new(&tool.listed_name, &tool.definition.json);
            Some(Tool { info, server: tool.upstream()?.entry.id.clone(), session: Arc::clone(&self.session) })
        });
        Ok(tools.filter(|tool| self.filters.iter().all(|is_wanted| is_wanted(tool))).collect())
    }

    /// Starts every server, and waits until each is connected or has failed.
    pub fn ready(&self) -> Result<Vec<Diagnostic>, Error> {
        self.diagnose(Wait::Started(None))
    }

    /// Lists every server's tools anew, and tries those that are down again.
    pub fn refresh(&self) -> Result<Vec<Diagnostic>, Error> {
        self.diagnose(Wait::Refreshed(None))
    }

    /// How each server stands now. This starts nothing.
    pub fn diagnostics(&self) -> Result<Vec<Diagnostic>, Error> {
        self.diagnose(Wait::Nothing)
    }

    fn diagnose(&self, wait: Wait) -> Result<Vec<Diagnostic>, Error> {
        let diagnostics = self.snapshot(wait)?.upstreams.into_iter().map(|status| Diagnostic {
            server: status.id,
            is_connected: status.state == State::Connected,
            tools: status.tools,
            error: status.last_error,
        });
        Ok(diagnostics.collect())
    }

    fn snapshot(&self, wait: Wait) -> Result<Snapshot, Error> {
        self.inner.handle().snapshot(wait).map_err(|_| Error::Stopped)
    }
}

impl Tool {
    /// Calls the tool. `arguments` must serialize as an object; `&()` stands for none.
    pub fn call(&self, arguments: &impl Serialize) -> Result<ToolResult, Error> {
        self.call_with(arguments, &CallOptions::default())
    }

    /// [`Tool::call`], with a timeout or a way to cancel.
    pub fn call_with(&self, arguments: &impl Serialize, options: &CallOptions) -> Result<ToolResult, Error> {
        options.call(&self.session, &self.info.name, arguments)
    }
}
