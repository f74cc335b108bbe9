//! One HTTP request to the server's origin, which is the only place that the configured headers go.

use std::io::Cursor;
use std::time::Duration;

use ureq::http::header::{CONTENT_LENGTH, CONTENT_TYPE, LOCATION};
use ureq::http::{self, HeaderMap, HeaderName, HeaderValue, Method};
use ureq::{Body, SendBody};

use super::agents::{Lease, Purpose};
use crate::common::http::{Url, explain};
use crate::home::expose;
use crate::wire::mirror::Headers;

const MOST_REDIRECTS: usize = 5;
/// How long an errand waits for each read or write.
const ERRAND_PATIENCE: Duration = Duration::from_secs(20);

pub type Response = http::Response<Body>;

pub struct Request<'a> {
    pub method: Method,
    pub url: &'a Url,
    pub headers: Headers,
    /// JSON, or nothing.
    pub body: &'a [u8],
}

/// Why a request has no usable response. Each text completes "the upstream …".
pub enum Fault {
    /// Nothing was sent, and nothing else is likely to get through.
    Unusable(String),
    /// The request was not carried out.
    Refused(String),
    /// The request may have been carried out.
    Broken(String),
}

impl Fault {
    pub fn into_cause(self) -> String {
        let (Fault::Unusable(cause) | Fault::Refused(cause) | Fault::Broken(cause)) = self;
        cause
    }
}

pub struct Origin {
    pub url: Url,
    headers: HeaderMap,
}

impl Origin {
    pub fn new(remote: &expose::Remote) -> Result<Origin, String> {
        Ok(Origin { url: Url::parse(&remote.url)?, headers: header_map(&remote.headers)? })
    }

    /// Where `reference` leads from `base`, unless that is off this origin.
    pub fn resolve(&self, base: &Url, reference: &str) -> Result<Url, String> {
        match base.join(reference) {
            Ok(url) if url.origin() == self.url.origin() => Ok(url),
            Ok(url) => Err(format!("another origin, {url}, where its headers must not go")),
            Err(_) => Err("something that is no URL".to_owned()),
        }
    }

    /// Sends `request`, and again only where the server has said that it must go elsewhere.
    pub fn exchange(&self, lease: &Lease, request: &Request<'_>) -> Result<Response, Fault> {
        let mut url = request.url.clone();
        for _ in 0..=MOST_REDIRECTS {
            let response = self.send(lease, request, &url)?;
            let keeps_method = match response.status().as_u16() {
                307 | 308 => true,
                301..=303 => request.method == Method::GET,
                _ => return Ok(response),
            };
            url = self
                .resolve(&url, header(&response, LOCATION.as_str()).unwrap_or("//"))
                .map_err(|target| Fault::Refused(format!("redirects to {target}")))?;
            if !keeps_method {
                let status = response.status();
                return Err(Fault::Broken(format!("answered HTTP {status}, which a POST cannot follow")));
            }
        }
        Err(Fault::Refused(format!("redirects more than {MOST_REDIRECTS} times")))
    }

    fn send(&self, lease: &Lease, request: &Request<'_>, url: &Url) -> Result<Response, Fault> {
        let mut headers = self.headers.clone();
        let own = header_map(&request.headers);
        headers.extend(own.map_err(|cause| Fault::Refused(format!("cannot be sent this: {cause}")))?);
        let (mut head, ()) = http::Request::new(()).into_parts();
        (head.method, head.uri, head.headers) = (request.method.clone(), url.uri().clone(), headers);
        let mut body = Cursor::new(request.body);
        let sent = if request.body.is_empty() {
            run(lease, head, SendBody::none())
        } else {
            head.headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
            head.headers.insert(CONTENT_LENGTH, request.body.len().into());
            run(lease, head, SendBody::from_reader(&mut body))
        };
        // The kind of error does not tell whether the request left; whether its body was taken does.
        sent.map_err(|error| match body.position() {
            0 => Fault::Unusable(format!("cannot be reached at {url}: {}", explain(error))),
            _ => Fault::Broken(format!("broke the connection: {}", explain(error))),
        })
    }
}

fn run(lease: &Lease, head: http::request::Parts, body: SendBody<'_>) -> Result<Response, ureq::Error> {
    let patience = (lease.purpose == Purpose::Errand).then_some(ERRAND_PATIENCE);
    let config = lease.agent.configure_request(http::Request::from_parts(head, body));
    lease.agent.run(config.timeout_per_read(patience).timeout_per_write(patience).build())
}

pub fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

/// The error leaves the value out, since it may be a key.
fn header_map(pairs: &[(String, String)]) -> Result<HeaderMap, String> {
    let parse = |(name, value): &(String, String)| {
        let pair = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
        pair.ok_or_else(|| format!("the header {name:?} has a character that HTTP does not allow"))
    };
    pairs.iter().map(parse).collect()
}
