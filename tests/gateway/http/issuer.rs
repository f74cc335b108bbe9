//! An issuer of tokens that publishes its metadata and keys, and counts who fetches them.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, EncodingKey, Header, get_current_timestamp};

use super::Host;
use super::wire::Ask;
use crate::support::*;

pub const AUDIENCE: &str = "https://tools.example/mcp";
pub const AUTH: &str = "auth/auth.config.json";

pub struct Key {
    id: String,
    secret: EncodingKey,
}

impl Key {
    pub fn new(id: &str) -> Key {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
        Key { id: id.to_owned(), secret: EncodingKey::from_ec_der(pair.to_pkcs8v1().unwrap().as_ref()) }
    }

    pub fn public(&self) -> Value {
        merged(
            json!(Jwk::from_encoding_key(&self.secret, Algorithm::ES256).unwrap()),
            json!({"kid": self.id}),
        )
    }

    pub fn sign(&self, claims: &Value) -> String {
        let mut header = Header::new(Algorithm::ES256);
        header.kid = Some(self.id.clone());
        jsonwebtoken::encode(&header, claims, &self.secret).unwrap()
    }
}

pub struct Issuer {
    pub url: String,
    pub key: Key,
    published: Arc<(Mutex<Value>, AtomicUsize)>,
}

impl Issuer {
    pub fn start() -> Issuer {
        let (server, key) = (tiny_http::Server::http("127.0.0.1:0").unwrap(), Key::new("first"));
        let url = format!("http://{}/realm", server.server_addr());
        let published = Arc::new((Mutex::new(json!([key.public()])), AtomicUsize::new(0)));
        let (metadata, shared) =
            (json!({"issuer": url, "jwks_uri": format!("{url}/keys")}), Arc::clone(&published));
        std::thread::spawn(move || {
            for request in server.incoming_requests() {
                let (status, body) = match request.url() {
                    "/realm/.well-known/openid-configuration" => (200, metadata.clone()),
                    "/realm/keys" => {
                        shared.1.fetch_add(1, Ordering::Relaxed);
                        (200, json!({"keys": *shared.0.lock().unwrap()}))
                    }
                    _ => (404, json!({})),
                };
                let _ = request
                    .respond(tiny_http::Response::from_string(body.to_string()).with_status_code(status));
            }
        });
        Issuer { url, key, published }
    }

    pub fn publish(&self, keys: Value) {
        *self.published.0.lock().unwrap() = keys;
    }

    pub fn fetches(&self) -> usize {
        self.published.1.load(Ordering::Relaxed)
    }

    /// The auth config that trusts this issuer, with the keys of `more`.
    pub fn config(&self, more: Value) -> Value {
        merged(json!({"enabled": true, "issuer": self.url, "audience": AUDIENCE}), more)
    }

    pub fn protect(&self, scratch: &Scratch, more: Value) -> Host {
        Host::start(scratch.write(AUTH, self.config(more)), &[])
    }

    /// Valid claims, with those of `more`. A `null` takes a claim out.
    pub fn claims(&self, more: Value) -> Value {
        let usual =
            json!({"iss": self.url, "aud": AUDIENCE, "sub": "reader", "exp": get_current_timestamp() + 3600});
        let mut claims = merged(usual, more);
        claims.as_object_mut().unwrap().retain(|_, claim| !claim.is_null());
        claims
    }

    pub fn token(&self, more: Value) -> String {
        self.key.sign(&self.claims(more))
    }
}

impl Ask {
    pub fn bearing(self, token: &str) -> Ask {
        self.with("Authorization", &format!("Bearer {token}"))
    }
}
