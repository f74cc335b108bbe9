//! What clients have asked to be told: resource updates and list changes. We serve these ourselves,
//! and keep each upstream told of the sum.

use std::collections::HashSet;

use super::Dispatcher;
use super::call::{Call, CallId, Stage};
use super::link::{Link, LinkId};
use super::session::SessionId;
use crate::wire::{Json, List, Message, Object, RpcError, meta};

pub const MOST_SUBSCRIPTIONS: usize = 10_000;
pub const ANNOUNCED: [List; 3] = [List::Tools, List::Prompts, List::Resources];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subscription {
    /// As the client knows it.
    pub uri: String,
    pub upstream: String,
    pub own_uri: String,
}

impl Subscription {
    /// The client's URI for an update, which may name a part of the resource.
    fn translate(&self, upstream: &str, updated: &str) -> Option<String> {
        let part = updated.strip_prefix(&self.own_uri).filter(|_| self.upstream == upstream)?;
        (part.is_empty() || part.starts_with(['/', '#', '?']) || self.own_uri.ends_with('/'))
            .then(|| format!("{}{part}", self.uri))
    }
}

pub enum Change {
    Add(Subscription),
    Remove(String),
}

/// The part of a `subscriptions/listen` filter that we honour.
pub struct Filter {
    pub lists: Vec<List>,
    pub resources: Vec<Subscription>,
}

impl Dispatcher {
    pub(super) fn subscribe(&mut self, id: CallId, change: Change) {
        let Some(call) = self.calls.get(&id) else { return };
        let (session, params) = (call.session, call.params.clone());
        let Some(subscriptions) = self.sessions.get_mut(&session).map(|session| &mut session.subscriptions)
        else {
            return;
        };
        let count = subscriptions.len();
        match change {
            Change::Remove(uri) => subscriptions.retain(|subscription| subscription.uri != uri),
            Change::Add(_) if subscriptions.len() >= MOST_SUBSCRIPTIONS => {
                return self.finish(
                    id,
                    Err(RpcError::internal(format!(
                        "a session may have {MOST_SUBSCRIPTIONS} subscriptions at most"
                    ))),
                );
            }
            Change::Add(wanted) => {
                subscriptions.insert(wanted.clone());
                let link =
                    self.link_for(session, &wanted.upstream).and_then(|link| self.links.get_mut(&link));
                // The first subscriber gets a legacy upstream's own answer, which may be a refusal.
                if let Some(link) = link
                    && link.is_legacy()
                    && link.told.uris.insert(wanted.own_uri.clone())
                {
                    return self.relay(id, &wanted.upstream, params.with("uri", wanted.own_uri));
                }
            }
        }
        if self.sessions[&session].subscriptions.len() == count {
            return self.finish(id, Ok(Object::new()));
        }
        // It is answered when it comes round again with nothing to change, by when the upstream has been told.
        self.sync_subscriptions();
        self.advance(id);
    }

    /// The upstream has refused the subscription of this call.
    pub(super) fn undo_subscription(&mut self, id: CallId) {
        if let Some(call) = self.calls.get(&id)
            && let Some(uri) = call.params.str("uri")
            && let Some(session) = self.sessions.get_mut(&call.session)
        {
            session.subscriptions.retain(|subscription| subscription.uri != uri);
            self.sync_subscriptions();
        }
    }

    pub(super) fn listen(&mut self, id: CallId, filter: Filter) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        let mut honoured: Object = filter.lists.iter().map(|list| (list.filter(), true.into())).collect();
        if !filter.resources.is_empty() {
            honoured.set(
                "resourceSubscriptions",
                filter.resources.iter().map(|wanted| &wanted.uri).collect::<Json>(),
            );
        }
        call.stage = Stage::Listening(filter);
        let session = call.session;
        if let Some(session) = self.sessions.get_mut(&session) {
            session.listens.insert(id);
        }
        self.admit(session);
        self.listeners.insert(id);
        self.set_deadline(id, None);
        self.sync_subscriptions();
        let call = &self.calls[&id];
        self.tell_listener(
            call,
            "notifications/subscriptions/acknowledged",
            Object::new().with("notifications", honoured),
        );
        if self.is_stopping || self.sessions.get(&call.session).is_some_and(|session| session.has_ended()) {
            self.end_listening(id);
        }
    }

    pub(super) fn tell_listener(&self, call: &Call, method: &str, params: Object) {
        self.tell_caller(call, Message::notification(method, tagged(call, params)));
    }

    pub(super) fn end_listening(&mut self, id: CallId) {
        if let Some(call) = self.calls.get(&id).filter(|call| matches!(call.stage, Stage::Listening(_))) {
            self.finish(id, Ok(tagged(call, Object::new())));
        }
    }

    /// Each subscription with its session, and with its call if it is a modern one.
    fn subscriptions(&self) -> impl Iterator<Item = (&Subscription, SessionId, Option<CallId>)> {
        let legacy = self
            .sessions
            .iter()
            .flat_map(|(id, session)| session.subscriptions.iter().map(|wanted| (wanted, *id, None)));
        let modern = self.listeners.iter().filter_map(|id| match self.calls.get(id)? {
            Call { stage: Stage::Listening(filter), session, .. } => {
                Some(filter.resources.iter().map(|wanted| (wanted, *session, Some(*id))))
            }
            _ => None,
        });
        legacy.chain(modern.flatten())
    }

    pub(super) fn on_resource_updated(&mut self, link: LinkId, params: Object) {
        let (upstream, updated) =
            (&self.links[&link].upstream, params.str("uri").unwrap_or_default().into_owned());
        let hearers = self.subscriptions().filter_map(|(wanted, session, call)| {
            Some((wanted.translate(upstream, &updated)?, session, call))
        });
        let hearers: HashSet<_> =
            hearers.filter(|(_, session, _)| self.link_for(*session, upstream) == Some(link)).collect();
        let redacted = self.redactor(None).fields(params);
        for (uri, session, call) in hearers {
            let (method, params) = ("notifications/resources/updated", redacted.clone().with("uri", uri));
            match call {
                Some(call) => self.tell_listener(&self.calls[&call], method, params),
                None => self.push_to(session, Message::notification(method, params)),
            }
        }
    }

    pub(super) fn sync_subscriptions(&mut self) {
        for link in self.links_where(|_| true) {
            self.sync_link(link);
        }
    }

    /// Tells one upstream session whatever it has not been told yet.
    pub(super) fn sync_link(&mut self, id: LinkId) {
        let Some(link) = self.links.get(&id).filter(|link| link.connection().is_some()) else { return };
        let is_served = |(wanted, session, _): &(&Subscription, SessionId, _)| {
            wanted.upstream == link.upstream && self.link_for(*session, &link.upstream) == Some(id)
        };
        let wanted: HashSet<String> =
            self.subscriptions().filter(is_served).map(|(wanted, ..)| wanted.own_uri.clone()).collect();
        if link.is_legacy() {
            self.sync_legacy_link(id, wanted);
        } else if link.told.listen.is_none() || wanted != link.told.uris {
            self.replace_listen(id, wanted);
        }
    }

    fn sync_legacy_link(&mut self, id: LinkId, wanted: HashSet<String>) {
        let Some(link) = self.links.get_mut(&id) else { return };
        let (added, dropped) = (&wanted - &link.told.uris, &link.told.uris - &wanted);
        link.told.uris = wanted;
        for (method, uris) in [("resources/subscribe", added), ("resources/unsubscribe", dropped)] {
            for uri in uris {
                self.arrange(id, method, Object::new().with("uri", uri));
            }
        }
        self.lower_level(id, self.lowest_level());
    }

    /// A modern upstream's filter cannot be edited, so a new listen replaces the old.
    fn replace_listen(&mut self, id: LinkId, wanted: HashSet<String>) {
        let Some(connection) = self.links.get(&id).and_then(Link::connection).cloned() else { return };
        let offered =
            ANNOUNCED.into_iter().filter(|list| connection.server.offers(list.capability(), "listChanged"));
        let mut filter: Object = offered.map(|list| (list.filter(), true.into())).collect();
        if !wanted.is_empty() {
            filter.set("resourceSubscriptions", wanted.iter().collect::<Json>());
        }
        let listen = if filter.is_empty() {
            None
        } else {
            self.arrange(id, "subscriptions/listen", Object::new().with("notifications", filter))
        };
        let Some(link) = self.links.get_mut(&id) else { return };
        link.told.uris = wanted;
        if let Some(old) = std::mem::replace(&mut link.told.listen, listen) {
            connection.send(Message::cancellation(old, "the filter has changed"));
        }
    }
}

fn tagged(call: &Call, mut params: Object) -> Object {
    if let Some(reply) = &call.reply {
        params.edit("_meta", |own_meta| own_meta.set(meta::SUBSCRIPTION, &reply.id));
    }
    params
}
