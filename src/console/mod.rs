//! The console: a page for the operator, and the API behind it.
//!
//! It can make the gateway run commands. So it listens on loopback only, answers no other page than its own, and
//! wants a token of this launch for everything under `/api/`. It does nothing between requests: the page polls.

mod actions;
mod assets;
mod links;
mod protection;
mod reports;
mod sign_in;
mod snippet;
mod tool_reports;

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use self::links::Tokens;
pub use self::links::new_links;
use crate::dispatch::Handle;
use crate::gate::{Caller, Front};
use crate::home::Home;
use crate::home::settings::Limits;
use crate::manage::{ConfigEditor, Error};
use crate::serve::listener::{
    AllowedHosts, HttpRequest, ListenError, Listener, Method, Response, Served, Site,
};

/// Trusted Types make every way of turning text into markup throw.
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; \
    img-src 'self' data:; media-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

struct Console {
    handle: Handle,
    home: Home,
    caller: Arc<Caller>,
    tokens: Tokens,
    editions: tool_reports::Editions,
    sign_in: sign_in::Pending,
}

/// Serves until the listener is dropped, and gives a link with a token. `port` overrides `uiPort`.
pub fn start(handle: &Handle, port: Option<u16>) -> Result<(Listener, String), ListenError> {
    let config = handle.config();
    let port = port.unwrap_or(config.settings.ui_port);
    let failure =
        |error| ListenError { host: Ipv4Addr::LOCALHOST.to_string(), port, setting: "uiPort", error };
    let socket = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).map_err(failure)?;
    let (tokens, link) = Tokens::start(&config.home, socket.local_addr().map_err(failure)?.port());
    let console = Console {
        handle: handle.clone(),
        home: config.home.clone(),
        caller: Arc::new(Caller::local(Front::Console, Vec::new())),
        tokens,
        editions: tool_reports::Editions::default(),
        sign_in: sign_in::Pending::default(),
    };
    Ok((Listener::start(socket, Arc::new(console)).map_err(failure)?, link))
}

impl Site for Console {
    /// Not the home's limits, so that the console can always mend those.
    fn limits(&self) -> Limits {
        Limits::default()
    }

    fn serve(&self, request: &mut HttpRequest) -> Served {
        let response = self.answer(request).unwrap_or_else(|refusal| refusal);
        request.respond(with_security_headers(response))
    }
}

impl Console {
    fn editor(&self) -> ConfigEditor<'_> {
        ConfigEditor::new(&self.home, &self.caller, self.handle.journal(), &self.handle)
    }

    fn answer(&self, request: &mut HttpRequest) -> Result<Response, Response> {
        check_source(request).map_err(|cause| Response::refusal(403, cause))?;
        let Some(name) = request.path().strip_prefix("/api/").map(str::to_owned) else {
            return Ok(assets::serve(request));
        };
        self.check_token(request)?;
        let outcome = match request.method() {
            Method::Get => self.report(&name, &request.query("id").unwrap_or_default()),
            Method::Post if request.is_json() => {
                let body = request.read_body()?;
                let outcome = request.until_hang_up(|hang_up| self.act(&name, &body, hang_up));
                outcome.ok_or_else(|| Response::refusal(500, "the action failed with an internal error"))?
            }
            Method::Post => return Err(Response::refusal(415, "the Content-Type must be application/json")),
            _ => return Err(Response::refusal(405, "the API takes GET and POST").with("Allow", "GET, POST")),
        };
        outcome.map(|body| Response::json(200, body)).map_err(|error| {
            let status = if matches!(error, Error::Conflict(_)) { 409 } else { 400 };
            Response::refusal(status, &self.handle.last_config().mask(&error.to_string()))
        })
    }

    fn check_token(&self, request: &HttpRequest) -> Result<(), Response> {
        let sent = request.header("authorization").unwrap_or_default();
        if sent.strip_prefix("Bearer ").is_some_and(|token| self.tokens.admit(token)) {
            return Ok(());
        }
        Err(Response::refusal(401, "this needs the token in a link that `toolfunnel console` prints")
            .with("WWW-Authenticate", "Bearer"))
    }
}

/// A page on another port of this machine is refused too.
fn check_source(request: &HttpRequest) -> Result<(), &'static str> {
    request.check_source(AllowedHosts::Loopback)?;
    let own = format!("http://{}", request.header("host").unwrap_or_default());
    match request.header("origin") {
        Some(origin) if origin != own => Err("only the console's own page may call it"),
        _ => Ok(()),
    }
}

fn with_security_headers(response: Response) -> Response {
    response
        .with("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        .with("Cross-Origin-Opener-Policy", "same-origin")
        .with("Cross-Origin-Resource-Policy", "same-origin")
        .with("X-Content-Type-Options", "nosniff")
        .with("Referrer-Policy", "same-origin")
        .with("Cache-Control", "no-store")
}
