//! What the dispatcher knows of each client: its terms, its log level, and where its messages go.

mod admission;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use self::admission::Requests;
use super::Outlet;
use super::calls::Call;
use super::context::Context;
use crate::common::CancelGuard;
use crate::gate::{Caller, Front};
use crate::wire::{Level, Message, Peer};

/// How many messages are kept for a client that cannot take them yet.
const HELD_MESSAGES: usize = 64;
const MOST_CLIENT_NAMES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId(pub u64);

#[derive(Default)]
pub struct Sessions {
    table: HashMap<SessionId, Session>,
    /// The client that launched us over stdio, or the program that embeds us.
    launcher: Option<SessionId>,
    /// The first few that have made a request.
    client_names: BTreeSet<String>,
}

struct Session {
    caller: Arc<Caller>,
    /// Set by `initialize`.
    peer: Option<Arc<Peer>>,
    /// Its last request was `server/discover`.
    is_probing: bool,
    /// The client has finished its handshake, and may be sent what it did not ask for.
    is_ready: bool,
    outlet: Option<Outlet>,
    held: VecDeque<Message>,
    requests: Requests,
    /// Set when the client will send no more.
    ending: Option<CancelGuard>,
}

impl Session {
    /// Sends a message that belongs to no request, now or once there is a way to.
    fn push(&mut self, message: Message) {
        let unsent = match &self.outlet {
            Some(outlet) if self.is_ready => outlet.send(message).err(),
            _ => Some(message),
        };
        self.held.extend(unsent.filter(|message| !self.held.contains(message)));
        if self.held.len() > HELD_MESSAGES {
            self.held.pop_front();
        }
    }

    fn release_held(&mut self) {
        for message in std::mem::take(&mut self.held) {
            self.push(message);
        }
    }
}

impl Sessions {
    pub fn open(&mut self, id: SessionId, caller: Arc<Caller>, outlet: Option<Outlet>, cx: &Context) {
        if caller.front == Front::Stdio || (cx.options.has_one_client && caller.front == Front::Library) {
            self.launcher = Some(id);
        }
        let (held, requests) = Default::default();
        self.table.insert(
            id,
            Session {
                caller,
                peer: None,
                is_probing: false,
                is_ready: false,
                outlet,
                held,
                requests,
                ending: None,
            },
        );
    }

    /// Returns whether the name is new.
    pub fn note_client(&mut self, name: &str) -> bool {
        let names = &mut self.client_names;
        names.len() < MOST_CLIENT_NAMES && !names.contains(name) && names.insert(name.to_owned())
    }

    pub fn client_names(&self) -> Vec<String> {
        self.client_names.iter().cloned().collect()
    }

    pub fn contains(&self, id: SessionId) -> bool {
        self.table.contains_key(&id)
    }

    pub fn remove(&mut self, id: SessionId) {
        self.table.remove(&id);
    }

    pub fn is_launcher(&self, id: SessionId) -> bool {
        self.launcher == Some(id)
    }

    /// The session that everything is meant for, if there can be only one.
    pub fn only_client(&self, cx: &Context) -> Option<SessionId> {
        self.launcher.filter(|_| cx.options.has_one_client)
    }

    /// The terms of a legacy client.
    pub fn peer(&self, id: SessionId) -> Option<&Arc<Peer>> {
        self.table.get(&id)?.peer.as_ref()
    }

    /// Whether the client has only probed for the modern era, which this gateway may decline.
    pub fn may_fall_back(&self, id: SessionId, cx: &Context) -> bool {
        cx.may_decline_modern_era() && self.table.get(&id).is_some_and(|session| session.is_probing)
    }

    pub fn attach(&mut self, id: SessionId, outlet: Outlet) {
        if let Some(session) = self.table.get_mut(&id) {
            session.outlet = Some(outlet);
            session.release_held();
        }
    }

    pub fn end_handshake(&mut self, id: SessionId) {
        if let Some(session) =
            self.table.get_mut(&id).filter(|session| !session.is_ready && session.peer.is_some())
        {
            session.is_ready = true;
            session.release_held();
        }
    }

    /// The client will send no more. `guard` is held until it has its answers.
    pub fn end_input(&mut self, id: SessionId, guard: CancelGuard) {
        if let Some(session) = self.table.get_mut(&id) {
            session.ending = Some(guard);
        }
    }

    pub fn has_ended(&self, id: SessionId) -> bool {
        self.table.get(&id).is_some_and(|session| session.ending.is_some())
    }

    pub fn set_level(&mut self, call: &Call, level: Level) {
        if let Some(session) = self.table.get_mut(&call.session) {
            session.peer = Some(Arc::new(Peer { log_level: Some(level), ..Peer::clone(&call.peer) }));
        }
    }

    pub fn lowest_level(&self) -> Option<Level> {
        self.table.values().filter_map(|session| session.peer.as_ref()?.log_level).min()
    }

    /// Sends a message that belongs to a request: through its exchange if it has one.
    pub fn respond(&self, id: SessionId, exchange: Option<&Outlet>, message: Message) {
        if let Some(outlet) = exchange.or_else(|| self.table.get(&id)?.outlet.as_ref()) {
            let _ = outlet.send(message);
        }
    }

    /// Sends the client something on the way to the reply, unless the call is suspended.
    pub fn tell(&self, call: &Call, message: Message) {
        if let Some(reply_to) = call.reply_to() {
            self.respond(call.session, reply_to.exchange.as_ref(), message);
        }
    }

    /// Sends a legacy client a message that belongs to none of its requests.
    pub fn push(&mut self, id: SessionId, message: Message) {
        if let Some(session) = self.table.get_mut(&id).filter(|session| session.peer.is_some()) {
            session.push(message);
        }
    }

    /// As [`Sessions::push`], but also kept for a client that [may fall back](Sessions::may_fall_back).
    pub fn push_question(&mut self, id: SessionId, question: Message) {
        if let Some(session) = self.table.get_mut(&id) {
            session.push(question);
        }
    }

    /// As [`Sessions::push`], to each legacy client that `is_meant`.
    pub fn push_where(&mut self, message: &Message, is_meant: impl Fn(SessionId, &Caller, &Peer) -> bool) {
        for (id, session) in &mut self.table {
            if session.peer.as_ref().is_some_and(|peer| is_meant(*id, &session.caller, peer)) {
                session.push(message.clone());
            }
        }
    }

    /// Writes what has gathered for the launcher. Other outlets hold nothing back.
    pub fn flush(&self) {
        if let Some(Outlet::Pipe(pipe)) = self.launcher.and_then(|id| self.table.get(&id)?.outlet.as_ref()) {
            pipe.flush();
        }
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }
}
