//! The clients, and where the messages for each of them go.

mod session;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

pub use session::{Requester, Session};

use super::calls::ReplyTo;
use super::{Call, CallId, Context, Outlet};
use crate::gate::{Caller, Front};
use crate::wire::{Level, Message, Outcome, Peer, adapt};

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

impl Sessions {
    pub fn open(&mut self, id: SessionId, caller: Arc<Caller>, outlet: Option<Outlet>, cx: &Context) {
        if caller.front == Front::Stdio || (cx.options.has_one_client && caller.front == Front::Library) {
            self.launcher = Some(id);
        }
        self.table.insert(id, Session::new(id, caller, outlet));
    }

    pub fn get(&self, id: SessionId) -> Option<&Session> {
        self.table.get(&id)
    }

    pub fn get_mut(&mut self, id: SessionId) -> Option<&mut Session> {
        self.table.get_mut(&id)
    }

    /// Returns the calls that it was still owed a reply for.
    pub fn remove(&mut self, id: SessionId) -> Vec<CallId> {
        self.table.remove(&id).into_iter().flat_map(|session| session.calls.into_values()).collect()
    }

    /// Returns whether the client's name is new.
    pub fn note_client(&mut self, caller: &Caller) -> bool {
        let names = &mut self.client_names;
        let name =
            caller.client.as_ref().filter(|name| names.len() < MOST_CLIENT_NAMES && !names.contains(*name));
        name.is_some_and(|name| names.insert(name.clone()))
    }

    pub fn client_names(&self) -> Vec<String> {
        self.client_names.iter().cloned().collect()
    }

    pub fn is_launcher(&self, id: SessionId) -> bool {
        self.launcher == Some(id)
    }

    /// The session that everything is meant for, if there can be only one.
    pub fn only_client(&self, cx: &Context) -> Option<SessionId> {
        self.launcher.filter(|_| cx.options.has_one_client)
    }

    pub fn has_ended(&self, id: SessionId) -> bool {
        self.get(id).is_some_and(|session| session.ending.is_some())
    }

    pub fn set_level(&mut self, call: &Call, level: Level) {
        if let Some(session) = self.get_mut(call.session) {
            session.peer = Some(Arc::new(Peer { log_level: Some(level), ..Peer::clone(&call.peer) }));
        }
    }

    pub fn lowest_level(&self) -> Option<Level> {
        self.table.values().filter_map(|session| session.peer.as_ref()?.log_level).min()
    }

    /// Empties every session's queue.
    pub fn take_queued(&mut self) -> Vec<CallId> {
        self.table.values_mut().flat_map(|session| std::mem::take(&mut session.queued)).collect()
    }

    /// Ends the request that `call` now stands for: with `outcome`, or if it was cancelled, in silence.
    pub fn settle(&mut self, call: &mut Call, outcome: Option<Outcome>, cx: &mut Context) {
        let Some(reply_to) = call.reply_to.take() else { return };
        if let Some(session) = self.get_mut(call.session) {
            session.leave(&reply_to.id, call.id, cx);
        }
        if let Some(outcome) = outcome {
            let outcome = adapt::outcome(outcome, &call.method, call.peer.revision, &cx.identity);
            self.respond(call.session, reply_to, outcome);
        }
    }

    pub fn respond(&self, id: SessionId, reply_to: ReplyTo, outcome: Outcome) {
        self.send(id, reply_to.exchange.as_ref(), Message::response(reply_to.id, outcome));
    }

    /// Sends the client something on the way to the reply, unless the call is suspended.
    pub fn tell(&self, call: &Call, message: Message) {
        if let Some(reply_to) = &call.reply_to {
            self.send(call.session, reply_to.exchange.as_ref(), message);
        }
    }

    /// Sends a message that belongs to a request: through its exchange if it has one.
    pub fn send(&self, id: SessionId, exchange: Option<&Outlet>, message: Message) {
        if let Some(outlet) = exchange.or_else(|| self.get(id)?.outlet.as_ref()) {
            let _ = outlet.send(message);
        }
    }

    /// Sends a legacy client a message that belongs to none of its requests.
    pub fn push(&mut self, id: SessionId, message: Message) {
        if let Some(session) = self.get_mut(id).filter(|session| session.peer.is_some()) {
            session.push(message);
        }
    }

    /// As [`Sessions::push`], to each legacy client that `is_meant`.
    pub fn push_where(&mut self, message: &Message, is_meant: impl Fn(&Session, &Peer) -> bool) {
        for session in self.table.values_mut() {
            if session.peer.as_ref().is_some_and(|peer| is_meant(session, peer)) {
                session.push(message.clone());
            }
        }
    }

    /// Writes what has gathered for the launcher. Other outlets hold nothing back.
    pub fn flush(&self) {
        if let Some(Outlet::Pipe(pipe)) = self.launcher.and_then(|id| self.get(id)?.outlet.as_ref()) {
            pipe.flush();
        }
    }
}

#[cfg(test)]
impl Sessions {
    pub fn is_empty(&self) -> bool {
        self.table.is_empty()
    }
}
