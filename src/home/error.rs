//! Why a part of the configuration cannot be read, used or written.

use std::{fmt, io};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ConfigError {
    /// A value breaks a rule of its format. The text says which rule.
    Invalid(String),
    /// The same in the text of a file, where the place is known.
    InvalidAt { cause: String, line: usize, column: usize },
    /// The name of a `${VARIABLE}` that has no value and no default.
    UnsetVariable(String),
    /// A file that held restrictions is gone. `fresh_start` says how to go on without it.
    Lost { fresh_start: &'static str },
    /// A file could not be read or written, or a command failed.
    System(String),
    /// `place` is a file, an entry or a key.
    Within { place: String, cause: Box<ConfigError> },
}

impl ConfigError {
    /// This error with `place` before it.
    pub fn within(self, place: impl fmt::Display) -> ConfigError {
        ConfigError::Within { place: place.to_string(), cause: Box::new(self) }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ConfigError::Invalid(cause) | ConfigError::System(cause) => cause.fmt(f),
            ConfigError::InvalidAt { cause, line, column } => {
                write!(f, "{cause} at line {line} column {column}")
            }
            ConfigError::UnsetVariable(name) => {
                write!(f, "the variable {name} is not set in the gateway's environment")
            }
            ConfigError::Lost { fresh_start } => {
                write!(
                    f,
                    "it is missing, and it held restrictions; restore it, or to start afresh {fresh_start}"
                )
            }
            ConfigError::Within { place, cause } => write!(f, "{place}: {cause}"),
        }
    }
}

impl std::error::Error for ConfigError {}

impl From<io::Error> for ConfigError {
    fn from(error: io::Error) -> ConfigError {
        ConfigError::System(error.to_string())
    }
}

impl From<&str> for ConfigError {
    fn from(cause: &str) -> ConfigError {
        ConfigError::Invalid(cause.to_owned())
    }
}

impl From<String> for ConfigError {
    fn from(cause: String) -> ConfigError {
        ConfigError::Invalid(cause)
    }
}
