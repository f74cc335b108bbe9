//! The HTTP headers that mirror parts of a modern request's body.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::scan::Tree;
use super::{Json, Object, RpcError, code};

pub const PARAM_PREFIX: &str = "mcp-param-";
const ANNOTATION: &str = "x-mcp-header";
const PLAIN_TYPES: [&str; 3] = ["string", "integer", "boolean"];

/// Header names in lower case, with their values as they travel.
pub type Headers = Vec<(String, String)>;

/// What `Mcp-Name` mirrors, for the methods that have it.
pub fn name_of<'a>(method: &str, params: &'a Object) -> Option<Cow<'a, str>> {
    match method {
        "tools/call" | "prompts/get" => params.str("name"),
        "resources/read" => params.str("uri"),
        "tasks/get" | "tasks/update" | "tasks/cancel" => params.str("taskId"),
        _ => None,
    }
}

fn unwrapped(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}

pub fn encode(value: &str) -> String {
    let is_plain = value.bytes().all(|byte| (b' '..=b'~').contains(&byte)) && value.trim() == value;
    if is_plain && unwrapped(value).is_none() {
        return value.to_owned();
    }
    format!("=?base64?{}?=", BASE64_STANDARD.encode(value))
}

/// `None` if the wrapper holds something other than Base64 of UTF-8.
pub fn decode(value: &str) -> Option<String> {
    match unwrapped(value) {
        Some(encoded) => String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok(),
        None => Some(value.to_owned()),
    }
}

pub fn mismatch(header: &str) -> RpcError {
    RpcError::new(code::HEADER_MISMATCH, format!("the {header} header is missing or differs from the body"))
}

/// An argument that a tool wants repeated in a header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mirror {
    header: String,
    path: Vec<String>,
}

impl Mirror {
    /// The mirrors that an input schema asks for. `None` if one of its marks breaks the rules.
    pub fn all_in(schema: &Json) -> Option<Vec<Mirror>> {
        let mut found = Vec::new();
        if schema.text().contains(ANNOTATION) {
            collect(&Tree::of(schema), Some(&[]), &mut found)?;
        }
        Some(found)
    }

    /// The argument as header text, before encoding. `None` if it is absent or null.
    fn value(&self, arguments: &Json) -> Option<String> {
        let value =
            self.path.iter().try_fold(arguments.clone(), |value, key| value.fields().get(key).cloned());
        value.as_ref().map(Json::to_plain_text)
    }

    /// Sets this mirror's header from `arguments`.
    pub fn write(&self, arguments: &Json, headers: &mut Headers) {
        headers.retain(|(name, _)| *name != self.header);
        headers.extend(self.value(arguments).map(|value| (self.header.clone(), encode(&value))));
    }

    pub fn check(&self, arguments: &Json, headers: &Headers) -> Result<(), RpcError> {
        let sent = headers.iter().find(|(name, _)| *name == self.header).map(|(_, value)| decode(value));
        let is_same_integer = |sent: &str, value: &str| {
            let is_number = !arguments.text().contains(Json::of(value).text());
            is_number && sent.parse::<f64>().is_ok_and(|sent| value.parse() == Ok(sent))
        };
        match (sent, self.value(arguments)) {
            (None, None) => Ok(()),
            (Some(Some(sent)), Some(value)) if sent == value || is_same_integer(&sent, &value) => Ok(()),
            _ => Err(mismatch(&self.header)),
        }
    }
}

/// `path` leads to `schema` through `properties` alone, or is `None`.
fn collect(schema: &Tree<'_>, path: Option<&[String]>, found: &mut Vec<Mirror>) -> Option<()> {
    let fields = match schema {
        Tree::Object(fields) => fields,
        Tree::Array(items) => return items.iter().try_for_each(|item| collect(item, None, found)),
        Tree::Text(_) | Tree::Bare(_) => return Some(()),
    };
    let has_plain_type = || fields.iter().any(|(key, kind)| key == "type" && is_plain(kind));
    for (key, value) in fields {
        match (key.as_ref(), value, path) {
            (ANNOTATION, Tree::Text(name), Some(path @ [_, ..]))
                if is_header_name(name) && has_plain_type() =>
            {
                let header = format!("{PARAM_PREFIX}{}", name.to_ascii_lowercase());
                if found.iter().any(|earlier| earlier.header == header) {
                    return None;
                }
                found.push(Mirror { header, path: path.to_vec() });
            }
            (ANNOTATION, ..) => return None,
            ("properties", Tree::Object(properties), _) => {
                for (name, property) in properties {
                    let inner = path.map(|path| [path, &[name.to_string()]].concat());
                    collect(property, inner.as_deref(), found)?;
                }
            }
            ("const" | "default" | "enum" | "examples", ..) => {}
            _ => collect(value, None, found)?,
        }
    }
    Some(())
}

fn is_header_name(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c))
}

/// Whether a value of this `type` can be a header. One among several types may be `null`.
fn is_plain(kind: &Tree<'_>) -> bool {
    let is_one = |kind: &Tree<'_>| matches!(kind, Tree::Text(name) if PLAIN_TYPES.contains(&&**name));
    match kind {
        Tree::Array(kinds) => kinds.iter().all(|kind| is_one(kind) || *kind == Tree::Text("null".into())),
        kind => is_one(kind),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn awkward_values_travel_wrapped() {
        assert_eq!(encode("Köln"), "=?base64?S8O2bG4=?=");
        for value in ["plain", "", " padded", "a\r\nb", "=?base64?eA==?="] {
            assert!(!encode(value).contains(['\r', '\n']));
            assert_eq!(decode(&encode(value)).as_deref(), Some(value));
        }
    }

    #[test]
    fn a_header_must_agree_with_its_argument() {
        let schema = json!({"properties": {"to": {"properties": {"zip": {"type": "integer", "x-mcp-header": "Zip"}}}}});
        let [mirror] = &Mirror::all_in(&schema.into()).unwrap()[..] else { panic!() };
        let (arguments, mut headers) = (json!({"to": {"zip": 42}}).into(), Headers::new());
        assert!(mirror.check(&arguments, &headers).is_err());
        mirror.write(&arguments, &mut headers);
        assert_eq!(headers, [("mcp-param-zip".to_owned(), "42".to_owned())]);
        assert!(mirror.check(&arguments, &vec![("mcp-param-zip".into(), "42.0".into())]).is_ok());
        assert!(mirror.check(&json!({"to": {"zip": 43}}).into(), &headers).is_err());
    }

    #[test]
    fn annotations_that_break_the_rules_are_refused() {
        let marked = |kind: &str, name: &str| json!({"type": kind, "x-mcp-header": name});
        for properties in [
            json!({"a": marked("number", "A")}),
            json!({"a": marked("string", "A b")}),
            json!({"a": marked("string", "A"), "b": marked("string", "a")}),
            json!({"a": {"type": "array", "items": marked("string", "A")}}),
        ] {
            assert!(Mirror::all_in(&json!({"properties": properties}).into()).is_none(), "{properties}");
        }
    }
}
