//! Why there is no token.

use std::path::PathBuf;
use std::{fmt, io};

use crate::common::http::HttpError;

#[derive(Debug)]
pub enum OAuthError {
    /// The upstream's entry has to change.
    Settings(String),
    /// The upstream or its issuer said something that is unusable or unsafe.
    Server(String),
    /// `is_final` if the issuer will never honour this grant.
    Refused {
        issuer: String,
        complaint: String,
        is_final: bool,
    },
    /// The browser did not come back with a code.
    Callback(String),
    Http(HttpError),
    Store(PathBuf, io::Error),
}

impl fmt::Display for OAuthError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            OAuthError::Settings(cause) | OAuthError::Server(cause) | OAuthError::Callback(cause) => {
                f.write_str(cause)
            }
            OAuthError::Refused { issuer, complaint, .. } => write!(f, "{issuer:.200} refused: {complaint}"),
            OAuthError::Http(error) => error.fmt(f),
            OAuthError::Store(path, error) => write!(f, "{} cannot be written: {error}", path.display()),
        }
    }
}

impl std::error::Error for OAuthError {}

impl From<HttpError> for OAuthError {
    fn from(error: HttpError) -> OAuthError {
        OAuthError::Http(error)
    }
}
