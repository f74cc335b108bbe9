//! Checks one issuer's tokens, and remembers those that passed, so that each signature is checked once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jsonwebtoken::errors::{Error, ErrorKind};
use jsonwebtoken::{Header, Validation};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Denial;
use super::keys::{KeySet, Keys};
use crate::common::{crypto, lock, since_1970};
use crate::home::auth::AuthConfig;

const REMEMBERED_TOKENS: usize = 10_000;
const EXPIRED: &str = "the token has expired";

/// What a valid token says.
pub struct TokenClaims {
    pub subject: String,
    pub scopes: Vec<String>,
    /// Since the epoch, with the clock tolerance added.
    ends: Duration,
}

impl TokenClaims {
    pub fn time_left(&self) -> Duration {
        self.ends.saturating_sub(since_1970())
    }
}

#[derive(Deserialize)]
struct RawClaims {
    exp: Option<f64>,
    sub: Option<String>,
    scope: Option<Scopes>,
    scp: Option<Scopes>,
    /// Binds the token to a key that its holder has to prove.
    cnf: Option<IgnoredAny>,
    #[serde(flatten)]
    others: serde_json::Map<String, serde_json::Value>,
}

impl RawClaims {
    /// An ID token says who signed in to a client, and grants nothing. Its audience is that client's id, which
    /// with Entra is also ours. So for an audience that is no URI, a token must show that it is an access token.
    fn may_be_id_token(&self, header: &Header, audience: &str) -> bool {
        let has = |names: &[&str]| names.iter().any(|name| self.others.contains_key(*name));
        let claim = |name| self.others.get(name).and_then(|kind| kind.as_str());
        let kinds = [header.typ.as_deref(), claim("typ"), claim("token_use")]
            .map(|kind| kind.unwrap_or_default().to_lowercase());
        let is_marked = |marks: &[&str]| {
            kinds.iter().any(|kind| marks.contains(&kind.trim_start_matches("application/")))
        };
        let is_access_token = self.scope.is_some()
            || self.scp.is_some()
            || has(&["client_id", "appid", "azpacr"])
            || is_marked(&["at+jwt", "access", "bearer"]);
        is_marked(&["id", "id_token+jwt"])
            || has(&["at_hash", "c_hash"])
            || (!is_access_token && (has(&["nonce"]) || !audience.contains(':')))
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Scopes {
    Spaced(String),
    Listed(Vec<String>),
}

/// A token's claims, and the keys under which it was verified.
type Verified = (Arc<TokenClaims>, Arc<KeySet>);

pub struct Issuer {
    pub config: Arc<AuthConfig>,
    keys: Keys,
    /// By the token's digest.
    verified: Mutex<HashMap<String, Verified>>,
}

impl Issuer {
    pub fn new(config: Arc<AuthConfig>) -> Issuer {
        Issuer { config, keys: Keys::default(), verified: Mutex::default() }
    }

    pub fn verify(&self, token: &str) -> Result<Arc<TokenClaims>, Denial> {
        let digest = crypto::sha256(token);
        let known = lock(&self.verified).get(&digest).cloned();
        let claims = match known {
            Some((claims, keys)) if self.keys().is_ok_and(|current| Arc::ptr_eq(&current, &keys)) => claims,
            _ => self.remember(digest, self.verify_anew(token)?),
        };
        if claims.time_left().is_zero() { Err(invalid(EXPIRED)) } else { Ok(claims) }
    }

    fn keys(&self) -> Result<Arc<KeySet>, Denial> {
        self.keys.get(Instant::now(), &|| KeySet::fetch(&self.config))
    }

    fn remember(&self, digest: String, (claims, keys): Verified) -> Arc<TokenClaims> {
        let mut verified = lock(&self.verified);
        if verified.len() >= REMEMBERED_TOKENS {
            verified.clear();
        }
        verified.insert(digest, (Arc::clone(&claims), keys));
        claims
    }

    fn verify_anew(&self, token: &str) -> Result<Verified, Denial> {
        let header =
            jsonwebtoken::decode_header(token).map_err(|_| invalid("the token is not a signed JWT"))?;
        if !self.config.algorithms.iter().any(|name| name.parse().ok() == Some(header.alg)) {
            return Err(invalid("the token is signed with an algorithm that is not allowed"));
        }
        let mut keys = self.keys()?;
        let mut raw = self.decode(token, &header, &keys)?;
        if raw.is_none() {
            // The issuer may have a new key.
            keys = self.keys.renew(Instant::now(), &|| KeySet::fetch(&self.config))?;
            raw = self.decode(token, &header, &keys)?;
        }
        let raw = raw.ok_or_else(|| invalid("the token is not signed by a key of the issuer"))?;
        Ok((Arc::new(self.claims(token, &header, raw)?), keys))
    }

    /// `None` if none of `keys` made the signature.
    fn decode(&self, token: &str, header: &Header, keys: &KeySet) -> Result<Option<RawClaims>, Denial> {
        // By default a token passes without an issuer or an audience, and before its time.
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.set_issuer(&[&self.config.issuer]);
        validation.set_audience(&[&self.config.audience]);
        (validation.validate_nbf, validation.leeway) = (true, self.config.clock_tolerance_sec);
        for key in keys.candidates(header) {
            let cause = match jsonwebtoken::decode(token, key, &validation).map_err(Error::into_kind) {
                Ok(opened) => return Ok(Some(opened.claims)),
                Err(ErrorKind::InvalidSignature) => continue,
                Err(ErrorKind::ExpiredSignature) => EXPIRED,
                Err(ErrorKind::ImmatureSignature) => "the token is not valid yet",
                Err(ErrorKind::InvalidIssuer) => "the token is from another issuer",
                Err(ErrorKind::InvalidAudience) => "the token is for another audience",
                Err(ErrorKind::MissingRequiredClaim(claim)) => &format!("the token has no {claim} claim"),
                Err(_) => "the token is malformed",
            };
            return Err(invalid(cause));
        }
        Ok(None)
    }

    fn claims(&self, token: &str, header: &Header, raw: RawClaims) -> Result<TokenClaims, Denial> {
        if raw.may_be_id_token(header, &self.config.audience) {
            let cause = "the token is an ID token, or nothing in it shows that it is an access token";
            return Err(invalid(cause));
        }
        if raw.cnf.is_some() {
            return Err(invalid("the token is bound to a key, and only bearer tokens are taken"));
        }
        let scopes = match raw.scope.or(raw.scp) {
            Some(Scopes::Spaced(text)) => text.split_whitespace().map(str::to_owned).collect(),
            Some(Scopes::Listed(scopes)) => scopes,
            None => Vec::new(),
        };
        // Tokens that name no one must not share sessions and tickets.
        let nameless = || format!("token:{:.32}", crypto::sha256(token));
        let ends = raw.exp.unwrap_or(0.0) + self.config.clock_tolerance_sec as f64;
        Ok(TokenClaims {
            subject: raw.sub.filter(|subject| !subject.is_empty()).unwrap_or_else(nameless),
            scopes,
            ends: Duration::try_from_secs_f64(ends).unwrap_or_default(),
        })
    }
}

fn invalid(cause: &str) -> Denial {
    Denial::InvalidToken(cause.to_owned())
}
