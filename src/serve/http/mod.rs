//! The HTTP host: MCP's Streamable HTTP for both eras, the old HTTP+SSE transport, and `/health`.

mod admission;
mod direct;
mod health;
mod inbox;
mod legacy;
mod modern;
mod reply;
mod route;
mod sessions;

use std::fmt;
use std::net::{TcpListener, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use self::reply::{EVENTS, JSON};
use self::route::Endpoint;
use self::sessions::Sessions;
use super::listener::{AllowedHosts, HttpRequest, ListenError, Listener, Method, Response, Served, Site};
use crate::auth::{Authenticator, TokenClaims};
use crate::dispatch::Handle;
use crate::gate::{Caller, Front};
use crate::home::settings::Limits;
use crate::home::{Config, Problem};
use crate::wire::{Id, Message, Packet, RpcError, code};

pub struct Options {
    pub host: String,
    /// In place of `httpPort`.
    pub port: Option<u16>,
    /// Every client is limited to these.
    pub profiles: Vec<String>,
    pub token_file: Option<PathBuf>,
}

#[derive(Debug)]
pub enum StartError {
    Auth(Problem),
    Listen(ListenError),
}

impl fmt::Display for StartError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            StartError::Auth(problem) => problem.fmt(f),
            StartError::Listen(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for StartError {}

struct Host {
    handle: Handle,
    profiles: Vec<String>,
    sessions: Sessions,
    authenticator: Authenticator,
    /// The last reason why tokens could not be checked. It keeps stderr from repeating a reason.
    last_complaint: Mutex<Option<String>>,
}

/// A request to an MCP endpoint that has passed admission.
struct McpRequest<'a> {
    host: &'a Host,
    http: &'a mut HttpRequest,
    config: Arc<Config>,
    endpoint: Endpoint,
    /// What its access token says.
    claims: Option<TokenClaims>,
    has_sent_result: bool,
}

/// Serves in the background until the listener is dropped.
pub fn start(handle: &Handle, options: Options) -> Result<Listener, StartError> {
    let config = handle.config();
    let (name, port) =
        (options.host.trim_matches(['[', ']']), options.port.unwrap_or(config.settings.http_port));
    let failure =
        |error| StartError::Listen(ListenError { host: name.to_owned(), port, setting: "httpPort", error });
    let addresses: Vec<_> = (name, port).to_socket_addrs().map_err(failure)?.collect();
    let is_on_network = addresses.iter().any(|address| !address.ip().to_canonical().is_loopback());
    let authenticator =
        Authenticator::new(&config, is_on_network, options.token_file).map_err(StartError::Auth)?;
    let socket = TcpListener::bind(&addresses[..]).map_err(failure)?;
    let host = Host {
        handle: handle.clone(),
        profiles: options.profiles,
        sessions: Sessions::new(handle.clone()).map_err(failure)?,
        authenticator,
        last_complaint: Mutex::default(),
    };
    Listener::start(socket, Arc::new(host)).map_err(failure)
}

impl Site for Host {
    fn limits(&self) -> Limits {
        self.handle.last_config().settings.limits
    }

    fn serve(&self, http: &mut HttpRequest) -> Served {
        let config = self.handle.config();
        let claims = self.admit(http, &config)?;
        match (http.path(), http.method()) {
            ("/health" | "/health/", Method::Get | Method::Head) => http.respond(health::report(self)),
            ("/health" | "/health/", _) => Err(wrong_method("GET, HEAD")),
            (path, _) => {
                let endpoint = Endpoint::at(path, &config)?;
                McpRequest { host: self, http, config, endpoint, claims, has_sent_result: false }.serve()
            }
        }
    }
}

impl McpRequest<'_> {
    fn serve(&mut self) -> Served {
        match (self.http.method(), self.endpoint.is_sse, self.config.settings.serve_legacy) {
            (Method::Post, false, _) => self.post(),
            (Method::Post, true, true) if self.session_id().is_some() => self.post(),
            (Method::Get, true, true) => self.open_sse_session(),
            (_, true, true) => Err(wrong_method("GET")),
            (_, true, false) => Err(Response::refusal(404, "serveLegacy is off")),
            (Method::Get, false, true) => self.open_session_stream(),
            (Method::Delete, false, true) => self.end_session(),
            (_, false, true) => Err(wrong_method("GET, POST, DELETE")),
            (_, false, false) => Err(wrong_method("POST")),
        }
    }

    fn post(&mut self) -> Served {
        if !self.http.is_json() {
            return Err(invalid(415, None, "the Content-Type must be application/json"));
        }
        if !self.endpoint.is_sse && !self.http.accepts(JSON) && !self.http.accepts(EVENTS) {
            let cause = "the Accept header must allow application/json or text/event-stream";
            return Err(invalid(406, None, cause));
        }
        let came_whole = self.http.connection.has_whole_body();
        let body = self.http.read_body()?;
        if !came_whole {
            // The call has only now arrived, and is judged by the policy of this moment.
            self.config = self.host.handle.config();
            self.claims = self.host.admit(self.http, &self.config)?;
        }
        let packet = Packet::decode(&body, self.config.settings.limits.nesting);
        drop(body);
        match packet.map_err(|broken| self.refuse_malformed(broken))? {
            Packet::One(message) if self.is_modern(&message) => self.post_modern(message),
            packet => self.post_legacy(packet),
        }
    }

    fn require_events(&self) -> Result<(), Response> {
        let refusal = || invalid(406, None, "the Accept header must allow text/event-stream");
        self.http.accepts(EVENTS).then_some(()).ok_or_else(refusal)
    }

    fn caller(&self) -> Caller {
        let profiles = self.host.profiles.iter().chain(&self.endpoint.profile).cloned().collect();
        Caller {
            subject: self.claims.as_ref().map(|claims| claims.subject.clone()),
            scopes: self.claims.as_ref().map(|claims| claims.scopes.clone()).unwrap_or_default(),
            ..Caller::local(Front::Http, profiles)
        }
    }
}

fn wrong_method(allowed: &str) -> Response {
    Response::refusal(405, &format!("this path takes {allowed}")).with("Allow", allowed)
}

/// A response whose body is a JSON-RPC error for the request `id`.
fn rpc_refusal(status: u16, id: Option<&Id>, error: RpcError) -> Response {
    Response::json(status, Message::Response { id: id.cloned(), outcome: Err(error) }.to_json())
}

fn invalid(status: u16, id: Option<&Id>, cause: &str) -> Response {
    rpc_refusal(status, id, RpcError::new(code::INVALID_REQUEST, cause))
}
