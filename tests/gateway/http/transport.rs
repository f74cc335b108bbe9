//! A running HTTP host, and the transport by which [`Client`] reaches it in either era.

use std::collections::HashMap;
use std::io::{self, Write};
use std::net::{Shutdown, TcpStream};

use base64::prelude::{BASE64_STANDARD, Engine};
use crossbeam_channel::Sender;

use super::wire::{Answer, Ask};
use crate::support::*;

pub const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";

pub struct Host {
    /// Has the process, its stderr, and its stdio.
    pub process: Client,
    /// `127.0.0.1:PORT`.
    pub address: String,
}

impl Host {
    /// Starts `toolfunnel --http ARGS` on a free port.
    pub fn start(scratch: &Scratch, args: &[&str]) -> Host {
        Host::launch(scratch, &[&["--http", "--port", "0"], args].concat())
    }

    pub fn launch(scratch: &Scratch, args: &[&str]) -> Host {
        Host::of(Client::launch(&mut scratch.command(args)))
    }

    pub fn of(process: Client) -> Host {
        let stderr = process.await_stderr("listening on http://");
        let url = stderr.split_once("listening on http://").unwrap().1;
        Host { process, address: url.split_once("/mcp\n").unwrap().0.to_owned() }
    }

    pub fn connect_as(&self, era: Era, capabilities: Value) -> Client {
        connect(self.ask("POST", "/mcp"), era, capabilities)
    }

    pub fn ask(&self, method: &str, path: &str) -> Ask {
        Ask::new(&self.address, method, path)
    }

    /// A modern request with the id 1.
    pub fn modern(&self, method: &str, mut params: Value) -> Ask {
        let terms = json!({VERSION: Era::Modern.revision(), CAPABILITIES: {}});
        params["_meta"] = merged(terms, params["_meta"].take());
        let request = request(1, method, params);
        mirrored(self.ask("POST", "/mcp"), &request).body(request)
    }

    /// A modern request that runs the `danger` demo.
    pub fn danger(&self) -> Ask {
        self.modern("tools/call", Client::running("danger", json!({})))
    }

    /// Opens a legacy session, and returns a POST that belongs to it.
    #[track_caller]
    pub fn session(&self, revision: &str) -> Ask {
        open_session(self.ask("POST", "/mcp"), revision)
    }

    pub fn health(&self) -> Value {
        self.ask("GET", "/health").send().json()
    }
}

pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": id.into(), "method": method, "params": params})
}

pub fn initialize(revision: &str) -> Value {
    let info = json!({"name": "tests", "version": "1"});
    request(0, "initialize", json!({"protocolVersion": revision, "capabilities": {}, "clientInfo": info}))
}

/// A legacy request that runs the `danger` demo.
pub fn danger() -> Value {
    request(1, "tools/call", Client::running("danger", json!({})))
}

#[track_caller]
pub fn open_session(post: Ask, revision: &str) -> Ask {
    let opened = post.clone().body(initialize(revision)).send();
    assert_eq!(opened.status, 200);
    let post = post.with("Mcp-Session-Id", opened.header("mcp-session-id"));
    let ready = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
    assert_eq!(post.clone().body(ready).send().status, 202);
    post
}

/// A client whose messages are the bodies of `post`.
pub fn connect(post: Ask, era: Era, capabilities: Value) -> Client {
    let (inbox, input) = crossbeam_channel::unbounded();
    let transport = Transport { post, inbox, open: HashMap::new(), is_legacy: era == Era::Legacy };
    Client::over(transport, input).greeting(era.revision(), capabilities)
}

fn mirrored(post: Ask, request: &Value) -> Ask {
    let params = &request["params"];
    let post = post
        .with("MCP-Protocol-Version", params["_meta"][VERSION].as_str().unwrap_or(Era::Modern.revision()))
        .with("Mcp-Method", request["method"].as_str().unwrap_or_default());
    match params["name"].as_str().or(params["uri"].as_str()) {
        Some(name) => post.with("Mcp-Name", &format!("=?base64?{}?=", BASE64_STANDARD.encode(name))),
        None => post,
    }
}

struct Transport {
    post: Ask,
    inbox: Sender<String>,
    /// Connections by the id of their request.
    open: HashMap<String, TcpStream>,
    is_legacy: bool,
}

fn deliver(mut answer: Answer, inbox: &Sender<String>) {
    let _ = std::iter::from_fn(|| answer.message()).try_for_each(|message| inbox.send(message));
}

impl Transport {
    /// Reads the response in the background.
    fn begin(&mut self, id: String, ask: &Ask) {
        let (line, inbox) = (ask.begin(), self.inbox.clone());
        self.open.insert(id, line.0.get_ref().try_clone().unwrap());
        std::thread::spawn(move || line.try_answer().map(|answer| deliver(answer, &inbox)));
    }

    fn open_session(&mut self, opening: &Ask) {
        let opened = opening.send();
        self.post = self.post.clone().with("Mcp-Session-Id", opened.header("mcp-session-id"));
        let path = self.post.text().split(' ').nth(1).unwrap().to_owned();
        let (stream, inbox) = (self.post.clone().to("GET", &path).send(), self.inbox.clone());
        self.open.insert(path, stream.line.0.get_ref().try_clone().unwrap());
        deliver(opened, &inbox);
        std::thread::spawn(move || deliver(stream, &inbox));
    }
}

impl Write for Transport {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let message: Value = serde_json::from_slice(line).unwrap_or_default();
        let post = if self.is_legacy { self.post.clone() } else { mirrored(self.post.clone(), &message) };
        let post = post.body(String::from_utf8_lossy(line));
        match (message["method"].as_str(), message.get("id")) {
            (Some("initialize"), _) if self.is_legacy => self.open_session(&post),
            (Some("notifications/cancelled"), _) if !self.is_legacy => {
                let socket = self.open.remove(&message["params"]["requestId"].to_string());
                let _ = socket.map(|socket| socket.shutdown(Shutdown::Both));
            }
            (Some(_), Some(id)) => self.begin(id.to_string(), &post),
            // Waiting for the 202 keeps messages in order.
            _ => deliver(post.send(), &self.inbox),
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Transport {
    fn drop(&mut self) {
        self.open.values().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
    }
}
