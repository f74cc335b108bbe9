//! The words by which a policy entry selects tools, and those by which it remembers their calls.

use std::num::NonZeroU32;

use serde::{Deserialize, Serialize};

use super::Strings;
use crate::home::Matcher;
use crate::wire::Object;

/// A tool must meet every part.
#[derive(Clone, Debug)]
pub struct ToolSelector {
    pub matcher: Matcher,
    pub except: Option<Matcher>,
    /// Labels, of which the tool must carry one. Empty selects every tool.
    pub permission: Vec<String>,
    pub hints: Hints,
}

/// What a tool's annotations say, or what an entry wants them to say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", expecting = r#"hints such as {"readOnly": false}"#)]
pub struct Hints {
    pub read_only: Option<bool>,
    pub destructive: Option<bool>,
    pub idempotent: Option<bool>,
    pub open_world: Option<bool>,
}

impl Hints {
    /// As MCP's annotations spell them.
    const KEYS: [&str; 4] = ["readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"];

    pub fn of(annotations: &Object) -> Hints {
        let [read_only, destructive, idempotent, open_world] = Hints::KEYS.map(|key| annotations.read(key));
        Hints { read_only, destructive, idempotent, open_world }
    }

    /// Reads annotations that the operator wrote, in which a slip must not pass for a correction.
    pub fn annotations<'de, D: serde::Deserializer<'de>>(source: D) -> Result<Object, D::Error> {
        let annotations = Object::deserialize(source)?;
        let is_sound = |key: &str| {
            key == "title" || Hints::KEYS.contains(&key) && annotations.read::<bool>(key).is_some()
        };
        if let Some((key, _)) = annotations.iter().find(|(key, _)| !is_sound(key)) {
            let known = Hints::KEYS.join(", ");
            return Err(serde::de::Error::custom(format!(
                "the annotation {key:?} is not title, nor true or false under one of {known}"
            )));
        }
        Ok(annotations)
    }

    pub fn is_read_only(&self) -> bool {
        self.read_only == Some(true)
    }

    /// Whether `tool` has these hints. Its absent ones have MCP's defaults, and reading destroys nothing.
    pub fn select(&self, tool: &Hints) -> bool {
        let is_read_only = tool.is_read_only();
        [
            (self.read_only, is_read_only),
            (self.destructive, !is_read_only && tool.destructive.unwrap_or(true)),
            (self.idempotent, is_read_only || tool.idempotent.unwrap_or(false)),
            (self.open_world, tool.open_world.unwrap_or(true)),
        ]
        .into_iter()
        .all(|(wanted, actual)| wanted.is_none_or(|wanted| wanted == actual))
    }
}

/// The entry applies for `seconds` once the caller has been shown a result of one of `tools`.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "WrittenAfter")]
pub struct After {
    pub tools: ToolSelector,
    pub seconds: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a selection of tools such as {"matcher": "web_.*"}"#)]
struct WrittenAfter {
    #[serde(default)]
    matcher: Matcher,
    #[serde(default, deserialize_with = "Matcher::exception")]
    except: Option<Matcher>,
    #[serde(default)]
    permission: Strings,
    #[serde(default)]
    hints: Hints,
    seconds: Option<NonZeroU32>,
}

impl From<WrittenAfter> for After {
    fn from(WrittenAfter { matcher, except, permission, hints, seconds }: WrittenAfter) -> After {
        const TWELVE_HOURS: u32 = 12 * 3600;
        After {
            tools: ToolSelector { matcher, except, permission: permission.0, hints },
            seconds: seconds.map_or(TWELVE_HOURS, NonZeroU32::get),
        }
    }
}

/// The entry applies once the caller has made this many of its calls in this time.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"a limit such as {"calls": 20, "seconds": 3600}"#)]
pub struct Limit {
    pub calls: NonZeroU32,
    pub seconds: NonZeroU32,
}
