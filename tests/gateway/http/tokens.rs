//! Which requests a protected host lets in.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::{EncodingKey, Header, get_current_timestamp};

use super::issuer::*;
use super::transport::*;
use crate::support::*;

#[test]
fn every_path_wants_a_token_and_says_where_to_get_one() {
    let (scratch, issuer) = (Scratch::new(), Issuer::start());
    let host = issuer.protect(&scratch, json!({"requiredScopes": ["mcp", "tools"]}));
    let token = issuer.token(json!({"scope": "mcp tools"}));
    let challenge = r#"Bearer realm="toolfunnel", resource_metadata="https://tools.example/.well-known/oauth-protected-resource/mcp", scope="mcp tools""#;
    for ask in [
        host.danger(),
        host.danger().to("POST", &format!("/mcp?access_token={token}")),
        host.danger().with("Authorization", &format!("Basic {token}")),
        host.danger().to("POST", "/mcp/no-such-profile"),
        host.ask("GET", "/health"),
        host.ask("GET", "/mcp/sse"),
        host.ask("DELETE", "/mcp"),
    ] {
        let refusal = ask.send();
        assert_eq!((refusal.status, refusal.header("www-authenticate")), (401, challenge));
    }
    let narrow = host.danger().bearing(&issuer.token(json!({"scope": "mcp"}))).send();
    assert_eq!(narrow.status, 403);
    for part in [r#"error="insufficient_scope""#, r#"scope="mcp tools""#, "resource_metadata="] {
        assert_has(narrow.header("www-authenticate"), part);
    }
    assert_eq!(scratch.dangers(), "");

    for path in ["", "/mcp"].map(|path| format!("/.well-known/oauth-protected-resource{path}")) {
        let metadata = host.ask("GET", &path).send().json();
        assert_eq!(
            (&metadata["resource"], &metadata["authorization_servers"]),
            (&json!(AUDIENCE), &json!([issuer.url]))
        );
    }
    for token in [token, issuer.token(json!({"scp": ["tools", "mcp"], "aud": ["other", AUDIENCE]}))] {
        assert_eq!(host.danger().with("Authorization", &format!("bearer {token}")).send().status, 200);
    }
    assert_eq!(issuer.fetches(), 1);
}

#[test]
fn a_token_with_any_flaw_is_refused_with_the_cause() {
    let (scratch, issuer) = (Scratch::new(), Issuer::start());
    let host = issuer.protect(&scratch, json!({}));
    let (now, claims) = (get_current_timestamp(), issuer.claims(json!({})));
    let unsigned =
        [json!({"alg": "none"}), claims.clone()].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
    let shared_secret = EncodingKey::from_secret(issuer.key.public().to_string().as_bytes()).unwrap();
    for (token, cause) in [
        (issuer.token(json!({"exp": now - 60})), "has expired"),
        (issuer.token(json!({"nbf": now + 3000})), "not valid yet"),
        (issuer.token(json!({"exp": null})), "no exp claim"),
        (issuer.token(json!({"aud": null})), "no aud claim"),
        (issuer.token(json!({"iss": null})), "no iss claim"),
        (issuer.token(json!({"aud": "https://other.example"})), "another audience"),
        (issuer.token(json!({"iss": format!("{}/", issuer.url)})), "another issuer"),
        (issuer.token(json!({"cnf": {"jkt": "thumbprint"}})), "bound to a key"),
        (issuer.token(json!({"nonce": "n"})), "is an ID token"),
        (Key::new("first").sign(&claims), "not signed by a key"),
        (jsonwebtoken::encode(&Header::default(), &claims, &shared_secret).unwrap(), "not allowed"),
        (format!("{}.", unsigned.join(".")), "not a signed JWT"),
        ("opaque".to_owned(), "not a signed JWT"),
    ] {
        let mut refusal = host.danger().bearing(&token).send();
        assert_eq!(refusal.status, 401, "{cause}");
        assert_has(refusal.header("www-authenticate"), r#"error="invalid_token""#);
        assert_has(&refusal.text(), cause);
    }
    assert_eq!(scratch.dangers(), "");
}

#[test]
fn a_new_key_is_fetched_and_unknown_ones_do_not_hammer_the_issuer() {
    let (scratch, issuer) = (Scratch::new(), Issuer::start());
    let (host, claims) = (issuer.protect(&scratch, json!({})), issuer.claims(json!({})));
    let status = |token: &str| host.ask("GET", "/health").bearing(token).send().status;
    let (old, second, sealing) = (issuer.token(json!({})), Key::new("second"), Key::new("sealing"));
    assert_eq!(status(&old), 200);

    let for_encryption = merged(sealing.public(), json!({"use": "enc"}));
    issuer.publish(json!([{"kty": "future"}, for_encryption, second.public()]));
    assert_eq!(
        [second.sign(&claims), old, sealing.sign(&claims)].map(|token| status(&token)),
        [200, 401, 401]
    );
    let start = std::time::Instant::now();
    (0..50).for_each(|n| assert_eq!(status(&Key::new(&n.to_string()).sign(&claims)), 401));
    assert!(issuer.fetches() <= 3 + start.elapsed().as_secs() as usize / 10, "{}", issuer.fetches());
}

#[test]
fn keys_that_cannot_be_found_shut_the_door_and_tell_the_operator() {
    let (scratch, issuer) = (Scratch::new(), Issuer::start());
    let spelt_otherwise = format!("{}/", issuer.url);
    let host = issuer.protect(&scratch, json!({"issuer": spelt_otherwise}));
    let call = host.danger().bearing(&issuer.token(json!({"iss": spelt_otherwise})));
    assert_eq!(call.send().status, 503);
    host.process.await_stderr("no metadata has a jwks_uri");
    assert_eq!(scratch.dangers(), "");
    scratch.write(
        AUTH,
        issuer.config(json!({"issuer": spelt_otherwise, "jwksUri": format!("{}/keys", issuer.url)})),
    );
    assert_eq!(call.send().status, 200);
}

#[test]
fn an_inconsistent_config_refuses_to_start() {
    let (scratch, issuer) = (Scratch::new(), Issuer::start());
    for (change, cause) in [
        (json!({"audience": ""}), r#"an "audience""#),
        (json!({"algorithms": ["RS256", "HS256"]}), "asymmetric"),
        (json!({"algorithms": []}), "asymmetric"),
        (json!({"algorithms": ["none"]}), "none"),
        (json!({"issuer": "http://id.example"}), "only over https"),
        (json!({"requiredScopes": ["a b"]}), "not one scope"),
        (json!({"requiredScope": ["a"]}), "requiredScope"),
    ] {
        let said = scratch.write(AUTH, issuer.config(change)).run(&["--http", "--port", "0"]).failed();
        assert_has(&said, cause);
        assert_lacks(&said, "listening");
    }
}

#[test]
fn edits_apply_at_once_and_a_broken_or_missing_config_keeps_the_door_shut() {
    let (scratch, issuer) = (Scratch::new(), Issuer::start());
    let (host, token) = (Host::start(&scratch, &[]), issuer.token(json!({})));
    let list = host.modern("tools/list", json!({}));
    let statuses = || [list.clone(), list.clone().bearing(&token)].map(|ask| ask.send().status);
    let with = |config: Value| (scratch.write(AUTH, config), statuses()).1;
    assert_eq!(statuses(), [200, 200]);
    assert_eq!(with(json!({"enabled": true})), [503, 503]);
    assert_eq!(with(issuer.config(json!({}))), [401, 200]);
    assert_eq!(with(issuer.config(json!({"algorithms": ["RS256"]}))), [401, 401]);
    assert_eq!(with(json!("broken")), [503, 503]);
    assert_eq!(with(issuer.config(json!({}))), [401, 200]);
    std::fs::remove_file(scratch.home.join(AUTH)).unwrap();
    assert_eq!(statuses(), [503, 503]);
    assert_eq!(with(json!({"enabled": false})), [200, 200]);
}

#[test]
fn auth_unlocks_other_addresses_and_switching_it_off_does_not_open_them() {
    let (scratch, issuer) = (Scratch::new(), Issuer::start());
    let mut host = Host::start(scratch.write(AUTH, issuer.config(json!({}))), &["--host", "0.0.0.0"]);
    host.address = host.address.replace("0.0.0.0", "127.0.0.1");
    let named = host.ask("GET", "/health").bearing(&issuer.token(json!({}))).with("Host", "tools.example");
    let from = |origin| named.clone().with("Origin", origin).send().status;
    assert_eq!(
        ["https://tools.example", "http://tools.example", "https://other.example"].map(from),
        [200, 403, 403]
    );
    scratch.write(AUTH, json!({"enabled": false}));
    assert_eq!(host.danger().send().status, 503);
    assert_eq!(scratch.dangers(), "");
}

#[test]
fn a_token_file_protects_a_shared_machine() {
    let scratch = Scratch::new();
    let path = scratch.root.join("token");
    let args = ["--http", "--port", "0", "--token-file", path.to_str().unwrap()];
    assert_has(&scratch.run(&args).failed(), "the token file");
    assert_has(&scratch.write(&path, "\n").run(&args).failed(), "one word");
    scratch.write(&path, "\u{feff}first\r\n");
    assert_has(&scratch.run(&[&args[..], &["--host", "0.0.0.0"]].concat()).failed(), "must enable auth");

    let host = Host::launch(&scratch, &args);
    let status = |token| host.danger().bearing(token).send().status;
    assert_eq!(host.danger().send().header("www-authenticate"), r#"Bearer realm="toolfunnel""#);
    assert_eq!(["", "firs", "first1"].map(status), [401; 3]);
    scratch.write(&path, "");
    assert_eq!(status("first"), 503);
    assert_eq!(scratch.dangers(), "");
    scratch.write(&path, "second");
    assert_eq!(["first", "second"].map(status), [401, 200]);
}

#[test]
fn with_a_client_id_for_audience_the_resource_is_apart_and_id_tokens_are_refused() {
    const GUID: &str = "6e74172b-be56-4843-9ff4-e66a39bb12e3";
    let (scratch, issuer) = (Scratch::new(), Issuer::start());
    let host = issuer.protect(&scratch, json!({"audience": GUID, "resource": AUDIENCE}));
    assert_eq!(host.ask("GET", "/.well-known/oauth-protected-resource").send().json()["resource"], AUDIENCE);
    assert_has(host.danger().send().header("www-authenticate"), "https://tools.example/.well-known/");
    let status =
        |claims| host.danger().bearing(&issuer.token(merged(json!({"aud": GUID}), claims))).send().status;
    for id_token in [
        json!({"name": "A reader", "roles": ["Admin"]}),
        json!({"nonce": "n", "azp": GUID}),
        json!({"scp": "mcp", "at_hash": "h"}),
        json!({"scope": "mcp", "typ": "ID"}),
        json!({"client_id": GUID, "token_use": "id"}),
    ] {
        assert_eq!(status(id_token.clone()), 401, "{id_token}");
    }
    assert_eq!(scratch.dangers(), "");
    for access_token in [json!({"scp": "mcp", "nonce": "n"}), json!({"roles": ["Admin"], "azpacr": "1"})] {
        assert_eq!(status(access_token), 200);
    }
}
