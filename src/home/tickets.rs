//! Approval tickets. They are files under `state/tickets/`, so that any process can decide one.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use super::{Home, edit};
use crate::common::{crypto, since_1970};
use crate::wire::Json;

pub const LIFE: Duration = Duration::from_secs(600);
const MOST_TICKETS: usize = 1000;

/// What a person is shown of a call, and their decision.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ticket {
    /// Empty until it is issued.
    pub id: String,
    pub tool: String,
    /// Exactly what will run.
    pub arguments: Json,
    pub reason: String,
    /// The whole caller, of which the client and the project are part.
    pub principal: String,
    /// The same as a `gate::Caller`, so that the call can be judged again.
    pub caller: Option<Json>,
    pub client: Option<String>,
    pub project: Option<String>,
    /// The upstream's id and its command line or URL, secrets masked.
    pub server: Option<String>,
    /// What a remembered yes would grant, by key. Empty if the call has to be asked about each time.
    #[serde(default)]
    pub grants: BTreeMap<String, Json>,
    /// In seconds since 1970.
    pub issued_at: u64,
    /// `None` until a person has decided.
    pub approved: Option<bool>,
}

/// A decided ticket that has just been taken out of the store. Only [`Tickets::present`] makes one.
pub struct SpentTicket {
    digest: String,
    id: String,
    is_approved: bool,
}

impl SpentTicket {
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The digest of the call that a person approved.
    pub fn into_approved(self) -> Option<String> {
        self.is_approved.then_some(self.digest)
    }
}

/// What the store has for a call.
pub enum TicketState {
    Decided(SpentTicket),
    /// The id of a ticket that waits for a person.
    Waiting(String),
    Absent,
}

#[derive(Debug)]
pub enum TicketError {
    NotWaiting(String),
    Store(PathBuf, io::Error),
}

impl fmt::Display for TicketError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            TicketError::NotWaiting(id) => {
                write!(f, "no ticket {id:?} is waiting; a ticket works once and lasts ten minutes")
            }
            TicketError::Store(folder, error) => write!(f, "{}: {error}", folder.display()),
        }
    }
}

impl std::error::Error for TicketError {}

pub struct Tickets {
    folder: PathBuf,
}

/// The ticket at `path`, unless it has expired.
fn read(path: &Path) -> Option<Ticket> {
    let ticket: Ticket = serde_json::from_str(&std::fs::read_to_string(path).ok()?).ok()?;
    (since_1970().as_secs().abs_diff(ticket.issued_at) < LIFE.as_secs()).then_some(ticket)
}

fn write(path: &Path, ticket: &Ticket) -> io::Result<()> {
    edit::replace_unsynced(path, Json::of(ticket).text().as_bytes())
}

impl Tickets {
    pub fn new(home: &Home) -> Tickets {
        Tickets { folder: home.state("tickets") }
    }

    /// Spends the decided ticket for the call with this digest. If there is none, `to_issue` gets one.
    pub fn present(&self, digest: String, to_issue: Option<Ticket>) -> Result<TicketState, TicketError> {
        // Named by what it is bound to, so a ticket is found by no other call.
        let path = self.folder.join(format!("{digest}.json"));
        if to_issue.is_none() && !path.exists() {
            return Ok(TicketState::Absent);
        }
        self.locked(|| match (read(&path), to_issue) {
            (Some(Ticket { id, approved: Some(is_approved), .. }), _) => std::fs::remove_file(&path)
                .map(|()| TicketState::Decided(SpentTicket { digest, id, is_approved })),
            (_, None) => Ok(TicketState::Absent),
            (Some(waiting), _) => Ok(TicketState::Waiting(waiting.id)),
            (None, Some(draft)) => self.issue(draft, &path).map(TicketState::Waiting),
        })
    }

    fn issue(&self, draft: Ticket, path: &Path) -> io::Result<String> {
        let is_expired = |path: &PathBuf| {
            let written = path.metadata().and_then(|file| file.modified());
            written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > LIFE))
        };
        let (expired, live): (Vec<_>, Vec<_>) = self.files().partition(is_expired);
        expired.iter().try_for_each(std::fs::remove_file)?;
        if live.len() >= MOST_TICKETS {
            return Err(io::Error::other(format!("{MOST_TICKETS} are waiting already")));
        }
        let ticket = Ticket {
            id: crypto::hex(&crypto::random::<6>()),
            issued_at: since_1970().as_secs(),
            approved: None,
            ..draft
        };
        write(path, &ticket).map(|()| ticket.id)
    }

    /// The tickets that wait for a person, oldest first.
    pub fn waiting(&self) -> Vec<Ticket> {
        let mut tickets: Vec<Ticket> =
            self.files().filter_map(|path| read(&path)).filter(|ticket| ticket.approved.is_none()).collect();
        tickets.sort_by_key(|ticket| ticket.issued_at);
        tickets
    }

    /// The ticket `id`, if it waits for a person.
    pub fn find(&self, id: &str) -> Result<Ticket, TicketError> {
        let found = self.waiting().into_iter().find(|ticket| ticket.id == id);
        found.ok_or_else(|| TicketError::NotWaiting(id.to_owned()))
    }

    /// An approval that is not yet spent can still be taken back.
    pub fn decide(&self, id: &str, is_approved: bool) -> Result<Ticket, TicketError> {
        self.change(id, !is_approved, |path, ticket| {
            ticket.approved = Some(is_approved);
            write(path, ticket)
        })
    }

    /// Removes a waiting ticket whose call a grant now answers.
    pub fn discard(&self, id: &str) -> Result<Ticket, TicketError> {
        self.change(id, false, |path, _| std::fs::remove_file(path))
    }

    fn change(
        &self,
        id: &str,
        may_be_decided: bool,
        change: impl FnOnce(&Path, &mut Ticket) -> io::Result<()>,
    ) -> Result<Ticket, TicketError> {
        let is_meant = |ticket: &Ticket| ticket.id == id && (ticket.approved.is_none() || may_be_decided);
        let changed = self.locked(|| {
            let found = self.files().find_map(|path| Some((read(&path).filter(is_meant)?, path)));
            found.map(|(mut ticket, path)| change(&path, &mut ticket).map(|()| ticket)).transpose()
        });
        changed?.ok_or_else(|| TicketError::NotWaiting(id.to_owned()))
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        let paths = std::fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path());
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "json"))
    }

    fn locked<T>(&self, act: impl FnOnce() -> io::Result<T>) -> Result<T, TicketError> {
        let done = edit::lock_file(&self.folder.join("lock")).and_then(|_lock| act());
        done.map_err(|error| TicketError::Store(self.folder.clone(), error))
    }
}
