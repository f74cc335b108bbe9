//! JSON as people save it: with a byte-order mark, comments and trailing commas.

use jsonc_parser::common::Ranged;
use jsonc_parser::tokens::Token;
use jsonc_parser::{CollectOptions, CommentCollectionStrategy, ParseOptions};
use serde::de::DeserializeOwned;

use super::ConfigError::{self, Invalid, InvalidAt};
use crate::wire::{Json, scan};

pub const BYTE_ORDER_MARK: char = '\u{feff}';

pub const DIALECT: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// Reads a file's text as a `T`. An error gives the cause and its line.
pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, ConfigError> {
    let plain = to_plain(text.trim_start_matches(BYTE_ORDER_MARK))?;
    if let Some((key, at)) = scan::repeated_key(&plain) {
        return Err(Invalid(format!("the key {key:?} is repeated at line {}", plain[..=at].lines().count())));
    }
    serde_json::from_str(&plain).map_err(|error| match error.line() {
        // A check of the whole file, after it was read.
        0 => Invalid(error.to_string()),
        line => InvalidAt { cause: cause_of(&error, &plain), line, column: error.column() },
    })
}

/// Reads one entry of a list. A position within the entry would only mislead, so none is given.
pub fn parse_entry<T: DeserializeOwned>(entry: &Json) -> Result<T, ConfigError> {
    entry.decode().map_err(|error| Invalid(cause_of(&error, entry.text())))
}

/// The cause without its position. A bad value is named by its key, and what is wanted is put in plain words.
fn cause_of(error: &serde_json::Error, text: &str) -> String {
    let cause = error.to_string();
    let cause = cause.rsplit_once(" at line ").map_or(cause.as_str(), |(cause, _)| cause);
    if !["invalid type", "invalid value", "unknown variant"].iter().any(|start| cause.starts_with(start)) {
        return cause.to_owned();
    }
    let (found, wanted) = cause.rsplit_once(", expected ").unwrap_or((cause, ""));
    // Text where a table or a list belongs is not quoted: it may be `"env": "TOKEN=…"`.
    let is_unquoted = found.starts_with("invalid type: string ")
        && ["a map", "a sequence", "an object"].iter().any(|kind| wanted.starts_with(kind));
    let found = if is_unquoted { "invalid type: string" } else { found };
    let wanted = match wanted {
        "u16" => "a whole number from 0 to 65535",
        "u32" | "u64" | "usize" => "a whole number, 0 or more",
        "a nonzero u32" => "a whole number from 1 to 4294967295",
        "a nonzero u64" | "a nonzero usize" => "a whole number, 1 or more",
        "f64" => "a number",
        other => other,
    };
    let line_start: usize =
        text.split_inclusive('\n').take(error.line().saturating_sub(1)).map(str::len).sum();
    match key_at(text, line_start + error.column()) {
        key if key.is_empty() => format!("{found}, expected {wanted}"),
        key => format!("{key:?}: {found}, expected {wanted}"),
    }
}

/// The keys that lead to the value that ends at or just after `offset`, as in `limits.nesting`.
fn key_at(text: &str, offset: usize) -> String {
    let mut keys = Vec::new();
    for (_, token) in scan::tokens(text).take_while(|(at, _)| *at < offset) {
        match (token, keys.last_mut()) {
            (scan::Token::OpenObject | scan::Token::OpenArray, _) => keys.push(None),
            (scan::Token::Close, _) => drop(keys.pop()),
            (scan::Token::Key(key), Some(last)) => *last = Some(scan::unquote(key)),
            _ => {}
        }
    }
    Vec::from_iter(keys.into_iter().flatten()).join(".")
}

/// Blanks out comments and trailing commas, so that every other byte keeps its line and column.
fn to_plain(text: &str) -> Result<String, ConfigError> {
    let collect = CollectOptions { comments: CommentCollectionStrategy::AsTokens, tokens: true };
    let parsed = jsonc_parser::parse_to_ast(text, &collect, &DIALECT).map_err(|error| InvalidAt {
        cause: error.kind().to_string(),
        line: error.line_display(),
        column: error.column_display(),
    })?;
    match parsed.value {
        None => return Err("the file is empty at line 1; it needs at least {}".into()),
        Some(value) if value.as_object().is_none() => {
            return Err("the file must hold an object at line 1".into());
        }
        Some(_) => {}
    }
    let mut plain = text.as_bytes().to_vec();
    let mut comma = None;
    for token in parsed.tokens.unwrap_or_default() {
        let range = token.start()..token.end();
        match token.token {
            Token::CommentLine(_) | Token::CommentBlock(_) => {
                plain[range].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
            }
            Token::Comma => comma = Some(range),
            Token::CloseBrace | Token::CloseBracket => plain[comma.take().unwrap_or_default()].fill(b' '),
            _ => comma = None,
        }
    }
    Ok(String::from_utf8(plain).expect("only whole characters were blanked"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let text = "\u{feff}// é\r\n{\r\n \"a\": [1, /* , */ 2, ],\r\n \"b\": \"// ,]\", /* last */\r\n}\r\n";
        assert_eq!(parse::<Value>(text), Ok(json!({"a": [1, 2], "b": "// ,]"})));
    }

    #[test]
    fn a_bad_value_in_an_entry_is_named_by_its_key() {
        let entry = Json::parse(r#"{"a": 1, "é": "x", "z": 2}"#).unwrap();
        let error = parse_entry::<std::collections::HashMap<String, u8>>(&entry).unwrap_err().to_string();
        assert_eq!(error, r#""é": invalid type: string "x", expected u8"#);
    }

    #[test]
    fn a_bad_value_in_a_file_is_named_by_all_its_keys_and_its_line() {
        type Tables = std::collections::HashMap<String, std::collections::HashMap<String, u16>>;
        for bad in ["70000", "\"80\"", "[1]", "{\"c\": 1}"] {
            let error = parse::<Tables>(&format!("{{\"z\": {{\"y\": 1}},\r\n \"a\": {{\"b\": {bad}}}}}"))
                .unwrap_err()
                .to_string();
            assert!(error.starts_with(r#""a.b": invalid"#), "{error}");
            assert!(error.contains("expected a whole number from 0 to 65535 at line 2"), "{error}");
        }
    }

    #[test]
    fn text_in_place_of_a_table_is_not_quoted() {
        let entry = Json::parse(r#"{"env": "TOKEN=hush"}"#).unwrap();
        let error = parse_entry::<std::collections::HashMap<String, crate::wire::Object>>(&entry)
            .unwrap_err()
            .to_string();
        assert!(error.starts_with(r#""env": invalid type: string, expected"#), "{error}");
    }

    #[test]
    fn each_fault_names_its_line() {
        for (text, cause) in [
            ("/* a\n b */ {\n\"a\": 1,\n\"a\": 2}", "repeated at line 4"),
            ("{\n\"a\": 1\n\"b\": 2}", "line 2"),
            (" // nothing\n", "empty"),
            ("[]", "must hold an object"),
        ] {
            let error = parse::<Value>(text).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
