//! What clients have asked to be told: resource updates, list changes and log messages. We serve these ourselves,
//! and keep each upstream told of the sum.

use std::collections::HashSet;
use std::sync::Arc;

use super::Dispatcher;
use super::call::{Call, CallId, Stage};
use super::link::{Link, LinkId};
use super::route::{Need, Routed, Step, required};
use super::session::SessionId;
use crate::catalog::View;
use crate::wire::{Json, Level, List, Message, Object, Peer, RpcError, meta};

const MOST_SUBSCRIPTIONS: usize = 10_000;
const ANNOUNCED: [List; 3] = [List::Tools, List::Prompts, List::Resources];

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subscription {
    /// As the client knows it.
    uri: String,
    upstream: String,
    own_uri: String,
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
    resources: Vec<Subscription>,
}

impl Dispatcher {
    pub(super) fn route_subscription(&self, view: &View<'_>, call: &Call) -> Routed {
        let wrapped = self.config.wrapped.as_deref().map(|id| self.wrapped_upstream(id)).transpose()?;
        if let Some(step) = wrapped.and_then(|upstream| self.unless_ready(call, &upstream.entry.id)) {
            return Ok(step);
        }
        let locate = |uri: &str| {
            let (upstream, own_uri) =
                wrapped.map(|upstream| (upstream, uri.to_owned())).or_else(|| self.owner_of(view, uri))?;
            view.admits_list(upstream, List::Resources).then(|| Subscription {
                uri: uri.to_owned(),
                upstream: upstream.entry.id.clone(),
                own_uri,
            })
        };
        let can_subscribe = |upstream: &str| {
            self.server(upstream).is_some_and(|server| server.offers("resources", "subscribe"))
        };
        if call.method != "subscriptions/listen" {
            let uri = required(&call.params, "uri")?;
            if wrapped.is_none() && view.catalog.local_offer(List::Resources, &uri).is_some() {
                // Nothing watches it, so there will be nothing to tell.
                return Ok(Step::Reply(Ok(Object::new())));
            }
            let wanted = locate(&uri);
            let hindrance = wanted.as_ref().and_then(|wanted| self.unless_ready(call, &wanted.upstream));
            return match (wanted, hindrance) {
                (_, Some(step @ Step::Await(_))) => Ok(step),
                _ if call.method == "resources/unsubscribe" => {
                    Ok(Step::Subscribe(Change::Remove(uri.into_owned())))
                }
                (Some(wanted), refusal) => Ok(refusal.unwrap_or(Step::Subscribe(Change::Add(wanted)))),
                (None, _) => self.not_found(call, List::Resources, &uri),
            };
        }
        let asked: Object = call
            .params
            .read("notifications")
            .ok_or_else(|| RpcError::invalid_params(r#"the params need "notifications", an object"#))?;
        let uris: Vec<String> = asked.read("resourceSubscriptions").unwrap_or_default();
        if !uris.is_empty() && self.is_patient(call) && wrapped.is_none() && self.lacks_catalogs() {
            return Ok(Step::Await(Need::Catalogs));
        }
        let resources: Vec<Subscription> = uris
            .iter()
            .take(MOST_SUBSCRIPTIONS)
            .filter_map(|uri| locate(uri))
            .filter(|wanted| can_subscribe(&wanted.upstream))
            .collect();
        if let Some(step @ Step::Await(_)) =
            resources.iter().find_map(|wanted| self.unless_ready(call, &wanted.upstream))
        {
            return Ok(step);
        }
        let is_offered = |list: &List| {
            wrapped.is_none_or(|upstream| {
                self.server(&upstream.entry.id)
                    .is_some_and(|server| server.offers(list.capability(), "listChanged"))
            })
        };
        Ok(Step::Listen(Filter {
            lists: ANNOUNCED
                .into_iter()
                .filter(|list| asked.flag(&list.filter()) && is_offered(list))
                .collect(),
            resources,
        }))
    }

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
                if link
                    .filter(|link| is_legacy(link))
                    .is_some_and(|link| link.told.uris.insert(wanted.own_uri.clone()))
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
        if let Some((call, uri)) = self.calls.get(&id).and_then(|call| Some((call, call.params.str("uri")?)))
        {
            self.sessions
                .entry(call.session)
                .and_modify(|session| session.subscriptions.retain(|subscription| subscription.uri != uri));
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
        for (uri, session, call) in hearers {
            let (method, params) = (
                "notifications/resources/updated",
                self.redactor(None).fields(params.clone()).with("uri", uri),
            );
            match call {
                Some(call) => self.tell_listener(&self.calls[&call], method, params),
                None => drop(
                    self.sessions
                        .entry(session)
                        .and_modify(|session| session.push(Message::notification(method, params))),
                ),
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
        let Some((link, connection)) =
            self.links.get(&id).and_then(|link| Some((link, Arc::clone(link.connection()?))))
        else {
            return;
        };
        let is_served = |(wanted, session, _): &(&Subscription, SessionId, _)| {
            wanted.upstream == link.upstream && self.link_for(*session, &link.upstream) == Some(id)
        };
        let wanted: HashSet<String> =
            self.subscriptions().filter(is_served).map(|(wanted, ..)| wanted.own_uri.clone()).collect();
        let (told, old_listen) = (link.told.uris.clone(), link.told.listen);
        let mut listen = old_listen;
        if !connection.server.revision.is_modern() {
            for (method, uris) in
                [("resources/subscribe", &wanted - &told), ("resources/unsubscribe", &told - &wanted)]
            {
                uris.into_iter().for_each(|uri| _ = self.arrange(id, method, Object::new().with("uri", uri)));
            }
            self.lower_level(id, self.lowest_level());
        } else if old_listen.is_none() || wanted != told {
            // A filter cannot be edited, so a new listen replaces the old.
            let offered = ANNOUNCED
                .into_iter()
                .filter(|list| connection.server.offers(list.capability(), "listChanged"));
            let filter: Object = offered.map(|list| (list.filter(), true.into())).collect();
            let filter = filter.with_some(
                "resourceSubscriptions",
                (!wanted.is_empty()).then(|| wanted.iter().collect::<Json>()),
            );
            listen = if filter.is_empty() {
                None
            } else {
                self.arrange(id, "subscriptions/listen", Object::new().with("notifications", filter))
            };
            old_listen
                .into_iter()
                .for_each(|old| connection.send(Message::cancellation(old, "the filter has changed")));
        }
        self.links.entry(id).and_modify(|link| (link.told.uris, link.told.listen) = (wanted, listen));
    }

    pub(super) fn set_level(&mut self, id: CallId, level: Level) {
        if let Some(call) = self.calls.get(&id) {
            let peer = Arc::new(Peer { log_level: Some(level), ..Peer::clone(&call.peer) });
            self.sessions.entry(call.session).and_modify(|session| session.peer = Some(peer));
            self.sync_subscriptions();
            self.finish(id, Ok(Object::new()));
        }
    }

    fn lowest_level(&self) -> Option<Level> {
        self.sessions.values().filter_map(|session| session.peer.as_ref()?.log_level).min()
    }

    /// A legacy upstream has one level for all, so it gets the most verbose one, and we filter.
    pub(super) fn lower_level(&mut self, id: LinkId, level: Option<Level>) {
        if let Some(link) = self.links.get_mut(&id).filter(|link| needs_lowering(link, level)) {
            link.told.level = level;
            self.arrange(id, "logging/setLevel", Object::new().with("level", Json::of(&level)));
        }
    }
}

fn is_legacy(link: &Link) -> bool {
    link.connection().is_some_and(|connection| !connection.server.revision.is_modern())
}

pub fn needs_lowering(link: &Link, level: Option<Level>) -> bool {
    level.is_some_and(|level| link.told.level.is_none_or(|told| level < told))
        && is_legacy(link)
        && link.connection().is_some_and(|connection| connection.server.has("logging"))
}

fn tagged(call: &Call, mut params: Object) -> Object {
    if let Some(reply) = &call.reply {
        params.edit("_meta", |own_meta| own_meta.set(meta::SUBSCRIPTION, &reply.id));
    }
    params
}
