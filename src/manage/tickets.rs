//! Approval tickets. They are files under `state/tickets/`, so that any process can decide one.

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::ConfigEditor;
use crate::common::crypto;
use crate::gate::{ApprovalRequest, Consent};
use crate::home::{Home, edit};
use crate::wire::{Json, Object};

const LIFE: Duration = Duration::from_secs(600);
const MOST_TICKETS: usize = 1000;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ticket {
    pub id: String,
    pub tool: String,
    /// Exactly what will run.
    pub arguments: Json,
    pub reason: String,
    pub principal: String,
    /// In seconds since 1970.
    pub issued_at: u64,
    /// `None` until a person has decided.
    pub approved: Option<bool>,
}

/// Where a request stands.
pub enum Standing {
    /// The ticket is now spent; so for `Denied`.
    Approved {
        ticket: String,
        consent: Consent,
    },
    Denied {
        ticket: String,
    },
    Issued {
        ticket: String,
    },
    Undecided,
}

pub struct Tickets {
    folder: PathBuf,
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// The ticket at `path`, unless it has expired.
fn read(path: &Path) -> Option<Ticket> {
    let ticket: Ticket = serde_json::from_str(&std::fs::read_to_string(path).ok()?).ok()?;
    (now().abs_diff(ticket.issued_at) < LIFE.as_secs()).then_some(ticket)
}

impl Tickets {
    pub fn new(home: &Home) -> Tickets {
        Tickets { folder: home.state("tickets") }
    }

    /// Spends the decided ticket for `request` if there is one. Otherwise, if `should_issue`, sees that it has one.
    pub fn present(&self, request: &ApprovalRequest, should_issue: bool) -> Result<Standing, String> {
        let digest = request.digest();
        // Named by what it is bound to, so a ticket is found by no other call.
        let path = self.folder.join(format!("{digest}.json"));
        if !should_issue && !path.exists() {
            return Ok(Standing::Undecided);
        }
        self.locked(|| match read(&path) {
            Some(Ticket { id: ticket, approved: Some(is_approved), .. }) => {
                std::fs::remove_file(&path)?;
                Ok(if is_approved {
                    Standing::Approved { ticket, consent: Consent::of_ticket(digest) }
                } else {
                    Standing::Denied { ticket }
                })
            }
            _ if !should_issue => Ok(Standing::Undecided),
            Some(waiting) => Ok(Standing::Issued { ticket: waiting.id }),
            None => self.issue(request, &path).map(|ticket| Standing::Issued { ticket }),
        })
    }

    fn issue(&self, request: &ApprovalRequest, path: &Path) -> io::Result<String> {
        let is_expired = |path: &PathBuf| {
            path.metadata()
                .and_then(|file| file.modified())
                .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > LIFE))
        };
        let (expired, live): (Vec<_>, Vec<_>) = self.files().partition(is_expired);
        expired.iter().try_for_each(std::fs::remove_file)?;
        if live.len() >= MOST_TICKETS {
            return Err(io::Error::other(format!("{MOST_TICKETS} are waiting already")));
        }
        let ticket = Ticket {
            id: crypto::hex(&crypto::random::<6>()),
            tool: request.tool.clone(),
            arguments: request.arguments().clone(),
            reason: request.reason.clone(),
            principal: request.principal.clone(),
            issued_at: now(),
            approved: None,
        };
        edit::replace_unsynced(path, Json::of(&ticket).text().as_bytes())?;
        Ok(ticket.id)
    }

    /// The tickets that wait for a person, oldest first.
    pub fn waiting(&self) -> Vec<Ticket> {
        let mut tickets: Vec<Ticket> =
            self.files().filter_map(|path| read(&path)).filter(|ticket| ticket.approved.is_none()).collect();
        tickets.sort_by_key(|ticket| ticket.issued_at);
        tickets
    }

    /// The ticket `id`, if it waits for a person.
    pub fn find(&self, id: &str) -> Result<Ticket, String> {
        self.waiting().into_iter().find(|ticket| ticket.id == id).ok_or_else(|| not_waiting(id))
    }

    fn decide(&self, id: &str, is_approved: bool) -> Result<Ticket, String> {
        let decided = self.locked(|| {
            let is_open = |ticket: &Ticket| ticket.id == id && (ticket.approved.is_none() || !is_approved);
            let Some((mut ticket, path)) =
                self.files().find_map(|path| Some((read(&path).filter(is_open)?, path)))
            else {
                return Ok(None);
            };
            ticket.approved = Some(is_approved);
            edit::replace_unsynced(&path, Json::of(&ticket).text().as_bytes()).map(|()| Some(ticket))
        });
        decided?.ok_or_else(|| not_waiting(id))
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        let entries = std::fs::read_dir(&self.folder).into_iter().flatten().flatten();
        entries
            .map(|entry| entry.path())
            .filter(|path| path.extension().is_some_and(|extension| extension == "json"))
    }

    fn locked<T>(&self, act: impl FnOnce() -> io::Result<T>) -> Result<T, String> {
        edit::lock_file(&self.folder.join("lock"))
            .and_then(|_lock| act())
            .map_err(|error| format!("{}: {error}", self.folder.display()))
    }
}

fn not_waiting(id: &str) -> String {
    format!("no ticket {id:?} is waiting; a ticket works once and lasts ten minutes")
}

impl ConfigEditor<'_> {
    /// Records a person's decision. An approval that is not yet spent can still be taken back.
    pub fn decide_ticket(&self, id: &str, is_approved: bool) -> Result<Ticket, String> {
        let ticket = Tickets::new(self.home).decide(id, is_approved)?;
        self.journal.record("approval", Some(self.caller), || {
            let event = if is_approved { "approved" } else { "denied" };
            Object::new()
                .with("tool", &ticket.tool)
                .with("event", event)
                .with("by", "ticket")
                .with("ticket", id)
        });
        Ok(ticket)
    }
}
