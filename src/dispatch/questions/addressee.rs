//! Which client an upstream means. Over stdio a legacy upstream does not say which call a message stems from.

use std::time::Instant;

use super::Questions;
use crate::dispatch::calls::{CallId, Calls};
use crate::dispatch::sessions::SessionId;
use crate::dispatch::upstreams::{Link, Owner};

pub enum Addressee {
    Call(CallId),
    Session(SessionId),
    /// No client has anything to do with the upstream just now.
    Nobody,
    /// More than one could be meant, and a guess could show one client's business to another.
    Ambiguous,
}

impl Addressee {
    /// `cause` is our request on whose stream the message came, if the transport can tell.
    pub fn of(
        link: &Link,
        cause: Option<u64>,
        only_client: Option<SessionId>,
        calls: &Calls,
        questions: &Questions,
        now: Instant,
    ) -> Addressee {
        let only_client = link.owner().and_then(Owner::session).or(only_client);
        if let Some(request) = cause {
            let call = link.call_of(request).map(Addressee::Call);
            return call.or(only_client.map(Addressee::Session)).unwrap_or(Addressee::Ambiguous);
        }
        let in_flight = || link.calls().filter_map(|id| calls.get(id));
        let mut sessions = in_flight().map(|call| call.session).chain(link.recent_sessions(now));
        let first = sessions.next();
        if only_client.is_none() && link.owner().is_none() && sessions.any(|session| Some(session) != first) {
            return Addressee::Ambiguous;
        }
        // A call with an open question has asked already, so the oldest of the others is the likeliest.
        let likeliest =
            in_flight().min_by_key(|call| (call.stage.run().is_none(), questions.has_open(call.id), call.id));
        match (likeliest, only_client) {
            (Some(call), _) => Addressee::Call(call.id),
            (None, Some(session)) => Addressee::Session(session),
            (None, None) if first.is_some() => Addressee::Ambiguous,
            (None, None) => Addressee::Nobody,
        }
    }
}
