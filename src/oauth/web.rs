//! Requests to URLs that an upstream chose, and so may only go where a token can safely follow.

use std::net::IpAddr;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::http::{Method, Request, Response, StatusCode};

use crate::common::http::{self, Url};
use crate::wire::Object;

const TIMEOUT: Duration = Duration::from_secs(30);
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub const JSON: &str = "application/json";

pub struct Web {
    pub upstream: Url,
}

/// A response, with its body if that is a JSON object.
pub struct Answer {
    pub status: StatusCode,
    pub body: Option<Object>,
}

impl Web {
    pub fn new(upstream: Url) -> Web {
        Web { upstream }
    }

    /// Reads a URL that came from the upstream or its authorization server.
    pub fn admit(&self, text: &str) -> Result<Url, String> {
        let url = Url::parse(text).map_err(|cause| format!("the server names a bad address: {cause}"))?;
        if !url.is_https() && !url.is_loopback() {
            return Err(format!("{url} does not use https, which a sign-in needs"));
        }
        if reach(&url) < reach(&self.upstream) {
            return Err(format!("{} points at {url}, which is not as public as itself", self.upstream));
        }
        Ok(url)
    }

    /// Fetches a public document, wherever it has moved.
    pub fn get(&self, url: &str) -> Result<Answer, String> {
        let mut url = self.admit(url)?;
        for _ in 0..=http::MOST_REDIRECTS {
            let response = send(Method::GET, &url, &[("accept".to_owned(), JSON.to_owned())], ())?;
            match http::location(&response) {
                Some(location) => url = self.admit(&url.join(location)?.uri().to_string())?,
                None => return read(response, &url),
            }
        }
        Err(format!("{url} redirects more than {} times", http::MOST_REDIRECTS))
    }

    /// Posts credentials, which follow no redirect.
    pub fn post(
        &self,
        url: &str,
        kind: &str,
        authorization: Option<String>,
        body: &str,
    ) -> Result<Answer, String> {
        let url = self.admit(url)?;
        let mut headers =
            vec![("accept".to_owned(), JSON.to_owned()), ("content-type".to_owned(), kind.to_owned())];
        headers.extend(authorization.map(|value| ("authorization".to_owned(), value)));
        read(send(Method::POST, &url, &headers, body)?, &url)
    }
}

pub fn send(
    method: Method,
    url: &Url,
    headers: &[(String, String)],
    body: impl ureq::AsSendBody,
) -> Result<Response<ureq::Body>, String> {
    let agent = ureq::Agent::from(http::config(url)?);
    let mut request = Request::new(body);
    (*request.method_mut(), *request.uri_mut()) = (method, url.uri().clone());
    *request.headers_mut() = http::header_map(headers)?;
    let request = agent.configure_request(request).timeout_global(Some(TIMEOUT)).build();
    agent.run(request).map_err(|error| format!("{url} cannot be reached: {}", http::explain(error)))
}

fn read(mut response: Response<ureq::Body>, url: &Url) -> Result<Answer, String> {
    let body = http::read_document(response.body_mut())
        .map_err(|cause| format!("the answer of {url} cannot be read: {cause}"))?;
    Ok(Answer { status: response.status(), body })
}

impl Answer {
    /// The OAuth error that it holds, or else its status.
    pub fn complaint(&self) -> String {
        let field = |name| self.body.as_ref()?.str(name);
        match (field("error"), field("error_description")) {
            (Some(error), Some(description)) => format!("{error}: {description}"),
            (Some(error), None) => error.into_owned(),
            (None, _) => format!("HTTP {}", self.status),
        }
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    ThisMachine,
    PrivateNetwork,
    Anywhere,
}

/// Judged by the address as written. A name that leads to a private address still has to show a certificate.
fn reach(url: &Url) -> Reach {
    let address = url.uri().host().and_then(|host| host.trim_matches(['[', ']']).parse::<IpAddr>().ok());
    match address.map(|address| address.to_canonical()) {
        Some(address) if address.is_unspecified() => Reach::ThisMachine,
        Some(IpAddr::V4(v4)) if v4.is_private() || v4.is_link_local() => Reach::PrivateNetwork,
        Some(IpAddr::V6(v6)) if v6.is_unique_local() || v6.is_unicast_link_local() => Reach::PrivateNetwork,
        _ if url.is_loopback() => Reach::ThisMachine,
        _ => Reach::Anywhere,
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
            let admitted = Web::new(Url::parse(upstream).unwrap()).admit(target);
            assert_eq!(admitted.is_ok(), is_admitted, "{upstream} to {target}");
        }
    }
}
