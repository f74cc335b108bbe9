//! Who we are to an authorization server: a configured client, a metadata document, or one registered on the spot.

use serde::{Deserialize, Serialize};

use super::discovery::{Server, lists};
use super::web::{self, Web};
use crate::common::http::Url;
use crate::common::text;
use crate::home::expose::OAuth;
use crate::wire::{Json, Object};

#[derive(Clone, Serialize, Deserialize)]
pub struct Client {
    pub id: String,
    /// Only one that registration gave us. A configured secret stays in the configuration.
    pub secret: Option<String>,
    pub proof: Proof,
}

/// How a client proves itself at the token endpoint.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Proof {
    #[serde(rename = "none")]
    Nothing,
    #[serde(rename = "client_secret_basic")]
    Basic,
    #[serde(rename = "client_secret_post")]
    Post,
}

impl Proof {
    /// The first of `preferred` that `server` takes. By RFC 8414, one that does not say takes `Basic`.
    fn choose(server: &Server, preferred: [Proof; 3]) -> Proof {
        let offered = server.token_endpoint_auth_methods_supported.as_ref();
        let is_offered = |proof: &Proof| Json::of(proof).as_str().is_some_and(|name| lists(offered, &name));
        preferred.into_iter().find(is_offered).unwrap_or(Proof::Basic)
    }
}

impl Client {
    pub fn configured(settings: &OAuth, server: &Server) -> Option<Client> {
        let proof = match settings.client_secret {
            Some(_) => Proof::choose(server, [Proof::Basic, Proof::Post, Proof::Nothing]),
            None => Proof::Nothing,
        };
        Some(Client { id: settings.client_id.clone()?, secret: None, proof })
    }

    /// A client that can be sent back to `redirect_uri`.
    pub fn obtain(
        web: &Web,
        settings: &OAuth,
        server: &Server,
        redirect_uri: &str,
    ) -> Result<Client, String> {
        if let Some(client) = Client::configured(settings, server) {
            return Ok(client);
        }
        let document = settings.client_metadata_url.as_ref();
        match (
            document.filter(|_| server.client_id_metadata_document_supported == Some(true)),
            &server.registration_endpoint,
        ) {
            (Some(id), _) if Url::parse(id).is_ok_and(|url| url.is_https() && url.uri().path() != "/") => {
                Ok(Client { id: id.clone(), secret: None, proof: Proof::Nothing })
            }
            (Some(_), _) => Err(r#""clientMetadataUrl" must be an https URL with a path"#.to_owned()),
            (None, Some(endpoint)) => Client::register(web, server, endpoint, redirect_uri),
            (None, None) => Err(format!(
                r#"{:.200} does not register clients. Register one there, and set "clientId" and "callbackPort" in the upstream's "oauth""#,
                server.issuer
            )),
        }
    }

    /// Each sign-in registers anew (RFC 7591), since its port is new and an old client may have been deleted.
    fn register(web: &Web, server: &Server, endpoint: &str, redirect_uri: &str) -> Result<Client, String> {
        let asked = Proof::choose(server, [Proof::Nothing, Proof::Basic, Proof::Post]);
        let request = Object::new()
            .with("client_name", "ToolFunnel")
            .with("application_type", "native")
            .with("redirect_uris", Json::of(&[redirect_uri]))
            .with("grant_types", Json::of(&["authorization_code", "refresh_token"]))
            .with("response_types", Json::of(&["code"]))
            .with("token_endpoint_auth_method", Json::of(&asked));
        let answer = web.post(endpoint, web::JSON, None, Json::from(request).text())?;
        let granted = answer.body.clone().filter(|_| answer.status.is_success()).unwrap_or_default();
        let id = granted.read("client_id").ok_or_else(|| {
            format!(
                "{:.200} did not register us as a client: {}",
                server.issuer,
                text::shorten(&answer.complaint(), 300)
            )
        })?;
        let secret = granted.read::<String>("client_secret").filter(|secret| !secret.is_empty());
        let proof = secret
            .as_ref()
            .map_or(Proof::Nothing, |_| granted.read("token_endpoint_auth_method").unwrap_or(asked));
        Ok(Client { id, secret, proof })
    }
}
