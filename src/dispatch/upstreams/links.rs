//! Opening and closing links. An upstream has one that all sessions share, and if it is isolated, one more for
//! each [`Owner`].

use std::sync::Arc;

use super::Upstreams;
use super::link::{Link, LinkId, Owner, State, Told};
use crate::common::{Cancel, text};
use crate::dispatch::calls::CallId;
use crate::dispatch::context::{Check, Context, Effect};
use crate::dispatch::event::{Event, Report};
use crate::dispatch::redaction;
use crate::dispatch::sessions::SessionId;
use crate::dispatch::subscriptions::{Subscription, Subscriptions};
use crate::upstream::{self, Connection, Hello, Listener, StartError, UpstreamEvent};
use crate::wire::Level;

const MOST_EARLY_NEWS: usize = 256;
/// The dispatcher redacts this much of why a link failed, and drops the rest.
const LONGEST_CAUSE: usize = 8 << 10;

impl Upstreams {
    pub fn link(&self, id: LinkId) -> Option<&Link> {
        self.links.get(&id)
    }

    pub fn link_mut(&mut self, id: LinkId) -> Option<&mut Link> {
        self.links.get_mut(&id)
    }

    pub fn links(&self) -> impl Iterator<Item = &Link> {
        self.links.values()
    }

    pub fn links_where(&self, is_wanted: impl Fn(&Link) -> bool) -> Vec<LinkId> {
        self.links.iter().filter(|(_, link)| is_wanted(link)).map(|(id, _)| *id).collect()
    }

    /// The link that `owner` uses to reach `upstream`.
    pub fn link_for(&self, owner: &Owner, upstream: &str, cx: &Context) -> Option<LinkId> {
        let state = self.state(upstream)?;
        if cx.options.has_one_client || !state.upstream.entry.isolate {
            return state.link;
        }
        self.links_where(|link| {
            link.upstream == upstream && link.owner.as_ref().is_some_and(|own| own.is(owner))
        })
        .pop()
    }

    pub(super) fn start_link(
        &mut self,
        upstream: &str,
        owner: Option<Owner>,
        hello: Hello,
        cx: &mut Context,
    ) -> LinkId {
        self.last_link += 1;
        let (id, (job, cancel)) = (LinkId(self.last_link), Cancel::new());
        self.links
            .insert(id, Link::new(upstream, owner, State::Starting { _job: job, early: Vec::new() }, cx.now));
        cx.emit(Effect::Now(Check::Upstream(upstream.to_owned())));
        cx.start_job(no_thread(id, "started"), move |handle| {
            let handle = handle.clone();
            let listener: Listener = Arc::new(move |event| match event {
                UpstreamEvent::Printed => handle.note_change(),
                event => handle
                    .tell(Event::Link(id, Report::Heard(redaction::of_news(event, &handle.last_config())))),
            });
            Event::Link(id, Report::Connected(upstream::connect(&hello, &listener, &cancel).map(Arc::new)))
        });
        id
    }

    /// Returns what the server has said since its handshake.
    pub fn on_connected(
        &mut self,
        id: LinkId,
        connection: Arc<Connection>,
        cx: &mut Context,
    ) -> Vec<UpstreamEvent> {
        let Some(link) = self.links.get_mut(&id) else { return Vec::new() };
        let State::Starting { early, .. } = std::mem::replace(&mut link.state, State::Up(connection)) else {
            return Vec::new();
        };
        if link.owner.is_none() {
            let upstream = link.upstream.clone();
            self.list_all(&upstream, cx);
        }
        cx.emit(Effect::Sync(id));
        cx.wake();
        early
    }

    /// Takes the news that concerns only the link, and returns any other.
    pub fn hear(&mut self, id: LinkId, news: UpstreamEvent, cx: &mut Context) -> Option<UpstreamEvent> {
        let link = self.links.get_mut(&id)?;
        match (news, &mut link.state) {
            (news, State::Starting { early, .. }) => {
                if early.len() < MOST_EARLY_NEWS || matches!(news, UpstreamEvent::Closed(_)) {
                    early.push(news);
                }
            }
            (_, State::Failed { .. }) => {}
            (UpstreamEvent::Renewed, _) => {
                link.told = Told::default();
                let upstream = link.upstream.clone();
                cx.emit(Effect::Sync(id));
                self.list_all(&upstream, cx);
            }
            (UpstreamEvent::Unaddressed(error), _) if link.pending.len() == 1 => {
                return link
                    .pending
                    .keys()
                    .next()
                    .map(|&id| UpstreamEvent::Answer { id, outcome: Err(error) });
            }
            (UpstreamEvent::Closed(cause), _) => self.on_link_failed(id, StartError::Failed(cause), cx),
            (news, _) => return Some(news),
        }
        None
    }

    pub fn on_link_failed(&mut self, id: LinkId, mut error: StartError, cx: &mut Context) {
        let (StartError::Failed(cause) | StartError::Incompatible(cause)) = &mut error;
        *cause = redaction::of_text(text::shorten(cause, LONGEST_CAUSE).into_owned(), &cx.config);
        let Some(mut link) = self.close_link(id, cause, cx) else { return };
        if link.owner.is_none() {
            self.on_down(&link.upstream, error, cx);
        } else if link.connection().is_none() {
            link.state = State::Failed { cause: cause.clone(), at: cx.now };
            self.links.insert(id, link);
        }
    }

    /// Ends a link and fails its calls. None is sent again, since any may have been carried out.
    pub fn close_link(&mut self, id: LinkId, cause: &str, cx: &mut Context) -> Option<Link> {
        let mut link = self.links.remove(&id)?;
        let mut calls: Vec<CallId> = link.pending.drain().map(|(_, call)| call).collect();
        calls.sort_unstable();
        let message = format!(
            "The outcome of the request is unknown, and any state is lost: the upstream {:?} {cause}",
            link.upstream
        );
        cx.emit(Effect::Closed { link: id, calls, message });
        cx.wake();
        Some(link)
    }

    /// A caller never says that it has gone, so its link ends as an idle session would.
    pub(super) fn close_idle_links(&mut self, upstream: &str, cx: &mut Context) {
        let idle_time = cx.config.settings.limits.session_idle_sec.get();
        for id in
            self.links_where(|link| link.upstream == upstream && matches!(link.owner, Some(Owner::Caller(_))))
        {
            let link = &self.links[&id];
            let is_in_use = link.is_busy() || matches!(link.state, State::Starting { .. });
            let idle_at = if is_in_use { cx.now } else { link.last_used } + idle_time;
            if idle_at <= cx.now {
                self.close_link(id, "was idle", cx);
            } else {
                cx.emit(Effect::Later(idle_at, Check::Upstream(upstream.to_owned())));
            }
        }
    }

    /// Tells one link of the subscriptions that it serves, and of the lowest log level.
    pub fn sync(
        &mut self,
        id: LinkId,
        subscriptions: &Subscriptions,
        level: Option<Level>,
        cx: &mut Context,
    ) {
        let served = subscriptions
            .all()
            .filter(|(wanted, owner, _)| self.link_for(owner, &wanted.upstream, cx) == Some(id));
        let uris = served.map(|(wanted, ..)| wanted.own_uri.clone()).collect();
        if let Some(link) = self.links.get_mut(&id) {
            link.sync(uris, level, cx);
        }
    }

    /// Whether a legacy upstream has yet to be told of `wanted`. From here on it counts as told.
    pub fn claim_subscription(&mut self, session: SessionId, wanted: &Subscription, cx: &Context) -> bool {
        let link = self
            .link_for(&Owner::Session(session), &wanted.upstream, cx)
            .and_then(|id| self.links.get_mut(&id));
        link.is_some_and(|link| link.is_legacy() && link.told.uris.insert(wanted.own_uri.clone()))
    }
}

/// The result of a link's job that could not run.
pub(super) fn no_thread(link: LinkId, task: &str) -> Event {
    let cause = format!("could not be {task}: the gateway found no thread for it");
    Event::Link(link, Report::Connected(Err(StartError::Failed(cause))))
}
