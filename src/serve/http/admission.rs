//! What is checked before anything is served: where a request is from, and its token. Refusals are logged.

use super::{AllowedHosts, Host, HttpRequest, Response};
use crate::auth::{Denial, TokenClaims};
use crate::common::http::Url;
use crate::common::{lock, text};
use crate::home::Config;
use crate::home::auth::AuthConfig;
use crate::os;
use crate::wire::{Json, Object};

/// RFC 9728. The resource's own path follows it.
const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

impl Host {
    /// The error is the whole response, which may also be the public metadata.
    pub(super) fn admit(
        &self,
        request: &HttpRequest,
        config: &Config,
    ) -> Result<Option<TokenClaims>, Response> {
        let auth = &config.auth;
        let allowed = if auth.enabled { AllowedHosts::Any(auth.resource()) } else { AllowedHosts::Loopback };
        if let Err(cause) = request.check_source(allowed) {
            self.record(request, 403, cause, None);
            return Err(Response::refusal(403, cause));
        }
        if request.path().starts_with(METADATA_PATH) {
            return Err(metadata(auth));
        }
        let admitted = self.authenticator.admit(config, request.header("authorization"));
        admitted.map_err(|denial| self.deny(request, auth, &denial))
    }

    fn deny(&self, request: &HttpRequest, auth: &AuthConfig, denial: &Denial) -> Response {
        let (status, error, cause, subject) = match denial {
            Denial::NoToken => (401, None, "send a token in the header Authorization: Bearer TOKEN", None),
            Denial::InvalidToken(cause) => (401, Some("invalid_token"), cause.as_str(), None),
            Denial::LacksScope(subject) => {
                (403, Some("insufficient_scope"), "the token lacks a required scope", Some(&**subject))
            }
            Denial::CannotCheck(cause) => {
                self.record(request, 503, cause, None);
                if lock(&self.last_complaint).replace(cause.clone()).as_ref() != Some(cause) {
                    os::note(format_args!("HTTP requests are refused: {cause}"));
                }
                return Response::refusal(503, "no token can be checked now; the gateway's stderr says why");
            }
        };
        self.record(request, status, cause, subject);
        let mut challenge = format!(r#"Bearer realm="{}""#, env!("CARGO_PKG_NAME"));
        for (name, value) in [
            ("error", error),
            ("error_description", error.and(Some(cause))),
            ("resource_metadata", metadata_url(request, auth).as_deref().filter(|_| auth.enabled)),
            ("scope", auth.enabled.then(|| auth.required_scopes.join(" ")).as_deref()),
        ] {
            if let Some(value) = value.filter(|value| !value.is_empty()) {
                challenge += &format!(", {name}={}", Json::of(value));
            }
        }
        let body = Object::of("error", error.unwrap_or("unauthorized")).with("error_description", cause);
        Response::json(status, body).with("WWW-Authenticate", &challenge)
    }

    fn record(&self, request: &HttpRequest, status: u16, cause: &str, subject: Option<&str>) {
        self.handle.journal().record("auth", None, || {
            let address = request.connection.socket().peer_addr().ok();
            Object::of("event", "deny")
                .with("status", status)
                .with("error", cause)
                .with("path", text::shorten(request.path(), 200))
                .with_some("address", address.map(|address| address.ip().to_string()))
                .with_some("subject", subject)
        });
    }
}

fn metadata(auth: &AuthConfig) -> Response {
    if !auth.enabled {
        return Response::refusal(404, "this server takes no OAuth tokens");
    }
    let scopes = Some(&auth.required_scopes).filter(|scopes| !scopes.is_empty());
    let metadata = Object::of("resource", auth.resource())
        .with("authorization_servers", vec![&auth.issuer])
        .with("bearer_methods_supported", vec!["header"])
        .with_some("scopes_supported", scopes.map(Json::of));
    Response::json(200, metadata)
}

/// Behind a proxy only the config says how clients reach us.
fn metadata_url(request: &HttpRequest, auth: &AuthConfig) -> Option<String> {
    let url = Url::parse(auth.resource()).ok().or_else(|| request.host())?;
    Some(format!("{}{METADATA_PATH}{}", url.origin(), url.path()))
}
