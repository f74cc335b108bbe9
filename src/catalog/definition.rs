//! A tool's definition, read once on a worker so that the dispatcher need not look into it again.

use std::sync::{Arc, OnceLock};

use crate::common::{crypto, text};
use crate::home::expose::Override;
use crate::home::register::LocalTool;
use crate::wire::mirror::Mirror;
use crate::wire::scan::{self, Tree};
use crate::wire::{Json, List, Object};

const SUMMARY_CHARS: usize = 160;
const COMBINATORS: [&str; 3] = ["anyOf", "oneOf", "allOf"];

#[derive(Debug)]
pub struct Definition {
    /// As its server wrote it.
    pub json: Object,
    pub name: String,
    pub description: String,
    /// Their names and descriptions, for search.
    pub(super) parameters: String,
    required: Vec<String>,
    /// The arguments that go into HTTP headers. `None` if the schema marks them wrongly.
    pub mirrors: Option<Vec<Mirror>>,
    sha256: OnceLock<String>,
}

impl Definition {
    pub fn new(json: Object) -> Definition {
        let text = |key| json.str(key).unwrap_or_default().into_owned();
        let schema = json.object("inputSchema");
        let describe = |(name, property): (&str, &Json)| {
            format!("{name} {}", property.fields().str("description").unwrap_or_default())
        };
        Definition {
            name: text("name"),
            description: text("description"),
            parameters: Vec::from_iter(schema.object("properties").iter().map(describe)).join(", "),
            required: schema.read("required").unwrap_or_default(),
            mirrors: json.get("inputSchema").map_or(Some(Vec::new()), Mirror::all_in),
            sha256: OnceLock::new(),
            json,
        }
    }

    pub fn named(name: &str) -> Definition {
        Definition::new(Object::of("name", name))
    }

    pub(super) fn of_local(tool: &LocalTool) -> Definition {
        let description = Some(&tool.summary).filter(|summary| !summary.is_empty()).or(tool.name.as_ref());
        let annotations = tool.annotations.as_ref().filter(|json| json.is_object());
        let named = Object::of("name", &tool.id).with_some("description", description);
        Definition::new(named.with("inputSchema", tool.schema()).with_some("annotations", annotations))
    }

    pub(super) fn corrected(&self, Override { description, annotations }: &Override) -> Definition {
        let mut json = self.json.clone().with_some("description", description.as_ref());
        if !annotations.is_empty() {
            json.set("annotations", json.object("annotations").with_all(annotations));
        }
        Definition::new(json)
    }

    /// The description's first sentence.
    pub fn summary(&self) -> String {
        let paragraph = self.description.trim().lines().take_while(|line| !line.trim().is_empty());
        let words =
            paragraph.flat_map(str::split_whitespace).take(SUMMARY_CHARS).collect::<Vec<_>>().join(" ");
        let ends_sentence = |&(at, mark): &(usize, &str)| {
            let is_abbreviation = ["e.g", "i.e", " vs"].iter().any(|short| words[..at].ends_with(short));
            !mark.is_ascii() || (words[at + 1..].starts_with(' ') && !is_abbreviation)
        };
        let end = words.match_indices(['.', '!', '?', '。', '！', '？']).find(ends_sentence);
        let summary =
            text::shorten(end.map_or(&words, |(at, mark)| &words[..at + mark.len()]), SUMMARY_CHARS);
        // The `redact` rules would not match half a key, so a word that was cut is dropped.
        match summary.strip_suffix('…').and_then(|cut| cut.rsplit_once(' ')) {
            Some((whole_words, cut)) if cut.is_ascii() => format!("{whole_words}…"),
            _ => summary.into_owned(),
        }
    }

    /// The required arguments that `arguments` lacks.
    pub fn missing_from(&self, arguments: &Json) -> Vec<&str> {
        let mut missing: Vec<&str> = self.required.iter().map(String::as_str).collect();
        let mut given = scan::fields(arguments.text());
        while !missing.is_empty()
            && let Some((key, _)) = given.next()
        {
            missing.retain(|name| *name != key);
        }
        missing
    }

    /// What in the input schema would make a model's API reject a whole tool list.
    pub fn flaw(&self) -> Option<String> {
        let schema = self.json.object("inputSchema");
        if !schema.is("type", "object") {
            return Some(r#"its input schema is not of type "object""#.to_owned());
        }
        let combinator = COMBINATORS.into_iter().find(|key| schema.has(key));
        combinator
            .map(|key| format!("its input schema has {key} at the root"))
            .or_else(|| flaw_within(&schema))
    }

    /// What a pin covers. Annotations are left out: servers change them from one start to the next.
    pub fn pinned_form(&self) -> Json {
        let covered = ["name", "description", "inputSchema", "outputSchema"];
        let fields =
            covered.into_iter().fold(Object::new(), |fields, key| fields.with_some(key, self.json.get(key)));
        Tree::of(&fields.into()).canonical()
    }

    pub fn sha256(&self) -> &str {
        self.sha256.get_or_init(|| crypto::sha256(self.pinned_form().text()))
    }
}

fn flaw_within(schema: &Object) -> Option<String> {
    const TYPES: [&str; 7] = ["object", "array", "string", "number", "integer", "boolean", "null"];
    let types: Vec<String> =
        schema.read("type").or_else(|| schema.read("type").map(|one| vec![one])).unwrap_or_default();
    if let Some(unknown) = types.iter().find(|kind| !TYPES.contains(&kind.as_str())) {
        return Some(format!("its input schema has the unknown type {unknown:?}"));
    }
    if types.iter().any(|kind| kind == "array") && !schema.has("items") && !schema.has("prefixItems") {
        return Some(r#"its input schema has an array without "items""#.to_owned());
    }
    let named = ["properties", "$defs", "definitions"].map(|key| schema.object(key));
    let named = named.iter().flat_map(Object::iter).filter_map(|(_, inner)| inner.to_object());
    let listed = COMBINATORS.into_iter().flat_map(|key| schema.read::<Vec<Object>>(key).unwrap_or_default());
    named.chain(listed).chain(schema.read("items")).find_map(|inner| flaw_within(&inner))
}

/// What one upstream offers.
#[derive(Debug, Default)]
pub struct ParsedListing {
    pub instructions: Option<String>,
    pub tools: Vec<Arc<Definition>>,
    pub(super) others: [Vec<Object>; 4],
}

impl ParsedListing {
    pub fn new<'a>(instructions: Option<String>, items: impl Fn(List) -> &'a [Object]) -> ParsedListing {
        ParsedListing {
            instructions,
            tools: items(List::Tools).iter().map(|tool| Arc::new(Definition::new(tool.clone()))).collect(),
            others: List::ALL.map(|list| if list == List::Tools { Vec::new() } else { items(list).to_vec() }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_is_the_first_sentence() {
        let summary =
            |description: &str| Definition::new(Object::new().with("description", description)).summary();
        assert_eq!(
            summary("\n  Read a file, e.g. a.txt,\n  whole. Fails otherwise."),
            "Read a file, e.g. a.txt, whole."
        );
        assert_eq!(summary("搜索网页。返回列表"), "搜索网页。");
        assert_eq!(summary("Lists files\n\nArgs: path"), "Lists files");
        assert_eq!(summary(&"é".repeat(200)).chars().count(), SUMMARY_CHARS);
    }
}
