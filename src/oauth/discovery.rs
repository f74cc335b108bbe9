//! Finds who issues an upstream's tokens: resource metadata (RFC 9728), then server metadata (RFC 8414, OIDC).

use serde::Deserialize;
use ureq::http::Method;

use super::OAuthError::{self, Server};
use super::client::OAuthClient;
use super::token::TokenSource;
use super::web::{self, SafeFetcher};
use super::{Account, Challenge, Result, union};
use crate::common::http::{self, Url};
use crate::wire::{Json, Object};

#[derive(Deserialize)]
pub struct ResourceMetadata {
    /// What the token is for, exactly as the server spells it.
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

pub fn lists(list: &Option<Vec<String>>, wanted: &str) -> bool {
    list.iter().flatten().any(|item| item == wanted)
}

impl IssuerMetadata {
    pub fn token_source(
        &self,
        of: &ResourceMetadata,
        client: OAuthClient,
        scopes: Vec<String>,
    ) -> TokenSource {
        TokenSource {
            issuer: self.issuer.clone(),
            resource: of.resource.clone(),
            token_endpoint: self.token_endpoint.clone(),
            revocation_endpoint: self.revocation_endpoint.clone(),
            client,
            scopes,
        }
    }
}

impl Account {
    /// What the upstream says to a harmless request with no token.
    pub(super) fn probe(&self) -> Result<Option<Challenge>> {
        const PING: &str = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;
        let (web, upstream) = (&self.web, &self.web.upstream);
        let mut headers = Vec::from_iter(self.remote.headers.iter().map(|(name, value)| (&**name, &**value)));
        headers.extend([("accept", "application/json, text/event-stream"), ("content-type", web::JSON)]);
        let send = |url: &Url| match self.remote.is_sse {
            true => web.send(Method::GET, url, &headers, ()),
            false => web.send(Method::POST, url, &headers, PING),
        };
        let admit =
            |moved, _| upstream.keep_origin(moved).map_err(|to| Server(format!("it redirects to {to}")));
        Ok(Challenge::of(&http::follow(upstream, send, admit)?))
    }

    pub(super) fn discover(&self, challenge: &Challenge) -> Result<(ResourceMetadata, IssuerMetadata)> {
        let (web, settings) = (&self.web, &self.remote.oauth);
        // A token must not be sent there unencrypted.
        web.admit(&self.remote.url)?;
        let published = web.find_resource(challenge)?;
        let listed = published.as_ref().map(|published| &published.authorization_servers[..]);
        let server = match (&settings.issuer, listed) {
            (Some(issuer), _) => web.find_configured_issuer(issuer, listed.unwrap_or_default())?,
            (None, Some([issuer, ..])) => {
                web.find_issuer(issuer, issuer)?.ok_or_else(|| no_metadata(issuer))?
            }
            (None, Some([])) => return Err(Server("the server names no authorization server".to_owned())),
            (None, None) => web.assume_own_origin()?,
        };
        // The upstream names the issuer, so it could name one that wants to steal the secret.
        let earlier = self.store.read().terms.map(|terms| terms.issuer);
        let other = earlier.filter(|earlier| *earlier != server.issuer);
        if let (Some(earlier), Some(_)) = (other, &settings.client_id) {
            return Err(Server(format!(
                "the server has changed its issuer from {earlier} to {:.200}. If the configured client belongs \
                 there, run `toolfunnel logout` for this upstream first",
                server.issuer
            )));
        }
        let resource = format!("{}{}", web.upstream.origin(), web.upstream.path());
        let assumed =
            ResourceMetadata { resource, authorization_servers: Vec::new(), scopes_supported: None };
        Ok((published.unwrap_or(assumed), server))
    }

    /// What to ask for, on top of the scopes that are `held`.
    pub(super) fn scopes_for(
        &self,
        of: &ResourceMetadata,
        asked: &Challenge,
        held: &[String],
    ) -> Vec<String> {
        match &self.remote.oauth.scopes {
            Some(configured) => configured.clone(),
            None if asked.scopes.is_empty() => {
                union(held, of.scopes_supported.as_deref().unwrap_or_default())
            }
            None => union(held, &asked.scopes),
        }
    }
}

impl SafeFetcher {
    fn find_resource(&self, challenge: &Challenge) -> Result<Option<ResourceMetadata>> {
        let root = format!("{}/.well-known/oauth-protected-resource", self.upstream.origin());
        let mut places = vec![format!("{root}{}", self.upstream.path()), root];
        places.splice(..0, challenge.resource_metadata.clone());
        places.dedup();
        for place in places {
            let Some(document) = self.document(&place)? else { continue };
            let found: ResourceMetadata = decode(document, "resource metadata")?;
            if !covers(&found.resource, &self.upstream) {
                let other = found.resource;
                return Err(Server(format!("the server's metadata is for another resource, {other:.200}")));
            }
            return Ok(Some(found));
        }
        Ok(None)
    }

    /// The metadata that is published under `at`. It must be that of `issuer`, apart from a slash at the end.
    fn find_issuer(&self, at: &str, issuer: &str) -> Result<Option<IssuerMetadata>> {
        let mut outcome = Ok(None);
        for place in http::metadata_places(&self.admit(at)?) {
            let Some(document) = self.document(&place)? else { continue };
            outcome = match decode::<IssuerMetadata>(document, "authorization server metadata") {
                Ok(found) if found.issuer.trim_end_matches('/') == issuer.trim_end_matches('/') => {
                    return Ok(Some(found));
                }
                Ok(IssuerMetadata { issuer: other, .. }) => Err(Server(format!(
                    "the metadata of {issuer:.200} is that of another issuer, {other:.200}. If you trust that one, \
                     set it as oauth.issuer in the upstream's entry"
                ))),
                Err(error) => Err(error),
            };
        }
        outcome
    }

    /// Some issuers publish their metadata only at a URL that the upstream lists. Such a URL must have the issuer's
    /// origin, since anyone else could publish the issuer's name with endpoints of their own.
    fn find_configured_issuer(&self, issuer: &str, listed: &[String]) -> Result<IssuerMetadata> {
        let origin = self.admit(issuer)?.origin();
        let nearby = listed.iter().find(|at| Url::parse(at).is_ok_and(|at| at.origin() == origin));
        let found = match (self.find_issuer(issuer, issuer), nearby) {
            (Ok(None) | Err(_), Some(at)) => self.find_issuer(at, issuer)?,
            (found, _) => found?,
        };
        found.ok_or_else(|| no_metadata(issuer))
    }

    /// A server of 2025-03-26 is its own issuer, with fixed paths unless it publishes others.
    fn assume_own_origin(&self) -> Result<IssuerMetadata> {
        let origin = self.upstream.origin();
        Ok(self.find_issuer(&origin, &origin)?.unwrap_or_else(|| IssuerMetadata {
            issuer: origin.clone(),
            token_endpoint: format!("{origin}/token"),
            authorization_endpoint: Some(format!("{origin}/authorize")),
            registration_endpoint: Some(format!("{origin}/register")),
            code_challenge_methods_supported: Some(vec!["S256".to_owned()]),
            ..IssuerMetadata::default()
        }))
    }
}

fn no_metadata(issuer: &str) -> OAuthError {
    Server(format!("the issuer {issuer:.200} publishes no metadata"))
}

fn decode<T: serde::de::DeserializeOwned>(document: Object, what: &str) -> Result<T> {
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
