//! Signing in to a remote upstream, and staying signed in.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::home_with;
use super::issuer::{Issuer, Login, browse, parse_form};
use crate::support::{Client, Scratch, assert_has, assert_lacks, eventually, json};

const ADVICE: &str = "run `toolfunnel login far --config-dir '";

fn protected() -> (Issuer, Scratch) {
    let issuer = Issuer::start(json!({"era": "modern", "capabilities": {"tools": {}}}));
    let scratch = home_with(&issuer.server, json!({}));
    (issuer, scratch)
}

fn signed_in() -> (Issuer, Scratch, Client) {
    let (issuer, scratch) = protected();
    Login::begin(&scratch, &["far"]).complete();
    let mut client = scratch.connect();
    client.run("far_do", json!({})).ok();
    (issuer, scratch, client)
}

fn records(scratch: &Scratch) -> Vec<PathBuf> {
    let files = std::fs::read_dir(scratch.home.join("state/oauth")).unwrap().map(|file| file.unwrap().path());
    files.filter(|path| path.extension().is_some_and(|kind| kind == "json")).collect()
}

#[test]
fn a_running_gateway_names_the_command_and_picks_up_its_token() {
    for script in [json!({"era": "modern"}), json!({}), json!({"http": "sse"})] {
        let issuer = Issuer::start(script);
        let scratch = home_with(&issuer.server, json!({}));
        let mut client = scratch.connect();
        assert_has(&client.run("far_do", json!({})).failed(), ADVICE);
        assert!(issuer.forms("/register").is_empty());
        Login::begin(&scratch, &["far"]).complete();
        assert_eq!(client.run("far_do", json!({})).parsed()["calls"], 1);
        assert_eq!(records(&scratch)[0].metadata().unwrap().permissions().mode() & 0o777, 0o600);
        assert_lacks(&client.stderr(), "canary");
    }
}

#[test]
fn two_gateways_spend_a_refresh_token_once() {
    let (issuer, scratch, first) = signed_in();
    let mut clients = [first, scratch.connect()];
    clients[1].run("far_do", json!({})).ok();
    for round in 1..=5 {
        issuer.ledger().access.clear();
        let calls: Vec<_> =
            (0..10).map(|at| (at % 2, clients[at % 2].begin_run("far_do", json!({})))).collect();
        calls.into_iter().for_each(|(client, call)| drop(clients[client].reply(call).ok()));
        assert_eq!(issuer.refreshes(), round);
    }
    assert_eq!(clients[0].run("far_do", json!({})).parsed()["calls"], 53);
}

#[test]
fn a_token_near_its_end_is_replaced_before_it_is_sent() {
    let (issuer, scratch) = protected();
    issuer.ledger().grant = json!({"access_token": "short-lived", "expires_in": "0"});
    Login::begin(&scratch, &["far"]).complete();
    issuer.ledger().grant = json!({});
    scratch.run(&["call", "far_do"]).ok();
    assert_eq!(issuer.refreshes(), 1);
    assert!(
        issuer
            .server
            .requests()
            .iter()
            .all(|request| !request.header("authorization").contains("short-lived"))
    );
}

#[test]
fn an_outage_keeps_the_refresh_token_and_a_refusal_ends_the_sign_in() {
    let (issuer, scratch, mut client) = signed_in();
    issuer.ledger().access.clear();
    issuer.ledger().outage = Some(503);
    assert_has(&client.run("far_do", json!({})).failed(), "HTTP 503");
    issuer.ledger().outage = None;
    client.run("far_do", json!({})).ok();

    issuer.ledger().access.clear();
    issuer.ledger().refresh.clear();
    assert_has(&client.run("far_do", json!({})).failed(), ADVICE);
    client.await_stderr(ADVICE);
    assert_has(&scratch.run(&["call", "far_do"]).failed(), ADVICE);
    assert_eq!(issuer.refreshes(), 3);
}

#[test]
fn a_wider_scope_is_added_at_the_next_sign_in_and_asked_for_once() {
    let (issuer, scratch, mut client) = signed_in();
    issuer.ledger().call_scope = "write";
    assert_has(&client.run("far_do", json!({})).failed(), ADVICE);
    Login::begin(&scratch, &["far"]).complete();
    assert_eq!(client.run("far_do", json!({})).parsed()["calls"], 2);

    issuer.ledger().call_scope = "admin";
    issuer.ledger().withheld_scope = "admin";
    assert_has(&client.run("far_do", json!({})).failed(), ADVICE);
    Login::begin(&scratch, &["far"]).complete();
    assert_has(&client.run("far_do", json!({})).failed(), "another sign-in will not help");
    let asked: Vec<_> = issuer.forms("/authorize").iter().map(|form| form["scope"].clone()).collect();
    assert_eq!(asked, ["read", "read write", "read write admin"]);
}

#[test]
fn configured_scopes_are_all_that_is_asked_for() {
    let (issuer, _) = protected();
    let scratch = home_with(&issuer.server, json!({"oauth": {"scopes": ["notes"]}}));
    issuer.ledger().call_scope = "write";
    Login::begin(&scratch, &["far"]).complete();
    assert_has(&scratch.run(&["call", "far_do"]).failed(), r#"the "scopes" in its entry leave out"#);
    assert_eq!(issuer.forms("/authorize")[0]["scope"], "notes");
}

#[test]
fn sign_ins_side_by_side_do_not_mix_and_only_one_opens_a_browser() {
    let (issuer, scratch) = protected();
    scratch.write("browser", "#!/bin/sh\necho \"$1\" >> \"$HOME/opened\"\n");
    std::fs::set_permissions(scratch.home.join("browser"), PermissionsExt::from_mode(0o700)).unwrap();
    let (quiet, opening) = (Login::begin(&scratch, &["far"]), Login::begin(&scratch, &["far", "--open"]));
    let (own, other) = (parse_form(&quiet.link), parse_form(&opening.link));
    let stray = browse(&format!("{}?code=stray&state={}", own["redirect_uri"], other["state"]));
    assert_has(&stray, "not the sign-in");
    assert!(issuer.forms("/token").is_empty());

    let opened = || scratch.read(scratch.root.join("opened"));
    eventually("the browser", || opened().ends_with('\n').then_some(()));
    let link = opening.link.clone();
    opening.complete();
    quiet.complete();
    assert_eq!(opened().trim(), link);
    scratch.run(&["call", "far_do"]).ok();
}

#[test]
fn a_failed_sign_in_says_why_and_leaves_the_old_one() {
    let (issuer, scratch, mut client) = signed_in();
    for (answer, cause) in [
        ("error=access_denied&error_description=Not+you%1b", "access_denied: Not you\\u001b"),
        ("error=canary&iss=https://other.example", "as its issuer (iss)"),
        ("code=canary-stolen", "invalid_grant"),
    ] {
        let mut login = Login::begin(&scratch, &["far"]);
        let link = parse_form(&login.link);
        browse(&format!("{}?state={}&{answer}", link["redirect_uri"], link["state"]));
        let printed = login.end().failed();
        assert_has(&printed, cause);
        assert_lacks(&printed, "canary");
    }
    assert_eq!(issuer.forms("/token").len(), 2);
    client.run("far_do", json!({})).ok();
}

#[test]
fn an_issuer_that_falls_short_is_refused_before_anything_is_registered() {
    let (issuer, scratch) = protected();
    for (metadata, cause) in [
        (json!({"code_challenge_methods_supported": ["plain"]}), "PKCE"),
        (json!({"authorization_endpoint": "file:///etc/passwd"}), "bad address"),
        (json!({"registration_endpoint": null}), r#"set "clientId""#),
        (json!({"issuer": "https://other.example"}), "another issuer"),
    ] {
        issuer.ledger().metadata = metadata;
        assert_has(&scratch.run(&["login", "far"]).failed(), cause);
    }
    assert!(issuer.forms("/register").is_empty());
}

#[test]
fn logout_revokes_the_tokens_and_a_running_gateway_stops_using_them() {
    let (issuer, scratch, mut client) = signed_in();
    assert_has(&scratch.run(&["logout", "far"]).ok(), "Signed out of far");
    assert!(issuer.ledger().refresh.is_empty() && records(&scratch).is_empty());
    assert_has(&client.run("far_do", json!({})).failed(), ADVICE);
    assert_has(&scratch.run(&["logout", "far"]).ok(), "Not signed in");
}

#[test]
fn a_token_does_not_follow_its_entry_to_another_url() {
    let ((_issuer, scratch, _client), other) = (signed_in(), super::Server::start(json!({})));
    scratch.upstreams(json!([{"id": "far", "url": other.url()}])).run(&["call", "far_do"]).ok();
    assert!(other.requests().iter().all(|request| request.header("authorization").is_empty()));
}

#[test]
fn a_one_off_server_is_signed_in_to_by_its_url() {
    let (issuer, scratch) = (protected().0, Scratch::new());
    Login::begin(&scratch, &[&issuer.server.url()]).complete();
    let mut command = scratch.command(&["--url", &issuer.server.url()]);
    Client::launch(&mut command).greeting("2025-11-25", json!({})).call("do", json!({})).ok();
}

#[test]
fn client_credentials_need_no_person_and_leave_no_secret_on_disk() {
    let (issuer, _) = protected();
    let oauth = json!({"grant": "client_credentials", "clientId": "robot", "clientSecret": "canary secret"});
    let scratch = home_with(&issuer.server, json!({"oauth": oauth}));
    let mut client = scratch.connect();
    client.run("far_do", json!({})).ok();
    issuer.ledger().access.clear();
    issuer.ledger().call_scope = "read";
    client.run("far_do", json!({})).ok();
    issuer.ledger().call_scope = "write";
    client.run("far_do", json!({})).ok();
    let asked: Vec<_> = issuer.forms("/token").iter().map(|form| form["scope"].clone()).collect();
    assert_eq!(asked, ["read", "read", "read write"]);
    assert_lacks(&scratch.read(&records(&scratch)[0]), "canary");
    assert_has(&scratch.run(&["login", "far"]).ok(), "credentials of far work");
}

#[test]
fn the_console_signs_in_through_a_browser_and_only_the_last_link_works() {
    let (issuer, scratch) = protected();
    let console = crate::console::Console::start(&scratch);
    let begin = || console.act("begin_sign_in", json!({"id": "far"})).as_str().unwrap().to_owned();
    let (abandoned, link) = (begin(), begin());
    let state_of = |link: &str| parse_form(link.split_once('?').unwrap().1)["state"].clone();
    let stale = link.replace(&state_of(&link), &state_of(&abandoned));
    let browser = std::thread::spawn(move || [browse(&stale), browse(&link)]);
    console.act("await_sign_in", json!({"id": "far"}));
    let [refused, accepted] = browser.join().unwrap();
    assert_has(&refused, "not the sign-in that ToolFunnel is waiting for");
    assert_has(&accepted, "ToolFunnel is signed in");
    assert_eq!(issuer.forms("/token").len(), 1);
    scratch.run(&["call", "far_do"]).ok();
}

#[test]
fn the_console_signs_in_with_a_secret_from_a_file() {
    let (issuer, _) = protected();
    let oauth = json!({"grant": "client_credentials", "clientId": "robot", "clientSecret": "${KEY}"});
    let scratch = home_with(&issuer.server, json!({"oauth": oauth}));
    scratch.settings(json!({"secrets": {"KEY": {"file": "key"}}})).write("key", "canary secret");
    let link = crate::console::Console::start(&scratch).act("begin_sign_in", json!({"id": "far"}));
    assert!(link.is_null(), "{link}");
}

#[test]
fn a_configured_secret_does_not_follow_the_server_to_another_issuer() {
    let ((issuer, _), (other, _)) = (protected(), protected());
    let oauth = json!({"grant": "client_credentials", "clientId": "robot", "clientSecret": "canary secret"});
    let scratch = home_with(&issuer.server, json!({"oauth": oauth}));
    scratch.run(&["call", "far_do"]).ok();
    let moved = json!({"resource": issuer.server.url(), "authorization_servers": [other.server.url().replace("/mcp", "")]});
    issuer.server.intercept(move |request, wire| {
        wire.reply(if request.target == "/mcp" { 401 } else { 200 }, &[], &moved);
        true
    });
    assert_has(&scratch.run(&["call", "far_do"]).failed(), "changed its issuer");
    assert!(other.forms("/token").is_empty());
    scratch.run(&["logout", "far"]).ok();
    scratch.run(&["login", "far"]).ok();
}

#[test]
fn an_entry_with_its_own_authorization_is_left_alone() {
    let (issuer, _) = protected();
    let scratch = home_with(&issuer.server, json!({"headers": {"Authorization": "Bearer canary-key"}}));
    assert_has(&scratch.run(&["call", "far_do"]).failed(), "HTTP 401 Unauthorized");
    assert_has(&scratch.run(&["login", "far"]).failed(), "sets the Authorization header");
    assert!(issuer.forms("/resource").is_empty());
}

#[test]
fn an_issuers_name_may_differ_by_a_slash_and_by_more_only_if_the_entry_says_so() {
    let (issuer, scratch) = protected();
    issuer.ledger().listed_path = "/";
    Login::begin(&scratch, &["far"]).complete();
    scratch.run(&["call", "far_do"]).ok();

    let tenant = issuer.server.url().replace("/mcp", "/tenant");
    issuer.ledger().metadata = json!({"issuer": tenant});
    assert_has(&scratch.run(&["login", "far"]).failed(), "oauth.issuer");
    let scratch = home_with(&issuer.server, json!({"oauth": {"issuer": tenant}}));
    Login::begin(&scratch, &["far"]).complete();
    scratch.run(&["call", "far_do"]).ok();
}

#[test]
fn a_server_cannot_pose_as_the_configured_issuer() {
    let ((posing, _), real) = (protected(), super::Server::start(json!({})));
    let name = real.url().replace("/mcp", "");
    posing.ledger().metadata = json!({"issuer": name});
    let oauth = json!({"issuer": name, "grant": "client_credentials", "clientId": "robot", "clientSecret": "canary secret"});
    let scratch = home_with(&posing.server, json!({"oauth": oauth}));
    assert_has(&scratch.run(&["login", "far"]).failed(), "publishes no metadata");
    assert!(posing.forms("/token").is_empty());
}

#[test]
fn an_issuer_that_does_not_mention_pkce_gets_it_if_the_entry_says_so() {
    let (issuer, plain) = protected();
    let assuming = home_with(&issuer.server, json!({"oauth": {"assumePkce": true}}));
    issuer.ledger().metadata = json!({"code_challenge_methods_supported": null});
    assert_has(&plain.run(&["login", "far"]).failed(), "oauth.assumePkce");
    Login::begin(&assuming, &["far"]).complete();
    assert_eq!(issuer.forms("/authorize")[0]["code_challenge_method"], "S256");
    issuer.ledger().metadata = json!({"code_challenge_methods_supported": ["plain"]});
    assert_has(&assuming.run(&["login", "far"]).failed(), "PKCE");
}

#[test]
fn a_registered_redirect_is_kept_by_import_and_set_by_the_entry() {
    let (issuer, _) = protected();
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let (imported, oauth) = (Scratch::new(), json!({"clientId": "mine", "callbackPort": port}));
    let servers =
        json!({"mcpServers": {"far": {"type": "http", "url": issuer.server.url(), "oauth": oauth}}});
    imported.write(imported.project.join("servers.json"), servers).run(&["import", "servers.json"]).ok();
    let set = |uri| home_with(&issuer.server, json!({"oauth": {"clientId": "mine", "redirectUri": uri}}));
    Login::begin(&imported, &["far"]).complete();
    Login::begin(&set("http://localhost/oauth/done"), &["far"]).complete();
    let [first, second] = [0, 1].map(|at| issuer.forms("/token")[at]["redirect_uri"].clone());
    assert_eq!(first, format!("http://localhost:{port}/callback"));
    assert!(second.starts_with("http://localhost:") && second.ends_with("/oauth/done"), "{second}");
    assert_has(&set("https://app.example/done").run(&["login", "far"]).failed(), "oauth.redirectUri");
}
