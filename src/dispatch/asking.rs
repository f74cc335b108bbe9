//! Asking the client: for a person's consent, or on behalf of a tool or an upstream.

use std::time::Duration;

use super::calls::Approval;
use super::event::Presented;
use super::questions::OpenQuestion;
use super::route::Step;
use super::{Action, Asker, Call, CallId, Dispatcher, LinkId, Question, SessionId, Stage, Update, record};
use crate::gate::{Consent, Remember, Reply};
use crate::home::tickets::{Ticket, TicketState, Tickets};
use crate::wire::{Id, Json, Message, Object, Outcome, RpcError, code};

/// How long a person has to answer an upstream, or a modern client to come back.
const ANSWER_WAIT: Duration = Duration::from_secs(600);
const FORM: &str = "elicitation/create";

/// Consent comes from a ticket that a person has approved, or from a form. Failing both, a ticket is issued.
impl Dispatcher {
    pub(super) fn seek_approval(&mut self, call: Call, approval: Approval) {
        let (request, digest) = (&approval.request, approval.request.digest().to_owned());
        let needs_ticket = request.needs_ticket || approval.has_shown_form;
        let to_issue =
            (needs_ticket || !call.can_be_asked(FORM, &Object::new())).then(|| request.ticket.clone());
        self.calls.start_job(call, Stage::Approving(approval), &mut self.cx, move |worker| {
            Update::Ticket(Tickets::new(&worker.config.home).present(digest, to_issue))
        });
    }

    pub(super) fn on_ticket(&mut self, mut call: Call, approval: Approval, presented: Presented) {
        let Approval { action, request, .. } = &approval;
        let Ticket { tool, reason, arguments, .. } = &request.ticket;
        let record = |event: &str, ticket: Option<&str>| {
            let fields = Object::of("event", event).with("by", "ticket").with_some("ticket", ticket);
            record::approval(&call, action, &fields, &self.cx)
        };
        match presented {
            Ok(TicketState::Absent) => {
                let (id, params) = (call.id, request.form());
                self.calls.hold(call, Stage::Approving(Approval { has_shown_form: true, ..approval }), None);
                self.ask(id, vec![Question { method: FORM.to_owned(), params, asker: Asker::Gate }]);
            }
            Ok(TicketState::Decided(spent)) => {
                let (ticket, consent) = (spent.id().to_owned(), Consent::of_ticket(spent));
                record(if consent.is_some() { "spent" } else { "refused" }, Some(&ticket));
                call.cannot_restart = true;
                match consent {
                    None => self.refuse(call, action, "the operator denied this call"),
                    Some(consent) if approval.has_shown_form => self.judge_again(call, consent),
                    Some(consent) => self.use_consent(call, approval, consent),
                }
            }
            Ok(TicketState::Waiting(ticket)) => {
                record("issued", Some(&ticket));
                let message = format!(
                    "{tool} needs a person's approval, and has not run. {reason}\n\
                     Ask the operator to run this in their own terminal: toolfunnel approve {ticket}\n\
                     Then repeat the call with the same arguments, within ten minutes."
                );
                let reply = Step::Reply(call.failure(code::REFUSED, &message));
                let written = action.record(&call, "ask", arguments, &mut self.cx);
                self.await_record(call, written, Stage::RecordingRefusal(reply));
            }
            Err(cause) => {
                record("failed", None);
                let message = format!(
                    "{tool} needs a person's approval, and no ticket can be issued: {cause}. {reason}"
                );
                self.deny(call, action, &message);
            }
        }
    }

    pub(super) fn on_form(&mut self, call: Call, approval: Approval, answer: &Outcome) {
        let record = |event: &str, remember: Remember| {
            let remember = (remember != Remember::Once).then(|| Json::of(&remember));
            let fields = Object::of("event", event).with("by", "form").with_some("remember", remember);
            record::approval(&call, &approval.action, &fields, &self.cx)
        };
        match approval.request.read_form(answer) {
            Reply::Yes(consent) => {
                record("approved", consent.remember);
                self.judge_again(call, consent);
            }
            Reply::No => {
                record("denied", Remember::Once);
                self.refuse(call, &approval.action, "the person who was asked said no");
            }
            Reply::Unclear => self.seek_approval(call, approval),
        }
    }

    /// Takes a call back to its start with a person's consent in hand, since policy may have changed during the wait.
    fn judge_again(&mut self, mut call: Call, consent: Consent) {
        (call.routing.consent, call.cannot_restart) = (Some(consent), true);
        self.route(call);
    }

    pub(super) fn use_consent(&mut self, call: Call, approval: Approval, consent: Consent) {
        let cause = "its arguments changed after they were approved, or its server did";
        match approval.request.permit(consent) {
            Some(permit) => self.allow(call, approval.action, permit),
            None => self.refuse(call, &approval.action, cause),
        }
    }

    fn refuse(&mut self, call: Call, action: &Action, cause: &str) {
        self.deny(call, action, &format!("{} is refused: {cause}.", action.tool()));
    }
}

/// Any question, in the way that the client's era takes it. The call waits in the table meanwhile.
impl Dispatcher {
    pub(super) fn ask(&mut self, id: CallId, questions: Vec<Question>) {
        let is_form = questions.iter().any(|question| matches!(question.asker, Asker::Gate));
        let Some(call) = self.calls.get_mut(id) else { return };
        let mut unaskable = Vec::new();
        for question in questions {
            if self.sessions.has_ended(call.session) || !self.questions.has_room(Some(id)) {
                unaskable.push((question, RpcError::internal("the client can be asked no more")));
            } else if !call.can_be_asked(&question.method, &question.params) {
                call.lacking = call.peer.lacks(&question.method, &question.params);
                let cause = format!("the calling client does not support {}", question.method);
                unaskable.push((question, RpcError::new(code::METHOD_NOT_FOUND, cause)));
            } else if call.is_modern() {
                self.questions.open(question, Some(call), None);
            } else {
                let open = self.questions.open(question, Some(call), Some(call.session));
                self.sessions.tell(call, open.request(call.peer.revision));
            }
        }
        if self.questions.has_open(id) {
            let wait =
                if is_form { self.cx.config.settings.limits.approval_wait_ms.get() } else { ANSWER_WAIT };
            self.calls.set_deadline(id, Some(self.cx.now + wait));
        }
        for (question, error) in unaskable {
            self.deliver(Some(id), question, Err(error));
        }
        self.suspend(id);
    }

    /// Sends a modern client away for the answers, if there are questions for it and it is here.
    fn suspend(&mut self, id: CallId) {
        let is_here = self.calls.get(id).is_some_and(|call| call.is_modern() && !call.is_suspended());
        if !is_here || !self.questions.has_open(id) {
            return;
        }
        if self.questions.suspended().len() >= self.cx.config.settings.limits.sessions.get() {
            return self
                .fail_questions(id, "too many calls wait for input (limits.sessions in toolfunnel.json)");
        }
        self.calls.set_deadline(id, Some(self.cx.now + ANSWER_WAIT));
        if let Some(call) = self.calls.get_mut(id) {
            self.sessions.settle(call, Some(Ok(self.questions.suspend(id))), &mut self.cx);
            let session = call.session;
            self.close_if_finished(session);
        }
    }

    /// Lets the request `retry` stand for the call that is suspended under its `requestState`.
    pub(super) fn resume(&mut self, retry: Call) {
        let is_repeated = |id: &CallId| self.calls.get(*id).is_some_and(|call| call.is_repeated_by(&retry));
        let Some(id) = self.questions.resumed_by(&retry.params).filter(is_repeated) else {
            let cause = "the requestState is unknown, used, expired, or belongs to another request; start the call again";
            return self.reply(retry, Err(RpcError::invalid_params(cause)));
        };
        let responses = retry.params.get("inputResponses").map_or(Some(Object::new()), Json::to_object);
        let Some(responses) = responses.filter(|all| all.iter().all(|(_, one)| one.is_object())) else {
            let cause = r#""inputResponses" must map each key to an object"#;
            return self.reply(retry, Err(RpcError::invalid_params(cause)));
        };
        let Some((mut call, stage)) = self.calls.take(id) else { return };
        call.resume(retry);
        self.questions.end_suspension(id);
        if let Some(session) = self.sessions.get_mut(call.session) {
            session.enter(&call, true, &mut self.cx);
        }
        if let Stage::Finished(outcome) = stage {
            return self.reply(call, outcome);
        }
        self.calls.put_back(call, stage);
        let answered = self.questions.take_answered(id, &responses);
        self.restart_timeout(id);
        for open in answered {
            let response = responses.object(&open.key());
            self.deliver(Some(id), open.question, Ok(response));
        }
        self.suspend(id);
    }

    pub(super) fn on_client_answer(&mut self, session: SessionId, request: &Id, answer: Outcome) {
        if let Some(open) = self.questions.take_where(|open| open.was_sent(session, request)).pop() {
            self.deliver(open.call, open.question, answer);
        }
    }

    /// Hands an answer to whoever asked.
    pub(super) fn deliver(&mut self, call: Option<CallId>, question: Question, answer: Outcome) {
        call.inspect(|id| self.restart_timeout(*id));
        if let ("roots/list", Ok(answer)) = (question.method.as_str(), &answer) {
            self.cx.note_roots(answer);
        }
        match (question.asker, call) {
            (Asker::Upstream(link, request), _) if let Some(link) = self.upstreams.link_mut(link) => {
                link.send(Message::response(request, answer));
                if question.method == "roots/list" {
                    link.on_roots_answered(&mut self.cx);
                }
            }
            (Asker::Worker(worker), _) => drop(worker.send(answer)),
            (Asker::Gate, Some(id)) => self.update(id, Update::Form(answer)),
            (Asker::Round(key), Some(id)) => self.update(id, Update::Input(key, answer)),
            _ => {}
        }
    }

    /// Tells a legacy client that a question which it was sent needs no answer any more.
    fn withdraw(&mut self, open: &OpenQuestion) {
        let notice = Message::cancellation(open.number, "the answer is no longer needed");
        match (open.sent_to, open.call) {
            (Some(session), Some(_)) => self.sessions.send(session, open.exchange.as_ref(), notice),
            (Some(session), None) => self.sessions.push(session, notice),
            (None, _) => {}
        }
    }

    /// For a call that is ending: an upstream that still waits for an answer is told that none will come.
    pub(super) fn withdraw_questions(&mut self, id: CallId) {
        self.fail_questions(id, "the call that this belongs to has ended");
    }

    pub(super) fn fail_questions(&mut self, id: CallId, cause: &str) {
        let questions = self.questions.take_of(id);
        questions.iter().for_each(|open| self.withdraw(open));
        for open in questions {
            self.deliver(open.call, open.question, Err(RpcError::internal(cause)));
        }
    }

    pub(super) fn fail_questions_to(&mut self, session: SessionId) {
        for open in self.questions.take_where(|open| open.sent_to == Some(session)) {
            self.deliver(open.call, open.question, Err(RpcError::internal("the client is gone")));
        }
    }

    /// Withdraws what `link` asked under the id `own`, or with `None` all that it asked.
    pub(super) fn withdraw_from(&mut self, link: LinkId, own: Option<&Id>) {
        let is_meant = |open: &OpenQuestion| match &open.question.asker {
            Asker::Upstream(asker, request) => *asker == link && own.is_none_or(|own| own == request),
            _ => false,
        };
        for open in self.questions.take_where(is_meant) {
            self.withdraw(&open);
            open.call.inspect(|id| self.restart_timeout(*id));
        }
    }
}
