//! The HTTP proxy that is the only way out for a program with `allowedDomains`.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use super::hosts::{Hosts, Refusal, Target};
use super::outer_proxy::OuterProxy;
use super::proxy_request::ProxyRequest;
use crate::common::workers;
use crate::os;

/// Each takes two threads and two descriptors.
const MOST_CONNECTIONS: usize = 128;
const LONGEST_HEAD: u64 = 64 << 10;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const BUFFER_BYTES: usize = 128 << 10;

pub struct Proxy {
    pub hosts: Hosts,
    /// The environment that the program would have had, which may name the operator's proxy.
    pub env: BTreeMap<OsString, OsString>,
    pub on_refusal: Box<dyn Fn(&Refusal) + Send + Sync>,
}

/// Why a request is not passed on.
enum Failure {
    BadRequest(&'static str),
    Refused(Refusal),
    Unreachable(io::Error),
}

impl os::sandbox::Proxy for Proxy {
    fn variables(&self, address: SocketAddr) -> Vec<(&'static str, String)> {
        let names = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];
        let npm = ["npm_config_proxy", "npm_config_https_proxy"];
        let others = [("NO_PROXY", ""), ("no_proxy", ""), ("NODE_USE_ENV_PROXY", "1")];
        let proxies = names.into_iter().chain(npm).map(|name| (name, format!("http://{address}")));
        proxies.chain(others.map(|(name, value)| (name, value.to_owned()))).collect()
    }

    fn serve(self: Arc<Self>, client: TcpStream) {
        // Each connection holds one reference. Past the limit, or with no thread to be had, it is closed.
        if Arc::strong_count(&self) <= MOST_CONNECTIONS {
            let _ = workers::run(move || drop(self.answer(&client)));
        }
    }

    fn note_direct_attempt(&self, address: SocketAddr) {
        (self.on_refusal)(&Refusal::Direct(address.into()));
    }
}

impl Proxy {
    fn answer(&self, mut client: &TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        let (mut from_client, mut head) = (BufReader::new(client), Vec::new());
        let mut limited = from_client.by_ref().take(LONGEST_HEAD);
        while !head.ends_with(b"\n\r\n")
            && !head.ends_with(b"\n\n")
            && limited.read_until(b'\n', &mut head)? > 0
        {}

        let (status, cause) = match self.open(&head, client) {
            Ok((server, upload_limit)) => return relay(from_client.take(upload_limit), client, &server),
            Err(Failure::BadRequest(cause)) => ("400 Bad Request", cause.to_owned()),
            Err(Failure::Unreachable(error)) => ("502 Bad Gateway", error.to_string()),
            Err(Failure::Refused(refusal)) => {
                (self.on_refusal)(&refusal);
                ("403 Forbidden", format!("the sandbox refused {refusal}"))
            }
        };
        let body = format!("toolfunnel: {cause}\n");
        let head =
            format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
        client.write_all((head + &body).as_bytes())
    }

    /// Connects, and sends the head. Also says how many more of the client's bytes may follow.
    fn open(&self, head: &[u8], mut client: &TcpStream) -> Result<(TcpStream, u64), Failure> {
        let malformed =
            Failure::BadRequest("this proxy takes CONNECT HOST:PORT, or a request for an http:// URL");
        let request = ProxyRequest::parse(head).ok_or(malformed)?;
        let target = &request.target;
        self.hosts.check_name(target).map_err(Failure::Refused)?;
        let found = look_up(target);
        let addresses = found.as_deref().unwrap_or_default();
        let addresses = self.hosts.check_addresses(target, addresses).map_err(Failure::Refused)?;

        let is_tunnel = request.plain.is_none();
        let Some(outer) = OuterProxy::choose(&self.env, target, is_tunnel)? else {
            let mut server = found.and_then(|_| connect(addresses))?;
            server.write_all(&request.head(None))?;
            if is_tunnel {
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            }
            return Ok((server, u64::MAX));
        };
        // The outer proxy would take a second request, for any host. So it gets nothing after the body of the first,
        // and nothing through a tunnel until it has opened that.
        let upload_limit = request.plain.as_ref().map_or(Some(u64::MAX), |plain| plain.body_length);
        let upload_limit =
            upload_limit.ok_or(Failure::BadRequest("a body needs a Content-Length to pass another proxy"))?;
        let mut server = connect(look_up(&outer.target)?)?;
        server.write_all(&request.head(Some(&outer.headers)))?;
        if is_tunnel {
            await_tunnel(&server)?;
        }
        Ok((server, upload_limit))
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Failure {
        Failure::Unreachable(error)
    }
}

fn look_up(target: &Target) -> io::Result<Vec<SocketAddr>> {
    target.to_string().to_socket_addrs().map(Vec::from_iter)
}

fn connect(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let mut server = Err(io::Error::other("the name has no address"));
    for address in addresses {
        server = server.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
    }
    server.and_then(|server| server.set_nodelay(true).map(|()| server))
}

/// Looks at the outer proxy's status, and leaves its answer to be relayed.
fn await_tunnel(server: &TcpStream) -> io::Result<()> {
    let mut start = *b"HTTP/1.1 000";
    server.set_read_timeout(Some(3 * CONNECT_TIMEOUT))?;
    server.peek(&mut start)?;
    match &start[9..] {
        b"200" => server.set_read_timeout(None),
        status => Err(io::Error::other(format!("the outer proxy answered {}", status.escape_ascii()))),
    }
}

/// Copies both ways until the server has no more to say.
fn relay(
    mut upload: io::Take<impl Read + Send>,
    mut client: &TcpStream,
    mut server: &TcpStream,
) -> io::Result<()> {
    std::thread::scope(|scope| {
        std::thread::Builder::new().spawn_scoped(scope, move || {
            let ending = match io::copy(&mut upload, &mut server) {
                // A proxy would take the end of our sending for a hang-up.
                Ok(_) if upload.limit() == 0 => return,
                Ok(_) => Shutdown::Write,
                Err(_) => Shutdown::Both,
            };
            let _ = server.shutdown(ending);
        })?;
        let _ = io::copy(&mut BufReader::with_capacity(BUFFER_BYTES, server), &mut client);
        let _ = server.shutdown(Shutdown::Both);
        client.shutdown(Shutdown::Both)
    })
}
