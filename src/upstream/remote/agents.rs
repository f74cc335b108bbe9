//! A pool of HTTP agents. Each exchange has its own, since only shutting an agent down ends a blocked read. An
//! agent that returns to the pool keeps its connection for the next exchange.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use ureq::Agent;
use ureq::config::Config;

use crate::common::{Cancel, CancelGuard, lock};

const MOST_IDLE: usize = 32;
/// How many streams may stay open after their answer. Most end at once, which saves the connection.
const MOST_LINGERING: usize = 32;

pub struct AgentPool {
    config: Config,
    pool: Mutex<Pool>,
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
    pub purpose: Purpose,
    pub agent: Agent,
    /// Set once the lease has been aborted.
    pub aborted: Cancel,
    serial: u64,
    lender: Arc<AgentPool>,
}

impl AgentPool {
    pub fn new(config: Config) -> Arc<AgentPool> {
        Arc::new(AgentPool { config, pool: Mutex::default() })
    }

    pub fn lend(self: &Arc<AgentPool>, purpose: Purpose) -> Lease {
        let (mut pool, (wanted, aborted)) = (lock(&self.pool), Cancel::new());
        let agent = pool.idle.pop().unwrap_or_else(|| self.config.clone().into());
        pool.last_serial += 1;
        let serial = pool.last_serial;
        pool.lent.insert(serial, Loan { purpose, agent: agent.clone(), _wanted: wanted });
        Lease { purpose, agent, aborted, serial, lender: Arc::clone(self) }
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
    /// The stream has given its answer. If the server keeps it open, it is aborted when enough others follow.
    pub fn linger(&self) {
        let mut pool = lock(&self.lender.pool);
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
        let mut pool = lock(&self.lender.pool);
        if let Some(loan) = pool.lent.remove(&self.serial).filter(|_| pool.idle.len() < MOST_IDLE) {
            pool.idle.push(loan.agent);
        }
    }
}
