//! One request, as a [`super::Site`] sees it.

use std::io::{self, Write};
use std::sync::Arc;

use super::head::Head;
use super::response::{self, Body};
use super::{Activity, Connection, Method, Responder, Response, Served, Site};
use crate::common::http::{Url, form_value};
use crate::common::{Cancel, CancelGuard};

/// The names under which a site may be addressed.
#[derive(Clone, Copy)]
pub enum AllowedHosts<'a> {
    Loopback,
    /// Any host name, since each request carries a token. Pages may also come from the origin of this URL.
    Any(&'a str),
}

pub struct HttpRequest {
    pub connection: Connection,
    head: Head,
    /// Makes the listener wait for the response when it stops.
    open: Option<CancelGuard>,
    has_response: bool,
}

impl HttpRequest {
    pub(super) fn new(connection: Connection, head: Head, open: CancelGuard) -> HttpRequest {
        HttpRequest { connection, head, open: Some(open), has_response: false }
    }

    /// Lets `site` answer, and says whether the connection can take another request.
    pub(super) fn answer(&mut self, site: &dyn Site) -> bool {
        let served = match site.serve(self) {
            Err(refusal) if !self.has_response => self.respond(refusal),
            served => served,
        };
        self.open = None;
        let is_answered = served.is_ok() && self.has_response;
        is_answered && !self.head.is_last && self.connection.read_body(&mut io::sink()).is_ok()
    }

    pub fn method(&self) -> &Method {
        &self.head.method
    }

    /// Without the query, and not decoded.
    pub fn path(&self) -> &str {
        self.head.target.split('?').next().unwrap_or_default()
    }

    pub fn query(&self, key: &str) -> Option<String> {
        form_value(self.head.target.split_once('?')?.1, key)
    }

    pub fn headers(&self) -> impl Iterator<Item = (&String, &String)> {
        self.head.headers.iter()
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers().find(|(sent, _)| sent.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    /// A browser sends JSON to another origin only after asking it for permission.
    pub fn is_json(&self) -> bool {
        self.header("content-type")
            .is_some_and(|kind| without_parameters(kind).eq_ignore_ascii_case("application/json"))
    }

    /// Whether the `Accept` header allows `media_type`.
    pub fn accepts(&self, media_type: &str) -> bool {
        let covers = |range: &str| {
            let range = without_parameters(range);
            let family = range.strip_suffix('*').filter(|family| family.ends_with('/'));
            range.eq_ignore_ascii_case(media_type)
                || family.is_some_and(|family| family == "*/" || media_type.starts_with(family))
        };
        self.header("accept").is_none_or(|ranges| ranges.split(',').any(covers))
    }

    /// Fails for what a web page could have sent: from another origin, or to a name rebound to this machine.
    pub fn check_source(&self, allowed: AllowedHosts<'_>) -> Result<(), &'static str> {
        // With an `@` anywhere, another reader could take what follows it for the host.
        let is_local = |url: &Url| url.is_loopback() && !url.uri().to_string().contains('@');
        let is_ours = |origin: Url| match allowed {
            _ if is_local(&origin) => true,
            AllowedHosts::Loopback => false,
            AllowedHosts::Any(url) => Url::parse(url).is_ok_and(|url| url.origin() == origin.origin()),
        };
        if matches!(allowed, AllowedHosts::Loopback) && !self.host().as_ref().is_some_and(is_local) {
            return Err("the Host header must name this machine, as localhost does");
        }
        if self.header("origin").is_some_and(|origin| !Url::parse(origin).is_ok_and(is_ours)) {
            return Err("pages from this Origin may not call this server");
        }
        Ok(())
    }

    /// The `Host` header, as a URL.
    pub fn host(&self) -> Option<Url> {
        Url::parse(&format!("http://{}", self.header("host")?)).ok()
    }

    /// Waits for the body. The error is the response to one that broke a limit or was cut short.
    pub fn read_body(&mut self) -> Result<Vec<u8>, Response> {
        let mut body = Vec::new();
        self.connection.read_body(&mut body).inspect_err(|_| self.head.is_last = true)?;
        Ok(body)
    }

    /// Does `work` on another thread, and cancels it if the client hangs up. `None` if it panics.
    pub fn until_hang_up<T: Send>(&mut self, work: impl FnOnce(&Cancel) -> T + Send) -> Option<T> {
        let ((present, hang_up), (working, done)) = (Cancel::new(), Cancel::new());
        let guards = (working, self.connection.waker());
        std::thread::scope(|scope| {
            let worker = scope.spawn(move || {
                let _guards = guards;
                work(&hang_up)
            });
            while !done.is_set() && self.connection.wait(None) != Activity::HangUp {}
            drop(present);
            worker.join().ok()
        })
    }

    pub fn respond(&mut self, mut response: Response) -> Served {
        let body = std::mem::take(&mut response.body);
        self.respond_with(response, &|out| out.write_all(&body))
    }

    /// Responds with a body that is written straight to the socket.
    pub fn respond_with(&mut self, response: Response, body: Body<'_>) -> Served {
        let head = response.print_head(response::measure(body)?, self.head.is_last)?;
        let has_body = self.head.method != Method::Head;
        self.send(&|out| {
            out.write_all(&head)?;
            if has_body { body(out) } else { Ok(()) }
        })
    }

    /// Sends the head of a response whose body follows by [`HttpRequest::send_piece`].
    pub fn begin_stream(&mut self, response: &Response) -> Served {
        self.head.is_last |= self.connection.read_body(&mut io::sink()).is_err();
        // An HTTP/1.0 client knows no chunks, and reads until the connection closes.
        let framing = if self.head.is_http_1_0 { "Connection: close" } else { "Transfer-Encoding: chunked" };
        self.send(&|out| response.write_stream_head(framing, out))
    }

    /// An empty piece ends the body. Fails if the client is gone, or has stopped reading.
    pub fn send_piece(&mut self, piece: Body<'_>) -> Served {
        if self.head.is_http_1_0 {
            return self.send(piece);
        }
        self.send(&|out| {
            write!(out, "{:x}\r\n", response::measure(piece)?)?;
            piece(out)?;
            out.write_all(b"\r\n")
        })
    }

    /// Lets another thread respond. `None` if the connection must be closed after the response.
    pub fn responder(&mut self) -> Option<Responder> {
        let open = self.open.take_if(|_| !self.head.is_last)?;
        Some(Responder::new(Arc::clone(self.connection.socket()), open))
    }

    /// Ends the response that a [`Responder`] began, by sending what that left `unsent`.
    pub fn send_rest(&mut self, unsent: &[u8]) -> Served {
        self.has_response = true;
        Ok((&**self.connection.socket()).write_all(unsent)?)
    }

    fn send(&mut self, bytes: Body<'_>) -> Served {
        self.has_response = true;
        Ok(response::send(self.connection.socket(), bytes)?)
    }
}

fn without_parameters(media_type: &str) -> &str {
    media_type.split(';').next().unwrap_or_default().trim()
}
