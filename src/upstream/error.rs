//! How a start, a request or a listing fails. Each text completes "the upstream …".

use std::fmt;

use crate::wire::{List, RpcError};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StartError {
    /// Worth another try later.
    Failed(String),
    /// Only a change to the server or its entry can help.
    Incompatible(String),
}

impl fmt::Display for StartError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (StartError::Failed(cause) | StartError::Incompatible(cause)) = self;
        f.write_str(cause)
    }
}

impl std::error::Error for StartError {}

/// Why a request has no result.
#[derive(Clone, Debug)]
pub enum RequestError {
    /// The server answered with an error.
    Refused(RpcError),
    /// The server turned the request away without an answer in JSON-RPC, as one of another era may.
    Rejected(String),
    /// Nothing was sent, and nothing else is likely to get through.
    Unusable(String),
    /// The HTTP exchange broke off, and the request may have been carried out.
    Broken(String),
    /// The connection has ended.
    Closed(String),
    TimedOut,
    /// Anything else, such as authorization, overload or an unreadable answer.
    Failed(String),
}

impl RequestError {
    pub fn describe(&self, method: &str) -> String {
        match self {
            Self::Refused(error) => format!("refused {method}: {error}"),
            Self::TimedOut => format!("did not answer {method} in time"),
            Self::Rejected(cause)
            | Self::Unusable(cause)
            | Self::Broken(cause)
            | Self::Closed(cause)
            | Self::Failed(cause) => cause.clone(),
        }
    }
}

#[derive(Debug)]
pub enum ListError {
    /// Why a page did not come, secrets masked.
    NoPage(String),
    TooManyBytes(List, usize),
    TooManyItems(List, usize),
}

impl fmt::Display for ListError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (list, most, unit, key) = match self {
            ListError::NoPage(cause) => return f.write_str(cause),
            ListError::TooManyBytes(list, most) => (list, most, "bytes of ", "messageBytes"),
            ListError::TooManyItems(list, most) => (list, most, "", "toolsPerUpstream"),
        };
        write!(f, "lists more than {most} {unit}{} (limits.{key} in toolfunnel.json)", list.field())
    }
}

impl std::error::Error for ListError {}
