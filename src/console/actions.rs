//! `POST /api/NAME`: what the page can do. Each change is made by the method of [`ConfigEditor`] that the CLI uses too.

use serde::{Deserialize, Serialize};

use super::{Console, toolbox};
use crate::common::{Cancel, text};
use crate::gate::Remember;
use crate::home::jsonc;
use crate::home::manifest::DefaultDecision;
use crate::home::mcp_json;
use crate::journal::LogFile;
use crate::manage::{ConfigEditor, Dial, Gateway, PinReview, Wait};
use crate::serve::in_process::InProcess;
use crate::wire::{Json, Object, content, scan};

/// The variant is the last step of the path, and its fields are the body.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Action {
    SetDial {
        tools: Vec<String>,
        dial: Dial,
        value: bool,
    },
    SetMode {
        id: String,
        mode: String,
    },
    AddTool {
        entry: Object,
        script: Option<String>,
    },
    ReplaceTool {
        entry: Object,
        script: Option<String>,
    },
    RemoveTool {
        id: String,
    },
    TryTool {
        id: String,
        arguments: Object,
    },

    AddUpstream {
        entry: Object,
    },
    AddSnippet {
        text: String,
    },
    ReplaceUpstream {
        entry: Object,
    },
    SetUpstreamEnabled {
        id: String,
        enabled: bool,
    },
    RemoveUpstream {
        id: String,
    },
    Discover {
        id: String,
    },
    Reconnect {
        id: String,
    },
    BeginSignIn {
        id: String,
    },
    AwaitSignIn {
        id: String,
    },
    SignOut {
        id: String,
    },
    SetExposed {
        entry: Object,
    },
    RemoveExposed {
        upstream: String,
        tool: String,
    },
    Wrap {
        id: String,
    },
    EndWrap {},
    ReviewPins {
        id: String,
    },
    Pin {
        id: String,
        digest: String,
    },
    Unpin {
        id: String,
    },

    SetDefault {
        decision: DefaultDecision,
    },
    AddPolicyEntry {
        entry: Object,
        script: Option<String>,
    },
    ReplacePolicyEntry {
        id: String,
        entry: Object,
        script: Option<String>,
    },
    SetPolicyEntryEnabled {
        id: String,
        enabled: bool,
    },
    RemovePolicyEntry {
        id: String,
    },
    Explain {
        id: String,
        arguments: Object,
    },
    DecideTicket {
        id: String,
        approve: bool,
        #[serde(default)]
        remember: Remember,
    },

    SetLog(Object),
    VerifyLog {},
    SetSettings(Object),
    SetAuth(Object),
}

impl Console {
    /// `hang_up` ends a wait for a tool or a person.
    pub(super) fn act(&self, name: &str, body: &[u8], hang_up: &Cancel) -> Result<Json, String> {
        let editor = self.editor();
        match self.read_action(name, body)? {
            Action::SetDial { tools, dial, value } => reply(editor.set_dial(&tools, dial, value)),
            Action::SetMode { id, mode } => {
                reply(editor.replace_tool(&editor.tool_source(&id)?.0.with("mode", mode), None))
            }
            Action::AddTool { entry, script } => reply(editor.add_tool(&entry, script.as_deref())),
            Action::ReplaceTool { entry, script } => reply(editor.replace_tool(&entry, script.as_deref())),
            Action::RemoveTool { id } => reply(editor.remove_tool(&id)),
            Action::TryTool { id, arguments } => reply(self.try_tool(&id, arguments, hang_up)),

            Action::AddUpstream { entry } => reply(editor.add_upstream(entry, &[])),
            Action::AddSnippet { text } => reply(add_snippet(&editor, &text)),
            Action::ReplaceUpstream { entry } => reply(editor.replace_upstream(&entry)),
            Action::SetUpstreamEnabled { id, enabled } => reply(editor.set_upstream_enabled(&id, enabled)),
            Action::RemoveUpstream { id } => reply(editor.remove_upstream(&id)),
            Action::Discover { id } => reply(self.handle.snapshot(Wait::Refreshed(Some(id))).map(drop)),
            Action::Reconnect { id } => reply(self.reconnect(id)),
            Action::BeginSignIn { id } => reply(self.begin_sign_in(&id)),
            Action::AwaitSignIn { id } => {
                reply(self.await_sign_in(hang_up).and_then(|()| self.reconnect(id)))
            }
            Action::SignOut { id } => reply(self.sign_out(&id)),
            Action::SetExposed { entry } => reply(editor.set_exposed(&entry)),
            Action::RemoveExposed { upstream, tool } => reply(editor.remove_exposed(&upstream, &tool)),
            Action::Wrap { id } => reply(editor.wrap(&id, None)),
            Action::EndWrap {} => reply(editor.end_wrap()),
            Action::ReviewPins { id } => reply(editor.review_pins(&id).map(spelt_out)),
            Action::Pin { id, digest } => reply(pin_as_reviewed(&editor, &id, &digest)),
            Action::Unpin { id } => reply(editor.unpin(&id)),

            Action::SetDefault { decision } => reply(editor.set_policy_default(decision)),
            Action::AddPolicyEntry { entry, script } => {
                reply(editor.add_policy_entry(&entry, script.as_deref()))
            }
            Action::ReplacePolicyEntry { id, entry, script } => {
                reply(editor.replace_policy_entry(&id, &entry, script.as_deref()))
            }
            Action::SetPolicyEntryEnabled { id, enabled } => {
                reply(editor.set_policy_entry_enabled(&id, enabled))
            }
            Action::RemovePolicyEntry { id } => reply(editor.remove_policy_entry(&id)),
            Action::Explain { id, arguments } => reply(editor.explain(&id, &arguments.into())),
            Action::DecideTicket { id, approve, remember } => {
                reply(editor.decide_ticket(&id, approve.then_some(remember)).map(drop))
            }

            Action::SetLog(fields) => reply(editor.set_log(&fields).map(drop)),
            Action::VerifyLog {} => {
                let report = LogFile::new(&self.home, &self.handle.config().log).verify();
                reply(report.map_err(|error| format!("the log cannot be read: {error}")))
            }
            Action::SetSettings(fields) => reply(editor.set_settings(&fields)),
            Action::SetAuth(fields) => reply(editor.set_auth(&fields)),
        }
    }

    fn read_action(&self, name: &str, body: &[u8]) -> Result<Action, String> {
        let body: Json =
            serde_json::from_slice(body).map_err(|error| format!("the body is not JSON: {error}"))?;
        let nesting = self.handle.last_config().settings.limits.nesting;
        if scan::nests_deeper(body.text(), nesting) {
            return Err(format!("the body nests deeper than {nesting} levels"));
        }
        jsonc::parse_entry(&Object::new().with(name.to_owned(), body).into())
    }

    pub(super) fn reconnect(&self, id: String) -> Result<(), String> {
        self.handle.snapshot(Wait::Reconnected(id)).map(drop)
    }

    /// The console is a client like any other here, and one that cannot be asked: an `ask` becomes a ticket.
    fn try_tool(&self, name: &str, arguments: Object, hang_up: &Cancel) -> Result<Object, String> {
        let catalog = self.handle.snapshot(Wait::Nothing)?.catalog;
        let tool = toolbox::find(&catalog, name)?;
        let name = match (&catalog.config.wrapped, tool.upstream()) {
            (None, _) => tool.id(),
            (Some(wrapped), Some(upstream)) if upstream.entry.id == *wrapped => &tool.definition.name,
            (Some(wrapped), _) => {
                return Err(format!("only the tools of {wrapped:?} run while it is wrapped"));
            }
        };
        let result = InProcess::open(&self.handle, (*self.caller).clone(), None)
            .and_then(|client| client.call(name, arguments.into(), None, hang_up))
            .map_err(|unanswered| unanswered.to_string())?;
        Ok(Object::new().with("isError", result.flag("isError")).with("text", content::text_of(&result)))
    }
}

fn reply(outcome: Result<impl Serialize, String>) -> Result<Json, String> {
    outcome.map(|value| Json::of(&value))
}

/// Adds the servers of a client's config, or of just its table of servers. None is added unless all can be.
fn add_snippet(editor: &ConfigEditor<'_>, text: &str) -> Result<(), String> {
    let snippet: Object =
        jsonc::parse(text).map_err(|cause| format!("the config cannot be read: {cause}"))?;
    let servers = snippet.read("mcpServers").or_else(|| snippet.read("servers")).unwrap_or(snippet);
    let entry_of = |name: &str, server: &Json| match mcp_json::is_gateway(server) {
        true => Err("it is ToolFunnel itself".to_owned()),
        false => mcp_json::whole_entry(name, server),
    };
    let entries = servers.iter().map(|(name, server)| {
        entry_of(name, server).map_err(|cause| format!("the server {name:?} cannot be added: {cause}"))
    });
    let entries = entries.collect::<Result<Vec<_>, _>>()?;
    if entries.is_empty() {
        return Err("the config names no server".to_owned());
    }
    editor.add_upstreams(entries, &[])
}

/// A change that hides in unseen characters is the one that a review is for.
fn spelt_out(mut review: PinReview) -> PinReview {
    let texts =
        review.changes.iter_mut().flat_map(|change| change.lines.iter_mut().chain([&mut change.tool]));
    texts.for_each(|line| *line = text::visible(line));
    review
}

fn pin_as_reviewed(editor: &ConfigEditor<'_>, id: &str, digest: &str) -> Result<(), String> {
    let review = editor.review_pins(id)?;
    if review.digest != digest {
        return Err(format!("the tools of {id:?} have changed since they were shown; review them again"));
    }
    editor.pin(&review)
}
