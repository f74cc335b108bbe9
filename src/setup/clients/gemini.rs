//! Gemini CLI's variables, and the settings by which it picks servers and tools.

use std::path::Path;

use regex_lite::Regex;

use super::Carried;
use super::settings::{Layout, SettingsFile};
use crate::home::mcp_json;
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
pub fn carry(name: &str, fields: &Object, project: Option<&Path>) -> Result<Carried, String> {
    let bare = Regex::new(r"\$([A-Za-z_]\w*)").expect("it is valid");
    let braced =
        mcp_json::map_strings(&fields.into(), &mut |text| bare.replace_all(text, "$${$1}").into_owned());
    let mut carried = Carried::new(name, &braced.to_object().unwrap_or_default(), project)?;
    carried.unasked.extend(fields.flag("trust").then(|| "*".to_owned()));
    Ok(carried)
}

fn restrict(file: &SettingsFile, name: &str, _entry: &Object, carried: &mut Carried) {
    let fields = &file.fields;
    let list = |within: &Object, key| within.read::<Vec<String>>(key).unwrap_or_default();
    let (allowed, excluded) =
        (list(&fields.object("mcp"), "allowed"), list(&fields.object("mcp"), "excluded"));
    let has =
        |names: &[String], name: &str| names.iter().any(|listed| listed.trim().eq_ignore_ascii_case(name));
    let is_disabled = file.path.ends_with("mcp-server-enablement.json")
        && fields.object(&name.to_lowercase()).read("enabled") == Some(false);
    if file.holds_here
        && (is_disabled || has(&excluded, name) || !(allowed.is_empty() || has(&allowed, name)))
    {
        carried.switch_off();
    }
    if !allowed.is_empty() || has(&excluded, "toolfunnel") {
        carried.doubt(&file.path, "lists the servers that may run");
    }

    // Its lists and policies may name a tool with or without its server.
    let tools = fields.object("tools");
    let lists = ["core", "allowed", "exclude", "confirmationRequired"].map(|key| list(&tools, key));
    let rules = fields.read::<Vec<Object>>("rule").unwrap_or_default();
    let mut names = (lists.concat().into_iter().chain(list(fields, "excludeTools")))
        .chain(rules.iter().map(|rule| rule.read("toolName").unwrap_or_default()));
    let has_more_policies =
        ["policyPaths", "adminPolicyPaths"].iter().any(|key| !list(fields, key).is_empty());
    if has_more_policies
        || tools.get("core").is_some()
        || names.any(|tool| !tool.starts_with("run_shell_command"))
    {
        carried.doubt(&file.path, "has a list of tools or a policy that may match its tools");
    }
}
