//! The loopback port that the browser is sent back to (RFC 8252). Each sign-in has its own.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use aws_lc_rs::constant_time::verify_slices_are_equal;
use tiny_http::{Request, Response, Server};

use super::{OAuthError, Result};
use crate::common::http::{Url, form_value};
use crate::common::{Cancel, crypto, workers};
use crate::home::expose::OAuth;

const PATIENCE: Duration = Duration::from_secs(10 * 60);
/// tiny_http cannot wait on a channel as well, so cancellation is looked for this often.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

pub struct Callback {
    server: Server,
    pub redirect_uri: String,
    pub state: String,
}

/// The browser's request, which waits for the outcome.
pub struct BrowserVisit(Request);

impl Callback {
    pub fn open(settings: &OAuth) -> Result<Callback> {
        let written = settings.redirect_uri.as_deref().unwrap_or("http://127.0.0.1/callback");
        let Some(url) = Url::parse(written).ok().filter(|url| url.is_loopback() && !url.is_https()) else {
            let cause = "oauth.redirectUri must be an http URL of localhost, 127.0.0.1 or [::1]";
            return Err(OAuthError::Settings(cause.to_owned()));
        };
        let (uri, address) = (url.uri(), url.address().unwrap_or(Ipv4Addr::LOCALHOST.into()));
        let port = uri.port_u16().or(settings.callback_port).unwrap_or(0);
        let unusable =
            |error| OAuthError::Callback(format!("the callback port {port} cannot be opened: {error}"));
        let server = Server::http((address, port)).map_err(unusable)?;
        // An issuer compares the text, so nothing is changed but a missing port.
        let redirect_uri = match (uri.port(), uri.host(), server.server_addr().to_ip()) {
            (None, Some(host), Some(open)) => written.replacen(host, &format!("{host}:{}", open.port()), 1),
            _ => written.to_owned(),
        };
        Ok(Callback { redirect_uri, server, state: crypto::token() })
    }

    /// Waits for the visit that has our `state`. Any page can send the browser here, so others change nothing.
    pub fn wait(&self, cancel: &Cancel) -> Result<BrowserVisit> {
        let deadline = Instant::now() + PATIENCE;
        let failure = |error| OAuthError::Callback(format!("the callback port failed: {error}"));
        while Instant::now() < deadline {
            if cancel.is_set() {
                return Err(OAuthError::Callback("the sign-in was called off".to_owned()));
            }
            let request = self.server.recv_timeout(POLL_INTERVAL).map_err(failure)?;
            let Some(visit) = request.map(BrowserVisit) else { continue };
            let state = visit.parameter("state").unwrap_or_default();
            if verify_slices_are_equal(state.as_bytes(), self.state.as_bytes()).is_ok() {
                return Ok(visit);
            }
            // Answering waits for whatever body the request has announced.
            let refusal = "This is not the sign-in that ToolFunnel is waiting for.";
            let _ = workers::run(move || visit.answer(400, refusal));
        }
        let minutes = PATIENCE.as_secs() / 60;
        Err(OAuthError::Callback(format!("no one completed the sign-in within {minutes} minutes")))
    }
}

impl BrowserVisit {
    pub fn parameter(&self, name: &str) -> Option<String> {
        form_value(self.0.url().split_once('?')?.1, name)
    }

    /// The page is plain text, so nothing that a server wrote can run in it.
    pub fn answer(self, status: u16, text: &str) {
        let _ = self.0.respond(Response::from_string(text).with_status_code(status));
    }
}
