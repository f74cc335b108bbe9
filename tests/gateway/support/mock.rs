//! The scriptable upstream. Over stdio it is this test binary, started again.
//!
//! Its script is an object, all of whose keys are optional:
//!
//! | Key | Meaning |
//! |---|---|
//! | `era` | `legacy` (the default), `modern` or `both` |
//! | `revision`, `capabilities`, `instructions` | what it greets with |
//! | `tools`, `prompts`, `resources`, `resourceTemplates` | its lists; a tool may be just a name. By default it has the tool `do` |
//! | `pageSize`, `stuckCursor` | how it pages |
//! | `on` | steps to take for a method, in place of its usual answer; `start` is taken before anything is read |
//!
//! A tool call takes the `steps` in its arguments. Unless one of them answers, the result is a text block with
//! `{name, arguments, answers, calls, pid, cwd, env}`. Each step is an object with one of these keys:
//!
//! | Step | What it does |
//! |---|---|
//! | `result`, `error` | answers with the value |
//! | `raw`, `stderr` | prints the text, with `$ID` replaced by the request's id |
//! | `notify` | sends `{method, params}` |
//! | `progress` | reports that much |
//! | `ask` | puts `{method, params}` to the client, in the way of its era, and notes the answer |
//! | `wait`, `signal` | waits until, or says that, the named point is reached |
//! | `waitForFile` | waits until the path exists |
//! | `set` | changes keys of the script |
//! | `silent`, `exit` | gives no answer; ends the process with that code |

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, Write};
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex};

use super::{Value, eventually, json, merged};

const SCRIPT: &str = "MOCK_SCRIPT";
const VERSION: &str = "io.modelcontextprotocol/protocolVersion";

/// The `command`, `args` and `env` of a mock. The test harness prints to stdout, so messages go by descriptor 3.
pub fn launch(script: &Path) -> Value {
    let line = r#"exec "$0" --exact support::mock::serve --ignored --nocapture 3>&1 >/dev/null"#;
    // In a sandbox it may write its log only if that exists and is among its arguments.
    let log = script.with_extension("log");
    File::options().create(true).append(true).open(&log).unwrap();
    json!({"command": "sh", "args": ["-c", line, std::env::current_exe().unwrap(), log], "env": {SCRIPT: script}})
}

#[test]
#[ignore = "not a test: the mock upstream's entry point"]
fn serve() {
    let Some(path) = std::env::var_os(SCRIPT) else { return };
    let mock = Mock::new(serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap());
    let stdout = Mutex::new(File::options().write(true).open("/dev/fd/3").unwrap());
    let send: Speak = Arc::new(move |text| drop(stdout.lock().unwrap().write_all(text.as_bytes())));
    mock.note(&json!({"started": std::process::id()}).to_string());
    mock.take_steps(&mock.script("on")["start"], &Value::Null, &send);
    for line in std::io::stdin().lock().lines().map_while(Result::ok) {
        if let Some(request) = mock.hear(&line) {
            let (mock, send) = (Arc::clone(&mock), Arc::clone(&send));
            std::thread::spawn(move || mock.answer(&request, &send));
        }
    }
    std::process::exit(0);
}

/// Takes one message and its line end.
pub type Speak = Arc<dyn Fn(&str) + Send + Sync>;

pub struct Mock {
    script: Mutex<Value>,
    /// Points that were reached, and answers by the id of their request.
    events: Mutex<HashMap<String, Value>>,
    changed: Condvar,
    calls: Mutex<u64>,
}

impl Mock {
    pub fn new(script: Value) -> Arc<Mock> {
        let capabilities = json!({"tools": {"listChanged": true}});
        let script = merged(json!({"era": "legacy", "tools": ["do"], "capabilities": capabilities}), script);
        Arc::new(Mock {
            script: Mutex::new(script),
            events: Mutex::default(),
            changed: Condvar::new(),
            calls: Mutex::new(0),
        })
    }

    /// Notes a message. If it is a request, it comes back to be answered.
    pub fn hear(&self, line: &str) -> Option<Value> {
        self.note(line);
        let message: Value = serde_json::from_str(line).unwrap();
        if message.get("method").is_none() {
            self.reach(
                &message["id"].to_string(),
                message.get("result").unwrap_or(&message["error"]).clone(),
            );
        }
        Some(message).filter(|message| message.get("method").is_some() && message.get("id").is_some())
    }

    /// May wait for other messages, so each request needs a thread of its own.
    pub fn answer(&self, request: &Value, send: &Speak) {
        let (method, params) = (request["method"].as_str().unwrap(), &request["params"]);
        let scripted = self.script("on")[method].clone();
        let steps = if scripted.is_array() { &scripted } else { &params["arguments"]["steps"] };
        if let Some(answers) = self.take_steps(steps, request, send) {
            match self.usual_result(request, answers) {
                Ok(result) => respond(request, "result", result, send),
                Err(error) => respond(request, "error", error, send),
            }
        }
        if method == "subscriptions/listen" {
            let acknowledged = json!({"notifications": params["notifications"], "_meta": {"io.modelcontextprotocol/subscriptionId": request["id"]}});
            emit(json!({"method": "notifications/subscriptions/acknowledged", "params": acknowledged}), send);
        }
    }

    /// The answers to its questions, or `None` if the request needs no further response.
    fn take_steps(&self, steps: &Value, request: &Value, send: &Speak) -> Option<Vec<Value>> {
        let params = &request["params"];
        // A modern server picks up where its state says.
        let (done, mut answers): (usize, Vec<Value>) = params["requestState"]
            .as_str()
            .and_then(|state| serde_json::from_str(state).ok())
            .unwrap_or_default();
        answers.extend(params["inputResponses"].get("question").cloned());
        for (at, step) in steps.as_array().into_iter().flatten().enumerate().skip(done) {
            let (kind, value) = step.as_object().unwrap().iter().next().unwrap();
            let text = value.as_str().unwrap_or_default().replace("$ID", &request["id"].to_string());
            match kind.as_str() {
                "result" | "error" => {
                    respond(request, kind, value.clone(), send);
                    return None;
                }
                "raw" => send(&text),
                "stderr" => eprintln!("{text}"),
                "notify" => emit(value.clone(), send),
                "progress" => {
                    let params =
                        json!({"progressToken": params["_meta"]["progressToken"], "progress": value});
                    emit(json!({"method": "notifications/progress", "params": params}), send);
                }
                "ask" if is_modern(request) => {
                    let state = json!([at + 1, answers]).to_string();
                    let result = json!({"resultType": "input_required", "requestState": state, "inputRequests": {"question": value}});
                    respond(request, "result", result, send);
                    return None;
                }
                "ask" => {
                    let id = json!(format!("{}-{at}", request["id"]));
                    emit(merged(value.clone(), json!({"id": id})), send);
                    answers.push(self.wait_for(&id.to_string()));
                }
                "wait" => drop(self.wait_for(&text)),
                "signal" => self.reach(&text, Value::Null),
                "waitForFile" => eventually(&text, || Path::new(&text).exists().then_some(())),
                "set" => {
                    let mut script = self.script.lock().unwrap();
                    *script = merged(script.take(), value.clone());
                }
                "silent" => return None,
                "exit" => std::process::exit(value.as_i64().unwrap() as i32),
                other => panic!("unknown step {other}"),
            }
        }
        (request["method"] != "subscriptions/listen").then_some(answers)
    }

    fn usual_result(&self, request: &Value, answers: Vec<Value>) -> Result<Value, Value> {
        let (method, params) = (request["method"].as_str().unwrap(), &request["params"]);
        let info = json!({"name": "mock", "version": "7"});
        let mut greeting = json!({"capabilities": self.script("capabilities")});
        if let Value::String(instructions) = self.script("instructions") {
            greeting["instructions"] = instructions.into();
        }
        let revision =
            |usual: &Value| Some(self.script("revision")).filter(Value::is_string).unwrap_or(usual.clone());
        Ok(match (method, self.script("era").as_str().unwrap()) {
            (_, "modern") if !is_modern(request) => {
                return Err(
                    json!({"code": -32022, "message": "modern only", "data": {"supported": [revision(&json!("2026-07-28"))]}}),
                );
            }
            ("initialize", _) => merged(
                greeting,
                json!({"protocolVersion": revision(&params["protocolVersion"]), "serverInfo": info}),
            ),
            ("server/discover", "modern" | "both") => merged(
                greeting,
                json!({"supportedVersions": [revision(&json!("2026-07-28"))], "_meta": {"io.modelcontextprotocol/serverInfo": info}}),
            ),
            ("tools/list", _) => self.page("tools", params),
            ("prompts/list", _) => self.page("prompts", params),
            ("resources/list", _) => self.page("resources", params),
            ("resources/templates/list", _) => self.page("resourceTemplates", params),
            ("prompts/get", _) => {
                json!({"messages": [{"role": "user", "content": {"type": "text", "text": params.to_string()}}]})
            }
            ("resources/read", _) => {
                json!({"contents": [{"uri": params["uri"], "text": format!("read {}", params["uri"])}]})
            }
            ("completion/complete", _) => json!({"completion": {"values": [params["ref"].to_string()]}}),
            ("logging/setLevel" | "resources/subscribe" | "resources/unsubscribe" | "ping", _) => json!({}),
            ("tools/call", _) => {
                let mut calls = self.calls.lock().unwrap();
                *calls += 1;
                let (cwd, env) = (std::env::current_dir().ok(), std::env::vars().collect::<HashMap<_, _>>());
                let facts = json!({"name": params["name"], "arguments": params["arguments"], "answers": answers, "calls": *calls, "pid": std::process::id(), "cwd": cwd, "env": env});
                json!({"content": [{"type": "text", "text": facts.to_string()}]})
            }
            _ => return Err(json!({"code": -32601, "message": "the mock has no such method"})),
        })
    }

    fn page(&self, list: &str, params: &Value) -> Value {
        let whole = |item: &Value| {
            if item.is_string() {
                json!({"name": item, "inputSchema": {"type": "object"}})
            } else {
                item.clone()
            }
        };
        let items: Vec<Value> = self.script(list).as_array().into_iter().flatten().map(whole).collect();
        let start = params["cursor"].as_str().map_or(0, |cursor| cursor.parse().unwrap());
        let end = self
            .script("pageSize")
            .as_u64()
            .map_or(items.len(), |size| items.len().min(start + size as usize));
        let next =
            if self.script("stuckCursor") == true { Some(0) } else { (end < items.len()).then_some(end) };
        merged(
            json!({list: items[start..end]}),
            next.map_or(json!({}), |next| json!({"nextCursor": next.to_string()})),
        )
    }

    fn script(&self, key: &str) -> Value {
        self.script.lock().unwrap()[key].clone()
    }

    fn note(&self, line: &str) {
        let log =
            self.script("log").as_str().map(|path| File::options().create(true).append(true).open(path));
        log.into_iter().flatten().for_each(|mut log| log.write_all(format!("{line}\n").as_bytes()).unwrap());
    }

    fn reach(&self, name: &str, value: Value) {
        self.events.lock().unwrap().insert(name.to_owned(), value);
        self.changed.notify_all();
    }

    fn wait_for(&self, name: &str) -> Value {
        self.changed.wait_while(self.events.lock().unwrap(), |events| !events.contains_key(name)).unwrap()
            [name]
            .clone()
    }
}

fn is_modern(request: &Value) -> bool {
    request["params"]["_meta"][VERSION].is_string()
}

fn emit(message: Value, send: &Speak) {
    send(&format!("{}\n", merged(json!({"jsonrpc": "2.0"}), message)));
}

fn respond(request: &Value, kind: &str, mut body: Value, send: &Speak) {
    if kind == "result" && is_modern(request) {
        body = merged(json!({"resultType": "complete"}), body);
    }
    emit(json!({"id": request["id"], kind: body}), send);
}
