//! Cancellation by dropping: work goes on only while someone holds its guard.

use std::convert::Infallible;

use crossbeam_channel::{Receiver, Sender, TryRecvError};

/// Held by whoever wants the work done. Dropping the last clone cancels the work.
#[derive(Clone)]
pub struct CancelGuard {
    _open: Sender<Infallible>,
}

/// Held by whoever does the work.
#[derive(Clone)]
pub struct Cancel(Receiver<Infallible>);

impl Cancel {
    pub fn new() -> (CancelGuard, Cancel) {
        let (open, closed) = crossbeam_channel::bounded(0);
        (CancelGuard { _open: open }, Cancel(closed))
    }

    pub fn never() -> Cancel {
        Cancel(crossbeam_channel::never())
    }

    pub fn is_set(&self) -> bool {
        self.0.try_recv() == Err(TryRecvError::Disconnected)
    }

    /// Waits for cancellation, but no longer than `patience`.
    pub fn wait(&self, patience: std::time::Duration) {
        let _ = self.0.recv_timeout(patience);
    }

    /// For `select!`: becomes ready at cancellation.
    pub fn signal(&self) -> &Receiver<Infallible> {
        &self.0
    }
}
