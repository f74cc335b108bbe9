//! What the agent reads about tools: briefs, search results and instructions.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::meta::Meta;
use super::search::{Document, Index};
use super::{Source, Tool, UpstreamStatus, View};
use crate::common::text;
use crate::wire::{Json, Object, content};

const FOUND: usize = 10;
const UNFILTERED: usize = 100;
/// Codex heeds the start of a server's instructions most.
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
    /// Its name for people.
    pub fn display_name(&self) -> &str {
        match &self.source {
            Source::Local(local) => local.name.as_deref().unwrap_or(self.id()),
            Source::Upstream(_) => self.id(),
        }
    }

    pub fn summary(&self) -> String {
        match &self.source {
            Source::Local(local) => local.summary.clone(),
            Source::Upstream(_) => self.definition.summary(),
        }
    }

    pub fn brief(&self) -> Object {
        let named = Object::new().with("id", self.id()).with("name", self.display_name());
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
            parameters: definition.parameters.iter().map(String::as_str).collect(),
        }
    }
}

impl<'a> View<'a> {
    /// The tools that `query` asks for, best first, and how many there were before its limit. The first search
    /// builds the index, so this is not for the dispatcher.
    pub fn select(&self, query: &Query) -> (Vec<&'a Tool>, usize) {
        let all = &self.catalog.tools;
        let (ranked, limit) = match query.words() {
            Some(words) => (
                self.catalog.index.get_or_init(|| Index::new(all.iter().map(Tool::document))).search(words),
                FOUND,
            ),
            None => ((0..all.len()).collect(), UNFILTERED),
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
            notes.push(format!(
                "Nothing matches.{}",
                query.words().map(|words| self.suggest(words)).unwrap_or_default()
            ));
        } else if query.words().is_none() && count > found.len() {
            notes.push(format!("These are {} of {count} tools; pass a filter or a category.", found.len()));
        }
        if found.is_empty() || query.words().is_none() {
            let counts: Vec<_> =
                self.categories().iter().map(|(name, count)| format!("{name} ({count})")).collect();
            notes.push(format!("Categories: {}", counts.join(", ")));
        }
        let is_in_view = |status: &&UpstreamStatus| !self.is_narrowed() || self.reaches(&status.id);
        // A search has missed nothing of an upstream that is starting with a cached catalog.
        let is_news = |status: &&UpstreamStatus| {
            query.words().is_none() || status.tools == 0 || status.last_error.is_some()
        };
        notes.extend(upstreams.iter().filter(is_in_view).filter(is_news).filter_map(UpstreamStatus::trouble));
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

    fn reaches(&self, upstream: &str) -> bool {
        self.tools().any(|tool| tool.upstream().is_some_and(|owner| owner.entry.id == upstream))
    }

    /// The result of `toolfunnel_tool_instructions`.
    pub fn instructions(&self, tool: &Tool) -> String {
        let definition = &tool.definition;
        let schema =
            |title: &str, schema: Option<&Json>| schema.map(|schema| format!("{title} schema: {schema}"));
        let parts = match &tool.source {
            Source::Local(local) => vec![
                Some(
                    if local.instructions.is_empty() { &definition.description } else { &local.instructions }
                        .clone(),
                ),
                schema(
                    "Input",
                    definition
                        .json
                        .get("inputSchema")
                        .filter(|_| local.input_schema.is_some() || !definition.parameters.is_empty()),
                ),
            ],
            Source::Upstream(upstream) => {
                let parsed = self.catalog.parsed(&upstream.entry.id);
                let own_words = parsed.and_then(|parsed| parsed.instructions.as_ref());
                vec![
                    Some(definition.description.clone()),
                    schema("Input", definition.json.get("inputSchema")),
                    schema("Output", definition.json.get("outputSchema")),
                    definition.json.get("annotations").map(|hints| format!("Its server's hints: {hints}")),
                    Some(format!(
                        r#"Run it with toolfunnel_run_tool {{"name": {}, "args": {{…}}}}."#,
                        Json::of(tool.id())
                    )),
                    own_words.map(|words| {
                        format!("Instructions of the upstream {:?}:\n{words}", upstream.entry.id)
                    }),
                ]
            }
        };
        parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
    }

    /// The server's `instructions`, which tell the agent that there is more to look for.
    pub fn greeting(&self) -> Option<String> {
        if !self.has_meta(Meta::List) {
            return None;
        }
        let upstreams = self.catalog.config.upstreams.iter().map(|upstream| &upstream.entry);
        let upstreams =
            upstreams.filter(|entry| entry.is_enabled() && (!self.is_narrowed() || self.reaches(&entry.id)));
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
