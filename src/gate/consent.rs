//! Asking a person. Consent is to one tool of one server, with exactly these arguments, for one caller.

use std::collections::BTreeMap;

use serde_json::json;

use super::{Caller, Permit, Remember, ToolPolicy};
use crate::common::{crypto, text};
use crate::home::tickets::{SpentTicket, Ticket};
use crate::wire::scan::Tree;
use crate::wire::{Json, Object, Outcome};

/// Claude Code shows three rows of a long message. On 80 columns they hold at least this much of a call.
const SHOWN_BYTES: usize = 180;
const HINT_IF_CUT_OFF: &str = " (if cut off, press Esc and run `toolfunnel approve`)";

/// A call that may run once a person agrees.
#[derive(Clone, Debug)]
pub struct ApprovalRequest {
    /// What the person is shown.
    pub ticket: Ticket,
    /// A form is not enough: the caller could answer it itself, or it would not show the whole call.
    pub needs_ticket: bool,
    digest: String,
    /// Handed out only against consent.
    withheld: Permit,
}

/// A person's yes to the request that has this digest. Only a form's answer or a spent ticket makes one.
#[derive(Debug)]
pub struct Consent {
    digest: String,
    pub remember: Remember,
    /// The grants that the person was offered.
    grants: BTreeMap<String, Json>,
}

/// What came of a form.
pub enum Reply {
    Yes(Consent),
    No,
    /// Nothing shows that a person saw it: some clients accept or decline forms by themselves.
    Unclear,
}

impl ApprovalRequest {
    pub(super) fn new(
        policy: &ToolPolicy,
        caller: &Caller,
        withheld: Permit,
        reason: String,
        grants: BTreeMap<String, Json>,
    ) -> ApprovalRequest {
        let ticket = Ticket {
            id: String::new(),
            tool: policy.tool().to_owned(),
            arguments: withheld.arguments().clone(),
            reason,
            principal: caller.principal(),
            caller: Some(Json::of(caller)),
            client: caller.client.clone(),
            project: caller.project.clone(),
            server: policy.provider.describe(),
            grants,
            issued_at: 0,
            approved: None,
        };
        let arguments = Tree::of(&ticket.arguments).canonical();
        let bound = (&ticket.tool, policy.provider.digest(), &ticket.principal, arguments);
        let is_unseen = caller.client.as_deref() == Some("claude-code") && is_cut_off(&ticket);
        let needs_ticket =
            withheld.lifts_management() && (is_unseen || !policy.trusts_form_for_management(caller));
        ApprovalRequest { digest: crypto::sha256(Json::of(&bound).text()), ticket, needs_ticket, withheld }
    }

    /// The digest of the tool, its server, the caller and the arguments.
    pub fn digest(&self) -> &str {
        &self.digest
    }

    /// The params of an `elicitation/create`. The message is one line with the call first: Claude Code wraps one
    /// long line to fill its rows, but cuts each of several.
    pub fn form(&self) -> Object {
        let Ticket { tool, arguments, reason, client, project, server, grants, .. } = &self.ticket;
        let hint = if is_cut_off(&self.ticket) { HINT_IF_CUT_OFF } else { "" };
        let parts = [("Server", server), ("Client", client), ("Project", project)];
        let parts =
            parts.into_iter().filter_map(|(label, part)| Some(format!(" {label}: {}", part.as_ref()?)));
        let message = format!("Allow {tool}{hint} {arguments}? {reason}{}", String::from_iter(parts));

        // Long arguments push the reason off the screen, and a field's description stays on it.
        let approve = json!({"type": "boolean", "title": "Approve", "description": text::visible(reason)});
        let remember = json!({
            "type": "string",
            "title": "Remember",
            "description": "hour or always: also run later calls of this tool, with any arguments",
            "enum": [Remember::Once, Remember::Hour, Remember::Always],
            "default": Remember::Once,
        });
        let fields =
            Object::of("approve", approve).with_some("remember", (!grants.is_empty()).then_some(remember));
        let schema =
            Object::of("type", "object").with("properties", fields).with("required", json!(["approve"]));
        Object::of("message", text::visible(&message)).with("requestedSchema", schema)
    }

    pub fn read_form(&self, answer: &Outcome) -> Reply {
        let accepted = answer.as_ref().ok().filter(|answer| answer.is("action", "accept"));
        let content = accepted.map(|answer| answer.object("content")).unwrap_or_default();
        match content.read("approve") {
            Some(true) if !self.needs_ticket => {
                let grants = self.ticket.grants.clone();
                let remember = content.read("remember").filter(|_| !grants.is_empty()).unwrap_or_default();
                Reply::Yes(Consent { digest: self.digest.clone(), remember, grants })
            }
            Some(false) => Reply::No,
            _ => Reply::Unclear,
        }
    }

    /// The permit, if `consent` is to this very call.
    pub fn permit(self, consent: Consent) -> Option<Permit> {
        (consent.digest == self.digest).then_some(self.withheld)
    }
}

fn is_cut_off(Ticket { tool, arguments, .. }: &Ticket) -> bool {
    tool.len() + text::visible(arguments.text()).len() > SHOWN_BYTES
}

impl Consent {
    /// `None` if the ticket was denied.
    pub fn of_ticket(ticket: SpentTicket) -> Option<Consent> {
        Some(Consent { digest: ticket.into_approved()?, remember: Remember::Once, grants: BTreeMap::new() })
    }

    /// The grants that the person asked for.
    pub fn grants(&self) -> Option<(BTreeMap<String, Json>, Remember)> {
        (self.remember != Remember::Once).then(|| (self.grants.clone(), self.remember))
    }
}
