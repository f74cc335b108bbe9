//! Cuts a byte stream into frames: lines, or bodies announced by `Content-Length`.

use std::io::{self, BufRead, Read};

/// A buffer that grew past this is given back once its frame is done with.
const KEPT_CAPACITY: usize = 4 << 20;
/// How much of an oversized frame is kept, to find its id.
const HEAD: usize = 1024;

#[derive(Debug, PartialEq, Eq)]
pub enum Frame<'a> {
    Whole(&'a [u8]),
    /// Reported as soon as the limit is passed and the head is read. The rest of the frame is skipped.
    TooLarge {
        head: &'a [u8],
    },
}

/// What is left of an oversized frame.
enum Rest {
    Nothing,
    Line,
    Bytes(u64),
}

pub struct Frames<R> {
    input: R,
    buffer: Vec<u8>,
    rest: Rest,
}

impl<R: BufRead> Frames<R> {
    pub fn new(input: R) -> Frames<R> {
        Frames { input, buffer: Vec::new(), rest: Rest::Nothing }
    }

    /// The next frame that is not blank, or `None` at the end of input. `limit` is asked once bytes have
    /// come, so that a limit raised during the wait counts.
    pub fn next(&mut self, limit: impl Fn() -> usize) -> io::Result<Option<Frame<'_>>> {
        match std::mem::replace(&mut self.rest, Rest::Nothing) {
            Rest::Nothing => {}
            Rest::Line => drop(self.input.skip_until(b'\n')?),
            Rest::Bytes(count) => drop(io::copy(&mut self.input.by_ref().take(count), &mut io::sink())?),
        }
        let mut announced = None;
        loop {
            self.release();
            if self.input.fill_buf()?.is_empty() {
                return Ok(None);
            }
            let limit = limit();
            let most = (limit.max(HEAD) as u64).saturating_add(1);
            let length = self.input.by_ref().take(most).read_until(b'\n', &mut self.buffer)?;
            let has_ended = self.buffer.ends_with(b"\n");
            if length - usize::from(has_ended) > limit {
                self.rest = if has_ended { Rest::Nothing } else { Rest::Line };
                return Ok(Some(Frame::TooLarge { head: &self.buffer[..HEAD.min(length)] }));
            }
            let line = self.buffer.trim_ascii();
            if let Some(length) = header(line, "content-length:").and_then(|value| value.parse().ok()) {
                announced = Some(length);
            } else if let (Some(length), true) = (announced, line.is_empty()) {
                return self.read_body(length, limit).map(Some);
            } else if !line.is_empty() && header(line, "content-type:").is_none() {
                return Ok(Some(Frame::Whole(self.buffer.trim_ascii())));
            }
        }
    }

    /// Forgets the last frame, so that a large one is not held while its message is on its way.
    pub fn release(&mut self) {
        self.buffer.clear();
        if self.buffer.capacity() > KEPT_CAPACITY {
            self.buffer = Vec::new();
        }
    }

    fn read_body(&mut self, length: u64, limit: usize) -> io::Result<Frame<'_>> {
        self.buffer.clear();
        if length > limit as u64 {
            self.rest = Rest::Bytes(length);
            return Ok(Frame::TooLarge { head: &[] });
        }
        self.input.by_ref().take(length).read_to_end(&mut self.buffer)?;
        Ok(Frame::Whole(&self.buffer))
    }
}

fn header<'a>(line: &'a [u8], name: &str) -> Option<&'a str> {
    let (start, value) = line.split_at_checked(name.len())?;
    start.eq_ignore_ascii_case(name.as_bytes()).then(|| str::from_utf8(value.trim_ascii()).ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frames(input: &str, chunk: usize) -> Vec<String> {
        let mut frames = Frames::new(io::BufReader::with_capacity(chunk, input.as_bytes()));
        std::iter::from_fn(|| match frames.next(|| 24).unwrap()? {
            Frame::Whole(bytes) => Some(String::from_utf8(bytes.to_vec()).unwrap()),
            Frame::TooLarge { .. } => Some("too large".to_owned()),
        })
        .collect()
    }

    #[test]
    fn both_framings_mix_however_the_bytes_arrive() {
        let input = "é漢🙂\r\n\nContent-Length: 3\r\nContent-Type: x\r\n\r\n{\n}content-length:1\n\n7last";
        for chunk in 1..input.len() {
            assert_eq!(frames(input, chunk), ["é漢🙂", "{\n}", "7", "last"]);
        }
    }

    #[test]
    fn a_small_limit_does_not_shorten_the_head_of_an_oversized_line() {
        let line = format!(r#"{{"method":"{}","id":7}}"#, "x".repeat(100));
        let mut frames = Frames::new(line.as_bytes());
        assert_eq!(frames.next(|| 24).unwrap(), Some(Frame::TooLarge { head: line.as_bytes() }));
    }

    #[test]
    fn reading_goes_on_after_an_oversized_frame() {
        let long = "x".repeat(25);
        let input = format!("{long}\na\nContent-Length: 25\n\n{long}b\n");
        for chunk in 1..input.len() {
            assert_eq!(frames(&input, chunk), ["too large", "a", "too large", "b"]);
        }
    }
}
