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

use self::route::{Endpoint, Route};
use self::sessions::Sessions;
use super::listener::{AllowedHosts, HttpRequest, ListenError, Listener, Method, Response, Site};
use crate::auth::{Authenticator, TokenClaims};
use crate::dispatch::Handle;
use crate::gate::{Caller, Front};
use crate::home::settings::Limits;
use crate::home::{Config, Problem};
use crate::wire::Packet;

pub struct Options {
    pub host: String,
    /// In place of `httpPort`.
    pub port: Option<u16>,
    /// Every client is held to these.
    pub profiles: Vec<String>,
    pub token_file: Option<PathBuf>,
}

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

struct Host {
    handle: Handle,
    profiles: Vec<String>,
    sessions: Sessions,
    authenticator: Authenticator,
    /// Why tokens could last not be checked, so that each cause goes to stderr once.
    last_complaint: Mutex<Option<String>>,
}

/// A request to an MCP endpoint that has passed admission.
struct McpRequest<'a> {
    host: Arc<Host>,
    http: HttpRequest<'a>,
    config: Arc<Config>,
    endpoint: Endpoint,
    /// What its access token says.
    claims: Option<Arc<TokenClaims>>,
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
    let sessions = Sessions::new(handle.clone()).map_err(failure)?;
    let host = Host {
        handle: handle.clone(),
        profiles: options.profiles,
        sessions,
        authenticator,
        last_complaint: Mutex::default(),
    };
    Listener::start(socket, Arc::new(host)).map_err(failure)
}

impl Site for Host {
    fn limits(&self) -> Limits {
        self.handle.last_config().settings.limits
    }

    fn serve(self: Arc<Self>, request: HttpRequest<'_>) {
        let config = self.handle.config();
        let claims = match self.admit(&request, &config) {
            Ok(claims) => claims,
            Err(response) => return request.respond(response),
        };
        match (Route::of(request.path(), &config), request.method()) {
            (Ok(Route::Mcp(endpoint)), _) => {
                McpRequest { host: self, http: request, config, endpoint, claims }.serve()
            }
            (Ok(Route::Health), Method::Get | Method::Head) => request.respond(health::report(&self)),
            (Ok(Route::Health), _) => request.respond(wrong_method("GET, HEAD")),
            (Err(cause), _) => request.respond(Response::refusal(404, &cause)),
        }
    }
}

impl McpRequest<'_> {
    fn serve(self) {
        match (self.http.method(), self.endpoint.is_sse, self.config.settings.serve_legacy) {
            (Method::Post, false, _) => self.post(),
            (Method::Post, true, true) if self.session_id().is_some() => self.post(),
            (Method::Get, true, true) => self.open_sse_session(),
            (_, true, true) => self.http.respond(wrong_method("GET")),
            (_, true, false) => self.http.respond(Response::refusal(404, "serveLegacy is off")),
            (Method::Get, false, true) => self.open_session_stream(),
            (Method::Delete, false, true) => self.end_session(),
            (_, false, true) => self.http.respond(wrong_method("GET, POST, DELETE")),
            (_, false, false) => self.http.respond(wrong_method("POST")),
        }
    }

    fn post(mut self) {
        if !self.http.is_json() {
            return self.refuse(415, "the Content-Type must be application/json");
        }
        if !self.endpoint.is_sse && !self.accepts(reply::JSON) && !self.accepts(reply::EVENTS) {
            return self.refuse(406, "the Accept header must allow application/json or text/event-stream");
        }
        let body = match self.http.read_body() {
            Ok(body) => body,
            Err(refusal) => return self.http.respond(refusal),
        };
        if !self.http.came_whole() {
            // The call has only now arrived, and is judged by the policy of this moment.
            self.config = self.host.handle.config();
            match self.host.admit(&self.http, &self.config) {
                Ok(claims) => self.claims = claims,
                Err(refusal) => return self.http.respond(refusal),
            }
        }
        let packet = Packet::decode(&body, self.config.settings.limits.nesting);
        drop(body);
        match packet {
            Ok(Packet::One(message)) if !self.endpoint.is_sse && self.is_modern(&message) => {
                self.post_modern(message)
            }
            packet => self.post_legacy(packet),
        }
    }

    fn caller(&self) -> Caller {
        let profiles = self.host.profiles.iter().chain(&self.endpoint.profile).cloned().collect();
        Caller {
            subject: self.subject().map(str::to_owned),
            scopes: self.scopes(),
            ..Caller::local(Front::Http, profiles)
        }
    }

    fn subject(&self) -> Option<&str> {
        self.claims.as_ref().map(|claims| claims.subject.as_str())
    }

    fn scopes(&self) -> Vec<String> {
        self.claims.as_ref().map(|claims| claims.scopes.clone()).unwrap_or_default()
    }
}

fn wrong_method(allowed: &str) -> Response {
    Response::refusal(405, &format!("this path takes {allowed}")).with("Allow", allowed)
}
