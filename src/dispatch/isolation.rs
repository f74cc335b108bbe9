//! Which link a session uses: the shared one, or for an isolated upstream, one of its own.

use super::Dispatcher;
use super::link::LinkId;
use super::session::SessionId;

impl Dispatcher {
    /// The session that needs a link of its own to `upstream`, if `session` does.
    fn owner_for(&self, session: SessionId, upstream: &str) -> Option<SessionId> {
        let is_isolated = !self.options.has_one_client && self.served(upstream)?.upstream.entry.isolate;
        is_isolated.then_some(session)
    }

    /// The link that `session` uses to reach `upstream`.
    pub(super) fn link_for(&self, session: SessionId, upstream: &str) -> Option<LinkId> {
        match self.owner_for(session, upstream) {
            None => self.served(upstream)?.link,
            owner => self
                .links
                .iter()
                .find(|(_, link)| link.owner == owner && link.upstream == upstream)
                .map(|(id, _)| *id),
        }
    }

    /// Ends the links of a session that is gone, unless a parked call of it may yet be resumed.
    pub(super) fn release_links_of(&mut self, session: SessionId) {
        let owned = self.links_where(|link| link.owner == Some(session));
        if !owned.is_empty() && self.calls.values().all(|call| call.session != session) {
            for id in owned {
                self.close_link(id, "was stopped with its client");
            }
        }
    }

    /// A modern client's retry over HTTP is a new session, which takes over from the old.
    pub(super) fn hand_links(&mut self, from: SessionId, to: SessionId) {
        if self.launcher != Some(from) {
            for link in self.links.values_mut().filter(|link| link.owner == Some(from)) {
                link.owner = Some(to);
            }
        }
    }
}
