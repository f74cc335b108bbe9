//! Reads server-sent events, as the HTML standard defines them, in bounded memory.

use std::io::{self, BufRead};
use std::time::Duration;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// Room for a field's name beside the longest data.
const FIELD_NAME: usize = 16;
/// How much of an oversized event is kept, to find its id.
const HEAD: usize = 1024;

/// An event that has data. One without only moves the [`Position`].
#[derive(Debug, PartialEq, Eq)]
pub struct Event {
    pub name: String,
    pub data: Vec<u8>,
    /// Reported as soon as the limit is passed, with the start of the data. The rest is skipped.
    pub is_too_large: bool,
}

/// What a client needs to take a stream up again. It outlasts the connection.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Position {
    pub last_id: Option<String>,
    pub retry: Option<Duration>,
}

pub struct Events<R> {
    input: R,
    limit: usize,
    /// The last line ended in CR, so an LF now would belong to it.
    is_after_cr: bool,
    /// The last event was too large, and its rest is still unread.
    must_skip: bool,
}

#[derive(PartialEq, Eq)]
enum Line {
    Whole,
    TooLong,
    EndOfInput,
}

impl<R: BufRead> Events<R> {
    pub fn new(input: R, limit: usize) -> Events<R> {
        Events { input, limit, is_after_cr: false, must_skip: false }
    }

    /// `None` at the end of input. An event that the end cuts short never happened.
    pub fn next(&mut self, position: &mut Position) -> io::Result<Option<Event>> {
        if std::mem::take(&mut self.must_skip) {
            self.skip_event()?;
        }
        let (mut name, mut id, mut data) = (String::new(), None, Vec::new());
        loop {
            // Each line is read onto the end of the data, where most of its bytes will stay.
            let start = data.len();
            match self.read_line(&mut data)? {
                Line::EndOfInput => return Ok(None),
                Line::TooLong => {
                    self.must_skip = true;
                    data.drain(start..data.len() - field(&data[start..]).1.len());
                    data.truncate(HEAD);
                    position.last_id = id.unwrap_or(position.last_id.take());
                    return Ok(Some(Event { name, data, is_too_large: true }));
                }
                Line::Whole => {}
            }
            if data.len() == start {
                position.last_id = id.take().unwrap_or(position.last_id.take());
                data.pop();
                if !data.is_empty() {
                    return Ok(Some(Event { name, is_too_large: data.len() > self.limit, data }));
                }
                name.clear();
                continue;
            }
            let (field, value) = field(&data[start..]);
            let text = || String::from_utf8_lossy(value).into_owned();
            match field {
                b"data" => {
                    data.drain(start..data.len() - value.len());
                    data.push(b'\n');
                    continue;
                }
                b"event" => name = text(),
                b"id" if !value.contains(&0) => id = Some((!value.is_empty()).then(text)),
                b"retry" => {
                    position.retry = text().parse().map(Duration::from_millis).ok().or(position.retry)
                }
                _ => {}
            }
            data.truncate(start);
        }
    }

    /// Reads from within a line up to the next blank one.
    fn skip_event(&mut self) -> io::Result<()> {
        let (mut line, mut last) = (Vec::new(), Line::TooLong);
        while last != Line::EndOfInput {
            let is_new_line = std::mem::replace(&mut last, self.read_line(&mut line)?) == Line::Whole;
            if is_new_line && line.is_empty() {
                break;
            }
            line.clear();
        }
        Ok(())
    }

    /// Appends a line without its end. After [`Line::TooLong`] the end is still unread.
    fn read_line(&mut self, buffer: &mut Vec<u8>) -> io::Result<Line> {
        loop {
            let available = self.input.fill_buf()?;
            let Some(&first) = available.first() else { return Ok(Line::EndOfInput) };
            if std::mem::take(&mut self.is_after_cr) && first == b'\n' {
                self.input.consume(1);
                continue;
            }
            let end = memchr::memchr2(b'\r', b'\n', available);
            let taken = end.unwrap_or(available.len());
            buffer.extend_from_slice(&available[..taken]);
            if buffer.len() > self.limit.saturating_add(FIELD_NAME) {
                self.input.consume(taken);
                return Ok(Line::TooLong);
            }
            self.is_after_cr = available.get(taken) == Some(&b'\r');
            self.input.consume(taken + usize::from(end.is_some()));
            if end.is_some() {
                return Ok(Line::Whole);
            }
        }
    }
}

impl Event {
    /// Whether it has the default type, which is the one that carries JSON-RPC.
    pub fn is_message(&self) -> bool {
        self.name.is_empty() || self.name == "message"
    }
}

/// A line's name and value. A comment has no name.
fn field(line: &[u8]) -> (&[u8], &[u8]) {
    let line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
    let Some(colon) = memchr::memchr(b':', line) else { return (line, &[]) };
    let value = &line[colon + 1..];
    (&line[..colon], value.strip_prefix(b" ").unwrap_or(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads `input` in chunks of every size, which must make no difference.
    #[track_caller]
    fn check(input: &str, expected: &[&str], last_id: Option<&str>, retry: Option<u64>) {
        for chunk in 1..=input.len() {
            let mut events = Events::new(io::BufReader::with_capacity(chunk, input.as_bytes()), 12);
            let mut position = Position::default();
            let read: Vec<String> = std::iter::from_fn(|| events.next(&mut position).unwrap())
                .map(|Event { name, data, is_too_large }| match is_too_large {
                    true => format!("too large: {}", data[0] as char),
                    false => format!("{name}={}", String::from_utf8(data).unwrap()),
                })
                .collect();
            assert_eq!(read, expected, "in chunks of {chunk}");
            let retry = retry.map(Duration::from_millis);
            assert_eq!(position, Position { last_id: last_id.map(Into::into), retry });
        }
    }

    #[test]
    fn every_line_ending_is_read() {
        let input = "\u{feff}data: é漢🙂\r\n\r\n: hello\n\nevent:endpoint\rdata:a\rdata\rdata:  b\r\r";
        check(input, &["=é漢🙂", "endpoint=a\n\n b"], None, None);
    }

    #[test]
    fn only_whole_events_move_the_position() {
        check("id: 1\nretry: 500\ndata:\n\nretry: soon\nid: 2\ndata: cut", &[], Some("1"), Some(500));
        check("id: 1\n\nid\ndata: a\n\n", &["=a"], None, None);
    }

    #[test]
    fn reading_goes_on_after_an_oversized_event() {
        let (long, lines) = ("x".repeat(70), "data: yyyy\n".repeat(9));
        let input =
            format!("data: {long}\ndata: z\n\ndata: a\n\n{lines}\ndata: 0123456789abc\n\ndata: b\n\n");
        check(&input, &["too large: x", "=a", "too large: y", "too large: 0", "=b"], None, None);
    }
}
