//! Notes on our requests to an upstream that count only for a while.

use std::collections::BTreeMap;
use std::time::Instant;

/// By our id for the request, each with the time at which it lapses.
pub struct Expiring<T>(BTreeMap<u64, (T, Instant)>);

impl<T> Expiring<T> {
    pub fn new() -> Expiring<T> {
        Expiring(BTreeMap::new())
    }

    /// Also forgets the oldest notes if they have lapsed, which keeps the table small.
    pub fn insert(&mut self, request: u64, note: T, now: Instant, until: Instant) {
        while let Some(oldest) = self.0.first_entry().filter(|oldest| oldest.get().1 <= now) {
            oldest.remove();
        }
        self.0.insert(request, (note, until));
    }

    /// Whether there was such a note.
    pub fn remove(&mut self, request: u64) -> bool {
        self.0.remove(&request).is_some()
    }

    /// Those that still count, newest first.
    pub fn at(&self, now: Instant) -> impl Iterator<Item = &T> {
        self.0.values().rev().filter(move |(_, until)| *until > now).map(|(note, _)| note)
    }
}
