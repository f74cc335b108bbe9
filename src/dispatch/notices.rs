//! What passes outside a call's own request and reply: an upstream's requests and notifications, a client's
//! notifications, and the subscriptions and log levels that select them.

use std::collections::HashSet;

use super::subscriptions::{self, Filter, Listener, Subscription};
use super::upstreams::Link;
use super::{Asker, Call, CallId, Dispatcher, Effect, LinkId, Owner, Question, Report, SessionId, Stage};
use crate::upstream::UpstreamEvent;
use crate::wire::{Id, Level, List, Message, Object, RpcError, code, meta};

const AMBIGUOUS: &str = "the gateway cannot tell which of its clients this is meant for; \
                         set \"isolate\": true on this upstream to give each client a process of its own";

/// Which client an upstream means. Over stdio a legacy upstream does not say which call a message stems from.
enum Addressee {
    Call(CallId),
    Session(SessionId),
    /// No client has anything to do with the upstream just now.
    Nobody,
    /// More than one could be meant, and a guess could show one client's business to another.
    Ambiguous,
}

/// From upstreams. Their reading threads have applied the `redact` rules.
impl Dispatcher {
    pub(super) fn on_report(&mut self, link: LinkId, report: Report) {
        let Some(upstream) = self.upstreams.by_link(link) else { return };
        let is_up = upstream.link_mut(link).is_some_and(|link| link.connection().is_some());
        match report {
            Report::Heard(UpstreamEvent::Message { message, cause }) if is_up => match message {
                Message::Request { id, method, params } => {
                    let question = Question { method, params, asker: Asker::Upstream(link, id) };
                    self.on_upstream_request(link, question, cause);
                }
                Message::Notification { method, mut params } => {
                    params.edit("_meta", |notice_meta| drop(notice_meta.remove(meta::SUBSCRIPTION)));
                    self.on_upstream_notification(link, &method, params, cause);
                }
                Message::Response { .. } => {}
            },
            Report::Connected(Ok(_)) => {
                upstream.on_report(link, report, &mut self.cx);
                self.expect_roots(link);
            }
            report => upstream.on_report(link, report, &mut self.cx),
        }
    }

    /// Without this, the first call to an isolated server would run before the client's roots limit it.
    fn expect_roots(&mut self, id: LinkId) {
        let may_ask = |link: &&Link| link.is_legacy() && self.upstreams.relays_roots(link, &self.cx);
        let owner =
            self.upstreams.link(id).filter(may_ask).and_then(|link| self.sessions.get(link.session()?));
        if owner.is_some_and(|session| session.can_give_roots())
            && let Some(link) = self.upstreams.link_mut(id)
        {
            link.expect_roots(&mut self.cx);
        }
    }

    /// `cause` is our request on whose stream the message came, if the transport can tell.
    fn addressee(&self, link: &Link, cause: Option<u64>) -> Addressee {
        let only_client = link.session().or(self.sessions.only_client(&self.cx));
        if let Some(request) = cause {
            let call = link.call_of(request).map(Addressee::Call);
            return call.or(only_client.map(Addressee::Session)).unwrap_or(Addressee::Ambiguous);
        }
        let in_flight = link.calls().filter_map(|id| Some(self.calls.get(id)?.session));
        let mut sessions = in_flight.chain(link.recent_sessions(self.cx.now));
        let first = sessions.next();
        if only_client.is_none() && link.owner.is_none() && sessions.any(|session| Some(session) != first) {
            return Addressee::Ambiguous;
        }
        // A call with an open question has asked already, so the oldest of the others is the likeliest.
        let is_query = |id| self.calls.stage(id).and_then(Stage::run).is_none();
        match (link.calls().min_by_key(|id| (is_query(*id), self.questions.has_open(*id), *id)), only_client)
        {
            (Some(call), _) => Addressee::Call(call),
            (None, Some(session)) => Addressee::Session(session),
            (None, None) if first.is_some() => Addressee::Ambiguous,
            (None, None) => Addressee::Nobody,
        }
    }

    fn on_upstream_request(&mut self, id: LinkId, question: Question, cause: Option<u64>) {
        let Some(link) = self.upstreams.link(id) else { return };
        let (method, addressee) = (question.method.as_str(), self.addressee(link, cause));
        let is_relayed = match method {
            "elicitation/create" | "sampling/createMessage" => true,
            "roots/list" => self.upstreams.relays_roots(link, &self.cx),
            _ => self.cx.config.wraps(&link.upstream),
        };
        let session = match addressee {
            Addressee::Session(session) => Some(session),
            // Roots are the session's, and a question about them should outlast whichever call is in flight.
            Addressee::Call(call) if method == "roots/list" && cause.is_none() => {
                self.calls.get(call).map(|call| call.session).filter(|id| self.sessions.is_launcher(*id))
            }
            _ => None,
        };
        let session =
            session.filter(|_| self.questions.has_room(None)).and_then(|id| self.sessions.get_mut(id));
        let error = match (session, addressee) {
            _ if !is_relayed => RpcError::unknown_method(method),
            (Some(session), _) if let Some(revision) = session.revision_for(&question, &self.cx) => {
                if let ("roots/list", Some(link)) = (method, self.upstreams.link_mut(id)) {
                    link.on_roots_asked(&mut self.cx);
                }
                return session.push(self.questions.open(question, None, Some(session.id)).request(revision));
            }
            (_, Addressee::Call(call)) => return self.ask(call, vec![question]),
            (_, Addressee::Ambiguous) => RpcError::internal(AMBIGUOUS),
            _ => RpcError::new(code::METHOD_NOT_FOUND, format!("no client is there to serve {method}")),
        };
        self.deliver(None, question, Err(error));
    }

    fn on_upstream_notification(&mut self, id: LinkId, method: &str, params: Object, cause: Option<u64>) {
        let Some(link) = self.upstreams.link_mut(id) else { return };
        let is_wrapped = self.cx.config.wraps(&link.upstream);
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
            "notifications/message" | "notifications/elicitation/complete" => {
                self.pass_down(id, method, params, cause)
            }
            _ if let Some(list) = List::ANNOUNCED.into_iter().find(|list| list.notice() == method) => {
                if let Some(upstream) = self.upstreams.by_link(id) {
                    upstream.on_list_changed(list, &mut self.cx);
                }
                if is_wrapped {
                    self.announce(list);
                }
            }
            _ if is_wrapped => self.pass_down(id, method, params, cause),
            _ => {}
        }
    }

    /// A modern client takes no notification but the log messages that it asked for.
    fn pass_down(&mut self, link: LinkId, method: &str, params: Object, cause: Option<u64>) {
        let level = (method == "notifications/message").then(|| params.read("level").unwrap_or(Level::Info));
        let message = Message::notification(method, params);
        match self.upstreams.link(link).map(|link| self.addressee(link, cause)) {
            Some(Addressee::Call(id)) if let Some(call) = self.calls.get(id) => {
                // A legacy client may have set its level since the call began.
                let session = self.sessions.get(call.session).filter(|_| !call.is_modern());
                let peer = session.and_then(|session| session.peer.as_ref()).unwrap_or(&call.peer);
                if level.map_or(!call.is_modern(), |level| peer.hears(level)) {
                    self.sessions.tell(call, message);
                }
            }
            Some(Addressee::Session(meant)) => self.sessions.push_where(&message, |session, peer| {
                session.id == meant && level.is_none_or(|level| peer.hears(level))
            }),
            // The server's own log, for those who asked for logs and see all of the gateway.
            Some(Addressee::Nobody) => self.sessions.push_where(&message, |session, peer| {
                let sees_all = session.caller.profiles.is_empty() && session.caller.subject.is_none();
                sees_all && peer.log_level.zip(level).is_some_and(|(least, level)| level >= least)
            }),
            _ => {}
        }
    }

    fn on_resource_updated(&mut self, link: LinkId, params: &Object) {
        let updated = params.str("uri").unwrap_or_default();
        let translate =
            |(listener, wanted): (_, &Subscription)| Some((listener, wanted.translate(&updated)?));
        let told: HashSet<_> = self.served_by(link).into_iter().filter_map(translate).collect();
        for (listener, uri) in told {
            let (method, params) = ("notifications/resources/updated", params.clone().with("uri", uri));
            match listener {
                Listener::Call(call) => self.tell_listener(call, method, params),
                Listener::Session(session) => {
                    self.sessions.push(session, Message::notification(method, params))
                }
            }
        }
    }

    /// Tells every client that has a way to hear it that `list` has changed.
    pub(super) fn announce(&mut self, list: List) {
        self.sessions.push_where(&Message::notification(&list.notice(), Object::new()), |_, _| true);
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
    pub(super) fn on_client_notification(&mut self, id: SessionId, method: &str, params: Object) {
        let Some(session) = self.sessions.get_mut(id) else { return };
        let id_in = |key: &str| params.get(key).and_then(Id::new);
        match method {
            "notifications/initialized" => session.end_handshake(),
            "notifications/cancelled" => {
                if let Some(call) = id_in("requestId").and_then(|request| session.call_of(&request)) {
                    self.abandon(call, &params.str("reason").unwrap_or("the client cancelled it".into()));
                }
            }
            "notifications/progress" => {
                if let Some(open) = id_in(meta::PROGRESS).and_then(|token| self.questions.sent(id, &token))
                    && let Asker::Upstream(link, _) = open.question.asker
                    && let Some(link) = self.upstreams.link(link)
                    && let Some(own_token) = open.question.params.object("_meta").get(meta::PROGRESS)
                {
                    link.send(Message::notification(method, params.with(meta::PROGRESS, own_token)));
                }
            }
            // Any other name could be a request that hopes to slip past the gate without an id.
            _ if method.starts_with("notifications/") => self.pass_up(id, method, &params),
            _ => {}
        }
    }

    /// Passes a notification to the upstreams that the client has to itself, where they would understand it.
    fn pass_up(&self, session: SessionId, method: &str, params: &Object) {
        for link in self.upstreams.links().filter(|link| link.is_legacy()) {
            let is_wanted = match method {
                "notifications/roots/list_changed" => self.upstreams.relays_roots(link, &self.cx),
                _ => self.cx.config.wraps(&link.upstream),
            };
            if is_wanted && link.session().or(self.sessions.only_client(&self.cx)) == Some(session) {
                link.send(Message::notification(method, params.clone()));
            }
        }
    }

    pub(super) fn set_level(&mut self, call: Call, level: Level) {
        self.sessions.set_level(&call, level);
        self.sync_links();
        self.reply(call, Ok(Object::new()));
    }

    pub(super) fn subscribe(&mut self, call: Call, wanted: Subscription) {
        let is_new = match self.subscriptions.add(call.session, wanted.clone()) {
            Ok(is_new) => is_new,
            Err(error) => return self.reply(call, Err(error)),
        };
        let upstream = self.upstreams.get_mut(&wanted.upstream);
        // The first subscriber gets a legacy upstream's own answer, which may be a refusal.
        if upstream.is_some_and(|to| to.claim_subscription(&call, &wanted.own_uri, &self.cx)) {
            let params = call.params.clone().with("uri", wanted.own_uri);
            return self.send(call, &wanted.upstream, params, None);
        }
        self.reply_once_synced(call, is_new);
    }

    /// A `resources/subscribe` that fails leaves no subscription.
    pub(super) fn undo_subscription(&mut self, call: &Call) {
        if call.method == "resources/subscribe" {
            self.subscriptions.remove(call.session, &call.params.str("uri").unwrap_or_default());
            self.sync_links();
        }
    }

    pub(super) fn unsubscribe(&mut self, call: Call, uri: &str) {
        let has_changed = self.subscriptions.remove(call.session, uri);
        self.reply_once_synced(call, has_changed);
    }

    /// After a change the call is routed again. It then waits until the upstream has been told, and changes nothing.
    fn reply_once_synced(&mut self, call: Call, has_changed: bool) {
        if !has_changed {
            return self.reply(call, Ok(Object::new()));
        }
        self.sync_links();
        self.cx.emit(Effect::Admitted(call.id));
        self.calls.hold(call, Stage::Routing, None);
    }

    pub(super) fn listen(&mut self, call: Call, lists: Vec<List>, resources: Vec<Subscription>) {
        let (id, session, owner) = (call.id, call.session, Owner::of(&call));
        let honoured = subscriptions::filter(lists.iter().copied(), resources.iter().map(|own| &own.uri));
        self.subscriptions
            .add_listen(id, Filter { owner, lists, resources: resources.into_iter().collect() });
        self.calls.hold(call, Stage::Listening, None);
        self.sync_links();
        self.tell_listener(
            id,
            "notifications/subscriptions/acknowledged",
            Object::of("notifications", honoured),
        );
        if let Some(session) = self.sessions.get_mut(session) {
            session.mark_as_listen(id, &mut self.cx);
        }
        if self.is_stopping || self.sessions.has_ended(session) {
            self.end_listens(Some(session));
        }
    }

    /// Ends the listens of one session, or of all.
    pub(super) fn end_listens(&mut self, session: Option<SessionId>) {
        let listens = self.subscriptions.listens().filter_map(|(id, _)| self.calls.get(id));
        let meant = listens.filter(|call| session.is_none_or(|session| session == call.session));
        for id in meant.map(|call| call.id).collect::<Vec<_>>() {
            if let Some((call, _)) = self.calls.take(id) {
                let result = with_subscription_id(&call, Object::new());
                self.reply(call, Ok(result));
            }
        }
    }

    pub(super) fn sync_links(&mut self) {
        for link in self.upstreams.links().map(|link| link.id).collect::<Vec<_>>() {
            self.sync_link(link);
        }
    }

    /// Tells one link of the subscriptions that it serves, and of the lowest log level.
    pub(super) fn sync_link(&mut self, id: LinkId) {
        let uris = self.served_by(id).iter().map(|(_, wanted)| wanted.own_uri.clone()).collect();
        if let Some(link) = self.upstreams.link_mut(id) {
            link.sync(uris, self.sessions.lowest_level(), &mut self.cx);
        }
    }

    /// The subscriptions that the link `id` serves.
    fn served_by(&self, id: LinkId) -> Vec<(Listener, &Subscription)> {
        let Some(link) = self.upstreams.link(id) else { return Vec::new() };
        let upstream = self.upstreams.get(&link.upstream);
        self.subscriptions
            .to(&link.upstream, |owner| upstream.is_some_and(|to| to.serves(link, owner, &self.cx)))
    }
}

fn with_subscription_id(call: &Call, mut params: Object) -> Object {
    if let Some(reply_to) = &call.reply_to {
        params.edit("_meta", |own_meta| own_meta.set(meta::SUBSCRIPTION, &reply_to.id));
    }
    params
}
