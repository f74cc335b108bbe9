//! Building and reading tool results.

use super::{Json, Object, Outcome, RpcError};

pub fn text_block(text: &str) -> Json {
    Object::of("type", "text").with("text", text).into()
}

/// A successful result of one text block.
pub fn success(text: &str) -> Object {
    Object::of("content", Json::from_iter([text_block(text)])).with("isError", false)
}

/// A failed result of one text block.
pub fn failure(text: &str) -> Object {
    success(text).with("isError", true)
}

/// Says that a request of `method` was not carried out, in the way that reaches the model where there is one.
pub fn refusal(method: &str, error_code: i64, message: &str) -> Outcome {
    if method == "tools/call" { Ok(failure(message)) } else { Err(RpcError::new(error_code, message)) }
}

/// Whether a request ended in an error, or in a tool's failure.
pub fn has_failed(outcome: &Outcome) -> bool {
    outcome.as_ref().map_or(true, |result| result.flag("isError"))
}

/// The `arguments` of a tool call's params, which may be left out when there are none.
pub fn arguments(params: &Object) -> Json {
    params.get("arguments").cloned().unwrap_or_else(|| Object::new().into())
}

pub fn blocks(result: &Object) -> Vec<Json> {
    result.read("content").unwrap_or_default()
}

/// Adds a text block at the end.
pub fn append(result: &mut Object, text: &str) {
    result.set("content", blocks(result).into_iter().chain([text_block(text)]).collect::<Json>());
}

/// A block as text: its own, or a line that says what it holds.
pub fn describe(block: &Object) -> String {
    let resource = block.object("resource");
    if let Some(text) = block.str("text").or_else(|| resource.str("text")) {
        return text.into_owned();
    }
    let facts =
        ["name", "uri", "mimeType", "description"].map(|key| block.str(key).or_else(|| resource.str(key)));
    let facts: Vec<_> = facts.into_iter().flatten().collect();
    format!("[{}: {}]", block.str("type").unwrap_or("content".into()), facts.join(", "))
}

/// A whole result as text, a block to a line.
pub fn text_of(result: &Object) -> String {
    let lines: Vec<String> = result.objects("content").iter().map(describe).collect();
    match result.get("structuredContent") {
        Some(structured) if lines.is_empty() => structured.to_string(),
        _ => lines.join("\n"),
    }
}
