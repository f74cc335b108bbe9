//! The OAuth client: signing in to a remote upstream, and keeping its token fresh.
//!
//! Only [`Account::sign_in`] involves a person. A gateway reads what that stored, refreshes it, and notes what a
//! server asks for beyond it, so that the next sign-in can ask for that too.

mod callback;
mod challenge;
mod client;
mod discovery;
mod error;
mod sign_in;
mod store;
mod token;
mod web;

use std::sync::Mutex;

pub use self::challenge::Challenge;
use self::client::OAuthClient;
pub use self::error::OAuthError;
pub use self::sign_in::SignIn;
use self::store::{Store, StoredAccount};
use self::token::{TokenSource, Tokens};
use self::web::SafeFetcher;
use crate::common::http::{HttpError, Url};
use crate::common::lock;
use crate::home::Home;
use crate::home::expose::{Grant, Remote};

type Result<T, E = OAuthError> = std::result::Result<T, E>;

/// The id of the upstream that `toolfunnel --url` serves.
pub const ONE_OFF_ID: &str = "wrapped";

/// Our sign-in to one upstream. Its methods may wait for the network and for other gateways.
pub struct Account {
    remote: Remote,
    web: SafeFetcher,
    store: Store,
    /// What the user should run to sign in.
    command: String,
    /// A token from client credentials is not stored: another can be fetched at any time, even in a read-only home.
    client_tokens: Mutex<Option<(TokenSource, Tokens)>>,
}

impl Account {
    pub fn new(home: &Home, remote: &Remote) -> Result<Account, HttpError> {
        let name = if remote.id == ONE_OFF_ID { "URL".to_owned() } else { shell_word(&remote.id) };
        let folder = shell_word(&home.root().to_string_lossy());
        Ok(Account {
            web: SafeFetcher { upstream: Url::parse(&remote.url)?, tls: remote.tls.clone() },
            store: Store::new(home, remote),
            command: format!("toolfunnel login {name} --config-dir {folder}"),
            client_tokens: Mutex::default(),
            remote: remote.clone(),
        })
    }

    /// Whether the entry sets the `Authorization` header itself, so that no token of ours can be sent.
    pub fn has_own_credentials(&self) -> bool {
        self.remote.headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization"))
            || self.web.upstream.has_credentials()
    }

    /// Whether a token is stored that is still good, or can be refreshed, as far as we can tell.
    pub fn is_signed_in(&self) -> bool {
        self.store.read().tokens.is_some_and(|tokens| tokens.refresh.is_some() || !tokens.is_due())
    }

    /// Forgets the sign-in. The inner error says why its issuer could not be told so.
    pub fn sign_out(&self) -> Result<Result<()>> {
        let StoredAccount { terms, tokens, .. } = self.store.remove()?;
        Ok(terms.zip(tokens).map_or(Ok(()), |(terms, tokens)| self.revoke(&terms, &tokens)))
    }

    /// The token to send, if there is one.
    pub fn token(&self) -> Result<Option<String>> {
        if self.remote.oauth.grant == Grant::ClientCredentials {
            let mut client_tokens = lock(&self.client_tokens);
            if let Some((terms, tokens)) = client_tokens.as_mut().filter(|(_, tokens)| tokens.is_due()) {
                *tokens = self.ask_as_client(terms)?;
            }
            return Ok(client_tokens.as_ref().map(|(_, tokens)| tokens.access.clone()));
        }
        match self.store.read().tokens {
            Some(tokens) if tokens.is_due() && tokens.refresh.is_some() => self.refresh(&tokens.access),
            tokens => Ok(tokens.map(|tokens| tokens.access)),
        }
    }

    /// A token to try in place of the one that was answered with `challenge`.
    pub fn replace(&self, rejected: Option<&str>, challenge: &Challenge) -> Result<Option<String>> {
        if self.remote.oauth.grant == Grant::ClientCredentials {
            let mut client_tokens = lock(&self.client_tokens);
            if client_tokens.as_ref().is_none_or(|(_, tokens)| Some(tokens.access.as_str()) == rejected) {
                let held = client_tokens.as_ref().map_or(&[][..], |(terms, _)| &terms.scopes);
                *client_tokens = Some(self.sign_in_as_client(challenge, held)?);
            }
            return Ok(client_tokens.as_ref().map(|(_, tokens)| tokens.access.clone()));
        }
        match self.store.read().tokens {
            Some(tokens) if Some(tokens.access.as_str()) != rejected => Ok(Some(tokens.access)),
            // A refresh cannot add scopes.
            Some(tokens) if !challenge.lacks_scope => self.refresh(&tokens.access),
            _ => Ok(None),
        }
    }

    /// Records a challenge that no token of ours meets, and says what to do. It completes "the upstream …".
    pub fn advise(&self, challenge: &Challenge) -> String {
        let (scopes, command, record) = (challenge.scopes.join(" "), &self.command, self.store.read());
        let settings = &self.remote.oauth;
        let is_covered_by = |held: &[String]| challenge.scopes.iter().all(|scope| held.contains(scope));
        match (settings.grant, challenge.lacks_scope) {
            (Grant::ClientCredentials, true) => {
                format!("wants the scope {scopes:?}, which its client credentials do not get")
            }
            (Grant::ClientCredentials, false) => {
                "refused the token that its client credentials get".to_owned()
            }
            (_, true) if !settings.scopes.as_deref().is_none_or(is_covered_by) => {
                format!(r#"wants the scope {scopes:?}, which the "scopes" in its entry leave out"#)
            }
            (_, true) if is_covered_by(record.terms.as_ref().map_or(&[], |terms| &terms.scopes)) => format!(
                "wants more than this account was granted (scope {scopes:?}), so another sign-in will not help"
            ),
            (_, lacks_scope) => {
                if record.challenge.joined(challenge) != record.challenge {
                    // In a read-only home there is no signing in either, and `login` will say so.
                    let _ = self.store.change(|record| record.challenge = record.challenge.joined(challenge));
                }
                match (lacks_scope, self.remote.headers.is_empty()) {
                    (true, _) => format!("needs sign-in for the scope {scopes:?}: run `{command}`"),
                    (false, true) => format!("needs sign-in: run `{command}`"),
                    (false, false) => {
                        format!("needs sign-in: check the key in its headers, or run `{command}`")
                    }
                }
            }
        }
    }

    /// A refresh token may work only once, so it is read, spent and replaced under the lock.
    fn refresh(&self, stale: &str) -> Result<Option<String>> {
        let (lock, mut record) = (self.store.lock()?, self.store.read());
        let (Some(terms), Some(tokens)) = (&record.terms, record.tokens) else { return Ok(None) };
        if tokens.access != stale {
            return Ok(Some(tokens.access));
        }
        let Some(refresh) = tokens.refresh else { return Ok(None) };
        let grant = [("grant_type", "refresh_token"), ("refresh_token", &refresh)];
        record.tokens = match self.request_tokens(terms, &grant) {
            Ok(fresh) => Some(Tokens { refresh: fresh.refresh.or(Some(refresh)), ..fresh }),
            Err(OAuthError::Refused { is_final: true, .. }) => None,
            Err(error) => return Err(error),
        };
        self.store.write(lock, &record)?;
        Ok(record.tokens.map(|tokens| tokens.access))
    }

    fn sign_in_as_client(&self, challenge: &Challenge, held: &[String]) -> Result<(TokenSource, Tokens)> {
        let (resource, server) = self.discover(challenge)?;
        let client = OAuthClient::configured(&self.remote.oauth, &server).expect("the entry was checked");
        let terms = server.token_source(&resource, client, self.scopes_for(&resource, challenge, held));
        let tokens = self.ask_as_client(&terms)?;
        // This records which issuer got the secret. A read-only home cannot, and works all the same.
        if self.store.read().terms.is_none() {
            let _ = self.store.change(|record| record.terms = Some(terms.clone()));
        }
        Ok((terms, tokens))
    }

    fn ask_as_client(&self, terms: &TokenSource) -> Result<Tokens> {
        let form = [("grant_type", "client_credentials"), ("scope", &terms.scopes.join(" "))];
        self.request_tokens(terms, &form)
    }
}

/// `first`, and then what is new in `more`.
fn union(first: &[String], more: &[String]) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    first.iter().chain(more).filter(|scope| seen.insert(*scope)).cloned().collect()
}

fn shell_word(text: &str) -> String {
    let is_plain = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"/._-".contains(&byte));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
