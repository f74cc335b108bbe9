//! Finds the literal secrets in an upstream, a hook or a tool as it is written. A `${VARIABLE}` is not one.

use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use super::places::{self, Place, WORD_START, is_secret_name};
use crate::home::mcp_json::map_strings;
use crate::home::pattern::regex;
use crate::wire::{Json, Object};

/// Takes the place of each byte of a reference while places are looked for.
const FILLER: &str = "\u{1}";

/// A bare `$NAME` is a reference in a hook's header and in a shell line.
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| regex(r"\$\{(\w+)(?::-([^}]*))?\}|\$[A-Z_]+\b"));

pub struct Found<'a> {
    pub text: &'a str,
    pub origin: Origin<'a>,
    pub is_certain: bool,
}

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// The value of this variable in `env`.
    Variable(&'a str),
    /// The value of this header or key.
    Field(&'a str),
    /// The default in `${NAME:-default}`. A replacement takes the place of the whole reference.
    Default(&'a str),
    /// A part of a command or a URL.
    Line,
}

/// Gives what should stand in a secret's place, or `None` to leave it.
type Replace<'a> = &'a mut dyn FnMut(Found<'_>) -> Option<String>;

/// `entry` with each literal secret replaced. A key in the wrong letter case does nothing, and still holds its secrets.
pub fn replace_in_entry(entry: &Object, replace: Replace<'_>) -> Object {
    entry.clone().map_values(|key, value| match (key.to_ascii_lowercase().as_str(), value.to_object()) {
        ("env" | "environment", Some(table)) => {
            table.map_values(|name, value| in_field(value, name, Origin::Variable(name), replace)).into()
        }
        ("headers", Some(table)) => {
            table.map_values(|name, value| in_field(value, name, Origin::Field(name), replace)).into()
        }
        ("oauth" | "auth" | "invoke", Some(fields)) => replace_in_entry(&fields, replace).into(),
        ("env" | "environment" | "headers" | "oauth" | "auth" | "invoke", None) => {
            in_field(value, key, Origin::Field(key), replace)
        }
        ("command" | "args" | "url" | "serverurl" | "httpurl", _) => in_words(value, replace),
        _ if is_secret_name(key) => in_field(value, key, Origin::Field(key), replace),
        _ if value.text().contains(":-") => map_strings(value, &mut |text| in_defaults(text, None, replace)),
        _ => value.clone(),
    })
}

fn in_field(value: &Json, name: &str, origin: Origin<'_>, replace: Replace<'_>) -> Json {
    if value.is_null() || value.decode::<bool>().is_ok() {
        return value.clone();
    }
    let text = value.to_plain_text();
    let is_certain = is_secret_name(name) || has_certain_secret(&text);
    Some(in_value(&text, origin, is_certain, replace))
        .filter(|new| *new != text)
        .map_or(value.clone(), Json::from)
}

/// `value` is one word, or a list of them.
fn in_words(value: &Json, replace: Replace<'_>) -> Json {
    let list = value.decode::<Vec<Json>>().ok();
    let words = list.as_deref().unwrap_or(std::slice::from_ref(value));
    let texts: Vec<String> = words.iter().map(Json::to_plain_text).collect();
    let line = in_line(&places::join(texts.iter().map(String::as_str)), replace);
    let pairs = line.split(WORD_START).skip(1).zip(words.iter().zip(&texts));
    let mut words = pairs.map(|(new, (word, old))| if new == old { word.clone() } else { new.into() });
    if list.is_some() { words.collect() } else { words.next().expect("there is one word") }
}

fn in_line(line: &str, replace: Replace<'_>) -> String {
    let mut places = places::find(&without_references(line));
    places.sort_by_key(|place| place.range.start);
    places.dedup_by(|next, place| {
        let overlaps = next.range.start < place.range.end;
        if overlaps {
            place.range.end = place.range.end.max(next.range.end);
            place.is_certain |= next.is_certain;
        }
        overlaps
    });
    let (mut new, mut copied) = (String::new(), 0);
    for Place { range, is_certain } in places {
        new += &in_defaults(&line[copied..range.start], None, replace);
        copied = range.end;
        new += &in_value(&line[range], Origin::Line, is_certain, replace);
    }
    new + &in_defaults(&line[copied..], None, replace)
}

/// All of `text` but its scheme is one secret, unless it is made of references or is a path below one of ours.
fn in_value(text: &str, origin: Origin<'_>, is_certain: bool, replace: Replace<'_>) -> String {
    static SCHEME: LazyLock<Regex> = LazyLock::new(|| regex(r"(?i)\A(?:bearer|basic|token) +"));
    static PATH: LazyLock<Regex> =
        LazyLock::new(|| regex(r"\A\$\{(?:HOME|(?:CLAUDE_)?PROJECT_DIR|workspaceFolder)\}[\w./-]*\z"));
    let (scheme, value) = text.split_at(SCHEME.find(text).map_or(0, |scheme| scheme.end()));
    let plain = without_references(value);
    let is_literal = plain.contains(char::is_alphanumeric) || !(plain.is_empty() || plain.contains(FILLER));
    let new = if is_literal && !PATH.is_match(value) {
        replace(Found { text: value, origin, is_certain }).unwrap_or_else(|| value.to_owned())
    } else {
        in_defaults(value, Some(is_certain), replace)
    };
    format!("{scheme}{new}")
}

/// `place` is given if `text` stands in a secret's place, and says whether that is certain.
fn in_defaults(text: &str, place: Option<bool>, replace: Replace<'_>) -> String {
    let new = REFERENCE.replace_all(text, |reference: &Captures<'_>| {
        let default = reference.get(2).map(|default| default.as_str()).filter(|default| !default.is_empty());
        let found = default.and_then(|text| {
            let is_certain = place == Some(true) || is_secret_name(&reference[1]) || has_certain_secret(text);
            let is_secret = is_certain || place.is_some() || !places::find(&places::join([text])).is_empty();
            is_secret.then_some(Found { text, origin: Origin::Default(&reference[1]), is_certain })
        });
        found.and_then(&mut *replace).unwrap_or_else(|| reference[0].to_owned())
    });
    new.into_owned()
}

fn has_certain_secret(text: &str) -> bool {
    places::find(&places::join([&*without_references(text)])).iter().any(|place| place.is_certain)
}

/// `text` at the same length, with [`FILLER`] for its references.
fn without_references(text: &str) -> String {
    REFERENCE.replace_all(text, |reference: &Captures<'_>| FILLER.repeat(reference[0].len())).into_owned()
}
