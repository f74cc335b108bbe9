//! What the tools cost each client's model, with and without the funnel.

use serde::Serialize;

use crate::catalog::{Identity, View};
use crate::cli::shared::{Done, output};
use crate::wire::Object;

/// The usual rule of thumb for English text and JSON.
const BYTES_PER_TOKEN: usize = 4;
/// Gemini CLI adds a parameter of its own to every tool.
const GEMINI_BYTES_PER_TOOL: usize = 265;
/// opencode adds three tools of its own once a server offers resources, as the funnel always does.
const OPENCODE_RESOURCE_TOOLS_BYTES: usize = 1350;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Context {
    tools: usize,
    all_bytes: usize,
    listed_tools: usize,
    listed_bytes: usize,
    /// For a client that sends every definition.
    saved_percent: usize,
    clients: [Cost; 4],
}

/// What the upstreams' tools add to each request that one client sends to its model.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Cost {
    client: &'static str,
    sends: &'static str,
    direct_bytes: usize,
    funnel_bytes: usize,
}

impl Context {
    pub fn of(view: &View<'_>) -> Context {
        let listed = view.listed_tools();
        let all_bytes: usize = view.tools().map(|tool| tool.definition.json.size()).sum();
        let listed_bytes: usize = listed.iter().map(Object::size).sum();
        let (mut names, mut definitions, mut for_gemini) = (0, 0, 0);
        for tool in view.tools() {
            let Some((upstream, name)) = &tool.identity.upstream else { continue };
            names += Identity::fitted_name(upstream, name).len() + 2;
            definitions += tool.definition.json.size();
            for_gemini += tool.definition.json.size() + GEMINI_BYTES_PER_TOOL;
        }
        let greeting = view.greeting().unwrap_or_default().len();
        let funnel = greeting + listed_bytes;
        let cost =
            |client, sends, direct_bytes, funnel_bytes| Cost { client, sends, direct_bytes, funnel_bytes };
        Context {
            tools: view.tools().count(),
            all_bytes,
            listed_tools: listed.len(),
            listed_bytes,
            saved_percent: 100 * all_bytes.saturating_sub(listed_bytes) / all_bytes.max(1),
            clients: [
                cost("claude-code", "their names", names, funnel),
                cost("codex", "none until it needs them", 0, greeting),
                cost("gemini", "every definition", for_gemini, funnel + listed.len() * GEMINI_BYTES_PER_TOOL),
                cost("opencode", "every definition", definitions, funnel + OPENCODE_RESOURCE_TOOLS_BYTES),
            ],
        }
    }

    pub fn print(&self) -> Done {
        if self.clients.iter().all(|cost| cost.direct_bytes == 0) {
            return Ok(());
        }
        output::print("Tokens that these tools add to each request, roughly:")?;
        output::table(self.clients.iter().map(|Cost { client, sends, direct_bytes, funnel_bytes }| {
            let direct = format!("{} directly", direct_bytes / BYTES_PER_TOKEN);
            let funnel = format!("{} through the funnel", funnel_bytes / BYTES_PER_TOKEN);
            [format!("  {client}"), direct, funnel, format!("it sends {sends}")]
        }))
    }
}
