//! An HTTP port that holds to the limits. It knows nothing of MCP: a [`Site`] says what is served.
//!
//! tiny_http has no limits or deadlines, and cannot see a hang-up. So it listens on a private Unix socket, and a
//! doorman on each TCP connection passes it one request at a time. Responses go straight to the client's socket.
//!
//! ```text
//! client → doorman → tiny_http → worker → Site::serve → client
//! ```

mod doorman;
mod hall;
mod head;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod request;
mod response;

use std::io;
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use request::{Reach, Request};
pub use response::{Body, Response, Stream};
pub use tiny_http::Method;

use self::hall::Hall;
use crate::common::{Cancel, CancelGuard, lock, workers};
use crate::home::settings::Limits;
use crate::os;

/// A client's socket, and both ends of a lane to tiny_http, which holds its end twice.
const DESCRIPTORS_PER_CONNECTION: usize = 4;
/// Left for upstreams, hooks and files.
const OTHER_DESCRIPTORS: usize = 512;
/// How long the last responses may take once the listener is dropped.
const LINGER: Duration = Duration::from_secs(5);
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

pub trait Site: Send + Sync + 'static {
    fn limits(&self) -> Limits;

    /// Answers one request, or hands it on, and may take as long as it likes. It should begin with [`Request::check_source`].
    fn serve(self: Arc<Self>, request: Request);
}

/// Dropping this closes the port, and waits a little for the responses that are under way.
pub struct Listener {
    address: SocketAddr,
    port: Arc<Port>,
    finished: Cancel,
}

/// What the threads of one listener share.
struct Port {
    site: Arc<dyn Site>,
    hall: Hall,
    connections: AtomicUsize,
    /// Each request holds a clone. `None` once the port is closed.
    open: Mutex<Option<CancelGuard>>,
}

/// A client's socket. It counts against the limit until both its doorman and its request have let go.
struct Connection {
    socket: TcpStream,
    port: Arc<Port>,
}

impl Listener {
    pub fn start(socket: TcpListener, site: Arc<dyn Site>) -> io::Result<Listener> {
        let (address, (open, finished)) = (socket.local_addr()?, Cancel::new());
        let hall = Hall::open(Arc::clone(&site))?;
        let port =
            Arc::new(Port { site, hall, connections: AtomicUsize::new(0), open: Mutex::new(Some(open)) });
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
        self.port.hall.close();
    }
}

fn accept(listener: &TcpListener, port: &Arc<Port>) {
    for socket in listener.incoming().take_while(|_| lock(&port.open).is_some()) {
        let Ok(socket) = socket else {
            std::thread::sleep(ACCEPT_RETRY);
            continue;
        };
        let most = most_connections(&port.site.limits());
        let has_room = port.connections.fetch_add(1, Ordering::Relaxed) < most;
        let connection = Connection { socket, port: Arc::clone(port) };
        if has_room {
            let _ = workers::run(move || doorman::attend(Arc::new(connection)));
        } else {
            let cause = format!("{most} connections are open (limits.connections in toolfunnel.json)");
            connection.turn_away(Response::refusal(503, &cause).with("Retry-After", "1"));
        }
    }
}

/// The configured limit, unless the system allows too few descriptors for it.
fn most_connections(limits: &Limits) -> usize {
    let wanted = limits.connections.get().saturating_mul(DESCRIPTORS_PER_CONNECTION);
    let allowed = os::socket::allow_descriptors(wanted.saturating_add(OTHER_DESCRIPTORS));
    limits.connections.get().min((allowed - OTHER_DESCRIPTORS.min(allowed / 2)) / DESCRIPTORS_PER_CONNECTION)
}

impl Connection {
    /// Sends a last response.
    fn turn_away(&self, response: Response) {
        let _ = response.send(&self.socket, response::Manner::LAST);
        self.end_output();
    }

    fn end_output(&self) {
        let _ = self.socket.shutdown(Shutdown::Write);
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.port.connections.fetch_sub(1, Ordering::Relaxed);
    }
}
