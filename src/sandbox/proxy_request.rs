//! Reads what a confined program asks of its proxy. No I/O.

use super::hosts::Target;
use crate::home::sandbox::Host;

const MOST_HEADERS: usize = 100;
/// These are about the connection to us, or are written anew.
const DROPPED_HEADERS: [&str; 6] =
    ["host", "connection", "keep-alive", "proxy-connection", "proxy-authorization", "content-length"];

#[derive(Debug, PartialEq, Eq)]
pub struct ProxyRequest {
    pub target: Target,
    /// `None` for `CONNECT`.
    pub plain: Option<PlainRequest>,
}

/// A request for an `http://` URL.
#[derive(Debug, PartialEq, Eq)]
pub struct PlainRequest {
    method: String,
    path: String,
    headers: Vec<u8>,
    /// `None` if the body comes in chunks.
    pub body_length: Option<u64>,
}

impl ProxyRequest {
    /// `head` ends with its empty line. `None` unless it is a `CONNECT`, or a request for an `http://` URL.
    pub fn parse(head: &[u8]) -> Option<ProxyRequest> {
        let mut headers = [httparse::EMPTY_HEADER; MOST_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        if request.parse(head) != Ok(httparse::Status::Complete(head.len())) {
            return None;
        }
        let (method, url) = (request.method?, request.path?);
        if method.eq_ignore_ascii_case("CONNECT") {
            let (host, port) = Host::with_port(url)?;
            return Some(ProxyRequest { target: Target { host, port: port? }, plain: None });
        }
        let rest = url.strip_prefix("http://")?;
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let (host, port) = Host::with_port(authority)?;

        let named =
            |name| request.headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name));
        let mut headers = Vec::new();
        let body_length =
            match (&Vec::from_iter(named("content-length"))[..], named("transfer-encoding").count()) {
                ([], 0) => Some(0),
                ([], _) => None,
                ([length], 0) => {
                    let length = str::from_utf8(length.value).ok()?.parse().ok()?;
                    headers.extend(format!("Content-Length: {length}\r\n").bytes());
                    Some(length)
                }
                _ => return None,
            };
        for header in request.headers.iter() {
            if !DROPPED_HEADERS.iter().any(|name| header.name.eq_ignore_ascii_case(name)) {
                headers.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            }
        }
        let path = if path.starts_with('/') { path.to_owned() } else { format!("/{path}") };
        let plain = PlainRequest { method: method.to_owned(), path, headers, body_length };
        Some(ProxyRequest { target: Target { host, port: port.unwrap_or(80) }, plain: Some(plain) })
    }

    /// The head to send on, written anew so that the next reader cannot find another host in it. For another proxy,
    /// `proxy_headers` holds the lines to add.
    pub fn head(&self, proxy_headers: Option<&str>) -> Vec<u8> {
        let (target, added) = (&self.target, proxy_headers.unwrap_or_default());
        match &self.plain {
            None if proxy_headers.is_none() => Vec::new(),
            None => format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n{added}\r\n").into_bytes(),
            Some(PlainRequest { method, path, headers, .. }) => {
                let host = if target.port == 80 { target.host.to_string() } else { target.to_string() };
                let origin = proxy_headers.map(|_| format!("http://{host}")).unwrap_or_default();
                let start = format!(
                    "{method} {origin}{path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n{added}"
                );
                [start.as_bytes(), headers, b"\r\n"].concat()
            }
        }
    }
}
