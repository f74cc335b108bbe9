//! Paths, sessions, headers and statuses.

use super::transport::*;
use crate::support::*;

const LEGACY: &str = "2025-11-25";

#[test]
fn both_eras_and_stdio_are_served_at_once_and_counted_by_real_tool() {
    let scratch = Scratch::new();
    scratch.upstreams(json!([scratch.mock("up", json!({}))]));
    let mut host = Host::start(&scratch, &["--stdio"]);
    for era in Era::BOTH {
        assert_eq!(host.connect_as(era, json!({})).run("add", json!({"a": 2, "b": 3})).parsed()["sum"], 5);
    }
    host.process.request("initialize", initialize(LEGACY)["params"].clone());
    host.process.run("up_do", json!({"steps": [{"result": {"content": [], "isError": true}}]})).failed();

    let health = host.health();
    assert_eq!((&health["ok"], &health["upstreams"][0]["state"]), (&json!(true), &json!("connected")));
    let counted = json!({"add": {"calls": 2, "errors": 0}, "up_do": {"calls": 1, "errors": 1}});
    assert_eq!(health["metrics"], json!({"calls": 3, "errors": 1, "byTool": counted}));

    scratch.write("hooks/hooks.manifest.json", "{");
    let mut broken = host.ask("GET", "/health").send();
    assert_eq!((broken.status, &broken.json()["ok"]), (503, &json!(false)));
}

#[test]
fn a_session_lasts_until_it_is_deleted() {
    let scratch = Scratch::new();
    let host = Host::start(&scratch, &[]);
    let session = host.session(LEGACY);
    let mut stream = session.clone().to("GET", "/mcp").send();
    assert_eq!(session.clone().body(request(1, "tools/list", json!({}))).send().status, 200);

    let call = session.clone().body(danger());
    assert_eq!(call.clone().without("Mcp-Session-Id").send().status, 400);
    assert_eq!(call.clone().with("Mcp-Session-Id", "0123").send().status, 404);
    assert_eq!(call.clone().with("MCP-Protocol-Version", "1999-01-01").send().status, 400);
    assert_eq!(session.to("DELETE", "/mcp").send().status, 200);
    assert_eq!((stream.message(), stream.is_read), (None, true));
    assert_eq!(call.send().status, 404);
    assert_eq!(scratch.dangers(), "");

    let failed = host.ask("POST", "/mcp").body(request(1, "initialize", json!({}))).send();
    assert_eq!(failed.header("mcp-session-id"), "");
    eventually("no session", || (host.health()["sessions"] == 0).then_some(()));
}

#[test]
fn a_modern_request_must_agree_with_its_headers() {
    let scratch = Scratch::new();
    let host = Host::start(&scratch, &[]);
    for (header, other) in
        [("MCP-Protocol-Version", LEGACY), ("Mcp-Method", "tools/list"), ("Mcp-Name", "add")]
    {
        assert_eq!(host.danger().without(header).send().error(), (400, -32020));
        assert_eq!(host.danger().with(header, other).send().error(), (400, -32020));
        assert_eq!(host.danger().with(&header.to_lowercase(), other).send().error(), (400, -32020));
    }
    assert_eq!(scratch.dangers(), "");
    assert_eq!(host.danger().with("Mcp-Name", "toolfunnel_run_tool").send().status, 200);
    assert_ne!(scratch.dangers(), "");
}

#[test]
fn a_mirrored_argument_is_checked_before_the_upstream_sees_it() {
    let scratch = Scratch::new();
    let schema =
        json!({"type": "object", "properties": {"depot": {"type": "string", "x-mcp-header": "Depot"}}});
    let tools = json!({"era": "modern", "tools": [{"name": "ship", "inputSchema": schema}]});
    scratch.upstreams(json!([scratch.mock("up", tools)])).dials(json!({"up_ship": {"hot": true}}));
    let host = Host::start(&scratch, &[]);
    let ship = host.modern("tools/call", json!({"name": "up_ship", "arguments": {"depot": "Köln"}}));
    assert_eq!(ship.send().error(), (400, -32020));
    assert_eq!(ship.clone().with("Mcp-Param-Depot", "Köln").send().error(), (400, -32020));
    assert!(scratch.heard_of("up", "tools/call").is_empty());
    assert_eq!(ship.with("Mcp-Param-Depot", "=?base64?S8O2bG4=?=").send().status, 200);
}

#[test]
fn each_kind_of_error_has_its_status() {
    let scratch = Scratch::new();
    let host = Host::start(&scratch, &[]);
    let list = |terms: Value| host.modern("tools/list", json!({"_meta": terms})).send().error();
    assert_eq!(list(json!({VERSION: "2031-01-01"})), (400, -32022));
    assert_eq!(list(json!({VERSION: null})), (400, -32602));
    assert_eq!(list(json!({CAPABILITIES: null})), (400, -32602));
    assert_eq!(host.modern("initialize", json!({})).send().error(), (404, -32601));
    assert_eq!(host.modern("prompts/get", json!({"name": "none"})).send().error(), (200, -32602));
    assert_eq!(host.session(LEGACY).body(request(1, "none", json!({}))).send().error(), (200, -32601));
    assert_eq!(host.ask("POST", "/mcp").body("{").send().error(), (400, -32700));
    assert_eq!(host.ask("POST", "/mcp").body("{}").send().error(), (400, -32600));

    assert_eq!(host.danger().with("Content-Type", "text/plain").send().status, 415);
    assert_eq!(host.danger().without("Content-Type").send().status, 415);
    assert_eq!(host.danger().with("Accept", "text/html").send().status, 406);
    assert_eq!(host.danger().to("PUT", "/mcp").send().status, 405);
    assert_eq!(host.danger().to("POST", "/other").send().status, 404);
    assert_eq!(scratch.dangers(), "");
    assert_eq!(host.danger().with("Content-Type", "Application/JSON; charset=utf-8").send().status, 200);
}

#[test]
fn a_batch_is_served_in_the_one_revision_that_has_them() {
    let scratch = Scratch::new();
    let host = Host::start(&scratch, &[]);
    let note = json!({"jsonrpc": "2.0", "method": "notifications/roots/list_changed"});
    let batch = json!([danger(), note, request(2, "ping", json!({}))]);
    assert_eq!(host.session(LEGACY).body(&batch).send().error(), (400, -32600));
    assert_eq!(scratch.dangers(), "");

    let session = host.session("2025-03-26");
    let replies = session.clone().body(&batch).send().json();
    let mut ids: Vec<_> = replies.as_array().unwrap().iter().map(|reply| reply["id"].as_u64()).collect();
    ids.sort();
    assert_eq!(ids, [Some(1), Some(2)]);
    assert_eq!(session.body(json!([note])).send().status, 202);
}

#[test]
fn the_old_transport_answers_on_its_stream_and_ends_with_it() {
    let scratch = Scratch::new();
    let host = Host::start(&scratch, &[]);
    assert_eq!(host.ask("POST", "/mcp/sse").body(initialize("2024-11-05")).send().status, 405);
    let mut stream = host.ask("GET", "/mcp/sse").send();
    let opening = stream.event().unwrap();
    let post = host.ask("POST", opening.strip_prefix("event: endpoint\ndata: ").unwrap());
    assert_eq!(post.clone().body(initialize("2024-11-05")).send().status, 202);
    assert_eq!(stream.json()["result"]["protocolVersion"], "2024-11-05");
    post.clone().body(request(1, "tools/call", Client::running("add", json!({"a": 2, "b": 3})))).send();
    assert_has(&stream.message().unwrap(), r#"sum\":5"#);

    drop(stream);
    let ping = post.body(request(2, "ping", json!({})));
    eventually("the session's end", || (ping.send().status == 404).then_some(()));
}

#[test]
fn a_path_names_a_profile_and_its_session_works_nowhere_else() {
    let scratch = Scratch::new();
    scratch.settings(json!({"profiles": {"small": {"tools": "add|hash"}, "outer": {"tools": "add|danger"}}}));
    let host = Host::start(&scratch, &["--profile", "outer"]);
    for era in Era::BOTH {
        assert_eq!(connect(host.ask("POST", "/mcp/small"), era, json!({})).search(""), ["add"]);
        assert_eq!(host.connect_as(era, json!({})).search("").len(), 2);
    }
    let session = open_session(host.ask("POST", "/mcp/small"), LEGACY);
    assert_eq!(session.to("POST", "/mcp").body(danger()).send().status, 404);
    assert_has(&host.danger().to("POST", "/mcp/smal").send().text(), "no profile");
    assert_eq!(scratch.dangers(), "");
}

#[test]
fn the_settings_give_the_port_and_can_turn_legacy_clients_away() {
    let scratch = Scratch::new();
    scratch.settings(json!({"httpPort": 0, "serveLegacy": false}));
    let host = Host::launch(&scratch, &["--http"]);
    let port = host.address.rsplit(':').next().unwrap();
    assert_ne!(port, "9998");
    assert_eq!(host.ask("POST", "/mcp").body(initialize(LEGACY)).send().error(), (400, -32022));
    assert_eq!(["GET", "DELETE"].map(|method| host.ask(method, "/mcp").send().status), [405; 2]);
    assert_eq!(host.modern("tools/list", json!({})).send().status, 200);

    scratch.settings(json!({"httpPort": port.parse::<u16>().unwrap()}));
    assert_has(&scratch.run(&["--http"]).failed(), &format!("cannot listen on 127.0.0.1 port {port}"));
    assert_has(&scratch.run(&["--port", "1"]).failed(), "need --http");
}

#[test]
fn web_pages_and_other_machines_are_kept_out() {
    let scratch = Scratch::new();
    assert_has(&scratch.run(&["--http", "--port", "0", "--host", "0.0.0.0"]).failed(), "must enable auth");
    let host = Host::start(&scratch, &[]);
    let others = ["other.example", "localhost.other.example", "127.0.0.1.other.example:80", ""];
    for name in
        others.into_iter().chain(["a@localhost", "localhost/@other.example", "localhost?@other.example"])
    {
        assert_eq!(host.danger().with("Host", name).send().status, 403, "{name}");
        assert_eq!(host.danger().with("Origin", &format!("http://{name}")).send().status, 403, "{name}");
    }
    assert_eq!(host.danger().with("Origin", "null").send().status, 403);
    assert_eq!(host.danger().without("Host").send().status, 403);
    assert_eq!(host.ask("GET", "/health").with("Host", "other.example").send().status, 403);
    assert_eq!(scratch.dangers(), "");
    for name in ["localhost:1", "LOCALHOST", "[::1]:9998"] {
        let local = host.danger().with("Host", name).with("Origin", &format!("http://{name}"));
        assert_eq!(local.send().status, 200, "{name}");
    }
}

#[test]
fn a_call_is_judged_by_the_policy_at_its_last_byte() {
    let scratch = Scratch::new();
    let host = Host::start(&scratch, &[]);
    let text = host.danger().with("Expect", "100-continue").text();
    let (head, body) = text.split_at(text.find('{').unwrap());
    let invited = super::wire::Line::open(&host.address).say(head).answer();
    assert_eq!(invited.status, 100);
    scratch.policy(json!([{"id": "no", "event": "PreToolUse", "type": "rule", "decision": "deny"}]));
    assert_eq!(invited.line.say(body).answer().json()["result"]["isError"], true);
    assert_eq!(scratch.dangers(), "");
}
