//! What comes before anything is served: where a request is from, and its token. Refusals are logged.

use std::sync::Arc;
use std::time::Duration;

use super::{AllowedHosts, Host, HttpRequest, Response};
use crate::auth::{Denial, TokenClaims};
use crate::common::http::Url;
use crate::common::{lock, text};
use crate::home::Config;
use crate::os;
use crate::wire::{Json, Object};

/// RFC 9728. The resource's own path follows it.
const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

/// The right to keep a stream open.
pub struct StreamAccess {
    host: Arc<Host>,
    authorization: Option<String>,
}

impl StreamAccess {
    /// Zero once the request that opened the stream would be refused.
    pub fn time_left(&self) -> Duration {
        match self.host.authenticator.admit(&self.host.handle.config(), self.authorization.as_deref()) {
            Ok(claims) => claims.map_or(Duration::MAX, |claims| claims.time_left()),
            Err(_) => Duration::ZERO,
        }
    }
}

impl Host {
    pub(super) fn stream_access(self: &Arc<Self>, request: &HttpRequest<'_>) -> StreamAccess {
        StreamAccess {
            host: Arc::clone(self),
            authorization: request.header("authorization").map(Into::into),
        }
    }

    /// The error is the whole response, which may also be the public metadata.
    pub(super) fn admit(
        &self,
        request: &HttpRequest<'_>,
        config: &Config,
    ) -> Result<Option<Arc<TokenClaims>>, Response> {
        let allowed = if config.auth.enabled {
            AllowedHosts::Any(config.auth.resource())
        } else {
            AllowedHosts::Loopback
        };
        if let Err(cause) = request.check_source(allowed) {
            self.record(request, 403, cause, None);
            return Err(Response::refusal(403, cause));
        }
        if request.path().starts_with(METADATA_PATH) {
            return Err(metadata(config));
        }
        let admitted = self.authenticator.admit(config, request.header("authorization").as_deref());
        admitted.map_err(|denial| self.deny(request, config, &denial))
    }

    fn deny(&self, request: &HttpRequest<'_>, config: &Config, denial: &Denial) -> Response {
        let (status, error, cause, claims) = match denial {
            Denial::NoToken => (401, None, "send a token in the header Authorization: Bearer TOKEN", None),
            Denial::InvalidToken(cause) => (401, Some("invalid_token"), cause.as_str(), None),
            Denial::LacksScope(claims) => {
                (403, Some("insufficient_scope"), "the token lacks a required scope", Some(&**claims))
            }
            Denial::CannotCheck(cause) => {
                self.record(request, 503, cause, None);
                if lock(&self.last_complaint).replace(cause.clone()).as_ref() != Some(cause) {
                    os::note(format_args!("HTTP requests are refused: {cause}"));
                }
                return Response::refusal(503, "no token can be checked now; the gateway's stderr says why");
            }
        };
        self.record(request, status, cause, claims);
        let body =
            Object::new().with("error", error.unwrap_or("unauthorized")).with("error_description", cause);
        let mut parameters = vec![("realm", env!("CARGO_PKG_NAME").to_owned())];
        parameters.extend(
            error
                .into_iter()
                .flat_map(|error| [("error", error.into()), ("error_description", cause.into())]),
        );
        if config.auth.enabled {
            parameters.extend([
                ("resource_metadata", metadata_url(request, config)),
                ("scope", config.auth.required_scopes.join(" ")),
            ]);
        }
        let filled = parameters.iter().filter(|(_, value)| !value.is_empty());
        let parameters: Vec<String> =
            filled.map(|(name, value)| format!("{name}={}", Json::of(value))).collect();
        Response::json(status, body).with("WWW-Authenticate", &format!("Bearer {}", parameters.join(", ")))
    }

    fn record(&self, request: &HttpRequest<'_>, status: u16, cause: &str, claims: Option<&TokenClaims>) {
        self.handle.journal().record("auth", None, || {
            Object::new()
                .with("event", "deny")
                .with("status", u64::from(status))
                .with("error", cause)
                .with("path", &*text::shorten(request.path(), 200))
                .with_some("address", request.address().map(|address| address.ip().to_string()))
                .with_some("subject", claims.map(|claims| &claims.subject))
        });
    }
}

fn metadata(config: &Config) -> Response {
    let auth = &config.auth;
    if !auth.enabled {
        return Response::refusal(404, "this server takes no OAuth tokens");
    }
    let metadata = Object::new()
        .with("resource", auth.resource())
        .with("authorization_servers", Json::of(&[&auth.issuer]))
        .with("bearer_methods_supported", Json::of(&["header"]))
        .with_some(
            "scopes_supported",
            (!auth.required_scopes.is_empty()).then(|| Json::of(&auth.required_scopes)),
        );
    Response::json(200, metadata)
}

/// Behind a proxy only the config says how clients reach us.
fn metadata_url(request: &HttpRequest<'_>, config: &Config) -> String {
    let own = || Url::parse(&format!("http://{}", request.header("host").unwrap_or_default()));
    let at = |url: Url| format!("{}{METADATA_PATH}{}", url.origin(), url.path());
    Url::parse(config.auth.resource()).or_else(|_| own()).map(at).unwrap_or_default()
}
