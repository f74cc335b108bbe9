//! The HTTP headers that mirror parts of a modern request's body.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::scan::Tree;
use super::{Json, Object, RpcError, code};

pub const PARAM_PREFIX: &str = "mcp-param-";
const ANNOTATION: &str = "x-mcp-header";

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
    /// The mirrors that an input schema asks for, or the rule that it breaks.
    pub fn all_in(schema: &Json) -> Result<Vec<Mirror>, String> {
        let mut found = Vec::new();
        if schema.text().contains(ANNOTATION) {
            collect(&Tree::of(schema), Some(&[]), &mut found)?;
        }
        Ok(found)
    }

    /// The argument as header text, before encoding. `None` if it is absent or null.
    fn value(&self, arguments: &Json) -> Option<String> {
        let value = self
            .path
            .iter()
            .try_fold(arguments.clone(), |value, key| value.to_object()?.get(key).cloned())?;
        Some(value.to_plain_text())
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
fn collect(schema: &Tree<'_>, path: Option<&[String]>, found: &mut Vec<Mirror>) -> Result<(), String> {
    let fields = match schema {
        Tree::Object(fields) => fields,
        Tree::Array(items) => return items.iter().try_for_each(|item| collect(item, None, found)),
        Tree::Text(_) | Tree::Bare(_) => return Ok(()),
    };
    for (key, value) in fields {
        match (key.as_ref(), value) {
            (ANNOTATION, name) => found.push(mirror(name, fields, path, found)?),
            ("properties", Tree::Object(properties)) => {
                for (name, property) in properties {
                    collect(
                        property,
                        path.map(|path| [path, &[name.to_string()]].concat()).as_deref(),
                        found,
                    )?;
                }
            }
            ("const" | "default" | "enum" | "examples", _) => {}
            _ => collect(value, None, found)?,
        }
    }
    Ok(())
}

fn mirror(
    name: &Tree<'_>,
    schema: &[(Cow<'_, str>, Tree<'_>)],
    path: Option<&[String]>,
    earlier: &[Mirror],
) -> Result<Mirror, String> {
    let is_token = |name: &str| {
        !name.is_empty()
            && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(&byte))
    };
    let is_plain = |kind: &Tree<'_>| matches!(kind, Tree::Text(kind) if ["string", "integer", "boolean", "null"].contains(&kind.as_ref()));
    let is_primitive = schema.iter().any(|(key, kind)| match kind {
        Tree::Array(kinds) => key == "type" && kinds.iter().all(is_plain),
        kind => key == "type" && *kind != Tree::Text("null".into()) && is_plain(kind),
    });
    let fault = match (name, path) {
        (Tree::Text(name), Some(path @ [_, ..])) if is_token(name) && is_primitive => {
            let header = format!("{PARAM_PREFIX}{}", name.to_ascii_lowercase());
            if earlier.iter().all(|mirror| mirror.header != header) {
                return Ok(Mirror { header, path: path.to_vec() });
            }
            "is used twice"
        }
        (Tree::Text(name), _) if is_token(name) => {
            "marks something other than a string, integer or boolean property"
        }
        _ => "is not a header name",
    };
    Err(format!("its {ANNOTATION} {} {fault}", name.canonical()))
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
    fn annotations_that_break_the_rules_are_named() {
        let marked = |kind: &str, name: &str| json!({"type": kind, "x-mcp-header": name});
        for properties in [
            json!({"a": marked("number", "A")}),
            json!({"a": marked("string", "A b")}),
            json!({"a": marked("string", "A"), "b": marked("string", "a")}),
            json!({"a": {"type": "array", "items": marked("string", "A")}}),
        ] {
            assert!(Mirror::all_in(&json!({"properties": properties}).into()).is_err(), "{properties}");
        }
    }
}
