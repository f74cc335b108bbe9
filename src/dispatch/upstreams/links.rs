//! Opening and closing an upstream's links, and taking in what their threads report.

use std::sync::Arc;

use super::link::{State, Told};
use super::{Link, LinkId, Owner, UpstreamState};
use crate::common::{Cancel, text};
use crate::dispatch::{Call, Context, Effect, Event, Report, Update, redaction};
use crate::upstream::{self, Hello, Listener, StartError, UpstreamEvent};
use crate::wire::List;

const MOST_EARLY_EVENTS: usize = 256;
/// The dispatcher redacts this much of why a link failed, and drops the rest.
const LONGEST_CAUSE: usize = 8 << 10;

impl UpstreamState {
    pub(super) fn shared_link(&self) -> Option<&Link> {
        self.links.iter().find(|link| link.owner.is_none())
    }

    /// Whether `link` is the one that `owner` uses.
    pub fn serves(&self, link: &Link, owner: &Owner, cx: &Context) -> bool {
        link.owner.as_ref() == (self.entry().isolate && !cx.options.has_one_client).then_some(owner)
    }

    pub(super) fn link_for(&self, call: &Call, cx: &Context) -> Option<&Link> {
        let owner = Owner::of(call);
        self.links.iter().find(|link| self.serves(link, &owner, cx))
    }

    pub(super) fn link_for_mut(&mut self, call: &Call, cx: &Context) -> Option<&mut Link> {
        self.link_mut(self.link_for(call, cx)?.id)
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
            let listener: Listener = Arc::new(move |event| match event {
                UpstreamEvent::Printed => handle.note_change(),
                event => {
                    let event = redaction::of_event(event, &handle.last_config());
                    handle.tell(Event::Link(id, Report::Heard(event)));
                }
            });
            Event::Link(id, Report::Connected(upstream::connect(&hello, &listener, &cancel).map(Arc::new)))
        });
    }

    /// Takes in all but the requests and notifications on a link that is up, which are for a client.
    pub fn on_report(&mut self, id: LinkId, report: Report, cx: &mut Context) {
        let Some(link) = self.link_mut(id) else { return };
        match (report, &mut link.state) {
            (Report::Connected(Ok(connection)), State::Starting { early, .. }) => {
                early.drain(..).for_each(|event| cx.emit(Effect::Heard(id, event)));
                link.state = State::Up(connection);
                if link.owner.is_none() {
                    self.list_now(&List::ALL, cx);
                }
                cx.emit(Effect::Sync(id));
                cx.wake();
            }
            (Report::Connected(Err(error)), _) => self.on_link_failed(id, error, cx),
            (Report::Listed { listing, failure }, _) => self.on_listed(id, listing, failure, cx),
            (Report::Heard(event), State::Starting { early, .. }) => {
                if early.len() < MOST_EARLY_EVENTS || matches!(event, UpstreamEvent::Closed(_)) {
                    early.push(event);
                }
            }
            (Report::Heard(event), State::Up(_)) => match event {
                UpstreamEvent::Answer { id: request, outcome } => {
                    self.end_request(id, request, Update::Answered(outcome), cx)
                }
                UpstreamEvent::Unaddressed(error) if link.pending.len() == 1 => {
                    let Some(&request) = link.pending.keys().next() else { return };
                    self.end_request(id, request, Update::Answered(Err(error)), cx)
                }
                UpstreamEvent::Lost { id: request, cause } => {
                    let message = format!("The upstream {:?} {cause}", self.id());
                    self.end_request(id, request, Update::Lost(message), cx)
                }
                UpstreamEvent::Renewed => {
                    link.told = Told::default();
                    cx.emit(Effect::Sync(id));
                    self.list_now(&List::ALL, cx);
                }
                UpstreamEvent::Closed(cause) => self.on_link_failed(id, StartError::Failed(cause), cx),
                UpstreamEvent::Message { .. } | UpstreamEvent::Unaddressed(_) | UpstreamEvent::Printed => {}
            },
            (Report::Connected(_) | Report::Heard(_), _) => {}
        }
    }

    fn end_request(&mut self, link: LinkId, request: u64, update: Update, cx: &mut Context) {
        if let Some(call) = self.link_mut(link).and_then(|link| link.settle(request, cx)) {
            self.last_used = cx.now;
            cx.emit(Effect::Update(call, update));
        }
    }

    pub(super) fn on_link_failed(&mut self, id: LinkId, mut error: StartError, cx: &mut Context) {
        let (StartError::Failed(cause) | StartError::Incompatible(cause)) = &mut error;
        *cause = redaction::of_text(text::shorten(cause, LONGEST_CAUSE).into_owned(), &cx.config);
        let Some(mut link) = self.close_links(|link| link.id == id, cause, cx).pop() else { return };
        if link.owner.is_none() {
            self.on_down(error, cx);
        } else if link.connection().is_none() {
            link.state = State::Failed { cause: cause.clone(), at: cx.now };
            self.links.push(link);
        }
    }

    /// Ends links and fails their calls. None is sent again, since any may have been carried out.
    pub fn close_links(&mut self, which: impl Fn(&Link) -> bool, cause: &str, cx: &mut Context) -> Vec<Link> {
        let closed: Vec<Link> = self.links.extract_if(.., |link| which(link)).collect();
        for link in &closed {
            let loss = "The outcome of the request is unknown, and any state is lost";
            let message = format!("{loss}: the upstream {:?} {cause}", self.id());
            cx.emit(Effect::Closed(link.id));
            link.calls().for_each(|call| cx.emit(Effect::Update(call, Update::Lost(message.clone()))));
            cx.wake();
        }
        closed
    }

    /// Whether a legacy upstream has yet to be told that `call` wants `uri`. From here on it counts as told.
    pub fn claim_subscription(&mut self, call: &Call, uri: &str, cx: &Context) -> bool {
        self.link_for_mut(call, cx)
            .is_some_and(|link| link.is_legacy() && link.told.uris.insert(uri.to_owned()))
    }
}

/// The result of a link's job that could not run.
pub(super) fn no_thread(link: LinkId, task: &str) -> Event {
    let cause = format!("could not be {task}: the gateway found no thread for it");
    Event::Link(link, Report::Connected(Err(StartError::Failed(cause))))
}
