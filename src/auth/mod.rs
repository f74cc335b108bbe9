//! Who may use the HTTP host: anyone on this machine, whoever has the token in a file, or the bearer of an access
//! token from the configured issuer. When in doubt the door is shut.

mod issuer;
mod keys;
mod token_file;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

pub use self::issuer::Grant;
use self::issuer::Issuer;
use crate::common::lock;
use crate::home::{Config, file};

/// Why a request is not let in.
pub enum Denial {
    NoToken,
    InvalidToken(String),
    LacksScope(Arc<Grant>),
    /// No token can be checked. The cause is for the operator alone.
    Shut(String),
}

pub struct Guard {
    is_on_network: bool,
    token_file: Option<PathBuf>,
    /// For the auth config that was last in force.
    issuer: Mutex<Option<Arc<Issuer>>>,
}

impl Guard {
    /// Fails if the door would be shut from the start.
    pub fn new(config: &Config, is_on_network: bool, token_file: Option<PathBuf>) -> Result<Guard, String> {
        let guard = Guard { is_on_network, token_file, issuer: Mutex::default() };
        guard.check_setup(config)?;
        guard.token_file.as_deref().map(token_file::inspect).transpose()?;
        Ok(guard)
    }

    /// Judges an `Authorization` header. Only an issuer's token says who is calling.
    pub fn admit(&self, config: &Config, authorization: Option<&str>) -> Result<Option<Arc<Grant>>, Denial> {
        self.check_setup(config).map_err(Denial::Shut)?;
        let token = || authorization.and_then(bearer_token).ok_or(Denial::NoToken);
        if let Some(path) = &self.token_file {
            return token_file::check(path, token()?).map(|()| None);
        }
        if !config.auth.enabled {
            return Ok(None);
        }
        let grant = self.issuer(config).verify(token()?)?;
        if config.auth.required_scopes.iter().all(|scope| grant.scopes.contains(scope)) {
            Ok(Some(grant))
        } else {
            Err(Denial::LacksScope(grant))
        }
    }

    fn check_setup(&self, config: &Config) -> Result<(), String> {
        let path = || config.home.path(file::AUTH);
        if let Some(problem) = config.problems.iter().find(|problem| problem.path == path()) {
            return Err(problem.to_string());
        }
        let cause = match (config.auth.enabled, &self.token_file) {
            (true, Some(_)) => "it enables auth, so --token-file cannot be used as well",
            (false, _) if self.is_on_network => "it must enable auth for a --host beyond this machine",
            _ => return Ok(()),
        };
        Err(format!("{}: {cause}", path().display()))
    }

    fn issuer(&self, config: &Config) -> Arc<Issuer> {
        let mut issuer = lock(&self.issuer);
        issuer.take_if(|issuer| !issuer.follows(&config.auth));
        Arc::clone(issuer.get_or_insert_with(|| Arc::new(Issuer::new(Arc::clone(&config.auth)))))
    }
}

fn bearer_token(authorization: &str) -> Option<&str> {
    let (scheme, token) = authorization.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}
