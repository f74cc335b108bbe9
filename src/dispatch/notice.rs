//! What an upstream says of its own accord, and which client, if any, it is meant for.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::Dispatcher;
use super::call::{CallId, Stage};
use super::link::{Link, LinkId};
use super::question::{Asker, Question};
use super::session::SessionId;
use crate::catalog::View;
use crate::os;
use crate::wire::{Id, Json, Level, List, Message, Object, RpcError, code, meta};

const AMBIGUOUS: &str = "the gateway cannot tell which of its clients this is meant for; \
                         set \"isolate\": true on this upstream to give each client a process of its own";

enum Addressee {
    Call(CallId),
    Session(SessionId),
    /// No client has anything to do with the upstream just now.
    Nobody,
    /// More than one could be meant, and a guess could show one client's business to another.
    Ambiguous,
}

/// Notices when a list that clients may have read is no longer the same.
#[derive(Default)]
pub struct Announcer {
    pub is_due: bool,
    /// Counts changes to upstreams' tools, which matter to a searching agent even if `tools/list` stays as it is.
    pub tool_changes: u64,
    digests: Option<[u64; 4]>,
    warnings: HashSet<String>,
}

impl Dispatcher {
    fn addressee(&self, link: &Link, cause: Option<u64>) -> Addressee {
        let sole = link.owner.or(self.launcher.filter(|_| self.options.has_one_client));
        if let Some(request) = cause {
            return link
                .pending
                .get(&request)
                .map_or(sole.map_or(Addressee::Ambiguous, Addressee::Session), |call| {
                    Addressee::Call(*call)
                });
        }
        let in_flight = || link.pending.values().filter_map(|id| Some((*id, self.calls.get(id)?)));
        let abandoned = link.abandoned.at(self.now).copied();
        let mut sessions = in_flight().map(|(_, call)| call.session).chain(abandoned).peekable();
        let first = sessions.peek().copied();
        // A call that is parked has asked already, so the oldest of the others is the likeliest.
        let likeliest =
            in_flight().min_by_key(|(id, call)| (call.action.is_none(), call.inquiry.is_open(), *id));
        match (likeliest, sole) {
            _ if sole.is_none() && sessions.any(|session| Some(session) != first) => Addressee::Ambiguous,
            (Some((call, _)), _) => Addressee::Call(call),
            (None, Some(session)) => Addressee::Session(session),
            (None, None) if first.is_some() => Addressee::Ambiguous,
            (None, None) => Addressee::Nobody,
        }
    }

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
        params.edit("_meta", |notice_meta| drop(notice_meta.remove(meta::SUBSCRIPTION)));
        let link = &self.links[&id];
        match method {
            "notifications/progress" => self.on_progress(id, params),
            "notifications/message" => self.on_log(self.addressee(link, cause), params),
            "notifications/resources/updated" => self.on_resource_updated(id, params),
            "notifications/subscriptions/acknowledged" => self.on_listen_acknowledged(id),
            "notifications/cancelled" => {
                match (params.get("requestId").and_then(Id::new), link.told.listen) {
                    (Some(request), Some(listen)) if request.number() == Some(listen) => {
                        _ = self.settle(id, listen)
                    }
                    (Some(request), _) => self.withdraw_from(id, Some(&request)),
                    (None, _) => {}
                }
            }
            _ => {
                let changed: Vec<List> =
                    List::ALL.into_iter().filter(|list| list.notice() == method).collect();
                let (upstream, addressee) = (link.upstream.clone(), self.addressee(link, cause));
                changed.iter().for_each(|list| self.mark_stale(&upstream, *list));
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
                _ = self.tell_caller(&self.calls[&id], message)
            }
            Addressee::Session(id) => self
                .sessions
                .get_mut(&id)
                .filter(|session| session.peer.is_some())
                .into_iter()
                .for_each(|session| session.push(message.clone())),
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
            if is_theirs
                && is_wanted
                && link.connection().is_some_and(|connection| !connection.server.revision.is_modern())
            {
                self.send_up(*id, Message::notification(method, params.clone()));
            }
        }
    }

    fn on_log(&mut self, addressee: Addressee, params: Object) {
        let level = params.read("level").unwrap_or(Level::Info);
        // Which call a log line stems from is a guess even for one client, so every rule applies.
        let message = Message::notification("notifications/message", self.redactor(None).fields(params));
        if let Addressee::Call(id) = addressee {
            let call = &self.calls[&id];
            // A legacy client may have set its level since the call began.
            let session = self.sessions.get(&call.session).and_then(|session| session.peer.as_ref());
            if session.filter(|_| !call.peer.revision.is_modern()).unwrap_or(&call.peer).hears(level) {
                self.tell_caller(call, message);
            }
            return;
        }
        for (id, session) in &mut self.sessions {
            let is_meant = |peer: &crate::wire::Peer| match addressee {
                Addressee::Session(meant) => meant == *id,
                // The server's own news, for those who asked for logs and see all of the gateway.
                Addressee::Nobody => {
                    peer.log_level.is_some()
                        && session.caller.profiles.is_empty()
                        && session.caller.subject.is_none()
                }
                Addressee::Call(_) | Addressee::Ambiguous => false,
            };
            if session.peer.as_ref().is_some_and(|peer| peer.hears(level) && is_meant(peer)) {
                session.push(message.clone());
            }
        }
    }

    /// Tells every client that has a way to hear it that `list` has changed.
    fn announce(&mut self, list: List) {
        let notice = Message::notification(&list.notice(), Object::new());
        self.sessions
            .values_mut()
            .filter(|session| session.peer.is_some())
            .for_each(|session| session.push(notice.clone()));
        for call in self.listeners.iter().filter_map(|id| self.calls.get(id)) {
            if matches!(&call.stage, Stage::Listening(filter) if filter.lists.contains(&list)) {
                self.tell_listener(call, &list.notice(), Object::new());
            }
        }
    }

    pub(super) fn announce_changes(&mut self) {
        if self.is_recalling() || !std::mem::take(&mut self.announcer.is_due) {
            return;
        }
        let catalog = self.catalog();
        let Ok(view) = View::new(&catalog, &[]) else { return };
        catalog
            .warnings
            .iter()
            .filter(|warning| !self.announcer.warnings.contains(*warning))
            .for_each(os::note);
        self.announcer.warnings = catalog.warnings.iter().cloned().collect();
        let digests = List::ALL.map(|list| {
            let mut digest = DefaultHasher::new();
            match &self.config.wrapped {
                Some(upstream) => upstream.hash(&mut digest),
                None => view.items(list).into_iter().for_each(|item| Json::from(item).hash(&mut digest)),
            }
            if list == List::Tools {
                let held: Vec<&str> =
                    catalog.tools.iter().filter(|tool| tool.held.is_some()).map(|tool| tool.id()).collect();
                (self.config.toolbox_digest, self.announcer.tool_changes, held).hash(&mut digest);
            }
            digest.finish()
        });
        let Some(old) = self.announcer.digests.replace(digests) else { return };
        let has_changed = |list: List| old[list as usize] != digests[list as usize];
        for list in [List::Tools, List::Prompts, List::Resources] {
            if has_changed(list) || (list == List::Resources && has_changed(List::Templates)) {
                self.announce(list);
            }
        }
    }
}
