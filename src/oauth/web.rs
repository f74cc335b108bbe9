//! Requests to URLs that an upstream chose. They must be encrypted, and no less public than the upstream.

use std::net::IpAddr;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::http::{Method, StatusCode};

use super::{OAuthError, Result};
use crate::common::TlsFiles;
use crate::common::http::{self, Response, Url};
use crate::wire::Object;

const TIMEOUT: Duration = Duration::from_secs(30);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub const JSON: &str = "application/json";

pub struct SafeFetcher {
    pub upstream: Url,
    pub tls: TlsFiles,
}

pub struct JsonResponse {
    pub status: StatusCode,
    /// Empty unless it is a JSON object.
    pub body: Object,
}

impl SafeFetcher {
    /// Reads a URL that came from the upstream or its authorization server.
    pub fn admit(&self, text: &str) -> Result<Url> {
        let bad = |cause| OAuthError::Server(format!("the server names a bad address: {cause}"));
        self.check(Url::parse(text).map_err(bad)?)
    }

    fn check(&self, url: Url) -> Result<Url> {
        let cause = if !url.is_https() && !url.is_loopback() {
            format!("{url} does not use https, which a sign-in needs")
        } else if exposure(&url) < exposure(&self.upstream) {
            format!("{} points at {url}, which is not as public as itself", self.upstream)
        } else {
            return Ok(url);
        };
        Err(OAuthError::Server(cause))
    }

    /// Fetches a public document, wherever it has moved. `None` if nothing is published there.
    pub fn document(&self, url: &str) -> Result<Option<Object>> {
        let url = self.admit(url)?;
        let get = |url: &Url| self.send(Method::GET, url, &[("accept", JSON)], ());
        let response = http::follow(&url, get, |moved, _| self.check(moved))?;
        match response.status() {
            status if status.is_server_error() || status == 429 => {
                Err(OAuthError::Server(format!("{url} answered HTTP {status}")))
            }
            status if status.is_success() => Ok(http::read_object(response, &url)?),
            _ => Ok(None),
        }
    }

    /// Posts credentials, which follow no redirect.
    pub fn post(&self, url: &str, headers: &[(&str, &str)], body: &str) -> Result<JsonResponse> {
        let url = self.admit(url)?;
        let response = self.send(Method::POST, &url, &[headers, &[("accept", JSON)]].concat(), body)?;
        let status = response.status();
        Ok(JsonResponse { status, body: http::read_object(response, &url)?.unwrap_or_default() })
    }

    pub fn send(
        &self,
        method: Method,
        url: &Url,
        headers: &[(&str, &str)],
        body: impl ureq::AsSendBody,
    ) -> Result<Response> {
        // The upstream chooses the other origins, so they are not shown its client certificate.
        let authority = TlsFiles { ca_file: self.tls.ca_file.clone(), ..TlsFiles::default() };
        let files = if url.origin() == self.upstream.origin() { &self.tls } else { &authority };
        Ok(http::send(method, url, headers, body, TIMEOUT, files)?)
    }
}

impl JsonResponse {
    /// The OAuth error that it holds, or else its status.
    pub fn complaint(&self) -> String {
        match (self.body.str("error"), self.body.str("error_description")) {
            (Some(error), Some(description)) => format!("{error}: {description}"),
            (Some(error), None) => error.into_owned(),
            (None, _) => format!("HTTP {}", self.status),
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Exposure {
    ThisMachine,
    PrivateNetwork,
    Anywhere,
}

/// Judged by the address as written. A name that leads to a private address still has to show a certificate.
fn exposure(url: &Url) -> Exposure {
    match url.address() {
        Some(address) if address.is_unspecified() => Exposure::ThisMachine,
        Some(IpAddr::V4(v4)) if v4.is_private() || v4.is_link_local() => Exposure::PrivateNetwork,
        Some(IpAddr::V6(v6)) if v6.is_unique_local() || v6.is_unicast_link_local() => {
            Exposure::PrivateNetwork
        }
        _ if url.is_loopback() => Exposure::ThisMachine,
        _ => Exposure::Anywhere,
    }
}

pub fn escape(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

/// A query or a form body. OAuth takes an empty value for an absent one, so those are left out.
pub fn encode_form(pairs: &[(&str, &str)]) -> String {
    let filled = pairs.iter().filter(|(_, value)| !value.is_empty());
    filled.map(|(name, value)| format!("{name}={}", escape(value))).collect::<Vec<_>>().join("&")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_cannot_send_us_somewhere_less_public_or_unencrypted() {
        for (upstream, target, is_admitted) in [
            ("https://a.example", "https://id.example/t", true),
            ("https://a.example", "http://id.example/t", false),
            ("https://a.example", "http://localhost:1/", false),
            ("https://a.example", "https://10.1.2.3/", false),
            ("https://a.example", "https://[::ffff:192.168.1.1]/", false),
            ("https://a.example", "javascript:alert(1)", false),
            ("https://10.1.2.3", "https://10.1.2.4/", true),
            ("https://10.1.2.3", "https://127.0.0.1/", false),
            ("http://127.0.0.1:1", "http://localhost:2/", true),
        ] {
            let admitted = SafeFetcher { upstream: Url::parse(upstream).unwrap(), tls: TlsFiles::default() }
                .admit(target);
            assert_eq!(admitted.is_ok(), is_admitted, "{upstream} to {target}");
        }
    }
}
