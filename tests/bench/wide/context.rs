//! How well a search finds the tools of a real catalog among the starter home's, and what the agent reads for it.

use std::fs;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{Figure, Sample, ensure};
use crate::gateways::{Front, Gateway};
use crate::process::on_fresh;
use crate::rows::Unit;
use crate::upstream;

/// `catalog.json`
#[derive(Deserialize)]
struct Catalog {
    servers: Vec<Server>,
}

#[derive(Deserialize)]
struct Server {
    id: String,
    tools: Vec<Value>,
}

/// A line of `queries.jsonl`.
#[derive(Deserialize)]
struct Query {
    query: String,
    relevant: Vec<Label>,
}

#[derive(Deserialize)]
struct Label {
    server: String,
    tool: String,
}

/// Recall@k is the share of queries with a relevant tool among the first k. The agent reads the instructions of
/// the best-ranked relevant tool, or else of the first that is labelled.
pub fn measure(folder: &Path) -> Sample {
    let read = |name| {
        let path = folder.join(name);
        fs::read_to_string(&path).map_err(|error| format!("{}: {error}", path.display()))
    };
    let Catalog { servers } = serde_json::from_str(&read("catalog.json")?)?;
    let queries =
        read("queries.jsonl")?.lines().map(serde_json::from_str).collect::<Result<Vec<Query>, _>>()?;
    ensure(!queries.is_empty(), "there are no queries")?;
    let whole_list =
        json!({"tools": Vec::from_iter(servers.iter().flat_map(|server| &server.tools))}).to_string();

    let (mut gateway, mut entries) = (Gateway::ours(Front::Stdio), Vec::new());
    for (number, Server { id, tools }) in servers.into_iter().enumerate() {
        let file = format!("lists/{number}.json");
        entries.push(upstream::entry(&id, &["--tools", &file])?);
        gateway = gateway.with(&file, tools.into());
    }
    on_fresh(&gateway.with_upstreams(entries), |mut client, _, _| {
        let list = client.ask("tools/list", &json!({}))?.0.to_string().len() as f64;
        let (mut ranks, mut searches, mut instructions) = (Vec::new(), 0, 0);
        for Query { query, relevant } in &queries {
            let wanted: Vec<_> =
                relevant.iter().map(|Label { server, tool }| format!("{server}_{tool}")).collect();
            let found = client.search(query)?;
            let rank = found.names.iter().position(|name| wanted.contains(name));
            let chosen =
                rank.map(|rank| &found.names[rank]).or(wanted.first()).ok_or("a query has no label")?;
            instructions += client.use_tool("toolfunnel_tool_instructions", json!({"name": chosen}))?.0.len();
            searches += found.bytes;
            ranks.extend(rank);
        }
        let mean = |sum: usize| sum as f64 / queries.len() as f64;
        let recall = |depth| mean(ranks.iter().filter(|rank| **rank < depth).count());
        let one_tool = list + mean(searches) + mean(instructions);
        Ok(vec![
            Figure::new("recall@1", Unit::Share, recall(1)),
            Figure::new("recall@5", Unit::Share, recall(5)).at_least(0.67),
            Figure::new("bytes of tools/list", Unit::Count, list),
            Figure::new("bytes of a search, mean", Unit::Count, mean(searches)),
            Figure::new("bytes of a tool's instructions, mean", Unit::Count, mean(instructions)),
            Figure::new("bytes to find and call one tool", Unit::Count, one_tool),
            Figure::new("bytes of the whole list", Unit::Count, whole_list.len() as f64),
            Figure::new("share of the whole list", Unit::Share, one_tool / whole_list.len() as f64),
        ])
    })
}
