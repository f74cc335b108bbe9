//! What follows from a token: whose sessions, calls and tickets are whose, and what the policy and the log see.

use jsonwebtoken::get_current_timestamp;

use super::issuer::*;
use super::transport::*;
use crate::support::*;

fn client(host: &Host, token: &str, era: Era) -> Client {
    connect(host.ask("POST", "/mcp").bearing(token), era, json!({"elicitation": {}}))
}

fn for_danger(decision: &str, more: Value) -> Value {
    let rule = json!({"id": decision, "event": "PreToolUse", "type": "rule", "matcher": "danger", "decision": decision});
    merged(rule, more)
}

#[test]
fn a_session_belongs_to_its_subject_and_each_request_has_its_own_scopes() {
    let (scratch, issuer) = (Scratch::new(), Issuer::start());
    let policy =
        json!({"version": 1, "default": "deny", "hooks": [for_danger("allow", json!({"scope": "write"}))]});
    let host = issuer.protect(scratch.write("hooks/hooks.manifest.json", policy), json!({}));
    let writing = issuer.token(json!({"scope": "write"}));
    let session = open_session(host.ask("POST", "/mcp").bearing(&writing), "2025-11-25");

    let other = session.clone().bearing(&issuer.token(json!({"sub": "other", "scope": "write"})));
    let tries = [other.clone().body(danger()), other.clone().to("GET", "/mcp"), other.to("DELETE", "/mcp")];
    assert_eq!(tries.map(|ask| ask.send().status), [404; 3]);
    let call = session.body(danger());
    assert_eq!(call.clone().bearing(&issuer.token(json!({}))).send().json()["result"]["isError"], true);
    assert_eq!(scratch.dangers(), "");
    call.send().text();
    assert_ne!(scratch.dangers(), "");

    let [first, second] = [1, 2].map(|n| issuer.token(json!({"sub": null, "jti": n})));
    let nameless = open_session(host.ask("POST", "/mcp").bearing(&first), "2025-11-25");
    assert_eq!(nameless.bearing(&second).body(danger()).send().status, 404);
}

#[test]
fn rules_hooks_and_the_log_see_the_caller_and_nothing_sees_the_token() {
    let (scratch, issuer) = (Scratch::new(), Issuer::start());
    let seen = scratch.root.join("seen");
    let hook = json!({"id": "note", "event": "PreToolUse", "type": "command", "matcher": "up_do", "command": format!("cat > '{}'", seen.display())});
    scratch.policy(json!([for_danger("deny", json!({"subject": "reader"})), hook]));
    scratch
        .upstreams(json!([scratch.mock("up", json!({}))]))
        .write("logs/log.config.json", json!({"enabled": true}));
    let host = issuer.protect(&scratch, json!({}));
    let [reader, admin] = ["reader", "admin"].map(|name| issuer.token(json!({"sub": name, "scope": "a b"})));
    let expired = issuer.token(json!({"exp": 1000}));
    host.danger().bearing(&expired).send();
    for era in Era::BOTH {
        client(&host, &reader, era).run("danger", json!({})).failed();
    }
    assert_eq!(scratch.dangers(), "");
    client(&host, &admin, Era::Legacy).run("danger", json!({})).ok();
    let facts = client(&host, &reader, Era::Modern).run("up_do", json!({})).ok();

    let caller = &serde_json::from_str::<Value>(&scratch.read(&seen)).unwrap()["caller"];
    assert_eq!((&caller["subject"], &caller["scopes"]), (&json!("reader"), &json!(["a", "b"])));
    let log = eventually("the log", || {
        Some(scratch.read("logs/toolfunnel.log.jsonl")).filter(|log| log.contains("up_do"))
    });
    assert_has(&log, r#""subject":"admin","scopes":["a","b"]"#);
    assert_has(&log, r#""event":"deny","status":401,"error":"the token has expired","path":"/mcp""#);
    let all =
        [log, facts, scratch.read(&seen), json!(scratch.heard("up")).to_string(), host.process.stderr()]
            .concat();
    for token in [reader, admin, expired] {
        assert_lacks(&all, token.rsplit('.').next().unwrap());
    }
}

#[test]
fn parked_calls_and_tickets_belong_to_their_subject() {
    let (scratch, issuer) = (Scratch::new(), Issuer::start());
    let host = issuer.protect(scratch.policy(json!([for_danger("ask", json!({}))])), json!({}));
    let [own, other] = ["own", "other"].map(|name| issuer.token(json!({"sub": name})));
    let ticket =
        |token: &str| host.danger().bearing(token).send().json()["result"]["content"][0]["text"].clone();
    assert_has(&ticket(&own).to_string(), "toolfunnel approve");
    assert_eq!(ticket(&own), ticket(&issuer.token(json!({"sub": "own", "jti": "later"}))));
    assert_ne!(ticket(&own), ticket(&other));

    let call = Client::running("danger", json!({"asked": true}));
    let asked = client(&host, &own, Era::Modern).request("tools/call", call.clone()).result().clone();
    let key = asked["inputRequests"].as_object().unwrap().keys().next().unwrap();
    let yes = json!({key: {"action": "accept", "content": {"approve": true}}});
    let retry = merged(call, json!({"requestState": asked["requestState"], "inputResponses": yes}));
    assert_eq!(client(&host, &other, Era::Modern).request("tools/call", retry.clone()).code(), -32602);
    assert_eq!(scratch.dangers(), "");
    client(&host, &own, Era::Modern).request("tools/call", retry).ok();
}

#[test]
fn management_takes_a_ticket_unless_the_token_has_the_admin_scope() {
    let (scratch, issuer) = (Scratch::new(), Issuer::start());
    let host =
        issuer.protect(scratch.dials(json!({"danger": {"enabled": false}})), json!({"adminScope": "admin"}));
    let enable = json!({"id": "danger", "action": "enable"});
    let mut plain = client(&host, &issuer.token(json!({})), Era::Legacy);
    assert_has(&plain.run("tf_tool_set", enable.clone()).failed(), "toolfunnel approve");
    plain.run("danger", json!({})).failed();

    let mut admin = client(&host, &issuer.token(json!({"scope": "admin"})), Era::Legacy);
    let call = admin.begin_run("tf_tool_set", enable);
    let form = admin.next("elicitation/create");
    admin.answer(&form, json!({"action": "accept", "content": {"approve": true}}));
    admin.reply(call).ok();
    plain.run("danger", json!({})).ok();
}

#[test]
fn streams_end_when_the_token_does() {
    let (scratch, issuer) = (Scratch::new(), Issuer::start());
    let host = issuer.protect(&scratch, json!({"clockToleranceSec": 0}));
    let session = open_session(host.ask("POST", "/mcp").bearing(&issuer.token(json!({}))), "2025-11-25");
    let listen = host.modern("subscriptions/listen", json!({"notifications": {}}));
    let asks = [session.to("GET", "/mcp"), listen, host.ask("GET", "/mcp/sse")];
    // A loaded machine may need a second token to open all three in time.
    let (brief, streams) = eventually("three streams", || {
        let brief = issuer.token(json!({"exp": get_current_timestamp() + 2}));
        let streams = asks.clone().map(|ask| ask.bearing(&brief).send());
        streams.iter().all(|stream| stream.status == 200).then_some((brief, streams))
    });
    for mut stream in streams {
        let events: Vec<String> = std::iter::from_fn(|| stream.event()).take(2).collect();
        assert!(stream.is_read, "{events:?}");
    }
    assert_eq!(host.danger().bearing(&brief).send().status, 401);
}

#[test]
fn a_stream_that_was_open_to_all_ends_when_auth_is_switched_on() {
    let (scratch, issuer) = (Scratch::new(), Issuer::start());
    let host = Host::start(&scratch, &[]);
    let mut stream = host.session("2025-11-25").to("GET", "/mcp").send();
    scratch.write(AUTH, issuer.config(json!({}))).dials(json!({"add": {"hot": true}}));
    assert_eq!((stream.message(), stream.is_read), (None, true));
}
