//! Takes what the `redact` rules match out of anything that an upstream or tool says.

use std::borrow::Cow;
use std::ops::Range;

use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::BASE64_STANDARD;
use base64::{Engine, alphabet};

use crate::home::Pattern;
use crate::home::manifest::{Entry, Kind};
use crate::wire::scan::{self, Token};
use crate::wire::{Json, Object, Outcome, RpcError};

const MARK: &str = "[REDACTED]";
/// Fields whose inner shape is the sender's own, so that any key or number in them could be a secret.
const FREE_FORM: [&str; 4] = ["structuredContent", "data", "_meta", "input"];
/// Fields whose values a client needs exactly as they are.
const STRUCTURAL: [&str; 8] =
    ["type", "role", "mimeType", "resultType", "requestState", "level", "method", "mode"];
/// Shorter text is taken for a word, even if it is valid Base64.
const SHORTEST_BASE64: usize = 12;

#[derive(Default)]
pub struct Redactor<'a> {
    patterns: Vec<&'a Pattern>,
    texts: Vec<&'a str>,
}

impl<'a> Redactor<'a> {
    pub fn new(entries: impl Iterator<Item = &'a Entry>) -> Redactor<'a> {
        let patterns =
            |entry: &'a Entry| if let Kind::Redact(patterns) = &entry.kind { &patterns[..] } else { &[] };
        Redactor { patterns: entries.flat_map(patterns).collect(), texts: Vec::new() }
    }

    /// Takes these exact texts out too.
    pub fn and_texts(mut self, texts: impl Iterator<Item = &'a str>) -> Redactor<'a> {
        self.texts.extend(texts);
        self
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty() && self.texts.is_empty()
    }

    /// Redacts a value in which any key or number could be a secret.
    pub fn free_form(&self, value: &Json) -> Json {
        if self.is_empty() { value.clone() } else { self.json(value, "input") }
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
        if self.is_empty() {
            return fields;
        }
        fields.map_values(|key, value| self.json(value, key))
    }

    fn json<'v>(&self, value: &'v Json, field: &'v str) -> Json {
        let mut last_key = Some(Cow::Borrowed(field));
        // How many free-form containers are open.
        let mut free_depth = usize::from(FREE_FORM.contains(&field));
        value.rewrite(|token| match (token, last_key.take().as_deref()) {
            (Token::OpenObject | Token::OpenArray, key) => {
                free_depth += usize::from(free_depth > 0 || key.is_some_and(|key| FREE_FORM.contains(&key)));
                None
            }
            (Token::Close, _) => {
                free_depth = free_depth.saturating_sub(1);
                None
            }
            (Token::Key(key), _) => {
                let key = last_key.insert(scan::unquote(key));
                (free_depth > 0).then(|| self.text(key))?
            }
            (Token::Text(_), Some(key)) if free_depth == 0 && STRUCTURAL.contains(&key) => None,
            (Token::Text(literal), key) => {
                self.string(&scan::unquote(literal), free_depth == 0 && matches!(key, Some("data" | "blob")))
            }
            (Token::Bare(word), _) => (free_depth > 0).then(|| self.text(word))?,
        })
    }

    /// Also redacts inside Base64, since a text file may come that way. The letters of a valid blob are not matched
    /// themselves, since that would only ruin an image.
    fn string(&self, text: &str, is_blob: bool) -> Option<String> {
        let data_url = text.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
        let encoded = data_url.map_or(text, |(_, encoded)| encoded);
        let decoded = (is_blob || encoded.len() >= SHORTEST_BASE64).then(|| decode_base64(encoded, is_blob));
        let Some((engine, bytes)) = decoded.flatten() else { return self.text(text) };
        let within = self.utf16(&bytes).or_else(|| self.ascii_superset(&bytes, is_blob));
        let within =
            within.map(|bytes| [&text[..text.len() - encoded.len()], &engine.encode(bytes)].concat());
        if is_blob && BASE64_STANDARD.encode(&bytes) == encoded.replace(['\r', '\n'], "") {
            return within;
        }
        match (self.text(text), within) {
            (Some(_), Some(_)) => Some(MARK.to_owned()),
            (plain, within) => plain.or(within),
        }
    }

    /// Takes `bytes` for text if they are UTF-8, or are a blob that has no zero.
    fn ascii_superset(&self, bytes: &[u8], is_blob: bool) -> Option<Vec<u8>> {
        if str::from_utf8(bytes).is_err() && (!is_blob || bytes.contains(&0)) {
            return None;
        }
        let mut redacted = Vec::new();
        for chunk in bytes.utf8_chunks() {
            redacted.extend(self.text(chunk.valid()).as_deref().unwrap_or(chunk.valid()).as_bytes());
            redacted.extend(chunk.invalid());
        }
        (redacted != bytes).then_some(redacted)
    }

    /// Tries both byte orders, since a file need not start with a byte order mark.
    fn utf16(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let (pairs, odd_byte) = Some(bytes).filter(|bytes| bytes.contains(&0))?.as_chunks::<2>();
        [false, true].into_iter().find_map(|is_swapped| {
            let ordered = |unit: u16| if is_swapped { unit.swap_bytes() } else { unit };
            let units = pairs.iter().map(|pair| ordered(u16::from_le_bytes(*pair)));
            let redacted = self.text(&char::decode_utf16(units).collect::<Result<String, _>>().ok()?)?;
            let encoded = redacted.encode_utf16().flat_map(|unit| ordered(unit).to_le_bytes());
            Some(encoded.chain(odd_byte.iter().copied()).collect())
        })
    }

    /// `None` if nothing matches. All patterns see the original, so one cannot hide a match from another.
    pub fn text(&self, text: &str) -> Option<String> {
        let mut matches: Vec<Range<usize>> = Vec::new();
        for secret in &self.texts {
            matches
                .extend(memchr::memmem::find_iter(text.as_bytes(), secret).map(|at| at..at + secret.len()));
        }
        for pattern in &self.patterns {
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

/// Takes either alphabet, with or without padding and line breaks. Only a blob may have spaces, which prose has too.
fn decode_base64(text: &str, is_blob: bool) -> Option<(GeneralPurpose, Vec<u8>)> {
    let is_gap = |byte: &u8| byte.is_ascii_whitespace() && (is_blob || *byte != b' ');
    let is_letter = |byte: u8| byte.is_ascii_alphanumeric() || b"+/-_=".contains(&byte);
    let letters = text.bytes().filter(|byte| !is_gap(byte)).map(|byte| is_letter(byte).then_some(byte));
    let letters: Vec<u8> = letters.collect::<Option<_>>()?;
    let lenient = GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true);
    let is_for_urls = memchr::memchr2(b'-', b'_', &letters).is_some();
    let engine =
        GeneralPurpose::new(if is_for_urls { &alphabet::URL_SAFE } else { &alphabet::STANDARD }, lenient);
    engine.decode(letters).ok().map(|bytes| (engine, bytes))
}
