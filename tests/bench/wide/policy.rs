//! What the gate costs. After the timing, each sample shows that its guards were in force.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};
use serde_json::{Value, json};

use super::loopback::Loopback;
use super::{Figure, MANIFEST, Sample, ensure, round_trip};
use crate::Result;
use crate::client::Client;
use crate::gateways::{Front, Gateway};
use crate::process::{Process, in_scratch_home, on_fresh};
use crate::rows::{Unit, throughput};
use crate::timing::{calls_a_second, comes_true, full_load, lone_call};

const RULES: usize = 1000;
/// Of the rules in a usual policy, this many are about any one tool.
const RULES_A_TOOL: usize = 10;
/// The last rule refuses this text, and so does the hook.
const FORBIDDEN: &str = "forbidden-0";
const HOOK: &str = "read -r call; case $call in *forbidden*) echo No. >&2; exit 2;; esac";

pub fn guarded(front: Front) -> Sample {
    let plain = in_scratch_home(|home| throughput(&Gateway::ours(front), home))?;
    let mut entries = deny_rules();
    entries
        .push(json!({"id": "no-keys", "event": "PostToolUse", "type": "rule", "redact": [r"sk-live-\w+"]}));
    let gateway = with_policy(front, entries).with("logs/log.config.json", json!({"enabled": true}));
    let issuer = Issuer::start()?;
    let gateway = if front == Front::Http { issuer.protect(gateway)? } else { gateway };
    let guarded = on_fresh(&gateway, |client, process, home| {
        let (mut clients, in_flight) = full_load(client, process)?;
        let rate = calls_a_second(&mut clients, in_flight)?;
        let redacted = clients[0].run("bench_echo", json!({"text": "sk-live-1"}))?;
        ensure(redacted == "[REDACTED]", "a key was not redacted")?;
        ensure_refusal(&mut clients[0])?;
        let log = home.join("logs/toolfunnel.log.jsonl");
        let is_logged = || Ok(fs::read_to_string(&log).is_ok_and(|log| log.contains(r#""deny""#)));
        ensure(comes_true(Duration::from_secs(10), is_logged)?, "the refusal was not logged")?;
        ensure_token_is_needed(process).map(|()| rate)
    })?;
    Ok(vec![
        Figure::new("calls a second, plain", Unit::CallsASecond, plain),
        Figure::new("calls a second, guarded", Unit::CallsASecond, guarded),
        Figure::new("share of the plain rate", Unit::Share, guarded / plain).at_least(0.5),
    ])
}

pub fn rules() -> Sample {
    let plain = round_trip(&Gateway::ours(Front::Stdio))?;
    let judged = judged_round_trip(deny_rules())?;
    Ok(vec![
        Figure::time("a call with no rules", plain),
        Figure::time("added, 10 of them on the called tool", judged - plain).at_most(10e-6),
    ])
}

pub fn token() -> Sample {
    let (plain, issuer) = (round_trip(&Gateway::ours(Front::Http))?, Issuer::start()?);
    let protected = on_fresh(&issuer.protect(Gateway::ours(Front::Http))?, |mut client, process, _| {
        let time = lone_call(|| client.echo())?;
        ensure_token_is_needed(process).map(|()| time)
    })?;
    Ok(vec![
        Figure::time("a call with no auth", plain),
        Figure::time("added", protected - plain).at_most(10e-6),
    ])
}

pub fn hook() -> Sample {
    let (plain, own) = (round_trip(&Gateway::ours(Front::Stdio))?, lone_call(run_hook_alone)?);
    let hooked = judged_round_trip(vec![json!({"id": "hook", "event": "PreToolUse", "command": HOOK})])?;
    Ok(vec![
        Figure::time("the hook's process, run directly", own),
        Figure::time("added beyond that", hooked - plain - own).at_most(0.3e-3),
    ])
}

fn run_hook_alone() -> Result<Duration> {
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", HOOK])
        .env_clear()
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let start = Instant::now();
    let mut child = command.spawn()?;
    child.stdin.take().ok_or("no stdin")?.write_all(b"{}\n")?;
    ensure(child.wait_with_output()?.status.success(), "the hook failed")?;
    Ok(start.elapsed())
}

/// Rules that each refuse one text, by equality and by a pattern in turn. The last few are about the tool
/// that is called, and the rest about others.
fn deny_rules() -> Vec<Value> {
    let rule = |number: usize| {
        let matcher =
            if number < RULES_A_TOOL { "bench_echo".to_owned() } else { format!("other{number}_.*") };
        let test = ["equals", "matches"][number % 2];
        json!({
            "id": format!("rule-{number}"), "event": "PreToolUse", "type": "rule", "matcher": matcher,
            "when": {"/text": {test: format!("forbidden-{number}")}}, "decision": "deny",
        })
    };
    (0..RULES).rev().map(rule).collect()
}

fn with_policy(front: Front, entries: Vec<Value>) -> Gateway {
    Gateway::ours(front).with(MANIFEST, json!({"hooks": entries}))
}

fn judged_round_trip(entries: Vec<Value>) -> Result<f64> {
    on_fresh(&with_policy(Front::Stdio, entries), |mut client, _, _| {
        let time = lone_call(|| client.echo())?;
        ensure_refusal(&mut client).map(|()| time)
    })
}

fn ensure_refusal(client: &mut Client) -> Result<()> {
    ensure(client.is_refused("bench_echo", json!({"text": FORBIDDEN}))?, "the policy let a call through")
}

/// Holds for a gateway whose clients have no token, too.
fn ensure_token_is_needed(process: &mut Process) -> Result<()> {
    let is_open = process.gateway.token.is_some()
        && !process.connect_bearing(None).is_err_and(|error| error.to_string().starts_with("HTTP/1.1 401"));
    ensure(!is_open, "a client without a token did not get 401")
}

/// Publishes a key, and signs tokens with it.
struct Issuer {
    key: EncodingKey,
    keys: Loopback,
}

impl Issuer {
    fn start() -> Result<Issuer> {
        let pair =
            EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).and_then(|pair| pair.to_pkcs8v1());
        let key = EncodingKey::from_ec_der(pair.map_err(|_| "cannot make a key")?.as_ref());
        let published = json!({"keys": [Jwk::from_encoding_key(&key, Algorithm::ES256)?]});
        let keys =
            Loopback::start(tiny_http::Method::Get, move |_, reply| Ok(write!(reply, "{published}")?))?;
        Ok(Issuer { key, keys })
    }

    /// Makes `gateway` ask for this issuer's tokens, and gives its clients one.
    fn protect(&self, mut gateway: Gateway) -> Result<Gateway> {
        let (url, audience) = (self.keys.url(), "http://127.0.0.1/mcp");
        let claims =
            json!({"iss": url, "aud": audience, "sub": "bench", "exp": get_current_timestamp() + 3600});
        gateway.token = Some(jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, &self.key)?);
        let config = json!({"enabled": true, "issuer": url, "audience": audience, "jwksUri": url});
        Ok(gateway.with("auth/auth.config.json", config))
    }
}
