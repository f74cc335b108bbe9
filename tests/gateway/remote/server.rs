//! The mock upstream behind HTTP, on loopback. The same port also speaks TLS, and plays a proxy to itself.
//!
//! Beside the mock's own keys, its script has `http`: `stream` (the default) or `json` for the two ways that
//! Streamable HTTP answers, or `sse` for the HTTP+SSE transport. With `wantsCertificate`, TLS needs
//! one from the client.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use super::tls::Authority;
use crate::support::mock::{Mock, Speak};
use crate::support::{Value, eventually, json};

#[derive(Clone, Debug)]
pub struct Request {
    pub verb: String,
    pub target: String,
    pub body: String,
    pub json: Value,
    /// Counts from 0 in the order that connections were accepted.
    pub connection: usize,
    headers: HashMap<String, String>,
}

impl Request {
    /// Empty if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", String::as_str)
    }

    /// The JSON-RPC method, or else the HTTP one.
    pub fn kind(&self) -> &str {
        self.json["method"].as_str().unwrap_or(&self.verb)
    }
}

trait Duplex: Read + Write + Send {}
impl<T: Read + Write + Send> Duplex for T {}

/// One connection. Writing to a closed one does nothing.
#[derive(Clone)]
pub struct Wire {
    stream: Arc<Mutex<Box<dyn Duplex>>>,
    socket: Arc<TcpStream>,
}

impl Wire {
    pub fn reply(&self, status: u16, headers: &[(&str, &str)], body: impl ToString) {
        let body = body.to_string();
        self.head(status, &[headers, &[("content-length", &body.len().to_string())]].concat());
        self.write(&body);
    }

    pub fn begin_stream(&self, headers: &[(&str, &str)]) {
        self.head(
            200,
            &[headers, &[("content-type", "text/event-stream"), ("transfer-encoding", "chunked")]].concat(),
        );
    }

    /// An empty chunk ends the stream.
    pub fn chunk(&self, text: &str) {
        self.write(&format!("{:x}\r\n{text}\r\n", text.len()));
    }

    pub fn event(&self, message: impl ToString) {
        self.chunk(&format!("event: message\ndata: {}\n\n", message.to_string().trim_end()));
    }

    pub fn hang_up(&self) {
        let _ = self.socket.shutdown(std::net::Shutdown::Both);
    }

    fn head(&self, status: u16, headers: &[(&str, &str)]) {
        let lines: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        self.write(&format!("HTTP/1.1 {status} Mock\r\n{lines}\r\n"));
    }

    fn write(&self, text: &str) {
        let mut stream = self.stream.lock().unwrap();
        let _ = stream.write_all(text.as_bytes()).and_then(|()| stream.flush());
    }

    fn read_request(&self, connection: usize) -> io::Result<Request> {
        let (mut stream, mut head) = (self.stream.lock().unwrap(), Vec::new());
        while !head.ends_with(b"\r\n\r\n") {
            let mut byte = [0];
            stream.read_exact(&mut byte)?;
            head.extend(byte);
        }
        let head = String::from_utf8(head).unwrap();
        let fields = head.lines().skip(1).filter_map(|line| line.split_once(':'));
        let headers: HashMap<_, _> =
            fields.map(|(name, value)| (name.to_lowercase(), value.trim().to_owned())).collect();
        let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
        stream.read_exact(&mut body)?;
        let [verb, target] = [0, 1].map(|at| head.split(' ').nth(at).unwrap().to_owned());
        let json = serde_json::from_slice(&body).unwrap_or_default();
        Ok(Request { verb, target, body: String::from_utf8(body).unwrap(), json, connection, headers })
    }
}

/// Returns whether it has dealt with the request.
type Interceptor = Arc<dyn Fn(&Request, &Wire) -> bool + Send + Sync>;

pub struct Server(Arc<State>);

struct State {
    port: u16,
    mock: Arc<Mock>,
    style: String,
    authority: Authority,
    interceptor: Mutex<Option<Interceptor>>,
    requests: Mutex<Vec<Request>>,
    wires: Mutex<Vec<Wire>>,
    /// The latest GET stream.
    stream: Mutex<Option<Wire>>,
    /// The only session that it knows is named after this.
    epoch: AtomicUsize,
    /// Connections that the gateway has closed.
    closed: Mutex<Vec<usize>>,
    is_down: AtomicBool,
}

impl Server {
    pub fn start(script: Value) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let state = Arc::new(State {
            port: listener.local_addr().unwrap().port(),
            style: script["http"].as_str().unwrap_or("stream").to_owned(),
            authority: Authority::new(script["wantsCertificate"] == true),
            mock: Mock::new(script),
            interceptor: Mutex::default(),
            requests: Mutex::default(),
            wires: Mutex::default(),
            stream: Mutex::default(),
            epoch: AtomicUsize::new(1),
            closed: Mutex::default(),
            is_down: AtomicBool::new(false),
        });
        let accepting = Arc::downgrade(&state);
        std::thread::spawn(move || {
            for (connection, socket) in listener.incoming().flatten().enumerate() {
                let Some(state) = accepting.upgrade() else { return };
                std::thread::spawn(move || {
                    let _ = state.attend(socket, connection);
                    state.closed.lock().unwrap().push(connection);
                });
            }
        });
        Server(state)
    }

    pub fn port(&self) -> u16 {
        self.0.port
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/mcp", self.port())
    }

    /// The PEM of the authority that vouches for it as `localhost` and `mcp.test`.
    pub fn authority(&self) -> String {
        self.0.authority.pem()
    }

    /// The PEM of a client certificate that it takes, and of its key.
    pub fn client_certificate(&self) -> &[String; 2] {
        &self.0.authority.client
    }

    /// Gives `interceptor` the first look at each request from now on.
    pub fn intercept(&self, interceptor: impl Fn(&Request, &Wire) -> bool + Send + Sync + 'static) {
        *self.0.interceptor.lock().unwrap() = Some(Arc::new(interceptor));
    }

    /// Lets `respond` deal with every request of one [`Request::kind`].
    pub fn on(&self, kind: &'static str, respond: impl Fn(&Request, &Wire) + Send + Sync + 'static) {
        self.intercept(move |request, wire| {
            (request.kind() == kind).then(|| respond(request, wire)).is_some()
        });
    }

    pub fn requests(&self) -> Vec<Request> {
        self.0.requests.lock().unwrap().clone()
    }

    pub fn got(&self, kind: &str) -> Vec<Request> {
        self.requests().into_iter().filter(|request| request.kind() == kind).collect()
    }

    /// Waits for the `count`th request of a kind.
    #[track_caller]
    pub fn await_got(&self, kind: &str, count: usize) -> Request {
        eventually(kind, || self.got(kind).into_iter().nth(count - 1))
    }

    #[track_caller]
    pub fn await_closing_of(&self, request: &Request) {
        eventually("a hang-up", || self.0.closed.lock().unwrap().contains(&request.connection).then_some(()));
    }

    /// Takes the open GET stream.
    #[track_caller]
    pub fn stream(&self) -> Wire {
        eventually("a GET stream", || self.0.stream.lock().unwrap().take())
    }

    pub fn forget_session(&self) {
        self.0.epoch.fetch_add(1, SeqCst);
    }

    /// While it is down it hangs up on everyone, so a TLS handshake fails. The port stays ours.
    pub fn set_down(&self, is_down: bool) {
        self.0.is_down.store(is_down, SeqCst);
        self.0.wires.lock().unwrap().drain(..).for_each(|wire| wire.hang_up());
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.set_down(true);
    }
}

impl State {
    fn attend(&self, socket: TcpStream, connection: usize) -> io::Result<()> {
        socket.set_nodelay(true)?;
        let mut first = [0];
        socket.peek(&mut first)?;
        if self.is_down.load(SeqCst) {
            return Ok(());
        }
        let plain = socket.try_clone()?;
        let is_tls = first == [0x16];
        let stream: Box<dyn Duplex> =
            if is_tls { Box::new(self.authority.accept(plain)) } else { Box::new(plain) };
        let wire = Wire { stream: Arc::new(Mutex::new(stream)), socket: Arc::new(socket) };
        self.wires.lock().unwrap().push(wire.clone());
        loop {
            let request = wire.read_request(connection)?;
            self.requests.lock().unwrap().push(request.clone());
            let interceptor = self.interceptor.lock().unwrap().clone();
            if request.verb == "CONNECT" {
                wire.head(200, &[]);
                return self.attend(wire.socket.try_clone()?, connection);
            } else if !interceptor.is_some_and(|intercept| intercept(&request, &wire)) {
                if self.style == "sse" {
                    self.serve_http_sse(&request, &wire)
                } else {
                    self.serve(&request, &wire)
                }
            }
            // Others write to a stream, which a read would keep them from.
            if request.header("accept") == "text/event-stream" {
                wire.socket.peek(&mut first)?;
            }
        }
    }

    fn serve(&self, request: &Request, wire: &Wire) {
        let session = format!("session-{}", self.epoch.load(SeqCst));
        let opened = [("mcp-session-id", session.as_str())];
        let headers = if request.kind() == "initialize" { &opened[..] } else { &[] };
        let is_sessionless = !headers.is_empty() || !request.header("mcp-method").is_empty();
        if !is_sessionless && request.header("mcp-session-id") != session {
            return wire.reply(404, &[], "");
        }
        if request.verb == "GET" {
            wire.begin_stream(&[]);
            return *self.stream.lock().unwrap() = Some(wire.clone());
        }
        let Some(message) = Some(request)
            .filter(|request| request.verb == "POST")
            .and_then(|post| self.mock.hear(&post.body))
        else {
            return wire.reply(202, &[], "");
        };
        if self.style == "json" && request.kind() != "subscriptions/listen" {
            let (wire, session, opens) = (wire.clone(), session.clone(), headers.len());
            let speak: Speak = Arc::new(move |text| {
                wire.reply(
                    200,
                    &[("content-type", "application/json"), ("mcp-session-id", &session)][..=opens],
                    text,
                )
            });
            return self.mock.answer(&message, &speak);
        }
        wire.begin_stream(headers);
        let wire = wire.clone();
        let speak: Speak = Arc::new(move |text| {
            wire.event(text);
            if serde_json::from_str::<Value>(text).is_ok_and(|message| message.get("method").is_none()) {
                wire.chunk("");
            }
        });
        self.mock.answer(&message, &speak);
    }

    fn serve_http_sse(&self, request: &Request, wire: &Wire) {
        if request.verb == "GET" {
            *self.stream.lock().unwrap() = Some(wire.clone());
            wire.begin_stream(&[]);
            return wire.chunk("event: endpoint\ndata: messages?session=1\n\n");
        } else if request.target != "/messages?session=1" {
            return wire.reply(405, &[], json!({"error": "only GET"}));
        }
        let (heard, stream) = (self.mock.hear(&request.body), self.stream.lock().unwrap().clone());
        wire.reply(202, &[], "Accepted");
        if let Some((message, stream)) = heard.zip(stream) {
            let (mock, speak): (_, Speak) =
                (Arc::clone(&self.mock), Arc::new(move |text| stream.event(text)));
            std::thread::spawn(move || mock.answer(&message, &speak));
        }
    }
}
