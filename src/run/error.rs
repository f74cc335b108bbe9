//! Why a tool's or a hook's program did not run.

use std::fmt;

/// Its text follows the name of the tool or hook.
#[derive(Debug)]
pub enum RunError {
    CannotStart(String),
    Cancelled,
    MissingArgument(String),
    /// This value starts with `-`, in the place of an operand.
    ReadAsOption(String),
}

impl RunError {
    pub(super) fn cannot_start(cause: impl fmt::Display) -> RunError {
        RunError::CannotStart(cause.to_string())
    }
}

impl fmt::Display for RunError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            RunError::CannotStart(cause) => write!(f, "cannot start: {cause}"),
            RunError::Cancelled => f.write_str("was cancelled"),
            RunError::MissingArgument(name) => write!(f, "lacks the argument {name:?}"),
            RunError::ReadAsOption(value) => {
                write!(f, "was not run: the value {value:.100} would be read as an option")
            }
        }
    }
}

impl std::error::Error for RunError {}
