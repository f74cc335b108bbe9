//! Who is calling.

use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::common::{crypto, text};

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
    /// Only an agent's context needs the funnel. An operator or a program may call any tool by its own name.
    pub fn sees_all_tools(self) -> bool {
        !matches!(self, Front::Stdio | Front::Http)
    }
}

const LONGEST_CLIENT_NAME: usize = 100;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Caller {
    pub front: Front,
    /// The name that the client gives itself. It tells clients apart, and proves nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    /// The folder that the gateway was started for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// Tells one connection from another in hooks and the log. It is no credential.
    pub session: String,
    /// The caller sees what lies within all of these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub profiles: Vec<String>,
    /// The subject and the scopes of its token.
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
            client: None,
            project: None,
            session: crypto::unique_name(),
            profiles,
            subject: None,
            scopes: Vec::new(),
        }
    }

    /// This caller, as the client `name` working in `project`.
    pub fn through(&self, name: Option<&str>, project: &Path) -> Caller {
        let client = name.map(|name| text::shorten(name, LONGEST_CLIENT_NAME).into_owned());
        Caller { client, project: Some(project.to_string_lossy().into_owned()), ..self.clone() }
    }

    /// Who this is, for tickets, grants and the ledger: the user or subject, the client, the project and the
    /// profiles. It outlasts a session.
    pub fn principal(&self) -> String {
        let mut parts = vec![match &self.subject {
            Some(subject) => format!("subject {subject:?}"),
            None => format!("user {}", crate::os::user_id()),
        }];
        parts.extend(self.client.iter().map(|name| format!("client {name:?}")));
        parts.extend(self.project.iter().map(|folder| format!("project {folder:?}")));
        parts.extend(self.profiles.iter().map(|profile| format!("profile {profile:?}")));
        parts.join(", ")
    }
}
