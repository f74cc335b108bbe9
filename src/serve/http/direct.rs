//! Lets the dispatcher write a small response to the client's socket, so that the connection's thread can sleep
//! until the next request. Anything else (a notification, a large result, silence, a hang-up) wakes that thread,
//! which takes the request back and relays it as usual.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::inbox::Inbox;
use super::reply::{Exchange, JSON};
use super::{McpRequest, Served};
use crate::common::lock;
use crate::dispatch::Outlet;
use crate::serve::listener::{Activity, Responder};
use crate::wire::Message;

/// Copying more than this would delay the dispatcher.
const SMALL_BYTES: usize = 32 << 10;
/// The thread is not told of the response, so this delays the closing of an unused connection.
const LONGEST_SLEEP: Duration = Duration::from_secs(5);

/// Empty once the response is sent, or the connection's thread has taken the request back.
#[derive(Clone)]
pub struct DirectReply(Arc<Mutex<Option<(Responder, Exchange)>>>);

impl DirectReply {
    /// Says whether the socket took all of the response. `None` if `message` must go to the connection's thread.
    pub fn send(&self, message: &Message) -> Option<bool> {
        if !matches!(message, Message::Response { .. }) || message.size() > SMALL_BYTES {
            return None;
        }
        let mut slot = self.0.try_lock().ok()?;
        let (responder, exchange) = slot.as_mut()?;
        let head = exchange.head_for(message).with("Content-Type", JSON);
        let is_sent = responder.begin(head, &|mut out| message.write_to(&mut out)).ok()?;
        Some(slot.take_if(|_| is_sent).is_some())
    }
}

impl McpRequest<'_> {
    /// Answers the JSON-RPC request or batch that `send` passes to the dispatcher.
    pub(super) fn call(&mut self, exchange: Exchange, send: impl FnOnce(Outlet) -> Served) -> Served {
        let began = Instant::now();
        let is_plain = !exchange.is_batch && exchange.new_id.is_none() && self.http.accepts(JSON);
        let Some(responder) = is_plain.then(|| self.http.responder()).flatten() else {
            let (outlet, inbox) = Inbox::open(&self.http.connection, None);
            send(outlet)?;
            return self.relay(&inbox, &exchange, began);
        };
        let deadline = began + self.keep_alive().min(LONGEST_SLEEP);
        let direct = DirectReply(Arc::new(Mutex::new(Some((responder, exchange)))));
        let (outlet, inbox) = Inbox::open(&self.http.connection, Some(direct.clone()));
        send(outlet)?;
        while self.http.connection.wait(Some(deadline)) == Activity::Woken && !inbox.is_ready() {}
        let taken_back = lock(&direct.0).take();
        match &taken_back {
            Some((responder, exchange)) if responder.unsent.is_empty() => self.relay(&inbox, exchange, began),
            Some((responder, _)) => self.http.send_rest(&responder.unsent),
            None => self.http.send_rest(&[]),
        }
    }
}
