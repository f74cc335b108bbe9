//! What clients have asked to be told: resource updates and list changes.

use std::collections::{BTreeMap, HashSet};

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

/// The `notifications` of a `subscriptions/listen`.
pub fn filter<'a>(lists: impl Iterator<Item = List>, uris: impl IntoIterator<Item = &'a String>) -> Object {
    let uris = Some(Vec::from_iter(uris)).filter(|uris| !uris.is_empty());
    lists
        .map(|list| (list.filter(), true.into()))
        .collect::<Object>()
        .with_some("resourceSubscriptions", uris)
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Listener {
    /// A legacy client, by `resources/subscribe`.
    Session(SessionId),
    /// A modern client, by this `subscriptions/listen`.
    Call(CallId),
}

/// What one listener wants.
pub struct Filter {
    pub owner: Owner,
    pub lists: Vec<List>,
    pub resources: HashSet<Subscription>,
}

#[derive(Default)]
pub struct Subscriptions(BTreeMap<Listener, Filter>);

impl Subscriptions {
    /// Returns whether it is new.
    pub fn add(&mut self, session: SessionId, wanted: Subscription) -> Result<bool, RpcError> {
        let none = Filter { owner: Owner::Session(session), lists: Vec::new(), resources: HashSet::new() };
        let own = &mut self.0.entry(Listener::Session(session)).or_insert(none).resources;
        if own.len() >= MOST_SUBSCRIPTIONS && !own.contains(&wanted) {
            let cause = format!("a session may have {MOST_SUBSCRIPTIONS} subscriptions at most");
            return Err(RpcError::internal(cause));
        }
        Ok(own.insert(wanted))
    }

    /// Returns whether there was one.
    pub fn remove(&mut self, session: SessionId, uri: &str) -> bool {
        let own = self.0.get_mut(&Listener::Session(session));
        own.is_some_and(|own| own.resources.extract_if(|wanted| wanted.uri == uri).count() > 0)
    }

    pub fn add_listen(&mut self, call: CallId, filter: Filter) {
        self.0.insert(Listener::Call(call), filter);
    }

    /// Returns whether it wanted any resource.
    pub fn remove_all(&mut self, listener: Listener) -> bool {
        self.0.remove(&listener).is_some_and(|own| !own.resources.is_empty())
    }

    /// The subscriptions to `upstream` whose owner `is_meant`.
    pub fn to(&self, upstream: &str, is_meant: impl Fn(&Owner) -> bool) -> Vec<(Listener, &Subscription)> {
        let meant = self.0.iter().filter(|(_, own)| !own.resources.is_empty() && is_meant(&own.owner));
        let all = meant.flat_map(|(listener, own)| own.resources.iter().map(|wanted| (*listener, wanted)));
        all.filter(|(_, wanted)| wanted.upstream == upstream).collect()
    }

    pub fn listens(&self) -> impl Iterator<Item = (CallId, &Filter)> {
        self.0.iter().filter_map(|(listener, filter)| match listener {
            Listener::Call(call) => Some((*call, filter)),
            Listener::Session(_) => None,
        })
    }
}

#[cfg(test)]
impl Subscriptions {
    pub fn len(&self) -> usize {
        self.0.len()
    }
}
