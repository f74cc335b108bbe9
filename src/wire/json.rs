//! JSON that stays as it was written, so that numbers keep their digits and unknown fields survive.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::path::Path;
use std::sync::Arc;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use super::scan::{self, Token};

/// One valid JSON value, as text on a single line. Clones share the text.
///
/// Going through [`serde_json::Value`] would round large numbers, so payloads are composed with [`Object`].
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Json(Arc<str>);

impl Json {
    /// The JSON form of `value`.
    ///
    /// # Panics
    /// If `value` has no such form, as with a map whose keys are not strings.
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Json {
        Json(serde_json::to_string(value).expect("the value has a JSON form").into())
    }

    /// Checks that `text` is one JSON value.
    pub fn parse(text: &str) -> serde_json::Result<Json> {
        serde_json::from_str(text)
    }

    /// What `write` puts out, which must be one value on one line.
    pub(super) fn written(size: usize, write: impl FnOnce(&mut Vec<u8>) -> std::io::Result<()>) -> Json {
        let mut text = Vec::with_capacity(size);
        write(&mut text).expect("writing to memory cannot fail");
        Json(str::from_utf8(&text).expect("JSON is UTF-8").into())
    }

    /// The value as JSON text.
    pub fn text(&self) -> &str {
        &self.0
    }

    /// Reads the value as a `T`.
    pub fn decode<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(&self.0)
    }

    /// The decoded text, if this is a string.
    pub fn as_str(&self) -> Option<Cow<'_, str>> {
        self.0.starts_with('"').then(|| scan::unquote(&self.0))
    }

    /// A string's decoded text, or any other value's JSON text.
    pub fn to_plain_text(&self) -> String {
        self.as_str().map_or_else(|| self.to_string(), Into::into)
    }

    /// The fields, if this is an object.
    pub fn to_object(&self) -> Option<Object> {
        self.decode().ok()
    }

    /// The fields, or none if this is no object.
    pub fn fields(&self) -> Object {
        self.decode().unwrap_or_default()
    }

    /// Whether this is an object.
    pub fn is_object(&self) -> bool {
        self.0.starts_with('{')
    }

    /// Whether this is `null`.
    pub fn is_null(&self) -> bool {
        self.text() == "null"
    }

    /// The value laid out with `indent` spaces a level, or with no padding at all for 0.
    pub fn indented(&self, indent: usize) -> String {
        let (mut text, mut closers, mut previous) = (String::new(), Vec::new(), None);
        for (_, token) in scan::tokens(&self.0) {
            let is_first = matches!(previous, Some(Token::OpenObject | Token::OpenArray));
            let closer = if token == Token::Close { closers.pop() } else { None };
            match previous.replace(token) {
                None => {}
                Some(Token::Key(_)) => text.push_str(if indent == 0 { ":" } else { ": " }),
                Some(_) => {
                    if !is_first && closer.is_none() {
                        text.push(',');
                    }
                    if indent > 0 && !(is_first && closer.is_some()) {
                        text.push('\n');
                        text.push_str(&" ".repeat(indent * closers.len()));
                    }
                }
            }
            match token {
                Token::OpenObject | Token::OpenArray => {
                    let (open, close) = if token == Token::OpenObject { ('{', '}') } else { ('[', ']') };
                    text.push(open);
                    closers.push(close);
                }
                Token::Close => text.extend(closer),
                Token::Key(literal) | Token::Text(literal) | Token::Bare(literal) => text.push_str(literal),
            }
        }
        text
    }

    /// Replaces each key or scalar for which `rewrite` returns a text with that text, as a string.
    pub(crate) fn rewrite<'a>(&'a self, mut rewrite: impl FnMut(Token<'a>) -> Option<String>) -> Json {
        let (mut rewritten, mut copied) = (String::new(), 0);
        for (at, token) in scan::tokens(&self.0) {
            if let (Some(replacement), Token::Key(old) | Token::Text(old) | Token::Bare(old)) =
                (rewrite(token), token)
            {
                rewritten.push_str(&self.0[copied..at]);
                rewritten.push_str(Json::of(&replacement).text());
                copied = at + old.len();
            }
        }
        if copied == 0 { self.clone() } else { Json((rewritten + &self.0[copied..]).into()) }
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Json, D::Error> {
        let text = <&RawValue>::deserialize(deserializer)?.get();
        // In valid JSON a raw line break can only be padding, and it would end a line-delimited frame.
        Ok(match memchr::memchr2(b'\n', b'\r', text.as_bytes()) {
            Some(_) => Json(text.split(['\n', '\r']).map(str::trim_ascii).collect::<String>().into()),
            None => Json(text.into()),
        })
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.decode::<&RawValue>().map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

macro_rules! json_from {
    ($($source:ty),*) => {$(
        impl From<$source> for Json {
            fn from(value: $source) -> Json {
                Json::of(&value)
            }
        }
    )*};
}
json_from!(&str, String, &String, Cow<'_, str>, bool, u16, u64, i64, usize, f64, serde_json::Value);

impl From<&Path> for Json {
    fn from(path: &Path) -> Json {
        path.to_string_lossy().into()
    }
}

impl<T: Into<Json>> From<Vec<T>> for Json {
    fn from(items: Vec<T>) -> Json {
        items.into_iter().collect()
    }
}

impl From<&Json> for Json {
    fn from(value: &Json) -> Json {
        value.clone()
    }
}

impl From<Object> for Json {
    fn from(object: Object) -> Json {
        Json::from(&object)
    }
}

impl From<&Object> for Json {
    fn from(object: &Object) -> Json {
        Json::written(object.size(), |text| object.write_to(text))
    }
}

impl<T: Into<Json>> FromIterator<T> for Json {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Json {
        let items: Vec<Json> = items.into_iter().map(Into::into).collect();
        Json(format!("[{}]", items.iter().map(Json::text).collect::<Vec<_>>().join(",")).into())
    }
}

/// A JSON object split at its top level only. Fields keep their order and their text.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Object(Vec<(Cow<'static, str>, Json)>);

impl Object {
    /// An object with no fields.
    pub fn new() -> Object {
        Object::default()
    }

    /// An object with one field.
    pub fn of(key: impl Into<Cow<'static, str>>, value: impl Into<Json>) -> Object {
        Object::new().with(key, value)
    }

    /// An object with no fields yet, and room for `fields` of them.
    pub fn with_capacity(fields: usize) -> Object {
        Object(Vec::with_capacity(fields))
    }

    /// This object with `key` set.
    #[must_use]
    pub fn with(mut self, key: impl Into<Cow<'static, str>>, value: impl Into<Json>) -> Object {
        self.set(key, value);
        self
    }

    /// This object with `key` set, if there is a value for it.
    #[must_use]
    pub fn with_some(self, key: &'static str, value: Option<impl Into<Json>>) -> Object {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }

    /// This object with each field of `other` set.
    #[must_use]
    pub fn with_all(mut self, other: &Object) -> Object {
        // A peer may send any number of keys, and `set` looks at them all.
        if other.0.len() <= 16 {
            return other.0.iter().fold(self, |all, (key, value)| all.with(key.clone(), value));
        }
        let mut places: HashMap<_, _> =
            self.0.iter().map(|(key, _)| key.clone()).enumerate().rev().map(|(at, key)| (key, at)).collect();
        for (key, value) in &other.0 {
            let place = *places.entry(key.clone()).or_insert(self.0.len());
            match self.0.get_mut(place) {
                Some((_, old)) => *old = value.clone(),
                None => self.0.push((key.clone(), value.clone())),
            }
        }
        self
    }

    /// Sets `key`, in its old place if it had one.
    pub fn set(&mut self, key: impl Into<Cow<'static, str>>, value: impl Into<Json>) {
        let (key, value) = (key.into(), value.into());
        match self.0.iter_mut().find(|(name, _)| *name == key) {
            Some((_, old)) => *old = value,
            None => self.0.push((key, value)),
        }
    }

    /// Takes `key` out.
    pub fn remove(&mut self, key: &str) -> Option<Json> {
        let at = self.0.iter().position(|(name, _)| name == key)?;
        Some(self.0.remove(at).1)
    }

    /// The value of `key`. A `null` counts as absent, as it does throughout MCP.
    pub fn get(&self, key: &str) -> Option<&Json> {
        self.iter().find(|(name, value)| *name == key && !value.is_null()).map(|(_, value)| value)
    }

    /// Whether `key` has a value other than `null`.
    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    /// Whether `key` is the string `text`.
    pub fn is(&self, key: &str, text: &str) -> bool {
        self.str(key).is_some_and(|value| value == text)
    }

    /// The value of `key`, if it reads as a `T`.
    pub fn read<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Option<T> {
        self.get(key)?.decode().ok()
    }

    /// The value of `key`, if it is a string.
    pub fn str(&self, key: &str) -> Option<Cow<'_, str>> {
        self.get(key)?.as_str()
    }

    /// The value of `key` if it is an object, and otherwise an empty one.
    pub fn object(&self, key: &str) -> Object {
        self.read(key).unwrap_or_default()
    }

    /// The objects in the array under `key`. Any other item is left out.
    pub fn objects(&self, key: &str) -> Vec<Object> {
        self.read::<Vec<Json>>(key).iter().flatten().filter_map(Json::to_object).collect()
    }

    /// Whether `key` is `true`.
    pub fn flag(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.text() == "true")
    }

    /// Changes the object under `key`, and drops the key if that leaves it empty.
    pub fn edit(&mut self, key: &'static str, change: impl FnOnce(&mut Object)) {
        let mut inner = self.object(key);
        change(&mut inner);
        if inner.is_empty() {
            self.remove(key);
        } else {
            self.set(key, inner);
        }
    }

    /// This object with each value replaced by what `change` makes of its key and itself.
    #[must_use]
    pub fn map_values(mut self, mut change: impl FnMut(&str, &Json) -> Json) -> Object {
        for (key, value) in &mut self.0 {
            *value = change(key, value);
        }
        self
    }

    /// The fields in order.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.0.iter().map(|(key, value)| (key.as_ref(), value))
    }

    /// Whether there are no fields.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Roughly the length of the JSON text.
    pub(crate) fn size(&self) -> usize {
        2 + self.iter().map(|(key, value)| key.len() + value.text().len() + 4).sum::<usize>()
    }

    pub(crate) fn write_to(&self, out: &mut impl std::io::Write) -> std::io::Result<()> {
        out.write_all(b"{")?;
        for (position, (key, value)) in self.iter().enumerate() {
            if position > 0 {
                out.write_all(b",")?;
            }
            serde_json::to_writer(&mut *out, key)?;
            out.write_all(b":")?;
            out.write_all(value.text().as_bytes())?;
        }
        out.write_all(b"}")
    }
}

impl<K: Into<String>> FromIterator<(K, Json)> for Object {
    fn from_iter<I: IntoIterator<Item = (K, Json)>>(fields: I) -> Object {
        Object(fields.into_iter().map(|(key, value)| (Cow::Owned(key.into()), value)).collect())
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Object, D::Error> {
        struct Fields;
        impl<'de> Visitor<'de> for Fields {
            type Value = Object;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Object, A::Error> {
                let mut fields = Vec::new();
                while let Some((key, value)) = map.next_entry::<String, _>()? {
                    fields.push((key.into(), value));
                }
                Ok(Object(fields))
            }
        }
        deserializer.deserialize_map(Fields)
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Json::from(self).fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_leaves_other_fields_as_written() {
        let text = r#"{"big":123456789012345678901234567890,"odd":"\ud800","n":1.10}"#;
        let object = Json::parse(text).unwrap().to_object().unwrap().with("n", 2u64);
        assert_eq!(Json::from(object).text(), text.replace("1.10", "2"));
    }

    #[test]
    fn indented_input_becomes_one_line() {
        let json = Json::parse("{\r\n  \"a\": [1,\n 2],\n  \"b\": \" x\\n \"\n}").unwrap();
        assert_eq!(json.text(), r#"{"a": [1,2],"b": " x\n "}"#);
    }
}
