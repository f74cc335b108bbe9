//! Finds who issues an upstream's tokens: resource metadata (RFC 9728), then server metadata (RFC 8414, OIDC).

use serde::Deserialize;
use ureq::http::Method;

use super::OAuthError::{self, Server};
use super::client::OAuthClient;
use super::token::TokenSource;
use super::web::{self, SafeFetcher};
use super::{Account, Challenge};
use crate::common::http::{self, Url};
use crate::wire::{Json, Object};

pub struct Discovered {
    /// What the token is for, exactly as the server spells it.
    pub resource: String,
    pub scopes_supported: Vec<String>,
    pub server: IssuerMetadata,
}

#[derive(Deserialize)]
struct ResourceMetadata {
    resource: String,
    authorization_servers: Vec<String>,
    scopes_supported: Option<Vec<String>>,
}

/// An authorization server's metadata.
#[derive(Default, Deserialize)]
pub struct IssuerMetadata {
    pub issuer: String,
    pub token_endpoint: String,
    pub authorization_endpoint: Option<String>,
    pub registration_endpoint: Option<String>,
    pub revocation_endpoint: Option<String>,
    pub scopes_supported: Option<Vec<String>>,
    pub token_endpoint_auth_methods_supported: Option<Vec<String>>,
    pub code_challenge_methods_supported: Option<Vec<String>>,
    pub client_id_metadata_document_supported: Option<bool>,
    pub authorization_response_iss_parameter_supported: Option<bool>,
}

pub fn lists(list: Option<&Vec<String>>, wanted: &str) -> bool {
    list.is_some_and(|list| list.iter().any(|item| item == wanted))
}

impl Discovered {
    pub fn terms(&self, client: OAuthClient, scopes: Vec<String>) -> TokenSource {
        let IssuerMetadata { issuer, token_endpoint, revocation_endpoint, .. } = &self.server;
        TokenSource {
            issuer: issuer.clone(),
            resource: self.resource.clone(),
            token_endpoint: token_endpoint.clone(),
            revocation_endpoint: revocation_endpoint.clone(),
            client,
            scopes,
        }
    }
}

impl Account {
    /// What the upstream says to a harmless request with no token.
    pub(super) fn probe(&self) -> Result<Option<Challenge>, OAuthError> {
        let mut headers = Vec::from_iter(self.remote.headers.iter().map(|(name, value)| (&**name, &**value)));
        headers.extend([("accept", "application/json, text/event-stream"), ("content-type", web::JSON)]);
        let send = |url: &Url| match self.remote.is_sse {
            true => self.web.send(Method::GET, url, &headers, ()),
            false => {
                self.web.send(Method::POST, url, &headers, r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#)
            }
        };
        let admit = |moved: Url, _| {
            self.web
                .upstream
                .keep_origin(moved)
                .map_err(|moved| OAuthError::Server(format!("it redirects to {moved}")))
        };
        Ok(Challenge::of(&http::follow(&self.web.upstream, send, admit)?))
    }

    pub(super) fn discover(&self, challenge: &Challenge) -> Result<Discovered, OAuthError> {
        // The token would go there in the clear.
        self.web.admit(&self.remote.url)?;
        let found = match self.web.find_resource(challenge)? {
            Some(ResourceMetadata { resource, authorization_servers, scopes_supported }) => {
                let issuer = authorization_servers
                    .first()
                    .ok_or_else(|| Server("the server names no authorization server".to_owned()))?;
                let server = self.web.find_server(issuer, |named| named == issuer)?;
                let server = server
                    .ok_or_else(|| Server(format!("the issuer {issuer:.200} publishes no metadata")))?;
                Discovered { resource, scopes_supported: scopes_supported.unwrap_or_default(), server }
            }
            None => self.web.assume_own_origin()?,
        };
        // The upstream names the issuer, so it could name one that wants to steal the secret.
        match self.store.read().terms {
            Some(TokenSource { issuer, .. })
                if self.remote.oauth.client_id.is_some() && issuer != found.server.issuer =>
            {
                Err(Server(format!(
                    "the server has changed its issuer from {issuer} to {:.200}. If the configured client belongs \
                     there, run `toolfunnel logout` for this upstream first",
                    found.server.issuer
                )))
            }
            _ => Ok(found),
        }
    }

    /// What to ask for, on top of the scopes that are `held`.
    pub(super) fn scopes_for(
        &self,
        found: &Discovered,
        challenge: &Challenge,
        held: &[String],
    ) -> Vec<String> {
        match &self.remote.oauth.scopes {
            Some(configured) => configured.clone(),
            None if challenge.scopes.is_empty() => super::union(held, &found.scopes_supported),
            None => super::union(held, &challenge.scopes),
        }
    }
}

impl SafeFetcher {
    fn find_resource(&self, challenge: &Challenge) -> Result<Option<ResourceMetadata>, OAuthError> {
        let root = format!("{}/.well-known/oauth-protected-resource", self.upstream.origin());
        let mut places = vec![format!("{root}{}", self.upstream.path()), root];
        places.splice(..0, challenge.resource_metadata.clone());
        places.dedup();
        for place in places {
            let Some(document) = self.document(&place)? else { continue };
            let found: ResourceMetadata = decode(document, "resource metadata")?;
            if !covers(&found.resource, &self.upstream) {
                return Err(Server(format!(
                    "the server's metadata is for another resource, {:.200}",
                    found.resource
                )));
            }
            return Ok(Some(found));
        }
        Ok(None)
    }

    fn find_server(
        &self,
        issuer: &str,
        is_its_name: impl Fn(&str) -> bool,
    ) -> Result<Option<IssuerMetadata>, OAuthError> {
        let mut outcome = Ok(None);
        for place in http::metadata_places(&self.admit(issuer)?) {
            match self
                .document(&place)?
                .map(|document| decode::<IssuerMetadata>(document, "authorization server metadata"))
            {
                Some(Ok(server)) if is_its_name(&server.issuer) => return Ok(Some(server)),
                Some(Ok(IssuerMetadata { issuer: other, .. })) => {
                    outcome = Err(Server(format!(
                        "the metadata of {issuer:.200} is that of another issuer, {other:.200}"
                    )));
                }
                Some(Err(cause)) => outcome = Err(cause),
                None => {}
            }
        }
        outcome
    }

    /// A server of 2025-03-26 is its own issuer, with set paths unless it publishes others.
    fn assume_own_origin(&self) -> Result<Discovered, OAuthError> {
        let origin = self.upstream.origin();
        let published = self.find_server(&origin, |named| named.trim_end_matches('/') == origin)?;
        let server = published.unwrap_or_else(|| IssuerMetadata {
            issuer: origin.clone(),
            token_endpoint: format!("{origin}/token"),
            authorization_endpoint: Some(format!("{origin}/authorize")),
            registration_endpoint: Some(format!("{origin}/register")),
            code_challenge_methods_supported: Some(vec!["S256".to_owned()]),
            ..IssuerMetadata::default()
        });
        Ok(Discovered {
            resource: format!("{origin}{}", self.upstream.path()),
            scopes_supported: Vec::new(),
            server,
        })
    }
}

fn decode<T: serde::de::DeserializeOwned>(document: Object, what: &str) -> Result<T, OAuthError> {
    Json::from(document)
        .decode()
        .map_err(|error| Server(format!("the {what} cannot be read: {:.200}", error.to_string())))
}

/// Whether `resource` is `upstream` or a folder above it.
fn covers(resource: &str, upstream: &Url) -> bool {
    Url::parse(resource).is_ok_and(|resource| {
        let rest = upstream.path().strip_prefix(resource.path());
        resource.origin() == upstream.origin()
            && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resource_covers_only_what_is_at_or_below_it() {
        let upstream = Url::parse("https://a.example/team/mcp?key=1").unwrap();
        for resource in ["https://A.example:443", "https://a.example/team/", "https://a.example/team/mcp"] {
            assert!(covers(resource, &upstream), "{resource}");
        }
        for resource in
            ["https://a.example/te", "https://a.example/team/mcp/x", "http://a.example", "https://b.example"]
        {
            assert!(!covers(resource, &upstream), "{resource}");
        }
    }
}
