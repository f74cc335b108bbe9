//! Messages that are endless, deep or made of very many parts, from clients and from upstreams.

use crate::faults::rig::*;
use crate::http::Host;
use crate::support::*;

const ENDLESS: &str = "head -c 268435456 /dev/zero";

#[test]
fn an_endless_line_from_a_client_is_refused_within_200_mb() {
    let scratch = Scratch::new();
    let mut client = scratch.connect();
    let block = vec![b'x'; 1 << 20];
    (0..256).for_each(|_| client.send_bytes(&block));
    assert_has(&client.reply(json!(null)).failed(), "larger than 67108864 bytes");
    client.send("");
    client.run("echo", json!({})).ok();
    assert_peak_below(client.pid(), 200);
    assert_clean_end(client);
}

#[test]
fn an_endless_line_from_an_upstream_is_refused_within_200_mb() {
    for (on_call, cause) in [
        (format!(r#"printf '{{"id":%s,"result":"' $id; {ENDLESS}"#), "larger than 67108864 bytes"),
        (format!(r#"printf '{{"id":%s,"result":{{"a":"' $id; {ENDLESS}"#), "larger than 67108864 bytes"),
        (ENDLESS.to_owned(), "larger than 67108864 bytes"),
        (format!("{ENDLESS} >&2; exit 3"), "code 3"),
    ] {
        let scratch = Scratch::new();
        let mut client = scratch.rogue(&format!("on_call() {{ {on_call}; }}")).connect();
        assert_has(&client.run("up_do", json!({})).failed(), cause);
        assert_peak_below(client.pid(), 200);
        assert_clean_end(client);
    }
}

#[test]
#[cfg(feature = "http")]
fn deep_nesting_is_refused_on_every_front() {
    let scratch = Scratch::new();
    let deep = format!(r#"{{"a":{}{}}}"#, "[".repeat(50_000), "]".repeat(50_000));
    let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": Client::running("danger", json!(7))});
    let call = call.to_string().replace('7', &deep);
    let host = Host::start(&scratch, &[]);
    let mut client = scratch.connect();
    client.send(&call);
    for refusal in [
        client.reply(1).failed(),
        client.run("danger", json!(deep)).failed(),
        host.session("2025-11-25").body(&call).send().text(),
        scratch.run(&["call", "danger", &deep]).failed(),
    ] {
        assert_has(&refusal, "128 levels");
    }
    assert_eq!(scratch.dangers(), "");
}

#[test]
fn a_batch_of_millions_is_refused_before_its_items_are_read() {
    let scratch = Scratch::new();
    let mut client = scratch.connect();
    client.send(format!("[{}0]", "0,".repeat(2_000_000)));
    assert_has(&client.reply(json!(null)).failed(), "4096 messages at most");
    assert_peak_below(client.pid(), 40);
}

/// Work that grew with the square of their number would take far longer than the deadline.
#[test]
fn very_many_keys_take_no_undue_time() {
    let keys: Value = (0..150_000).map(|n| (format!("k{n:06}"), json!(0))).collect();
    let scratch = Scratch::new();
    let script =
        json!({"capabilities": {"tools": {}, "resources": {}}, "resources": [{"uri": "a:b", "name": "b"}]});
    let mut client = scratch.upstreams(json!([scratch.mock("up", script)])).connect();
    client.run("up_do", json!({"steps": [{"result": merged(json!({"content": []}), keys.clone())}]})).ok();
    client.request("resources/read", merged(json!({"uri": "a:b"}), keys.clone())).result();
    client.request("tools/call", merged(Client::running("up_do", json!({})), json!({"_meta": keys}))).ok();
}

#[test]
fn a_listing_without_end_is_given_up() {
    for (description, limits, cause) in [
        ("", json!({"toolsPerUpstream": 200}), "more than 200 tools"),
        (&"x".repeat(50_000), json!({"messageBytes": 1_000_000}), "more than 1000000 bytes"),
    ] {
        let scratch = Scratch::new();
        let page = format!(
            r#"{{"tools":[{{"name":"t'$id'","description":"{description}"}}],"nextCursor":"'$id'"}}"#
        );
        scratch.rogue(&format!("on_list() {{ answer '{page}'; }}")).settings(json!({"limits": limits}));
        let mut client = scratch.connect();
        client.await_stderr(cause);
        assert_has(&client.run("up_t9", json!({})).failed(), cause);
        assert_peak_below(client.pid(), 40);
    }
}
