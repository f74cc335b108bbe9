//! The sessions of legacy clients. Few clients ever end theirs, so idle ones expire.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

use super::route::Endpoint;
use crate::common::{crypto, lock, workers};
use crate::dispatch::{Client, Handle};
use crate::gate::Caller;

const LONGEST_SWEEP_PAUSE: Duration = Duration::from_secs(60);

type Table = Arc<Mutex<HashMap<String, Arc<Session>>>>;

/// It ends when it has left the table, so a thread that waits holds a [`Use`] of it instead.
pub struct Session {
    /// Known only to its client.
    pub id: String,
    pub client: Client,
    pub caller: Caller,
    endpoint: Endpoint,
    last_used: Mutex<Instant>,
}

/// Keeps a session from expiring, but not from being ended.
pub struct Use(pub Weak<Session>);

impl Drop for Use {
    fn drop(&mut self) {
        if let Some(session) = self.0.upgrade() {
            *lock(&session.last_used) = Instant::now();
        }
    }
}

impl Session {
    pub fn begin_use(self: &Arc<Session>) -> Use {
        Use(Arc::downgrade(self))
    }

    fn is_idle_for(self: &Arc<Session>, span: Duration) -> bool {
        Arc::weak_count(self) == 0 && lock(&self.last_used).elapsed() >= span
    }
}

pub struct Sessions {
    table: Table,
    wake_sweeper: Sender<()>,
}

impl Sessions {
    pub fn new(handle: Handle) -> io::Result<Sessions> {
        let (table, (wake_sweeper, wakes)) = (Table::default(), crossbeam_channel::bounded(1));
        let swept = Arc::clone(&table);
        workers::thread("sessions", move || sweep(&swept, &wakes, &handle))?;
        Ok(Sessions { table, wake_sweeper })
    }

    /// `None` if there are `most` already.
    pub fn begin(
        &self,
        client: Client,
        caller: Caller,
        endpoint: Endpoint,
        most: usize,
    ) -> Option<Arc<Session>> {
        let (id, last_used) = (crypto::token(), Mutex::new(Instant::now()));
        let session = Arc::new(Session { id, client, caller, endpoint, last_used });
        let mut table = lock(&self.table);
        (table.len() < most).then(|| {
            table.insert(session.id.clone(), Arc::clone(&session));
            let _ = self.wake_sweeper.try_send(());
            session
        })
    }

    /// A session exists only at the path where it began, and for the subject who began it.
    pub fn find(&self, id: &str, endpoint: &Endpoint, subject: Option<&str>) -> Option<Arc<Session>> {
        let session = lock(&self.table).get(id).cloned();
        session
            .filter(|session| session.endpoint == *endpoint && session.caller.subject.as_deref() == subject)
    }

    pub fn end(&self, id: &str) {
        lock(&self.table).remove(id);
    }

    pub fn count(&self) -> usize {
        lock(&self.table).len()
    }
}

/// Ends idle sessions. While there are none at all, it sleeps without waking.
fn sweep(table: &Table, wakes: &Receiver<()>, handle: &Handle) {
    let life = || handle.last_config().settings.limits.session_idle_sec.get();
    for () in wakes {
        while !lock(table).is_empty() {
            std::thread::sleep(LONGEST_SWEEP_PAUSE.min(life() / 4));
            let life = life();
            lock(table).retain(|_, session| !session.is_idle_for(life));
        }
    }
}
