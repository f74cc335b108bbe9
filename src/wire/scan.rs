//! Walks JSON text without converting it. The walk never fails: on text that is cut short it simply ends.

use std::borrow::Cow;
use std::fmt;

use serde::Deserializer as _;

use super::Json;

/// A piece of JSON text. Strings come with their quotes and escapes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token<'a> {
    OpenObject,
    OpenArray,
    Close,
    Key(&'a str),
    Text(&'a str),
    /// A number, `true`, `false` or `null`.
    Bare(&'a str),
}

/// The tokens of `text`, each with its offset.
pub fn tokens(text: &str) -> impl Iterator<Item = (usize, Token<'_>)> {
    let bytes = text.as_bytes();
    let is_padding = |byte: &u8| byte.is_ascii_whitespace() || b",:".contains(byte);
    let mut next = 0;
    std::iter::from_fn(move || {
        let start = next + bytes[next..].iter().position(|byte| !is_padding(byte))?;
        next = start + 1;
        let token = match bytes[start] {
            b'{' => Token::OpenObject,
            b'[' => Token::OpenArray,
            b'}' | b']' => Token::Close,
            b'"' => {
                next = string_end(bytes, start)?;
                let is_key = bytes[next..].trim_ascii_start().starts_with(b":");
                if is_key { Token::Key(&text[start..next]) } else { Token::Text(&text[start..next]) }
            }
            _ => {
                let ends = |byte: &u8| is_padding(byte) || b"{}[]\"".contains(byte);
                next += bytes[next..].iter().take_while(|byte| !ends(byte)).count();
                Token::Bare(&text[start..next])
            }
        };
        Some((start, token))
    })
}

/// The offset just past the string that opens at `start`.
fn string_end(bytes: &[u8], start: usize) -> Option<usize> {
    memchr::memchr_iter(b'"', &bytes[start + 1..]).map(|offset| start + 2 + offset).find(|&end| {
        let backslashes = bytes[..end - 1].iter().rev().take_while(|&&byte| byte == b'\\').count();
        backslashes % 2 == 0
    })
}

/// Decodes a string token. Half a surrogate pair, which JavaScript peers do send, becomes U+FFFD.
pub fn unquote(literal: &str) -> Cow<'_, str> {
    struct Lossy;
    impl serde::de::Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(String::from_utf8_lossy(bytes).into_owned())
        }
    }
    if !literal.contains('\\') {
        return Cow::Borrowed(&literal[1..literal.len() - 1]);
    }
    Cow::Owned(serde_json::Deserializer::from_str(literal).deserialize_bytes(Lossy).unwrap_or_default())
}

/// Each token with the number of containers around it.
fn with_depth(text: &str) -> impl Iterator<Item = (usize, Token<'_>)> {
    tokens(text).scan(0usize, |depth, (_, token)| {
        let around = *depth;
        match token {
            Token::OpenObject | Token::OpenArray => *depth += 1,
            Token::Close => *depth = depth.saturating_sub(1),
            _ => {}
        }
        Some((around, token))
    })
}

/// Whether containers nest more than `limit` deep.
pub fn nests_deeper(text: &str, limit: usize) -> bool {
    let could = memchr::memchr2_iter(b'{', b'[', text.as_bytes()).nth(limit).is_some();
    could && with_depth(text).any(|(depth, _)| depth > limit)
}

/// Whether there are more than `limit` values, at all depths together.
pub fn has_more_values(text: &str, limit: usize) -> bool {
    let could = text.len() > 2 * limit;
    could
        && tokens(text)
            .filter(|(_, token)| !matches!(token, Token::Close | Token::Key(_)))
            .nth(limit)
            .is_some()
}

/// Whether a string has an escape for half of a surrogate pair, without the other half.
pub fn has_half_surrogate(text: &str) -> bool {
    let unit_at = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let mut done = 0;
    memchr::memchr_iter(b'\\', text.as_bytes()).any(|at| {
        let (length, is_half) = match unit_at(at) {
            _ if at < done => return false,
            Some(0xd800..0xdc00) => (12, !matches!(unit_at(at + 6), Some(0xdc00..0xe000))),
            unit => (2, matches!(unit, Some(0xdc00..0xe000))),
        };
        done = at + length;
        is_half
    })
}

/// The first token of each key and value in the outermost container.
pub fn items(text: &str) -> impl Iterator<Item = Token<'_>> {
    with_depth(text).filter(|&(depth, token)| depth == 1 && token != Token::Close).map(|(_, token)| token)
}

/// The keys of the outermost object, each with the first token of its value.
pub fn fields(text: &str) -> impl Iterator<Item = (Cow<'_, str>, Token<'_>)> {
    let mut outer = items(text);
    std::iter::from_fn(move || {
        let key = outer.find_map(|token| if let Token::Key(key) = token { Some(key) } else { None })?;
        Some((unquote(key), outer.next()?))
    })
}

/// A key that some object has twice, and the offset of the repeat.
pub fn repeated_key(text: &str) -> Option<(String, usize)> {
    let mut keys: Vec<(Cow<'_, str>, usize)> = Vec::new();
    let mut starts = Vec::new();
    for (at, token) in tokens(text) {
        match token {
            Token::OpenObject | Token::OpenArray => starts.push(keys.len()),
            Token::Key(key) => keys.push((unquote(key), at)),
            Token::Close => {
                let start = starts.pop()?;
                keys[start..].sort_unstable();
                if let Some(pair) = keys[start..].windows(2).find(|pair| pair[0].0 == pair[1].0) {
                    return Some((pair[1].0.to_string(), pair[1].1));
                }
                keys.truncate(start);
            }
            Token::Text(_) | Token::Bare(_) => {}
        }
    }
    None
}

/// A decoded value whose numbers keep their text and whose keys are sorted.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Tree<'a> {
    Object(Vec<(Cow<'a, str>, Tree<'a>)>),
    Array(Vec<Tree<'a>>),
    Text(Cow<'a, str>),
    Bare(&'a str),
}

impl<'a> Tree<'a> {
    /// Recurses as deep as `json` nests, so its source must have been held to the nesting limit.
    pub fn of(json: &'a Json) -> Tree<'a> {
        Tree::next(&mut tokens(json.text()).map(|(_, token)| token)).unwrap_or(Tree::Bare("null"))
    }

    fn next(tokens: &mut impl Iterator<Item = Token<'a>>) -> Option<Tree<'a>> {
        Some(match tokens.next()? {
            Token::OpenObject => {
                let mut fields = Vec::new();
                while let Some(Token::Key(key)) = tokens.next() {
                    fields.push((unquote(key), Tree::next(tokens)?));
                }
                fields.sort_by(|a, b| a.0.cmp(&b.0));
                Tree::Object(fields)
            }
            Token::OpenArray => Tree::Array(std::iter::from_fn(|| Tree::next(tokens)).collect()),
            Token::Text(text) => Tree::Text(unquote(text)),
            Token::Bare(word) => Tree::Bare(word),
            Token::Close | Token::Key(_) => return None,
        })
    }

    /// One text for all spellings of the value that differ in key order, padding or escapes.
    pub fn canonical(&self) -> Json {
        match self {
            Tree::Object(fields) => {
                let fields = fields.iter().map(|(key, value)| (key.as_ref(), value.canonical()));
                fields.collect::<super::Object>().into()
            }
            Tree::Array(items) => items.iter().map(Tree::canonical).collect(),
            Tree::Text(text) => Json::of(text),
            Tree::Bare(word) => Json::parse(word).expect("the word came from valid JSON"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeated_keys_are_found_at_any_depth_and_in_any_spelling() {
        assert_eq!(repeated_key(r#"{"a":[{"b":1,"\u0062":2}]}"#), Some(("b".into(), 13)));
        assert_eq!(repeated_key(r#"{"a":{"a":"\"a\":"},"b":[{"a":1},{"a":"\\"}]}"#), None);
    }

    #[test]
    fn only_an_unpaired_surrogate_is_half_of_one() {
        for text in [
            r#""\udcc3""#,
            r#""a\uD83D""#,
            r#""\ud83d\u0041""#,
            r#""\\\ude00\ud83d""#,
            r#""\ud83d\ude00\ude00""#,
        ] {
            assert!(has_half_surrogate(text), "{text}");
        }
        assert!(!has_half_surrogate(r#"["\ud83d\uDE00", "\\ud83d", "\u00e9\n", "\\"]"#));
    }

    #[test]
    fn brackets_in_strings_do_not_nest() {
        assert!(!nests_deeper(r#"[["[[[["],[1]]"#, 2));
        assert!(nests_deeper("[[[]]]", 2));
    }

    #[test]
    fn fields_of_cut_text_end_at_the_cut() {
        let found: Vec<_> = fields(r#"{"a":{"id":1},"id":7,"b":"unfinis"#).collect();
        assert_eq!(found, [("a".into(), Token::OpenObject), ("id".into(), Token::Bare("7"))]);
    }

    #[test]
    fn the_canonical_form_ignores_order_but_not_digits() {
        let canonical = |text| Tree::of(&Json::parse(text).unwrap()).canonical();
        assert_eq!(canonical(r#"{"b": [1, {}], "a": "\u0078"}"#), canonical(r#"{"a":"x","b":[1,{}]}"#));
        assert_ne!(canonical("9007199254740993.0"), canonical("9007199254740992.0"));
    }
}
