//! `POST /api/NAME`: what the page can do. Each change is made by the method of [`ConfigEditor`] that the CLI uses too.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Console, snippet, tool_reports};
use crate::common::{Cancel, text};
use crate::gate::Remember;
use crate::home::jsonc;
use crate::home::manifest::DefaultDecision;
use crate::home::settings::Limits;
use crate::journal::LogFile;
use crate::manage::sandbox::{self, SandboxChange};
use crate::manage::{ConfigEditor, Dial, Edit, Gateway, PinReview, Preset, Result, Wait, find, refuse};
use crate::serve::in_process::InProcess;
use crate::wire::{Json, Object, scan};

/// The variant is the last step of the path, and its fields are the body.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Action {
    Protect { path: PathBuf },

    SetDial { tools: Vec<String>, dial: Dial, value: bool },
    SetMode { id: String, mode: String },
    AddTool(Edit),
    ReplaceTool(Edit),
    RemoveTool { id: String },
    TryTool { id: String, arguments: Object },

    AddUpstream { entry: Object },
    AddSnippet { text: String, name: Option<String> },
    ReplaceUpstream(Edit),
    SetUpstreamEnabled { id: String, enabled: bool },
    RemoveUpstream { id: String },
    Discover { id: String },
    Reconnect { id: String },
    BeginSignIn { id: String },
    AwaitSignIn { id: String },
    SignOut { id: String },
    SetExposed { entry: Object },
    RemoveExposed { upstream: String, tool: String },
    Wrap { id: String },
    EndWrap {},
    ReviewPins { id: String },
    Pin { id: String, digest: String },
    Unpin { id: String },
    Confine { id: String },
    AllowHost { id: String, host: String },

    SetDefault { decision: DefaultDecision },
    AddPreset { name: String },
    PreviewPolicyEntry { entry: Object },
    AddPolicyEntry(Edit),
    ReplacePolicyEntry(Edit),
    SetPolicyEntryEnabled { id: String, enabled: bool },
    RemovePolicyEntry { id: String },
    Explain { id: String, arguments: Object },
    DecideTicket { id: String, remember: Option<Remember> },
    RevokeGrant { id: String },
    Forget {},

    SetLog(Object),
    VerifyLog {},
    SetSettings(Edit),
    SetAuth(Edit),
}

impl Console {
    /// `hang_up` ends a wait for a tool or a person.
    pub(super) fn act(&self, name: &str, body: &[u8], hang_up: &Cancel) -> Result<Json> {
        let editor = self.editor();
        match read_action(name, body)? {
            Action::Protect { path } => reply(self.protect(&path)),

            Action::SetDial { tools, dial, value } => reply(editor.set_dial(&tools, dial, value)),
            Action::SetMode { id, mode } => {
                reply(editor.replace_tool(&Edit::of_keys(Object::of("id", id).with("mode", mode))))
            }
            Action::AddTool(edit) => reply(editor.add_tool(&edit)),
            Action::ReplaceTool(edit) => reply(editor.replace_tool(&edit)),
            Action::RemoveTool { id } => reply(editor.remove_tool(&id)),
            Action::TryTool { id, arguments } => reply(self.try_tool(&id, arguments, hang_up)),

            Action::AddUpstream { entry } => reply(self.add_upstreams(vec![entry])),
            Action::AddSnippet { text, name } => {
                reply(self.add_upstreams(snippet::upstreams_in(&text, name.as_deref())?))
            }
            Action::ReplaceUpstream(edit) => reply(editor.edit_upstream(&edit)),
            Action::SetUpstreamEnabled { id, enabled } => reply(editor.set_upstream_enabled(&id, enabled)),
            Action::RemoveUpstream { id } => reply(editor.remove_upstream(&id)),
            Action::Discover { id } => reply(self.handle.snapshot(Wait::Refreshed(Some(id))).map(drop)),
            Action::Reconnect { id } => reply(self.reconnect(id)),
            Action::BeginSignIn { id } => reply(self.begin_sign_in(&id)),
            Action::AwaitSignIn { id } => reply(self.await_sign_in(id, hang_up)),
            Action::SignOut { id } => reply(self.sign_out(id)),
            Action::SetExposed { entry } => reply(editor.set_exposed(&entry)),
            Action::RemoveExposed { upstream, tool } => reply(editor.remove_exposed(&upstream, &tool)),
            Action::Wrap { id } => reply(editor.wrap(&id, None)),
            Action::EndWrap {} => reply(editor.end_wrap()),
            Action::ReviewPins { id } => reply(editor.review_pins(&id).map(with_visible_text)),
            Action::Pin { id, digest } => reply(pin_as_reviewed(&editor, &id, &digest)),
            Action::Unpin { id } => reply(editor.unpin(&id)),
            Action::Confine { id } => reply(editor.change_sandbox(&id, &SandboxChange::Allow(Vec::new()))),
            Action::AllowHost { id, host } => {
                reply(editor.change_sandbox(&id, &SandboxChange::Allow(vec![("allowedDomains", vec![host])])))
            }

            Action::SetDefault { decision } => reply(editor.set_policy_default(decision)),
            Action::AddPreset { name } => {
                reply(editor.add_preset(find("preset", &name, &Preset::all(), |preset| preset.name)?))
            }
            Action::PreviewPolicyEntry { entry } => {
                Ok(tool_reports::preview(&*editor.catalog()?, &entry).into())
            }
            Action::AddPolicyEntry(edit) => reply(editor.add_policy_entry(&edit)),
            Action::ReplacePolicyEntry(edit) => reply(editor.replace_policy_entry(&edit)),
            Action::SetPolicyEntryEnabled { id, enabled } => {
                reply(editor.set_policy_entry_enabled(&id, enabled))
            }
            Action::RemovePolicyEntry { id } => reply(editor.remove_policy_entry(&id)),
            Action::Explain { id, arguments } => reply(editor.explain(&id, &arguments.into())),
            Action::DecideTicket { id, remember } => reply(editor.decide_ticket(&id, remember).map(drop)),
            Action::RevokeGrant { id } => reply(editor.revoke_grants(Some(&id))),
            Action::Forget {} => reply(editor.forget(true)),

            Action::SetLog(fields) => reply(editor.set_log(&fields).map(drop)),
            Action::VerifyLog {} => {
                let report = LogFile::new(&self.home, &self.handle.config().log).verify();
                Ok(Json::of(&report.map_err(|error| format!("the log cannot be read: {error}"))?))
            }
            Action::SetSettings(edit) => reply(editor.set_settings(&edit)),
            Action::SetAuth(edit) => reply(editor.set_auth(&edit)),
        }
    }

    pub(super) fn reconnect(&self, id: String) -> Result<()> {
        self.handle.snapshot(Wait::Reconnected(id)).map(drop)
    }

    /// The console is a client like any other here, and one that cannot be asked: an `ask` becomes a ticket.
    fn try_tool(&self, name: &str, arguments: Object, hang_up: &Cancel) -> Result<Object> {
        let catalog = self.handle.catalog()?;
        let tool = tool_reports::find(&catalog, name)?;
        let name = match (&catalog.config.wrapped, tool.upstream()) {
            (None, _) => tool.id(),
            (Some(wrapped), Some(upstream)) if upstream.entry.id == *wrapped => &tool.definition.name,
            (Some(wrapped), _) => {
                return refuse(format!("only the tools of {wrapped:?} run while it is wrapped"));
            }
        };
        let client = InProcess::open(&self.handle, (*self.caller).clone(), None);
        client.and_then(|client| client.call(name, arguments.into(), None, hang_up)).or_else(refuse)
    }

    /// Adds all or none, confined where they can be. Returns a note for each that cannot.
    fn add_upstreams(&self, mut entries: Vec<Object>) -> Result<Vec<String>> {
        let notes = Vec::from_iter(entries.iter_mut().filter_map(|entry| {
            let obstacle = sandbox::confine_by_default(entry)?;
            Some(format!("{} is NOT confined, since {obstacle}.", entry.str("id")?))
        }));
        self.editor().add_upstreams(entries, &[]).map(|()| notes)
    }
}

fn read_action(name: &str, body: &[u8]) -> Result<Action> {
    let body: Json =
        serde_json::from_slice(body).map_err(|error| format!("the body is not JSON: {error}"))?;
    let nesting = Limits::default().nesting;
    if scan::nests_deeper(body.text(), nesting) {
        return refuse(format!("the body nests deeper than {nesting} levels"));
    }
    Ok(jsonc::parse_entry(&Object::of(name.to_owned(), body).into())?)
}

fn reply(outcome: Result<impl Serialize>) -> Result<Json> {
    outcome.map(|value| Json::of(&value))
}

/// Escapes invisible characters, since a harmful change could hide in them.
fn with_visible_text(mut review: PinReview) -> PinReview {
    let texts =
        review.changes.iter_mut().flat_map(|change| change.lines.iter_mut().chain([&mut change.tool]));
    texts.for_each(|line| *line = text::visible(line));
    review
}

fn pin_as_reviewed(editor: &ConfigEditor<'_>, id: &str, digest: &str) -> Result<()> {
    let review = editor.review_pins(id)?;
    if review.digest != digest {
        return refuse(format!("the tools of {id:?} have changed since they were shown; review them again"));
    }
    editor.pin(&review)
}
