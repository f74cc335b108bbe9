//! A lean MCP client that reaches the upstream's tools through any gateway, and checks every answer.

use std::borrow::Cow;
use std::collections::HashSet;
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::Result;

pub const REVISION: &str = "2025-06-18";
pub const MODERN_REVISION: &str = "2026-07-28";

#[derive(Clone, Copy, PartialEq)]
pub enum Era {
    Legacy,
    Modern,
}

pub trait Transport: Send {
    /// Sends a request, at the latest when `receive` would have to wait.
    fn send(&mut self, message: &str) -> Result<()>;
    fn notify(&mut self, message: &str) -> Result<()>;
    /// Replaces `message` with the next one that arrives.
    fn receive(&mut self, message: &mut Vec<u8>) -> Result<()>;
    /// Turns to the messages that answer no request, where those travel apart.
    fn listen(&mut self) -> Result<()> {
        Ok(())
    }
}

/// How a gateway offers the upstream's tools.
enum Route {
    /// Through `toolfunnel_run_tool`.
    RunTool,
    /// Through mcp-compressor's meta-tool, which has this name.
    InvokeTool(String),
    /// Under their own names, after this prefix.
    Prefix(String),
}

pub struct Client {
    transport: Box<dyn Transport>,
    route: Route,
    /// The `_meta` member of a modern client's params.
    meta: Option<String>,
    message: Vec<u8>,
    last_id: u64,
    unanswered: HashSet<u64>,
}

/// What a search gave.
pub struct Found {
    /// Best first.
    pub names: Vec<String>,
    pub bytes: usize,
    pub time: Duration,
}

impl Found {
    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|found| found == name)
    }
}

#[derive(Deserialize)]
struct Message<'a> {
    id: Option<u64>,
    #[serde(borrow)]
    result: Option<Outcome<'a>>,
}

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
struct Outcome<'a> {
    tools: Vec<Tool>,
    #[serde(borrow)]
    content: Vec<Block<'a>>,
    is_error: bool,
}

#[derive(Deserialize)]
struct Tool {
    name: String,
}

#[derive(Deserialize)]
struct Block<'a> {
    #[serde(borrow)]
    text: Cow<'a, str>,
}

impl Outcome<'_> {
    fn says(&self, expected: &str) -> bool {
        !self.is_error && matches!(&self.content[..], [block] if block.text == expected)
    }
}

impl Client {
    /// Shakes hands, and learns from `tools/list` how to reach the upstream.
    pub fn open(transport: Box<dyn Transport>, era: Era) -> Result<Client> {
        let (route, message, unanswered) = (Route::RunTool, Vec::new(), HashSet::new());
        let mut client = Client { transport, route, meta: None, message, last_id: 0, unanswered };
        let identity = json!({"name": "bench", "version": "1"});
        if era == Era::Modern {
            let meta = json!({
                "io.modelcontextprotocol/protocolVersion": MODERN_REVISION,
                "io.modelcontextprotocol/clientCapabilities": {},
                "io.modelcontextprotocol/clientInfo": identity,
            });
            client.meta = Some(format!(r#""_meta":{meta}"#));
        } else {
            let hello = json!({"protocolVersion": REVISION, "capabilities": {}, "clientInfo": identity});
            client.request("initialize", &hello.to_string())?;
            client.reply(|_, _| Some(()))?;
            client.transport.notify(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#)?;
        }
        client.request("tools/list", "{}")?;
        client.route = client.reply(|_, outcome| route_among(&outcome.tools))?.0;
        Ok(client)
    }

    /// Starts an echo of a text that no other call on this connection has.
    pub fn start_echo(&mut self) -> Result<()> {
        self.call("echo", &format!(r#"{{"text":"{}"}}"#, greeting(self.last_id + 1)))
    }

    /// Waits for any echo in flight, and gives the time at which it arrived.
    pub fn finish_echo(&mut self) -> Result<Instant> {
        Ok(self.reply(|id, outcome| outcome.says(&greeting(id)).then_some(()))?.1)
    }

    /// The round trip of one echo.
    pub fn echo(&mut self) -> Result<Duration> {
        let start = Instant::now();
        self.start_echo()?;
        Ok(self.finish_echo()? - start)
    }

    /// The round trip of a call for the upstream's filler text, which must equal `expected`.
    pub fn fill(&mut self, expected: &str) -> Result<Duration> {
        self.round_trip("fill", &json!({"bytes": expected.len()}), expected)
    }

    pub fn echo_text(&mut self, text: &str) -> Result<Duration> {
        self.round_trip("echo", &json!({"text": text}), text)
    }

    fn round_trip(&mut self, tool: &str, arguments: &Value, expected: &str) -> Result<Duration> {
        let (arguments, start) = (arguments.to_string(), Instant::now());
        self.call(tool, &arguments)?;
        Ok(self.reply(|_, outcome| outcome.says(expected).then_some(()))?.1 - start)
    }

    /// The result of any request, and its round trip.
    pub fn ask(&mut self, method: &str, params: &Value) -> Result<(Value, Duration)> {
        let start = Instant::now();
        self.request(method, &params.to_string())?;
        let ((), arrived) = self.reply(|_, _| Some(()))?;
        Ok((serde_json::from_slice::<Value>(&self.message)?["result"].take(), arrived - start))
    }

    /// The first text from a listed tool, and the round trip. The error of a call that fails has that text too.
    pub fn use_tool(&mut self, name: &str, arguments: Value) -> Result<(String, Duration)> {
        let (mut result, time) = self.ask("tools/call", &json!({"name": name, "arguments": arguments}))?;
        match result["content"][0]["text"].take() {
            Value::String(text) if result["isError"] != true => Ok((text, time)),
            text => Err(format!("{name} failed: {:.300}", text.to_string()).into()),
        }
    }

    /// The text from any of ToolFunnel's tools.
    pub fn run(&mut self, id: &str, args: Value) -> Result<String> {
        Ok(self.use_tool("toolfunnel_run_tool", json!({"name": id, "args": args}))?.0)
    }

    /// Whether ToolFunnel's gate stops this call.
    pub fn is_refused(&mut self, id: &str, args: Value) -> Result<bool> {
        match self.run(id, args) {
            Err(error) if error.to_string().contains("refused") => Ok(true),
            outcome => outcome.map(|_| false),
        }
    }

    pub fn search(&mut self, words: &str) -> Result<Found> {
        let (text, time) = self.use_tool("toolfunnel_list_tools", json!({"filter": words}))?;
        let briefs: Vec<Tool> = serde_json::from_str(&text)?;
        Ok(Found { names: briefs.into_iter().map(|brief| brief.name).collect(), bytes: text.len(), time })
    }

    /// Opens the stream of notifications. Over HTTP, no call can follow.
    pub fn listen(&mut self) -> Result<()> {
        self.transport.listen()
    }

    pub fn await_notification(&mut self, method: &str) -> Result<()> {
        while memchr::memmem::find(&self.message, method.as_bytes()).is_none() {
            self.transport.receive(&mut self.message)?;
        }
        Ok(())
    }

    fn call(&mut self, tool: &str, arguments: &str) -> Result<()> {
        let params = match &self.route {
            Route::RunTool => format!(
                r#"{{"name":"toolfunnel_run_tool","arguments":{{"name":"bench_{tool}","args":{arguments}}}}}"#
            ),
            Route::InvokeTool(name) => {
                format!(
                    r#"{{"name":"{name}","arguments":{{"tool_name":"{tool}","tool_input":{arguments}}}}}"#
                )
            }
            Route::Prefix(prefix) => format!(r#"{{"name":"{prefix}{tool}","arguments":{arguments}}}"#),
        };
        self.request("tools/call", &params)
    }

    fn request(&mut self, method: &str, params: &str) -> Result<()> {
        self.last_id += 1;
        let id = self.last_id;
        self.unanswered.insert(id);
        let params = match &self.meta {
            None => params,
            Some(meta) if params == "{}" => &format!("{{{meta}}}"),
            Some(meta) => &format!("{{{meta},{}", &params[1..]),
        };
        self.transport
            .send(&format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"{method}","params":{params}}}"#))
    }

    /// What `accept` makes of the next reply, and when that arrived: checking it is not on the clock.
    fn reply<T>(&mut self, accept: impl FnOnce(u64, Outcome) -> Option<T>) -> Result<(T, Instant)> {
        loop {
            self.transport.receive(&mut self.message)?;
            let arrived = Instant::now();
            let accepted = match serde_json::from_slice(&self.message) {
                Ok(Message { id: None, .. }) => continue,
                Ok(Message { id: Some(id), result: Some(outcome) }) if self.unanswered.remove(&id) => {
                    accept(id, outcome)
                }
                _ => None,
            };
            let wrong =
                || format!("a wrong answer: {:.300}", String::from_utf8_lossy(self.message.trim_ascii()));
            return Ok((accepted.ok_or_else(wrong)?, arrived));
        }
    }
}

fn greeting(id: u64) -> String {
    format!("hello {id}")
}

fn route_among(tools: &[Tool]) -> Option<Route> {
    let ending = |end| tools.iter().find_map(|tool| Some((&tool.name, tool.name.strip_suffix(end)?)));
    (ending("toolfunnel_run_tool").map(|_| Route::RunTool))
        .or_else(|| ending("invoke_tool").map(|(name, _)| Route::InvokeTool(name.clone())))
        .or_else(|| ending("echo").map(|(_, prefix)| Route::Prefix(prefix.to_owned())))
}
