//! A server in a client's config, and all that the client holds it to.

use std::path::{Path, PathBuf};

use super::entry::{self, Protection};
use super::{Client, Hook, Place, codex, gemini, opencode};
use crate::home::manifest::Decision;
use crate::home::mcp_json::{self, Translated};
use crate::wire::{Json, Object};

/// With one of these, the gateway in the server's place would run elsewhere, be confined itself, or lack a credential.
const OBSTACLE_KEYS: [&str; 7] = [
    "sandbox",
    "sandboxEnabled",
    "experimental_environment",
    "environment_id",
    "headersHelper",
    "http_headers_helper",
    "authProviderType",
];

/// Keys that restrict nothing, or are read elsewhere.
const IGNORED_KEYS: [&str; 7] = ["trust", "alwaysLoad", "gallery", "version", "dev", "name", "required"];

#[derive(Debug)]
pub struct Server {
    pub place: Place,
    /// As the client has it.
    pub written: Json,
    /// As it would be without the gateway in front of it.
    pub original: Object,
    /// The id of its upstream, if it is protected in place.
    pub protected_as: Option<String>,
    /// The entry is for ToolFunnel itself.
    pub is_gateway: bool,
    /// The only project that has it.
    pub project: Option<PathBuf>,
    /// Or why there can be no such upstream.
    pub carried: Result<Carried, String>,
}

/// A server as an upstream, with what the client's settings say of it.
#[derive(Debug, Default)]
pub struct Carried {
    pub translated: Translated,
    pub restrictions: Vec<Restriction>,
    /// It is from a project's own file.
    pub(super) is_of_project_file: bool,
    /// The tools that run without a prompt, named as in a [`Restriction`].
    pub unasked: Vec<String>,
    /// What becomes of the others.
    pub prompts: Prompts,
    /// The hooks of Claude Code that may see its tools.
    pub hooks: Vec<Hook>,
    /// Settings that may concern it, and that the funnel would not keep.
    pub doubts: Vec<String>,
    /// Why the gateway cannot stand in its place.
    pub obstacles: Vec<String>,
    /// Files that allow only certain command lines, each with its list.
    pub allowed_commands: Vec<(PathBuf, Vec<Vec<String>>)>,
}

/// The tools that a client asks about, unless it is told otherwise.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Prompts {
    #[default]
    All,
    /// Those that write, and may destroy something or reach the open world.
    Risky,
    /// Those that a [`Restriction`] names.
    Restricted,
}

/// A client's "deny" or "ask" for some of one server's tools.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Restriction {
    pub decision: Decision,
    /// A tool's own name, in which `*` stands for any text.
    pub tools: String,
    pub except: Vec<String>,
    pub spares_reading: bool,
}

impl Restriction {
    pub(super) fn new(decision: Decision, tools: &str) -> Restriction {
        Restriction { decision, tools: tools.to_owned(), except: Vec::new(), spares_reading: false }
    }
}

impl Server {
    pub(super) fn new(
        client: Client,
        place: Place,
        written: &Json,
        protection: Option<Protection>,
        project: Option<PathBuf>,
    ) -> Server {
        let (protected_as, original) = protection.map(|found| (found.upstream, found.original)).unzip();
        let original = original.or_else(|| written.to_object());
        let (name, folder) = (&place.name, project.as_deref());
        let mut carried =
            original.as_ref().ok_or("it must be an object".to_owned()).and_then(|fields| match client {
                Client::Codex => codex::carry(name, fields, folder),
                Client::Gemini => gemini::carry(name, fields, folder),
                Client::OpenCode => opencode::carry(name, fields, folder),
                Client::VsCode => Carried::new(name, &with_home_for_tilde(fields), folder),
                _ => Carried::new(name, fields, folder),
            });
        let original = original.unwrap_or_default();
        if let Ok(carried) = &mut carried {
            carried.is_of_project_file = project.is_some() && place.table.len() <= 1;
            let entry = &mut carried.translated.entry;
            let defaults = Object::new()
                .with("timeoutMs", client.call_timeout_ms())
                .with_some("roots", client.sends_roots().then_some(true))
                .with_some(
                    "projects",
                    project.as_ref().map(|project| Json::from_iter([&*project.to_string_lossy()])),
                );
            *entry = entry.clone().with_all(&defaults).with_all(entry);
            let unread = carried.translated.unread.iter().filter(|key| !IGNORED_KEYS.contains(&key.as_str()));
            carried.doubts.extend(unread.map(|key| format!("the funnel has nothing like its {key:?}")));
            let is_set = |key: &&str| original.get(key).is_some_and(|value| value.text() != "false");
            let keys = OBSTACLE_KEYS.into_iter().filter(is_set);
            carried.obstacles.extend(keys.map(|key| format!("its {key:?} would no longer work")));
        }
        let is_gateway = entry::starts_gateway(&original);
        Server { place, written: written.clone(), original, protected_as, is_gateway, project, carried }
    }
}

/// VS Code expands a leading `~` in a program's command line and folder.
fn with_home_for_tilde(fields: &Object) -> Object {
    let mut expand = |text: &str| match text.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("${{HOME}}{rest}"),
        _ => text.to_owned(),
    };
    fields.clone().map_values(|key, value| match key {
        "command" | "args" | "cwd" => mcp_json::map_strings(value, &mut expand),
        _ => value.clone(),
    })
}

impl Carried {
    /// `fields` are in the format of `.mcp.json`.
    pub(super) fn new(name: &str, fields: &Object, project: Option<&Path>) -> Result<Carried, String> {
        let project = project.map_or(mcp_json::PROJECT_DIR.into(), Path::to_string_lossy);
        let translated = mcp_json::translate(name, &fields.into(), &project)?;
        let restrictions =
            translated.denied.iter().map(|tool| Restriction::new(Decision::Deny, tool)).collect();
        Ok(Carried { translated, restrictions, ..Carried::default() })
    }

    pub fn is_off(&self) -> bool {
        self.translated.entry.read("enabled") == Some(false)
    }

    pub fn is_remote(&self) -> bool {
        self.translated.entry.get("url").is_some()
    }

    pub(super) fn switch_off(&mut self) {
        self.translated.entry.set("enabled", false);
    }

    /// Notes that `file` has `what`, which the funnel would not keep.
    pub(super) fn doubt(&mut self, file: &Path, what: &str) {
        self.doubts.push(format!("{} {what}", file.display()));
    }
}
