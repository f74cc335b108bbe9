//! The token endpoint, and revocation.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::client::{AuthMethod, OAuthClient};
use super::web::{self, JsonResponse};
use super::{Account, OAuthError, Result};
use crate::common::{since_1970, text};
use crate::home::Secrets;

/// A token is replaced this many seconds before its end, or halfway if its life is short.
const MARGIN: u64 = 30;

/// All that a token request needs. A refresh goes where the sign-in went, whatever the upstream says later.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TokenSource {
    pub issuer: String,
    pub resource: String,
    pub token_endpoint: String,
    pub revocation_endpoint: Option<String>,
    pub client: OAuthClient,
    /// Those that were asked for.
    pub scopes: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tokens {
    pub access: String,
    pub refresh: Option<String>,
    /// In seconds since 1970.
    pub renew_at: Option<u64>,
}

impl Tokens {
    pub fn is_due(&self) -> bool {
        self.renew_at.is_some_and(|renew_at| renew_at <= since_1970().as_secs())
    }
}

impl Account {
    pub(super) fn request_tokens(&self, terms: &TokenSource, grant: &[(&str, &str)]) -> Result<Tokens> {
        let form = [grant, &[("resource", &terms.resource)]].concat();
        let answer = self.post_as_client(&terms.token_endpoint, &terms.client, &form)?;
        let body = &answer.body;
        // Some issuers report an error with 200, so the body decides.
        let Some(access) = body.read("access_token").filter(|_| answer.status.is_success()) else {
            return Err(self.refusal(terms, &answer, grant));
        };
        if let Some(kind) = body.str("token_type").filter(|kind| !kind.eq_ignore_ascii_case("bearer")) {
            let cause = format!("{} gives tokens of the type {kind:.40}, not Bearer", terms.issuer);
            return Err(OAuthError::Server(cause));
        }
        let life = body.get("expires_in").and_then(|life| life.text().trim_matches('"').parse::<f64>().ok());
        let usable = life.map(|life| life as u64).map(|life| life - MARGIN.min(life / 2));
        let renew_at = usable.map(|seconds| since_1970().as_secs().saturating_add(seconds));
        Ok(Tokens { access, refresh: body.read("refresh_token"), renew_at })
    }

    /// RFC 7009. An issuer that takes back a refresh token takes the access token with it.
    pub(super) fn revoke(&self, terms: &TokenSource, tokens: &Tokens) -> Result<()> {
        let Some(endpoint) = &terms.revocation_endpoint else { return Ok(()) };
        let form = [("token", tokens.refresh.as_ref().unwrap_or(&tokens.access).as_str())];
        let answer = self.post_as_client(endpoint, &terms.client, &form)?;
        if answer.status.is_success() { Ok(()) } else { Err(self.refusal(terms, &answer, &form)) }
    }

    fn secret_of<'a>(&'a self, client: &'a OAuthClient) -> &'a str {
        client.secret.as_deref().or(self.remote.oauth.client_secret.as_deref()).unwrap_or_default()
    }

    fn post_as_client(
        &self,
        endpoint: &str,
        client: &OAuthClient,
        form: &[(&str, &str)],
    ) -> Result<JsonResponse> {
        let (id, secret) = (client.id.as_str(), self.secret_of(client));
        let credentials = format!("{}:{}", web::escape(id), web::escape(secret));
        let basic = format!("Basic {}", BASE64_STANDARD.encode(credentials));
        let (mut form, mut headers) =
            (form.to_vec(), vec![("content-type", "application/x-www-form-urlencoded")]);
        match client.proof {
            AuthMethod::Nothing => form.push(("client_id", id)),
            AuthMethod::Post => form.extend([("client_id", id), ("client_secret", secret)]),
            AuthMethod::Basic => headers.push(("authorization", &basic)),
        }
        self.web.post(endpoint, &headers, &web::encode_form(&form))
    }

    /// Masks the secrets in `form`, since an issuer may quote what it was sent.
    fn refusal(&self, terms: &TokenSource, answer: &JsonResponse, form: &[(&str, &str)]) -> OAuthError {
        let mut secrets = Secrets::default();
        secrets.add(self.secret_of(&terms.client));
        let is_secret = |name: &str| ["code", "code_verifier", "refresh_token", "token"].contains(&name);
        form.iter().filter(|(name, _)| is_secret(name)).for_each(|(_, value)| secrets.add(value));
        let is_temporary = |error: &str| ["server_error", "temporarily_unavailable"].contains(&error);
        OAuthError::Refused {
            issuer: terms.issuer.clone(),
            complaint: text::shorten(&secrets.mask(&answer.complaint()), 300).into_owned(),
            is_final: matches!(answer.status.as_u16(), 200 | 400 | 401 | 403)
                && answer.body.str("error").is_some_and(|error| !is_temporary(&error)),
        }
    }
}
