//! Getting a person's consent: by a ticket that they have approved, by a form, or failing that a new ticket.

use super::Dispatcher;
use super::call::{CallId, Stage};
use super::event::Work;
use super::question::{Asker, Question};
use super::record::Grounds;
use crate::gate::{ApprovalRequest, Consent, Reply};
use crate::manage::tickets::{Standing, Tickets};
use crate::wire::{Object, Outcome};

/// A call that the gate wants a person to decide.
pub struct Pending {
    request: ApprovalRequest,
    grounds: Grounds,
    /// Time has passed since it was judged, and policy may have changed.
    has_shown_form: bool,
}

impl Dispatcher {
    pub(super) fn seek_approval(&mut self, id: CallId, request: ApprovalRequest, grounds: Grounds) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        let can_show_form = !request.needs_ticket && call.can_be_asked("elicitation/create", &Object::new());
        call.pending = Some(Pending { request, grounds, has_shown_form: false });
        self.consult_tickets(id, !can_show_form);
    }

    /// Spends a decided ticket for the call if there is one, and otherwise issues one if `should_issue`.
    fn consult_tickets(&mut self, id: CallId, should_issue: bool) {
        let Some(pending) = self.calls.get(&id).and_then(|call| call.pending.as_ref()) else { return };
        let (request, home) = (pending.request.clone(), self.config.home.clone());
        self.work(id, move |_, _| Work::Ticket(Tickets::new(&home).present(&request, should_issue)));
    }

    pub(super) fn on_ticket(&mut self, id: CallId, standing: Result<Standing, String>) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        let Some(pending) = call.pending.take() else { return };
        let (tool, reason) = (&pending.request.tool, &pending.request.reason);
        let (event, ticket, message) = match standing {
            Ok(Standing::Undecided) => {
                let form =
                    Question::new("approval", "elicitation/create", pending.request.form(), Asker::Gate);
                (call.stage, call.pending) =
                    (Stage::Asking, Some(Pending { has_shown_form: true, ..pending }));
                return self.ask(id, vec![form]);
            }
            Ok(Standing::Approved { ticket, consent }) if pending.has_shown_form => {
                self.record_approval(id, "spent", Some(&ticket));
                return self.judge_again(id, consent);
            }
            Ok(Standing::Approved { ticket, consent }) => {
                call.inquiry.cannot_restart = true;
                self.record_approval(id, "spent", Some(&ticket));
                return match pending.request.grant(&consent) {
                    Ok(permit) => self.permit(id, permit, &pending.grounds),
                    Err(_) => self.deny(id, "The ticket is for another call.", &pending.grounds),
                };
            }
            Ok(Standing::Denied { ticket }) => {
                ("refused", Some(ticket), format!("{tool} is refused: the operator denied this call."))
            }
            Ok(Standing::Issued { ticket }) => {
                let message = format!(
                    "{tool} needs a person's approval, and has not run. {reason}\n\
                     Ask the operator to run this in their own terminal: toolfunnel approve {ticket}\n\
                     Then repeat the call with the same arguments, within ten minutes."
                );
                self.record_approval(id, "issued", Some(&ticket));
                self.record_decision(id, "ask", &pending.grounds, Some(pending.request.arguments()));
                return self.refuse(id, &message);
            }
            Err(cause) => (
                "failed",
                None,
                format!("{tool} needs a person's approval, and no ticket can be issued: {cause}. {reason}"),
            ),
        };
        self.record_approval(id, event, ticket.as_deref());
        self.deny(id, &message, &pending.grounds);
    }

    pub(super) fn on_form(&mut self, id: CallId, answer: &Outcome) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        let Some(pending) = call.pending.take() else { return };
        match pending.request.read_form(answer) {
            Reply::Yes(consent) => {
                self.record_approval(id, "approved", None);
                self.judge_again(id, consent);
            }
            Reply::No => {
                self.record_approval(id, "denied", None);
                let message =
                    format!("{} is refused: the person who was asked said no.", pending.request.tool);
                self.deny(id, &message, &pending.grounds);
            }
            Reply::Unclear => {
                call.pending = Some(pending);
                self.consult_tickets(id, true);
            }
        }
    }

    /// Takes a call back to its start with a person's consent in hand, since policy may have changed during the wait.
    fn judge_again(&mut self, id: CallId, consent: Consent) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        call.consent = Some(consent);
        call.inquiry.cannot_restart = true;
        self.advance(id);
    }

    /// A call that ends while it waits for a person has had no decision recorded yet.
    pub(super) fn record_unanswered(&mut self, id: CallId) {
        if let Some(pending) = self.calls.get_mut(&id).and_then(|call| call.pending.take()) {
            self.record_decision(id, "ask", &pending.grounds, Some(pending.request.arguments()));
        }
    }

    fn record_approval(&self, id: CallId, event: &str, ticket: Option<&str>) {
        let by = if ticket.is_some() { "ticket" } else { "form" };
        self.record(id, "approval", |record, _| {
            record.with("event", event).with("by", by).with_some("ticket", ticket)
        });
    }
}
