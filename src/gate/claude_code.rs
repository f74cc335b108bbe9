//! A call and its result as Claude Code shows them to a hook, for entries with `"input": "claude-code"`.

use crate::catalog::Identity;
use crate::wire::{Json, Object, content};

/// `tool_name` and `mcp_server`. To that client, a local tool is one of the server `toolfunnel`.
pub fn names(tool: &Identity) -> Object {
    let (server, name) =
        tool.upstream.as_ref().map_or(("toolfunnel", &tool.id), |(server, name)| (server, name));
    Object::of("tool_name", Identity::fitted_name(server, name))
        .with("mcp_server", Object::of("name", server).with("source", "user"))
}

/// `tool_response`: the structured result as text if there is one, else the blocks as a model's API has them.
pub fn response(result: &Object) -> Json {
    if let Some(structured) = result.get("structuredContent") {
        return structured.text().into();
    }
    let for_model = |block: Object| match block.str("type").as_deref() {
        Some("image") => {
            let source = Object::of("type", "base64").with_some("media_type", block.get("mimeType"));
            Object::of("type", "image").with("source", source.with_some("data", block.get("data"))).into()
        }
        Some("resource") if let Some(text) = block.object("resource").str("text") => {
            content::text_block(&text)
        }
        _ => Json::from(block),
    };
    result.read::<Vec<Object>>("content").unwrap_or_default().into_iter().map(for_model).collect()
}

/// A hook's replacement, with any image back in MCP's form.
pub fn replacement(output: &Json) -> Json {
    let for_mcp = |block: Object| match block.read::<Object>("source") {
        Some(source) if block.is("type", "image") => Object::of("type", "image")
            .with_some("mimeType", source.get("media_type"))
            .with_some("data", source.get("data")),
        _ => block,
    };
    output
        .decode::<Vec<Object>>()
        .map_or_else(|_| output.clone(), |blocks| blocks.into_iter().map(for_mcp).collect())
}
