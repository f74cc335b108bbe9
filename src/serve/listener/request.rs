//! A request in the hands of a [`super::Site`].

use std::borrow::Cow;
use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpStream};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Instant;

use super::hall::Lane;
use super::response::Manner;
use super::{Body, Connection, Method, Response, Stream};
use crate::common::http::{Url, form_value};
use crate::common::{Cancel, CancelGuard, workers};
use crate::os;

/// What a doorman knows of a request, and tiny_http does not.
pub(super) struct Visit {
    pub connection: Arc<Connection>,
    /// For as long as the body is in it.
    pub lane: Option<Arc<Lane>>,
    pub arrived: Instant,
    pub hang_up: Cancel,
    pub calm: Calm,
    pub is_http_1_0: bool,
    pub is_last: bool,
    pub came_whole: bool,
    /// Holds back the connection's next request, and the end of the listener.
    pub _unanswered: [CancelGuard; 2],
}

/// Lasts until the client hangs up, sends more, or has waited `keepAliveMs` for its response.
#[derive(Clone)]
pub struct Calm(pub(super) Weak<OnceLock<Box<dyn Send + Sync>>>);

impl Calm {
    /// Keeps `guard` for as long as the calm lasts. Its drop stands in for a thread that watches the request.
    pub fn hold(self, guard: impl Send + Sync + 'static) {
        self.0.upgrade().map(|held| held.set(Box::new(guard)));
    }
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

    /// A time by which the head had come.
    pub fn arrived(&self) -> Instant {
        self.visit.arrived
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
        let is_read = self.parsed.as_mut().is_some_and(|parsed| read(parsed.as_reader()).is_ok());
        let Some(lane) = self.visit.lane.take() else { return is_read };
        if !is_read {
            lane.spoil();
        }
        !lane.is_spoilt()
    }

    /// Is set when the client has closed the connection.
    pub fn hang_up(&self) -> &Cancel {
        &self.visit.hang_up
    }

    pub fn calm(&self) -> Calm {
        self.visit.calm.clone()
    }

    pub fn respond(self, response: Response) {
        self.answer(|socket, manner| response.send(socket, manner));
    }

    /// Responds with a body that is written straight to the socket.
    pub fn respond_with(self, response: Response, body: Body<'_>) {
        self.answer(|socket, manner| response.send_with(body, socket, manner));
    }

    /// Sends what the socket takes at once, and leaves any rest to a worker. The request's body must have been read.
    pub fn respond_without_waiting(mut self, response: Response, body: Body<'_>) {
        let Ok(bytes) = response.into_bytes(body, self.manner()) else { return };
        // An error will come up again in the worker.
        let sent = os::socket::send_without_waiting(self.socket(), &bytes).unwrap_or(0);
        self.is_answered = sent == bytes.len();
        if !self.is_answered {
            let _ = workers::run(move || self.answer(|mut socket, _| socket.write_all(&bytes[sent..])));
        }
    }

    fn manner(&self) -> Manner {
        Manner { is_last: self.visit.is_last, is_head: *self.method() == Method::Head }
    }

    fn answer(mut self, send: impl FnOnce(&TcpStream, Manner) -> io::Result<()>) {
        self.is_answered = send(self.socket(), self.manner()).is_ok();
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
        if self.visit.lane.is_some() {
            self.finish_reading(|reader| io::copy(reader, &mut io::sink()).map(drop));
        }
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

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use std::time::Duration;

    use crossbeam_channel::Sender;

    use super::*;
    use crate::home::settings::Limits;
    use crate::serve::listener::{Listener, Site};

    /// More than a socket holds.
    const BODY_BYTES: usize = 32 << 20;

    struct Hasty(Sender<()>);

    impl Site for Hasty {
        fn limits(&self) -> Limits {
            Limits::default()
        }

        fn serve(self: Arc<Self>, request: Request) {
            request
                .respond_without_waiting(Response::new(200), &|out| out.write_all(&vec![b'x'; BODY_BYTES]));
            self.0.send(()).unwrap();
        }
    }

    #[test]
    fn a_response_that_the_socket_cannot_take_holds_no_one_up_and_arrives_whole() {
        let (site, responded) = crossbeam_channel::unbounded();
        let listener =
            Listener::start(TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Hasty(site))).unwrap();
        let mut client = TcpStream::connect(listener.address()).unwrap();
        client.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
        responded.recv_timeout(Duration::from_secs(8)).unwrap();
        let response = io::read_to_string(client).unwrap();
        assert_eq!(response.split_once("\r\n\r\n").unwrap().1.len(), BODY_BYTES);
    }
}
