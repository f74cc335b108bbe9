//! What a path names.

use percent_encoding::percent_decode_str;

use crate::home::Config;

pub enum Route {
    Health,
    Mcp(Endpoint),
}

/// `/mcp`, then a profile if any, then `/sse` for the old transport.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub profile: Option<String>,
    pub is_sse: bool,
}

impl Route {
    /// The error says why nothing is there.
    pub fn of(path: &str, config: &Config) -> Result<Route, String> {
        let segments: Vec<&str> = path.strip_suffix('/').unwrap_or(path).split('/').collect();
        let (profile, is_sse) = match segments[..] {
            ["", "health"] => return Ok(Route::Health),
            ["", "mcp"] => (None, false),
            ["", "mcp", "sse"] => (None, true),
            ["", "mcp", profile] => (Some(profile), false),
            ["", "mcp", profile, "sse"] => (Some(profile), true),
            _ => return Err("nothing is at this path; MCP is served at /mcp".to_owned()),
        };
        match profile.map(|name| percent_decode_str(name).decode_utf8_lossy().into_owned()) {
            Some(name) if !config.settings.profiles.contains_key(&name) => {
                Err(format!("toolfunnel.json has no profile {name:?}"))
            }
            profile => Ok(Route::Mcp(Endpoint { profile, is_sse })),
        }
    }
}
