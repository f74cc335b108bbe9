//! The upstream behind every gateway: a stdio MCP server that does as little as it can.

use std::borrow::Cow;
use std::collections::HashMap;
use std::env;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::fd::AsFd;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::Result;
use crate::client::{MODERN_REVISION, REVISION};

pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Cow<'a, str>,
    #[serde(default)]
    params: Params<'a>,
}

#[derive(Deserialize, Default)]
#[serde(default)]
struct Params<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    arguments: Arguments<'a>,
}

#[derive(Deserialize, Default)]
struct Arguments<'a> {
    #[serde(borrow)]
    text: Option<&'a RawValue>,
    bytes: Option<usize>,
}

/// `bytes` of text with the line breaks and quotes that JSON must escape in a real file.
pub fn filler(bytes: usize) -> String {
    let lines = (0..)
        .map(|number| format!("Line {number} of a \"large\" result, about as long as a line of code.\n"));
    lines.flat_map(String::into_bytes).take(bytes).map(char::from).collect()
}

/// The entry of `mcp/expose.json` that starts this server with the flags of [`serve`].
pub fn entry(id: &str, flags: &[&str]) -> Result<Value> {
    Ok(json!({"id": id, "command": env::current_exe()?, "args": ([&["upstream"], flags].concat())}))
}

/// Answers requests until its input ends. With `--modern` it speaks that era alone, and with `--tools FILE` it
/// lists the array in that file.
pub fn serve() -> Result<()> {
    let tools = env::args().skip_while(|flag| flag != "--tools").nth(1);
    let mut upstream =
        Upstream { is_modern: env::args().any(|flag| flag == "--modern"), tools, ..Upstream::default() };
    let mut input = BufReader::with_capacity(1 << 16, io::stdin().lock());
    // `Stdout` would flush at every line.
    let mut output = BufWriter::new(File::from(io::stdout().as_fd().try_clone_to_owned()?));
    let mut line = String::new();
    while input.read_line(&mut line)? > 0 {
        upstream.answer(&line, &mut output)?;
        if !input.buffer().contains(&b'\n') {
            output.flush()?;
        }
        line.clear();
    }
    Ok(())
}

#[derive(Default)]
pub struct Upstream {
    is_modern: bool,
    tools: Option<String>,
    fillers: HashMap<usize, String>,
}

impl Upstream {
    /// Writes a line in reply to a request, and nothing for a notification.
    pub fn answer(&mut self, message: &str, output: &mut impl Write) -> Result<()> {
        let Request { id: Some(id), method, params } = serde_json::from_str(message)? else { return Ok(()) };
        let kind = if self.is_modern { r#""resultType":"complete","# } else { "" };
        let text = match (&*method, &*params.name, params.arguments) {
            ("tools/call", "echo", Arguments { text: Some(text), .. }) => text.get(),
            ("tools/call", "fill", Arguments { bytes: Some(bytes), .. }) => {
                self.fillers.entry(bytes).or_insert_with(|| json!(filler(bytes)).to_string())
            }
            _ => {
                let outcome = match self.other_result(&method)? {
                    Some(result) => format!(r#""result":{result}"#),
                    None => r#""error":{"code":-32601,"message":"Method not found"}"#.to_owned(),
                };
                return Ok(writeln!(output, r#"{{"jsonrpc":"2.0","id":{id},{outcome}}}"#)?);
            }
        };
        Ok(writeln!(
            output,
            r#"{{"jsonrpc":"2.0","id":{id},"result":{{{kind}"content":[{{"type":"text","text":{text}}}]}}}}"#
        )?)
    }

    fn other_result(&self, method: &str) -> Result<Option<String>> {
        let mut result = match (method, &self.tools) {
            ("initialize", _) if !self.is_modern => json!({
                "protocolVersion": REVISION,
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "bench", "version": "1"},
            }),
            ("server/discover", _) if self.is_modern => {
                json!({"supportedVersions": [MODERN_REVISION], "capabilities": {"tools": {}}})
            }
            ("tools/list", Some(file)) => {
                return Ok(Some(format!(r#"{{"tools":{}}}"#, fs::read_to_string(file)?)));
            }
            ("tools/list", None) => json!({"tools": [
                tool("echo", "Returns the text.", "text", "string"),
                tool("fill", "Returns so many bytes of text.", "bytes", "integer"),
            ]}),
            ("ping", _) => json!({}),
            _ => return Ok(None),
        };
        if self.is_modern {
            result["resultType"] = json!("complete");
            result["ttlMs"] = json!(3_600_000);
            result["cacheScope"] = json!("public");
        }
        Ok(Some(result.to_string()))
    }
}

/// The definition of a tool with one parameter.
pub fn tool(name: &str, description: &str, parameter: &str, kind: &str) -> Value {
    let schema =
        json!({"type": "object", "properties": {parameter: {"type": kind}}, "required": [parameter]});
    json!({"name": name, "description": description, "inputSchema": schema, "annotations": {"readOnlyHint": true}})
}
