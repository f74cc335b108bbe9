//! Spares most calls a waiting thread: the dispatcher writes a small response to the client's socket itself.
//!
//! Whatever else may happen (a notification, a large result, silence, a hang-up) starts a worker on
//! [`Visit::relay`], which finds things as if it had waited all along.

use std::sync::{Arc, Mutex};

use crossbeam_channel::Receiver;

use super::Visit;
use super::reply::{Exchange, JSON, error_of};
use crate::common::workers;
use crate::dispatch::Outlet;
use crate::wire::Message;

/// Copying more than this would hold the dispatcher up.
const SMALL_BYTES: usize = 32 << 10;

/// A request that no thread waits on. Dropping any clone of it gives it one.
#[derive(Clone)]
struct Unattended(Arc<Mutex<Option<(Visit, Exchange)>>>);

impl Unattended {
    /// Whoever else holds the lock is taking it too.
    fn take(&self) -> Option<(Visit, Exchange)> {
        self.0.try_lock().ok()?.take()
    }

    /// Says whether `message` has been delivered.
    fn deliver(&self, message: &Message) -> bool {
        let Some((visit, exchange)) = self.take() else { return false };
        let is_delivered = matches!(message, Message::Response { .. }) && message.size() <= SMALL_BYTES;
        if is_delivered {
            let head = exchange.head(error_of(message)).with("Content-Type", JSON);
            visit.request.respond_without_waiting(head, &|mut out| message.write_to(&mut out));
        } else {
            attend((visit, exchange));
        }
        is_delivered
    }
}

impl Drop for Unattended {
    fn drop(&mut self) {
        if let Some(waiting) = self.take() {
            attend(waiting);
        }
    }
}

/// With no thread to be had, the request is dropped, which closes its connection.
fn attend((visit, exchange): (Visit, Exchange)) {
    let _ = workers::run(move || _ = visit.relay(exchange));
}

impl Visit {
    /// The outlet for the answer to this request. `exchange` is given its other end.
    pub(super) fn answer_later(self, exchange: impl FnOnce(Receiver<Message>) -> Exchange) -> Outlet {
        let (sender, messages) = crossbeam_channel::unbounded();
        let exchange = exchange(messages);
        if !self.accepts(JSON) {
            attend((self, exchange));
            return Outlet::Channel(sender);
        }
        let calm = self.request.calm();
        let unattended = Unattended(Arc::new(Mutex::new(Some((self, exchange)))));
        calm.hold(unattended.clone());
        Outlet::Shortcut(Arc::new(move |message| unattended.deliver(message)), sender)
    }
}
