//! A client and an upstream, each of either era and on either transport.

use crate::http::Host;
use crate::remote::Server;
use crate::support::*;

pub struct Pairing {
    pub client: Client,
    pub client_era: Era,
    pub upstream_era: Era,
    /// If the client comes over HTTP.
    pub host: Option<Host>,
    /// If the upstream is reached over HTTP.
    pub server: Option<Server>,
    /// The upstream is `up`, and `heard` has its messages on either transport.
    pub scratch: Scratch,
}

/// Tells `story` for each of the sixteen pairings, with a client that has `capabilities`.
pub fn for_each_pairing(capabilities: Value, entry: Value, story: impl Fn(&mut Pairing)) {
    for_pairings(&Era::BOTH, &Era::BOTH, capabilities, entry, story);
}

/// Tells `story` for the pairings of these eras, on every transport.
pub fn for_pairings(
    clients: &[Era],
    upstreams: &[Era],
    capabilities: Value,
    entry: Value,
    story: impl Fn(&mut Pairing),
) {
    let transports: &[&str] = if cfg!(feature = "http") { &["stdio", "HTTP"] } else { &["stdio"] };
    let ends =
        |eras: &[Era]| Vec::from_iter(eras.iter().flat_map(|era| transports.iter().map(|by| (*era, *by))));
    for (client_era, front) in ends(clients) {
        for (upstream_era, back) in ends(upstreams) {
            println!("a {client_era:?} client over {front} and a {upstream_era:?} upstream over {back}");
            let scratch = Scratch::new();
            let script = json!({
                "era": if upstream_era == Era::Modern { "modern" } else { "legacy" },
                "capabilities": {"tools": {}, "resources": {"subscribe": true, "listChanged": true}, "logging": {}},
                "instructions": "Mind the gap.",
                "resources": [{"uri": "note://a", "name": "a"}],
                "log": scratch.root.join("up.log"),
            });
            let server = (back == "HTTP").then(|| Server::start(script.clone()));
            let launch = match &server {
                Some(server) => json!({"id": "up", "url": server.url()}),
                None => scratch.mock("up", script),
            };
            scratch.upstreams(json!([merged(launch, entry.clone())]));
            let host = (front == "HTTP").then(|| Host::start(&scratch, &[]));
            let client = match &host {
                Some(host) => host.connect_as(client_era, capabilities.clone()),
                None => scratch.connect_as(client_era, capabilities.clone()),
            };
            story(&mut Pairing { client, client_era, upstream_era, host, server, scratch });
        }
    }
}

/// The params of a call that has the upstream take `steps`.
pub fn taking(steps: Value) -> Value {
    Client::running("up_do", json!({"steps": steps}))
}

pub fn ask(method: &str, params: Value) -> Value {
    json!({"ask": {"method": method, "params": params}})
}

pub fn notify(method: &str, params: Value) -> Value {
    json!({"notify": {"method": method, "params": params}})
}

/// The capabilities of a client that can be asked anything.
pub fn able() -> Value {
    json!({"elicitation": {"form": {}, "url": {}}, "sampling": {}, "roots": {"listChanged": true}})
}
