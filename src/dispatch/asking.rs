//! Asking the client: for a person's consent, or on behalf of a tool or an upstream.

use std::time::Duration;

use super::Dispatcher;
use super::calls::record::{self, Decision, Means};
use super::calls::{Approval, CallId, Routing, Stage};
use super::event::Work;
use super::questions::{Asker, OpenQuestion, Question};
use super::route::Step;
use super::sessions::SessionId;
use super::upstreams::LinkId;
use crate::gate::{Consent, Remember, Reply};
use crate::home::tickets::{Standing, Ticket, TicketError, Tickets};
use crate::wire::{Id, Json, Message, Object, Outcome, RpcError, code};

/// How long a person has to answer an upstream, or a modern client to come back.
const ANSWER_WAIT: Duration = Duration::from_secs(600);
const FORM: &str = "elicitation/create";

/// Consent comes from a ticket that a person has approved, or from a form. Failing both, a ticket is issued.
impl Dispatcher {
    pub(super) fn seek_approval(&mut self, id: CallId, approval: Approval) {
        let Some(call) = self.calls.get(id) else { return };
        let may_show_form = !approval.has_shown_form
            && !approval.request.needs_ticket
            && call.can_be_asked(FORM, &Object::new());
        let (digest, tickets) = (approval.request.digest().to_owned(), Tickets::new(&self.cx.config.home));
        let to_issue = (!may_show_form).then(|| approval.request.ticket.clone());
        self.calls.start_job(id, Stage::Approving(approval), &mut self.cx, move |_, _| {
            Work::Ticket(tickets.present(digest, to_issue))
        });
    }

    pub(super) fn on_ticket(
        &mut self,
        id: CallId,
        approval: Approval,
        standing: Result<Standing, TicketError>,
    ) {
        let Some(call) = self.calls.get_mut(id) else { return };
        let Approval { action, request, grounds, .. } = &approval;
        let Ticket { tool, reason, arguments, .. } = &request.ticket;
        match standing {
            Ok(Standing::Absent) => {
                let form = Question { method: FORM.to_owned(), params: request.form(), asker: Asker::Gate };
                self.calls.set_stage(id, Stage::Approving(Approval { has_shown_form: true, ..approval }));
                self.ask(id, vec![form]);
            }
            Ok(Standing::Decided(spent)) => {
                let (ticket, consent) = (spent.id().to_owned(), Consent::of_ticket(spent));
                let event = if consent.is_some() { "spent" } else { "refused" };
                record::approval(call, action, event, Means::Ticket(Some(&ticket)), &self.cx);
                call.cannot_restart = true;
                match consent {
                    None => self.deny(
                        id,
                        action,
                        &format!("{tool} is refused: the operator denied this call."),
                        grounds,
                    ),
                    Some(consent) if approval.has_shown_form => self.judge_again(id, consent),
                    Some(consent) => {
                        self.use_consent(id, approval.action, *approval.request, consent, &approval.grounds)
                    }
                }
            }
            Ok(Standing::Waiting(ticket)) => {
                record::approval(call, action, "issued", Means::Ticket(Some(&ticket)), &self.cx);
                let message = format!(
                    "{tool} needs a person's approval, and has not run. {reason}\n\
                     Ask the operator to run this in their own terminal: toolfunnel approve {ticket}\n\
                     Then repeat the call with the same arguments, within ten minutes."
                );
                let reply = Step::Reply(call.failure(code::REFUSED, &message));
                let decision = Decision { tool: action.policy.tool(), word: "ask", grounds, arguments };
                self.record(id, decision, Stage::RecordingRefusal(reply));
            }
            Err(cause) => {
                record::approval(call, action, "failed", Means::Ticket(None), &self.cx);
                let message = format!(
                    "{tool} needs a person's approval, and no ticket can be issued: {cause}. {reason}"
                );
                self.deny(id, action, &message, grounds);
            }
        }
    }

    fn on_form(&mut self, id: CallId, answer: &Outcome) {
        let is_awaited = |stage: &Stage| matches!(stage, Stage::Approving(_));
        let Some(Stage::Approving(approval)) = self.calls.take_stage_if(id, is_awaited) else { return };
        let (Some(call), Approval { action, request, grounds, .. }) = (self.calls.get(id), &approval) else {
            return;
        };
        match request.read_form(answer) {
            Reply::Yes(consent) => {
                record::approval(call, action, "approved", Means::Form(consent.remember), &self.cx);
                self.judge_again(id, consent);
            }
            Reply::No => {
                record::approval(call, action, "denied", Means::Form(Remember::Once), &self.cx);
                self.deny(
                    id,
                    action,
                    &format!("{} is refused: the person who was asked said no.", request.ticket.tool),
                    grounds,
                );
            }
            Reply::Unclear => self.seek_approval(id, approval),
        }
    }

    /// Takes a call back to its start with a person's consent in hand, since policy may have changed during the wait.
    fn judge_again(&mut self, id: CallId, consent: Consent) {
        let Some(call) = self.calls.get_mut(id) else { return };
        (call.stage, call.cannot_restart) =
            (Stage::Routing(Routing { consent: Some(consent), ..Routing::default() }), true);
        self.route(id);
    }
}

/// Any question, in the way that the client's era takes it.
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
            } else if call.peer.revision.is_modern() {
                self.questions.open_input(id, question);
            } else {
                self.sessions.tell(
                    call,
                    self.questions.open_request(Some(id), call.session, call.peer.revision, question),
                );
            }
        }
        if self.questions.has_open(id) {
            let wait =
                if is_form { self.cx.config.settings.limits.approval_wait_ms.get() } else { ANSWER_WAIT };
            self.calls.set_deadline(id, Some(wait), &self.cx);
        }
        for (question, error) in unaskable {
            self.deliver(Some(id), question, Err(error));
        }
        self.suspend(id);
    }

    /// Sends a modern client away for the answers, if there are questions for it and it is here.
    fn suspend(&mut self, id: CallId) {
        let call = self.calls.get(id).filter(|call| call.peer.revision.is_modern() && !call.is_suspended());
        let Some(session) = call.map(|call| call.session).filter(|_| self.questions.has_open(id)) else {
            return;
        };
        if self.questions.suspended().len() >= self.cx.config.settings.limits.sessions.get() {
            return self
                .fail_questions(id, "too many calls wait for input (limits.sessions in toolfunnel.json)");
        }
        let result = self.questions.suspend(id);
        self.calls.set_deadline(id, Some(ANSWER_WAIT), &self.cx);
        self.answer_request(id, Some(Ok(result)));
        self.close_if_finished(session);
    }

    /// Lets the request `retry` stand for the call that is suspended under `state`.
    pub(super) fn resume(&mut self, retry: CallId, state: &str) {
        let Some(new) = self.calls.get(retry) else { return };
        let is_repeated = |id: &CallId| self.calls.get(*id).is_some_and(|call| call.is_repeated_by(new));
        let Some(id) = self.questions.suspended_under(state).filter(is_repeated) else {
            let cause = "the requestState is unknown, used, expired, or belongs to another request; start the call again";
            return self.reply(retry, Err(RpcError::invalid_params(cause)));
        };
        let responses = new.params.get("inputResponses").map_or(Some(Object::new()), Json::to_object);
        let Some(responses) = responses.filter(|all| all.iter().all(|(_, response)| response.is_object()))
        else {
            let cause = r#""inputResponses" must map each key to an object"#;
            return self.reply(retry, Err(RpcError::invalid_params(cause)));
        };
        let session = new.session;
        if let Some(reply_to) = new.reply_to() {
            self.sessions.enter(session, reply_to.id.clone(), id, true, &mut self.cx);
        }
        self.questions.end_suspension(id);
        self.calls.resume(id, retry);
        if let Some(Stage::Finished(outcome)) =
            self.calls.take_stage_if(id, |stage| matches!(stage, Stage::Finished(_)))
        {
            return self.reply(id, outcome);
        }
        let answered = self.questions.take_answered(id, &responses);
        self.restart_timeout(id);
        for (question, response) in answered {
            self.deliver(Some(id), question, Ok(response));
        }
        self.suspend(id);
    }

    /// Hands an answer to whoever asked.
    pub(super) fn deliver(&mut self, call: Option<CallId>, question: Question, answer: Outcome) {
        call.inspect(|id| self.restart_timeout(*id));
        if let ("roots/list", Ok(answer)) = (question.method.as_str(), &answer) {
            self.cx.note_roots(answer);
        }
        match (question.asker, call) {
            (Asker::Upstream { link, request }, _) => {
                self.upstreams.link(link).inspect(|link| link.send(Message::response(request, answer)));
                if question.method == "roots/list" {
                    self.upstreams.on_roots_answered(link, &mut self.cx);
                }
            }
            (Asker::Worker(worker), _) => drop(worker.send(answer)),
            (Asker::Gate, Some(id)) => self.on_form(id, &answer),
            (Asker::Round(key), Some(id)) => self.on_round_answer(id, key, answer),
            (Asker::Gate | Asker::Round(_), None) => {}
        }
    }

    /// Tells a legacy client that questions which it was sent need no answer any more.
    fn withdraw(&mut self, questions: Vec<OpenQuestion>) -> Vec<OpenQuestion> {
        for open in &questions {
            let Some(session) = open.sent_to else { continue };
            let notice = Message::cancellation(open.number, "the answer is no longer needed");
            match open.call.and_then(|id| self.calls.get(id)) {
                Some(call) => self.sessions.tell(call, notice),
                None => self.sessions.push(session, notice),
            }
        }
        questions
    }

    /// For a call that is ending: an upstream that still waits for an answer is told that none will come.
    pub(super) fn withdraw_questions(&mut self, id: CallId) {
        let questions = self.questions.take_of(id);
        for open in self.withdraw(questions) {
            self.deliver(
                None,
                open.question,
                Err(RpcError::internal("the call that this belongs to has ended")),
            );
        }
    }

    pub(super) fn fail_questions(&mut self, id: CallId, cause: &str) {
        let questions = self.questions.take_of(id);
        for open in self.withdraw(questions) {
            self.deliver(Some(id), open.question, Err(RpcError::internal(cause)));
        }
    }

    pub(super) fn fail_questions_to(&mut self, session: SessionId) {
        for open in self.questions.take_where(|open| open.sent_to == Some(session)) {
            self.deliver(open.call, open.question, Err(RpcError::internal("the client is gone")));
        }
    }

    /// Withdraws what `link` asked under the id `own`, or with `None` all that it asked.
    pub(super) fn withdraw_from(&mut self, link: LinkId, own: Option<&Id>) {
        let questions = self.questions.take_where(|open| match &open.question.asker {
            Asker::Upstream { link: asker, request } => {
                *asker == link && own.is_none_or(|own| own == request)
            }
            _ => false,
        });
        for id in self.withdraw(questions).into_iter().filter_map(|open| open.call) {
            self.restart_timeout(id);
        }
    }
}
