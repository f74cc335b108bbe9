//! Who is calling.

use serde::{Deserialize, Serialize};

/// The way that a caller came in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Front {
    Stdio,
    Http,
    Cli,
    Console,
    Library,
}

impl Front {
    /// The funnel spares an agent's context. An operator or a program may call any tool by its own name.
    pub fn sees_all_tools(self) -> bool {
        !matches!(self, Front::Stdio | Front::Http)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub front: Front,
    /// Tells one client from another in hooks and the log. It is no credential.
    pub session: String,
    /// The caller sees what lies within all of these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub profiles: Vec<String>,
    /// Of its token.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scopes: Vec<String>,
}

impl Caller {
    /// A caller with no token.
    pub fn local(front: Front, profiles: Vec<String>) -> Caller {
        Caller {
            front,
            session: crate::common::crypto::unique_name(),
            profiles,
            subject: None,
            scopes: Vec::new(),
        }
    }

    /// What consent and parked calls are bound to. It outlasts a session.
    pub fn principal(&self) -> String {
        match &self.subject {
            Some(subject) => format!("subject {subject:?}"),
            None if self.profiles.is_empty() => format!("user {}", crate::os::user_id()),
            None => format!("user {} under the profile {:?}", crate::os::user_id(), self.profiles.join(", ")),
        }
    }
}
