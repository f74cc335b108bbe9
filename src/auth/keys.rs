//! An issuer's signing keys: found, kept, and fetched again when they age or a token shows that there are others.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use jsonwebtoken::jwk::{Jwk, KeyOperations, PublicKeyUse};
use jsonwebtoken::{Algorithm, DecodingKey, Header};
use ureq::http::Method;

use super::Denial;
use super::verified::VerifiedTokens;
use crate::common::{TlsFiles, http, lock};
use crate::home::auth::{AuthConfig, key_source};
use crate::wire::{Json, Object};

/// How long a withdrawn key may still be trusted.
const FRESH: Duration = Duration::from_secs(300);
/// The same, while the issuer cannot be reached.
const USABLE: Duration = Duration::from_secs(24 * 3600);
/// The least time between fetches, whatever tokens come.
const PAUSE: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(5);

type FetchError = Box<dyn std::error::Error>;

#[derive(Default)]
pub struct KeySet {
    keys: Vec<(Jwk, DecodingKey)>,
    pub verified: VerifiedTokens,
}

impl KeySet {
    pub fn fetch(config: &AuthConfig) -> Result<KeySet, FetchError> {
        let url =
            if config.jwks_uri.is_empty() { discover(&config.issuer)? } else { config.jwks_uri.clone() };
        let keys: Vec<Json> = document(&url)?.read("keys").ok_or(format!("there is no key set at {url}"))?;
        // A key of a kind that we do not know must not spoil the others.
        let keys = keys.iter().filter_map(|key| key.decode().ok()).filter(is_for_signatures);
        let keys = keys.filter_map(|jwk| DecodingKey::from_jwk(&jwk).ok().map(|key| (jwk, key))).collect();
        Ok(KeySet { keys, ..KeySet::default() })
    }

    /// The keys that could have signed a token. Only an asymmetric algorithm gets here, so no symmetric key fits.
    pub fn candidates(&self, header: &Header) -> impl Iterator<Item = &DecodingKey> {
        let fits = |(Jwk { common, .. }, key): &&(Jwk, DecodingKey)| {
            key.family() == header.alg.family()
                && (header.kid.is_none() || common.key_id == header.kid)
                && common.key_algorithm.is_none_or(|only| Algorithm::try_from(only).ok() == Some(header.alg))
        };
        self.keys.iter().filter(fits).map(|(_, key)| key)
    }
}

fn is_for_signatures(Jwk { common, .. }: &Jwk) -> bool {
    common.public_key_use.as_ref().is_none_or(|purpose| *purpose == PublicKeyUse::Signature)
        && common.key_operations.as_ref().is_none_or(|allowed| allowed.contains(&KeyOperations::Verify))
}

/// The URL of the issuer's keys.
fn discover(issuer: &str) -> Result<String, FetchError> {
    for place in http::metadata_places(&key_source(issuer)?) {
        let metadata = document(&place)?;
        if let Some(url) = metadata.read("jwks_uri").filter(|_| metadata.is("issuer", issuer)) {
            return Ok(url);
        }
    }
    Err(format!("no metadata has a jwks_uri and exactly {issuer:?} as its issuer").into())
}

/// Empty if no JSON object is there.
fn document(url: &str) -> Result<Object, FetchError> {
    let url = key_source(url)?;
    let response = http::send(Method::GET, &url, &[], (), TIMEOUT, &TlsFiles::default())?;
    let document = if response.status().is_success() { http::read_object(response, &url)? } else { None };
    Ok(document.unwrap_or_default())
}

type Fetched = Result<Arc<KeySet>, Denial>;
type Fetch<'a> = &'a dyn Fn() -> Result<KeySet, FetchError>;

#[derive(Default)]
pub struct Keys {
    /// With the time at which they were fetched.
    held: Mutex<Option<(Arc<KeySet>, Instant)>>,
    /// Locked during a fetch.
    last_attempt: Mutex<Option<Attempt>>,
}

struct Attempt {
    outcome: Fetched,
    paused_until: Option<Instant>,
}

impl Keys {
    pub fn get(&self, now: Instant, fetch: Fetch<'_>) -> Fetched {
        let held = lock(&self.held).clone();
        match held {
            Some((keys, fetched)) if now < fetched + FRESH => Ok(keys),
            // One request waits for the issuer, and the others go on.
            Some((keys, fetched)) if now < fetched + USABLE => match self.last_attempt.try_lock() {
                Ok(mut last) => self.attempt(&mut last, now, fetch).or(Ok(keys)),
                Err(_) => Ok(keys),
            },
            _ => self.renew(now, fetch),
        }
    }

    /// Fetches the keys, unless that was tried a moment ago.
    pub fn renew(&self, now: Instant, fetch: Fetch<'_>) -> Fetched {
        self.attempt(&mut lock(&self.last_attempt), now, fetch)
    }

    fn attempt(&self, last: &mut Option<Attempt>, now: Instant, fetch: Fetch<'_>) -> Fetched {
        if let Some(recent) = last.as_ref().filter(|last| last.paused_until.is_some_and(|end| now < end)) {
            return recent.outcome.clone();
        }
        let outcome =
            fetch().map(Arc::new).map_err(|cause| Denial::CannotCheck(format!("the issuer's keys: {cause}")));
        if let Ok(keys) = &outcome {
            *lock(&self.held) = Some((Arc::clone(keys), now));
        }
        // The first fetch starts no pause, so that a rotation just after it is followed at once.
        let paused_until = last.is_some().then(|| now.max(Instant::now()) + PAUSE);
        last.insert(Attempt { outcome, paused_until }).outcome.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn aged_keys_are_fetched_again_and_outlast_an_outage_for_a_day() {
        static FETCHES: AtomicUsize = AtomicUsize::new(0);
        let keys = Keys::default();
        let fetch = || match FETCHES.fetch_add(1, Ordering::Relaxed) {
            0 | 1 => Ok(KeySet::default()),
            _ => Err("down".into()),
        };
        let start = Instant::now();
        let at = |time: Duration| (keys.get(start + time, &fetch).is_ok(), FETCHES.load(Ordering::Relaxed));
        assert_eq!([at(Duration::ZERO), at(FRESH / 2), at(FRESH)], [(true, 1), (true, 1), (true, 2)]);
        assert_eq!([at(2 * FRESH), at(2 * FRESH + PAUSE / 2)], [(true, 3), (true, 3)]);
        assert_eq!(at(FRESH + USABLE), (false, 4));
    }
}
