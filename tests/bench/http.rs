//! MCP's streamable HTTP on one kept-alive connection. A general client would cost as much as the
//! gateways that it is to measure.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use memchr::memmem;

use crate::Result;
use crate::client::{REVISION, Transport};

pub struct Http {
    socket: BufReader<TcpStream>,
    /// The request line after its method, and the headers that never change.
    head: String,
    /// The session's header line, once the gateway has given one.
    session: String,
    is_listening: bool,
}

impl Http {
    pub fn new(socket: TcpStream, endpoint: &str, token: Option<&str>) -> Result<Http> {
        socket.set_nodelay(true)?;
        let authorization =
            token.map(|token| format!("Authorization: Bearer {token}\r\n")).unwrap_or_default();
        let head = format!(
            "{endpoint} HTTP/1.1\r\nHost: {}\r\n{authorization}Content-Type: application/json\r\n\
             Accept: application/json, text/event-stream\r\nMCP-Protocol-Version: {REVISION}\r\n",
            socket.peer_addr()?
        );
        let socket = BufReader::with_capacity(1 << 16, socket);
        Ok(Http { socket, head, session: String::new(), is_listening: false })
    }

    fn read_line(&mut self) -> Result<String> {
        let mut line = String::new();
        if self.socket.read_line(&mut line)? == 0 {
            return Err("it closed the connection, or hung and was killed".into());
        }
        line.truncate(line.trim_end().len());
        Ok(line)
    }

    fn read_bytes(&mut self, length: u64, body: &mut Vec<u8>) -> Result<()> {
        self.socket.by_ref().take(length).read_to_end(body)?;
        Ok(())
    }

    /// False after the last one.
    fn read_chunk(&mut self, body: &mut Vec<u8>) -> Result<bool> {
        let length = u64::from_str_radix(&self.read_line()?, 16)?;
        self.read_bytes(length, body)?;
        self.read_line()?;
        Ok(length > 0)
    }
}

impl Transport for Http {
    fn send(&mut self, message: &str) -> Result<()> {
        let Http { head, session, socket, .. } = self;
        let request = format!("POST {head}{session}Content-Length: {}\r\n\r\n{message}", message.len());
        Ok(socket.get_mut().write_all(request.as_bytes())?)
    }

    fn notify(&mut self, message: &str) -> Result<()> {
        self.send(message)?;
        self.receive(&mut Vec::new())
    }

    fn receive(&mut self, body: &mut Vec<u8>) -> Result<()> {
        if self.is_listening {
            *body = self.read_line()?.into_bytes();
            return Ok(());
        }
        let status = self.read_line()?;
        let (mut length, mut chunked, mut events) = (0, false, false);
        while let Some((name, value)) = self.read_line()?.split_once(':') {
            let value = value.trim();
            match name.to_ascii_lowercase().as_str() {
                "content-length" => length = value.parse()?,
                "transfer-encoding" => chunked = true,
                "content-type" => events = value.starts_with("text/event-stream"),
                "mcp-session-id" => self.session = format!("Mcp-Session-Id: {value}\r\n"),
                _ => {}
            }
        }
        body.clear();
        if chunked {
            while self.read_chunk(body)? {}
        } else {
            self.read_bytes(length, body)?
        }
        if !status.starts_with("HTTP/1.1 2") {
            return Err(format!("{status}: {:.200}", String::from_utf8_lossy(body)).into());
        }
        if events {
            keep_last_event(body)?;
        }
        Ok(())
    }

    /// From here on, `receive` gives the stream's lines as they come.
    fn listen(&mut self) -> Result<()> {
        self.socket.get_mut().write_all(format!("GET {}{}\r\n", self.head, self.session).as_bytes())?;
        self.is_listening = true;
        let status = self.read_line()?;
        if status.starts_with("HTTP/1.1 200") { Ok(()) } else { Err(status.into()) }
    }
}

/// Cuts an event stream down to the data of its last event, which is the reply.
fn keep_last_event(stream: &mut Vec<u8>) -> Result<()> {
    const FIELD: &[u8] = b"data:";
    let starts_line = |&at: &usize| at == 0 || stream[at - 1] == b'\n';
    let start = memmem::find_iter(stream, FIELD).filter(starts_line).last().ok_or("an empty event stream")?;
    let length = memchr::memchr(b'\n', &stream[start..]).ok_or("an unfinished event")?;
    stream.truncate(start + length);
    stream[..start + FIELD.len()].fill(b' ');
    Ok(())
}
