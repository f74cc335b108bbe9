//! Which MCP endpoint a path names.

use percent_encoding::percent_decode_str;

use super::Response;
use crate::home::Config;

/// `/mcp`, then a profile if any, then `/sse` for the old transport.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub profile: Option<String>,
    pub is_sse: bool,
}

impl Endpoint {
    pub fn at(path: &str, config: &Config) -> Result<Endpoint, Response> {
        let segments: Vec<&str> = path.strip_suffix('/').unwrap_or(path).split('/').collect();
        let (profile, is_sse) = match segments[..] {
            ["", "mcp"] => (None, false),
            ["", "mcp", "sse"] => (None, true),
            ["", "mcp", profile] => (Some(profile), false),
            ["", "mcp", profile, "sse"] => (Some(profile), true),
            _ => return Err(Response::refusal(404, "nothing is at this path; MCP is served at /mcp")),
        };
        match profile.map(|name| percent_decode_str(name).decode_utf8_lossy().into_owned()) {
            Some(name) if !config.settings.profiles.contains_key(&name) => {
                Err(Response::refusal(404, &format!("toolfunnel.json has no profile {name:?}")))
            }
            profile => Ok(Endpoint { profile, is_sse }),
        }
    }
}
