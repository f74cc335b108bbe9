//! The small files of switches: the dials of tools, the on and off of policy entries, the log, and pins.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::path::PathBuf;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::manifest::OnFailure;
use super::settings::FormatVersion;
use crate::wire::{Json, Object};

/// What `tools.state.json` says of one tool.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"an object with "enabled", "hot" or "hidden""#)]
pub struct Dials {
    pub enabled: Option<bool>,
    pub hot: Option<bool>,
    pub hidden: Option<bool>,
}

/// `tools/tools.state.json`
#[derive(Clone, Debug, Default)]
pub struct ToolState {
    pub dials: HashMap<String, Dials>,
    /// The wrapped upstream.
    pub passthrough: Option<String>,
}

impl<'de> Deserialize<'de> for ToolState {
    fn deserialize<D: Deserializer<'de>>(source: D) -> Result<ToolState, D::Error> {
        source.deserialize_map(ToolState::default())
    }
}

/// Reads key by key. With serde's `flatten`, an error would lose its line number.
impl<'de> Visitor<'de> for ToolState {
    type Value = ToolState;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<ToolState, A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if key == "passthrough" {
                self.passthrough = map.next_value::<Option<String>>()?.filter(|id| !id.is_empty());
            } else {
                self.dials.insert(key, map.next_value()?);
            }
        }
        Ok(self)
    }
}

/// `hooks/hooks.state.json`: `{"ID": true}`, or the same under `enabled`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(try_from = "Object")]
pub struct HookState(pub HashMap<String, bool>);

impl TryFrom<Object> for HookState {
    type Error = String;

    fn try_from(written: Object) -> Result<HookState, String> {
        let mut switches = HashMap::new();
        for (key, value) in written.iter() {
            match key {
                _ if let Ok(is_on) = value.decode() => drop(switches.insert(key.to_owned(), is_on)),
                "enabled" if let Ok(nested) = value.decode::<HashMap<String, bool>>() => {
                    switches.extend(nested)
                }
                "version" if value.decode::<FormatVersion>().is_ok() => {}
                _ => return Err(format!("the switch {key:?} must be true or false")),
            }
        }
        Ok(HookState(switches))
    }
}

/// `logs/log.config.json`
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct LogConfig {
    pub enabled: bool,
    /// A relative path starts at the home.
    pub path: PathBuf,
    /// Whether records hold the arguments of calls.
    pub arguments: bool,
    /// The size at which the file is rotated.
    pub max_bytes: u64,
    /// What becomes of a call that cannot be recorded.
    pub on_failure: OnFailure,
}

impl Default for LogConfig {
    fn default() -> LogConfig {
        LogConfig {
            enabled: false,
            path: "logs/toolfunnel.log.jsonl".into(),
            arguments: false,
            max_bytes: 64 << 20,
            on_failure: OnFailure::Block,
        }
    }
}

/// `state/pins/<upstream>.json`: the tools that the operator has seen and accepted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pins {
    /// Changes if the hash is ever computed differently.
    pub version: u64,
    pub tools: BTreeMap<String, Pin>,
    /// Unpinning leaves the file and sets this, since a file that is gone holds the upstream back.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub unpinned: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pin {
    pub sha256: String,
    /// What was hashed, kept to show differences.
    pub definition: Json,
    /// The annotations that said the tool was harmless. A change in them is shown, but blocks no call.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub assurances: Vec<String>,
}

impl Pins {
    pub const VERSION: u64 = 1;
    pub const FOLDER: &str = "state/pins";

    /// The file for `upstream`, whatever characters its id has.
    pub fn file(upstream: &str) -> String {
        const KEPT: &percent_encoding::AsciiSet =
            &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_');
        format!("{}/{}.json", Pins::FOLDER, percent_encoding::utf8_percent_encode(upstream, KEPT))
    }
}
