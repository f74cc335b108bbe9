//! Gemini CLI's variables, and the settings by which it picks servers and tools.

use super::settings::{Layout, SettingsFile};
use super::{Server, entry};
use crate::home::{ConfigError, regex};
use crate::wire::Object;

pub const LAYOUT: Layout = Layout {
    system: ["gemini-cli", "GeminiCli"],
    in_project: &[".gemini"],
    files: &[
        "settings.json",
        "system-defaults.json",
        "mcp-server-enablement.json",
        "policies",
        "agents",
        "extensions/*/gemini-extension.json",
        "extensions/*/hooks",
        "extensions/*/policies",
    ],
    read: &[],
    restrict,
};

/// It also expands a bare `$VAR`.
pub fn translate(server: &mut Server) -> Result<(), ConfigError> {
    let bare = regex(r"\$([A-Za-z_]\w*)");
    server.unasked.extend(server.original.flag("trust").then(|| "*".to_owned()));
    server.translate(&entry::map_strings(&server.original, |text| bare.replace_all(text, "$${$1}").into()))
}

fn restrict(file: &SettingsFile, server: &mut Server) {
    let (fields, name) = (&file.fields, &server.place.name);
    let list = |within: &Object, key| within.read::<Vec<String>>(key).unwrap_or_default();
    let [allowed, excluded] = ["allowed", "excluded"].map(|key| list(&fields.object("mcp"), key));
    let has = |names: &[String], name| names.iter().any(|listed| listed.trim().eq_ignore_ascii_case(name));
    let is_disabled = file.path.ends_with("mcp-server-enablement.json")
        && fields.object(&name.to_lowercase()).read("enabled") == Some(false);
    let is_allowed = allowed.is_empty() || has(&allowed, name);
    if file.holds_here && (is_disabled || has(&excluded, name) || !is_allowed) {
        server.upstream.set("enabled", false);
    }
    if !allowed.is_empty() || has(&excluded, "toolfunnel") {
        server.doubt(file, "lists the servers that may run");
    }

    // Its lists and policies may name a tool with or without its server.
    let tools = fields.object("tools");
    let mut names = ["allowed", "exclude", "confirmationRequired"].map(|key| list(&tools, key)).concat();
    names.extend(list(fields, "excludeTools"));
    names.extend(fields.objects("rule").iter().map(|rule| rule.read("toolName").unwrap_or_default()));
    let has_policies = ["policyPaths", "adminPolicyPaths"].iter().any(|key| !list(fields, key).is_empty());
    if has_policies || tools.has("core") || names.iter().any(|tool| !tool.starts_with("run_shell_command")) {
        server.doubt(file, "has a list of tools or a policy that may match its tools");
    }
}
