//! Puts OAuth before a mock server, on the same port. Its refresh tokens work once.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStdout, Stdio};
use std::sync::{Arc, Mutex, MutexGuard};

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};

use super::server::{Request, Server, Wire};
use crate::support::{Ran, Scratch, Value, json, merged};

pub type Form = HashMap<String, String>;

pub struct Issuer {
    pub server: Server,
    ledger: Arc<Mutex<Ledger>>,
}

#[derive(Default)]
pub struct Ledger {
    /// Laid over the server's metadata, and over each token response.
    pub metadata: Value,
    pub grant: Value,
    /// Follows the origin in the issuer that the resource lists.
    pub listed_path: &'static str,
    /// What a tool call needs, and a scope that is never granted.
    pub call_scope: &'static str,
    pub withheld_scope: &'static str,
    /// The token endpoint answers with this status alone.
    pub outage: Option<u16>,
    /// Access tokens, refresh tokens and codes that still work, each with its scope.
    pub access: HashMap<String, String>,
    pub refresh: HashMap<String, String>,
    codes: HashMap<String, Form>,
    issued: u64,
}

impl Issuer {
    pub fn start(script: Value) -> Issuer {
        let (server, ledger) = (Server::start(script), Arc::new(Mutex::new(Ledger::default())));
        let (origin, shared) = (format!("http://127.0.0.1:{}", server.port()), Arc::clone(&ledger));
        server.intercept(move |request, wire| shared.lock().unwrap().attend(&origin, request, wire));
        Issuer { server, ledger }
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap()
    }

    /// The query or body of each request to `path`.
    pub fn forms(&self, path: &str) -> Vec<Form> {
        let requests = self.server.requests().into_iter().filter(|request| request.target.starts_with(path));
        requests.map(|request| form_of(&request)).collect()
    }

    pub fn refreshes(&self) -> usize {
        self.forms("/token").iter().filter(|form| form["grant_type"] == "refresh_token").count()
    }
}

impl Ledger {
    fn attend(&mut self, origin: &str, request: &Request, wire: &Wire) -> bool {
        let (form, at) = (form_of(request), |path: &str| format!("{origin}{path}"));
        let (status, body) = match request.target.split('?').next().unwrap() {
            "/resource" => {
                (200, json!({"resource": at("/mcp"), "authorization_servers": [at(self.listed_path)]}))
            }
            "/.well-known/oauth-authorization-server" => {
                let usual = json!({
                    "issuer": origin, "code_challenge_methods_supported": ["S256"],
                    "authorization_endpoint": at("/authorize"), "token_endpoint": at("/token"),
                    "registration_endpoint": at("/register"), "revocation_endpoint": at("/revoke"),
                });
                (200, merged(usual, self.metadata.clone()))
            }
            "/register" => (201, json!({"client_id": "registered"})),
            "/authorize" => {
                let code = self.mint("code");
                let back = format!("{}?code={code}&state={}", form["redirect_uri"], form["state"]);
                self.codes.insert(code, form);
                wire.reply(302, &[("location", &back)], "");
                return true;
            }
            "/token" => self.outage.map_or_else(|| self.token(request, &form), |status| (status, json!({}))),
            "/revoke" => (200, json!(self.refresh.remove(&form["token"]))),
            "/mcp" | "/messages" => return self.challenge(&at("/resource"), request, wire),
            _ => (404, json!({})),
        };
        wire.reply(status, &[("content-type", "application/json")], body);
        true
    }

    fn challenge(&self, metadata: &str, request: &Request, wire: &Wire) -> bool {
        let (status, demand) =
            match self.access.get(request.header("authorization").trim_start_matches("Bearer ")) {
                None => (401, r#"scope="read""#.to_owned()),
                Some(scope) if request.kind() == "tools/call" && !scope.contains(self.call_scope) => {
                    (403, format!(r#"error="insufficient_scope", scope="{}""#, self.call_scope))
                }
                Some(_) => return false,
            };
        wire.reply(
            status,
            &[("www-authenticate", &format!(r#"Bearer {demand}, resource_metadata="{metadata}""#))],
            "",
        );
        true
    }

    fn token(&mut self, request: &Request, form: &Form) -> (u16, Value) {
        let scope = match form["grant_type"].as_str() {
            "refresh_token" => self.refresh.remove(&form["refresh_token"]),
            // `robot:canary%20secret`
            "client_credentials" => (request.header("authorization") == "Basic cm9ib3Q6Y2FuYXJ5JTIwc2VjcmV0")
                .then(|| form.get("scope").cloned().unwrap_or_default()),
            _ => {
                let proof = BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, form["code_verifier"].as_bytes()));
                let asked = self.codes.remove(&form["code"]).filter(|asked| asked["code_challenge"] == proof);
                asked.map(|asked| asked["scope"].replace(self.withheld_scope, ""))
            }
        };
        let Some(scope) = scope else {
            return (400, json!({"error": "invalid_grant", "error_description": request.body}));
        };
        let (access, refresh) = (self.mint("access"), self.mint("refresh"));
        self.access.insert(access.clone(), scope.clone());
        self.refresh.insert(refresh.clone(), scope);
        let usual = json!({"access_token": access, "refresh_token": refresh, "token_type": "bearer", "expires_in": 3600});
        (200, merged(usual, self.grant.clone()))
    }

    fn mint(&mut self, kind: &str) -> String {
        self.issued += 1;
        format!("canary-{kind}-{}", self.issued)
    }
}

fn form_of(request: &Request) -> Form {
    parse_form(request.target.split_once('?').map_or(&request.body, |(_, query)| query))
}

pub fn parse_form(text: &str) -> Form {
    let decoded = |value| percent_encoding::percent_decode_str(value).decode_utf8_lossy().into_owned();
    text.split('&')
        .filter_map(|pair| pair.split_once('='))
        .map(|(name, value)| (name.to_owned(), decoded(value)))
        .collect()
}

/// Opens `url` as a browser would, and returns the page.
pub fn browse(url: &str) -> String {
    let browser =
        ureq::Agent::from(ureq::Agent::config_builder().proxy(None).http_status_as_error(false).build());
    browser.get(url).call().unwrap().body_mut().read_to_string().unwrap()
}

/// `toolfunnel login`, waiting for the browser.
pub struct Login {
    pub link: String,
    process: Child,
    stdout: BufReader<ChildStdout>,
}

impl Login {
    #[track_caller]
    pub fn begin(scratch: &Scratch, args: &[&str]) -> Login {
        let mut command = scratch.command(&[&["login"], args].concat());
        command.env("BROWSER", scratch.home.join("browser"));
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stdout = BufReader::new(process.stdout.take().unwrap());
        let link = stdout.by_ref().lines().map_while(Result::ok).find(|line| line.contains("http://"));
        let mut login = Login { link: link.unwrap_or_default().trim().to_owned(), process, stdout };
        assert!(!login.link.is_empty(), "{:#?}", login.end());
        login
    }

    pub fn end(&mut self) -> Ran {
        let stdout = std::io::read_to_string(&mut self.stdout).unwrap();
        let stderr = std::io::read_to_string(self.process.stderr.take().unwrap()).unwrap();
        Ran { code: self.process.wait().unwrap().code(), stdout, stderr }
    }

    #[track_caller]
    pub fn complete(mut self) {
        browse(&self.link);
        self.end().ok();
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
