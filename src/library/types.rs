//! What the client, the host and the embedded gateway have in common.

use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::common::{Cancel, CancelGuard, lock};
use crate::serve::in_process::{InProcess, Unanswered};
use crate::wire::{Json, Object, content};

/// Why there is no result. A tool that ran and failed, or that policy refused, has one: see [`ToolResult::is_error`].
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Error {
    /// A definition, file or value of the program's own is at fault.
    Invalid(String),
    /// The server refused the request, or could not be reached.
    Server {
        /// The JSON-RPC error code.
        code: i64,
        /// The cause.
        message: String,
    },
    /// [`CallOptions::timeout`] passed. The server was told, and may have carried the call out.
    TimedOut,
    /// [`Canceller::cancel`] was called. The server was told, and may have carried the call out.
    Cancelled,
    /// The gateway has been dropped, or could not start.
    Stopped,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::Invalid(cause) => f.write_str(cause),
            Error::Server { code, message } => write!(f, "{message} (error {code})"),
            Error::TimedOut => Unanswered::TimedOut.fmt(f),
            Error::Cancelled => Unanswered::Cancelled.fmt(f),
            Error::Stopped => Unanswered::Stopped.fmt(f),
        }
    }
}

impl std::error::Error for Error {}

impl Error {
    pub(super) fn invalid(cause: impl fmt::Display) -> Error {
        Error::Invalid(cause.to_string())
    }
}

impl From<Unanswered> for Error {
    fn from(why: Unanswered) -> Error {
        match why {
            Unanswered::Error(error) => Error::Server { code: error.code, message: error.message },
            Unanswered::TimedOut => Error::TimedOut,
            Unanswered::Cancelled => Error::Cancelled,
            Unanswered::Stopped => Error::Stopped,
        }
    }
}

fn json_of(value: &impl Serialize) -> Result<Json, Error> {
    serde_json::to_string(value).and_then(|text| Json::parse(&text)).map_err(Error::invalid)
}

/// A tool's definition.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolInfo {
    /// What to call it by.
    pub name: String,
    /// What its server says that it does.
    pub description: String,
    /// The JSON Schema of its arguments.
    pub input_schema: serde_json::Value,
}

impl ToolInfo {
    pub(super) fn new(name: &str, definition: &Object) -> ToolInfo {
        ToolInfo {
            name: name.to_owned(),
            description: definition.read("description").unwrap_or_default(),
            input_schema: definition.read("inputSchema").unwrap_or_default(),
        }
    }
}

/// The result of a tool call, whole. It serializes as the MCP result that it is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(transparent)]
pub struct ToolResult(pub(super) Object);

impl ToolResult {
    /// A result that says that the tool failed, in words for the model.
    pub fn failure(text: &str) -> ToolResult {
        ToolResult(content::failure(text))
    }

    /// Any MCP tool result, such as one with images or structured content.
    pub fn from_json(result: &impl Serialize) -> Result<ToolResult, Error> {
        json_of(result)?.decode().map(ToolResult).map_err(Error::invalid)
    }

    /// Whether the tool failed, or was refused.
    pub fn is_error(&self) -> bool {
        self.0.flag("isError")
    }

    /// The content as text, a block to a line. A block that is not text becomes a short description.
    pub fn text(&self) -> String {
        content::text_of(&self.0)
    }

    /// The structured content, or else the text read as JSON.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let structured = self.0.get("structuredContent");
        structured.map_or_else(|| serde_json::from_str(&self.text()), Json::decode).map_err(Error::invalid)
    }
}

impl From<&str> for ToolResult {
    fn from(text: &str) -> ToolResult {
        ToolResult(content::success(text))
    }
}

impl From<String> for ToolResult {
    fn from(text: String) -> ToolResult {
        text.as_str().into()
    }
}

/// When to give up on a call.
#[derive(Clone, Default)]
pub struct CallOptions {
    /// The longest to wait, on top of the server's own [`Server::timeout`](crate::Server::timeout).
    pub timeout: Option<Duration>,
    /// Ends the wait from another thread.
    pub canceller: Option<Canceller>,
}

impl CallOptions {
    pub(super) fn call(
        &self,
        session: &InProcess,
        tool: &str,
        arguments: &impl Serialize,
    ) -> Result<ToolResult, Error> {
        let cancel = self.canceller.as_ref().map_or_else(Cancel::never, |canceller| canceller.cancel.clone());
        let arguments = json_of(arguments)?;
        let arguments = if arguments.is_null() { Object::new().into() } else { arguments };
        Ok(ToolResult(session.call(tool, arguments, self.timeout, &cancel)?))
    }
}

/// Cancels every call that is given it, or a clone of it.
#[derive(Clone)]
pub struct Canceller {
    guard: Arc<Mutex<Option<CancelGuard>>>,
    cancel: Cancel,
}

impl Default for Canceller {
    fn default() -> Canceller {
        let (guard, cancel) = Cancel::new();
        Canceller { guard: Arc::new(Mutex::new(Some(guard))), cancel }
    }
}

impl Canceller {
    /// Makes those calls, and any later ones, return [`Error::Cancelled`].
    pub fn cancel(&self) {
        lock(&self.guard).take();
    }
}
