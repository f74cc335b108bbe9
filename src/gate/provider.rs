//! What carries a tool's calls out. Consent is bound to its definition, since two servers can have the same name.

use std::borrow::Cow;
use std::slice;
use std::sync::Arc;

use crate::catalog::Identity;
use crate::common::{crypto, text};
use crate::home::Config;
use crate::home::expose::{Endpoint, Process, Upstream};
use crate::home::register::{Invoke, LocalTool};
use crate::wire::Json;

/// Starts of the names of variables that differ from one run of a client to the next, and choose no server.
const CHANGING_VARIABLES: [&str; 4] = ["CLAUDE_CODE_", "OLDPWD", "SHLVL", "_"];
const LONGEST_DESCRIPTION: usize = 300;

#[derive(Debug)]
pub enum Provider {
    Upstream(Arc<Upstream>),
    Local(Arc<LocalTool>),
    /// A management tool, or a resource or prompt of the register.
    Gateway,
}

impl Provider {
    pub fn of(config: &Config, tool: &Identity) -> Provider {
        let found = match &tool.upstream {
            Some((id, _)) => config.upstream(id).cloned().map(Provider::Upstream),
            None => config.tools.iter().find(|local| local.id == tool.id).cloned().map(Provider::Local),
        };
        found.unwrap_or(Provider::Gateway)
    }

    pub fn digest(&self) -> String {
        let definition = match self {
            Provider::Upstream(upstream) => {
                let fingerprint = upstream.launch.as_ref().map(|launch| &launch.fingerprint).ok();
                Json::of(&(&upstream.entry.id, fingerprint, self.inherited_variables(upstream)))
            }
            Provider::Local(tool) => match &tool.invoke {
                Some(Invoke::Script { path }) => Json::of(&("script", path)),
                Some(Invoke::Shell { command }) => Json::of(&("shell", command)),
                Some(Invoke::Exec { command }) => Json::of(&("exec", command)),
                Some(Invoke::Builtin { name }) => Json::of(&("builtin", name)),
                Some(Invoke::Code(_)) | None => Json::of(""),
            },
            Provider::Gateway => Json::of(""),
        };
        crypto::sha256(definition.text())
    }

    /// The environment of a server that inherits ours, where a variable may be all that tells staging from live. A
    /// server that is protected in place has an entry of its own, which names its variables.
    fn inherited_variables(&self, Upstream { entry, .. }: &Upstream) -> Vec<[Cow<'_, str>; 2]> {
        let inherits = entry.inherit_env.is_some() && entry.in_place.is_none();
        let variables = self.process().filter(|_| inherits).into_iter().flat_map(|process| &process.env);
        let pairs = variables.map(|(name, value)| [name.to_string_lossy(), value.to_string_lossy()]);
        pairs.filter(|[name, _]| !CHANGING_VARIABLES.iter().any(|start| name.starts_with(start))).collect()
    }

    pub fn process(&self) -> Option<&Process> {
        let Provider::Upstream(upstream) = self else { return None };
        if let Endpoint::Process(process) = &upstream.launch.as_ref().ok()?.endpoint {
            Some(process)
        } else {
            None
        }
    }

    /// An upstream as a person would recognise it, secrets masked.
    pub fn describe(&self) -> Option<String> {
        let Provider::Upstream(upstream) = self else { return None };
        let launch = upstream.launch.as_ref().ok()?;
        let place = launch.secrets.mask(&match &launch.endpoint {
            Endpoint::Process(Process { command, args, .. }) => {
                [slice::from_ref(command), args].concat().join(" ")
            }
            Endpoint::Remote(remote) => remote.url.clone(),
        });
        Some(format!("{} ({})", upstream.entry.id, text::shorten(&place, LONGEST_DESCRIPTION)))
    }
}
