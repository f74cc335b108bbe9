//! The sessions of legacy clients. Few clients ever end theirs, so idle ones expire.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

use super::route::Endpoint;
use crate::common::{crypto, lock, workers};
use crate::dispatch::{Client, Handle};
use crate::gate::Caller;

const LONGEST_SWEEP_PAUSE: Duration = Duration::from_secs(60);

type Table = Arc<Mutex<HashMap<String, Arc<Session>>>>;

/// It ends when it has left the table, so no one holds it while waiting: they hold a [`Use`].
pub struct Session {
    pub client: Client,
    pub caller: Caller,
    endpoint: Endpoint,
    /// Shared with each [`Use`].
    last_used: Arc<Mutex<Instant>>,
}

/// Keeps a session from expiring.
pub struct Use(Arc<Mutex<Instant>>);

impl Drop for Use {
    fn drop(&mut self) {
        *lock(&self.0) = Instant::now();
    }
}

impl Session {
    pub fn new(client: Client, caller: Caller, endpoint: Endpoint) -> Arc<Session> {
        Arc::new(Session { client, caller, endpoint, last_used: Arc::new(Mutex::new(Instant::now())) })
    }

    pub fn begin_use(&self) -> Use {
        Use(Arc::clone(&self.last_used))
    }

    fn is_idle_for(&self, span: Duration) -> bool {
        Arc::strong_count(&self.last_used) == 1 && lock(&self.last_used).elapsed() >= span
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

    /// Returns the session's secret id, unless there are `most` already.
    pub fn add(&self, session: &Arc<Session>, most: usize) -> Option<String> {
        let (id, mut table) = (crypto::token(), lock(&self.table));
        (table.len() < most).then(|| {
            table.insert(id.clone(), Arc::clone(session));
            let _ = self.wake_sweeper.try_send(());
            id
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

/// Does not wake while there is no session.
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
