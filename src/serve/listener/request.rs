//! One request, as a [`super::Site`] sees it.

use std::borrow::Cow;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Instant;

use super::connection::Connection;
use super::head::Head;
use super::response::Body;
use super::{Activity, Method, Responder, Response, Stream, Waker};
use crate::common::http::{Url, form_value};
use crate::common::{Cancel, CancelGuard};

/// The names under which a site may be addressed.
#[derive(Clone, Copy)]
pub enum AllowedHosts<'a> {
    Loopback,
    /// Any host name, since each request carries a token. Pages may also come from the origin of this URL.
    Any(&'a str),
}

/// Dropping it unanswered closes the connection.
pub struct HttpRequest<'a> {
    pub(super) connection: &'a mut Connection,
    pub(super) head: Head,
    came_whole: bool,
    /// Makes the listener wait for the response when it stops.
    open: Option<CancelGuard>,
}

impl<'a> HttpRequest<'a> {
    pub(super) fn new(
        connection: &'a mut Connection,
        head: Head,
        came_whole: bool,
        open: CancelGuard,
    ) -> Self {
        HttpRequest { connection, head, came_whole, open: Some(open) }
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

    /// Names and values, in order. Bytes beyond printable ASCII are percent-encoded.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        self.head.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()))
    }

    /// A repeated header reads as its values joined by commas, so it cannot pass for any one of them.
    pub fn header(&self, name: &str) -> Option<Cow<'_, str>> {
        let named = self.headers().filter(|(sent, _)| sent.eq_ignore_ascii_case(name));
        named.map(|(_, value)| Cow::from(value)).reduce(|all, value| format!("{all}, {value}").into())
    }

    /// Browsers send no such body to another origin without asking it first.
    pub fn is_json(&self) -> bool {
        let is_json = |kind: &str| kind.trim().eq_ignore_ascii_case("application/json");
        self.header("content-type").is_some_and(|kind| kind.split(';').next().is_some_and(is_json))
    }

    /// Fails for what a web page could have sent: from another origin, or to a name rebound to this machine.
    pub fn check_source(&self, allowed: AllowedHosts<'_>) -> Result<(), &'static str> {
        let is_local = |url: &Url| url.is_loopback() && !url.uri().to_string().contains('@');
        let names_us =
            |host: Cow<'_, str>| Url::parse(&format!("http://{host}")).is_ok_and(|url| is_local(&url));
        let is_ours = |origin: Url| match allowed {
            _ if is_local(&origin) => true,
            AllowedHosts::Loopback => false,
            AllowedHosts::Any(url) => Url::parse(url).is_ok_and(|url| url.origin() == origin.origin()),
        };
        if matches!(allowed, AllowedHosts::Loopback) && !self.header("host").is_some_and(names_us) {
            return Err("the Host header must name this machine, as localhost does");
        }
        match self.header("origin") {
            Some(origin) if !Url::parse(&origin).is_ok_and(is_ours) => {
                Err("pages from this Origin may not call this server")
            }
            _ => Ok(()),
        }
    }

    /// Of the client, or of its proxy.
    pub fn address(&self) -> Option<SocketAddr> {
        self.connection.socket().peer_addr().ok()
    }

    /// Whether all of the body had arrived with the head.
    pub fn came_whole(&self) -> bool {
        self.came_whole
    }

    /// Waits for the body. The error is the response to one that broke a limit or was cut short.
    pub fn read_body(&mut self) -> Result<Vec<u8>, Response> {
        let mut body = Vec::new();
        self.connection.read_body(&mut body).inspect_err(|_| self.head.is_last = true)?;
        Ok(body)
    }

    pub fn waker(&self) -> Waker {
        self.connection.waker()
    }

    /// Waits for a [`Waker`], the client or the deadline. The body must have been read.
    pub fn wait(&mut self, deadline: Option<Instant>) -> Activity {
        self.connection.wait(deadline)
    }

    /// Does `work` on another thread, and cancels it if the client hangs up. `None` if it panics.
    pub fn until_hang_up<T: Send>(&mut self, work: impl FnOnce(&Cancel) -> T + Send) -> Option<T> {
        let ((present, hang_up), (working, done)) = (Cancel::new(), Cancel::new());
        let guards = (working, self.waker());
        std::thread::scope(|scope| {
            let worker = scope.spawn(move || {
                let _guards = guards;
                work(&hang_up)
            });
            while !done.is_set() && self.wait(None) != Activity::HangUp {}
            drop(present);
            worker.join().ok()
        })
    }

    pub fn respond(self, mut response: Response) {
        let body = std::mem::take(&mut response.body);
        self.respond_with(response, &|out| out.write_all(&body));
    }

    /// Responds with a body that is written straight to the socket.
    pub fn respond_with(self, response: Response, body: Body<'_>) {
        let is_sent = response.send(body, self.connection.socket(), &self.head).is_ok();
        self.finish(is_sent);
    }

    /// Sends the head of a response whose body follows piece by piece.
    pub fn stream(mut self, response: &Response) -> io::Result<Stream<'a>> {
        self.head.is_last |= self.connection.read_body(&mut io::sink()).is_err();
        Stream::open(self, response)
    }

    /// Lets another thread respond. `None` if the connection must be closed after the response.
    pub fn responder(&mut self) -> Option<Responder> {
        let open = self.open.take_if(|_| !self.head.is_last)?;
        Some(Responder::new(Arc::clone(self.connection.socket()), open))
    }

    /// Says whether the whole response was sent.
    pub fn finish(self, is_sent: bool) {
        self.connection.is_reusable = is_sent && !self.head.is_last;
    }
}
