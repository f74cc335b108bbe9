//! The upstreams: what they can do, and what they must never be sent.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use serde_json::{Value, json};

use super::homes::SECRET;
use super::world::{World, object, value_of};
use crate::dispatch::event::{Event, Report};
use crate::dispatch::redaction;
use crate::dispatch::upstreams::{CachedListing, LinkId};
use crate::home::expose::Upstream;
use crate::upstream::{Connection, UpstreamEvent};
use crate::wire::{List, Message, Outcome, Peer, Revision};

/// How long a server may go on talking about a request that was cancelled.
const SLOW_TO_STOP: Duration = Duration::from_secs(10);

/// A request that a server has yet to answer.
#[derive(Clone)]
pub struct Open {
    pub id: u64,
    pub method: String,
    /// Of a tool call.
    pub owner: Option<String>,
    cancelled: Option<Instant>,
}

impl Open {
    pub fn is_running(&self, now: Instant) -> bool {
        self.owner.is_some() && self.cancelled.is_none_or(|cancelled| now < cancelled + SLOW_TO_STOP)
    }

    /// Words that only the caller may see, and only redacted.
    pub fn confidence(&self) -> String {
        format!("{} {SECRET}", self.owner.as_deref().unwrap_or_default())
    }
}

pub struct Server {
    link: LinkId,
    pub upstream: String,
    pub is_modern: bool,
    inbox: Receiver<Message>,
    pub open: Vec<Open>,
    /// Its own requests that have had no answer.
    unanswered: HashSet<u64>,
    last_id: u64,
}

fn greeting(upstream: &str) -> Value {
    let resources = json!({"subscribe": true, "listChanged": true});
    json!({
        "revision": if upstream == "new" { Revision::MODERN } else { Revision::LAST_LEGACY },
        "info": {"name": upstream, "version": "1"},
        "capabilities": {"tools": {"listChanged": true}, "resources": resources, "logging": {}, "completions": {}},
        "rest": {},
    })
}

/// What a listing of `upstream` finds. Every configuration disables its tool `off`.
pub fn listing(upstream: &Upstream) -> CachedListing {
    let tools = ["do", "off"].map(|name| json!({"name": name, "inputSchema": {"type": "object"}}));
    let resources = json!([{"uri": format!("note://{}", upstream.entry.id), "name": "note"}]);
    let lists = List::ALL.map(|list| match list {
        List::Tools => json!(tools),
        List::Resources => resources.clone(),
        _ => json!([]),
    });
    let raw_listing = json!({"server": greeting(&upstream.entry.id), "lists": lists}).to_string();
    CachedListing::new(serde_json::from_str(&raw_listing).unwrap(), upstream.launch.as_ref().unwrap())
}

impl Server {
    pub fn start(link: LinkId, upstream: &str) -> (Server, Connection) {
        let terms =
            Peer { revision: Revision::MODERN, capabilities: json!({}).into(), info: None, log_level: None };
        let (connection, inbox) =
            Connection::in_memory(serde_json::from_str(&greeting(upstream).to_string()).unwrap(), terms);
        let server = Server {
            link,
            upstream: upstream.to_owned(),
            is_modern: connection.server.revision.is_modern(),
            inbox,
            open: Vec::new(),
            unanswered: HashSet::new(),
            last_id: 0,
        };
        (server, connection)
    }
}

impl World<'_> {
    pub fn let_servers_read(&mut self) {
        for at in 0..self.servers.len() {
            while let Ok(message) = self.servers[at].inbox.try_recv() {
                let message = value_of(&message);
                self.trace.push(format!("    server {at} gets {:.300}", message.to_string()));
                self.let_server_read(at, &message);
            }
        }
    }

    fn let_server_read(&mut self, at: usize, message: &Value) {
        let (server, params) = (&mut self.servers[at], &message["params"]);
        match (message["id"].as_u64(), message["method"].as_str()) {
            (Some(id), Some(method)) => {
                let owner = params["arguments"]["owner"].as_str().map(str::to_owned);
                server.open.push(Open { id, method: method.to_owned(), owner, cancelled: None });
                if let Some(errand) = params["arguments"]["errand"].as_u64() {
                    let errand = &mut self.errands[errand as usize];
                    assert!(errand.may_run && params["name"] != "off", "policy does not allow this");
                    let is_next_round = server.is_modern && params["requestState"].is_string();
                    assert!(!errand.has_run || is_next_round, "this has been sent before");
                    errand.has_run = true;
                }
            }
            (Some(id), None) => assert!(server.unanswered.remove(&id), "no answer is owed"),
            (None, _) => {
                if let Some(open) = server.open.iter_mut().find(|open| params["requestId"] == open.id) {
                    open.cancelled = Some(self.now);
                }
            }
        }
    }

    pub fn report(&mut self, server: usize, event: UpstreamEvent) {
        self.trace.push(format!("server {server}: {:.300}", format!("{event:?}")));
        let event = redaction::of_event(event, &self.dispatcher.cx.config);
        self.step(Some(Event::Link(self.servers[server].link, Report::Heard(event))));
    }

    pub fn respond(&mut self, server: usize, id: u64, outcome: Outcome) {
        self.servers[server].open.retain(|open| open.id != id);
        self.report(server, UpstreamEvent::Answer { id, outcome });
    }

    /// `cause` is the request on whose stream it comes.
    pub fn notify(&mut self, server: usize, method: &str, params: Value, cause: Option<u64>) {
        self.report(
            server,
            UpstreamEvent::Message { message: Message::notification(method, object(params)), cause },
        );
    }

    /// Asks the caller of `open` a question, in the way of the server's era.
    pub fn ask(&mut self, at: usize, open: &Open, cause: Option<u64>) {
        let (server, params) = (&mut self.servers[at], json!({"message": open.confidence()}));
        if server.is_modern {
            let question = json!({"method": "elicitation/create", "params": params});
            let questions = json!({"one": question, "two": question});
            let result =
                json!({"resultType": "input_required", "requestState": "theirs", "inputRequests": questions});
            return self.respond(at, open.id, Ok(object(result)));
        }
        server.last_id += 1;
        server.unanswered.insert(server.last_id);
        let message = Message::request(server.last_id, "elicitation/create", object(params));
        self.report(at, UpstreamEvent::Message { message, cause });
    }

    /// Answers what the gateway has asked for itself, such as a log level, so that calls need not wait.
    pub fn settle(&mut self) {
        self.finish_jobs();
        for server in 0..self.servers.len() {
            let is_arrangement = |open: &&Open| open.method == "logging/setLevel";
            while let Some(id) = self.servers[server].open.iter().find(is_arrangement).map(|open| open.id) {
                self.respond(server, id, Ok(object(json!({}))));
            }
            if self.servers[server].is_modern {
                self.notify(server, "notifications/subscriptions/acknowledged", json!({}), None);
            }
        }
        self.finish_jobs();
    }
}
