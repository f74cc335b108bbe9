//! Who we are to an authorization server: a configured client, a metadata document, or one registered on the spot.

use serde::{Deserialize, Serialize};

use super::OAuthError::{Server, Settings};
use super::discovery::{IssuerMetadata, lists};
use super::{Account, Result, web};
use crate::common::http::Url;
use crate::home::expose::OAuth;
use crate::wire::{Json, Object};

#[derive(Clone, Serialize, Deserialize)]
pub struct OAuthClient {
    pub id: String,
    /// Only one that registration gave us. A configured secret stays in the configuration.
    pub secret: Option<String>,
    pub proof: AuthMethod,
}

/// How a client proves itself at the token endpoint.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum AuthMethod {
    #[serde(rename = "none")]
    Nothing,
    #[serde(rename = "client_secret_basic")]
    Basic,
    #[serde(rename = "client_secret_post")]
    Post,
}

impl AuthMethod {
    /// The first of `preferred` that `server` takes. By RFC 8414, one that does not say takes `Basic`.
    fn choose(server: &IssuerMetadata, preferred: [AuthMethod; 3]) -> AuthMethod {
        let offered = &server.token_endpoint_auth_methods_supported;
        let is_offered =
            |proof: &AuthMethod| Json::of(proof).as_str().is_some_and(|name| lists(offered, &name));
        preferred.into_iter().find(is_offered).unwrap_or(AuthMethod::Basic)
    }
}

impl OAuthClient {
    pub fn configured(settings: &OAuth, server: &IssuerMetadata) -> Option<OAuthClient> {
        let proof = match settings.client_secret {
            Some(_) => AuthMethod::choose(server, [AuthMethod::Basic, AuthMethod::Post, AuthMethod::Nothing]),
            None => AuthMethod::Nothing,
        };
        Some(OAuthClient { id: settings.client_id.clone()?, secret: None, proof })
    }
}

impl Account {
    /// A client that can be sent back to `redirect_uri`.
    pub(super) fn client_at(&self, server: &IssuerMetadata, redirect_uri: &str) -> Result<OAuthClient> {
        if let Some(client) = OAuthClient::configured(&self.remote.oauth, server) {
            return Ok(client);
        }
        let takes_documents = server.client_id_metadata_document_supported == Some(true);
        let document = self.remote.oauth.client_metadata_url.as_ref().filter(|_| takes_documents);
        match (document, &server.registration_endpoint) {
            (Some(id), _) if Url::parse(id).is_ok_and(|url| url.is_https() && url.uri().path() != "/") => {
                Ok(OAuthClient { id: id.clone(), secret: None, proof: AuthMethod::Nothing })
            }
            (Some(_), _) => {
                Err(Settings(r#""clientMetadataUrl" must be an https URL with a path"#.to_owned()))
            }
            (None, Some(endpoint)) => self.register(server, endpoint, redirect_uri),
            (None, None) => Err(Settings(format!(
                r#"{:.200} does not register clients. Register one there, and set "clientId" and "redirectUri" in the upstream's "oauth""#,
                server.issuer
            ))),
        }
    }

    /// Each sign-in registers anew (RFC 7591), since its port is new and an old client may have been deleted.
    fn register(&self, server: &IssuerMetadata, url: &str, redirect_uri: &str) -> Result<OAuthClient> {
        let asked = AuthMethod::choose(server, [AuthMethod::Nothing, AuthMethod::Basic, AuthMethod::Post]);
        let request = Object::of("client_name", "ToolFunnel")
            .with("application_type", "native")
            .with("redirect_uris", vec![redirect_uri])
            .with("grant_types", vec!["authorization_code", "refresh_token"])
            .with("response_types", vec!["code"])
            .with("token_endpoint_auth_method", Json::of(&asked));
        let answer = self.web.post(url, &[("content-type", web::JSON)], Json::from(request).text())?;
        let Some(id) = answer.body.read("client_id").filter(|_| answer.status.is_success()) else {
            let (issuer, complaint) = (&server.issuer, answer.complaint());
            return Err(Server(format!("{issuer:.200} did not register us as a client: {complaint:.300}")));
        };
        let secret = answer.body.read::<String>("client_secret").filter(|secret| !secret.is_empty());
        let granted = answer.body.read("token_endpoint_auth_method").unwrap_or(asked);
        Ok(OAuthClient { id, proof: if secret.is_some() { granted } else { AuthMethod::Nothing }, secret })
    }
}
