//! `auth/auth.config.json`: who may use the HTTP host.

use serde::de::Error;
use serde::{Deserialize, Deserializer};

#[cfg(feature = "http")]
use crate::{common::http::Url, home::ConfigError};

pub const MOST_TOLERANCE_SEC: u64 = 300;

/// Reading checks it, if it is enabled.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(remote = "Self", default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AuthConfig {
    pub enabled: bool,
    pub issuer: String,
    pub audience: String,
    /// The URL by which clients reach us, if the audience is something else.
    pub resource: Option<String>,
    /// Empty if it is to be discovered.
    pub jwks_uri: String,
    pub algorithms: Vec<String>,
    pub required_scopes: Vec<String>,
    pub clock_tolerance_sec: u64,
    /// The scope whose holders may approve their own management calls.
    pub admin_scope: Option<String>,
}

impl Default for AuthConfig {
    fn default() -> AuthConfig {
        AuthConfig {
            enabled: false,
            issuer: String::new(),
            audience: String::new(),
            resource: None,
            jwks_uri: String::new(),
            algorithms: vec!["RS256".to_owned(), "ES256".to_owned()],
            required_scopes: Vec::new(),
            clock_tolerance_sec: 30,
            admin_scope: None,
        }
    }
}

impl<'de> Deserialize<'de> for AuthConfig {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<AuthConfig, D::Error> {
        let mut config = AuthConfig::deserialize(source)?;
        config.clock_tolerance_sec = config.clock_tolerance_sec.min(MOST_TOLERANCE_SEC);
        // The small build has no HTTP host, and so no use for this file.
        #[cfg(feature = "http")]
        if config.enabled {
            config.check().map_err(D::Error::custom)?;
        }
        Ok(config)
    }
}

#[cfg(feature = "http")]
impl AuthConfig {
    pub fn resource(&self) -> &str {
        self.resource.as_ref().unwrap_or(&self.audience)
    }

    fn check(&self) -> Result<(), String> {
        use jsonwebtoken::{Algorithm, AlgorithmFamily};
        if self.issuer.trim().is_empty() || self.audience.trim().is_empty() {
            return Err(r#"auth needs an "issuer" and an "audience" before it is enabled"#.to_owned());
        }
        if let Some(Err(error)) = self.resource.as_deref().map(Url::parse) {
            return Err(format!(r#""resource": {error}"#));
        }
        let (key, source) =
            if self.jwks_uri.is_empty() { ("issuer", &self.issuer) } else { ("jwksUri", &self.jwks_uri) };
        key_source(source).map_err(|cause| format!("{key:?}: {cause}"))?;
        let is_asymmetric = |name: &String| {
            name.parse().is_ok_and(|known: Algorithm| known.family() != AlgorithmFamily::Hmac)
        };
        if self.algorithms.is_empty() || !self.algorithms.iter().all(is_asymmetric) {
            return Err(format!(
                r#""algorithms" must list asymmetric algorithms only, such as RS256; it has {:?}"#,
                self.algorithms
            ));
        }
        let is_plain = |byte: u8| byte.is_ascii_graphic() && !br#""\"#.contains(&byte);
        let mut scopes = self.required_scopes.iter().chain(&self.admin_scope);
        match scopes.find(|scope| scope.is_empty() || !scope.bytes().all(is_plain)) {
            Some(scope) => Err(format!("{scope:?} is not one scope: it must be a word of plain ASCII")),
            None => Ok(()),
        }
    }
}

/// A URL that signing keys may come from. Whoever could change them on the way could forge tokens.
#[cfg(feature = "http")]
pub fn key_source(url: &str) -> Result<Url, ConfigError> {
    Some(Url::parse(url).map_err(|error| error.to_string())?)
        .filter(|url| url.is_https() || url.is_loopback())
        .ok_or("keys are fetched only over https, or from this machine".into())
}
