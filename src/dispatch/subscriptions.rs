//! What clients have asked to be told: resource updates and list changes.

use std::collections::{BTreeMap, HashMap, HashSet};

use super::{CallId, Owner, SessionId};
use crate::wire::{List, Object, RpcError};

pub const MOST_SUBSCRIPTIONS: usize = 10_000;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subscription {
    /// As the client knows it.
    pub uri: String,
    pub upstream: String,
    pub own_uri: String,
}

impl Subscription {
    /// The client's URI for an update, which may name a part of the resource.
    pub fn translate(&self, updated: &str) -> Option<String> {
        let part = updated.strip_prefix(&self.own_uri)?;
        (part.is_empty() || part.starts_with(['/', '#', '?']) || self.own_uri.ends_with('/'))
            .then(|| format!("{}{part}", self.uri))
    }
}

/// The part of a `subscriptions/listen` filter that we honour.
pub struct Filter {
    pub lists: Vec<List>,
    pub resources: Vec<Subscription>,
}

impl Filter {
    pub fn to_object(&self) -> Object {
        filter(self.lists.iter().copied(), self.resources.iter().map(|wanted| &wanted.uri))
    }
}

/// The `notifications` of a `subscriptions/listen`.
pub fn filter<'a>(lists: impl Iterator<Item = List>, uris: impl IntoIterator<Item = &'a String>) -> Object {
    let uris = Some(Vec::from_iter(uris)).filter(|uris| !uris.is_empty());
    lists
        .map(|list| (list.filter(), true.into()))
        .collect::<Object>()
        .with_some("resourceSubscriptions", uris)
}

/// A subscription with its owner, and with its call if it is a modern one.
pub type Subscriber<'a> = (&'a Subscription, Owner, Option<CallId>);

#[derive(Default)]
pub struct Subscriptions {
    /// From legacy `resources/subscribe`.
    by_session: HashMap<SessionId, HashSet<Subscription>>,
    /// From modern `subscriptions/listen`.
    by_call: BTreeMap<CallId, (Owner, Filter)>,
}

impl Subscriptions {
    /// Returns whether it is new.
    pub fn add(&mut self, session: SessionId, wanted: Subscription) -> Result<bool, RpcError> {
        let own = self.by_session.entry(session).or_default();
        if own.len() >= MOST_SUBSCRIPTIONS && !own.contains(&wanted) {
            return Err(RpcError::internal(format!(
                "a session may have {MOST_SUBSCRIPTIONS} subscriptions at most"
            )));
        }
        Ok(own.insert(wanted))
    }

    /// Returns whether there was one.
    pub fn remove(&mut self, session: SessionId, uri: &str) -> bool {
        self.by_session
            .get_mut(&session)
            .is_some_and(|own| own.extract_if(|wanted| wanted.uri == uri).count() > 0)
    }

    /// Returns whether there were any.
    pub fn remove_all_of(&mut self, session: SessionId) -> bool {
        self.by_session.remove(&session).is_some_and(|own| !own.is_empty())
    }

    pub fn add_listen(&mut self, call: CallId, owner: Owner, filter: Filter) {
        self.by_call.insert(call, (owner, filter));
    }

    /// Returns whether `call` was a listen.
    pub fn remove_listen(&mut self, call: CallId) -> bool {
        self.by_call.remove(&call).is_some()
    }

    pub fn listens(&self) -> impl ExactSizeIterator<Item = (CallId, &Filter)> {
        self.by_call.iter().map(|(call, (_, filter))| (*call, filter))
    }

    pub fn all(&self) -> impl Iterator<Item = Subscriber<'_>> {
        let legacy = (self.by_session.iter())
            .flat_map(|(session, own)| own.iter().map(|wanted| (wanted, Owner::Session(*session), None)));
        let modern = self.by_call.iter().flat_map(|(call, (owner, filter))| {
            filter.resources.iter().map(|wanted| (wanted, owner.clone(), Some(*call)))
        });
        legacy.chain(modern)
    }
}
