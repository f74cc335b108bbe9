//! Checks one issuer's tokens.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jsonwebtoken::errors::{Error, ErrorKind};
use jsonwebtoken::{Header, Validation};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::Denial;
use super::keys::{KeySet, Keys};
use crate::common::{crypto, since_1970};
use crate::home::auth::AuthConfig;

const EXPIRED: &str = "the token has expired";

/// What a valid token says.
#[derive(Clone)]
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

pub struct Issuer {
    pub config: Arc<AuthConfig>,
    pub keys: Keys,
}

impl Issuer {
    pub fn verify(&self, token: &str) -> Result<TokenClaims, Denial> {
        let header =
            jsonwebtoken::decode_header(token).map_err(|_| invalid("the token is not a signed JWT"))?;
        if !self.config.algorithms.iter().any(|name| name.parse().ok() == Some(header.alg)) {
            return Err(invalid("the token is signed with an algorithm that is not allowed"));
        }
        let fetch = || KeySet::fetch(&self.config);
        let mut claims = self.verify_with(token, &header, &*self.keys.get(Instant::now(), &fetch)?)?;
        if claims.is_none() {
            // The issuer may have a new key.
            claims = self.verify_with(token, &header, &*self.keys.renew(Instant::now(), &fetch)?)?;
        }
        let claims = claims.ok_or_else(|| invalid("the token is not signed by a key of the issuer"))?;
        if claims.time_left().is_zero() { Err(invalid(EXPIRED)) } else { Ok(claims) }
    }

    /// `None` if none of `keys` made the signature.
    fn verify_with(
        &self,
        token: &str,
        header: &Header,
        keys: &KeySet,
    ) -> Result<Option<TokenClaims>, Denial> {
        if let Some(claims) = keys.verified.get(token) {
            return Ok(Some(claims));
        }
        // By default a token passes without an issuer or an audience, and before its time.
        let mut validation = Validation::new(header.alg);
        validation.set_required_spec_claims(&["exp", "iss", "aud"]);
        validation.set_issuer(&[&self.config.issuer]);
        validation.set_audience(&[&self.config.audience]);
        (validation.validate_nbf, validation.leeway) = (true, self.config.clock_tolerance_sec);
        for key in keys.candidates(header) {
            let cause = match jsonwebtoken::decode(token, key, &validation).map_err(Error::into_kind) {
                Ok(opened) => {
                    let claims = self.claims(token, header, opened.claims)?;
                    keys.verified.insert(token, claims.clone());
                    return Ok(Some(claims));
                }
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
