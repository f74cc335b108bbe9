//! An HTTP port that enforces the limits. It knows nothing of MCP: a [`Site`] says what is served.
//!
//! Each connection has one thread, which reads a request, calls the site and writes the response. tiny_http only
//! prints the responses' heads, since its server has no limits or deadlines and cannot see a hang-up.

mod accept;
mod connection;
mod head;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod request;
mod response;

pub use accept::{ListenError, Listener};
pub use connection::{Activity, Connection, Waker};
pub use request::{AllowedHosts, HttpRequest};
pub use response::{Responder, Response};
pub use tiny_http::Method;

use crate::home::settings::Limits;

/// The error is sent as the response. If a response has begun already, the connection is closed instead.
pub type Served = Result<(), Response>;

pub trait Site: Send + Sync + 'static {
    fn limits(&self) -> Limits;

    /// Answers one request, and may take as long as it needs. It should begin with [`HttpRequest::check_source`].
    fn serve(&self, request: &mut HttpRequest) -> Served;
}
