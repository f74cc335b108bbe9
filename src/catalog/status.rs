//! How an upstream is doing, as data for whoever reports on it.

use serde::{Deserialize, Serialize};

use crate::wire::Revision;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Disabled,
    /// Not running, and started when it is needed.
    Idle,
    Starting,
    Connected,
    Down,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct UpstreamStatus {
    pub id: String,
    pub state: State,
    pub revision: Option<Revision>,
    /// The server's version, as it was when it was last listed.
    pub version: Option<String>,
    pub tools: usize,
    /// Completes "the upstream …", secrets masked. It stays after a recovery.
    pub last_error: Option<String>,
}

impl UpstreamStatus {
    /// A line for the agent, if tools of this upstream may be missing or unusable.
    pub fn trouble(&self) -> Option<String> {
        match (self.state, &self.last_error) {
            (State::Down, Some(cause)) => Some(format!("The upstream {:?} is down: it {cause}", self.id)),
            (State::Starting, Some(cause)) => {
                Some(format!("The upstream {:?} is starting again after it {cause}", self.id))
            }
            (State::Starting, None) => Some(format!("The upstream {:?} is still starting.", self.id)),
            _ => None,
        }
    }
}
