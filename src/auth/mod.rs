//! Who may use the HTTP host: anyone on this machine, whoever has the token in a file, or the bearer of an access
//! token from the configured issuer. A request that cannot be checked is refused.

mod issuer;
mod keys;
mod token_file;
mod verified;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use self::issuer::Issuer;
pub use self::issuer::TokenClaims;
use crate::common::lock;
use crate::home::{Config, Problem, file};

/// Why a request is refused.
#[derive(Clone)]
pub enum Denial {
    NoToken,
    InvalidToken(String),
    /// With the token's subject.
    LacksScope(String),
    /// No token can be checked. The cause is for the operator alone.
    CannotCheck(String),
}

impl From<Problem> for Denial {
    fn from(problem: Problem) -> Denial {
        Denial::CannotCheck(problem.to_string())
    }
}

pub struct Authenticator {
    is_on_network: bool,
    token_file: Option<PathBuf>,
    /// For the auth config that was last in force.
    issuer: Mutex<Option<Arc<Issuer>>>,
}

impl Authenticator {
    /// Fails if no request could be admitted.
    pub fn new(
        config: &Config,
        is_on_network: bool,
        token_file: Option<PathBuf>,
    ) -> Result<Authenticator, Problem> {
        let authenticator = Authenticator { is_on_network, token_file, issuer: Mutex::default() };
        authenticator.check_setup(config)?;
        authenticator.token_file.as_deref().map(token_file::inspect).transpose()?;
        Ok(authenticator)
    }

    /// Judges an `Authorization` header. Only an issuer's token says who is calling.
    pub fn admit(&self, config: &Config, authorization: Option<&str>) -> Result<Option<TokenClaims>, Denial> {
        self.check_setup(config)?;
        let token = || authorization.and_then(bearer_token).ok_or(Denial::NoToken);
        if let Some(path) = &self.token_file {
            return token_file::check(path, token()?).map(|()| None);
        }
        if !config.auth.enabled {
            return Ok(None);
        }
        let claims = self.issuer(config).verify(token()?)?;
        if config.auth.required_scopes.iter().all(|scope| claims.scopes.contains(scope)) {
            Ok(Some(claims))
        } else {
            Err(Denial::LacksScope(claims.subject))
        }
    }

    fn check_setup(&self, config: &Config) -> Result<(), Problem> {
        let path = || config.home.path(file::AUTH);
        if let Some(problem) = config.problems.iter().find(|problem| problem.path == path()) {
            return Err(problem.clone());
        }
        let cause = match (config.auth.enabled, &self.token_file) {
            (true, Some(_)) => "it enables auth, so --token-file cannot be used as well",
            (false, _) if self.is_on_network => "it must enable auth for a --host beyond this machine",
            _ => return Ok(()),
        };
        Err(Problem { path: path(), cause: cause.to_owned(), stops_calls: false })
    }

    fn issuer(&self, config: &Config) -> Arc<Issuer> {
        let mut issuer = lock(&self.issuer);
        issuer.take_if(|issuer| issuer.config != config.auth);
        let fresh = || Arc::new(Issuer { config: Arc::clone(&config.auth), keys: Default::default() });
        Arc::clone(issuer.get_or_insert_with(fresh))
    }
}

fn bearer_token(authorization: &str) -> Option<&str> {
    let (scheme, token) = authorization.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
