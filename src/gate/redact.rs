//! Takes what the `redact` rules match out of anything that an upstream or tool says.

use std::borrow::Cow;
use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::home::Pattern;
use crate::home::manifest::{Entry, Kind};
use crate::wire::scan::{self, Token};
use crate::wire::{Json, Object, Outcome, RpcError};

const MARK: &str = "[REDACTED]";
/// Fields whose inner shape is the sender's own, so that any key or number in them could be a secret.
const FREE_FORM: [&str; 3] = ["structuredContent", "data", "_meta"];
/// Fields whose values a client needs exactly as they are.
const STRUCTURAL: [&str; 8] =
    ["type", "role", "mimeType", "resultType", "requestState", "level", "method", "mode"];

pub struct Redactor<'a>(Vec<&'a Pattern>);

impl<'a> Redactor<'a> {
    pub fn new(entries: impl Iterator<Item = &'a Entry>) -> Redactor<'a> {
        let patterns =
            |entry: &'a Entry| if let Kind::Redact(patterns) = &entry.kind { &patterns[..] } else { &[] };
        Redactor(entries.flat_map(patterns).collect())
    }

    pub fn outcome(&self, outcome: Outcome) -> Outcome {
        outcome.map(|result| self.fields(result)).map_err(|RpcError { code, message, data }| RpcError {
            code,
            message: self.text(&message).unwrap_or(message),
            data: data.map(|data| self.json(&data, "data")),
        })
    }

    /// Redacts a result, or the params of a notification or request.
    pub fn fields(&self, fields: Object) -> Object {
        if self.0.is_empty() {
            return fields;
        }
        fields.map_values(|key, value| self.json(value, key))
    }

    fn json<'v>(&self, value: &'v Json, field: &'v str) -> Json {
        let is_free_form = FREE_FORM.contains(&field);
        let mut last_key = Some(Cow::Borrowed(field));
        value.rewrite(|token| match (token, last_key.take().as_deref()) {
            (Token::Key(key), _) => {
                let key = last_key.insert(scan::unquote(key));
                is_free_form.then(|| self.text(key))?
            }
            (Token::Text(_), Some(key)) if !is_free_form && STRUCTURAL.contains(&key) => None,
            (Token::Text(literal), Some("data" | "blob")) => {
                self.encoded(&scan::unquote(literal), is_free_form)
            }
            (Token::Text(literal), _) => self.text(&scan::unquote(literal)),
            (Token::Bare(word), _) if is_free_form => self.text(word),
            _ => None,
        })
    }

    /// A text file may come as Base64. An image does too, and a match among its letters would only ruin it.
    fn encoded(&self, text: &str, may_be_plain: bool) -> Option<String> {
        let Ok(bytes) = BASE64_STANDARD.decode(text) else { return self.text(text) };
        let within = self.bytes(&bytes).map(|redacted| BASE64_STANDARD.encode(redacted));
        within.or_else(|| may_be_plain.then(|| self.text(text))?)
    }

    /// Takes them for text, in UTF-8 or another superset of ASCII, unless they are not UTF-8 and have a zero among them.
    fn bytes(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        if bytes.contains(&0) && str::from_utf8(bytes).is_err() {
            return None;
        }
        let mut redacted = Vec::new();
        for chunk in bytes.utf8_chunks() {
            redacted.extend(self.text(chunk.valid()).as_deref().unwrap_or(chunk.valid()).as_bytes());
            redacted.extend(chunk.invalid());
        }
        (redacted != bytes).then_some(redacted)
    }

    /// `None` if nothing matches. All patterns see the original, so one cannot hide a match from another.
    pub fn text(&self, text: &str) -> Option<String> {
        let mut matches: Vec<Range<usize>> = Vec::new();
        for pattern in &self.0 {
            let mut from = 0;
            while let Some(found) = pattern.find(text, from) {
                let step = || text[found.end..].chars().next().map_or(1, char::len_utf8);
                from = found.end + if found.is_empty() { step() } else { 0 };
                if !found.is_empty() {
                    matches.push(found);
                }
            }
        }
        matches.sort_by_key(|found| found.start);
        let (mut redacted, mut copied) = (String::new(), 0);
        for found in &matches {
            if found.start >= copied {
                redacted.push_str(&text[copied..found.start]);
                redacted.push_str(MARK);
            }
            copied = copied.max(found.end);
        }
        (!matches.is_empty()).then(|| redacted + &text[copied..])
    }
}
