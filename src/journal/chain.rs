//! The seal at the end of each record: `,"seq":N,"prev":"HASH","hash":"HASH"}`.
//!
//! `hash` is the SHA-256 of the line up to `,"hash"`, and `prev` is the `hash` of the record before.

use std::time::SystemTime;

use crate::common::crypto;
use crate::wire::{Json, Object};

pub const RECORD_START: &[u8] = br#"{"ts":"#;
const HASH_KEY: &str = r#","hash":""#;
const PREV_KEY: &str = r#","prev":""#;
const SEQ_KEY: &str = r#","seq":"#;

/// No seal is longer, with its line end.
pub const LONGEST_SEAL: usize = 256;

/// What every record starts with.
pub fn heading(time: SystemTime, kind: &str) -> Object {
    Object::with_capacity(12).with("ts", super::time::iso(time)).with("type", kind)
}

/// The last link of a chain. Before the first record its number is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Head {
    pub seq: u64,
    pub hash: String,
}

impl Head {
    /// The line for `body`, an object with at least one field, and the head after it.
    pub fn seal(&self, body: &Json) -> (String, Head) {
        let (seq, fields) = (self.seq.saturating_add(1), &body.text()[..body.text().len() - 1]);
        let mut line = String::with_capacity(fields.len() + LONGEST_SEAL);
        line.extend([fields, SEQ_KEY, &seq.to_string(), PREV_KEY, &self.hash, "\""]);
        let hash = crypto::sha256(&line);
        line.extend([HASH_KEY, &hash, "\"}\n"]);
        (line, Head { seq, hash })
    }

    /// Makes the next record cover a line that has no seal: a torn one, or one from before the chain began.
    pub fn cover(&mut self, line: &[u8]) {
        self.hash = crypto::sha256([self.hash.as_bytes(), line].concat());
    }
}

/// Whether `line` is the start of a record and no more, as a writer that is killed leaves it.
pub fn is_torn(line: &[u8]) -> bool {
    !line.is_empty()
        && line.iter().zip(RECORD_START).all(|(own, wanted)| own == wanted)
        && serde_json::from_slice::<serde::de::IgnoredAny>(line).is_err_and(|error| {
            // A number that is cut after its sign or point counts as invalid, and not as unfinished.
            error.is_eof() || (error.column() == line.len() && !line.ends_with(b"}"))
        })
}

pub struct Seal<'a> {
    pub head: Head,
    pub prev: &'a str,
    covered: &'a str,
}

impl Seal<'_> {
    /// The seal that `line` ends with.
    pub fn of(line: &str) -> Option<Seal<'_>> {
        let (covered, hash) = line.strip_suffix("\"}")?.rsplit_once(HASH_KEY)?;
        let (rest, prev) = covered.strip_suffix('"')?.rsplit_once(PREV_KEY)?;
        let seq = rest.rsplit_once(SEQ_KEY)?.1.parse().ok()?;
        Some(Seal { head: Head { seq, hash: hash.to_owned() }, prev, covered })
    }

    pub fn is_intact(&self) -> bool {
        crypto::sha256(self.covered) == self.head.hash
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_that_is_cut_at_any_byte_is_torn_and_a_whole_one_is_not() {
        let body = r#"{"ts":"é\u00e9\"","a":[-1.5e-3,true,null,{"b":1,"seq":7,"prev":"","hash":"x"}]}"#;
        let (line, _) = Head::default().seal(&Json::parse(body).unwrap());
        let line = line.trim_end().as_bytes();
        for length in 1..line.len() {
            assert!(is_torn(&line[..length]), "{}", String::from_utf8_lossy(&line[..length]));
        }
        assert!(!is_torn(line) && !is_torn(b"") && !is_torn(br#"{"type":"gate""#));
    }
}
