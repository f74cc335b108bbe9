//! TOML as JSON, and edits to it by whole lines. Each edit is checked by reading the result.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;
use toml_span::value::{Key, Value, ValueInner};

use super::document::{Change, Place, is_same};
use crate::home::jsonc::BYTE_ORDER_MARK;
use crate::home::{ConfigError, regex};
use crate::wire::{Json, Object};

pub fn parse(text: &str) -> Result<Object, ConfigError> {
    Ok(to_json(&tree(&without_dates(text))?).fields())
}

/// The parser knows no dates or times. Each that it stops at becomes a string of the same length.
fn without_dates(text: &str) -> String {
    static DATE: LazyLock<Regex> =
        LazyLock::new(|| regex(r"(?i)(\d{4}-\d\d-\d\d([T ]\d\d:)?|\d\d:\d\d)[\d:.Z+-]*"));
    let mut plain = text.to_owned();
    while let Err(error) = toml_span::parse(&plain).map(drop)
        && let Some(date) =
            DATE.find_iter(&plain).map(|date| date.range()).find(|date| date.contains(&error.span.start))
    {
        plain.replace_range(date.clone(), &format!("'{}'", " ".repeat(date.len() - 2)));
    }
    plain
}

fn tree(text: &str) -> Result<Value<'_>, ConfigError> {
    toml_span::parse(text).map_err(|error| {
        let line = 1 + text.bytes().take(error.span.start).filter(|byte| *byte == b'\n').count();
        format!("{error} at line {line}").into()
    })
}

/// Keys come out sorted.
fn to_json(value: &Value<'_>) -> Json {
    match value.as_ref() {
        ValueInner::String(text) => Json::of(text),
        ValueInner::Integer(number) => Json::of(number),
        ValueInner::Float(number) => Json::of(number),
        ValueInner::Boolean(flag) => Json::of(flag),
        ValueInner::Array(items) => items.iter().map(to_json).collect(),
        ValueInner::Table(table) => {
            table.iter().map(|(key, value)| (&*key.name, to_json(value))).collect::<Object>().into()
        }
    }
}

/// Rewrites the keys that change, below the server's header. A server that has none is written anew at the end.
pub fn edit(text: &str, (Place { table, name }, fields): &Change) -> Result<String, ConfigError> {
    let keys = [&table[..], std::slice::from_ref(name)].concat();
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let (rest, old) = split(text, &keys)?;
    let is_right = |edited: &String| {
        split(edited, &keys)
            .is_ok_and(|(others, new)| others == rest && is_same(new.as_ref(), fields.as_ref()))
    };
    if let (Some(old), Some(new)) = (old, fields)
        && let Some(edited) = with_keys_changed(text, &keys, &old, new, newline).filter(is_right)
    {
        return Ok(edited);
    }
    let mut edited = without(text, &keys)?;
    if let Some(fields) = fields {
        while !edited.is_empty() && !edited.ends_with(&newline.repeat(2)) && !edited.ends_with("\n\n") {
            edited.push_str(newline);
        }
        edited += &format!("[{}]{newline}", Vec::from_iter(keys.iter().map(|key| write_key(key))).join("."));
        edited.extend(fields.iter().map(|field| write_field(field) + newline));
    }
    Some(edited).filter(is_right).ok_or_else(|| {
        format!("its servers share lines; give each a [{}.NAME] table of its own", table.join(".")).into()
    })
}

fn with_keys_changed(
    text: &str,
    keys: &[String],
    old: &Object,
    new: &Object,
    newline: &str,
) -> Option<String> {
    let mut kept = text.to_owned();
    for (key, _) in old.iter().filter(|(key, value)| new.get(key) != Some(value)) {
        kept = without(&kept, &[keys, &[key.to_owned()]].concat()).ok()?;
    }
    let lines: Vec<&str> = kept.split_inclusive('\n').collect();
    let header = lines.iter().position(|line| header_of(line, keys).is_some_and(|inner| inner.is_empty()))?;
    let fresh = new.iter().filter(|(key, value)| old.get(key) != Some(value));
    let fresh: String = fresh.map(|field| write_field(field) + newline).collect();
    Some(lines[..=header].concat() + &fresh + &lines[header + 1..].concat())
}

/// What `line` alone says of the table at `keys`, if it is the header of that table or of one inside it.
fn header_of(line: &str, keys: &[String]) -> Option<Object> {
    let is_header = line.trim_start_matches(BYTE_ORDER_MARK).trim_start().starts_with('[');
    is_header.then(|| split(line, keys).ok()?.1)?
}

/// Takes the table at `keys` out of the file. Returns what is left at each level on the way, and that table.
fn split(text: &str, keys: &[String]) -> Result<(Vec<Object>, Option<Object>), ConfigError> {
    let (mut levels, mut inner) = (Vec::new(), Some(parse(text)?));
    for key in keys {
        inner = levels.push_mut(inner.unwrap_or_default()).remove(key).map(|value| value.fields());
    }
    Ok((levels, inner))
}

/// `text` without the lines of the value at `keys`.
fn without(text: &str, keys: &[String]) -> Result<String, ConfigError> {
    let plain = without_dates(text);
    let (root, mut spans) = (tree(&plain)?, Vec::new());
    let (name, outer) = keys.split_last().expect("a server has a name");
    let table = outer.iter().try_fold(&root, |outer, key| outer.as_table()?.get(key.as_str()));
    if let Some((key, value)) = table.and_then(|table| table.as_table()?.get_key_value(name.as_str())) {
        collect_spans(text, key, value, &mut spans);
    }
    let body = text.trim_start_matches(BYTE_ORDER_MARK);
    let mut at = text.len() - body.len();
    let (mut kept, mut follows_a_cut) = (text[..at].to_owned(), false);
    for line in body.split_inclusive('\n') {
        // A header has no span of its own if a table inside it came first, so headers are told by reading them.
        let is_its_header = header_of(line, keys).is_some();
        let is_cut = is_its_header || spans.iter().any(|span| span.start < at + line.len() && span.end >= at);
        // A table's blank lines go with it.
        follows_a_cut = is_its_header || (follows_a_cut && (is_cut || line.trim().is_empty()));
        if !is_cut && !follows_a_cut {
            kept.push_str(line);
        }
        at += line.len();
    }
    Ok(kept)
}

/// Where `key` and all below it are written. The comments between the keys of a table are not among it.
fn collect_spans(text: &str, key: &Key<'_>, value: &Value<'_>, spans: &mut Vec<Range<usize>>) {
    spans.push(key.span.start..key.span.end);
    match value.as_table() {
        Some(table) if !text[value.span.start..].starts_with('{') => {
            table.iter().for_each(|(key, value)| collect_spans(text, key, value, spans));
        }
        _ => spans.push(key.span.start..value.span.end),
    }
}

fn write_key(key: &str) -> String {
    let is_bare =
        !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if is_bare { key.to_owned() } else { Json::of(key).to_string() }
}

fn write_field((key, value): (&str, &Json)) -> String {
    format!("{} = {}", write_key(key), write_value(value))
}

/// JSON's strings, numbers and booleans are TOML's too.
fn write_value(value: &Json) -> String {
    if let Some(table) = value.to_object() {
        format!("{{ {} }}", table.iter().map(write_field).collect::<Vec<_>>().join(", "))
    } else if let Ok(items) = value.decode::<Vec<Json>>() {
        format!("[{}]", items.iter().map(write_value).collect::<Vec<_>>().join(", "))
    } else {
        value.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn remove(text: &str) -> Result<String, String> {
        let place = Place { table: vec!["s".to_owned()], name: "a".to_owned() };
        edit(text, &(place, None)).map_err(|error| error.to_string())
    }

    #[test]
    fn a_server_is_taken_out_however_it_is_written() {
        for (before, after) in [
            (
                "[s.a]\nx = [\n 1,\n]\n\n# b\n[s.b]\ny = 1\n[s.a.env]\nK = '''\nv\n'''\n",
                "# b\n[s.b]\ny = 1\n",
            ),
            ("[s.a.env]\nK = ''\n[s.b]\n[s.a]\nx = 1", "[s.b]\n"),
            ("[s]\na = { x = [\n1] }\nb = { y = 1 } # stays\n", "[s]\nb = { y = 1 } # stays\n"),
            ("s.a.x = 1\ns.b.y = 2\ns.a.z = 3\n", "s.b.y = 2\n"),
            ("\u{feff}[s.\"a\"]\r\nx = 1\r\n[t]\r\n", "\u{feff}[t]\r\n"),
        ] {
            assert_eq!(remove(before).as_deref(), Ok(after));
        }
    }

    #[test]
    fn an_edit_that_would_take_more_is_refused() {
        assert!(remove("s = { a = { x = 1 }, b = { y = 1 } }\n").unwrap_err().contains("share lines"));
    }
}
