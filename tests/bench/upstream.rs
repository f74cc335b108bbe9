//! The upstream behind every gateway: a stdio MCP server that does as little as it can.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::os::fd::AsFd;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::Result;
use crate::client::REVISION;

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

/// Answers requests until its input ends.
pub fn serve() -> Result<()> {
    let mut input = BufReader::with_capacity(1 << 16, io::stdin().lock());
    // `Stdout` would flush at every line.
    let mut output = BufWriter::new(File::from(io::stdout().as_fd().try_clone_to_owned()?));
    let mut fillers = HashMap::new();
    let mut line = String::new();
    while input.read_line(&mut line)? > 0 {
        if let Request { id: Some(id), method, params } = serde_json::from_str(&line)? {
            write!(output, r#"{{"jsonrpc":"2.0","id":{id},"#)?;
            match (&*method, &*params.name, params.arguments) {
                ("tools/call", "echo", Arguments { text: Some(text), .. }) => {
                    write_text(&mut output, text.get())
                }
                ("tools/call", "fill", Arguments { bytes: Some(bytes), .. }) => {
                    let text = fillers.entry(bytes).or_insert_with(|| json!(filler(bytes)).to_string());
                    write_text(&mut output, text)
                }
                _ => match fixed_result(&method) {
                    Some(result) => write!(output, r#""result":{result}"#),
                    None => write!(output, r#""error":{{"code":-32601,"message":"Method not found"}}"#),
                },
            }?;
            output.write_all(b"}\n")?;
        }
        if !input.buffer().contains(&b'\n') {
            output.flush()?;
        }
        line.clear();
    }
    Ok(())
}

fn write_text(output: &mut impl Write, json: &str) -> io::Result<()> {
    write!(output, r#""result":{{"content":[{{"type":"text","text":{json}}}]}}"#)
}

fn fixed_result(method: &str) -> Option<Value> {
    let tool = |name, description, parameter: &str, kind| {
        let schema =
            json!({"type": "object", "properties": {parameter: {"type": kind}}, "required": [parameter]});
        json!({"name": name, "description": description, "inputSchema": schema})
    };
    Some(match method {
        "initialize" => json!({
            "protocolVersion": REVISION,
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "bench", "version": "1"},
        }),
        "tools/list" => json!({"tools": [
            tool("echo", "Returns the text.", "text", "string"),
            tool("fill", "Returns so many bytes of text.", "bytes", "integer"),
        ]}),
        "ping" => json!({}),
        _ => return None,
    })
}
