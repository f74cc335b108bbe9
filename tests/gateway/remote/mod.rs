//! Remote upstreams.

#[cfg(feature = "http")]
mod eras;
#[cfg(feature = "http")]
mod issuer;
#[cfg(feature = "http")]
mod network;
#[cfg(feature = "http")]
mod protect;
#[cfg(feature = "http")]
mod recovery;
mod server;
#[cfg(feature = "http")]
mod sign_in;
mod tls;

use self::server::Request;
pub use self::server::Server;
use crate::support::{Client, Reply, Scratch, Value, eventually, json, merged};

/// A home whose one upstream, `far`, is `server`.
fn home_with(server: &Server, entry: Value) -> Scratch {
    let scratch = Scratch::new();
    scratch.upstreams(json!([merged(json!({"id": "far", "url": server.url()}), entry)]));
    scratch
}

/// A server that follows `script`, and a client that has called it once.
fn connected(script: Value) -> (Server, Scratch, Client) {
    let server = Server::start(script);
    let scratch = home_with(&server, json!({}));
    let mut client = scratch.connect();
    assert_eq!(client.run("far_do", json!({})).parsed()["calls"], 1);
    (server, scratch, client)
}

/// The response to a tool call.
fn answer(call: &Request, text: &str) -> Value {
    json!({"jsonrpc": "2.0", "id": call.json["id"], "result": {"content": [{"type": "text", "text": text}]}})
}

/// Calls an upstream that is down until it is up.
#[track_caller]
fn once_it_works(client: &mut Client) -> Reply {
    let works = |reply: &Reply| reply.json.get("result").is_some_and(|result| result["isError"] != true);
    eventually("the upstream", || Some(client.run("far_do", json!({}))).filter(works))
}
