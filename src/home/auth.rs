//! `auth/auth.config.json`: who may use the HTTP host.

use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct AuthConfig {
    pub enabled: bool,
    pub issuer: String,
    pub audience: String,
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
            jwks_uri: String::new(),
            algorithms: vec!["RS256".to_owned(), "ES256".to_owned()],
            required_scopes: Vec::new(),
            clock_tolerance_sec: 30,
            admin_scope: None,
        }
    }
}
