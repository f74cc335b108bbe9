//! TOML as JSON, and edits to it by whole lines. Each edit is checked by reading the result.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;
use toml_span::value::{Key, Value, ValueInner};

use super::document::{Change, Place};
use crate::home::jsonc::BYTE_ORDER_MARK;
use crate::wire::scan::Tree;
use crate::wire::{Json, Object};

pub fn parse(text: &str) -> Result<Object, String> {
    Ok(to_json(&tree(&without_dates(text))?).to_object().unwrap_or_default())
}

/// The parser knows no dates or times. Each that it stops at becomes a string of the same length.
fn without_dates(text: &str) -> String {
    static DATE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i)(\d{4}-\d\d-\d\d([T ]\d\d:)?|\d\d:\d\d)[\d:.Z+-]*").expect("it is valid")
    });
    let mut plain = text.to_owned();
    while let Err(error) = toml_span::parse(&plain).map(drop)
        && let Some(date) =
            DATE.find_iter(&plain).map(|date| date.range()).find(|date| date.contains(&error.span.start))
    {
        plain.replace_range(date.clone(), &format!("'{}'", " ".repeat(date.len() - 2)));
    }
    plain
}

fn tree(text: &str) -> Result<Value<'_>, String> {
    toml_span::parse(text).map_err(|error| {
        let line = 1 + text.bytes().take(error.span.start).filter(|byte| *byte == b'\n').count();
        format!("{error} at line {line}")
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
pub fn edit(text: &str, (place, fields): &Change) -> Result<String, String> {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let (rest, old) = split(text, place)?;
    let is_right = |edited: &String| {
        let wanted = fields.as_ref().map(|fields| Tree::of(&fields.into()).canonical());
        split(edited, place).is_ok_and(|(new_rest, new)| {
            new_rest == rest && new.map(|new| Tree::of(&new).canonical()) == wanted
        })
    };
    if let Some((old, new)) = old.and_then(|old| old.to_object()).zip(fields.as_ref())
        && let Some(edited) = with_keys_changed(text, place, &old, new, newline).filter(is_right)
    {
        return Ok(edited);
    }
    let mut edited = without(text, place)?;
    if let Some(fields) = fields {
        while !edited.is_empty() && !edited.ends_with(&newline.repeat(2)) && !edited.ends_with("\n\n") {
            edited.push_str(newline);
        }
        let header: Vec<String> = place.table.iter().chain([&place.name]).map(|key| write_key(key)).collect();
        edited.push_str(&format!("[{}]{newline}", header.join(".")));
        edited.extend(fields.iter().map(|field| write_field(field) + newline));
    }
    Some(edited).filter(is_right).ok_or_else(|| {
        format!("its servers share lines; give each a [{}.NAME] table of its own", place.table.join("."))
    })
}

fn with_keys_changed(text: &str, place: &Place, old: &Object, new: &Object, newline: &str) -> Option<String> {
    let table = [&place.table[..], std::slice::from_ref(&place.name)].concat();
    let mut stale = old.iter().filter(|(key, value)| new.get(key) != Some(value));
    let kept = stale.try_fold(text.to_owned(), |text, (key, _)| {
        without(&text, &Place { table: table.clone(), name: key.to_owned() }).ok()
    })?;
    let lines: Vec<&str> = kept.split_inclusive('\n').collect();
    let header =
        lines.iter().position(|line| header_of(line, place).is_some_and(|own| own.text() == "{}"))?;
    let fresh = new.iter().filter(|(key, value)| old.get(key) != Some(value));
    let fresh: String = fresh.map(|field| write_field(field) + newline).collect();
    Some(lines[..=header].concat() + &fresh + &lines[header + 1..].concat())
}

/// What `line` alone says of `place`, if it is the header of that table or of one inside it.
fn header_of(line: &str, place: &Place) -> Option<Json> {
    line.trim_start_matches(BYTE_ORDER_MARK)
        .trim_start()
        .starts_with('[')
        .then(|| split(line, place).ok()?.1)?
}

/// `text` without the lines of `place`.
fn without(text: &str, place: &Place) -> Result<String, String> {
    let plain = without_dates(text);
    let (root, mut spans) = (tree(&plain)?, Vec::new());
    let table = place.table.iter().try_fold(&root, |outer, key| outer.as_table()?.get(key.as_str()));
    if let Some((key, value)) = table.and_then(|table| table.as_table()?.get_key_value(place.name.as_str())) {
        collect_spans(text, key, value, &mut spans);
    }
    Ok(without_lines(text, &spans, place))
}

/// All of the file but one server, and that server.
fn split(text: &str, place: &Place) -> Result<(Vec<Object>, Option<Json>), String> {
    let mut levels = vec![parse(text)?];
    let mut taken = None;
    for key in place.table.iter().chain([&place.name]) {
        levels.extend(
            taken
                .take()
                .map(|inner: Option<Json>| inner.and_then(|inner| inner.to_object()).unwrap_or_default()),
        );
        taken = levels.last_mut().map(|outer| outer.remove(key));
    }
    Ok((levels, taken.flatten()))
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

/// A table's header has no span of its own if a table inside it came first, so headers are told by reading them.
fn without_lines(text: &str, spans: &[Range<usize>], place: &Place) -> String {
    let body = text.trim_start_matches(BYTE_ORDER_MARK);
    let mut at = text.len() - body.len();
    let mut kept = text[..at].to_owned();
    let mut follows_a_cut = false;
    for line in body.split_inclusive('\n') {
        let is_its_header = header_of(line, place).is_some();
        let is_cut = is_its_header || spans.iter().any(|span| span.start < at + line.len() && span.end >= at);
        // A table's blank lines go with it.
        follows_a_cut = is_its_header || (follows_a_cut && (is_cut || line.trim().is_empty()));
        if !is_cut && !follows_a_cut {
            kept.push_str(line);
        }
        at += line.len();
    }
    kept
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
        edit(text, &(Place { table: vec!["s".to_owned()], name: "a".to_owned() }, None))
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
