//! Reading the servers in a piece of a client's config, as a README gives it.

use crate::home::{jsonc, mcp_json};
use crate::wire::{Json, Object};

/// The keys that clients keep their servers under, outermost first.
const TABLES: [&str; 3] = ["mcp", "mcpServers", "servers"];

/// Takes a whole config, a part of one with or without its braces, or one server, which needs a `name`.
pub fn upstreams_in(text: &str, name: Option<&str>) -> Result<Vec<Object>, String> {
    let braced = if text.trim_start().starts_with('"') { format!("{{{text}\n}}") } else { text.to_owned() };
    let snippet: Object =
        jsonc::parse(&braced).map_err(|cause| format!("the config cannot be read: {cause}"))?;
    let is_server = |fields: &Object| {
        ["command", "url", "serverUrl", "httpUrl"].iter().any(|key| fields.str(key).is_some())
    };
    let inside = |outer: Object, key| outer.read(key).filter(|inner| !is_server(inner)).unwrap_or(outer);
    let mut servers = TABLES.into_iter().fold(snippet, inside);
    if is_server(&servers) {
        let name = name
            .map(str::to_owned)
            .or(servers.read("name"))
            .ok_or(r#"this is one server; fill in "name""#)?;
        servers = Object::new().with(name, servers);
    } else if servers.is_empty() {
        return Err("the config names no server".to_owned());
    }
    let entry_of = |name: &str, server: &Json| match mcp_json::is_gateway(server) {
        true => Err("it is ToolFunnel itself".into()),
        false => mcp_json::whole_entry(name, server),
    };
    let entries = servers.iter().map(|(name, server)| {
        entry_of(name, server).map_err(|cause| format!("the server {name:?} cannot be added: {cause}"))
    });
    entries.collect()
}
