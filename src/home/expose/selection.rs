//! Which of the home's upstreams one gateway has.

use std::path::PathBuf;

use super::{Scalar, UpstreamEntry};
use crate::home::Home;
use crate::home::settings::Millis;

#[derive(Clone, Debug)]
pub enum Selection {
    /// Those that are not protected in place, not for other projects, and not listed here.
    Funnel { without: Vec<String> },
    /// For the operator's commands.
    All,
    /// This one alone, served in place of the gateway.
    One(String),
}

impl Default for Selection {
    fn default() -> Selection {
        Selection::Funnel { without: Vec::new() }
    }
}

impl Selection {
    pub fn takes(&self, entry: &UpstreamEntry, home: &Home) -> bool {
        let is_here =
            |projects: &Vec<PathBuf>| projects.iter().any(|own| home.real_project_dir().starts_with(own));
        match self {
            Selection::Funnel { without } => {
                entry.in_place.is_none()
                    && !without.contains(&entry.id)
                    && entry.projects.as_ref().is_none_or(is_here)
            }
            Selection::All => true,
            Selection::One(id) => entry.id == *id,
        }
    }
}

impl UpstreamEntry {
    /// The time limit for calls in place, where the client has its own and cancels a call that meets it.
    pub const LEFT_TO_THE_CLIENT: Millis = Millis::new(u32::MAX);

    /// This upstream in the place of a client's server. `given` is the command that the client has put after `--`.
    pub fn in_clients_place(self, given: Option<&UpstreamEntry>) -> UpstreamEntry {
        let entry =
            UpstreamEntry { timeout_ms: self.timeout_ms.or(Some(UpstreamEntry::LEFT_TO_THE_CLIENT)), ..self };
        let Some(given) = given.cloned() else { return entry };
        // The home's values are a copy. A variable that the client no longer sets must not come back.
        let is_set = |name: &&String| {
            name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
                && std::env::var(name).is_ok()
        };
        let env = entry.env.keys().filter(is_set).map(|name| (name.clone(), Scalar(format!("${{{name}}}"))));
        UpstreamEntry {
            transport: given.transport,
            command: given.command,
            args: given.args,
            has_literal_args: given.has_literal_args,
            env: env.collect(),
            inherit_env: given.inherit_env,
            cwd: given.cwd,
            url: given.url,
            ..entry
        }
    }
}
