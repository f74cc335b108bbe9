//! Log messages: each client has a level of its own, and each upstream is told one that serves them all.

use std::sync::Arc;

use super::Dispatcher;
use super::addressee::Addressee;
use super::call::CallId;
use super::link::{Link, LinkId};
use crate::wire::{Json, Level, Message, Object, Peer};

impl Dispatcher {
    pub(super) fn on_log(&mut self, addressee: Addressee, params: Object) {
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
            let is_meant = |peer: &Peer| match addressee {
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

    pub(super) fn set_level(&mut self, id: CallId, level: Level) {
        if let Some(call) = self.calls.get(&id) {
            let peer = Arc::new(Peer { log_level: Some(level), ..Peer::clone(&call.peer) });
            if let Some(session) = self.sessions.get_mut(&call.session) {
                session.peer = Some(peer);
            }
            self.sync_subscriptions();
            self.finish(id, Ok(Object::new()));
        }
    }

    pub(super) fn lowest_level(&self) -> Option<Level> {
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

pub fn needs_lowering(link: &Link, level: Option<Level>) -> bool {
    level.is_some_and(|level| link.told.level.is_none_or(|told| level < told))
        && link.is_legacy()
        && link.connection().is_some_and(|connection| connection.server.has("logging"))
}
