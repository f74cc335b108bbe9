//! Reading the servers in a piece of a client's config, as a README gives it.

use crate::home::{jsonc, mcp_json};
use crate::manage::{Result, refuse};
use crate::wire::Object;

/// The keys that clients keep their servers under, outermost first.
const TABLES: [&str; 3] = ["mcp", "mcpServers", "servers"];

/// Takes a whole config, a part of one with or without its braces, or one server, which needs a `name`.
pub fn upstreams_in(text: &str, name: Option<&str>) -> Result<Vec<Object>> {
    let braced = if text.trim_start().starts_with('"') { format!("{{{text}\n}}") } else { text.to_owned() };
    let snippet: Object = jsonc::parse(&braced).map_err(|cause| cause.within("the config cannot be read"))?;
    let is_server = |fields: &Object| {
        ["command", "url", "serverUrl", "httpUrl"].iter().any(|key| fields.str(key).is_some())
    };
    let inside = |outer: Object, key| outer.read(key).filter(|inner| !is_server(inner)).unwrap_or(outer);
    let mut servers = TABLES.into_iter().fold(snippet, inside);
    if is_server(&servers) {
        let Some(name) = name.map(str::to_owned).or(servers.read("name")) else {
            return refuse(r#"this is one server; fill in "name""#);
        };
        servers = Object::of(name, servers);
    } else if servers.is_empty() {
        return refuse("the config names no server");
    }
    let entry_of = |(name, server)| {
        let entry = match mcp_json::is_gateway(server) {
            true => Err("it is ToolFunnel itself".into()),
            false => mcp_json::whole_entry(name, server),
        };
        Ok(entry.map_err(|cause| cause.within(format!("the server {name:?} cannot be added")))?)
    };
    servers.iter().map(entry_of).collect()
}
