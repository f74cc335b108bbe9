//! What the agent reads about tools: briefs, search results and instructions.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::meta::Meta;
use super::search::{Document, Index};
use super::{Definition, Source, Tool, UpstreamStatus, View};
use crate::common::text;
use crate::wire::{Json, Object, content};

const LIMIT_OF_SEARCH: usize = 10;
const LIMIT_WITHOUT_FILTER: usize = 100;
/// Codex pays most attention to the start of a server's instructions.
const GREETING_CHARS: usize = 512;

/// The arguments of `toolfunnel_list_tools`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Query {
    pub filter: Option<String>,
    pub category: Option<String>,
    #[serde(default, deserialize_with = "count")]
    pub limit: Option<NonZeroUsize>,
}

/// Models also write a count as `"5"` or `5.0`, and none as `""`.
fn count<'de, D: Deserializer<'de>>(source: D) -> Result<Option<NonZeroUsize>, D::Error> {
    let written = Json::deserialize(source)?.to_plain_text();
    match written.trim().trim_end_matches(".0") {
        "" | "null" => Ok(None),
        digits => digits
            .parse()
            .map(Some)
            .map_err(|_| D::Error::custom(r#""limit" must be a whole number above 0"#)),
    }
}

impl Query {
    fn words(&self) -> Option<&str> {
        self.filter.as_deref().map(str::trim).filter(|words| !words.is_empty())
    }
}

impl Tool {
    pub fn summary(&self) -> String {
        match &self.source {
            Source::Local(local) => local.summary.clone(),
            Source::Upstream(_) => self.definition.summary(),
        }
    }

    pub fn brief(&self) -> Object {
        let display_name = if let Source::Local(local) = &self.source { local.name.as_deref() } else { None };
        let named = Object::of("id", self.id()).with("name", display_name.unwrap_or(self.id()));
        named.with("summary", self.summary()).with("category", &self.category)
    }

    fn document(&self) -> Document<'_> {
        let definition = &self.definition;
        Document {
            names: self.identity.names().chain([definition.name.as_str()]).collect(),
            name: &definition.name,
            description: &definition.description,
            source: self.upstream().map_or(&self.category, |upstream| &upstream.entry.id),
            is_local: self.upstream().is_none(),
            parameters: &definition.parameters,
        }
    }
}

impl<'a> View<'a> {
    /// The tools that `query` asks for, best first, and how many there were before its limit. The first search
    /// builds the index, so this is not for the dispatcher.
    pub fn select(&self, query: &Query) -> (Vec<&'a Tool>, usize) {
        let all = &self.catalog.tools;
        let index = || self.catalog.index.get_or_init(|| Index::new(all.iter().map(Tool::document)));
        let (ranked, limit) = match query.words() {
            Some(words) => (index().search(words), LIMIT_OF_SEARCH),
            None => ((0..all.len()).collect(), LIMIT_WITHOUT_FILTER),
        };
        let category = query.category.as_deref().filter(|category| !category.is_empty());
        let is_wanted = |tool: &&Tool| {
            self.has(tool) && category.is_none_or(|wanted| tool.category.eq_ignore_ascii_case(wanted))
        };
        let mut found: Vec<&Tool> = ranked.into_iter().map(|at| &all[at]).filter(is_wanted).collect();
        let count = found.len();
        found.truncate(query.limit.map_or(limit, NonZeroUsize::get));
        (found, count)
    }

    /// The result of `toolfunnel_list_tools`.
    pub fn listing(&self, query: &Query, upstreams: &[UpstreamStatus]) -> Object {
        let (found, count) = self.select(query);
        let mut notes = Vec::new();
        if found.is_empty() {
            let suggestion = query.words().map(|words| self.suggest(words)).unwrap_or_default();
            notes.push(format!("Nothing matches.{suggestion}"));
        } else if query.words().is_none() && count > found.len() {
            notes.push(format!("These are {} of {count} tools; pass a filter or a category.", found.len()));
        }
        if found.is_empty() || query.words().is_none() {
            let counts: Vec<_> =
                self.categories().iter().map(|(name, count)| format!("{name} ({count})")).collect();
            notes.push(format!("Categories: {}", counts.join(", ")));
        }
        // An upstream that is starting with a cached catalog was searched in full, so it needs no note.
        let is_news = |status: &&UpstreamStatus| {
            self.shows(&status.id)
                && (query.words().is_none() || status.tools == 0 || status.last_error.is_some())
        };
        notes.extend(upstreams.iter().filter(is_news).filter_map(UpstreamStatus::trouble));
        let mut result = content::success(found.into_iter().map(Tool::brief).collect::<Json>().text());
        if !notes.is_empty() {
            content::append(&mut result, &notes.join("\n"));
        }
        result
    }

    fn categories(&self) -> BTreeMap<&'a str, usize> {
        let mut counts = BTreeMap::new();
        for tool in self.tools().filter(|tool| !tool.category.is_empty()) {
            *counts.entry(tool.category.as_str()).or_default() += 1;
        }
        counts
    }

    /// Whether the caller may be told of `upstream`.
    fn shows(&self, upstream: &str) -> bool {
        !self.is_narrowed() || self.tools().any(|tool| tool.is_from(upstream))
    }

    /// The result of `toolfunnel_tool_instructions`.
    pub fn instructions(&self, tool: &Tool) -> String {
        let Definition { json, description, parameters, .. } = &*tool.definition;
        let field = |title: &str, key| json.get(key).map(|value| format!("{title}: {value}"));
        let mut parts = Vec::new();
        match &tool.source {
            Source::Local(local) => {
                parts.push(
                    if local.instructions.is_empty() { description } else { &local.instructions }.clone(),
                );
                let has_schema = local.input_schema.is_some() || !parameters.is_empty();
                parts.extend(field("Input schema", "inputSchema").filter(|_| has_schema));
            }
            Source::Upstream(upstream) => {
                let (name, id) = (Json::of(tool.id()), &upstream.entry.id);
                parts.push(description.clone());
                parts.extend(field("Input schema", "inputSchema"));
                parts.extend(field("Output schema", "outputSchema"));
                parts.extend(field("Its server's hints", "annotations"));
                parts.push(format!(r#"Run it with toolfunnel_run_tool {{"name": {name}, "args": {{…}}}}."#));
                let own_words = self.catalog.parsed(id).and_then(|parsed| parsed.instructions.as_ref());
                parts.extend(own_words.map(|words| format!("Instructions of the upstream {id:?}:\n{words}")));
            }
        }
        parts.retain(|part| !part.is_empty());
        parts.join("\n\n")
    }

    /// The server's `instructions`, which tell the agent that there is more to look for.
    pub fn greeting(&self) -> Option<String> {
        if !self.has_meta(Meta::List) {
            return None;
        }
        let upstreams = self.catalog.config.upstreams.iter().map(|upstream| &upstream.entry);
        let upstreams = upstreams.filter(|entry| entry.is_enabled() && self.shows(&entry.id));
        let categories = self.categories().into_keys().filter(|category| !category.starts_with("mcp:"));
        let names: Vec<&str> = upstreams.map(|entry| entry.id.as_str()).chain(categories).collect();
        let greeting = format!(
            "More tools are behind this gateway: search with toolfunnel_list_tools, read with \
             toolfunnel_tool_instructions, run with toolfunnel_run_tool. Servers and categories: {}.",
            names.join(", ")
        );
        Some(text::shorten(&greeting, GREETING_CHARS).into_owned())
    }
}
