//! A client in this process, for the CLI, the console and the library. Its calls take the same path as all others.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use crossbeam_channel::select;

use crate::common::{Cancel, workers};
use crate::dispatch::{Client, Handle, Outlet, Via};
use crate::gate::Caller;
use crate::wire::{Json, Malformed, Message, Object, Outcome, Revision, RpcError, code, meta, scan};

/// Answers a request of the gateway's, given its method and params.
pub type Answerer = Arc<dyn Fn(&str, Object) -> Outcome + Send + Sync>;

#[derive(Debug)]
pub enum Unanswered {
    Error(RpcError),
    TimedOut,
    Cancelled,
    Stopped,
}

impl std::fmt::Display for Unanswered {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Unanswered::Error(error) => &error.message,
            Unanswered::TimedOut => "the request timed out",
            Unanswered::Cancelled => "the request was cancelled",
            Unanswered::Stopped => "the gateway has stopped",
        })
    }
}

impl std::error::Error for Unanswered {}

pub struct InProcess {
    handle: Handle,
    client: Arc<Client>,
    answerer: Option<Answerer>,
    last_id: AtomicU64,
    /// The result of `initialize`.
    pub greeting: Object,
}

impl InProcess {
    /// `serving` names the one client capability that there is an answerer for, such as `elicitation`.
    pub fn open(
        handle: &Handle,
        caller: Caller,
        serving: Option<(&'static str, Answerer)>,
    ) -> Result<InProcess, Unanswered> {
        let (capability, answerer) = serving.unzip();
        let (client, last_id) = (Arc::new(handle.open(caller, None)), AtomicU64::new(0));
        let mut session =
            InProcess { handle: handle.clone(), client, answerer, last_id, greeting: Object::new() };
        let capabilities = capability.map(|name| Object::of(name, Object::new())).unwrap_or_default();
        let hello = Object::of("protocolVersion", Revision::LAST_LEGACY.as_str())
            .with("capabilities", capabilities)
            .with("clientInfo", handle.last_config().settings.client_info());
        session.greeting = session.request("initialize", hello, None, &Cancel::never())?;
        session.client.send(Ok(Message::initialized()), Via::default());
        Ok(session)
    }

    /// From now on, gives the method of each notification that belongs to no request to `on_notice`.
    pub fn listen(&self, on_notice: impl Fn(&str) + Send + 'static) -> std::io::Result<()> {
        let ((outlet, messages), client, answerer) =
            (Outlet::channel(), Arc::downgrade(&self.client), self.answerer.clone());
        self.client.attach(outlet);
        // As a job, since a panic in the program's own callback must not end the program.
        workers::run(move || {
            for message in messages {
                match (message, client.upgrade()) {
                    (Message::Notification { method, .. }, _) => on_notice(&method),
                    (question, Some(client)) => answer(&client, answerer.as_ref(), question),
                    (_, None) => {}
                }
            }
        })
    }

    /// Runs a tool by its own name.
    pub fn call(
        &self,
        tool: &str,
        arguments: Json,
        timeout: Option<Duration>,
        cancel: &Cancel,
    ) -> Result<Object, Unanswered> {
        // Progress keeps a long call from timing out upstream.
        let params = Object::of("name", tool).with("_meta", Object::of(meta::PROGRESS, 0u64));
        let nesting = self.handle.last_config().settings.limits.nesting;
        if scan::nests_deeper(arguments.text(), nesting) {
            return Err(Unanswered::Error(Malformed::too_deep(b"", nesting).error));
        }
        self.request("tools/call", params.with("arguments", arguments), timeout, cancel)
    }

    pub fn request(
        &self,
        method: &str,
        params: Object,
        timeout: Option<Duration>,
        cancel: &Cancel,
    ) -> Result<Object, Unanswered> {
        if cancel.is_set() {
            return Err(Unanswered::Cancelled);
        }
        let (id, (exchange, messages)) = (self.last_id.fetch_add(1, Ordering::Relaxed), Outlet::channel());
        // Looks at the config files, so that the request is not judged by an older policy.
        self.handle.config();
        let via = Via { exchange: Some(exchange), ..Via::default() };
        self.client.send(Ok(Message::request(id, method, params)), via);
        let deadline = timeout.map_or_else(crossbeam_channel::never, crossbeam_channel::after);
        let given_up = loop {
            select! {
                recv(messages) -> message => match message {
                    Ok(Message::Response { outcome, .. }) => return outcome.map_err(Unanswered::Error),
                    Ok(other) => answer(&self.client, self.answerer.as_ref(), other),
                    Err(_) => return Err(Unanswered::Stopped),
                },
                recv(deadline) -> _ => break Unanswered::TimedOut,
                recv(cancel.signal()) -> _ => break Unanswered::Cancelled,
            }
        };
        self.client.send(Ok(Message::cancellation(id, &given_up.to_string())), Via::default());
        Err(given_up)
    }
}

fn answer(client: &Client, answerer: Option<&Answerer>, message: Message) {
    if let Message::Request { id, method, params } = message {
        let refusal = || Err(RpcError::new(code::METHOD_NOT_FOUND, "this client answers no questions"));
        let outcome = answerer.map_or_else(refusal, |answerer| answerer(&method, params));
        client.send(Ok(Message::response(id, outcome)), Via::default());
    }
}
