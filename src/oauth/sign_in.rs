//! Signing in: the authorization code flow with PKCE, or a trial of the client credentials.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::OAuthError::{self, Server, Settings};
use super::callback::{BrowserVisit, Callback};
use super::discovery::{IssuerMetadata, lists};
use super::store::StoredAccount;
use super::token::TokenSource;
use super::{Account, Challenge, Result, web};
use crate::common::{Cancel, crypto};
use crate::home::expose::Grant;

const OFFLINE_ACCESS: &str = "offline_access";

/// A sign-in that waits for the person's browser. Dropping it closes the callback port.
pub struct SignIn {
    /// For the person to open.
    pub url: String,
    account: Account,
    terms: TokenSource,
    callback: Callback,
    verifier: String,
    /// The issuer has promised to name itself in its response (RFC 9207).
    needs_iss: bool,
}

impl Account {
    /// Begins a sign-in. `None` means that client credentials work, so that no person is needed.
    pub fn sign_in(self) -> Result<Option<SignIn>> {
        if self.has_own_credentials() {
            let cause =
                "its entry sets the Authorization header or has a password in its URL; remove that first";
            return Err(Settings(cause.to_owned()));
        }
        let record = self.store.read();
        let challenge = record.challenge.joined(&self.probe()?.unwrap_or_default());
        if self.remote.oauth.grant == Grant::ClientCredentials {
            return self.sign_in_as_client(&challenge, &[]).map(|_| None);
        }
        // Fails now if the tokens could not be stored later.
        drop(self.store.lock()?);
        self.begin(record.terms, &challenge).map(Some)
    }

    fn begin(self, earlier: Option<TokenSource>, challenge: &Challenge) -> Result<SignIn> {
        let (resource, server) = self.discover(challenge)?;
        self.check_pkce(&server)?;
        let no_page = || Server(format!("{:.200} has no sign-in page", server.issuer));
        let page = self.web.admit(server.authorization_endpoint.as_ref().ok_or_else(no_page)?)?;
        self.web.admit(&server.token_endpoint)?;

        let held = earlier.filter(|terms| terms.issuer == server.issuer).map(|terms| terms.scopes);
        let mut scopes = self.scopes_for(&resource, challenge, &held.unwrap_or_default());
        scopes.retain(|scope| scope != OFFLINE_ACCESS);
        // By itself it would take the place of the issuer's default scopes.
        let is_offline = !scopes.is_empty() && lists(&server.scopes_supported, OFFLINE_ACCESS);
        scopes.extend(is_offline.then(|| OFFLINE_ACCESS.to_owned()));

        let callback = Callback::open(&self.remote.oauth)?;
        let client = self.client_at(&server, &callback.redirect_uri)?;
        let terms = server.token_source(&resource, client, scopes);
        let verifier = crypto::hex(&crypto::random::<32>());
        let query = web::encode_form(&[
            ("response_type", "code"),
            ("client_id", &terms.client.id),
            ("redirect_uri", &callback.redirect_uri),
            ("state", &callback.state),
            ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(hmac_sha256::Hash::hash(verifier.as_bytes()))),
            ("code_challenge_method", "S256"),
            ("resource", &terms.resource),
            ("scope", &terms.scopes.join(" ")),
            // OpenID Connect grants offline access only with this.
            ("prompt", if is_offline { "consent" } else { "" }),
        ]);
        let url = format!("{}{}{query}", page.uri(), if page.uri().query().is_some() { '&' } else { '?' });
        let needs_iss = server.authorization_response_iss_parameter_supported == Some(true);
        Ok(SignIn { url, account: self, terms, callback, verifier, needs_iss })
    }

    fn check_pkce(&self, server: &IssuerMetadata) -> Result<()> {
        let advice = match &server.code_challenge_methods_supported {
            methods if lists(methods, "S256") => return Ok(()),
            None if self.remote.oauth.assume_pkce => return Ok(()),
            None => {
                ". If you know that it supports S256, set oauth.assumePkce to true in the upstream's entry"
            }
            Some(_) => "",
        };
        let cause = "does not advertise PKCE with S256, without which a code can be stolen";
        Err(Server(format!("{:.200} {cause}{advice}", server.issuer)))
    }
}

impl SignIn {
    /// Waits until the tokens are stored, the sign-in has failed, or `cancel` is set.
    pub fn wait(&self, cancel: &Cancel) -> Result<()> {
        let visit = self.callback.wait(cancel)?;
        let outcome = self.redeem(&visit);
        match &outcome {
            Ok(()) => visit.answer(200, "ToolFunnel is signed in. You can close this page."),
            Err(cause) => visit.answer(400, &format!("ToolFunnel could not sign in: {cause}")),
        }
        outcome
    }

    fn redeem(&self, visit: &BrowserVisit) -> Result<()> {
        let (issuer, store) = (self.terms.issuer.clone(), &self.account.store);
        // This comes first, so that not even an error's text is taken from another issuer.
        if visit.parameter("iss").map_or(self.needs_iss, |iss| iss != issuer) {
            return Err(Server(format!("the browser's answer does not name {issuer} as its issuer (iss)")));
        }
        if let Some(error) = visit.parameter("error") {
            let description = visit.parameter("error_description").map(|text| format!(": {text:.300}"));
            let complaint = format!("{error:.100}{}", description.unwrap_or_default());
            return Err(OAuthError::Refused { issuer, complaint, is_final: true });
        }
        let code =
            visit.parameter("code").ok_or_else(|| Server("the browser's answer has no code".to_owned()))?;
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("code_verifier", &self.verifier),
            ("redirect_uri", &self.callback.redirect_uri),
        ];
        let (terms, tokens) =
            (Some(self.terms.clone()), Some(self.account.request_tokens(&self.terms, &grant)?));
        store.write(store.lock()?, &StoredAccount { terms, tokens, challenge: Challenge::default() })
    }
}
