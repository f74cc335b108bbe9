//! A call's time at an upstream: sending it, its progress, and its end.

use std::sync::Arc;
use std::time::Duration;

use super::Dispatcher;
use super::call::{Call, CallId, Stage};
use super::link::LinkId;
use super::route::Target;
use super::route_wrap::without_tasks;
use crate::catalog::{Catalog, View};
use crate::gate::Redactor;
use crate::upstream::Connection;
use crate::wire::mirror::Headers;
use crate::wire::{Id, Json, List, Message, Object, Outcome, Peer, adapt, code, meta};

/// However much progress a call reports, it ends after this long.
const LONGEST_CALL: Duration = Duration::from_secs(24 * 60 * 60);

/// A request that an upstream has yet to answer.
#[derive(Clone, Copy)]
pub struct Flight {
    pub link: LinkId,
    /// Our id for it, and its progress token.
    request: u64,
    pub timeout: Duration,
}

impl Dispatcher {
    /// Sends a permitted call to its upstream. `round` holds the answers to what the upstream asked last time.
    pub(super) fn forward(&mut self, id: CallId, round: Object) {
        let Some(call) = self.calls.get(&id) else { return };
        let (Some(action), Some((permit, _))) = (&call.action, &call.permit) else { return };
        let Target::Upstream { id: upstream, params, definition } = &action.target else { return };
        let (link, connection) = match self.open_link(call, upstream) {
            Ok(open) => open,
            Err(cause) => return self.lose(id, &format!("{} was not sent: {cause}", action.policy.tool())),
        };
        // What a task hands over later would pass no review.
        let carries_tasks =
            self.carries_tasks(call, upstream) && !action.policy.reviews(&call.caller, permit);
        let mut params = params.clone();
        if !carries_tasks {
            params.remove("task");
        }
        if !round.is_empty() || !connection.server.revision.is_modern() {
            params.remove("requestState");
            params.remove("inputResponses");
        }
        let mut mirrored =
            call.mirrored.clone().filter(|_| self.config.wraps(upstream)).unwrap_or_else(Headers::new);
        for mirror in definition.iter().flat_map(|definition| definition.mirrors.iter().flatten()) {
            mirror.write(permit.arguments(), &mut mirrored);
        }
        let request = connection.next_id();
        let terms = self.terms_for(call, upstream, &connection, carries_tasks);
        let params = with_progress(call, params.with_all(&round), request);
        connection.call(permit, request, &call.method, params, &terms, mirrored);
        let own_timeout = self.config.upstream(upstream).and_then(|upstream| upstream.entry.timeout_ms);
        let timeout = own_timeout.unwrap_or(self.config.settings.limits.timeout_ms).get();
        self.take_off(id, Flight { link, request, timeout });
    }

    /// Sends a request that needs no permit.
    pub(super) fn relay(&mut self, id: CallId, upstream: &str, params: Object) {
        let Some(call) = self.calls.get(&id) else { return };
        let (link, connection) = match self.open_link(call, upstream) {
            Ok(open) => open,
            Err(cause) => return self.fail(id, code::INTERNAL, &cause),
        };
        let request = connection.next_id();
        let terms = self.terms_for(call, upstream, &connection, self.carries_tasks(call, upstream));
        connection.post(request, &call.method, with_progress(call, params, request), Some(&terms));
        self.take_off(id, Flight { link, request, timeout: self.request_timeout(upstream) });
    }

    /// The client's terms, less what cannot work through us.
    fn terms_for(
        &self,
        call: &Call,
        upstream: &str,
        connection: &Connection,
        carries_tasks: bool,
    ) -> Arc<Peer> {
        if !connection.server.revision.is_modern() {
            return Arc::clone(&call.peer);
        }
        let mut capabilities = call.peer.capabilities.to_object().unwrap_or_default();
        let is_wrapped = self.config.wraps(upstream);
        if capabilities.remove("roots").is_some() && self.relays_roots(upstream) {
            capabilities.set("roots", Object::new());
        }
        if !carries_tasks {
            without_tasks(&mut capabilities);
        }
        if !is_wrapped {
            capabilities.remove("extensions");
        }
        let info = call
            .peer
            .info
            .clone()
            .filter(|_| is_wrapped)
            .unwrap_or_else(|| self.config.settings.client_info());
        Arc::new(Peer { capabilities: capabilities.into(), info: Some(info), ..*call.peer })
    }

    fn take_off(&mut self, id: CallId, flight: Flight) {
        let (Some(call), Some(link)) = (self.calls.get_mut(&id), self.links.get_mut(&flight.link)) else {
            return;
        };
        link.pending.insert(flight.request, id);
        call.stage = Stage::Forwarded(flight);
        self.set_deadline(id, Some(flight.timeout));
    }

    pub(super) fn on_answer(&mut self, link: LinkId, request: u64, mut outcome: Outcome) {
        let Some(id) = self.land(link, request) else { return };

        let (Some(call), Some(link)) = (self.calls.get(&id), self.links.get(&link)) else { return };
        let (upstream, is_modern) = (link.upstream.clone(), !link.is_legacy());
        // A legacy client knows no result types, and would take any result for the final one.
        let is_misleading =
            |result: &Object| is_modern && !call.peer.revision.is_modern() && !adapt::is_complete(result);
        match &mut outcome {
            Ok(result) if is_modern && adapt::wants_input(result) && call.action.is_some() => {
                return self.on_input_required(id, std::mem::take(result));
            }
            Ok(result) if is_misleading(result) => {
                let message = format!(
                    "The upstream {upstream:?} answered with an unknown resultType. It may have carried the request out."
                );
                return self.lose(id, &message);
            }
            Ok(page) if call.method == List::Tools.method() => {
                // The page is judged by its own definitions, so the configuration is all that this needs.
                let catalog = Catalog::without_tools(Arc::clone(&self.config));
                match View::new(&catalog, &call.caller.profiles) {
                    Ok(view) => self.screen_wrapped_tools(&view, &upstream, page),
                    Err(cause) => return self.refuse(id, &cause),
                }
            }
            Err(error) if error.code == code::URL_ELICITATION_REQUIRED && call.peer.revision.is_modern() => {
                if let Some(asking) = url_elicitations(error.data.as_ref()) {
                    if let Some(call) = self.calls.get_mut(&id) {
                        call.inquiry.cannot_restart = true;
                    }
                    return self.on_input_required(id, asking);
                }
            }
            // It was turned away unread, because the tool's headers have changed.
            Err(error) if error.code == code::HEADER_MISMATCH && is_modern => {
                self.mark_stale(&upstream, List::Tools)
            }
            Err(error)
                if error.code == code::INVALID_PARAMS && is_modern && call.method == "resources/read" =>
            {
                error.code = code::RESOURCE_NOT_FOUND;
            }
            _ if call.method == "completion/complete" => outcome = self.redactor(None).outcome(outcome),
            Err(_) if call.method == "resources/subscribe" => self.undo_subscription(id),
            _ => {}
        }
        if let Some(call) = self.calls.get(&id) {
            outcome = call.blame_capability(outcome);
        }
        self.review(id, outcome, Object::new());
    }

    /// Takes a request off its link, and returns its call if that still waits.
    pub(super) fn land(&mut self, link: LinkId, request: u64) -> Option<CallId> {
        let id = self.settle(link, request)?;
        self.calls.get_mut(&id)?.stage = Stage::Asking;
        self.note_activity(link);
        Some(id)
    }

    /// Fails a call whose upstream will not answer.
    pub(super) fn lose(&mut self, id: CallId, message: &str) {
        if let Some(outcome) = self.calls.get(&id).map(|call| call.failure(code::INTERNAL, message)) {
            self.review(id, outcome, Object::new());
        }
    }

    pub(super) fn time_out(&mut self, id: CallId) {
        let Some(Call { stage: Stage::Forwarded(flight), action, .. }) = self.calls.get(&id) else { return };
        let upstream = self.links.get(&flight.link).map_or("", |link| &link.upstream);
        let setting = if action.is_some() { "timeoutMs" } else { "requestTimeoutMs" };
        let message = format!(
            "The upstream {upstream:?} timed out after {:?} ({setting}). It may have carried the request out.",
            flight.timeout
        );
        self.call_off(id, "timed out");
        self.lose(id, &message);
    }

    /// Tells the upstream, if the call is at one, that its answer is no longer wanted.
    pub(super) fn call_off(&mut self, id: CallId, reason: &str) {
        let Some(&Call { stage: Stage::Forwarded(flight), session, .. }) = self.calls.get(&id) else {
            return;
        };
        self.land(flight.link, flight.request);
        if let Some(link) = self.links.get_mut(&flight.link) {
            link.abandon(flight.request, session, reason, self.now);
        }
    }

    pub(super) fn on_progress(&mut self, link: LinkId, mut params: Object) {
        let request = params.get(meta::PROGRESS).and_then(Id::new).and_then(|token| token.number());
        let Some(&id) = request.and_then(|request| self.links.get(&link)?.pending.get(&request)) else {
            return;
        };
        let Some(call) = self.calls.get_mut(&id) else { return };
        let is_rising = call.inquiry.keep_rising(&mut params);
        let call = &self.calls[&id];
        let (Stage::Forwarded(flight), Some(reply)) = (&call.stage, &call.reply) else { return };
        let timeout = flight.timeout;
        if let Some(token) = reply.progress.as_ref().filter(|_| is_rising) {
            let params = self.redactor(Some(call)).fields(params).with(meta::PROGRESS, token);
            self.tell_caller(call, Message::notification("notifications/progress", params));
        }
        if !call.inquiry.is_open() && self.now < call.arrived + LONGEST_CALL {
            self.set_deadline(id, Some(timeout));
        }
    }

    /// For what an upstream says on the side. What belongs to no judged call is held to every rule.
    pub(super) fn redactor<'a>(&'a self, call: Option<&'a Call>) -> Redactor<'a> {
        if let Some(Call { action: Some(action), caller, .. }) = call {
            return action.policy.redactor(caller);
        }
        let entries = self.config.manifest.entries.iter().filter(|entry| self.config.is_on(entry));
        Redactor::new(entries.map(Arc::as_ref))
    }
}

fn with_progress(call: &Call, mut params: Object, request: u64) -> Object {
    if call.reply.as_ref().is_some_and(|reply| reply.progress.is_some()) {
        params.edit("_meta", |request_meta| request_meta.set(meta::PROGRESS, request));
    }
    params
}

/// The `input_required` result that says what a legacy "URL elicitation required" error says.
fn url_elicitations(data: Option<&Json>) -> Option<Object> {
    let elicitations: Vec<Object> = data?.to_object()?.read("elicitations")?;
    let request = |(at, params): (usize, Object)| {
        (
            format!("url-{at}"),
            Object::new().with("method", "elicitation/create").with("params", params).into(),
        )
    };
    let requests: Object = elicitations.into_iter().enumerate().map(request).collect();
    (!requests.is_empty()).then(|| Object::new().with("inputRequests", requests))
}
