//! How a command ends.

use std::error::Error;
use std::process::ExitCode;

use super::output;

pub type Done = Result<(), Failure>;

/// Why a command ends with a code other than 0.
pub enum Failure {
    /// A mistake on the command line: code 2.
    Usage {
        cause: String,
        invocation: String,
    },
    Error(Box<dyn Error>),
    /// The command has said all there is to say.
    Reported,
}

impl<E: Into<Box<dyn Error>>> From<E> for Failure {
    fn from(error: E) -> Failure {
        Failure::Error(error.into())
    }
}

impl Failure {
    pub fn report(self) -> ExitCode {
        match self {
            Failure::Usage { cause, invocation } => {
                output::complain(format!("{cause}\nSee `{invocation} --help`."));
                return ExitCode::from(2);
            }
            Failure::Error(error) => output::complain(error),
            Failure::Reported => {}
        }
        ExitCode::FAILURE
    }
}

/// Ends a command that has already shown what went wrong, if anything did.
pub fn fail_if(has_failed: bool) -> Done {
    if has_failed { Err(Failure::Reported) } else { Ok(()) }
}

/// Does `work` for each item. One that fails is reported, and does not stop the others.
pub fn try_all<T>(items: &[T], work: impl Fn(&T) -> Done) -> Done {
    let outcomes = Vec::from_iter(items.iter().map(|item| work(item).map_err(Failure::report)));
    fail_if(outcomes.iter().any(Result::is_err))
}
