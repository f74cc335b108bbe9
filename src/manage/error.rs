//! Why a change was not made, or a question about the configuration was not answered.

use std::fmt;

use super::Conflict;
use crate::catalog::nearest;
use crate::gate::LedgerError;
use crate::home::ConfigError;
use crate::home::tickets::TicketError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug)]
pub enum Error {
    Unknown {
        noun: String,
        name: String,
        nearest: Option<String>,
    },
    Invalid {
        noun: &'static str,
        cause: ConfigError,
    },
    Conflict(Conflict),
    /// The request cannot be met as it stands. The text says why, and what to do instead.
    Refused(String),
    Config(ConfigError),
    Ledger(LedgerError),
    Ticket(TicketError),
    Stopped,
}

/// The error for a name that is not among `known`.
pub fn unknown<'a>(noun: &str, name: &str, known: impl Iterator<Item = &'a str>) -> Error {
    let nearest = nearest(name, known).first().map(ToString::to_string);
    Error::Unknown { noun: noun.to_owned(), name: name.to_owned(), nearest }
}

/// The one of `items` that is called `name`.
pub fn find<'a, T>(noun: &str, name: &str, items: &'a [T], name_of: fn(&T) -> &str) -> Result<&'a T> {
    let found = items.iter().find(|item| name_of(item) == name);
    found.ok_or_else(|| unknown(noun, name, items.iter().map(name_of)))
}

pub fn refuse<T>(why: impl fmt::Display) -> Result<T> {
    Err(Error::Refused(why.to_string()))
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::Unknown { noun, name, nearest } => {
                write!(f, "there is no {noun} {name:?}")?;
                nearest.iter().try_for_each(|nearest| write!(f, "; did you mean {nearest:?}?"))
            }
            Error::Invalid { noun, cause } => write!(f, "the {noun} is not valid: {cause}"),
            Error::Conflict(conflict) => conflict.fmt(f),
            Error::Refused(why) => why.fmt(f),
            Error::Config(error) => error.fmt(f),
            Error::Ledger(error) => error.fmt(f),
            Error::Ticket(error) => error.fmt(f),
            Error::Stopped => f.write_str("the gateway has stopped"),
        }
    }
}

impl std::error::Error for Error {}

impl From<String> for Error {
    fn from(why: String) -> Error {
        Error::Refused(why)
    }
}

impl From<ConfigError> for Error {
    fn from(error: ConfigError) -> Error {
        Error::Config(error)
    }
}

impl From<LedgerError> for Error {
    fn from(error: LedgerError) -> Error {
        Error::Ledger(error)
    }
}

impl From<TicketError> for Error {
    fn from(error: TicketError) -> Error {
        Error::Ticket(error)
    }
}
