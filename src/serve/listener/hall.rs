//! tiny_http behind the door: its private socket, the lanes that lead there, and the workers that take its requests.

use std::collections::HashMap;
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tiny_http::Server;

use super::request::Visit;
use super::{Request, Site, head};
use crate::common::{lock, temporary_path, workers};

/// tiny_http reads a body of this size along with its head. The lane is then free as soon as the request is in it,
/// so a busy server's requests follow each other down a few lanes, and wake fewer threads.
pub const BUFFERED_BODY: u64 = 1024;
const SOCKET: &str = "http";
/// Each costs a thread and three descriptors, so all but one are closed when things go quiet.
const SPARE_LANES: usize = 32;
const IDLE_WORKER_LIFE: Duration = Duration::from_secs(1);

type Spares = Arc<Mutex<Vec<Arc<UnixStream>>>>;
type Visits = Arc<Mutex<HashMap<u64, Visit>>>;

pub struct Hall {
    site: Arc<dyn Site>,
    /// Holds the socket, and is closed to other users.
    folder: Mutex<PathBuf>,
    spares: Spares,
    /// Requests on their way through tiny_http, by ticket.
    visits: Visits,
    last_ticket: AtomicU64,
}

/// A connection to tiny_http. It is lent at most until one request has been read, so an open stream holds none.
pub struct Lane {
    socket: Arc<UnixStream>,
    is_spoilt: AtomicBool,
    spares: Spares,
}

/// Withdraws a visit that no worker has taken up.
pub struct Expected<'a> {
    hall: &'a Hall,
    ticket: u64,
}

impl Hall {
    pub fn open(site: Arc<dyn Site>) -> io::Result<Hall> {
        let (visits, spares) = (Visits::default(), Spares::default());
        let folder = Mutex::new(Staff::start(&site, &visits, &spares)?);
        Ok(Hall { site, folder, spares, visits, last_ticket: AtomicU64::new(0) })
    }

    pub fn ticket(&self) -> u64 {
        self.last_ticket.fetch_add(1, Ordering::Relaxed)
    }

    pub fn expect(&self, ticket: u64, visit: Visit) -> Expected<'_> {
        lock(&self.visits).insert(ticket, visit);
        Expected { hall: self, ticket }
    }

    pub fn lane(&self) -> io::Result<Arc<Lane>> {
        let spare = lock(&self.spares).pop();
        let socket = spare.map_or_else(|| self.connect().map(Arc::new), Ok)?;
        Ok(Arc::new(Lane { socket, is_spoilt: AtomicBool::new(false), spares: Arc::clone(&self.spares) }))
    }

    /// tiny_http stops accepting for good after one failure, and temporary folders get cleaned out.
    fn connect(&self) -> io::Result<UnixStream> {
        let mut folder = lock(&self.folder);
        match UnixStream::connect(folder.join(SOCKET)) {
            Err(error)
                if matches!(error.kind(), io::ErrorKind::ConnectionRefused | io::ErrorKind::NotFound) =>
            {
                let old =
                    std::mem::replace(&mut *folder, Staff::start(&self.site, &self.visits, &self.spares)?);
                let _ = std::fs::remove_dir_all(old);
                UnixStream::connect(folder.join(SOCKET))
            }
            connected => connected,
        }
    }

    pub fn close(&self) {
        let _ = std::fs::remove_dir_all(&*lock(&self.folder));
    }
}

impl Drop for Expected<'_> {
    fn drop(&mut self) {
        let unclaimed = lock(&self.hall.visits).remove(&self.ticket);
        unclaimed.and_then(|visit| visit.lane).inspect(|lane| lane.spoil());
    }
}

impl Lane {
    /// Sends `bytes`, and empties it.
    pub fn send(&self, bytes: &mut Vec<u8>) -> io::Result<()> {
        (&*self.socket).write_all(bytes).map(|()| bytes.clear())
    }

    /// For a lane that holds part of a request: tiny_http sees its end, and it is not lent again.
    pub fn spoil(&self) {
        self.is_spoilt.store(true, Ordering::Release);
        let _ = self.socket.shutdown(Shutdown::Both);
    }

    pub fn is_spoilt(&self) -> bool {
        self.is_spoilt.load(Ordering::Acquire)
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        let mut spares = lock(&self.spares);
        if !self.is_spoilt() && spares.len() < SPARE_LANES {
            spares.push(Arc::clone(&self.socket));
        }
    }
}

/// A server and its workers. One is always free, so that no request waits behind a long one.
struct Staff {
    server: Server,
    site: Arc<dyn Site>,
    visits: Visits,
    spares: Spares,
    free: AtomicUsize,
}

impl Staff {
    /// Returns the folder of the new server's socket.
    fn start(site: &Arc<dyn Site>, visits: &Visits, spares: &Spares) -> io::Result<PathBuf> {
        let folder = temporary_path();
        let failure = |error: &dyn std::fmt::Display| {
            let _ = std::fs::remove_dir(&folder);
            io::Error::other(format!("no socket can be made in {} (see TMPDIR): {error}", folder.display()))
        };
        std::fs::DirBuilder::new().mode(0o700).create(&folder).map_err(|error| failure(&error))?;
        let server = Server::http_unix(&folder.join(SOCKET)).map_err(|error| failure(&error))?;
        let (site, visits, spares) = (Arc::clone(site), Arc::clone(visits), Arc::clone(spares));
        Arc::new(Staff { server, site, visits, spares, free: AtomicUsize::new(0) }).hire()?;
        Ok(folder)
    }

    fn hire(self: &Arc<Staff>) -> io::Result<()> {
        self.free.fetch_add(1, Ordering::AcqRel);
        let staff = Arc::clone(self);
        let hired = workers::thread("http", move || {
            while let Some(request) = staff.next() {
                if staff.free.fetch_sub(1, Ordering::AcqRel) == 1 {
                    let _ = staff.hire();
                }
                let _ = catch_unwind(AssertUnwindSafe(|| staff.serve(request)));
                staff.free.fetch_add(1, Ordering::AcqRel);
            }
        });
        if hired.is_err() {
            self.free.fetch_sub(1, Ordering::AcqRel);
        }
        hired
    }

    /// `None` if this worker is not needed any more.
    fn next(&self) -> Option<tiny_http::Request> {
        // `recv_timeout` can give up on a request that came in its last millisecond.
        let soon = self.server.recv_timeout(IDLE_WORKER_LIFE).ok().flatten();
        soon.or_else(|| self.server.try_recv().ok().flatten()).or_else(|| {
            lock(&self.spares).truncate(1);
            let leave = |free| (free > 1).then(|| free - 1);
            let is_last = self.free.try_update(Ordering::AcqRel, Ordering::Acquire, leave).is_err();
            is_last.then(|| std::iter::repeat_with(|| self.server.recv()).find_map(Result::ok))?
        })
    }

    fn serve(&self, request: tiny_http::Request) {
        if let Some(visit) = head::ticket_of(&request).and_then(|ticket| lock(&self.visits).remove(&ticket)) {
            Arc::clone(&self.site).serve(Request::new(request, visit));
        }
    }
}
