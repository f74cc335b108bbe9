//! A pool of HTTP agents. Each exchange has its own, since only shutting an agent down ends a blocked read. An
//! agent that returns to the pool keeps its connection for the next exchange.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use ureq::config::Config;
use ureq::http::{Request, Response};
use ureq::{Agent, Body, SendBody};

use crate::common::{Cancel, CancelGuard, lock};

/// How long a [`Purpose::Short`] exchange waits for each read or write.
const SHORT_TIMEOUT: Duration = Duration::from_secs(20);
const MOST_IDLE: usize = 32;
/// How many streams may stay open after their answer. Most end at once, which saves the connection.
const MOST_LINGERING: usize = 32;

pub struct AgentPool {
    config: Config,
    pool: Arc<Mutex<Pool>>,
}

#[derive(Default)]
struct Pool {
    idle: Vec<Agent>,
    lent: HashMap<u64, Loan>,
    lingering: VecDeque<u64>,
    last_serial: u64,
}

struct Loan {
    purpose: Purpose,
    agent: Agent,
    _wanted: CancelGuard,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Our request with this id, which may take any time.
    Request(u64),
    /// A stream that stays open for whatever the server has to say.
    Stream,
    /// An exchange that a working server ends at once.
    Short,
}

pub struct Lease {
    purpose: Purpose,
    agent: Agent,
    /// Set once the lease has been aborted.
    pub aborted: Cancel,
    serial: u64,
    pool: Arc<Mutex<Pool>>,
}

impl AgentPool {
    pub fn new(config: Config) -> AgentPool {
        AgentPool { config, pool: Arc::default() }
    }

    pub fn lend(&self, purpose: Purpose) -> Lease {
        let (mut pool, (wanted, aborted)) = (lock(&self.pool), Cancel::new());
        let agent = pool.idle.pop().unwrap_or_else(|| self.config.clone().into());
        pool.last_serial += 1;
        let serial = pool.last_serial;
        pool.lent.insert(serial, Loan { purpose, agent: agent.clone(), _wanted: wanted });
        Lease { purpose, agent, aborted, serial, pool: Arc::clone(&self.pool) }
    }

    /// Closes the connections of the leases that `is_meant` selects, and stops them from opening others.
    pub fn abort(&self, is_meant: impl Fn(Purpose) -> bool) {
        let loans: Vec<_> = lock(&self.pool).lent.extract_if(|_, loan| is_meant(loan.purpose)).collect();
        loans.into_iter().for_each(|(_, loan)| loan.end());
    }
}

impl Loan {
    fn end(self) {
        // First, so that the borrower knows why its read has failed.
        drop(self._wanted);
        self.agent.shutdown();
    }
}

impl Lease {
    pub fn run(&self, request: Request<SendBody<'_>>) -> Result<Response<Body>, ureq::Error> {
        let timeout = (self.purpose == Purpose::Short).then_some(SHORT_TIMEOUT);
        let config = self.agent.configure_request(request);
        self.agent.run(config.timeout_per_read(timeout).timeout_per_write(timeout).build())
    }

    /// Notes that the stream has given its answer. If the server keeps it open, it is aborted once
    /// [`MOST_LINGERING`] later streams have given theirs.
    pub fn linger(&self) {
        let mut pool = lock(&self.pool);
        pool.lingering.push_back(self.serial);
        if pool.lingering.len() > MOST_LINGERING
            && let Some(oldest) = pool.lingering.pop_front().and_then(|serial| pool.lent.remove(&serial))
        {
            oldest.end();
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut pool = lock(&self.pool);
        if let Some(loan) = pool.lent.remove(&self.serial).filter(|_| pool.idle.len() < MOST_IDLE) {
            pool.idle.push(loan.agent);
        }
    }
}
