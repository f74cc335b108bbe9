//! One connection to an upstream, from its start to its end. An upstream has one that all clients share, and if it
//! is isolated, one more for each session.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::call::{Call, CallId};
use super::event::{Event, Job, Report};
use super::expiring::Expiring;
use super::session::SessionId;
use super::upstreams::Phase;
use super::{Dispatcher, Timer};
use crate::common::{ByNumber, Cancel, CancelGuard};
use crate::upstream::{self, Connection, Hello, Listener, News, StartError};
use crate::wire::{Level, Message, Object};

/// For how long a cancelled request may still be the cause of what its upstream says.
const AFTERLIFE: Duration = Duration::from_secs(30);
/// How long calls wait for the upstream to take in a log level or a subscription.
const SETTLING: Duration = Duration::from_secs(2);
const MOST_EARLY_NEWS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LinkId(u64);

pub struct Link {
    pub upstream: String,
    /// The session that has it to itself.
    pub owner: Option<SessionId>,
    state: State,
    /// The calls that it has yet to answer, by our id for each.
    pub pending: ByNumber<u64, CallId>,
    /// Cancelled requests, and whose they were.
    pub abandoned: Expiring<SessionId>,
    /// Our own requests that calls should not overtake.
    unsettled: Expiring<()>,
    pub told: Told,
}

/// What an upstream's session has been told to send.
#[derive(Default)]
pub struct Told {
    pub level: Option<Level>,
    pub uris: HashSet<String>,
    /// Our `subscriptions/listen` request.
    pub listen: Option<u64>,
}

enum State {
    /// `early` is what the server said between its handshake and our hearing of that.
    Starting {
        _guard: CancelGuard,
        early: Vec<News>,
    },
    Up(Arc<Connection>),
    /// An owned link is kept so that the session's waiting calls learn the cause. A later call replaces it.
    Failed {
        cause: String,
        at: Instant,
    },
}

impl Link {
    pub fn connection(&self) -> Option<&Arc<Connection>> {
        if let State::Up(connection) = &self.state { Some(connection) } else { None }
    }

    pub fn is_legacy(&self) -> bool {
        self.connection().is_some_and(|connection| !connection.server.revision.is_modern())
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state, State::Failed { .. })
    }

    /// Why it failed, if that was no earlier than `time`.
    pub fn failure_since(&self, time: Instant) -> Option<&str> {
        match &self.state {
            State::Failed { cause, at } if *at >= time => Some(cause),
            _ => None,
        }
    }

    pub fn is_settled(&self, now: Instant) -> bool {
        self.connection().is_some() && self.unsettled.at(now).next().is_none()
    }

    pub fn abandon(&mut self, request: u64, session: SessionId, reason: &str, now: Instant) {
        self.abandoned.insert(request, session, now, now + AFTERLIFE);
        if let Some(connection) = self.connection() {
            connection.send(Message::cancellation(request, reason));
        }
    }
}

impl Dispatcher {
    pub(super) fn start_link(&mut self, upstream: &str, owner: Option<SessionId>, hello: Hello) -> LinkId {
        let (id, (guard, cancel)) = (LinkId(self.next_id()), Cancel::new());
        let link = Link {
            upstream: upstream.to_owned(),
            owner,
            state: State::Starting { _guard: guard, early: Vec::new() },
            pending: ByNumber::default(),
            abandoned: Expiring::new(),
            unsettled: Expiring::new(),
            told: Told::default(),
        };
        self.links.insert(id, link);
        let failure =
            StartError::Failed("could not be started: the gateway found no thread for it".to_owned());
        self.jobs.push(Job {
            on_failure: Event::Link(id, Report::Connected(Err(failure))),
            run: Box::new(move |handle| {
                let handle = handle.clone();
                let listener: Listener =
                    Arc::new(move |news| handle.tell(Event::Link(id, Report::Heard(news))));
                Event::Link(
                    id,
                    Report::Connected(upstream::connect(&hello, &listener, &cancel).map(Arc::new)),
                )
            }),
        });
        id
    }

    pub(super) fn links_where(&self, is_wanted: impl Fn(&Link) -> bool) -> Vec<LinkId> {
        self.links.iter().filter(|(_, link)| is_wanted(link)).map(|(id, _)| *id).collect()
    }

    pub(super) fn on_report(&mut self, id: LinkId, report: Report) {
        let Some(link) = self.links.get_mut(&id) else { return };
        match (report, &mut link.state) {
            (Report::Connected(Ok(connection)), State::Starting { early, .. }) => {
                let early = std::mem::take(early);
                link.state = State::Up(connection);
                self.should_wake = true;
                self.on_connected(id);
                self.sync_link(id);
                for news in early {
                    self.on_report(id, Report::Heard(news));
                }
            }
            (Report::Connected(Err(error)), _) => self.on_link_failed(id, error),
            (Report::Listed { stock, failure }, _) => self.on_listed(id, stock, failure),
            (Report::Heard(news), State::Starting { early, .. }) => {
                if early.len() < MOST_EARLY_NEWS || matches!(news, News::Closed(_)) {
                    early.push(news);
                }
            }
            (Report::Heard(news), State::Up(_)) => self.on_news(id, news),
            (Report::Heard(_) | Report::Connected(Ok(_)), _) => {}
        }
    }

    fn on_news(&mut self, id: LinkId, news: News) {
        match news {
            News::Answer { id: request, outcome } => self.on_answer(id, request, outcome),
            News::Lost { id: request, cause } => {
                let upstream = self.links[&id].upstream.clone();
                if let Some(call) = self.land(id, request) {
                    self.lose(call, &format!("The upstream {upstream:?} {cause}"));
                }
            }
            News::Message { message: Message::Request { id: request, method, params }, cause } => {
                self.on_upstream_request(id, request, &method, params, cause);
            }
            News::Message { message: Message::Notification { method, params }, cause } => {
                self.on_upstream_notification(id, &method, params, cause);
            }
            News::Message { message: Message::Response { .. }, .. } => {}
            News::Renewed => {
                let Some(link) = self.links.get_mut(&id) else { return };
                link.told = Told::default();
                let upstream = link.upstream.clone();
                self.sync_link(id);
                self.mark_all_stale(&upstream);
            }
            News::Closed(cause) => self.on_link_failed(id, StartError::Failed(cause)),
        }
    }

    pub(super) fn on_link_failed(&mut self, id: LinkId, error: StartError) {
        let (StartError::Failed(cause) | StartError::Incompatible(cause)) = &error;
        let Some(link) = self.close_link(id, cause) else { return };
        match link.owner {
            None => self.on_down(&link.upstream, error),
            Some(_) if link.connection().is_none() => {
                self.links
                    .insert(id, Link { state: State::Failed { cause: cause.clone(), at: self.now }, ..link });
            }
            Some(_) => {}
        }
    }

    /// Ends a link and fails its calls. None is sent again, since any may have been carried out.
    pub(super) fn close_link(&mut self, id: LinkId, cause: &str) -> Option<Link> {
        self.withdraw_from(id, None);
        let mut link = self.links.remove(&id)?;
        let mut calls: Vec<CallId> = link.pending.drain().map(|(_, call)| call).collect();
        calls.sort_unstable();
        let message = format!(
            "The outcome of the request is unknown, and any state is lost: the upstream {:?} {cause}",
            link.upstream
        );
        for call in calls {
            self.lose(call, &message);
        }
        self.should_wake = true;
        Some(link)
    }

    /// Notes the end of our request, and returns the call that it was for.
    pub(super) fn settle(&mut self, id: LinkId, request: u64) -> Option<CallId> {
        let link = self.links.get_mut(&id)?;
        let call = link.pending.remove(&request);
        if call.is_none() {
            link.abandoned.remove(request);
            self.should_wake |= link.unsettled.remove(request);
            if link.told.listen.take_if(|listen| *listen == request).is_some() {
                let upstream = link.upstream.clone();
                self.timers.insert((self.now + SETTLING, Timer::Upstream(upstream)));
            }
        }
        call
    }

    /// Sends a request of our own, which calls on this link wait a little for.
    pub(super) fn arrange(&mut self, id: LinkId, method: &str, params: Object) -> Option<u64> {
        let link = self.links.get_mut(&id)?;
        let request = link.connection()?.next_id();
        link.connection()?.post(request, method, params, None);
        link.unsettled.insert(request, (), self.now, self.now + SETTLING);
        self.timers.insert((self.now + SETTLING, Timer::Wake));
        Some(request)
    }

    pub(super) fn on_listen_acknowledged(&mut self, id: LinkId) {
        if let Some(link) = self.links.get_mut(&id) {
            self.should_wake |= link.told.listen.is_some_and(|listen| link.unsettled.remove(listen));
        }
    }

    pub(super) fn send_up(&self, id: LinkId, message: Message) {
        if let Some(connection) =
            self.links.get(&id).and_then(Link::connection).filter(|connection| !connection.is_congested())
        {
            connection.send(message);
        }
    }

    pub(super) fn open_link(&self, call: &Call, upstream: &str) -> Result<(LinkId, Arc<Connection>), String> {
        let open = self
            .link_for(call.session, upstream)
            // One that has been started again is not trusted until its tools are listed and held to their pins.
            .filter(|_| self.served(upstream).is_some_and(|served| matches!(served.phase, Phase::Up(_))))
            .and_then(|id| Some((id, self.links.get(&id)?.connection()?)));
        match open {
            Some((_, connection)) if connection.is_congested() => {
                Err(format!("the upstream {upstream:?} has stopped reading its input"))
            }
            Some((id, connection)) => Ok((id, Arc::clone(connection))),
            None => Err(format!("the upstream {upstream:?} has gone down or is restarting")),
        }
    }
}
