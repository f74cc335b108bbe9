//! Sends a call's request over the right link, and takes it off again.

use std::fmt;
use std::time::Duration;

use super::{LinkId, Upstreams};
use crate::dispatch::calls::Target;
use crate::dispatch::{Call, Context, Run, SessionId};
use crate::wire::{Object, meta};

/// A request that an upstream has yet to answer.
#[derive(Clone, Copy)]
pub struct Flight {
    pub link: LinkId,
    /// Our id for it, and its progress token.
    request: u64,
    pub timeout: Duration,
}

/// Why nothing was sent. It completes "the upstream …".
pub enum NotSent {
    Down,
    Congested,
}

impl fmt::Display for NotSent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            NotSent::Down => "has gone down or is restarting",
            NotSent::Congested => "has stopped reading its input",
        })
    }
}

impl Upstreams {
    /// Sends the call's method with `params`. `run` is `None` for a request that needs no permit.
    pub fn send(
        &mut self,
        upstream: &str,
        call: &Call,
        mut params: Object,
        run: Option<&Run>,
        cx: &Context,
    ) -> Result<Flight, NotSent> {
        // One that has been started again is not trusted until its tools are listed and held to their pins.
        let state = self.get_mut(upstream).filter(|state| state.is_up()).ok_or(NotSent::Down)?;
        let link = state.link_for(call, cx).ok_or(NotSent::Down)?;
        let connection = link.connection().ok_or(NotSent::Down)?;
        if connection.is_congested() {
            return Err(NotSent::Congested);
        }
        // What a task hands over later would pass no review.
        let carries_tasks = state.carries_tasks(&call.peer, cx)
            && run.is_none_or(|run| !run.action.policy.reviews(&call.caller, &run.permit));
        // A legacy upstream had its terms at the handshake, and is sent none.
        let terms = (!link.is_legacy()).then(|| state.request_terms(&call.peer, carries_tasks, cx));
        let (request, terms) = (connection.next_id(), terms.as_ref().unwrap_or(&call.peer));
        if call.progress_token().is_some() {
            params.edit("_meta", |request_meta| request_meta.set(meta::PROGRESS, request));
        }
        let mut flight = Flight { link: link.id, request, timeout: state.request_timeout() };
        if let Some(Run { action, permit, .. }) = run {
            if !carries_tasks {
                params.remove("task");
            }
            let mut headers = call.mirrored.clone().filter(|_| cx.config.wraps(upstream)).unwrap_or_default();
            if let Target::Upstream(_, Some(tool)) = &action.target {
                tool.mirrors
                    .iter()
                    .flatten()
                    .for_each(|mirror| mirror.write(permit.arguments(), &mut headers));
            }
            connection.call(permit, request, &call.method, params, terms, headers);
            flight.timeout = state.entry().timeout_ms.unwrap_or(cx.config.settings.limits.timeout_ms).get();
        } else {
            connection.post(request, &call.method, params, Some(terms));
        }
        state.link_mut(flight.link).ok_or(NotSent::Down)?.pending.insert(request, call.id);
        Ok(flight)
    }

    /// Tells the upstream that its answer is no longer wanted.
    pub fn cancel(&mut self, flight: Flight, session: SessionId, reason: &str, cx: &mut Context) {
        let Some(state) = self.by_link(flight.link) else { return };
        state.last_used = cx.now;
        if let Some(link) = state.link_mut(flight.link) {
            link.cancel(flight.request, session, reason, cx);
        }
    }
}
