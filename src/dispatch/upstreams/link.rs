//! One connection to an upstream: the requests that it has yet to answer, and what it has been told to send.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::expiring::Expiring;
use crate::common::CancelGuard;
use crate::dispatch::{Call, CallId, Check, Context, SessionId, subscriptions};
use crate::gate::Caller;
use crate::upstream::{Connection, UpstreamEvent};
use crate::wire::{Json, Level, List, Message, Object};

/// For how long a cancelled request may still be the cause of what its upstream says.
const CANCELLED_MEMORY: Duration = Duration::from_secs(30);
/// How long calls wait for the upstream to take in a log level or a subscription.
const SETUP_WAIT: Duration = Duration::from_secs(2);
/// How long tool calls wait for a client that does not give its roots.
const ROOTS_WAIT: Duration = Duration::from_secs(5);
/// A server does not say when it has taken up the roots. The filesystem server looks at each folder first.
const ROOTS_APPLIED: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LinkId(u64);

/// Who has a process of an isolated upstream to themselves.
#[derive(Clone)]
pub enum Owner {
    Session(SessionId),
    /// A modern client has no session.
    Caller(Arc<Caller>),
}

impl Owner {
    pub fn of(call: &Call) -> Owner {
        if call.is_modern() { Owner::Caller(Arc::clone(&call.caller)) } else { Owner::Session(call.session) }
    }

    pub fn session(&self) -> Option<SessionId> {
        if let Owner::Session(session) = self { Some(*session) } else { None }
    }
}

impl PartialEq for Owner {
    fn eq(&self, other: &Owner) -> bool {
        match (self, other) {
            (Owner::Caller(one), Owner::Caller(other)) => one.principal() == other.principal(),
            _ => self.session() == other.session(),
        }
    }
}

pub struct Link {
    pub id: LinkId,
    pub upstream: String,
    /// `None` if all sessions share it.
    pub owner: Option<Owner>,
    pub(super) last_used: Instant,
    pub(super) state: State,
    /// The calls that it has yet to answer, by our id for each.
    pub(super) pending: BTreeMap<u64, CallId>,
    /// Cancelled requests, and whose they were.
    cancelled: Expiring<SessionId>,
    /// Our own requests that calls should not overtake.
    setup: Expiring<()>,
    /// Whether tool calls wait for the answer to its next question about roots.
    expects_roots: bool,
    roots_awaited_until: Option<Instant>,
    pub(super) told: Told,
}

/// What an upstream's session has been told to send.
#[derive(Default)]
pub(super) struct Told {
    level: Option<Level>,
    pub uris: HashSet<String>,
    /// Our `subscriptions/listen` request.
    listen: Option<u64>,
}

pub(super) enum State {
    /// `early` is what the server said between its handshake and our hearing of that.
    Starting {
        _job: CancelGuard,
        early: Vec<UpstreamEvent>,
    },
    Up(Arc<Connection>),
    /// An owned link is kept so that the session's waiting calls learn the cause. A later call replaces it.
    Failed {
        cause: String,
        at: Instant,
    },
}

impl Link {
    pub(super) fn new(upstream: &str, owner: Option<Owner>, job: CancelGuard, now: Instant) -> Link {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        Link {
            id: LinkId(LAST_ID.fetch_add(1, Ordering::Relaxed)),
            upstream: upstream.to_owned(),
            expects_roots: owner.is_none(),
            owner,
            last_used: now,
            state: State::Starting { _job: job, early: Vec::new() },
            pending: BTreeMap::new(),
            cancelled: Expiring::new(),
            setup: Expiring::new(),
            roots_awaited_until: None,
            told: Told::default(),
        }
    }

    /// The session that has it to itself.
    pub fn session(&self) -> Option<SessionId> {
        self.owner.as_ref()?.session()
    }

    pub fn connection(&self) -> Option<&Arc<Connection>> {
        if let State::Up(connection) = &self.state { Some(connection) } else { None }
    }

    pub fn is_legacy(&self) -> bool {
        self.connection().is_some_and(|connection| !connection.server.revision.is_modern())
    }

    /// Whether it has a call to answer or a subscription to serve.
    pub fn is_busy(&self) -> bool {
        !self.pending.is_empty() || !self.told.uris.is_empty()
    }

    pub(super) fn is_ready_for(&self, call: &Call, now: Instant) -> bool {
        let awaits_roots = call.method == "tools/call" && self.roots_awaited_until > Some(now);
        self.connection().is_some()
            && !awaits_roots
            && self.setup.at(now).next().is_none()
            && !self.needs_lower_level(call.peer.log_level)
    }

    /// Gives a server that was started for a call the time to ask for roots. A shared one has it while it is listed.
    pub fn expect_roots(&mut self, cx: &mut Context) {
        self.expects_roots = true;
        self.set_up("ping", Object::new(), cx);
    }

    /// A server may limit itself to the client's roots, so tool calls wait for the answer to its first such question.
    pub fn on_roots_asked(&mut self, cx: &mut Context) {
        if std::mem::take(&mut self.expects_roots) {
            cx.wake_at(*self.roots_awaited_until.insert(cx.now + ROOTS_WAIT));
        }
    }

    pub fn on_roots_answered(&mut self, cx: &mut Context) {
        if self.roots_awaited_until > Some(cx.now + ROOTS_APPLIED) {
            cx.wake_at(*self.roots_awaited_until.insert(cx.now + ROOTS_APPLIED));
        }
    }

    pub fn call_of(&self, request: u64) -> Option<CallId> {
        self.pending.get(&request).copied()
    }

    pub fn calls(&self) -> impl Iterator<Item = CallId> {
        self.pending.values().copied()
    }

    /// The sessions whose cancelled calls the upstream may still be working on.
    pub fn recent_sessions(&self, now: Instant) -> impl Iterator<Item = SessionId> {
        self.cancelled.at(now).copied()
    }

    /// Sends an answer or a notification, unless the upstream has stopped reading.
    pub fn send(&self, message: Message) {
        if let Some(connection) = self.connection().filter(|connection| !connection.is_congested()) {
            connection.send(message);
        }
    }

    pub(super) fn cancel(&mut self, request: u64, session: SessionId, reason: &str, cx: &mut Context) {
        self.settle(request, cx);
        self.cancelled.insert(request, session, cx.now, cx.now + CANCELLED_MEMORY);
        if let Some(connection) = self.connection() {
            connection.send(Message::cancellation(request, reason));
        }
    }

    /// Notes the end of our request, and returns the call that it was for.
    pub(super) fn settle(&mut self, request: u64, cx: &mut Context) -> Option<CallId> {
        let call = self.pending.remove(&request);
        self.last_used = cx.now;
        if call.is_none() {
            self.cancelled.remove(request);
            self.end_setup(request, cx);
            self.end_listen(request, cx);
        }
        call
    }

    /// Whether `request` was our listen. If so, another is sent a little later.
    pub fn end_listen(&mut self, request: u64, cx: &mut Context) -> bool {
        let was_listen = self.told.listen.take_if(|listen| *listen == request).is_some();
        if was_listen {
            self.end_setup(request, cx);
            cx.check_by(cx.now + SETUP_WAIT, Check::Upstream(self.upstream.clone()));
        }
        was_listen
    }

    pub fn on_listen_acknowledged(&mut self, cx: &mut Context) {
        if let Some(listen) = self.told.listen {
            self.end_setup(listen, cx);
        }
    }

    fn end_setup(&mut self, request: u64, cx: &mut Context) {
        if self.setup.remove(request) {
            cx.wake();
        }
    }

    /// Sends a request of our own, which calls on this link wait a little for.
    fn set_up(&mut self, method: &str, params: Object, cx: &mut Context) -> Option<u64> {
        let request = self.connection()?.next_id();
        self.connection()?.post(request, method, params, None);
        self.setup.insert(request, (), cx.now, cx.now + SETUP_WAIT);
        cx.wake_at(cx.now + SETUP_WAIT);
        Some(request)
    }

    fn needs_lower_level(&self, level: Option<Level>) -> bool {
        level.is_some_and(|level| self.told.level.is_none_or(|told| level < told))
            && self.is_legacy()
            && self.connection().is_some_and(|connection| connection.server.has("logging"))
    }

    /// A legacy upstream has one log level for all clients, so it gets the most verbose one, and we filter.
    pub(super) fn lower_level(&mut self, level: Option<Level>, cx: &mut Context) {
        if self.needs_lower_level(level) {
            self.told.level = level;
            self.set_up("logging/setLevel", Object::of("level", Json::of(&level)), cx);
        }
    }

    /// Tells the upstream whatever it has not been told yet.
    pub fn sync(&mut self, uris: HashSet<String>, level: Option<Level>, cx: &mut Context) {
        let Some(connection) = self.connection().cloned() else { return };
        let told = std::mem::replace(&mut self.told.uris, uris.clone());
        if self.is_legacy() {
            for (method, uris) in
                [("resources/subscribe", &uris - &told), ("resources/unsubscribe", &told - &uris)]
            {
                for uri in uris {
                    self.set_up(method, Object::of("uri", uri), cx);
                }
            }
            self.lower_level(level, cx);
        } else if self.told.listen.is_none() || uris != told {
            self.replace_listen(&connection, cx);
        }
    }

    /// A modern upstream's filter cannot be edited, so a new listen replaces the old.
    fn replace_listen(&mut self, connection: &Connection, cx: &mut Context) {
        let is_offered = |list: &List| connection.server.offers(list.capability(), "listChanged");
        let filter = subscriptions::filter(List::ANNOUNCED.into_iter().filter(is_offered), &self.told.uris);
        let params = (!filter.is_empty()).then(|| Object::of("notifications", filter));
        let listen = params.and_then(|params| self.set_up("subscriptions/listen", params, cx));
        if let Some(old) = std::mem::replace(&mut self.told.listen, listen) {
            connection.send(Message::cancellation(old, "the filter has changed"));
        }
    }
}
