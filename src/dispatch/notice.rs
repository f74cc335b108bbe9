//! What an upstream says of its own accord, and what a client says to an upstream of its own.

use super::Dispatcher;
use super::addressee::Addressee;
use super::link::LinkId;
use super::question::{Asker, Question};
use super::session::SessionId;
use crate::wire::{Id, List, Message, Object, RpcError, code, meta};

const AMBIGUOUS: &str = "the gateway cannot tell which of its clients this is meant for; \
                         set \"isolate\": true on this upstream to give each client a process of its own";

impl Dispatcher {
    pub(super) fn on_upstream_request(
        &mut self,
        id: LinkId,
        request: Id,
        method: &str,
        params: Object,
        cause: Option<u64>,
    ) {
        let link = &self.links[&id];
        let is_relayed = match method {
            "elicitation/create" | "sampling/createMessage" => true,
            "roots/list" => self.relays_roots(&link.upstream),
            _ => self.config.wraps(&link.upstream),
        };
        let (addressee, key) = (self.addressee(link, cause), format!("question-{}", self.next_id()));
        let question = Question::new(
            &key,
            method,
            self.redactor(None).fields(params),
            Asker::Upstream { link: id, request: request.clone() },
        );
        let can_ask = |session: &SessionId| {
            let peer = self
                .sessions
                .get(session)
                .filter(|session| !session.has_ended())
                .and_then(|session| session.peer.as_ref());
            peer.is_some_and(|peer| peer.lacks(method, &question.params).is_none())
                && self.has_room_for_question()
        };
        // Roots are the session's, and a question about them should outlast whichever call is in flight.
        let addressee = match addressee {
            Addressee::Call(call)
                if method == "roots/list"
                    && cause.is_none()
                    && self.launcher == Some(self.calls[&call].session)
                    && can_ask(&self.calls[&call].session) =>
            {
                Addressee::Session(self.calls[&call].session)
            }
            other => other,
        };
        let error = match addressee {
            _ if !is_relayed => RpcError::unknown_method(method),
            Addressee::Call(call) => return self.ask(call, vec![question]),
            Addressee::Session(session) if can_ask(&session) => {
                return self.send_question(session, None, question);
            }
            Addressee::Ambiguous => RpcError::internal(AMBIGUOUS),
            Addressee::Session(_) | Addressee::Nobody => {
                RpcError::new(code::METHOD_NOT_FOUND, format!("no client is there to serve {method}"))
            }
        };
        self.send_up(id, Message::response(request, Err(error)));
    }

    pub(super) fn on_upstream_notification(
        &mut self,
        id: LinkId,
        method: &str,
        mut params: Object,
        cause: Option<u64>,
    ) {
        params.edit("_meta", |notice_meta| {
            notice_meta.remove(meta::SUBSCRIPTION);
        });
        let link = &self.links[&id];
        match method {
            "notifications/progress" => self.on_progress(id, params),
            "notifications/message" => self.on_log(self.addressee(link, cause), params),
            "notifications/resources/updated" => self.on_resource_updated(id, params),
            "notifications/subscriptions/acknowledged" => self.on_listen_acknowledged(id),
            "notifications/cancelled" => {
                match (params.get("requestId").and_then(Id::new), link.told.listen) {
                    (Some(request), Some(listen)) if request.number() == Some(listen) => {
                        self.settle(id, listen);
                    }
                    (Some(request), _) => self.withdraw_from(id, Some(&request)),
                    (None, _) => {}
                }
            }
            _ => {
                let changed: Vec<List> =
                    List::ALL.into_iter().filter(|list| list.notice() == method).collect();
                let (upstream, addressee) = (link.upstream.clone(), self.addressee(link, cause));
                for list in &changed {
                    self.mark_stale(&upstream, *list);
                }
                match changed.first() {
                    Some(list) if self.config.wraps(&upstream) => self.announce(*list),
                    None if self.config.wraps(&upstream)
                        || method == "notifications/elicitation/complete" =>
                    {
                        self.pass_down(
                            addressee,
                            Message::notification(method, self.redactor(None).fields(params)),
                        );
                    }
                    _ => {}
                }
            }
        }
    }

    /// Modern clients take no notification that they did not ask for.
    fn pass_down(&mut self, addressee: Addressee, message: Message) {
        match addressee {
            Addressee::Call(id) if !self.calls[&id].peer.revision.is_modern() => {
                self.tell_caller(&self.calls[&id], message);
            }
            Addressee::Session(id) => self.push_to(id, message),
            _ => {}
        }
    }

    /// Passes a client's notification to the upstreams that it has to itself, where they would understand it.
    pub(super) fn pass_up(&self, session: SessionId, method: &str, params: &Object) {
        for (id, link) in &self.links {
            let is_theirs = link.owner == Some(session)
                || (self.options.has_one_client && self.launcher == Some(session));
            let is_wanted = self.config.wraps(&link.upstream)
                || (method == "notifications/roots/list_changed" && self.relays_roots(&link.upstream));
            if is_theirs && is_wanted && link.is_legacy() {
                self.send_up(*id, Message::notification(method, params.clone()));
            }
        }
    }
}
