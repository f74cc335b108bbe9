//! A request in the hands of a [`super::Site`].

use std::borrow::Cow;
use std::io::{self, Read};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::Arc;

use super::hall::Lane;
use super::response::Manner;
use super::{Body, Connection, Method, Response, Stream};
use crate::common::http::{Url, form_value};
use crate::common::{Cancel, Interest};

/// What a doorman knows of a request, and tiny_http does not.
pub(super) struct Visit {
    pub connection: Arc<Connection>,
    /// Until the body has been read.
    pub lane: Option<Arc<Lane>>,
    pub hang_up: Cancel,
    pub is_http_1_0: bool,
    pub is_last: bool,
    pub came_whole: bool,
    /// Holds back the connection's next request, and the end of the listener.
    pub _unanswered: [Interest; 2],
}

/// The names under which a site may be addressed.
#[derive(Clone, Copy)]
pub enum Reach<'a> {
    Loopback,
    /// Any host name, since each request has to prove itself. Pages may also come from the origin of this URL.
    Public(&'a str),
}

/// Dropping it unanswered closes the connection.
pub struct Request {
    /// Taken only on drop.
    parsed: Option<tiny_http::Request>,
    visit: Visit,
    is_answered: bool,
}

impl Request {
    pub(super) fn new(parsed: tiny_http::Request, visit: Visit) -> Request {
        Request { parsed: Some(parsed), visit, is_answered: false }
    }

    fn parsed(&self) -> &tiny_http::Request {
        self.parsed.as_ref().expect("the request is whole until it is dropped")
    }

    pub fn method(&self) -> &Method {
        self.parsed().method()
    }

    /// Without the query, and not decoded.
    pub fn path(&self) -> &str {
        self.parsed().url().split('?').next().unwrap_or_default()
    }

    pub fn query(&self, key: &str) -> Option<String> {
        form_value(self.parsed().url().split_once('?')?.1, key)
    }

    /// Names and values, in order. Bytes beyond printable ASCII are percent-encoded.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &str)> {
        let sent = self.parsed().headers().iter().skip(1);
        sent.map(|header| (header.field.as_str().as_str(), header.value.as_str()))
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
    pub fn check_source(&self, reach: Reach<'_>) -> Result<(), &'static str> {
        let is_local = |url: &Url| url.is_loopback() && !url.uri().to_string().contains('@');
        let names_us =
            |host: Cow<'_, str>| Url::parse(&format!("http://{host}")).is_ok_and(|url| is_local(&url));
        let is_ours = |origin: Url| match reach {
            _ if is_local(&origin) => true,
            Reach::Loopback => false,
            Reach::Public(url) => Url::parse(url).is_ok_and(|url| url.origin() == origin.origin()),
        };
        if matches!(reach, Reach::Loopback) && !self.header("host").is_some_and(names_us) {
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
        self.socket().peer_addr().ok()
    }

    /// Whether all of the body had arrived with the head.
    pub fn came_whole(&self) -> bool {
        self.visit.came_whole
    }

    /// Waits for the body. `None` if it broke a limit or was cut short, which the client is told by the listener.
    pub fn read_body(&mut self) -> Option<Vec<u8>> {
        let declared = self.parsed().body_length().unwrap_or(0);
        let mut body = Vec::with_capacity(declared.min(1 << 20));
        let is_whole = self.finish_reading(|reader| reader.read_to_end(&mut body).map(drop));
        if !is_whole {
            (self.is_answered, self.visit.is_last) = (true, false);
        }
        is_whole.then_some(body)
    }

    fn finish_reading(&mut self, read: impl FnOnce(&mut dyn Read) -> io::Result<()>) -> bool {
        let (Some(lane), Some(parsed)) = (self.visit.lane.take(), &mut self.parsed) else { return true };
        if read(parsed.as_reader()).is_err() {
            lane.spoil();
        }
        !lane.is_spoilt()
    }

    /// Is set when the client has closed the connection.
    pub fn hang_up(&self) -> &Cancel {
        &self.visit.hang_up
    }

    pub fn respond(self, response: Response) {
        self.answer(|socket, manner| response.send(socket, manner));
    }

    /// Responds with a body that is written straight to the socket.
    pub fn respond_with(self, response: Response, body: Body<'_>) {
        self.answer(|socket, manner| response.send_with(body, socket, manner));
    }

    fn answer(mut self, send: impl FnOnce(&TcpStream, Manner) -> io::Result<()>) {
        let manner = Manner { is_last: self.visit.is_last, is_head: *self.method() == Method::Head };
        self.is_answered = send(&self.visit.connection.socket, manner).is_ok();
    }

    /// Sends the head of a response whose body follows piece by piece.
    pub fn stream(mut self, response: Response) -> io::Result<Stream> {
        self.skip_body();
        let is_chunked = !self.visit.is_http_1_0;
        Stream::open(self, &response, is_chunked)
    }

    pub(super) fn socket(&self) -> &TcpStream {
        &self.visit.connection.socket
    }

    pub(super) fn mark_answered(&mut self) {
        self.is_answered = true;
    }

    fn skip_body(&mut self) {
        self.finish_reading(|reader| io::copy(reader, &mut io::sink()).map(drop));
    }
}

impl Drop for Request {
    fn drop(&mut self) {
        if !self.is_answered {
            let _ = self.socket().shutdown(Shutdown::Both);
        }
        self.skip_body();
        // Without this tiny_http would send a response of its own down the lane.
        drop(self.parsed.take().map(tiny_http::Request::into_writer));
        if self.visit.is_last {
            self.visit.connection.end_output();
        }
    }
}
