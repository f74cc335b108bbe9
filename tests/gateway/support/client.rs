//! An MCP client that shows a test every message.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

use crossbeam_channel::Receiver;

use super::{DEADLINE, Value, eventually, json, merged};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Era {
    Legacy,
    Modern,
}

impl Era {
    pub const BOTH: [Era; 2] = [Era::Legacy, Era::Modern];

    pub fn revision(self) -> &'static str {
        if self == Era::Legacy { "2025-11-25" } else { "2026-07-28" }
    }
}

/// A response, parsed and as it was written.
#[derive(Clone, Debug)]
pub struct Reply {
    pub json: Value,
    pub line: String,
}

impl Reply {
    #[track_caller]
    pub fn result(&self) -> &Value {
        self.json.get("result").unwrap_or_else(|| panic!("no result in {:.2000}", self.line))
    }

    #[track_caller]
    pub fn code(&self) -> i64 {
        self.json["error"]["code"].as_i64().unwrap_or_else(|| panic!("no error in {:.2000}", self.line))
    }

    fn text(&self) -> String {
        let blocks = self.json["result"]["content"].as_array().into_iter().flatten();
        let texts =
            blocks.filter_map(|block| block["text"].as_str()).chain(self.json["error"]["message"].as_str());
        texts.collect::<Vec<_>>().join("\n")
    }

    /// The text of a tool result that is no failure.
    #[track_caller]
    pub fn ok(&self) -> String {
        assert!(
            self.result()["isError"] != true && self.result()["content"].is_array(),
            "{:.2000}",
            self.line
        );
        self.text()
    }

    /// The first block of a successful tool result, as JSON.
    #[track_caller]
    pub fn parsed(&self) -> Value {
        self.ok();
        serde_json::from_str(self.result()["content"][0]["text"].as_str().unwrap()).unwrap()
    }

    /// The text of a failed tool result, or of an error.
    #[track_caller]
    pub fn failed(&self) -> String {
        assert!(
            self.json["result"]["isError"] == true || self.json.get("error").is_some(),
            "{:.2000}",
            self.line
        );
        self.text()
    }
}

pub struct Client {
    /// Each write is one message and its line end.
    output: Option<Box<dyn Write + Send>>,
    input: Receiver<String>,
    /// What has come and has not been asked for yet.
    unread: VecDeque<Reply>,
    /// The `_meta` of every modern request.
    terms: Option<Value>,
    /// The result of `initialize` or `server/discover`.
    pub greeting: Value,
    last_id: u64,
    process: Option<Child>,
    stderr: Arc<Mutex<String>>,
}

impl Client {
    /// A client on any transport. `input` carries one message at a time.
    pub fn over(output: impl Write + Send + 'static, input: Receiver<String>) -> Client {
        let (unread, stderr) = (VecDeque::new(), Arc::default());
        Client {
            output: Some(Box::new(output)),
            input,
            unread,
            terms: None,
            greeting: Value::Null,
            last_id: 100,
            process: None,
            stderr,
        }
    }

    /// Starts a gateway, and says nothing to it yet.
    pub fn launch(command: &mut Command) -> Client {
        let mut process =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let (stdout, stderr) = (process.stdout.take().unwrap(), process.stderr.take().unwrap());
        let (lines, input) = crossbeam_channel::unbounded();
        std::thread::spawn(move || {
            BufReader::new(stdout).lines().map_while(Result::ok).try_for_each(|line| lines.send(line))
        });
        let mut client = Client::over(process.stdin.take().unwrap(), input);
        let notes = Arc::clone(&client.stderr);
        std::thread::spawn(move || {
            BufReader::new(stderr)
                .lines()
                .map_while(Result::ok)
                .for_each(|line| *notes.lock().unwrap() += &(line + "\n"))
        });
        client.process = Some(process);
        client
    }

    /// Opens as a client of `revision` would.
    pub fn greeting(self, revision: &str, capabilities: Value) -> Client {
        self.greeting_as("tests", revision, capabilities)
    }

    pub fn greeting_as(mut self, name: &str, revision: &str, capabilities: Value) -> Client {
        let info = json!({"name": name, "version": "1"});
        let greeting = if revision == Era::Modern.revision() {
            self.terms = Some(json!({
                "io.modelcontextprotocol/protocolVersion": revision,
                "io.modelcontextprotocol/clientCapabilities": capabilities,
                "io.modelcontextprotocol/clientInfo": info,
            }));
            self.request("server/discover", json!({}))
        } else {
            let greeting = self.request(
                "initialize",
                json!({"protocolVersion": revision, "capabilities": capabilities, "clientInfo": info}),
            );
            self.notify("notifications/initialized", json!({}));
            greeting
        };
        self.greeting = greeting.result().clone();
        self
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        let output = self.output.as_mut().unwrap();
        output.write_all(bytes).and_then(|()| output.flush()).unwrap();
    }

    pub fn send(&mut self, message: impl std::fmt::Display) {
        self.send_bytes(format!("{message}\n").as_bytes());
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    /// Answers a request of the gateway's.
    pub fn answer(&mut self, request: &Value, result: Value) {
        self.send(json!({"jsonrpc": "2.0", "id": request["id"], "result": result}));
    }

    /// Sends a request and returns its id.
    pub fn begin(&mut self, method: &str, mut params: Value) -> u64 {
        if let Some(terms) = &self.terms {
            params["_meta"] = merged(terms.clone(), params["_meta"].take());
        }
        self.last_id += 1;
        self.send(json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    pub fn begin_run(&mut self, tool: &str, args: Value) -> u64 {
        self.begin("tools/call", Client::running(tool, args))
    }

    /// The params that run `tool` through the meta-tool.
    pub fn running(tool: &str, args: Value) -> Value {
        json!({"name": "toolfunnel_run_tool", "arguments": {"name": tool, "args": args}})
    }

    /// The first unread message that is wanted.
    #[track_caller]
    pub fn receive(&mut self, is_wanted: impl Fn(&Value) -> bool) -> Reply {
        let mut looked_at = 0;
        loop {
            if let Some(at) = self.unread.iter().skip(looked_at).position(|message| is_wanted(&message.json))
            {
                return self.unread.remove(looked_at + at).unwrap();
            }
            looked_at = self.unread.len();
            let Ok(line) = self.input.recv_timeout(DEADLINE) else {
                panic!(
                    "the message did not come.\nUnread: {:.4000}\nStderr: {}",
                    format!("{:?}", self.unread()),
                    self.stderr()
                );
            };
            let json = serde_json::from_str(&line).unwrap_or_else(|error| panic!("{error}: {line:.2000}"));
            self.unread.push_back(Reply { json, line });
        }
    }

    #[track_caller]
    pub fn reply(&mut self, id: impl Into<Value>) -> Reply {
        let id = id.into();
        self.receive(|message| message["id"] == id && message.get("method").is_none())
    }

    /// The next notification or request of `method`.
    #[track_caller]
    pub fn next(&mut self, method: &str) -> Value {
        self.receive(|message| message["method"] == method).json
    }

    /// What came before the last message that was asked for, and was passed over.
    pub fn unread(&self) -> Vec<&str> {
        self.unread.iter().map(|message| message.line.as_str()).collect()
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Reply {
        let id = self.begin(method, params);
        self.reply(id)
    }

    /// Makes a tool call, and answers each `{method, params}` that it is asked, in the way of this client's era.
    #[track_caller]
    pub fn converse(&mut self, call: Value, mut answer: impl FnMut(&Value) -> Value) -> Reply {
        let mut id = self.begin("tools/call", call.clone());
        loop {
            let is_question =
                |message: &Value| message.get("method").is_some() && message.get("id").is_some();
            let reply = self.receive(|message| is_question(message) || message["id"] == id);
            let result = &reply.json["result"];
            if is_question(&reply.json) {
                self.answer(&reply.json, answer(&reply.json));
            } else if let Some(questions) = result["inputRequests"].as_object() {
                let responses: Value =
                    questions.iter().map(|(key, question)| (key.clone(), answer(question))).collect();
                let round = json!({"requestState": result["requestState"], "inputResponses": responses});
                id = self.begin("tools/call", merged(call.clone(), round));
            } else {
                return reply;
            }
        }
    }

    /// The next message, for one that `serde_json` could not hold.
    pub fn receive_line(&mut self) -> String {
        self.input.recv_timeout(DEADLINE).unwrap()
    }

    /// Calls a tool by its own name.
    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Reply {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// Runs a tool through the meta-tool.
    #[track_caller]
    pub fn run(&mut self, tool: &str, args: Value) -> Reply {
        self.request("tools/call", Client::running(tool, args))
    }

    /// The ids that `toolfunnel_list_tools` gives.
    #[track_caller]
    pub fn search(&mut self, words: &str) -> Vec<String> {
        strings(&self.call("toolfunnel_list_tools", json!({"filter": words})).parsed(), "id")
    }

    /// The names in `tools/list`.
    #[track_caller]
    pub fn listed(&mut self) -> Vec<String> {
        strings(&self.request("tools/list", json!({})).result()["tools"], "name")
    }

    pub fn stderr(&self) -> String {
        self.stderr.lock().unwrap().clone()
    }

    #[track_caller]
    pub fn await_stderr(&self, part: &str) -> String {
        eventually(part, || Some(self.stderr()).filter(|stderr| stderr.contains(part)))
    }

    pub fn pid(&self) -> u64 {
        self.process.as_ref().unwrap().id().into()
    }

    pub fn end_input(&mut self) {
        self.output = None;
    }

    #[track_caller]
    pub fn exit(&mut self) -> ExitStatus {
        eventually("the gateway's exit", || self.process.as_mut().unwrap().try_wait().unwrap())
    }
}

fn strings(items: &Value, key: &str) -> Vec<String> {
    items.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap().to_owned()).collect()
}

impl Drop for Client {
    fn drop(&mut self) {
        if let Some(process) = &mut self.process {
            let _ = process.kill();
            let _ = process.wait();
        }
    }
}
