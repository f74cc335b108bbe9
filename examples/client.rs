//! An MCP client: `cargo run --example client`. It starts itself as the `server` example, so it needs no network.

use std::time::Duration;

use serde_json::json;
use toolfunnel::{CallOptions, Client, ClientOptions, Server};

#[path = "server.rs"]
mod server;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    if std::env::args().nth(1).as_deref() == Some("serve") {
        return Ok(server::main()?);
    }
    let words = Server::command("words", &std::env::current_exe()?.to_string_lossy(), ["serve"]);
    // A real program would call its model here.
    let client =
        Client::connect_with(words, ClientOptions::default().on_sampling(|_| Ok("Untitled".to_owned())))?;

    println!("{} has these tools:", client.server_name());
    for tool in client.tools()? {
        println!("  {}: {}", tool.name, tool.description);
    }
    let options = CallOptions { timeout: Some(Duration::from_secs(30)), ..CallOptions::default() };
    for (tool, text) in [("count", "one two three"), ("title", "one two three"), ("count", "my password")] {
        let result = client.call_with(tool, &json!({"text": text}), &options)?;
        println!("{tool}({text:?}) {}: {}", if result.is_error() { "failed" } else { "gave" }, result.text());
    }
    Ok(())
}
