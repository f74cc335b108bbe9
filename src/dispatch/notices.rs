//! What passes outside a call's own request and reply: an upstream's requests and notifications, a client's
//! notifications, and the subscriptions and log levels that select them.

use std::collections::HashSet;

use super::Dispatcher;
use super::calls::{Call, CallId, Stage};
use super::context::Effect;
use super::questions::{Addressee, Asker, Question};
use super::sessions::SessionId;
use super::subscriptions::{Filter, Subscription};
use super::upstreams::{Link, LinkId, Owner};
use crate::wire::{Id, Level, List, Message, Object, Revision, RpcError, code, meta};

const AMBIGUOUS: &str = "the gateway cannot tell which of its clients this is meant for; \
                         set \"isolate\": true on this upstream to give each client a process of its own";

/// From upstreams. Their reading threads have applied the `redact` rules.
impl Dispatcher {
    fn addressee(&self, link: &Link, cause: Option<u64>) -> Addressee {
        Addressee::of(
            link,
            cause,
            self.sessions.only_client(&self.cx),
            &self.calls,
            &self.questions,
            self.cx.now,
        )
    }

    pub(super) fn on_upstream_request(
        &mut self,
        id: LinkId,
        request: Id,
        method: String,
        params: Object,
        cause: Option<u64>,
    ) {
        let Some(link) = self.upstreams.link(id) else { return };
        let is_relayed = match method.as_str() {
            "elicitation/create" | "sampling/createMessage" => true,
            "roots/list" => self.upstreams.relays_roots(link.upstream(), &self.cx),
            _ => self.cx.config.wraps(link.upstream()),
        };
        let askable = |session: SessionId| {
            let is_open = !self.sessions.has_ended(session) && self.questions.has_room(None);
            let peer =
                self.sessions.peer(session).filter(|peer| is_open && peer.lacks(&method, &params).is_none());
            // A server that was started on the client's probe asks before the client has fallen back.
            let is_early =
                is_open && method == "roots/list" && self.sessions.may_fall_back(session, &self.cx);
            peer.map(|peer| peer.revision)
                .or(is_early.then_some(Revision::LAST_LEGACY))
                .map(|revision| (session, revision))
        };
        let addressee = self.addressee(link, cause);
        let session = match addressee {
            Addressee::Session(session) => askable(session),
            // Roots are the session's, and a question about them should outlast whichever call is in flight.
            Addressee::Call(call) if method == "roots/list" && cause.is_none() => self
                .calls
                .get(call)
                .map(|call| call.session)
                .filter(|id| self.sessions.is_launcher(*id))
                .and_then(askable),
            _ => None,
        };
        let question = Question { method, params, asker: Asker::Upstream { link: id, request } };
        let error = match (session, addressee) {
            _ if !is_relayed => RpcError::unknown_method(&question.method),
            (Some((session, revision)), _) => {
                if question.method == "roots/list" {
                    self.upstreams.on_roots_asked(id, &mut self.cx);
                }
                return self
                    .sessions
                    .push_question(session, self.questions.open_request(None, session, revision, question));
            }
            (None, Addressee::Call(call)) => return self.ask(call, vec![question]),
            (None, Addressee::Ambiguous) => RpcError::internal(AMBIGUOUS),
            (None, _) => RpcError::new(
                code::METHOD_NOT_FOUND,
                format!("no client is there to serve {}", question.method),
            ),
        };
        self.deliver(None, question, Err(error));
    }

    pub(super) fn on_upstream_notification(
        &mut self,
        id: LinkId,
        method: &str,
        mut params: Object,
        cause: Option<u64>,
    ) {
        params.edit("_meta", |notice_meta| drop(notice_meta.remove(meta::SUBSCRIPTION)));
        let Some(link) = self.upstreams.link_mut(id) else { return };
        match method {
            "notifications/progress" => self.on_progress(id, params),
            "notifications/resources/updated" => self.on_resource_updated(id, &params),
            "notifications/subscriptions/acknowledged" => link.on_listen_acknowledged(&mut self.cx),
            "notifications/cancelled" => {
                let Some(request) = params.get("requestId").and_then(Id::new) else { return };
                if !request.number().is_some_and(|request| link.end_listen(request, &mut self.cx)) {
                    self.withdraw_from(id, Some(&request));
                }
            }
            _ => {
                let (upstream, is_wrapped) =
                    (link.upstream().to_owned(), self.cx.config.wraps(link.upstream()));
                let changed: Vec<List> =
                    List::ALL.into_iter().filter(|list| list.notice() == method).collect();
                if let Some(list) = changed.first() {
                    self.upstreams.on_lists_changed(&upstream, &changed, &mut self.cx);
                    is_wrapped.then(|| self.announce(*list));
                } else if is_wrapped
                    || ["notifications/message", "notifications/elicitation/complete"].contains(&method)
                {
                    self.pass_down(id, method, params, cause);
                }
            }
        }
    }

    /// A modern client takes no notification but the log messages that it asked for.
    fn pass_down(&mut self, link: LinkId, method: &str, params: Object, cause: Option<u64>) {
        let level = (method == "notifications/message").then(|| params.read("level").unwrap_or(Level::Info));
        let message = Message::notification(method, params);
        match self.upstreams.link(link).map(|link| self.addressee(link, cause)) {
            Some(Addressee::Call(id)) => {
                let Some(call) = self.calls.get(id) else { return };
                let is_legacy = !call.peer.revision.is_modern();
                // A legacy client may have set its level since the call began.
                let peer = self.sessions.peer(call.session).filter(|_| is_legacy).unwrap_or(&call.peer);
                if level.map_or(is_legacy, |level| peer.hears(level)) {
                    self.sessions.tell(call, message);
                }
            }
            Some(Addressee::Session(meant)) => self.sessions.push_where(&message, |id, _, peer| {
                id == meant && level.is_none_or(|level| peer.hears(level))
            }),
            // The server's own log, for those who asked for logs and see all of the gateway.
            Some(Addressee::Nobody) => self.sessions.push_where(&message, |_, caller, peer| {
                let sees_all = caller.profiles.is_empty() && caller.subject.is_none();
                sees_all && peer.log_level.zip(level).is_some_and(|(least, level)| level >= least)
            }),
            Some(Addressee::Ambiguous) | None => {}
        }
    }

    fn on_resource_updated(&mut self, link: LinkId, params: &Object) {
        let updated = params.str("uri").unwrap_or_default();
        let subscribers: HashSet<_> = (self.subscriptions.all())
            .filter_map(|(wanted, owner, call)| {
                let uri = wanted.translate(&updated)?;
                (self.upstreams.link_for(&owner, &wanted.upstream, &self.cx) == Some(link)).then_some((
                    uri,
                    owner.session(),
                    call,
                ))
            })
            .collect();
        for (uri, session, call) in subscribers {
            let (method, params) = ("notifications/resources/updated", params.clone().with("uri", uri));
            match (call, session) {
                (Some(call), _) => self.tell_listener(call, method, params),
                (None, Some(session)) => self.sessions.push(session, Message::notification(method, params)),
                (None, None) => {}
            }
        }
    }

    /// Tells every client that has a way to hear it that `list` has changed.
    pub(super) fn announce(&mut self, list: List) {
        self.sessions.push_where(&Message::notification(&list.notice(), Object::new()), |_, _, _| true);
        for (call, _) in self.subscriptions.listens().filter(|(_, filter)| filter.lists.contains(&list)) {
            self.tell_listener(call, &list.notice(), Object::new());
        }
    }

    fn tell_listener(&self, id: CallId, method: &str, params: Object) {
        if let Some(call) = self.calls.get(id) {
            self.sessions.tell(call, Message::notification(method, with_subscription_id(call, params)));
        }
    }
}

/// From clients. We serve their subscriptions ourselves, and keep each upstream told of the sum.
impl Dispatcher {
    pub(super) fn on_client_notification(&mut self, session: SessionId, method: &str, params: Object) {
        let id_in = |key: &str| params.get(key).and_then(Id::new);
        match method {
            "notifications/initialized" => self.sessions.end_handshake(session),
            "notifications/cancelled" => {
                if let Some(call) =
                    id_in("requestId").and_then(|request| self.sessions.call_of(session, &request))
                {
                    self.abandon(call, &params.str("reason").unwrap_or("the client cancelled it".into()));
                }
            }
            "notifications/progress" => {
                if let Some(open) =
                    id_in(meta::PROGRESS).and_then(|token| self.questions.sent(session, &token))
                    && let Asker::Upstream { link, .. } = open.question.asker
                    && let Some(link) = self.upstreams.link(link)
                    && let Some(own_token) = open.question.params.object("_meta").get(meta::PROGRESS)
                {
                    link.send(Message::notification(method, params.with(meta::PROGRESS, own_token)));
                }
            }
            // Any other name could be a request that hopes to slip past the gate without an id.
            _ if method.starts_with("notifications/") => self.pass_up(session, method, &params),
            _ => {}
        }
    }

    /// Passes a notification to the upstreams that the client has to itself, where they would understand it.
    fn pass_up(&self, session: SessionId, method: &str, params: &Object) {
        for link in self.upstreams.links().filter(|link| link.is_legacy()) {
            let is_theirs = link.owner().and_then(Owner::session).or(self.sessions.only_client(&self.cx))
                == Some(session);
            let is_wanted = self.cx.config.wraps(link.upstream())
                || (method == "notifications/roots/list_changed"
                    && self.upstreams.relays_roots(link.upstream(), &self.cx));
            if is_theirs && is_wanted {
                link.send(Message::notification(method, params.clone()));
            }
        }
    }

    pub(super) fn set_level(&mut self, id: CallId, level: Level) {
        self.calls.get(id).inspect(|call| self.sessions.set_level(call, level));
        self.sync_links();
        self.reply(id, Ok(Object::new()));
    }

    pub(super) fn subscribe(&mut self, id: CallId, wanted: Subscription) {
        let Some(call) = self.calls.get(id) else { return };
        match self.subscriptions.add(call.session, wanted.clone()) {
            // The first subscriber gets a legacy upstream's own answer, which may be a refusal.
            Ok(_) if self.upstreams.claim_subscription(call.session, &wanted, &self.cx) => {
                self.query(id, &wanted.upstream, call.params.clone().with("uri", wanted.own_uri))
            }
            Ok(has_changed) => self.reply_once_synced(id, has_changed),
            Err(error) => self.reply(id, Err(error)),
        }
    }

    pub(super) fn unsubscribe(&mut self, id: CallId, uri: &str) {
        let has_changed = self.calls.get(id).is_some_and(|call| self.subscriptions.remove(call.session, uri));
        self.reply_once_synced(id, has_changed);
    }

    /// After a change the call is routed again. It then waits until the upstream has been told, and changes nothing.
    fn reply_once_synced(&mut self, id: CallId, has_changed: bool) {
        if has_changed {
            self.sync_links();
            self.cx.emit(Effect::Admitted(vec![id]));
        } else {
            self.reply(id, Ok(Object::new()));
        }
    }

    /// If the call is a subscription, the upstream has refused it.
    pub(super) fn undo_subscription(&mut self, id: CallId) {
        if let Some(call) = self.calls.get(id).filter(|call| call.method == "resources/subscribe") {
            self.subscriptions.remove(call.session, &call.params.str("uri").unwrap_or_default());
            self.sync_links();
        }
    }

    pub(super) fn listen(&mut self, id: CallId, filter: Filter) {
        let Some((session, owner)) = self.calls.get(id).map(|call| (call.session, Owner::of(call))) else {
            return;
        };
        let honoured = Object::new().with("notifications", filter.to_object());
        self.calls.set_stage(id, Stage::Listening);
        self.calls.set_deadline(id, None, &self.cx);
        self.sessions.mark_as_listen(session, id, &mut self.cx);
        self.subscriptions.add_listen(id, owner, filter);
        self.sync_links();
        self.tell_listener(id, "notifications/subscriptions/acknowledged", honoured);
        if self.is_stopping || self.sessions.has_ended(session) {
            self.end_listening(id);
        }
    }

    pub(super) fn end_listening(&mut self, id: CallId) {
        if let Some(call) = self.calls.get(id).filter(|call| matches!(call.stage, Stage::Listening)) {
            self.reply(id, Ok(with_subscription_id(call, Object::new())));
        }
    }

    pub(super) fn sync_links(&mut self) {
        for link in self.upstreams.links_where(|_| true) {
            self.upstreams.sync(link, &self.subscriptions, self.sessions.lowest_level(), &mut self.cx);
        }
    }
}

fn with_subscription_id(call: &Call, mut params: Object) -> Object {
    if let Some(reply_to) = call.reply_to() {
        params.edit("_meta", |own_meta| own_meta.set(meta::SUBSCRIPTION, &reply_to.id));
    }
    params
}
