//! A blocking client for one server: a gateway with no home, wrapped around it.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::{CallOptions, Error, Server, ToolInfo, ToolResult};
use crate::common::Cancel;
use crate::dispatch::Gateway;
use crate::home::{Home, Overrides};
use crate::serve::in_process::{Answerer, InProcess};
use crate::wire::{Json, List, Object, RpcError, content};

/// What a [`Client`] does when its server speaks first.
#[derive(Default)]
pub struct ClientOptions {
    on_list_changed: Option<Box<dyn Fn() + Send>>,
    sampler: Option<Answerer>,
}

impl ClientOptions {
    /// Calls `callback`, on a thread of the client's, when the server says that its tools have changed.
    #[must_use]
    pub fn on_list_changed(self, callback: impl Fn() + Send + 'static) -> ClientOptions {
        ClientOptions { on_list_changed: Some(Box::new(callback)), ..self }
    }

    /// Lets the server sample from your model. `sampler` gets the params of `sampling/createMessage`, and returns
    /// the model's text or the reason for a refusal.
    #[must_use]
    pub fn on_sampling(
        self,
        sampler: impl Fn(Value) -> Result<String, String> + Send + Sync + 'static,
    ) -> ClientOptions {
        let answer = move |method: &str, params: Object| {
            let params = Json::from(params).decode().ok().filter(|_| method == "sampling/createMessage");
            let text = sampler(params.ok_or_else(|| RpcError::unknown_method(method))?)
                .map_err(RpcError::internal)?;
            Ok(Object::of("role", "assistant")
                .with("model", "unknown")
                .with("content", content::text_block(&text)))
        };
        ClientOptions { sampler: Some(Arc::new(answer)), ..self }
    }
}

/// A blocking client for one server, of any revision, over any transport. Threads may share it.
///
/// A server that dies is started again at the next call. Dropping the client stops it.
///
/// ```no_run
/// use toolfunnel::{Client, Server};
///
/// let client = Client::connect(Server::url("docs", "https://mcp.example.com/mcp"))?;
/// for tool in client.tools()? {
///     println!("{}: {}", tool.name, tool.description);
/// }
/// println!("{}", client.call("search", &serde_json::json!({"query": "retries"}))?.text());
/// # Ok::<(), toolfunnel::Error>(())
/// ```
pub struct Client {
    session: InProcess,
    _gateway: Gateway,
}

impl Client {
    /// Starts or reaches `server`, and agrees on a revision with it.
    pub fn connect(server: Server) -> Result<Client, Error> {
        Client::connect_with(server, ClientOptions::default())
    }

    /// [`Client::connect`], with callbacks.
    pub fn connect_with(server: Server, options: ClientOptions) -> Result<Client, Error> {
        let overrides = Overrides { wrapped: Some(server.checked()?), ..Overrides::default() };
        let gateway = super::start(Home::none(), overrides)?;
        let sampling = options.sampler.map(|sampler| ("sampling", sampler));
        let session = InProcess::open(gateway.handle(), super::caller(), sampling)?;
        let on_notice = move |method: &str| match &options.on_list_changed {
            Some(callback) if method == List::Tools.notice() => callback(),
            _ => {}
        };
        session.listen(on_notice).map_err(Error::invalid)?;
        Ok(Client { session, _gateway: gateway })
    }

    /// The name that the server gives itself.
    pub fn server_name(&self) -> String {
        self.session.greeting.object("serverInfo").read("name").unwrap_or_default()
    }

    /// Asks the server for its tools, through all pages.
    pub fn tools(&self) -> Result<Vec<ToolInfo>, Error> {
        let (mut tools, mut names, mut cursor) = (Vec::new(), HashSet::new(), None);
        loop {
            let mut page = self.ask(List::Tools.method(), Object::new().with_some("cursor", cursor))?;
            let (listed, count) = (page.objects("tools"), tools.len());
            let listed = listed.iter().filter_map(|tool| Some(ToolInfo::new(&tool.str("name")?, tool)));
            tools.extend(listed.filter(|tool| names.insert(tool.name.clone())));
            // A page with nothing new shows a cursor that goes round in a circle.
            cursor = page.remove("nextCursor").filter(|cursor| !cursor.is_null() && tools.len() > count);
            if cursor.is_none() {
                return Ok(tools);
            }
        }
    }

    /// Calls a tool. `arguments` must serialize as an object; `&()` stands for none.
    pub fn call(&self, tool: &str, arguments: &impl Serialize) -> Result<ToolResult, Error> {
        self.call_with(tool, arguments, &CallOptions::default())
    }

    /// [`Client::call`], with a timeout or a way to cancel.
    pub fn call_with(
        &self,
        tool: &str,
        arguments: &impl Serialize,
        options: &CallOptions,
    ) -> Result<ToolResult, Error> {
        options.call(&self.session, tool, arguments)
    }

    /// Sends any other request, such as `resources/read` or `prompts/get`, and returns its result.
    pub fn request(&self, method: &str, params: Value) -> Result<Value, Error> {
        let params =
            Json::from(params).to_object().ok_or_else(|| Error::invalid("the params must be an object"))?;
        Json::from(self.ask(method, params)?).decode().map_err(Error::invalid)
    }

    fn ask(&self, method: &str, params: Object) -> Result<Object, Error> {
        Ok(self.session.request(method, params, None, &Cancel::never())?)
    }
}
