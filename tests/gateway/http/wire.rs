//! HTTP by hand, so that a test can send what no client library would, and hang up when it likes.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use crate::support::*;

/// A request being put together.
#[derive(Clone)]
pub struct Ask {
    address: String,
    line: String,
    headers: Vec<(String, String)>,
    body: String,
}

impl Ask {
    pub fn new(address: &str, method: &str, path: &str) -> Ask {
        let line = format!("{method} {path} HTTP/1.1");
        Ask { address: address.to_owned(), line, headers: Vec::new(), body: String::new() }
            .with("Host", address)
            .with("Accept", "application/json, text/event-stream")
    }

    pub fn to(self, method: &str, path: &str) -> Ask {
        Ask { line: format!("{method} {path} HTTP/1.1"), ..self }
    }

    pub fn with(self, name: &str, value: &str) -> Ask {
        let mut ask = self.without(name);
        ask.headers.push((name.to_owned(), value.to_owned()));
        ask
    }

    pub fn without(mut self, name: &str) -> Ask {
        self.headers.retain(|(sent, _)| sent != name);
        self
    }

    pub fn body(self, body: impl ToString) -> Ask {
        let body = body.to_string();
        let ask =
            self.with("Content-Type", "application/json").with("Content-Length", &body.len().to_string());
        Ask { body, ..ask }
    }

    pub fn text(&self) -> String {
        let headers: String =
            self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        format!("{}\r\n{headers}\r\n{}", self.line, self.body)
    }

    /// Sends it on a new connection, and reads nothing yet.
    pub fn begin(&self) -> Line {
        Line::open(&self.address).say(&self.text())
    }

    #[track_caller]
    pub fn send(&self) -> Answer {
        self.begin().answer()
    }
}

/// One connection.
pub struct Line(pub BufReader<TcpStream>);

impl Line {
    pub fn open(address: &str) -> Line {
        let socket = TcpStream::connect(address).unwrap();
        socket.set_read_timeout(Some(DEADLINE)).unwrap();
        Line(BufReader::new(socket))
    }

    pub fn say(mut self, text: &str) -> Line {
        self.0.get_mut().write_all(text.as_bytes()).unwrap();
        self
    }

    #[track_caller]
    pub fn answer(self) -> Answer {
        self.try_answer().expect("no response came")
    }

    pub fn try_answer(mut self) -> Option<Answer> {
        let status = self.read_line()?.split(' ').nth(1)?.parse().unwrap();
        let field = |line: String| {
            line.split_once(": ").map(|(name, value)| (name.to_ascii_lowercase(), value.to_owned()))
        };
        let headers = std::iter::from_fn(|| self.read_line().and_then(field)).collect();
        Some(Answer { status, headers, line: self, unread: String::new(), is_read: false })
    }

    /// All that comes until the server closes the connection.
    #[track_caller]
    pub fn rest(mut self) -> String {
        let mut text = String::new();
        self.0.read_to_string(&mut text).unwrap();
        text
    }

    fn read_line(&mut self) -> Option<String> {
        (&mut self.0).lines().next()?.ok()
    }
}

/// A response whose body is read on demand. Dropping it hangs up.
pub struct Answer {
    pub status: u16,
    headers: Vec<(String, String)>,
    pub line: Line,
    unread: String,
    /// The body came to its proper end.
    pub is_read: bool,
}

impl Answer {
    /// Empty if there is none. `name` is in lower case.
    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(sent, _)| sent == name).map_or("", |(_, value)| value)
    }

    fn read_piece(&mut self) -> Option<()> {
        let is_chunked = self.header("transfer-encoding") == "chunked";
        let size = match self.is_read {
            true => return None,
            false if is_chunked => usize::from_str_radix(&self.line.read_line()?, 16).unwrap(),
            false => self.header("content-length").parse().unwrap(),
        };
        let mut piece = vec![0; size];
        self.line.0.read_exact(&mut piece).ok()?;
        if is_chunked {
            self.line.read_line()?;
        }
        self.is_read = !is_chunked || size == 0;
        self.unread += str::from_utf8(&piece).unwrap();
        Some(())
    }

    pub fn text(&mut self) -> String {
        while self.read_piece().is_some() {}
        std::mem::take(&mut self.unread)
    }

    #[track_caller]
    pub fn json(&mut self) -> Value {
        let text = self.message().expect("the body is empty");
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("{error}: {text:.2000}"))
    }

    /// The next event or comment, as it was written.
    pub fn event(&mut self) -> Option<String> {
        while !self.unread.contains("\n\n") {
            self.read_piece()?;
        }
        let end = self.unread.find("\n\n")? + 2;
        Some(self.unread.drain(..end).collect::<String>().trim_end().to_owned())
    }

    /// The body, or the data of the next event.
    pub fn message(&mut self) -> Option<String> {
        if self.header("content-type") != "text/event-stream" {
            return Some(self.text()).filter(|text| !text.is_empty());
        }
        std::iter::from_fn(|| self.event()).find_map(|event| Some(event.split_once("data: ")?.1.to_owned()))
    }

    /// The status, and the code of the JSON-RPC error.
    #[track_caller]
    pub fn error(mut self) -> (u16, i64) {
        let body = self.json();
        (self.status, body["error"]["code"].as_i64().unwrap_or_else(|| panic!("no error in {body}")))
    }
}
