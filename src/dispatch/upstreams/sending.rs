//! Sends a call's request over the right link, and takes it off again.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{LinkId, Owner, UpstreamState, Upstreams};
use crate::dispatch::calls::{Call, CallId, Run};
use crate::dispatch::context::Context;
use crate::dispatch::route::Forward;
use crate::dispatch::sessions::SessionId;
use crate::upstream::Connection;
use crate::wire::{Object, Peer, meta};

/// A request that an upstream has yet to answer.
#[derive(Clone, Copy)]
pub struct Flight {
    pub link: LinkId,
    /// Our id for it, and its progress token.
    request: u64,
    pub timeout: Duration,
}

/// Why nothing was sent.
pub struct NotSent {
    upstream: String,
    is_congested: bool,
}

impl fmt::Display for NotSent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = if self.is_congested {
            "has stopped reading its input"
        } else {
            "has gone down or is restarting"
        };
        write!(f, "the upstream {:?} {cause}", self.upstream)
    }
}

impl Upstreams {
    /// Sends a permitted call. `round` holds the answers to what the upstream asked last time.
    pub fn send_call(
        &mut self,
        call: &Call,
        run: &Run,
        to: &Forward,
        round: &Object,
        cx: &Context,
    ) -> Result<Flight, NotSent> {
        let (state, link, connection) = self.open_link(call, &to.upstream, cx)?;
        // What a task hands over later would pass no review.
        let carries_tasks = self.carries_tasks(&to.upstream, &call.peer, cx)
            && !run.action.policy.reviews(&call.caller, &run.permit);
        let mut params = to.params.clone();
        if !carries_tasks {
            params.remove("task");
        }
        if !round.is_empty() || !connection.server.revision.is_modern() {
            params.remove("requestState");
            params.remove("inputResponses");
        }
        let mut mirrored =
            call.mirrored.clone().filter(|_| cx.config.wraps(&to.upstream)).unwrap_or_default();
        for mirror in to.definition.iter().flat_map(|definition| definition.mirrors.iter().flatten()) {
            mirror.write(run.permit.arguments(), &mut mirrored);
        }
        let request = connection.next_id();
        let terms = self.terms_for(call, &to.upstream, connection, carries_tasks, cx);
        let params = with_progress(call, params.with_all(round), request);
        connection.call(&run.permit, request, &call.method, params, &terms, mirrored);
        let timeout = state.upstream.entry.timeout_ms.unwrap_or(cx.config.settings.limits.timeout_ms).get();
        Ok(self.expect_answer(call.id, Flight { link, request, timeout }))
    }

    /// Sends a request that needs no permit.
    pub fn send_query(
        &mut self,
        call: &Call,
        upstream: &str,
        params: Object,
        cx: &Context,
    ) -> Result<Flight, NotSent> {
        let (state, link, connection) = self.open_link(call, upstream, cx)?;
        let request = connection.next_id();
        let terms =
            self.terms_for(call, upstream, connection, self.carries_tasks(upstream, &call.peer, cx), cx);
        connection.post(request, &call.method, with_progress(call, params, request), Some(&terms));
        Ok(self.expect_answer(call.id, Flight { link, request, timeout: state.request_timeout() }))
    }

    fn open_link(
        &self,
        call: &Call,
        upstream: &str,
        cx: &Context,
    ) -> Result<(&UpstreamState, LinkId, &Arc<Connection>), NotSent> {
        let not_sent = |is_congested| NotSent { upstream: upstream.to_owned(), is_congested };
        // One that has been started again is not trusted until its tools are listed and held to their pins.
        let state = self.state(upstream).filter(|state| state.is_up());
        let link = self.link_for(&Owner::of(call), upstream, cx);
        match (state, link, link.and_then(|link| self.links.get(&link)?.connection())) {
            (.., Some(connection)) if connection.is_congested() => Err(not_sent(true)),
            (Some(state), Some(link), Some(connection)) => Ok((state, link, connection)),
            _ => Err(not_sent(false)),
        }
    }

    /// A legacy upstream had its terms at the handshake, and is sent none.
    fn terms_for<'a>(
        &self,
        call: &'a Call,
        upstream: &str,
        connection: &Connection,
        carries_tasks: bool,
        cx: &Context,
    ) -> Cow<'a, Peer> {
        if connection.server.revision.is_modern() {
            Cow::Owned(self.request_terms(upstream, &call.peer, carries_tasks, cx))
        } else {
            Cow::Borrowed(&call.peer)
        }
    }

    fn expect_answer(&mut self, call: CallId, flight: Flight) -> Flight {
        if let Some(link) = self.links.get_mut(&flight.link) {
            link.pending.insert(flight.request, call);
        }
        flight
    }

    /// Takes a request off its link, and returns its call if that still waits.
    pub fn settle(&mut self, link: LinkId, request: u64, cx: &mut Context) -> Option<CallId> {
        let link = self.links.get_mut(&link)?;
        let call = link.settle(request, cx)?;
        if let Some(state) = self.states.iter_mut().find(|state| state.id() == link.upstream) {
            state.last_used = cx.now;
        }
        Some(call)
    }

    /// Tells the upstream that its answer is no longer wanted.
    pub fn cancel(&mut self, flight: Flight, session: SessionId, reason: &str, cx: &mut Context) {
        self.settle(flight.link, flight.request, cx);
        if let Some(link) = self.links.get_mut(&flight.link) {
            link.cancel(flight.request, session, reason, cx.now);
        }
    }
}

fn with_progress(call: &Call, mut params: Object, request: u64) -> Object {
    if call.progress_token().is_some() {
        params.edit("_meta", |request_meta| request_meta.set(meta::PROGRESS, request));
    }
    params
}
