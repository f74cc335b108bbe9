//! Accepts connections up to the limit, and gives each a thread.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io};

use super::{Response, Site, connection};
use crate::common::{Cancel, CancelGuard, lock, workers};
use crate::home::settings::Limits;
use crate::os;

/// The client's socket, and the pair by which its thread is woken.
const DESCRIPTORS_PER_CONNECTION: usize = 3;
/// Left for upstreams, hooks and files.
const OTHER_DESCRIPTORS: usize = 512;
/// How long the last responses may take once the listener is dropped.
const LINGER: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

/// Dropping this closes the port, and waits a little for the responses that are under way.
pub struct Listener {
    address: SocketAddr,
    port: Arc<Port>,
    finished: Cancel,
}

/// What the threads of one listener share.
pub(super) struct Port {
    pub site: Arc<dyn Site>,
    /// Each request holds a clone until it is answered. `None` once the port is closed.
    pub open: Mutex<Option<CancelGuard>>,
}

/// Why a port could not be opened.
#[derive(Debug)]
pub struct ListenError {
    pub host: String,
    pub port: u16,
    /// The key of `toolfunnel.json` that sets the port.
    pub setting: &'static str,
    pub error: io::Error,
}

impl fmt::Display for ListenError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ListenError { host, port, setting, error } = self;
        write!(
            f,
            "cannot listen on {host} port {port}: {error}; see --host and --port, or {setting} in toolfunnel.json"
        )
    }
}

impl std::error::Error for ListenError {}

impl Listener {
    pub fn start(socket: TcpListener, site: Arc<dyn Site>) -> io::Result<Listener> {
        let (address, (open, finished)) = (socket.local_addr()?, Cancel::new());
        let port = Arc::new(Port { site, open: Mutex::new(Some(open)) });
        let listener = Listener { address, port: Arc::clone(&port), finished };
        workers::thread("listener", move || accept(&socket, &port))?;
        Ok(listener)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        lock(&self.port.open).take();
        // Nothing else wakes a thread that waits in `accept`.
        let _ = TcpStream::connect_timeout(&self.address, ACCEPT_RETRY);
        self.finished.wait(LINGER);
    }
}

fn accept(listener: &TcpListener, port: &Arc<Port>) {
    for socket in listener.incoming().take_while(|_| lock(&port.open).is_some()) {
        let Ok(socket) = socket else {
            std::thread::sleep(ACCEPT_RETRY);
            continue;
        };
        let most = most_connections(&port.site.limits());
        // The port is held by the `Listener`, by this thread and by each connection.
        if Arc::strong_count(port) >= most + 2 {
            let cause = format!("{most} connections are open (limits.connections in toolfunnel.json)");
            Response::refusal(503, &cause).with("Retry-After", "1").send_last(&socket);
            continue;
        }
        let port = Arc::clone(port);
        let _ = workers::run(move || drop(connection::serve(socket, &port)));
    }
}

/// The configured limit, unless the system allows too few descriptors for it.
fn most_connections(limits: &Limits) -> usize {
    let wanted = limits.connections.get().saturating_mul(DESCRIPTORS_PER_CONNECTION);
    let allowed = os::socket::allow_descriptors(wanted.saturating_add(OTHER_DESCRIPTORS));
    limits.connections.get().min((allowed - OTHER_DESCRIPTORS.min(allowed / 2)) / DESCRIPTORS_PER_CONNECTION)
}
