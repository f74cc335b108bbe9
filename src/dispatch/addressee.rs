//! Which client an upstream means. Over stdio a legacy upstream does not say which call a message stems from.

use super::Dispatcher;
use super::call::CallId;
use super::link::Link;
use super::session::SessionId;

pub enum Addressee {
    Call(CallId),
    Session(SessionId),
    /// No client has anything to do with the upstream just now.
    Nobody,
    /// More than one could be meant, and a guess could show one client's business to another.
    Ambiguous,
}

impl Dispatcher {
    /// `cause` is our request on whose stream the message came, if the transport can tell.
    pub(super) fn addressee(&self, link: &Link, cause: Option<u64>) -> Addressee {
        let sole_client = link.owner.or(self.launcher.filter(|_| self.options.has_one_client));
        if let Some(request) = cause {
            return match (link.pending.get(&request), sole_client) {
                (Some(call), _) => Addressee::Call(*call),
                (None, Some(session)) => Addressee::Session(session),
                (None, None) => Addressee::Ambiguous,
            };
        }
        let in_flight = || link.pending.values().filter_map(|id| Some((*id, self.calls.get(id)?)));
        let mut sessions =
            in_flight().map(|(_, call)| call.session).chain(link.abandoned.at(self.now).copied());
        let first = sessions.next();
        if sole_client.is_none() && sessions.any(|session| Some(session) != first) {
            return Addressee::Ambiguous;
        }
        // A call that is parked has asked already, so the oldest of the others is the likeliest.
        let likeliest =
            in_flight().min_by_key(|(id, call)| (call.action.is_none(), call.inquiry.is_open(), *id));
        match (likeliest, sole_client) {
            (Some((call, _)), _) => Addressee::Call(call),
            (None, Some(session)) => Addressee::Session(session),
            (None, None) if first.is_some() => Addressee::Ambiguous,
            (None, None) => Addressee::Nobody,
        }
    }
}
