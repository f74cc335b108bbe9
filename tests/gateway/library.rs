//! The library, as a program would use it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use toolfunnel::{CallOptions, Canceller, ClientOptions, Error, Gateway, Host, Server};

use crate::rules::rule;
use crate::support::*;

fn server(scratch: &Scratch, id: &str, script: Value) -> Server {
    let entry = scratch.mock(id, script);
    let args = entry["args"].as_array().unwrap().iter().map(|arg| arg.as_str().unwrap());
    Server::command(id, "sh", args).env("MOCK_SCRIPT", entry["env"]["MOCK_SCRIPT"].as_str().unwrap())
}

#[test]
fn a_client_lists_calls_samples_and_hears_of_changes_in_both_eras() {
    for era in ["legacy", "modern"] {
        let (scratch, (changed, changes)) = (Scratch::new(), crossbeam_channel::unbounded());
        let options = ClientOptions::default()
            .on_list_changed(move || changed.send(()).unwrap())
            .on_sampling(|params| Ok(format!("{} tokens", params["maxTokens"])));
        let script = json!({"era": era, "tools": ["a", "b", "c"], "pageSize": 2});
        let client = toolfunnel::Client::connect_with(server(&scratch, "up", script), options).unwrap();
        assert_eq!(client.server_name(), "mock");
        assert_eq!(
            client.tools().unwrap().into_iter().map(|tool| tool.name).collect::<Vec<_>>(),
            ["a", "b", "c"]
        );

        let steps = json!([{"ask": {"method": "sampling/createMessage", "params": {"maxTokens": 5}}}, {"notify": {"method": "notifications/tools/list_changed"}}]);
        let facts: Value = client.call("a", &json!({"steps": steps})).unwrap().parse().unwrap();
        assert_eq!(facts["answers"][0]["content"]["text"], "5 tokens");
        changes.recv_timeout(DEADLINE).unwrap();
        assert_eq!(
            client.request("resources/read", json!({"uri": "a:b"})).unwrap()["contents"][0]["uri"],
            "a:b"
        );
        assert!(matches!(client.request("no/such", json!({})), Err(Error::Server { code: -32601, .. })));

        drop(client);
        eventually("the server's end", || {
            scratch.starts("up").into_iter().all(|pid| !is_running(pid)).then_some(())
        });
    }
}

#[test]
fn a_client_gives_up_on_a_call_and_tells_the_server() {
    let scratch = Scratch::new();
    let client = toolfunnel::Client::connect(server(&scratch, "up", json!({}))).unwrap();
    let silent = json!({"steps": [{"silent": true}]});
    let hurried = CallOptions { timeout: Some(Duration::from_millis(10)), ..CallOptions::default() };
    assert_eq!(client.call_with("do", &silent, &hurried), Err(Error::TimedOut));

    let canceller = Canceller::default();
    let options = CallOptions { canceller: Some(canceller.clone()), ..CallOptions::default() };
    std::thread::scope(|scope| {
        let call = scope.spawn(|| client.call_with("do", &silent, &options));
        scratch.await_heard("up", "tools/call", 2);
        canceller.cancel();
        assert_eq!(call.join().unwrap(), Err(Error::Cancelled));
    });
    scratch.await_heard("up", "notifications/cancelled", 2);
    assert!(!client.call("do", &()).unwrap().is_error());

    let failure =
        toolfunnel::Client::connect(Server::command("gone", "no-such-program", [""; 0])).err().unwrap();
    assert_has(&failure.to_string(), "not found");
}

#[test]
fn a_gateway_starts_at_first_use_gates_its_tools_and_stops_on_drop() {
    let scratch = Scratch::new();
    scratch
        .policy(json!([rule("deny", json!({"matcher": "a_wipe"}))]))
        .upstreams(json!([scratch.mock("unasked", json!({}))]));
    let servers = [
        server(&scratch, "a", json!({"tools": ["read", "wipe", "skip"]})),
        Server::command("b", "no-such-program", [""; 0]),
    ];
    let gateway =
        Gateway::with_home(&scratch.home, servers).unwrap().filter(|tool| tool.info.name != "a_skip");
    assert!(!gateway.diagnostics().unwrap()[0].is_connected && scratch.starts("a").is_empty());

    let tools = gateway.tools().unwrap();
    let [read, wipe] = &tools[..] else { panic!("{} tools", tools.len()) };
    assert_has(&wipe.call(&()).unwrap().text(), "refused by policy");
    assert_eq!(scratch.heard_of("a", "tools/call"), [0; 0]);
    assert!(!read.call(&json!({"steps": [{"set": {"tools": ["read"]}}]})).unwrap().is_error());
    let states = |diagnostics: Vec<toolfunnel::Diagnostic>| {
        diagnostics.iter().map(|one| (one.is_connected, one.tools, one.error.is_some())).collect::<Vec<_>>()
    };
    assert_eq!(states(gateway.ready().unwrap()), [(true, 3, false), (false, 0, true)]);
    assert_eq!(states(gateway.refresh().unwrap())[0], (true, 1, false));

    drop(gateway);
    eventually("the server's end", || (!is_running(scratch.starts("a")[0])).then_some(()));
    assert_eq!((read.call(&()), scratch.starts("unasked")), (Err(Error::Stopped), vec![]));
}

#[test]
fn servers_are_loaded_from_a_clients_file() {
    let scratch = Scratch::new();
    let mut entry = scratch.mock("up", json!({}));
    entry.as_object_mut().unwrap().remove("id");
    let path = scratch.project.join(".mcp.json");
    scratch.write(&path, format!("\u{feff}// mine\r\n{}", json!({"mcpServers": {"up": entry}})));
    let gateway = Gateway::new(Server::load(&path).unwrap()).unwrap();
    assert_eq!(gateway.tools().unwrap()[0].info.name, "up__do");

    scratch.write(&path, json!({"mcpServers": {"odd": {}}}));
    assert_has(&Server::load(&path).unwrap_err().to_string(), "\"odd\"");
}

/// The usual test client, with the host's connection as its transport.
fn connect(host: &Host, era: Era) -> Client {
    struct Carrier(Arc<toolfunnel::Connection>, crossbeam_channel::Sender<String>);
    impl std::io::Write for Carrier {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            let (connection, lines, message) =
                (Arc::clone(&self.0), self.1.clone(), String::from_utf8_lossy(bytes).into_owned());
            let send = move |line: &str| drop(lines.send(line.to_owned()));
            std::thread::spawn(move || connection.handle(&message, &send).as_deref().map(send));
            Ok(bytes.len())
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let (lines, input) = crossbeam_channel::unbounded();
    Client::over(Carrier(Arc::new(host.connect().unwrap()), lines), input)
        .greeting(era.revision(), json!({"sampling": {}}))
}

#[test]
fn a_host_serves_closures_to_both_eras_and_survives_their_faults() {
    let runs = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&runs);
    let host = Host::new("mine", "2")
        .tool("count", "Counts.", json!({}), move |_: Value, _| {
            Ok(counted.fetch_add(1, Ordering::SeqCst).to_string().into())
        })
        .tool("double", "", json!({}), |numbers: std::collections::HashMap<String, u8>, _| {
            Ok((numbers["n"] * 2).to_string().into())
        })
        .tool("ask", "", json!({}), |_: Value, context| Ok(context.sample("Hi", 9)?.into()))
        .resource("x://bytes", "image/png", || Ok([255u8]))
        .prompt("greet", "", &["who"], |arguments| Ok(format!("Greet {}", arguments["who"])))
        .authorize(|request| {
            if request.arguments["who"] == "spy" { Err(format!("no {}", request.name)) } else { Ok(()) }
        });
    for era in Era::BOTH {
        let mut client = connect(&host, era);
        assert_has(&client.greeting.to_string(), r#""name":"mine""#);
        assert_eq!(client.listed(), ["count", "double", "ask"]);
        assert_eq!(client.call("double", json!({})).code(), -32603);
        assert_has(&client.call("double", json!({"n": "x"})).failed(), "expected u8");
        assert_eq!(client.call("double", json!({"n": 2})).ok(), "4");
        assert_eq!(
            client
                .converse(json!({"name": "ask"}), |_| json!({"content": {"type": "text", "text": "Hello"}}))
                .ok(),
            "Hello"
        );
        assert_eq!(
            client.request("resources/read", json!({"uri": "x://bytes"})).result()["contents"][0]["blob"],
            "/w=="
        );
        let prompt = |who: &str| json!({"name": "greet", "arguments": {"who": who}});
        assert_eq!(
            client.request("prompts/get", prompt("Ada")).result()["messages"][0]["content"]["text"],
            "Greet Ada"
        );
        assert_eq!(client.request("prompts/get", prompt("spy")).failed(), "no greet");
        assert_eq!(client.call("count", json!({"who": "spy"})).failed(), "no count");
        client.run("count", json!({})).failed();
    }
    assert_eq!(runs.load(Ordering::SeqCst), 0);
}
