//! A server in a client's config, and all that the client holds it to.

use std::path::{Path, PathBuf};

use super::document::Place;
use super::settings::SettingsFile;
use super::{Client, Hook, codex, entry, gemini, opencode};
use crate::home::ConfigError;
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

#[derive(Default)]
pub struct Server {
    pub client: Client,
    pub place: Place,
    /// Its entry, as the client has it.
    pub written: Object,
    /// Its entry as it would be without the gateway in front of it.
    pub original: Object,
    /// The id of its upstream, if it is protected in place.
    pub protected_as: Option<String>,
    /// The entry is for ToolFunnel itself.
    pub is_gateway: bool,
    /// The only project that has it.
    pub project: Option<PathBuf>,
    /// Why it cannot be an upstream. The fields below then mean nothing.
    pub fault: Option<ConfigError>,

    /// As `expose.json` would have it.
    pub upstream: Object,
    /// Variables for what the client asks its user, each with the client's own reference.
    pub inputs: Vec<(String, String)>,
    pub restrictions: Vec<Restriction>,
    /// The tools that run without a prompt, named as in a [`Restriction`].
    pub unasked: Vec<String>,
    /// What becomes of the others.
    pub prompts: Prompts,
    /// The hooks of Claude Code that may see its tools.
    pub hooks: Vec<Hook>,
    /// What the client does for it or holds it to, and the funnel cannot. It is imported disabled.
    pub gaps: Vec<String>,
    /// Settings that may concern it, and that the funnel would not keep. It is not moved.
    pub doubts: Vec<String>,
    /// Why the gateway cannot stand in its place. It is not protected.
    pub obstacles: Vec<String>,
    /// Files that allow only certain command lines, each with its list.
    pub allowed_commands: Vec<(PathBuf, Vec<Vec<String>>)>,
}

/// The tools that a client asks about, unless it is told otherwise.
#[derive(Clone, Copy, Default)]
pub enum Prompts {
    #[default]
    All,
    /// Those that write, and may destroy something or reach the open world.
    Risky,
    /// Those that a [`Restriction`] names.
    Restricted,
}

/// A client's "deny" or "ask" for some of one server's tools.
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
    pub fn is_off(&self) -> bool {
        self.upstream.read("enabled") == Some(false)
    }

    pub fn is_remote(&self) -> bool {
        self.upstream.has("url")
    }

    /// The variables for its inputs that are not set here.
    pub fn unset_inputs(&self) -> Vec<&str> {
        let names = self.inputs.iter().map(|(name, _)| name.as_str());
        names.filter(|name| std::env::var_os(name).is_none()).collect()
    }

    /// Fills in what its original entry says, in its client's format.
    pub(super) fn read_entry(&mut self) -> Result<(), ConfigError> {
        let is_set = |key: &&str| self.original.get(key).is_some_and(|value| value.text() != "false");
        let keys = OBSTACLE_KEYS.into_iter().filter(is_set);
        self.obstacles = keys.map(|key| format!("its {key:?} would no longer work")).collect();
        match self.client {
            Client::Codex => codex::translate(self),
            Client::Gemini => gemini::translate(self),
            Client::OpenCode => opencode::translate(self),
            Client::VsCode => self.translate(&with_home_for_tilde(&self.original)),
            _ => self.translate(&self.original.clone()),
        }
    }

    /// Fills in what `fields` say, which are in the format of `.mcp.json`.
    pub(super) fn translate(&mut self, fields: &Object) -> Result<(), ConfigError> {
        let project = self.project.as_deref().map(Path::to_string_lossy);
        let folder = project.as_deref().unwrap_or(mcp_json::PROJECT_DIR);
        let Translated { entry, denied, inputs, unread, gaps } =
            mcp_json::translate(&self.place.name, &fields.into(), folder)?;
        let defaults = Object::of("timeoutMs", self.client.call_timeout_ms())
            .with_some("roots", self.client.sends_roots().then_some(true))
            .with_some("projects", project.map(|project| vec![project]));
        self.upstream = entry.clone().with_all(&defaults).with_all(&entry);
        self.restrictions = denied.iter().map(|tool| Restriction::new(Decision::Deny, tool)).collect();
        (self.inputs, self.gaps) = (inputs, gaps);
        self.doubt_unknown_keys(unread.iter().map(String::as_str));
        Ok(())
    }

    pub(super) fn doubt_unknown_keys<'a>(&mut self, keys: impl Iterator<Item = &'a str>) {
        let keys = keys.filter(|key| !IGNORED_KEYS.contains(key));
        self.doubts.extend(keys.map(|key| format!("the funnel has nothing like its {key:?}")));
    }

    /// Notes that `file` has `what`, which the funnel would not keep.
    pub(super) fn doubt(&mut self, file: &SettingsFile, what: &str) {
        self.doubts.push(format!("{} {what}", file.path.display()));
    }

    /// Some clients merge `overlay`, which is in `file`, with the entry key by key. That must not mix two launches.
    pub(super) fn check_overlay(&mut self, file: &SettingsFile, overlay: &Object) {
        let is_whole = |entry: &Object| entry.has("args") || entry.read::<Vec<Json>>("command").is_some();
        let is_mixed = match (self.is_remote(), overlay.has("command")) {
            (true, _) => !entry::only(overlay, &entry::REMOTE_KEYS).is_empty(),
            (false, true) => !(is_whole(overlay) && is_whole(&self.original)),
            (false, false) => overlay.has("args"),
        };
        if is_mixed && !file.is_own {
            let cause = format!("{} changes a part of how it is reached", file.path.display());
            self.obstacles.push(format!("{cause}; give that entry a name of its own"));
        }
    }
}

/// VS Code expands a leading `~` in a program's command line and folder.
fn with_home_for_tilde(fields: &Object) -> Object {
    let expand = |text: &str| match text.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("${{HOME}}{rest}"),
        _ => text.to_owned(),
    };
    fields.clone().with_all(&entry::map_strings(&entry::only(fields, &["command", "args", "cwd"]), expand))
}
