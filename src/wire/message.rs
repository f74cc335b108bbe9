//! JSON-RPC messages: reading them within bounds, and writing them on one line.

use std::borrow::Cow;
use std::fmt;
use std::io::{self, Write};

use serde::{Deserialize, Deserializer, Serialize};

use super::scan::{self, Token};
use super::{Json, Object};

/// The error codes of JSON-RPC and MCP.
pub mod code {
    pub const PARSE: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL: i64 = -32603;
    /// Legacy only.
    pub const RESOURCE_NOT_FOUND: i64 = -32002;
    pub const HEADER_MISMATCH: i64 = -32020;
    pub const MISSING_CAPABILITY: i64 = -32021;
    pub const UNSUPPORTED_VERSION: i64 = -32022;
    /// 2025-11-25 only.
    pub const URL_ELICITATION_REQUIRED: i64 = -32042;
    /// Kept for the specification and not defined by the modern revision, whose peers must not be sent them.
    pub const RESERVED: std::ops::Range<i64> = -32099..UNSUPPORTED_VERSION;
    /// Ours: policy refused a request whose result has no `isError`.
    pub const REFUSED: i64 = -31000;
}

/// A request id or progress token: a string or an integer, as its sender wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Id(Json);

impl Id {
    pub fn new(json: &Json) -> Option<Id> {
        let digits = json.text().strip_prefix('-').unwrap_or(json.text());
        (digits.starts_with('"') || digits.bytes().all(|byte| byte.is_ascii_digit()))
            .then(|| Id(json.clone()))
    }

    /// The number that we chose, even from a peer that hands it back as a string.
    pub fn number(&self) -> Option<u64> {
        self.0.text().trim_matches('"').parse().ok()
    }
}

impl From<u64> for Id {
    fn from(number: u64) -> Id {
        Id(number.into())
    }
}

impl From<&Id> for Json {
    fn from(id: &Id) -> Json {
        id.0.clone()
    }
}

/// A JSON-RPC error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RpcError {
    /// The kind of error.
    pub code: i64,
    /// The cause, in words.
    #[serde(default)]
    pub message: String,
    /// Whatever else the sender added.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Json>,
}

impl RpcError {
    /// An error with no data.
    pub fn new(code: i64, message: impl Into<String>) -> RpcError {
        RpcError { code, message: message.into(), data: None }
    }

    /// The request's parameters are at fault.
    pub fn invalid_params(message: impl Into<String>) -> RpcError {
        RpcError::new(code::INVALID_PARAMS, message)
    }

    /// The request was sound, and could not be carried out.
    pub fn internal(message: impl Into<String>) -> RpcError {
        RpcError::new(code::INTERNAL, message)
    }

    pub(crate) fn unknown_method(method: &str) -> RpcError {
        RpcError::new(code::METHOD_NOT_FOUND, format!("method not found: {method:.200}"))
    }

    pub(crate) fn with_data(self, data: impl Into<Json>) -> RpcError {
        RpcError { data: Some(data.into()), ..self }
    }
}

impl fmt::Display for RpcError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (error {})", self.message, self.code)
    }
}

impl std::error::Error for RpcError {}

/// How a request ended.
pub type Outcome = Result<Object, RpcError>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Message {
    Request {
        id: Id,
        method: String,
        params: Object,
    },
    Notification {
        method: String,
        params: Object,
    },
    /// Has no id when the request's could not be read.
    Response {
        id: Option<Id>,
        outcome: Outcome,
    },
}

/// What one message may cost to read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub bytes: usize,
    pub nesting: usize,
}

/// The contents of one frame or body.
#[derive(Debug)]
pub enum Packet {
    One(Message),
    Batch(Vec<Result<Message, Malformed>>),
}

/// Input that is no message, with as much as can be told about it, so that no one is left waiting.
#[derive(Debug)]
pub struct Malformed {
    pub id: Option<Id>,
    pub is_response: bool,
    pub error: RpcError,
}

impl Malformed {
    fn new(bytes: &[u8], code: i64, cause: impl Into<String>) -> Malformed {
        let mut found = Malformed { id: None, is_response: false, error: RpcError::new(code, cause) };
        for (key, value) in scan::fields(&String::from_utf8_lossy(bytes)) {
            match (key.as_ref(), value) {
                ("id", Token::Text(id) | Token::Bare(id)) => {
                    found.id = Json::parse(id).ok().and_then(|id| Id::new(&id));
                }
                ("result" | "error", _) => found.is_response = true,
                _ => {}
            }
        }
        found
    }

    /// For input that passed `limit`, given its first bytes.
    pub fn too_large(head: &[u8], limit: usize) -> Malformed {
        let cause =
            format!("the message is larger than {limit} bytes (limits.messageBytes in toolfunnel.json)");
        Malformed::new(head, code::INVALID_REQUEST, cause)
    }

    pub fn too_deep(bytes: &[u8], limit: usize) -> Malformed {
        let cause =
            format!("the message nests deeper than {limit} levels (limits.nesting in toolfunnel.json)");
        Malformed::new(bytes, code::INVALID_REQUEST, cause)
    }

    /// The error as a response: the reply to a broken request, or the stand-in for a broken response.
    pub fn into_response(self) -> Message {
        // JSON-RPC answers a parse error with no id, whatever could be guessed.
        let id = self.id.filter(|_| self.is_response || self.error.code != code::PARSE);
        Message::Response { id, outcome: Err(self.error) }
    }
}

impl Packet {
    /// An item of two bytes takes hundreds once it is read, so the size of a batch is no bound by itself.
    const LONGEST_BATCH: usize = 4096;

    pub fn decode(bytes: &[u8], nesting: usize) -> Result<Packet, Malformed> {
        let text = str::from_utf8(bytes).map_err(|error| {
            Malformed::new(bytes, code::PARSE, format!("the message is not UTF-8: {error}"))
        })?;
        let text = text.trim_start_matches('\u{feff}').trim_ascii_start();
        if scan::nests_deeper(text, nesting) {
            return Err(Malformed::too_deep(bytes, nesting));
        }
        if !text.starts_with('[') {
            return Message::decode(text).map(Packet::One);
        }
        if scan::items(text).nth(Packet::LONGEST_BATCH).is_some() {
            let cause = format!("a batch may hold {} messages at most", Packet::LONGEST_BATCH);
            return Err(Malformed::new(b"", code::INVALID_REQUEST, cause));
        }
        match serde_json::from_str::<Vec<&serde_json::value::RawValue>>(text) {
            Ok(items) if items.is_empty() => {
                Err(Malformed::new(b"", code::INVALID_REQUEST, "the batch is empty"))
            }
            Ok(items) => Ok(Packet::Batch(items.iter().map(|item| Message::decode(item.get())).collect())),
            Err(error) => Err(Malformed::new(b"", code::PARSE, format!("the message is not JSON: {error}"))),
        }
    }
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Envelope<'a> {
    #[serde(borrow)]
    jsonrpc: Cow<'a, str>,
    #[serde(default, deserialize_with = "even_if_null")]
    id: Option<Json>,
    method: Option<String>,
    params: Option<Object>,
    result: Option<Object>,
    error: Option<RpcError>,
}

fn even_if_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Json>, D::Error> {
    Json::deserialize(deserializer).map(Some)
}

impl Message {
    pub fn request(id: u64, method: &str, params: Object) -> Message {
        Message::Request { id: id.into(), method: method.to_owned(), params }
    }

    pub fn notification(method: &str, params: Object) -> Message {
        Message::Notification { method: method.to_owned(), params }
    }

    pub fn response(id: Id, outcome: Outcome) -> Message {
        Message::Response { id: Some(id), outcome }
    }

    /// Ends a legacy handshake.
    pub fn initialized() -> Message {
        Message::notification("notifications/initialized", Object::new())
    }

    /// Withdraws the request `id`.
    pub fn cancellation(id: u64, reason: &str) -> Message {
        let params = Object::new().with("requestId", id).with("reason", reason);
        Message::notification("notifications/cancelled", params)
    }

    fn decode(text: &str) -> Result<Message, Malformed> {
        let invalid = |cause: &str| {
            Malformed::new(text.as_bytes(), code::INVALID_REQUEST, format!("not a JSON-RPC message: {cause}"))
        };
        let envelope: Envelope<'_> =
            serde_json::from_str(text).map_err(|shape| {
                match serde_json::from_str::<serde::de::IgnoredAny>(text) {
                    Ok(_) => invalid(&format!("{:.300}", shape.to_string())),
                    Err(syntax) => Malformed::new(
                        text.as_bytes(),
                        code::PARSE,
                        format!("the message is not JSON: {syntax}"),
                    ),
                }
            })?;
        if envelope.jsonrpc != "2.0" {
            return Err(invalid(r#""jsonrpc" must be "2.0""#));
        }
        let id = envelope.id.as_ref().and_then(Id::new);
        let params = envelope.params.unwrap_or_default();
        match (envelope.method, id, envelope.result, envelope.error) {
            (Some(method), Some(id), None, None) => Ok(Message::Request { id, method, params }),
            (Some(method), None, None, None) if envelope.id.is_none() => {
                Ok(Message::Notification { method, params })
            }
            (None, id, None, Some(error)) => Ok(Message::Response { id, outcome: Err(error) }),
            (None, Some(id), Some(result), None) => Ok(Message::response(id, Ok(result))),
            (Some(_), None, None, None) | (None, None, Some(_), None) => {
                Err(invalid(r#""id" must be a string or an integer"#))
            }
            _ => Err(invalid(r#"it needs exactly one of "method", "result" and "error""#)),
        }
    }

    /// Roughly the length of the JSON text.
    pub fn size(&self) -> usize {
        let length = |json: Option<&Json>| json.map_or(0, |json| json.text().len());
        64 + match self {
            Message::Request { id, method, params } => id.0.text().len() + method.len() + params.size(),
            Message::Notification { method, params } => method.len() + params.size(),
            Message::Response { id, outcome } => {
                let of_error = |error: &RpcError| error.message.len() + length(error.data.as_ref());
                length(id.as_ref().map(|id| &id.0)) + outcome.as_ref().map_or_else(of_error, Object::size)
            }
        }
    }

    /// Writes the message with no line break in or after it.
    pub fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(br#"{"jsonrpc":"2.0""#)?;
        match self {
            Message::Request { id, .. } | Message::Response { id: Some(id), .. } => {
                write!(out, r#","id":{}"#, id.0)?
            }
            // Where JSON-RPC has a null id, MCP's schema has none.
            Message::Response { id: None, .. } | Message::Notification { .. } => {}
        }
        match self {
            Message::Request { method, params, .. } | Message::Notification { method, params } => {
                out.write_all(br#","method":"#)?;
                serde_json::to_writer(&mut *out, method)?;
                if !params.is_empty() {
                    out.write_all(br#","params":"#)?;
                    params.write_to(out)?;
                }
            }
            Message::Response { outcome: Ok(result), .. } => {
                out.write_all(br#","result":"#)?;
                result.write_to(out)?;
            }
            Message::Response { outcome: Err(error), .. } => {
                out.write_all(br#","error":"#)?;
                serde_json::to_writer(&mut *out, error)?;
            }
        }
        out.write_all(b"}")
    }

    pub fn to_json(&self) -> Json {
        Json::written(self.size(), |text| self.write_to(text))
    }

    /// Writes `messages` as one array.
    pub fn write_batch(messages: &[Message], out: &mut impl Write) -> io::Result<()> {
        for (position, message) in messages.iter().enumerate() {
            out.write_all(if position == 0 { b"[" } else { b"," })?;
            message.write_to(out)?;
        }
        out.write_all(b"]")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_written_as_they_were_read() {
        for text in [
            r#"{"jsonrpc":"2.0","id":"1","method":"a","params":{"n":9007199254740993}}"#,
            r#"{"jsonrpc":"2.0","method":"a"}"#,
            r#"{"jsonrpc":"2.0","id":-0,"result":{}}"#,
            r#"{"jsonrpc":"2.0","error":{"code":1,"message":"m","data":[1.0]}}"#,
        ] {
            let Ok(Packet::One(message)) = Packet::decode(text.as_bytes(), 8) else { panic!("{text}") };
            let mut written = Vec::new();
            message.write_to(&mut written).unwrap();
            assert_eq!(String::from_utf8(written).unwrap(), text);
        }
    }

    #[test]
    fn a_broken_message_keeps_its_id_where_one_can_be_read() {
        for (text, code, id) in [
            (r#"{"jsonrpc":"2.0","method":"a","params":[],"id":4}"#, code::INVALID_REQUEST, Some(4)),
            (r#"{"jsonrpc":"1.0","id":4,"method":"a"}"#, code::INVALID_REQUEST, Some(4)),
            (
                r#"{"jsonrpc":"2.0","id":4,"method":"a","params":{"a":[[[]]]}}"#,
                code::INVALID_REQUEST,
                Some(4),
            ),
            (r#"{"jsonrpc":"2.0","id":1.5,"method":"a"}"#, code::INVALID_REQUEST, None),
            (r#"{"jsonrpc":"2.0","id":null,"method":"a"}"#, code::INVALID_REQUEST, None),
            (r#"{"jsonrpc":"2.0","id":4,"result":{"n":NaN}}"#, code::PARSE, Some(4)),
            ("7", code::INVALID_REQUEST, None),
            ("é", code::PARSE, None),
        ] {
            let broken = Packet::decode(text.as_bytes(), 4).unwrap_err();
            assert_eq!((broken.error.code, broken.id), (code, id.map(Id::from)), "{text}");
        }
    }
}
