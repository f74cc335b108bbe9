//! An MCP server made of Rust closures: a gateway with no home and no meta-tools.

use std::collections::HashMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{Error, ToolResult};
use crate::common::Cancel;
use crate::dispatch::{self, Gateway, Outlet, Via};
use crate::home::given::{AskClient, Code, Given};
use crate::home::offer::{Body, LocalOffer};
use crate::home::register::{Invoke, LocalTool};
use crate::home::{Home, Overrides, jsonc};
use crate::serve::in_process::Unanswered;
use crate::wire::{Json, Malformed, Message, Object, Packet, RpcError, code, content};
use crate::{run, serve};

/// What a closure may fail with. Its text goes to the client.
type Failure = Box<dyn std::error::Error + Send + Sync>;
type Authorizer = dyn Fn(&Request<'_>) -> Result<(), String> + Send + Sync;

/// Serves Rust closures as the tools, resources and prompts of an MCP server, in every revision.
///
/// Calls run side by side, each on a thread of its own. One whose closure panics is answered with error -32603.
///
/// ```
/// use serde_json::json;
/// use toolfunnel::Host;
///
/// #[derive(serde::Deserialize)]
/// struct Greeting {
///     name: String,
/// }
///
/// let schema = json!({"properties": {"name": {"type": "string"}}, "required": ["name"]});
/// let host = Host::new("greeter", "1.0").tool("greet", "Greets someone.", schema, |greeting: Greeting, _| {
///     Ok(format!("Hello, {}!", greeting.name).into())
/// });
///
/// // A server program would end with `host.serve_stdio()`.
/// let connection = host.connect()?;
/// let ask = |message: serde_json::Value| connection.handle(&message.to_string(), |_| {});
/// ask(json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"protocolVersion": "2025-11-25"}}));
/// let call = json!({"name": "greet", "arguments": {"name": "Ada"}});
/// let reply = ask(json!({"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call}));
/// assert!(reply.is_some_and(|reply| reply.contains("Hello, Ada!")));
/// # Ok::<(), toolfunnel::Error>(())
/// ```
#[derive(Clone)]
pub struct Host {
    identity: (String, String),
    tools: Vec<(LocalTool, Code)>,
    offers: Vec<(Object, Code)>,
    authorizer: Option<Arc<Authorizer>>,
}

/// A request that is about to run, for [`Host::authorize`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Request<'a> {
    /// `tools/call`, `resources/read` or `prompts/get`.
    pub method: &'a str,
    /// The name of the tool or prompt, or the URI of the resource.
    pub name: &'a str,
    /// An object, which is empty for a resource.
    pub arguments: Value,
}

/// What a running tool can ask of its caller.
pub struct Context<'a> {
    ask: AskClient<'a>,
    cancel: &'a Cancel,
}

impl Context<'_> {
    /// Puts `prompt` to the client's model, and returns its text. It fails if the client offers no sampling.
    pub fn sample(&self, prompt: &str, max_tokens: usize) -> Result<String, Error> {
        Ok(run::sample(self.ask, prompt, max_tokens).map_err(Unanswered::Error)?)
    }

    /// Whether the caller has given up, so that a long job can stop early.
    pub fn is_cancelled(&self) -> bool {
        self.cancel.is_set()
    }
}

impl Host {
    /// A server with nothing in it yet.
    pub fn new(name: &str, version: &str) -> Host {
        let identity = (name.into(), version.into());
        Host { identity, tools: Vec::new(), offers: Vec::new(), authorizer: None }
    }

    /// Adds a tool. Arguments that do not read as an `A`, and any error of `run`, become a failed result.
    #[must_use]
    pub fn tool<A: DeserializeOwned>(
        mut self,
        name: &str,
        description: &str,
        input_schema: Value,
        run: impl Fn(A, &Context<'_>) -> Result<ToolResult, Failure> + Send + Sync + 'static,
    ) -> Host {
        let (id, summary, input_schema) = (name.into(), description.into(), Some(input_schema.into()));
        let run = move |arguments: &Json, context: &Context<'_>| run(jsonc::parse_entry(arguments)?, context);
        let code = Code(Arc::new(move |arguments, ask, cancel| {
            let result = run(arguments, &Context { ask, cancel });
            Ok(result.map_or_else(|error| content::failure(&error.to_string()), |result| result.0))
        }));
        self.tools.push((LocalTool { id, summary, input_schema, ..LocalTool::default() }, code));
        self
    }

    /// Adds a resource. What `read` returns goes out as text if it is UTF-8, and otherwise as a blob.
    #[must_use]
    pub fn resource<B: AsRef<[u8]>>(
        mut self,
        uri: &str,
        mime_type: &str,
        read: impl Fn() -> Result<B, Failure> + Send + Sync + 'static,
    ) -> Host {
        let item = Object::of("uri", uri).with("mimeType", mime_type);
        let listed = item.clone();
        let read =
            Code(Arc::new(move |_, _, _| Ok(run::resource(&listed, read().map_err(internal)?.as_ref()))));
        self.offers.push((item, read));
        self
    }

    /// Adds a prompt, which is one message of the user's. Each of `arguments` is required.
    #[must_use]
    pub fn prompt(
        mut self,
        name: &str,
        description: &str,
        arguments: &[&str],
        write: impl Fn(HashMap<String, String>) -> Result<String, Failure> + Send + Sync + 'static,
    ) -> Host {
        let arguments =
            Json::from_iter(arguments.iter().map(|name| Object::of("name", *name).with("required", true)));
        let item = Object::of("name", name).with("description", description).with("arguments", arguments);
        let code = Code(Arc::new(move |arguments, _, _| {
            let arguments = read_params(arguments)?;
            Ok(run::prompt(&write(arguments).map_err(internal)?))
        }));
        self.offers.push((item, code));
        self
    }

    /// Puts each request to `authorizer` before its closure runs. An error, or a panic, refuses it.
    #[must_use]
    pub fn authorize(
        self,
        authorizer: impl Fn(&Request<'_>) -> Result<(), String> + Send + Sync + 'static,
    ) -> Host {
        Host { authorizer: Some(Arc::new(authorizer)), ..self }
    }

    /// Serves one client on stdin and stdout, until its input ends and all is answered.
    pub fn serve_stdio(&self) -> Result<(), Error> {
        let gateway = self.start()?;
        let _serving = serve::stdio::start(gateway.handle(), Vec::new()).map_err(Error::invalid)?;
        gateway.wait();
        Ok(())
    }

    /// Opens a session for one client, whose messages you carry yourself.
    pub fn connect(&self) -> Result<Connection, Error> {
        let gateway = self.start()?;
        Ok(Connection { client: gateway.handle().open(super::caller(), None), gateway })
    }

    fn start(&self) -> Result<Gateway, Error> {
        let mut given = Given { plain_server: Some(self.identity.clone()), ..Given::default() };
        for (tool, code) in &self.tools {
            let invoke = Some(Invoke::Code(self.guarded("tools/call", &tool.id, code)));
            let tool = LocalTool { invoke, ..tool.clone() };
            let is_taken =
                LocalTool::is_management(&tool.id) || given.tools.iter().any(|other| other.id == tool.id);
            let checked = if is_taken { Err("that name is taken".into()) } else { tool.check() };
            checked.map_err(|cause| Error::Invalid(format!("the tool {:?}: {cause}", tool.id)))?;
            given.tools.push(Arc::new(tool));
        }
        for (item, code) in &self.offers {
            let mut offer =
                LocalOffer::new(item.clone(), Body::Code(code.clone())).map_err(Error::invalid)?;
            offer.body = Body::Code(self.guarded(offer.list.use_method(), &offer.key, code));
            given.offers.push(Arc::new(offer));
        }
        super::start(Home::none(), Overrides { given: Some(given), ..Overrides::default() })
    }

    /// `code`, behind the authorizer if there is one.
    fn guarded(&self, method: &'static str, name: &str, code: &Code) -> Code {
        let Some(authorizer) = self.authorizer.clone() else { return code.clone() };
        let (name, code) = (name.to_owned(), code.clone());
        Code(Arc::new(move |json, ask, cancel| {
            let arguments = read_params(json)?;
            match authorizer(&Request { method, name: &name, arguments }) {
                Ok(()) => code.0(json, ask, cancel),
                Err(reason) => content::refusal(method, code::REFUSED, &reason),
            }
        }))
    }
}

fn read_params<T: DeserializeOwned>(params: &Json) -> Result<T, RpcError> {
    jsonc::parse_entry(params).map_err(|cause| RpcError::invalid_params(cause.to_string()))
}

fn internal(failure: Failure) -> RpcError {
    RpcError::internal(failure.to_string())
}

/// One client's session with a [`Host`], over no transport. Threads may share it.
pub struct Connection {
    client: dispatch::Client,
    gateway: Gateway,
}

impl Connection {
    /// Takes one JSON-RPC message or batch from the client, and returns the response if it has one.
    ///
    /// Until then, `send` gets what the host says on the way, such as a sampling request. The client's answer comes
    /// back through this method too, from within `send` or from another thread.
    pub fn handle(&self, message: &str, mut send: impl FnMut(&str)) -> Option<String> {
        let (bounds, (exchange, messages)) =
            (self.gateway.handle().last_config().settings.limits.bounds(), Outlet::channel());
        let packet = match message.as_bytes() {
            bytes if bytes.len() > bounds.bytes => Err(Malformed::too_large(&bytes[..1024], bounds.bytes)),
            bytes => Packet::decode(bytes, bounds.nesting),
        };
        let is_batch = self.client.send_packet(packet, Via { exchange: Some(exchange), ..Via::default() });
        let mut responses = Vec::new();
        for message in messages {
            match message {
                Message::Response { .. } => responses.push(message.to_json()),
                _ => send(message.to_json().text()),
            }
        }
        let reply = if is_batch && !responses.is_empty() { Some(responses.into()) } else { responses.pop() };
        reply.map(|reply| reply.to_string())
    }
}
