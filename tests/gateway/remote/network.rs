//! TLS, proxies, redirects and limits, and what errors give away.

use std::collections::HashSet;

use super::{Server, answer, connected, home_with};
use crate::support::{Ran, Scratch, assert_has, assert_lacks, json, merged};

fn call_with(scratch: &Scratch, variables: &[(&str, &str)]) -> Ran {
    Ran::of(scratch.command(&["call", "far_do"]).current_dir(&scratch.home).envs(variables.iter().copied()))
}

#[test]
fn a_certificate_is_trusted_only_for_its_host_and_by_its_authority() {
    let server = Server::start(json!({}));
    let at = |host: &str| {
        let scratch = home_with(&server, json!({"url": format!("https://{host}:{}/mcp", server.port())}));
        scratch.write("ca.pem", server.authority()).write("empty.pem", "");
        scratch
    };
    assert_has(&call_with(&at("localhost"), &[]).failed(), "unknown authority (SSL_CERT_FILE");
    assert_has(
        &call_with(&at("localhost"), &[("SSL_CERT_FILE", "empty.pem")]).failed(),
        "no PEM certificate",
    );
    assert_has(&call_with(&at("127.0.0.1"), &[("SSL_CERT_FILE", "ca.pem")]).failed(), "not valid for name");
    assert!(server.requests().is_empty());
    call_with(&at("localhost"), &[("SSL_CERT_FILE", "ca.pem")]).ok();
}

#[test]
fn each_scheme_goes_through_its_own_proxy() {
    for (url, used, unused, first) in [
        ("https://mcp.test/mcp", "HTTPS_PROXY", "HTTP_PROXY", "mcp.test:443"),
        ("http://mcp.test/mcp", "http_proxy", "HTTPS_PROXY", "http://mcp.test/mcp"),
    ] {
        let (proxy, other) = (Server::start(json!({})), Server::start(json!({})));
        let scratch = home_with(&proxy, json!({"url": url}));
        scratch.write("ca.pem", proxy.authority());
        let address = format!("http://me:secret@127.0.0.1:{}", proxy.port());
        call_with(&scratch, &[(used, &address), (unused, &other.url()), ("SSL_CERT_FILE", "ca.pem")]).ok();
        let request = &proxy.requests()[0];
        assert_eq!((&*request.target, request.header("proxy-authorization")), (first, "Basic bWU6c2VjcmV0"));
        assert!(other.requests().is_empty());
    }
}

#[test]
fn loopback_goes_through_no_proxy() {
    let (server, proxy) = (Server::start(json!({})), Server::start(json!({})));
    call_with(&home_with(&server, json!({})), &[("ALL_PROXY", &proxy.url())]).ok();
    assert!(proxy.requests().is_empty());
}

#[test]
fn a_redirect_is_followed_within_the_origin_alone() {
    let (server, _scratch, mut client) = connected(json!({}));
    let (elsewhere, location) = (Server::start(json!({})), "location");
    server.intercept(move |request, wire| {
        (request.target == "/mcp").then(|| wire.reply(307, &[(location, "/mcp/")], "")).is_some()
    });
    assert_eq!(client.run("far_do", json!({})).parsed()["calls"], 2);
    server.on("tools/call", move |_, wire| wire.reply(308, &[(location, "/mcp")], ""));
    assert_has(&client.run("far_do", json!({})).failed(), "redirects more than");
    let target = elsewhere.url();
    server.on("tools/call", move |_, wire| wire.reply(307, &[(location, &target)], ""));
    assert_has(&client.run("far_do", json!({})).failed(), "redirects to another origin");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn an_http_sse_endpoint_on_another_origin_is_refused() {
    let (server, elsewhere) = (Server::start(json!({})), Server::start(json!({})));
    let endpoint = format!("event: endpoint\ndata: {}\n\n", elsewhere.url());
    server.on("GET", move |_, wire| {
        wire.begin_stream(&[]);
        wire.chunk(&endpoint);
    });
    assert_has(&call_with(&home_with(&server, json!({"transport": "sse"})), &[]).failed(), "another origin");
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn an_answer_past_a_limit_fails_its_call_alone() {
    for http in ["stream", "json", "sse"] {
        let server = Server::start(json!({"http": http}));
        let scratch = home_with(&server, json!({}));
        let mut client =
            scratch.settings(json!({"limits": {"messageBytes": 100_000, "nesting": 20}})).connect();
        let deep =
            format!(r#"{{"jsonrpc":"2.0","id":$ID,"result":{{"a":{}{}}}}}"#, "[".repeat(30), "]".repeat(30));
        let reply = client.run("far_do", json!({"steps": [{"raw": deep}, {"silent": true}]}));
        assert_has(&reply.failed(), "limits.nesting");
        // The mock quotes the arguments in a string, which doubles each backslash.
        assert_has(&client.run("far_do", json!({"a": "\\".repeat(30_000)})).failed(), "limits.messageBytes");
        client.run("far_do", json!({})).ok();
        assert_eq!(
            server
                .got("initialize")
                .iter()
                .filter(|request| request.target != "/mcp" || http != "sse")
                .count(),
            1
        );
    }
}

#[test]
fn errors_give_away_no_key() {
    let server = Server::start(json!({}));
    server.intercept(|request, wire| {
        let echo = format!("{} {}", request.target, request.header("x-key"));
        wire.reply(
            400,
            &[],
            json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": echo}}),
        );
        true
    });
    let query = format!("{}?key=canary-query", server.url());
    for (url, key, cause) in [
        (query.clone(), "canary-header", "refused initialize"),
        (query.clone(), "canary\nheader", "a character that HTTP does not allow"),
        (query.replace("http://127.0.0.1", "https://me:canary@localhost"), "k", "cannot be reached"),
        (query.replace("http:", "ftp:"), "k", "must start with http"),
    ] {
        let printed =
            call_with(&home_with(&server, json!({"url": url, "headers": {"X-Key": key}})), &[]).failed();
        assert_has(&printed, cause);
        assert_lacks(&printed, "canary");
    }
}

#[test]
fn calls_share_connections() {
    for http in ["stream", "json", "sse"] {
        let (server, _scratch, mut client) = connected(json!({"http": http}));
        (0..60).for_each(|_| drop(client.run("far_do", json!({})).ok()));
        let connections: HashSet<_> = server.got("tools/call").iter().map(|call| call.connection).collect();
        assert!(connections.len() <= 20, "{http}: {connections:?}");
    }
}

#[test]
fn streams_left_open_after_their_answer_do_not_pile_up() {
    let (server, _scratch, mut client) = connected(json!({}));
    server.on("tools/call", |request, wire| {
        wire.begin_stream(&[]);
        wire.event(answer(request, "done"));
    });
    (0..40).for_each(|_| assert_eq!(client.run("far_do", json!({})).ok(), "done"));
    server.await_closing_of(&server.got("tools/call")[1]);
}

#[test]
fn a_companys_authority_is_trusted_wherever_the_client_found_it() {
    let server = Server::start(json!({}));
    let url = format!("https://localhost:{}/mcp", server.port());
    let scratch = home_with(&server, json!({"url": url}));
    scratch.write("store/company.pem", format!("\u{feff}{}", server.authority().replace('\n', "\r\n")));
    scratch.write("system/company.pem", server.authority());
    call_with(&scratch, &[("NODE_EXTRA_CA_CERTS", "gone.pem")]).failed();
    assert!(server.requests().is_empty());
    call_with(&scratch, &[("NODE_EXTRA_CA_CERTS", "store/company.pem")]).ok();
    call_with(&scratch, &[("SSL_CERT_DIR", "system"), ("NODE_EXTRA_CA_CERTS", "gone.pem")]).ok();

    let trusting = json!({"id": "near", "url": url, "tls": {"caFile": "store/company.pem"}});
    scratch.upstreams(json!([{"id": "far", "url": url}, trusting]));
    scratch.run(&["call", "near_do"]).ok();
    assert_has(&scratch.run(&["call", "far_do"]).failed(), "unknown authority");
}

#[test]
fn an_upstream_shows_its_client_certificate() {
    let (server, other) = (Server::start(json!({"wantsCertificate": true})), Server::start(json!({})));
    let call = |tls| {
        let tls = merged(json!({"caFile": "ca.pem"}), tls);
        let scratch = home_with(
            &server,
            json!({"url": format!("https://localhost:{}/mcp", server.port()), "tls": tls}),
        );
        let [certificate, key] = server.client_certificate();
        scratch.write("ca.pem", server.authority()).write("me.pem", certificate).write("me.key", key);
        scratch
            .write("both.pem", format!("{certificate}{key}"))
            .write("other.key", &other.client_certificate()[1]);
        call_with(&scratch, &[])
    };
    call(json!({})).failed();
    assert_has(&call(json!({"certFile": "me.pem"})).failed(), "no unencrypted PEM key");
    assert_has(
        &call(json!({"certFile": "me.pem", "keyFile": "other.key"})).failed(),
        "not the key of the certificate",
    );
    assert_has(&call(json!({"certFile": "gone.pem"})).failed(), "tls.certFile");
    assert!(server.requests().is_empty());
    call(json!({"certFile": "me.pem", "keyFile": "me.key"})).ok();
    call(json!({"certFile": "both.pem"})).ok();
}

#[test]
#[cfg(target_os = "linux")]
fn no_proxy_keeps_a_key_from_the_proxy() {
    let (server, proxy) = (Server::start(json!({})), Server::start(json!({})));
    // Linux takes this address for its own, and the gateway does not count it as loopback.
    let scratch = home_with(&server, json!({"url": format!("http://0.0.0.0:{}/mcp", server.port())}));
    call_with(&scratch, &[("HTTP_PROXY", &proxy.url()), ("no_proxy", "corp.test, 0.0.0.0/8")]).ok();
    assert!(proxy.requests().is_empty() && !server.requests().is_empty());
    call_with(&scratch, &[("HTTP_PROXY", &proxy.url()), ("no_proxy", "corp.test, 1.0.0.0/8")]).ok();
    assert!(!proxy.requests().is_empty());
}

#[test]
fn a_load_balancers_cookie_goes_back_to_its_upstream_alone() {
    let (server, other) = (Server::start(json!({})), Server::start(json!({})));
    server.intercept(|request, wire| {
        let result = json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}});
        let (cookies, body) = match request.kind() {
            "initialize" => (
                ["node=b; Path=/; HttpOnly", "old=1"],
                json!({"jsonrpc": "2.0", "id": request.json["id"], "result": result}),
            ),
            "tools/call" => (["node=c", "old=1; max-age=0"], answer(request, request.header("cookie"))),
            _ => return false,
        };
        let [first, second] = cookies.map(|cookie| ("set-cookie", cookie));
        wire.reply(200, &[first, second, ("mcp-session-id", "session-1")], body);
        true
    });
    let scratch = Scratch::new();
    let far = json!({"id": "far", "url": server.url(), "headers": {"Cookie": "own=1; node=a"}});
    let mut client = scratch.upstreams(json!([far, {"id": "other", "url": other.url()}])).connect();
    assert_eq!(client.run("far_do", json!({})).ok(), "node=b; old=1; own=1");
    assert_eq!(client.run("far_do", json!({})).ok(), "node=c; own=1");
    assert_has(server.got("notifications/initialized")[0].header("cookie"), "node=b");
    client.run("other_do", json!({})).ok();
    assert!(other.requests().iter().all(|request| request.header("cookie").is_empty()));
}

#[test]
fn no_compression_is_asked_for_and_any_that_comes_is_named() {
    let server = Server::start(json!({}));
    server.on("tools/call", |_, wire| wire.reply(200, &[("content-encoding", "gzip")], "\x1f"));
    let scratch = home_with(&server, json!({"headers": {"Accept-Encoding": "gzip, br"}}));
    assert_has(&call_with(&scratch, &[]).failed(), "compressed (gzip)");
    assert!(server.requests().iter().all(|request| request.header("accept-encoding") == "identity"));
}
