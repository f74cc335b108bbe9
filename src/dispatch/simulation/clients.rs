//! The clients: what they can do, and what they must never be sent.

use std::sync::Arc;

use crossbeam_channel::Receiver;
use serde_json::{Value, json};

use super::homes::SECRET;
use super::world::{World, object, value_of};
use crate::common::Cancel;
use crate::dispatch::event::{Event, Input};
use crate::dispatch::intake::ClientRequest;
use crate::dispatch::sessions::SessionId;
use crate::dispatch::{Outlet, Via};
use crate::gate::{Caller, Front};
use crate::wire::{Id, Message, meta};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Era {
    Legacy,
    Modern,
}

/// One thing that a client wants run, through however many requests.
pub struct Errand {
    /// The gate allows it, or a person has approved it.
    pub is_cleared: bool,
    /// Since it was cleared, some policy has been in force that lets calls run.
    pub may_run: bool,
    pub has_run: bool,
}

pub struct Sent {
    pub method: String,
    pub params: Value,
    pub reply: Option<Value>,
    is_cancelled: bool,
}

pub struct Session {
    /// Whatever is said about this client's calls bears this name. A modern client may have many sessions.
    pub owner: String,
    pub era: Era,
    outlet: Outlet,
    inbox: Receiver<Message>,
    /// By id, so that the ids of all sessions collide.
    pub sent: Vec<Sent>,
    /// The gateway's requests.
    pub questions: Vec<Value>,
    /// Set once the gateway has let go of a session whose input has ended.
    released: Option<Cancel>,
    is_gone: bool,
}

impl Session {
    pub fn can_send(&self) -> bool {
        !self.is_gone && self.released.is_none()
    }

    pub fn check_end(&self) {
        let is_owed = |sent: &Sent| sent.reply.is_none() && !sent.is_cancelled;
        assert_eq!(self.sent.iter().position(is_owed), None, "{} lacks a reply", self.owner);
        assert!(self.released.as_ref().is_none_or(Cancel::is_set), "{} is never let go", self.owner);
    }

    fn read(&mut self, message: Value) {
        let text = message.to_string();
        assert!(!text.contains(SECRET), "this is not redacted");
        assert_eq!(text.matches("owner-").count(), text.matches(&self.owner).count(), "this is another's");
        match (message["id"].as_u64(), message.get("method")) {
            (Some(id), None) => {
                let sent = &mut self.sent[id as usize];
                assert!(sent.reply.is_none() && !sent.is_cancelled, "no reply is owed");
                assert!(self.era == Era::Modern || message["result"].get("resultType").is_none());
                sent.reply = Some(message);
            }
            (Some(_), Some(_)) => {
                assert_eq!(self.era, Era::Legacy, "a modern client takes no requests");
                self.questions.push(message);
            }
            (None, _) => {}
        }
    }
}

impl World<'_> {
    pub fn let_clients_read(&mut self) {
        for (at, session) in self.sessions.iter_mut().enumerate() {
            while let Ok(message) = session.inbox.try_recv() {
                let message = value_of(&message);
                self.trace.push(format!("    session {at} gets {:.300}", message.to_string()));
                session.read(message);
            }
        }
    }

    fn input(&mut self, session: usize, input: Input) {
        self.step(Some(Event::Client(SessionId(session as u64), input)));
    }

    /// Opens a session for a new client.
    pub fn open(&mut self, era: Era) -> usize {
        let is_alone = self.dispatcher.cx.options.has_one_client;
        self.open_for(format!("owner-{:03}", if is_alone { 0 } else { self.sessions.len() }), era)
    }

    pub fn open_for(&mut self, owner: String, era: Era) -> usize {
        let (session, (outlet, inbox)) = (self.sessions.len(), Outlet::channel());
        self.trace.push(format!("session {session} opens for {owner}, {era:?}"));
        let opened = Input::Opened {
            caller: Arc::new(Caller::local(
                if session == 0 { Front::Stdio } else { Front::Http },
                Vec::new(),
            )),
            outlet: Some(outlet.clone()),
        };
        let (sent, questions) = (Vec::new(), Vec::new());
        self.sessions.push(Session {
            owner,
            era,
            outlet,
            inbox,
            sent,
            questions,
            released: None,
            is_gone: false,
        });
        self.input(session, opened);
        if era == Era::Legacy {
            self.request(
                session,
                "initialize",
                json!({"protocolVersion": "2025-11-25", "capabilities": able()}),
            );
        }
        session
    }

    /// Returns the request's id. Every other request has an exchange of its own.
    pub fn request(&mut self, session: usize, method: &str, mut params: Value) -> usize {
        let Session { era, outlet, sent, owner, .. } = &mut self.sessions[session];
        let id = sent.len();
        self.trace.push(format!("session {session} sends {id}: {method} {params}"));
        sent.push(Sent {
            method: method.to_owned(),
            params: params.clone(),
            reply: None,
            is_cancelled: false,
        });
        params["_meta"] = match era {
            Era::Legacy => json!({meta::PROGRESS: id}),
            Era::Modern => {
                json!({meta::PROGRESS: id, meta::VERSION: "2026-07-28", meta::CAPABILITIES: able(), meta::LOG_LEVEL: "info", meta::CLIENT: {"name": owner}})
            }
        };
        let via = Via { exchange: (id % 2 == 1).then(|| outlet.clone()), ..Via::default() };
        let settings = &self.dispatcher.cx.config.settings;
        let request =
            ClientRequest::read(Id::from(id as u64), method.to_owned(), object(params), via, None, settings);
        self.input(session, Input::Request(Box::new(request.unwrap())));
        id
    }

    /// Calls `tool` with arguments on which the gate gives `verdict`. Under a wrap, the wrapped tool is called.
    pub fn call(&mut self, session: usize, tool: &str, verdict: &str) -> usize {
        let is_cleared = verdict == "allow";
        let args =
            json!({"errand": self.errands.len(), "owner": self.sessions[session].owner, "verdict": verdict});
        self.errands.push(Errand {
            is_cleared,
            may_run: is_cleared && self.setup.lets_calls_run(),
            has_run: false,
        });
        let params = match self.dispatcher.cx.config.wrapped {
            Some(_) => json!({"name": tool.rsplit('_').next(), "arguments": args}),
            None => json!({"name": "toolfunnel_run_tool", "arguments": {"name": tool, "args": args}}),
        };
        self.request(session, "tools/call", params)
    }

    #[track_caller]
    pub fn reply(&self, session: usize, id: usize) -> &Value {
        self.sessions[session].sent[id].reply.as_ref().expect("there is no reply yet")
    }

    pub fn cancel(&mut self, session: usize, id: usize) {
        self.trace.push(format!("session {session} cancels {id}"));
        self.sessions[session].sent[id].is_cancelled = true;
        let (method, params) = ("notifications/cancelled".to_owned(), object(json!({"requestId": id})));
        self.input(session, Input::Notification(method, params));
    }

    /// Answers a request that the gateway sent to `asked`. An answer from any other session must count for nothing.
    pub fn answer(&mut self, session: usize, (asked, question): (usize, usize), approves: Option<bool>) {
        let question = self.sessions[asked].questions[question].clone();
        self.trace.push(format!("session {session} answers {} with {approves:?}", question["id"]));
        if session == asked && approves == Some(true) {
            self.approve(&question);
        }
        let id = Id::from(question["id"].as_u64().unwrap());
        let open = self.dispatcher.questions.len();
        self.input(session, Input::Answer(id, Ok(object(filled_form(approves)))));
        assert!(session == asked || self.dispatcher.questions.len() == open, "a stranger's answer was taken");
    }

    /// Repeats a request that ended with `input_required`, from the same session or another of the client's.
    pub fn retry(&mut self, session: usize, (asked, id): (usize, usize), approves: Option<bool>) -> usize {
        let result = self.reply(asked, id)["result"].clone();
        let sent = &self.sessions[asked].sent[id];
        let (method, mut params) = (sent.method.clone(), sent.params.clone());
        params["requestState"] = result["requestState"].clone();
        params["inputResponses"] = json!({});
        for (key, question) in result["inputRequests"].as_object().into_iter().flatten() {
            params["inputResponses"][key] = filled_form(approves);
            if approves == Some(true) {
                self.approve(question);
            }
        }
        self.request(session, &method, params)
    }

    /// Clears the errand that a form of the gate's shows.
    fn approve(&mut self, question: &Value) {
        let message = question["params"]["message"].as_str().unwrap_or_default();
        if let Some((start, end)) = message.find('{').zip(message.find("}?")) {
            let arguments: Value = serde_json::from_str(&message[start..=end]).unwrap();
            let errand = &mut self.errands[arguments["errand"].as_u64().unwrap() as usize];
            errand.is_cleared = true;
            errand.may_run |= self.setup.lets_calls_run();
        }
    }

    pub fn end_input(&mut self, session: usize) {
        if self.sessions[session].can_send() {
            self.trace.push(format!("session {session} ends its input"));
            let (guard, released) = Cancel::new();
            self.sessions[session].released = Some(released);
            self.input(session, Input::Ended(guard));
        }
    }

    pub fn disconnect(&mut self, session: usize) {
        self.trace.push(format!("session {session} is gone"));
        self.sessions[session].is_gone = true;
        for sent in &mut self.sessions[session].sent {
            sent.is_cancelled = true;
        }
        self.input(session, Input::Gone);
    }
}

fn able() -> Value {
    json!({"elicitation": {}})
}

fn filled_form(approves: Option<bool>) -> Value {
    json!({"action": "accept", "content": {"approve": approves}})
}
