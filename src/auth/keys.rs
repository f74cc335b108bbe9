//! An issuer's signing keys: found, kept, and fetched again when they age or a token shows that there are others.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use jsonwebtoken::jwk::{Jwk, KeyOperations, PublicKeyUse};
use jsonwebtoken::{Algorithm, DecodingKey, Header};
use ureq::http::Method;

use crate::common::{TlsFiles, http, lock};
use crate::home::auth::{AuthConfig, key_source};
use crate::wire::{Json, Object};

/// How long a withdrawn key may still be trusted.
const FRESH: Duration = Duration::from_secs(300);
/// The same, while the issuer cannot be reached.
const USABLE: Duration = Duration::from_secs(24 * 3600);
/// Between fetches, whatever tokens come.
const PAUSE: Duration = Duration::from_secs(10);
const TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct KeySet(Vec<(Jwk, DecodingKey)>);

impl KeySet {
    pub fn fetch(config: &AuthConfig) -> Result<KeySet, String> {
        let url =
            if config.jwks_uri.is_empty() { discover(&config.issuer)? } else { config.jwks_uri.clone() };
        let keys = document(&url)?.and_then(|set| set.read::<Vec<Json>>("keys"));
        let is_for_signing = |jwk: &Jwk| {
            jwk.common.public_key_use.as_ref().is_none_or(|purpose| *purpose == PublicKeyUse::Signature)
                && jwk
                    .common
                    .key_operations
                    .as_ref()
                    .is_none_or(|allowed| allowed.contains(&KeyOperations::Verify))
        };
        // A key of a kind that we do not know must not spoil the others.
        let keys = keys.ok_or_else(|| format!("there is no key set at {url}"))?.into_iter();
        let keys = keys.filter_map(|key| key.decode().ok()).filter(is_for_signing);
        Ok(KeySet(keys.filter_map(|jwk| DecodingKey::from_jwk(&jwk).ok().map(|key| (jwk, key))).collect()))
    }

    /// The keys that could have signed a token. Only an asymmetric algorithm gets here, so no symmetric key fits.
    pub fn candidates(&self, header: &Header) -> impl Iterator<Item = &DecodingKey> {
        let fits = |(jwk, key): &&(Jwk, DecodingKey)| {
            key.family() == header.alg.family()
                && (header.kid.is_none() || jwk.common.key_id == header.kid)
                && jwk
                    .common
                    .key_algorithm
                    .is_none_or(|only| Algorithm::try_from(only).ok() == Some(header.alg))
        };
        self.0.iter().filter(fits).map(|(_, key)| key)
    }
}

fn discover(issuer: &str) -> Result<String, String> {
    for place in http::metadata_places(&key_source(issuer)?) {
        let metadata = document(&place)?.unwrap_or_default();
        if let Some(keys) =
            metadata.str("jwks_uri").filter(|_| metadata.str("issuer").as_deref() == Some(issuer))
        {
            return Ok(keys.into_owned());
        }
    }
    Err(format!("no metadata has a jwks_uri and exactly {issuer:?} as its issuer"))
}

/// `None` if no JSON object is there.
fn document(url: &str) -> Result<Option<Object>, String> {
    let place = key_source(url)?;
    let response = http::send(Method::GET, &place, &[], (), TIMEOUT, &TlsFiles::default())
        .map_err(|error| error.to_string())?;
    if !response.status().is_success() {
        return Ok(None);
    }
    http::read_object(response, &place).map_err(|error| error.to_string())
}

type Fetched = Result<Arc<KeySet>, String>;

pub struct Keys {
    fetch: Box<dyn Fn() -> Result<KeySet, String> + Send + Sync>,
    /// With the time at which they were fetched.
    held: Mutex<Option<(Arc<KeySet>, Instant)>>,
    /// Locked during a fetch.
    attempts: Mutex<Attempts>,
}

#[derive(Default)]
struct Attempts {
    last: Option<Fetched>,
    paused_until: Option<Instant>,
}

impl Keys {
    pub fn new(fetch: impl Fn() -> Result<KeySet, String> + Send + Sync + 'static) -> Keys {
        Keys { fetch: Box::new(fetch), held: Mutex::default(), attempts: Mutex::default() }
    }

    pub fn get(&self, now: Instant) -> Fetched {
        let held = lock(&self.held).clone();
        match held {
            Some((keys, fetched)) if now < fetched + FRESH => Ok(keys),
            // One request waits for the issuer, and the others go on.
            Some((keys, fetched)) if now < fetched + USABLE => {
                let renewed =
                    self.attempts.try_lock().ok().and_then(|attempts| self.attempt(attempts, now).ok());
                Ok(renewed.unwrap_or(keys))
            }
            _ => self.renew(now),
        }
    }

    /// Fetches the keys, unless that was tried a moment ago.
    pub fn renew(&self, now: Instant) -> Fetched {
        self.attempt(lock(&self.attempts), now)
    }

    fn attempt(&self, mut attempts: MutexGuard<'_, Attempts>, now: Instant) -> Fetched {
        if let Some(last) =
            attempts.last.clone().filter(|_| attempts.paused_until.is_some_and(|end| now < end))
        {
            return last;
        }
        let fetched = (self.fetch)().map(Arc::new).map_err(|cause| format!("the issuer's keys: {cause}"));
        if let Ok(keys) = &fetched {
            *lock(&self.held) = Some((Arc::clone(keys), now));
        }
        // The first fetch starts no pause, so that a rotation just after it is followed at once.
        let is_first = attempts.last.replace(fetched.clone()).is_none();
        attempts.paused_until = (!is_first).then(|| now.max(Instant::now()) + PAUSE);
        fetched
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn aged_keys_are_fetched_again_and_outlast_an_outage_for_a_day() {
        static FETCHES: AtomicUsize = AtomicUsize::new(0);
        let keys = Keys::new(|| match FETCHES.fetch_add(1, Ordering::Relaxed) {
            0 | 1 => Ok(KeySet::default()),
            _ => Err("down".to_owned()),
        });
        let start = Instant::now();
        let at = |time: Duration| (keys.get(start + time).is_ok(), FETCHES.load(Ordering::Relaxed));
        assert_eq!([at(Duration::ZERO), at(FRESH / 2), at(FRESH)], [(true, 1), (true, 1), (true, 2)]);
        assert_eq!([at(2 * FRESH), at(2 * FRESH + PAUSE / 2)], [(true, 3), (true, 3)]);
        assert_eq!(at(FRESH + USABLE), (false, 4));
    }
}
