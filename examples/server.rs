//! An MCP server on stdin and stdout: `cargo run --example server`.

use serde_json::json;
use toolfunnel::{Error, Host};

#[derive(serde::Deserialize)]
struct Text {
    text: String,
}

/// The `client` example runs this too.
pub fn main() -> Result<(), Error> {
    let schema = json!({"properties": {"text": {"type": "string"}}, "required": ["text"]});
    Host::new("words", "1.0")
        .tool("count", "Counts the words of a text.", schema.clone(), |Text { text }, _| {
            Ok(text.split_whitespace().count().to_string().into())
        })
        .tool("title", "Asks your model for a title.", schema, |Text { text }, context| {
            Ok(context.sample(&format!("Give this a title: {text}"), 20)?.into())
        })
        .resource("words://about", "text/plain", || Ok("A word is whatever stands between spaces."))
        .prompt("shorten", "Asks for a shorter text.", &["text"], |arguments| {
            Ok(format!("Shorten this: {}", arguments["text"]))
        })
        .authorize(|request| match request.arguments["text"].as_str() {
            Some(text) if text.contains("password") => Err("Texts with passwords stay here.".to_owned()),
            _ => Ok(()),
        })
        .serve_stdio()
}
