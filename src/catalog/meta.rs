//! The four meta-tools: how they are listed, and what they take.

use std::fmt;

use serde::Deserialize;
use serde_json::json;

use crate::home::jsonc;
use crate::wire::{Json, Object, scan};

/// The pages of `toolfunnel_howto`, which are those of the manual.
const TOPICS: [(&str, &str); 6] = [
    ("create-tool", include_str!("../../docs/create-tool.md")),
    ("add-mcp", include_str!("../../docs/add-mcp.md")),
    ("add-hook", include_str!("../../docs/add-hook.md")),
    ("configure", include_str!("../../docs/configure.md")),
    ("package", include_str!("../../docs/package.md")),
    ("wrap", include_str!("../../docs/wrap.md")),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meta {
    List,
    Instructions,
    Run,
    Howto,
}

impl Meta {
    pub const ALL: [Meta; 4] = [Meta::List, Meta::Instructions, Meta::Run, Meta::Howto];

    pub fn named(name: &str) -> Option<Meta> {
        Meta::ALL.into_iter().find(|meta| meta.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Meta::List => "toolfunnel_list_tools",
            Meta::Instructions => "toolfunnel_tool_instructions",
            Meta::Run => "toolfunnel_run_tool",
            Meta::Howto => "toolfunnel_howto",
        }
    }

    /// The schemas are as plain as can be, since one that a model's API rejects makes every tool unusable.
    pub fn definition(self) -> Object {
        let text = json!({"type": "string"});
        let (description, properties, required) = match self {
            Meta::List => (
                "Search every tool behind this gateway. Give filter a few words on what you need; omit it to browse.",
                json!({"filter": text, "category": text, "limit": {"type": "integer"}}),
                None,
            ),
            Meta::Instructions => (
                "Get a tool's instructions and input schema, by its id.",
                json!({"name": text}),
                Some("name"),
            ),
            Meta::Run => (
                "Run a tool by its id, with its arguments in args.",
                json!({"name": text, "args": {"type": "object", "additionalProperties": true}}),
                Some("name"),
            ),
            Meta::Howto => (
                "Read how to add tools, servers and policy to this gateway.",
                json!({"topic": {"type": "string", "enum": TOPICS.map(|(topic, _)| topic)}}),
                Some("topic"),
            ),
        };
        let schema = Object::of("type", "object").with("properties", properties);
        Object::of("name", self.name())
            .with("description", description)
            .with("inputSchema", schema.with_some("required", required.map(|key| json!([key]))))
            .with_some("annotations", (self != Meta::Run).then(|| json!({"readOnlyHint": true})))
            .with("_meta", json!({"anthropic/alwaysLoad": true}))
    }

    pub fn read<T: serde::de::DeserializeOwned>(self, arguments: &Json) -> Result<T, BadArguments> {
        jsonc::parse_entry(&without_client_keys(arguments))
            .map_err(|cause| BadArguments::Shape(self, cause.to_string()))
    }
}

/// What is wrong with the arguments of a meta-tool.
#[derive(Clone, Debug)]
pub enum BadArguments {
    /// They do not fit the tool's schema.
    Shape(Meta, String),
    UnknownTopic(String),
    /// The `args` of `toolfunnel_run_tool` cannot be used.
    Args(String),
}

impl fmt::Display for BadArguments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            BadArguments::Shape(meta, cause) => {
                let schema = Json::from(meta.definition().object("inputSchema"));
                write!(f, "{}: {cause:.300}. Input schema: {schema}", meta.name())
            }
            BadArguments::UnknownTopic(topic) => {
                let topics = TOPICS.map(|(topic, _)| topic).join(", ");
                write!(f, "toolfunnel_howto: unknown topic {topic:?}. The topics are {topics}.")
            }
            BadArguments::Args(cause) => write!(f, r#"toolfunnel_run_tool: "args" {cause}"#),
        }
    }
}

impl std::error::Error for BadArguments {}

/// The arguments of one of our own tools, less those that a client adds to every schema for its own use.
pub fn without_client_keys(arguments: &Json) -> Json {
    /// Gemini CLI's.
    const CLIENT_KEY: &str = "wait_for_previous";
    let has_key = scan::fields(arguments.text()).any(|(key, _)| key == CLIENT_KEY);
    let Some(mut fields) = has_key.then(|| arguments.to_object()).flatten() else { return arguments.clone() };
    fields.remove(CLIENT_KEY);
    fields.into()
}

#[derive(Deserialize)]
pub struct Named {
    pub name: String,
}

#[derive(Deserialize)]
pub struct Topic {
    topic: String,
}

impl Topic {
    pub fn page(self) -> Result<&'static str, BadArguments> {
        let page = TOPICS.into_iter().find(|(topic, _)| topic.eq_ignore_ascii_case(self.topic.trim()));
        page.map(|(_, page)| page).ok_or(BadArguments::UnknownTopic(self.topic))
    }
}

/// The call inside a call of `toolfunnel_run_tool`.
#[derive(Clone, Debug)]
pub struct Inner {
    pub name: String,
    pub arguments: Json,
}

impl Inner {
    pub fn read(arguments: &Json, nesting: usize) -> Result<Inner, BadArguments> {
        // Arguments put beside `args` by mistake must not be dropped in silence.
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Written {
            name: String,
            args: Option<Json>,
        }
        let Written { name, args } = Meta::Run.read(arguments)?;
        let args = args.unwrap_or_else(|| Object::new().into());
        match decode_if_string(args, nesting).map_err(BadArguments::Args)? {
            arguments if arguments.is_object() => Ok(Inner { name, arguments }),
            _ => Err(BadArguments::Args("must be an object".to_owned())),
        }
    }
}

/// Some models send `args` as a string. The JSON in it gets the checks that the message around it has had.
fn decode_if_string(args: Json, nesting: usize) -> Result<Json, String> {
    let Some(text) = args.as_str() else { return Ok(args) };
    if scan::has_half_surrogate(args.text()) {
        Err("holds half of a surrogate pair".to_owned())
    } else if text.trim().is_empty() {
        Ok(Object::new().into())
    } else if let Some((key, _)) = scan::repeated_key(&text) {
        Err(format!("repeats the key {key:?}"))
    } else if scan::nests_deeper(&text, nesting) {
        Err(format!("nests deeper than {nesting} levels"))
    } else {
        Json::parse(&text).map_err(|error| format!("is a string that is not JSON: {error}"))
    }
}
