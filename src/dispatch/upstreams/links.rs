//! Opening and closing an upstream's links, and taking in what their threads report.

use std::sync::Arc;

use super::link::{State, Told};
use super::{Link, LinkId, Owner, UpstreamState};
use crate::common::{Cancel, text};
use crate::dispatch::{
    Context, Effect, Event, Listener, Report, Subscription, Subscriptions, Update, redaction,
};
use crate::upstream::{self, Hello, StartError, UpstreamEvent};
use crate::wire::{List, Message};

const MOST_EARLY_NEWS: usize = 256;
/// The dispatcher redacts this much of why a link failed, and drops the rest.
const LONGEST_CAUSE: usize = 8 << 10;

impl UpstreamState {
    pub(super) fn shared_link(&self) -> Option<&Link> {
        self.links.iter().find(|link| link.owner().is_none())
    }

    /// The link that `owner` uses.
    pub fn link_for(&self, owner: &Owner, cx: &Context) -> Option<&Link> {
        let owner = (self.entry().isolate && !cx.options.has_one_client).then_some(owner);
        self.links.iter().find(|link| link.owner() == owner)
    }

    pub fn link_mut(&mut self, id: LinkId) -> Option<&mut Link> {
        self.links.iter_mut().find(|link| link.id == id)
    }

    pub(super) fn start_link(&mut self, owner: Option<Owner>, hello: Hello, cx: &mut Context) {
        let (job, cancel) = Cancel::new();
        let link = Link::new(self.id(), owner, job, cx.now);
        let id = link.id;
        self.links.push(link);
        self.check_soon(cx);
        cx.start_job(no_thread(id, "started"), move |handle| {
            let handle = handle.clone();
            let listener: upstream::Listener = Arc::new(move |news| match news {
                UpstreamEvent::Printed => handle.note_change(),
                news => {
                    let news = redaction::of_news(news, &handle.last_config());
                    handle.tell(Event::Link(id, Report::Heard(news)));
                }
            });
            Event::Link(id, Report::Connected(upstream::connect(&hello, &listener, &cancel).map(Arc::new)))
        });
    }

    /// Takes in what concerns only the upstream. Returns a message for a client, and the request that caused it.
    pub fn on_report(
        &mut self,
        id: LinkId,
        report: Report,
        cx: &mut Context,
    ) -> Option<(Message, Option<u64>)> {
        let link = self.link_mut(id)?;
        match (report, &mut link.state) {
            (Report::Connected(Ok(connection)), State::Starting { early, .. }) => {
                early.drain(..).for_each(|news| cx.emit(Effect::Event(Event::Link(id, Report::Heard(news)))));
                link.state = State::Up(connection);
                if link.owner().is_none() {
                    self.list_now(&List::ALL, cx);
                }
                cx.emit(Effect::Sync(id));
                cx.wake();
            }
            (Report::Connected(Err(error)), _) => self.on_link_failed(id, error, cx),
            (Report::Listed { listing, failure }, _) => self.on_listed(id, listing, failure, cx),
            (Report::Heard(news), State::Starting { early, .. }) => {
                if early.len() < MOST_EARLY_NEWS || matches!(news, UpstreamEvent::Closed(_)) {
                    early.push(news);
                }
            }
            (Report::Heard(news), State::Up(_)) => return self.hear(id, news, cx),
            (Report::Connected(_) | Report::Heard(_), _) => {}
        }
        None
    }

    fn hear(&mut self, id: LinkId, news: UpstreamEvent, cx: &mut Context) -> Option<(Message, Option<u64>)> {
        let link = self.link_mut(id)?;
        let (request, update) = match news {
            UpstreamEvent::Message { message, cause } => return Some((message, cause)),
            UpstreamEvent::Answer { id, outcome } => (id, Update::Answered(outcome)),
            UpstreamEvent::Unaddressed(error) if link.pending.len() == 1 => {
                (*link.pending.keys().next()?, Update::Answered(Err(error)))
            }
            UpstreamEvent::Lost { id, cause } => {
                (id, Update::Lost(format!("The upstream {:?} {cause}", self.id())))
            }
            UpstreamEvent::Renewed => {
                link.told = Told::default();
                cx.emit(Effect::Sync(id));
                self.list_now(&List::ALL, cx);
                return None;
            }
            UpstreamEvent::Closed(cause) => {
                self.on_link_failed(id, StartError::Failed(cause), cx);
                return None;
            }
            UpstreamEvent::Unaddressed(_) | UpstreamEvent::Printed => return None,
        };
        let call = self.settle(id, request, cx)?;
        cx.emit(Effect::Event(Event::Call(call, update)));
        None
    }

    pub(super) fn on_link_failed(&mut self, id: LinkId, mut error: StartError, cx: &mut Context) {
        let (StartError::Failed(cause) | StartError::Incompatible(cause)) = &mut error;
        *cause = redaction::of_text(text::shorten(cause, LONGEST_CAUSE).into_owned(), &cx.config);
        let Some(mut link) = self.close_links(|link| link.id == id, cause, cx).pop() else { return };
        if link.owner().is_none() {
            self.on_down(error, cx);
        } else if link.connection().is_none() {
            link.state = State::Failed { cause: cause.clone(), at: cx.now };
            self.links.push(link);
        }
    }

    /// Ends links and fails their calls. None is sent again, since any may have been carried out.
    pub fn close_links(
        &mut self,
        is_meant: impl Fn(&Link) -> bool,
        cause: &str,
        cx: &mut Context,
    ) -> Vec<Link> {
        let closed: Vec<Link> = self.links.extract_if(.., |link| is_meant(link)).collect();
        for link in &closed {
            let loss = "The outcome of the request is unknown, and any state is lost";
            let message = format!("{loss}: the upstream {:?} {cause}", self.id());
            cx.emit(Effect::Closed(link.id));
            link.calls()
                .for_each(|call| cx.emit(Effect::Event(Event::Call(call, Update::Lost(message.clone())))));
            cx.wake();
        }
        closed
    }

    /// The subscriptions that the link `id` serves.
    pub fn served_by<'a>(
        &self,
        id: LinkId,
        all: &'a Subscriptions,
        cx: &Context,
    ) -> Vec<(Listener, &'a Subscription)> {
        let users =
            all.iter().filter(|(_, own)| self.link_for(&own.owner, cx).is_some_and(|link| link.id == id));
        let wanted =
            users.flat_map(|(listener, own)| own.resources.iter().map(move |wanted| (listener, wanted)));
        wanted.filter(|(_, wanted)| wanted.upstream == self.id()).collect()
    }

    /// Whether a legacy upstream has yet to be told that `owner` wants `uri`. From here on it counts as told.
    pub fn claim_subscription(&mut self, owner: &Owner, uri: &str, cx: &Context) -> bool {
        let link = self.link_for(owner, cx).filter(|link| link.is_legacy()).map(|link| link.id);
        link.and_then(|id| self.link_mut(id)).is_some_and(|link| link.told.uris.insert(uri.to_owned()))
    }
}

/// The result of a link's job that could not run.
pub(super) fn no_thread(link: LinkId, task: &str) -> Event {
    let cause = format!("could not be {task}: the gateway found no thread for it");
    Event::Link(link, Report::Connected(Err(StartError::Failed(cause))))
}
