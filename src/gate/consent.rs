//! Asking a person. Consent is to one tool, with exactly these arguments, for one caller.

use serde_json::json;

use super::{Caller, Permit};
use crate::common::{crypto, text};
use crate::wire::scan::Tree;
use crate::wire::{Json, Object, Outcome};

/// A call that may run once a person agrees.
#[derive(Clone, Debug)]
pub struct ApprovalRequest {
    pub tool: String,
    pub principal: String,
    pub reason: String,
    /// The caller's own form counts for nothing.
    pub needs_ticket: bool,
    withheld: Permit,
}

/// A person's yes to the request that has this digest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Consent(String);

/// What came of a form.
pub enum Reply {
    Yes(Consent),
    No,
    /// Nothing shows that a person saw it: some clients accept or decline forms by themselves.
    Unclear,
}

impl ApprovalRequest {
    pub(super) fn new(
        tool: &str,
        caller: &Caller,
        withheld: Permit,
        reason: String,
        needs_ticket: bool,
    ) -> ApprovalRequest {
        ApprovalRequest {
            tool: tool.to_owned(),
            principal: caller.principal(),
            reason,
            needs_ticket,
            withheld,
        }
    }

    /// What will run, after any rewrite.
    pub fn arguments(&self) -> &Json {
        self.withheld.arguments()
    }

    pub fn digest(&self) -> String {
        let arguments = Tree::of(self.arguments()).canonical();
        crypto::sha256(Json::from_iter([Json::of(&self.tool), Json::of(&self.principal), arguments]).text())
    }

    /// The params of an `elicitation/create`.
    pub fn form(&self) -> Object {
        let [tool, arguments, reason] =
            [&self.tool, self.arguments().text(), &self.reason].map(text::visible);
        let approve = json!({"type": "boolean", "title": "Approve", "description": "Run this call once"});
        Object::new()
            .with(
                "message",
                format!("Allow this call?\n\nTool: {tool}\nArguments: {arguments}\nReason: {reason}"),
            )
            .with(
                "requestedSchema",
                json!({"type": "object", "properties": {"approve": approve}, "required": ["approve"]}),
            )
    }

    pub fn read_form(&self, answer: &Outcome) -> Reply {
        let accepted =
            answer.as_ref().ok().filter(|answer| answer.str("action").as_deref() == Some("accept"));
        match accepted.and_then(|answer| answer.object("content").read("approve")) {
            Some(true) if !self.needs_ticket => Reply::Yes(Consent(self.digest())),
            Some(false) => Reply::No,
            _ => Reply::Unclear,
        }
    }

    /// The permit, if `consent` is to this very call.
    pub fn grant(self, consent: &Consent) -> Result<Permit, Box<ApprovalRequest>> {
        if consent.0 == self.digest() { Ok(self.withheld) } else { Err(Box::new(self)) }
    }
}

impl Consent {
    /// For the ticket store, when it spends an approved ticket.
    pub fn of_ticket(digest: String) -> Consent {
        Consent(digest)
    }
}
