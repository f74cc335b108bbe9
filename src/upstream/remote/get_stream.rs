//! A legacy server's GET stream, which carries what belongs to no request of ours.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use super::Shared;
use super::agents::{Lease, Purpose};
use super::reply::{self, Reply};
use super::session::Session;
use crate::common::{Cancel, CancelGuard, workers};
use crate::upstream::error::RequestError;
use crate::upstream::router;
use crate::wire::sse::Position;

/// How long requests wait for the stream to open. Some servers hold its head back until the first event.
const OPENING: Duration = Duration::from_secs(2);
/// After this many failures to open the first stream, the server is taken to have none.
const MOST_FIRST_ATTEMPTS: u32 = 5;
const USUAL_PAUSE: Duration = Duration::from_secs(1);
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// What the server asked for, or more after `failures` in a row.
pub fn pause_before_resuming(position: &Position, failures: u32) -> Duration {
    let asked = position.retry.unwrap_or(USUAL_PAUSE).max(SHORTEST_PAUSE);
    asked.saturating_mul(2u32.saturating_pow(failures)).min(LONGEST_BACKOFF).max(asked)
}

impl Shared {
    /// Opens the stream, and waits a little for that, since a server drops messages while it has no stream.
    pub(super) fn listen(self: &Arc<Shared>, session: &Arc<Session>) {
        let (shared, session, (opening, opened)) = (Arc::clone(self), Arc::clone(session), Cancel::new());
        // Lent before the check, so that it is aborted if the connection ends in between.
        let lease = self.agents.lend(Purpose::Stream);
        if self.has_ended() || self.sse_endpoint.get().is_some() {
            return;
        }
        let listening = move || {
            if let Err(RequestError::Unusable(cause)) = shared.keep_listening(&lease, &session, opening) {
                shared.close(&cause);
            }
        };
        match workers::thread("upstream-get", listening) {
            Ok(()) => opened.wait(OPENING),
            Err(error) => self.close(&format!("cannot be listened to, for want of a thread: {error}")),
        }
    }

    fn keep_listening(
        self: &Arc<Shared>,
        lease: &Lease,
        session: &Arc<Session>,
        opening: CancelGuard,
    ) -> Result<(), RequestError> {
        let (mut position, mut failures, mut opening) = (Position::default(), 0, Some(opening));
        while !lease.aborted.is_set() {
            let had_stream = session.has_stream.load(Ordering::SeqCst);
            match self.get(lease, session, &position) {
                Ok(response) if reply::opens_stream(&response) => {
                    session.has_stream.store(true, Ordering::SeqCst);
                    (opening, failures) = (None, 0);
                    let mut reply = Reply::new(response, self.bounds);
                    while let Ok(Some(reading)) = reply.next(&mut position) {
                        router::items(reading).for_each(|item| self.router.receive(item, None));
                    }
                }
                // A server with no stream should answer 405, but many use another status.
                Ok(response) if !had_stream && !matches!(response.status().as_u16(), 429 | 500..) => break,
                _ if lease.aborted.is_set() => break,
                refused => {
                    (opening, failures) = (None, failures + 1);
                    match self.has_forgotten(session) {
                        Ok(true) if had_stream => return self.renew(session),
                        Err(error @ RequestError::Unusable(_)) => return Err(error),
                        _ if !had_stream && failures == MOST_FIRST_ATTEMPTS => break,
                        // The events that we missed may be gone.
                        _ if refused.is_ok_and(|response| response.status() == 400) => {
                            position.last_id = None
                        }
                        _ => {}
                    }
                }
            }
            lease.aborted.wait(pause_before_resuming(&position, failures));
        }
        drop(opening);
        Ok(())
    }
}
