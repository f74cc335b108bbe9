//! MCP's streamable HTTP on one kept-alive connection. A general client would cost as much as the
//! gateways that it is to measure.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use memchr::memmem;

use crate::Result;
use crate::client::{REVISION, Transport};

pub struct Http {
    socket: BufReader<TcpStream>,
    /// The request line and the headers that never change.
    head: String,
    /// The session's header line, once the gateway has given one.
    session: String,
}

impl Http {
    pub fn new(socket: TcpStream, endpoint: &str) -> Result<Http> {
        socket.set_nodelay(true)?;
        let head = format!(
            "POST {endpoint} HTTP/1.1\r\nHost: {}\r\nContent-Type: application/json\r\n\
             Accept: application/json, text/event-stream\r\nMCP-Protocol-Version: {REVISION}\r\n",
            socket.peer_addr()?
        );
        Ok(Http { socket: BufReader::with_capacity(1 << 16, socket), head, session: String::new() })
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

    fn read_chunks(&mut self, body: &mut Vec<u8>) -> Result<()> {
        loop {
            let length = u64::from_str_radix(&self.read_line()?, 16)?;
            self.read_bytes(length, body)?;
            self.read_line()?;
            if length == 0 {
                return Ok(());
            }
        }
    }
}

impl Transport for Http {
    fn send(&mut self, message: &str) -> Result<()> {
        let Http { head, session, socket } = self;
        let request = format!("{head}{session}Content-Length: {}\r\n\r\n{message}", message.len());
        Ok(socket.get_mut().write_all(request.as_bytes())?)
    }

    fn notify(&mut self, message: &str) -> Result<()> {
        self.send(message)?;
        self.receive(&mut Vec::new())
    }

    fn receive(&mut self, body: &mut Vec<u8>) -> Result<()> {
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
            self.read_chunks(body)?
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
