//! How a command ends.

use std::fmt;

use crate::setup::clients::FileError;

/// Why a command ends with a code other than 0.
pub enum Failure {
    /// The command line is at fault: code 2.
    Usage(Usage),
    /// Code 1, with this message.
    Error(String),
    /// Code 1; the command has said all there is to say.
    Reported,
}

impl From<String> for Failure {
    fn from(message: String) -> Failure {
        Failure::Error(message)
    }
}

impl From<crate::home::ConfigError> for Failure {
    fn from(error: crate::home::ConfigError) -> Failure {
        Failure::Error(error.to_string())
    }
}

impl From<crate::catalog::UnknownProfile> for Failure {
    fn from(error: crate::catalog::UnknownProfile) -> Failure {
        Failure::Error(error.to_string())
    }
}

impl From<crate::manage::Error> for Failure {
    fn from(error: crate::manage::Error) -> Failure {
        Failure::Error(error.to_string())
    }
}

impl From<FileError> for Failure {
    fn from(error: FileError) -> Failure {
        Failure::Error(error.to_string())
    }
}

impl From<Usage> for Failure {
    fn from(usage: Usage) -> Failure {
        Failure::Usage(usage)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Failure {
        Failure::Error(error.to_string())
    }
}

pub type Done = Result<(), Failure>;

/// A mistake on the command line.
pub struct Usage {
    pub cause: String,
    pub invocation: String,
}

impl fmt::Display for Usage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\nSee `{} --help`.", self.cause, self.invocation)
    }
}
