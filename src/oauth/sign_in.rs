//! Signing in: the authorization code flow with PKCE, or a trial of the client credentials.

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use crossbeam_channel::{Receiver, select};

use super::OAuthError::{self, Server, Settings};
use super::callback::{BrowserVisit, Callback};
use super::client::OAuthClient;
use super::discovery::lists;
use super::store::StoredAccount;
use super::token::TokenSource;
use super::{Account, Challenge, web};
use crate::common::{Cancel, CancelGuard, crypto, workers};
use crate::home::expose::Grant;

const OFFLINE_ACCESS: &str = "offline_access";

/// A sign-in that completes on a thread of its own. Dropping this calls it off.
pub struct SignIn {
    /// For the person to open.
    pub url: String,
    outcome: Receiver<Result<(), OAuthError>>,
    _wanted: CancelGuard,
}

impl SignIn {
    /// Waits until the tokens are stored, the sign-in has failed, or `cancel` is set.
    pub fn wait(&self, cancel: &Cancel) -> Result<(), OAuthError> {
        let outcome = select! {
            recv(self.outcome) -> outcome => outcome.ok(),
            recv(cancel.signal()) -> _ => None,
        };
        outcome.unwrap_or_else(|| Err(OAuthError::Callback("the sign-in was called off".to_owned())))
    }
}

/// What is known to this sign-in alone.
struct Flow {
    terms: TokenSource,
    callback: Callback,
    verifier: String,
    /// The issuer has promised to name itself in its response (RFC 9207).
    needs_iss: bool,
}

impl Account {
    /// Begins a sign-in. `None` means that client credentials work, so that no person is needed.
    pub fn sign_in(self) -> Result<Option<SignIn>, OAuthError> {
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
        let (flow, url) = self.begin(&record, &challenge)?;
        let ((wanted, cancel), (report, outcome)) = (Cancel::new(), crossbeam_channel::bounded(1));
        let completing = move || drop(report.send(self.complete(flow, &cancel)));
        workers::thread("sign-in", completing).map_err(|error| OAuthError::Callback(error.to_string()))?;
        Ok(Some(SignIn { url, outcome, _wanted: wanted }))
    }

    fn begin(&self, record: &StoredAccount, challenge: &Challenge) -> Result<(Flow, String), OAuthError> {
        let found = self.discover(challenge)?;
        let (server, issuer) = (&found.server, &found.server.issuer);
        let no_pkce =
            format!("{issuer:.200} does not advertise PKCE with S256, without which a code can be stolen");
        match &server.code_challenge_methods_supported {
            None if self.remote.oauth.assume_pkce => {}
            None => {
                return Err(Server(format!(
                    "{no_pkce}. If you know that it supports S256, set oauth.assumePkce to true in the upstream's entry"
                )));
            }
            methods if !lists(methods.as_ref(), "S256") => return Err(Server(no_pkce)),
            Some(_) => {}
        }
        let endpoint = server
            .authorization_endpoint
            .as_ref()
            .ok_or_else(|| Server(format!("{issuer:.200} has no sign-in page")))?;
        let endpoint = self.web.admit(endpoint)?;
        self.web.admit(&server.token_endpoint)?;

        let earlier = record.terms.as_ref().filter(|terms| terms.issuer == *issuer);
        let mut scopes = self.scopes_for(&found, challenge, earlier.map_or(&[], |terms| &terms.scopes));
        scopes.retain(|scope| scope != OFFLINE_ACCESS);
        // By itself it would take the place of the issuer's default scopes.
        let is_offline = !scopes.is_empty() && lists(server.scopes_supported.as_ref(), OFFLINE_ACCESS);
        scopes.extend(is_offline.then(|| OFFLINE_ACCESS.to_owned()));

        let callback = Callback::open(&self.remote.oauth)?;
        let client = OAuthClient::obtain(&self.web, &self.remote.oauth, server, &callback.redirect_uri)?;
        let (terms, verifier) = (found.terms(client, scopes), crypto::hex(&crypto::random::<32>()));
        let query = web::encode_form(&[
            ("response_type", "code"),
            ("client_id", &terms.client.id),
            ("redirect_uri", &callback.redirect_uri),
            ("state", &callback.state),
            ("code_challenge", &BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.as_bytes()))),
            ("code_challenge_method", "S256"),
            ("resource", &terms.resource),
            ("scope", &terms.scopes.join(" ")),
            // OpenID Connect grants offline access only with this.
            ("prompt", if is_offline { "consent" } else { "" }),
        ]);
        let url =
            format!("{}{}{query}", endpoint.uri(), if endpoint.uri().query().is_some() { '&' } else { '?' });
        let needs_iss = server.authorization_response_iss_parameter_supported == Some(true);
        Ok((Flow { terms, callback, verifier, needs_iss }, url))
    }

    fn complete(&self, flow: Flow, cancel: &Cancel) -> Result<(), OAuthError> {
        let visit = flow.callback.wait(cancel)?;
        let outcome = self.redeem(&flow, &visit);
        match &outcome {
            Ok(()) => visit.answer(200, "ToolFunnel is signed in. You can close this page."),
            Err(cause) => visit.answer(400, &format!("ToolFunnel could not sign in: {cause}")),
        }
        outcome
    }

    fn redeem(
        &self,
        Flow { terms, callback, verifier, needs_iss }: &Flow,
        visit: &BrowserVisit,
    ) -> Result<(), OAuthError> {
        // This comes first, so that not even an error's text is taken from another issuer.
        if visit.parameter("iss").map_or(*needs_iss, |iss| iss != terms.issuer) {
            return Err(Server(format!(
                "the browser's answer does not name {} as its issuer (iss)",
                terms.issuer
            )));
        }
        if let Some(error) = visit.parameter("error") {
            let description = visit.parameter("error_description").map(|text| format!(": {text:.300}"));
            let complaint = format!("{error:.100}{}", description.unwrap_or_default());
            return Err(OAuthError::Refused { issuer: terms.issuer.clone(), complaint, is_final: true });
        }
        let code =
            visit.parameter("code").ok_or_else(|| Server("the browser's answer has no code".to_owned()))?;
        let grant = [
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("code_verifier", verifier),
            ("redirect_uri", &callback.redirect_uri),
        ];
        let tokens = self.request_tokens(terms, &grant)?;
        self.store.lock()?.write(&StoredAccount {
            terms: Some(terms.clone()),
            tokens: Some(tokens),
            ..StoredAccount::default()
        })
    }
}
