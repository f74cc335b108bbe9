//! Fits what one side said to the revision of the other, so that the router needs only one model of a call.

use super::{Json, Object, Outcome, Revision, code, content, meta};

const CACHEABLE: [&str; 6] = [
    "server/discover",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "resources/read",
];

/// Whether a modern server may answer `method` with `input_required`.
pub fn may_ask(method: &str) -> bool {
    matches!(method, "tools/call" | "prompts/get" | "resources/read")
}

pub fn wants_input(result: &Object) -> bool {
    result.is("resultType", "input_required")
}

pub fn is_complete(result: &Object) -> bool {
    result.get("resultType").is_none_or(|kind| kind.as_str().as_deref() == Some("complete"))
}

/// The outcome of `method` as a client of `revision` must get it from `server`.
pub fn outcome(outcome: Outcome, method: &str, revision: Revision, server: &Json) -> Outcome {
    match outcome {
        Ok(result) if revision.is_modern() => Ok(modern_result(result, method, server)),
        Ok(result) => Ok(legacy_result(result, method, revision)),
        Err(mut error) => {
            if revision.is_modern() {
                error.code = match error.code {
                    code::RESOURCE_NOT_FOUND => code::INVALID_PARAMS,
                    undefined if code::RESERVED.contains(&undefined) => code::INTERNAL,
                    other => other,
                };
            }
            Err(error)
        }
    }
}

fn modern_result(mut result: Object, method: &str, server: &Json) -> Object {
    let is_cacheable = CACHEABLE.contains(&method) && !wants_input(&result);
    if result.get("resultType").is_none() {
        result.set("resultType", "complete");
    }
    if is_cacheable {
        if result.get("ttlMs").is_none() {
            result.set("ttlMs", 0u64);
        }
        // Policy can show each caller something else, whatever the upstream allowed.
        result.set("cacheScope", "private");
    }
    result.edit("_meta", |result_meta| result_meta.set(meta::SERVER, server));
    result
}

fn legacy_result(mut result: Object, method: &str, revision: Revision) -> Object {
    if result.remove("resultType").is_some() {
        result.remove("ttlMs");
        result.remove("cacheScope");
        result.edit("_meta", |result_meta| drop(result_meta.remove(meta::SERVER)));
    }
    match method {
        "tools/call" => legacy_tool_result(&mut result, revision),
        "tools/list" => edit_each(&mut result, "tools", |tool| {
            let is_object = |schema: &Object| schema.is("type", "object");
            if tool.read("outputSchema").is_some_and(|schema| !is_object(&schema)) {
                tool.remove("outputSchema");
            }
        }),
        "prompts/get" if revision < Revision::Jun2025 => messages(&mut result, revision),
        _ => {}
    }
    result
}

fn legacy_tool_result(result: &mut Object, revision: Revision) {
    if revision < Revision::Jun2025 {
        edit_each(result, "content", |block| summarize_if_unknown(block, revision));
    }
    let Some(structured) = result.get("structuredContent").cloned() else { return };
    let is_understood = revision >= Revision::Jun2025 && structured.is_object();
    if !is_understood && content::blocks(result).is_empty() {
        content::append(result, structured.text());
    }
    if !structured.is_object() {
        result.remove("structuredContent");
    }
}

/// Fits the `messages` of a prompt or a sampling request to `revision`.
pub fn messages(holder: &mut Object, revision: Revision) {
    edit_each(holder, "messages", |message| {
        if message.get("content").is_some_and(Json::is_object) {
            message.edit("content", |block| summarize_if_unknown(block, revision));
        }
    });
}

fn summarize_if_unknown(block: &mut Object, revision: Revision) {
    let since = match block.str("type").as_deref() {
        Some("audio") => Revision::Mar2025,
        Some("resource_link") => Revision::Jun2025,
        _ => return,
    };
    if revision < since {
        *block = Object::of("type", "text").with("text", content::describe(block));
    }
}

/// Changes each object in the array under `key`.
fn edit_each(holder: &mut Object, key: &'static str, mut change: impl FnMut(&mut Object)) {
    if let Some(mut items) = holder.read::<Vec<Object>>(key) {
        items.iter_mut().for_each(&mut change);
        holder.set(key, items.into_iter().collect::<Json>());
    }
}
